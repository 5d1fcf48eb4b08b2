"""Rows go to standard output; notes and progress go to standard error."""

import os
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from contextrec.core.notes import Note
from contextrec.core.progress import SHOWN_AFTER, listener
from contextrec.core.rows import Rows, printable

T = TypeVar("T")
PIPED_WIDTH = 100_000  # a row is one line for grep
COMPILING = "Compiling the kernels that this command needs. Later runs skip this."


def text_of(note: str) -> str:
    """Return a note or a plain text as it is printed: options as flags, and no control characters."""
    return printable(note.for_command_line() if isinstance(note, Note) else note)


def say(*notes: str) -> None:
    """Print each note on a line of standard error."""
    for note in notes:
        print(text_of(note), file=sys.stderr)


def show(rows: Rows, title: str | None = None, *, header: bool = True) -> None:
    """Print rows as a table on standard output."""
    from rich.console import Console

    has_width = sys.stdout.isatty() or "COLUMNS" in os.environ
    console = Console(width=None if has_width else PIPED_WIDTH)
    table = rows.table()
    table.show_header = header
    if title:
        console.print(text_of(title), style="bold", markup=False, highlight=False, emoji=False)
    with console.capture() as drawn:
        console.print(table)
    print("\n".join(line.rstrip() for line in drawn.get().splitlines()))


@contextmanager
def session(threads: int | None) -> Iterator[None]:
    """Set the threads of a command, show progress on a terminal, and say when kernels have to be compiled."""
    from contextrec.kernels.jit import on_first_compile, report_damaged_cache
    from contextrec.kernels.threads import set_threads, thread_count

    set_threads(threads)
    os.environ.setdefault("POLARS_MAX_THREADS", str(thread_count()))
    bars = ProgressBars()
    token = listener.set(bars.track if sys.stderr.isatty() else None)
    try:
        with report_damaged_cache(), on_first_compile(lambda: say(COMPILING)):
            yield
    finally:
        listener.reset(token)
        bars.close()


class ProgressBars:
    """A loop gets its bar once the work has gone on for a moment, so that quick commands draw nothing."""

    def __init__(self) -> None:
        self._progress: Any = None
        self._start = time.monotonic()

    def track(self, steps: Iterable[T], description: str, total: int | None) -> Iterator[T]:
        """Yield the steps of a loop, and draw its progress."""
        task = None
        try:
            for done, step in enumerate(steps):
                if task is None and time.monotonic() - self._start > SHOWN_AFTER:
                    task = self._display().add_task(description, total=total)
                if task is not None:
                    self._progress.update(task, completed=done)
                yield step
        finally:
            if task is not None and self._progress:
                self._progress.remove_task(task)
                if not self._progress.tasks:
                    self.close()

    def _display(self) -> Any:
        from rich.console import Console
        from rich.progress import Progress

        if self._progress is None:
            self._progress = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            self._progress.start()
        return self._progress

    def close(self) -> None:
        """Remove all bars from the terminal."""
        if self._progress:
            self._progress.stop()
            self._progress = None
