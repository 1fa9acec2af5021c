"""SIGINT and SIGTERM handling: a command gets a grace period to clean up, and then exits."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from queue import SimpleQueue
from typing import NoReturn

GRACE_PERIOD_SECONDS = 10


@contextmanager
def handle_interrupts() -> Iterator[None]:
    received_signals: SimpleQueue[int] = SimpleQueue()  # reentrant, so safe in a signal handler

    def handle_signal(signal_number: int, frame: object) -> None:
        received_signals.put(signal_number)
        raise KeyboardInterrupt(signal_number)

    def exit_after_grace_period() -> None:
        # Python ignores an exception raised in a destructor, and cleanup can block.
        signal_number = received_signals.get()
        time.sleep(GRACE_PERIOD_SECONDS)
        _exit_immediately(signal_number)

    threading.Thread(target=exit_after_grace_period, daemon=True).start()
    for stop_signal in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop_signal, handle_signal)
    try:
        yield
    except KeyboardInterrupt as interrupt:
        _exit_immediately((interrupt.args or (signal.SIGINT,))[0])


def _exit_immediately(signal_number: int) -> NoReturn:
    """Exit without waiting for locks or threads, which is safe because writes are atomic."""
    try:
        os.write(2, b"Interrupted. Finished work is kept: run the same command again to resume.\n")
    finally:
        os._exit(128 + signal_number)
