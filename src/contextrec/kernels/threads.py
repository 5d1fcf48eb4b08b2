"""The one thread pool. Kernels release the GIL, and BLAS stays single-threaded while the pool runs."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from contextrec.errors import SettingError
from contextrec.kernels.jit import Ints

Job = TypeVar("Job")
Result = TypeVar("Result")

WORTH_SHARING = 2_000_000  # simple steps, which take about as long as handing a job to a thread does ten times

_worker = threading.local()
_lock = threading.Lock()
_chosen: int | None = None
_busy = 0


def set_threads(count: int | None) -> None:
    """Use `count` threads in every kernel and in BLAS. `None` means `CONTEXTREC_THREADS`, or all cores."""
    global _chosen
    _chosen = None if count is None else _checked(count)


def thread_count() -> int:
    if _chosen:
        return _chosen
    if text := os.environ.get("CONTEXTREC_THREADS"):
        return _checked(text)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _checked(count: int | str) -> int:
    if not str(count).isdecimal() or not 1 <= int(count) <= 1024:
        raise SettingError(f"The thread count is {count!r}. Give a whole number from 1 to 1024.")
    return int(count)


@cache
def _pool(count: int, process: int) -> ThreadPoolExecutor:
    """Keyed by process, because a forked child inherits the pool without its threads."""
    return ThreadPoolExecutor(count, "contextrec", initializer=lambda: setattr(_worker, "inside", True))


@cache
def _blas(with_scipy: bool) -> Any:
    """SciPy brings a BLAS of its own, which the controller finds only once it is loaded."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


_restore: list[Any] = []


@contextmanager
def blas_threads(count: int) -> Iterator[None]:
    """Limit BLAS. The limit is process-wide, so the first caller sets it and the last one lifts it."""
    global _busy
    with _lock:
        _busy += 1
        if _busy == 1:
            _restore.append(_blas("scipy.linalg" in sys.modules).limit(limits=count))
    try:
        yield
    finally:
        with _lock:
            _busy -= 1
            if _busy == 0:
                _restore.pop().restore_original_limits()


@contextmanager
def on_this_thread() -> Iterator[None]:
    """Keep kernels and BLAS on the calling thread, for a caller that has threads of its own."""
    before, _worker.inside = getattr(_worker, "inside", False), True
    try:
        with blas_threads(1):
            yield
    finally:
        _worker.inside = before


def stream(work: Callable[[Job], Result], jobs: Sequence[Job]) -> Iterator[Result]:
    """Results in the order of `jobs`, with only a few of them in memory at once."""
    if len(jobs) <= 1 or getattr(_worker, "inside", False):
        yield from map(work, jobs)
        return
    count = thread_count()
    pool = _pool(count, os.getpid())
    running: deque[Future[Result]] = deque()
    with blas_threads(1):
        try:
            for job in jobs:
                running.append(pool.submit(work, job))
                if len(running) > 4 * count:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            for future in running:
                future.cancel()


def over_rows(work: Callable[..., object], indptr: Ints, *arguments: object, cost: int = 1) -> None:
    """Call `work(start, stop, *arguments)` on row ranges of about equal size; `cost` is per entry."""
    height = len(indptr) - 1
    if height < 2 or (int(indptr[-1]) + height) * cost < WORTH_SHARING or getattr(_worker, "inside", False):
        work(0, height, *arguments)
    else:
        run(lambda span: work(*span, *arguments), even_spans((indptr + np.arange(height + 1)) * cost))


def even_spans(load: Ints) -> list[tuple[int, int]]:
    """Row ranges of about equal work, from its running total, which starts at 0 and rises with every row."""
    count = thread_count()
    rounds = min(int(load[-1]) // (count * WORTH_SHARING), 8)
    parts = max(rounds * count, min(count, int(load[-1]) // WORTH_SHARING + 1))
    return list(pairwise(np.unique(np.searchsorted(load, np.linspace(0, load[-1], parts + 1))).tolist()))


def run(work: Callable[[Job], Result], jobs: Iterable[Job]) -> list[Result]:
    """All results, in order. The caller takes jobs too, since waking it again would cost more than a short job."""
    waiting = deque(enumerate(jobs))
    if len(waiting) <= 1 or getattr(_worker, "inside", False):
        return [work(job) for _, job in waiting]
    results, errors, count = dict[int, Result](), dict[int, Exception](), thread_count()

    def drain() -> None:
        with suppress(IndexError):  # no job is left
            while not errors:
                place, job = waiting.popleft()
                try:
                    results[place] = work(job)
                except Exception as error:
                    errors[place] = error

    with on_this_thread():
        helpers = [_pool(count, os.getpid()).submit(drain) for _ in range(min(count, len(waiting)) - 1)]
        try:
            drain()
        finally:
            waiting.clear()
            for helper in helpers:
                if not helper.cancel():
                    helper.result()
    if errors:
        raise errors[min(errors)]
    return [results[place] for place in range(len(results))]


def spans(total: int, size: int) -> list[tuple[int, int]]:
    return [(start, min(start + size, total)) for start in range(0, total, size)]
