"""The one thread pool. Kernels release the GIL, and BLAS stays single-threaded while the pool runs."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import pairwise
from typing import TypeVar

import numpy as np

from contextrec.core.errors import SettingError
from contextrec.kernels.blas import blas_threads
from contextrec.kernels.jit import Ints
from contextrec.kernels.limits import available_cores

Job = TypeVar("Job")
Result = TypeVar("Result")

WORTH_SHARING = 2_000_000  # simple steps, which take about as long as handing a job to a thread does ten times
MAX_THREADS = 1024
JOBS_PER_THREAD = 8  # enough that the threads finish at about the same time


class _ThreadState(threading.local):
    serial = False
    """Whether this thread already is one of several, and so must not hand work on."""


_state = _ThreadState()
_chosen_count: int | None = None


def set_threads(count: int | None) -> None:
    """Set the number of threads for every kernel and for BLAS.

    Args:
        count: From 1 to 1024. None means `CONTEXTREC_THREADS`, or else all the cores that the process may use.

    Raises:
        SettingError: If the count is out of range.

    Example:
        >>> import contextrec as cr
        >>> cr.set_threads(1)  # leave the other cores to the rest of the program
        >>> cr.set_threads(None)
    """
    global _chosen_count
    _chosen_count = None if count is None else _checked_count(count)


def thread_count() -> int:
    """Return the count from `set_threads`, or else from `CONTEXTREC_THREADS`, or else the available cores.

    Raises:
        SettingError: If `CONTEXTREC_THREADS` is not a usable count.
    """
    if _chosen_count:
        return _chosen_count
    if text := os.environ.get("CONTEXTREC_THREADS"):
        return _checked_count(text)
    return _default_count(os.getpid())


@cache
def _default_count(process: int) -> int:
    """Read the limits once for each process, since a forked worker may have been given other cores."""
    return available_cores()


def _checked_count(count: int | str) -> int:
    if not str(count).isdecimal() or not 1 <= int(count) <= MAX_THREADS:
        text = "The thread count is {count!r}. Give a whole number from 1 to {most}."
        raise SettingError(text, code="bad_thread_count", count=count, most=MAX_THREADS)
    return int(count)


@cache
def _pool(count: int, process: int) -> ThreadPoolExecutor:
    """Keep one pool for each process, because a forked child inherits the pool without its threads."""
    return ThreadPoolExecutor(count, thread_name_prefix="contextrec", initializer=_mark_serial)


def _mark_serial() -> None:
    _state.serial = True


@contextmanager
def limit_blas() -> Iterator[None]:
    """Hold BLAS to `thread_count()` in a block or, as `@limit_blas()`, in a function that is not a generator."""
    with blas_threads(1 if _state.serial else thread_count()):
        yield


@contextmanager
def on_this_thread() -> Iterator[None]:
    """Keep kernels and BLAS on the calling thread, for a caller that has threads of its own."""
    was_serial = _state.serial
    _state.serial = True
    try:
        with blas_threads(1):
            yield
    finally:
        _state.serial = was_serial


def parallel_map(work: Callable[[Job], Result], jobs: Iterable[Job]) -> list[Result]:
    """Call `work` on every job, on all threads.

    Args:
        work: A function of one job. Any parallel work that it starts stays on its own thread.
        jobs: The arguments of `work`.

    Returns:
        The results, in the order of `jobs`.

    Raises:
        Exception: Whatever the first failing job raised.
    """
    waiting = deque(enumerate(jobs))
    if len(waiting) <= 1 or _state.serial:
        return [work(job) for _, job in waiting]
    results: dict[int, Result] = {}
    errors: dict[int, Exception] = {}

    def drain() -> None:
        while not errors:
            try:
                position, job = waiting.popleft()
            except IndexError:  # no job is left
                return
            try:
                results[position] = work(job)
            except Exception as error:
                errors[position] = error

    # The caller takes jobs too, since waking it again would cost more than a short job.
    with on_this_thread():
        _run_together(drain, threads=min(thread_count(), len(waiting)), stop=waiting.clear)
    if errors:
        raise errors[min(errors)]
    return [results[position] for position in range(len(results))]


def _run_together(task: Callable[[], None], *, threads: int, stop: Callable[[], None]) -> None:
    """Run `task` on the calling thread and on the pool. Even after Ctrl-C, `stop` the others and wait for them."""
    pool = _pool(thread_count(), os.getpid())
    futures = []
    try:
        for _ in range(threads - 1):
            futures.append(pool.submit(task))
        task()
    finally:
        stop()
        for future in futures:
            if not future.cancel():
                future.result()


def parallel_imap(work: Callable[[Job], Result], jobs: Sequence[Job]) -> Iterator[Result]:
    """Do as `parallel_map` does, with only a few results in memory at once.

    The jobs run in rounds. Nothing runs while the caller has a result, so the caller's own BLAS is never limited.

    Args:
        work: A function of one job.
        jobs: The arguments of `work`.

    Yields:
        The results, in the order of `jobs`.
    """
    if len(jobs) <= 1 or _state.serial:
        yield from map(work, jobs)
        return
    for start, stop in spans(len(jobs), JOBS_PER_THREAD * thread_count()):
        with blas_threads(1):  # the last round may have a single job, for which `parallel_map` sets no limit
            results = parallel_map(work, jobs[start:stop])
        yield from results


def over_rows(work: Callable[..., object], indptr: Ints, *arguments: object, cost: int = 1) -> None:
    """Call `work(start, stop, *arguments)` on row ranges of about equal size, in parallel where that pays.

    Args:
        work: A kernel that handles the rows from `start` to `stop`.
        indptr: The row offsets of the sparse matrix whose rows are divided.
        *arguments: The other arguments of `work`.
        cost: The simple steps that `work` takes for each entry.
    """
    height = len(indptr) - 1
    if height < 2 or (int(indptr[-1]) + height) * cost < WORTH_SHARING or _state.serial:
        work(0, height, *arguments)
        return
    load = (indptr + np.arange(height + 1)) * cost  # an empty row costs as much as an entry
    parallel_map(lambda span: work(*span, *arguments), even_spans(load))


def even_spans(load: Ints) -> list[tuple[int, int]]:
    """Divide rows into ranges of about equal work.

    Args:
        load: The running total of the work, in simple steps. It starts at 0 and rises with every row.

    Returns:
        Each range as (start, stop).
    """
    threads = thread_count()
    total = int(load[-1])
    rounds = min(total // (threads * WORTH_SHARING), JOBS_PER_THREAD)
    parts = rounds * threads if rounds else total // WORTH_SHARING + 1
    edges = np.searchsorted(load, np.linspace(0, total, parts + 1))
    return list(pairwise(np.unique(edges).tolist()))


def spans(total: int, size: int) -> list[tuple[int, int]]:
    """Divide `range(total)` into (start, stop) ranges of `size`; the last may be shorter."""
    return [(start, min(start + size, total)) for start in range(0, total, size)]
