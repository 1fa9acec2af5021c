"""Maps scores to metric names that MLflow accepts, with a distinct name for every label."""

import re
from collections.abc import Iterable, Mapping

from harness.utils.files import hash_json

_ESCAPED_PREFIX = "escaped/"
_MAX_LABEL_LENGTH = 200  # MLflow allows 250 characters, including a prefix such as `test_recall/`
_MAX_TAG_LENGTH = 5000


def rename_metrics(split: str, scores: Mapping[str, float], task_metric: str) -> dict[str, float]:
    """Rename `scores`, which has the keys of `compute_all_metrics`, for `split`, such as val."""
    metrics = {f"{split}_score": scores[task_metric]}
    for name, value in scores.items():
        kind, separator, label = name.partition(":")
        if separator:
            metrics[f"{split}_{kind}/{encode_label(label)}"] = value
        else:
            metrics[f"{split}_{'f1' if kind == 'macro_f1' else kind}"] = value
    return metrics


def build_label_tags(labels: Iterable[str]) -> dict[str, str]:
    """Map `label/NAME` to the label, for each label whose NAME is escaped."""
    names = {encode_label(label): label for label in labels}
    return {
        f"label/{name}": label[:_MAX_TAG_LENGTH] for name, label in names.items() if name != label
    }


def encode_label(label: str) -> str:
    """Return `label` if MLflow accepts it on every platform, else an escaped form of it."""
    is_valid = (
        re.fullmatch(r"[\w ./-]+", label)
        and len(label) <= _MAX_LABEL_LENGTH
        and not {"", ".", ".."} & set(label.split("/"))
    )
    if is_valid and not label.startswith(_ESCAPED_PREFIX):
        return label
    escaped = re.sub(r"[^\w -]|_", lambda match: f"_{ord(match[0]):X}_", label)
    if not 0 < len(escaped) <= _MAX_LABEL_LENGTH:
        # Any other "." has been escaped, so a truncated name equals no complete one.
        escaped = f"{escaped[: _MAX_LABEL_LENGTH // 2]}.{hash_json(label)}"
    return _ESCAPED_PREFIX + escaped
