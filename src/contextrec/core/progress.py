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
    def __call__(self, steps: Iterable[T], description: str, total: int | None) -> Iterator[T]: ...


listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def track(steps: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    show = listener.get() or (_in_notebook if _runs_a_cell() else None)
    return show(steps, description, total) if show else steps


def _runs_a_cell() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel") and current_thread() is main_thread()


def _in_notebook(steps: Iterable[T], description: str, total: int | None) -> Iterator[T]:
    """One line of the cell's output, which shows once the loop has gone on for a moment and is empty afterwards."""
    from IPython.display import display

    line, shown = None, time.monotonic()
    try:
        for done, step in enumerate(steps):
            if time.monotonic() - shown > SHOWN_AFTER:
                text = {"text/plain": f"{description}: {done}" + (f" of {total}" if total else "")}
                shown = time.monotonic()
                line = line or display(text, raw=True, display_id=True)
                if line:
                    line.update(text, raw=True)
            yield step
    finally:
        if line:
            line.update({"text/plain": ""}, raw=True)
