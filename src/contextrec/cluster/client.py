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
CONNECT_SECONDS, WORKER_SECONDS, CHECK_SECONDS, PAUSED_CHECKS = 10, 60, 5, 12


@contextmanager
def connected(cluster: Any) -> Iterator[Any]:
    """A Dask client from a client, a scheduler's address, or `local`."""
    if not all(map(find_spec, ("distributed", "pandas", "pyarrow"))):
        raise SettingError('A cluster needs the cluster extra. Install it with: pip install ".[cluster]"', "cluster")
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

    own = not isinstance(cluster, Client)
    try:
        if cluster == "local":
            options: Any = {
                "threads_per_worker": 1,
                "dashboard_address": None,
                "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
                "host": "127.0.0.1",
                "silence_logs": logging.ERROR,
            }
            client = Client(n_workers=thread_count(), set_as_default=False, **options)
        else:
            client = Client(cluster, timeout=CONNECT_SECONDS, set_as_default=False) if own else cluster
    except (OSError, ValueError, TypeError):
        raise RemoteError(
            f"No Dask scheduler answers at {cluster}. Check the address, or pass --cluster local."
        ) from None
    try:
        client.wait_for_workers(1, timeout=WORKER_SECONDS)
        yield client
    except TimeoutError:
        raise RemoteError(
            f"The cluster has had no worker for {WORKER_SECONDS} s. Start some with: dask worker"
        ) from None
    except KilledWorker:
        raise RemoteError(
            "A task keeps ending its worker, most likely for memory. Give each worker 1 GB a thread."
        ) from None
    finally:
        if own:
            client.close()


def check_shared(client: Any, paths: Iterable[Path]) -> None:
    for path in paths:
        if not all(client.run(path.exists).values()):
            raise RemoteError(
                f"Not every worker sees {path}. Keep the events and the output in a folder that all share."
            )


def _task(work: Callable[..., Result], *arguments: Any) -> Result:
    import pyarrow

    try:
        with on_this_thread():  # Dask already runs one task on each core
            return work(*arguments)
    finally:  # Dask pauses a worker over memory that Arrow only keeps for later
        pyarrow.default_memory_pool().release_unused()


def _result(client: Any, future: Any) -> Any:
    """Dask would wait for ever for workers that it has paused for memory."""
    stuck = 0
    while stuck < PAUSED_CHECKS:
        try:
            return future.result(timeout=CHECK_SECONDS)
        except TimeoutError:
            workers = client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.running))
            stuck = 0 if workers else stuck + 1
    raise RemoteError("No worker can go on: all are gone or out of memory. Give each worker 1 GB for each thread.")


def each(client: Any, work: Callable[[Any], Result], jobs: Iterable[Any]) -> Iterator[Result]:
    """Results in order, with only a few of them waiting at once."""
    running, window = deque[Any](), 2 * slots(client)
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
    return max(1, int(sum(client.nthreads().values())))


def shuffled(
    client: Any,
    load: Callable[[Any], dict[str, Any]],
    jobs: list[Any],
    kinds: dict[str, str],
    parts: int,
    keep: Callable[[int, dict[str, Any]], Result],
) -> list[Result]:
    """`load` gives columns of these `kinds`, with each row's `part`. `keep` then gets each part's rows."""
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
        futures = client.compute([dask.delayed(kept)(*pair) for pair in enumerate(divided)])
        return [_result(client, future) for future in futures]
