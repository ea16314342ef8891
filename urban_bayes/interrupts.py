"""Ctrl-C that is never lost.

Python drops a KeyboardInterrupt that lands in a finaliser or in one of JAX's callbacks, and some libraries turn it
into an error of their own. So the signal is also remembered, and raised again at the next safe point.
"""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_interrupted, _deferring = threading.Event(), threading.Event()


def _remember(*_: Any) -> None:
    _interrupted.set()
    if not _deferring.is_set():
        raise KeyboardInterrupt


def stop_if_interrupted() -> None:
    """Raise a Ctrl-C that was dropped."""
    if _interrupted.is_set():
        raise KeyboardInterrupt from None


@contextmanager
def interruptible() -> Iterator[None]:
    """End in KeyboardInterrupt after any Ctrl-C inside. A program's own handler of the signal is left alone."""
    on_main = threading.current_thread() is threading.main_thread()
    if not on_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, _remember)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            stop_if_interrupted()
        finally:
            _interrupted.clear()


@contextmanager
def all_or_nothing() -> Iterator[None]:
    """Do not begin after a Ctrl-C, and hold one back until the end once begun."""
    with interruptible():
        stop_if_interrupted()
        _deferring.set()
        try:
            yield
        finally:
            _deferring.clear()
        stop_if_interrupted()
