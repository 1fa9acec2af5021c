"""Collects and describes failures, so that one of them does not block the remaining writes."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus

from harness.utils.errors import HarnessError, format_truncated_list

REJECTION_STATUSES = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)


class FailureLog:
    def __init__(self) -> None:
        self._subjects_by_cause: dict[str, list[str]] = defaultdict(list)

    @contextmanager
    def record_error(self, subject: str) -> Iterator[None]:
        """Record an error of the block, which logs `subject`, instead of raising it."""
        try:
            yield
        except Exception as error:
            self._subjects_by_cause[describe_error(error)].append(subject)

    def raise_errors(self) -> None:
        if self._subjects_by_cause:
            raise HarnessError(
                "; ".join(
                    f"{format_truncated_list(dict.fromkeys(subjects))}: {cause}"
                    for cause, subjects in self._subjects_by_cause.items()
                )
            )


def describe_error(error: Exception) -> str:
    """A server's errors quote its URI, which may contain a password, so their text is left out."""
    if isinstance(error, HarnessError) or not os.environ.get("MLFLOW_TRACKING_URI"):
        return str(error)
    if (status := _find_status(error)) in REJECTION_STATUSES:
        return describe_rejection(status)
    return f"{type(error).__name__} from MLFLOW_TRACKING_URI"


def describe_rejection(status: int) -> str:
    if os.environ.get("MLFLOW_TRACKING_TOKEN"):
        return f"the server rejected the token in MLFLOW_TRACKING_TOKEN with HTTP status {status}"
    return (
        f"the server refused access with HTTP status {status}: check MLFLOW_TRACKING_TOKEN, or "
        "MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD"
    )


def _find_status(error: Exception) -> int | None:
    """An artifact upload raises the error of `requests`, and any other call that of MLflow."""
    if hasattr(error, "get_http_status_code"):
        return int(error.get_http_status_code())
    return getattr(getattr(error, "response", None), "status_code", None)
