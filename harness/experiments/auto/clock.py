"""The time limit of `auto`, which does not count downloads."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class Countdown:
    def __init__(self, seconds: float) -> None:
        self._deadline = time.monotonic() + seconds

    @property
    def remaining_seconds(self) -> float:
        return self._deadline - time.monotonic()

    @contextmanager
    def pause(self) -> Iterator[None]:
        start_time = time.monotonic()
        try:
            yield
        finally:
            self._deadline += time.monotonic() - start_time
