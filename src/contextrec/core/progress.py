"""Long loops announce themselves here; an interface may listen and draw bars, and a notebook gets a line."""

import sys
import time
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from threading import current_thread, main_thread
from typing import Protocol, TypeVar

T = TypeVar("T")
SHOWN_AFTER = 0.5  # seconds, so that quick work draws nothing


class Listener(Protocol):
    """An interface's way of showing progress."""

    def __call__(self, steps: Iterable[T], description: str, total: int | None) -> Iterator[T]:
        """Yield the steps, and show how many are done."""


listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def track(steps: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    """Return the steps of a long loop, so that whoever listens can show its progress.

    Args:
        steps: What the loop runs over.
        description: What the loop does, such as `Listing`.
        total: The number of steps, if it is known.
    """
    show = listener.get()
    if show is not None:
        return show(steps, description, total)
    return _in_notebook(steps, description, total) if _runs_a_cell() else steps


def _runs_a_cell() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel") and current_thread() is main_thread()


def _in_notebook(steps: Iterable[T], description: str, total: int | None) -> Iterator[T]:
    """One line of the cell's output, which shows once the loop has gone on for a moment and is empty afterwards."""
    from IPython.display import display

    line = None
    shown_at = time.monotonic()
    try:
        for done, step in enumerate(steps):
            if time.monotonic() - shown_at > SHOWN_AFTER:
                count = f"{done} of {total}" if total else str(done)
                text = {"text/plain": f"{description}: {count}"}
                shown_at = time.monotonic()
                line = line or display(text, raw=True, display_id=True)
                if line:
                    line.update(text, raw=True)
            yield step
    finally:
        if line:
            line.update({"text/plain": ""}, raw=True)
