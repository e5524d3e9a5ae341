"""Signals that ask a run to stop: it cleans up first, and some steps are never cut in two."""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

Handler = Callable[[int, Any], object]

# By default these end the process at once, where Ctrl-C raises an exception.
_ABRUPT = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextmanager
def interrupting() -> Iterator[list[int]]:
    """SIGTERM and SIGHUP raise KeyboardInterrupt. Yields a list of those that came.

    A signal that is ignored, as under nohup, or that has a handler is left as it is.
    """
    received: list[int] = []

    def interrupt(number: int, frame: Any) -> None:
        received.append(number)
        # A terminal that closes sends SIGHUP twice, and the second must not stop the clean-up.
        if len(received) == 1:
            raise KeyboardInterrupt

    with _handled([s for s in _ABRUPT if signal.getsignal(s) == signal.SIG_DFL], interrupt):
        yield received


@contextmanager
def cleaning_up_first() -> Iterator[None]:
    """A signal that would end the process still does, but only once the block is left."""
    received: list[int] = []
    try:
        with interrupting() as received:
            yield
    finally:
        for number in received[:1]:
            signal.raise_signal(number)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Signals to stop wait for the end of the block."""
    received: list[int] = []
    watched = [s for s in (signal.SIGINT, *_ABRUPT) if signal.getsignal(s) is not None]
    try:
        with _handled(watched, lambda number, frame: received.append(number)):
            yield
    finally:
        for number in received:
            signal.raise_signal(number)


@contextmanager
def _handled(numbers: Iterable[int], handler: Handler) -> Iterator[None]:
    # Python runs handlers, and lets them be set, on the main thread only.
    on_main = threading.current_thread() is threading.main_thread()
    earlier = {number: signal.signal(number, handler) for number in numbers if on_main}
    try:
        yield
    finally:
        for number, restored in earlier.items():
            signal.signal(number, restored)
