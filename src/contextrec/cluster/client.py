"""Reaching a cluster, and running tasks on it."""

import logging
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar

from contextrec.core.errors import RemoteError, SettingError
from contextrec.kernels.threads import on_this_thread, thread_count

Result = TypeVar("Result")
CONNECT_SECONDS = 10
WORKER_SECONDS = 60  # to wait for the first worker
CHECK_SECONDS = 5  # between checks that some worker is still running
PAUSED_CHECKS = 12  # in a row with none running, before a job is given up


@contextmanager
def connected(cluster: Any) -> Iterator[Any]:
    """Yield a Dask client, and close it afterwards unless it is the caller's own.

    Args:
        cluster: A client, a scheduler's address, or `local` to start workers on this machine.

    Raises:
        SettingError: The cluster extra is not installed.
        RemoteError: The cluster does not answer, has no workers, or loses them.
    """
    if not all(map(find_spec, ("distributed", "pandas", "pyarrow"))):
        text = "A cluster needs an extra. Run: pip install 'contextrec[cluster]'"
        raise SettingError(text, "cluster", code="missing_extra")
    with ExitStack() as stack:
        if cluster == "local":
            stack.enter_context(_environment_restored())
        yield stack.enter_context(_client(cluster))


@contextmanager
def _environment_restored() -> Iterator[None]:
    """Undo what Dask sets in this process for its workers to inherit, each time that it starts or restarts one."""
    import dask
    import distributed  # noqa: F401 (it adds its defaults to Dask's configuration)

    names = [*dask.config.get("distributed.nanny.pre-spawn-environ"), "PYTHONHASHSEED", "__DASK_PARENT_PID"]
    before = {name: os.environ.get(name) for name in names}
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def _client(cluster: Any) -> Iterator[Any]:
    from distributed import Client, KilledWorker

    is_callers = isinstance(cluster, Client)
    client = cluster if is_callers else _new_client(cluster)
    try:
        client.wait_for_workers(1, timeout=WORKER_SECONDS)
        yield client
    except TimeoutError:
        text = "The cluster has had no worker for {seconds} s. Start some with: dask worker"
        raise RemoteError(text, code="no_workers", seconds=WORKER_SECONDS) from None
    except KilledWorker:
        text = "A task keeps ending its worker, most likely for memory. Give each worker 1 GB a thread."
        raise RemoteError(text, code="worker_killed") from None
    finally:
        if not is_callers:
            client.close()


def _new_client(address: Any) -> Any:
    from distributed import Client

    try:
        if address != "local":
            return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        return Client(
            n_workers=thread_count(),
            threads_per_worker=1,
            set_as_default=False,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.ERROR,
        )
    except (OSError, ValueError, TypeError):
        text = "No Dask scheduler answers at {address}. Check the address, or pass {--cluster:local}."
        raise RemoteError(text, code="no_scheduler", address=address) from None


def check_shared(client: Any, paths: Iterable[Path]) -> None:
    """Make sure that every worker sees these paths.

    Raises:
        RemoteError: One of them does not.
    """
    for path in paths:
        if not all(client.run(path.exists).values()):
            text = "Not every worker sees {path}. Keep the events and the output in a folder that all share."
            raise RemoteError(text, code="path_not_shared", path=path)


def _task(work: Callable[..., Result], *arguments: Any) -> Result:
    import pyarrow

    try:
        with on_this_thread():  # Dask already runs one task on each core
            return work(*arguments)
    finally:  # Dask pauses a worker over memory that Arrow only keeps for later
        pyarrow.default_memory_pool().release_unused()


def _result(client: Any, future: Any) -> Any:
    """Wait for a task's result, but give up when all workers stay paused for memory. Dask would wait for ever."""
    paused_checks = 0
    while paused_checks < PAUSED_CHECKS:
        try:
            return future.result(timeout=CHECK_SECONDS)
        except TimeoutError:
            workers = client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.running))
            paused_checks = 0 if workers else paused_checks + 1
    text = "No worker can go on: all are gone or out of memory. Give each worker 1 GB for each thread."
    raise RemoteError(text, code="workers_paused")


def each(client: Any, work: Callable[[Any], Result], jobs: Iterable[Any]) -> Iterator[Result]:
    """Run `work` on each job and yield the results in order. Only a few of them wait in memory at once."""
    running: deque[Any] = deque()
    window = 2 * slots(client)
    try:
        for job in jobs:
            # As a closure, the job is opaque: Dask would look into a tuple or a list for its own keys.
            running.append(client.submit(lambda job=job: _task(work, job), pure=False))
            if len(running) > window:
                yield _result(client, running.popleft())
        while running:
            yield _result(client, running.popleft())
    finally:
        client.cancel(list(running))


def slots(client: Any) -> int:
    """Return how many tasks the cluster runs at once."""
    return max(1, int(sum(client.nthreads().values())))


def shuffled(
    client: Any,
    load: Callable[[Any], dict[str, Any]],
    jobs: list[Any],
    kinds: dict[str, str],
    parts: int,
    *,
    keep: Callable[[int, dict[str, Any]], Result],
) -> list[Result]:
    """Load rows on the workers, and bring the rows of each partition together.

    Args:
        client: The Dask client.
        load: Returns the columns of one job's rows, and each row's partition as the column `part`.
        jobs: What `load` is called with.
        kinds: The NumPy type of each column but `part`.
        parts: The number of partitions.
        keep: Is called on a worker with each partition's number and columns.

    Returns:
        The results of `keep`, in the order of the partitions.
    """
    import dask
    import dask.dataframe as dd
    import pandas as pd

    kinds = kinds | {"part": "int32"}
    empty = pd.DataFrame({name: pd.Series(dtype=kind) for name, kind in kinds.items()})

    def frame_of(job: int) -> Any:
        return pd.DataFrame(_task(load, jobs[job]))[list(kinds)].astype(kinds)

    def kept(part: int, frame: Any) -> Result:
        return _task(keep, part, {name: frame[name].to_numpy(copy=True) for name in frame.columns})

    with client.as_current():
        rows = dd.from_map(frame_of, range(len(jobs)), meta=empty, enforce_metadata=False)
        divided = rows.set_index("part", divisions=list(range(parts + 1)), shuffle_method="p2p").to_delayed()
        futures = client.compute([dask.delayed(kept)(part, frame) for part, frame in enumerate(divided)])
        return [_result(client, future) for future in futures]
