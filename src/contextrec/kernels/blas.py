"""The number of threads in BLAS. It is one setting for the whole process, so it is only ever borrowed."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import OpenBLASController, ThreadpoolController


@cache
def _libraries(*, with_scipy: bool) -> list[Any]:
    """Find the loaded BLAS libraries. That takes milliseconds, so it is done again only once SciPy adds its own."""
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _set_counts(counts: list[tuple[Any, int]]) -> None:
    """Give each library its count."""
    if not counts:
        return
    # threadpoolctl lets the first thread that sets OpenBLAS's count own it, and silently ignores the others. Here one
    # thread may set a limit that another lifts, so take the ownership for this call alone.
    OpenBLASController.clear_controlling_thread(force=True)
    for library, count in counts:
        library.set_num_threads(count)
    OpenBLASController.clear_controlling_thread()


class _SharedLimit:
    """Keeps BLAS at the lowest count that any thread asks for, and at the program's own count when none does."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._requests: dict[int, int] = {}  # by thread
        self._original: dict[str, tuple[Any, int]] = {}  # by file: the library and the program's own count

    def request(self, count: int | None) -> int | None:
        """Replace the calling thread's request, or withdraw it with None, and return the previous one."""
        thread = threading.get_ident()
        with self._lock:
            previous = self._requests.pop(thread, None)
            if count is not None:
                self._requests[thread] = count
            self._apply()
        return previous

    def lowest(self) -> int | None:
        """Return the count that holds now, or None if no thread asks for one."""
        with self._lock:
            return min(self._requests.values(), default=None)

    def reset_after_fork(self) -> None:
        """Forget the other threads. A child has none of them, so they would never let go."""
        self._lock = threading.Lock()
        thread = threading.get_ident()
        self._requests = {owner: count for owner, count in self._requests.items() if owner == thread}
        self._apply()

    def _apply(self) -> None:
        if not self._requests:
            _set_counts(list(self._original.values()))
            self._original.clear()
            return
        lowest = min(self._requests.values())
        changes = []
        for library in _libraries(with_scipy="scipy.linalg" in sys.modules):
            current = library.get_num_threads()
            if current != lowest:
                self._original.setdefault(library.filepath, (library, current))
                changes.append((library, lowest))
        _set_counts(changes)


_limit = _SharedLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_limit.reset_after_fork)


def is_held_to_one_thread() -> bool:
    """Return whether a block of `blas_threads(1)` is running."""
    return _limit.lowest() == 1


@contextmanager
def blas_threads(count: int) -> Iterator[None]:
    """Run a block with BLAS on `count` threads, or on fewer while another thread asks for fewer.

    Within one thread the innermost block decides. Never `yield` to a user's code from inside the block.

    Args:
        count: The most threads that BLAS may use.
    """
    previous = _limit.request(count)
    try:
        yield
    finally:
        _limit.request(previous)
