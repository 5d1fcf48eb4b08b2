"""A clear error in place of a hang: a forked process inherits Polars' thread pool without its threads."""

import multiprocessing
import os
import threading
from functools import cache

from contextrec.core.errors import ForkError

PROBE_SECONDS = 5  # a living pool answers in a millisecond

_importing_process = os.getpid()


def check_polars_works() -> None:
    """Make sure that Polars can run here. Call it before the first use of Polars in a public call.

    Raises:
        ForkError: If this process was forked from one that had already used Polars.
    """
    process = os.getpid()
    # A worker of `multiprocessing` may import this module only after the fork.
    is_child = process != _importing_process or multiprocessing.parent_process() is not None
    if is_child and not _pool_answers(process):
        raise ForkError(
            "This process was forked from one that had used Polars, whose threads do not survive a fork, so it "
            'cannot read or build tables. Start workers with multiprocessing.get_context("spawn"), or use threads.',
            code="forked_process",
        )


@cache
def _pool_answers(process: int) -> bool:
    """Try a tiny query, once for each process. Polars cannot be asked whether the parent had started its pool."""
    import polars as pl

    def query() -> None:
        frame = pl.DataFrame({"key": [0, 1]})
        pl.concat([frame, frame]).lazy().group_by("key").len().collect()

    probe = threading.Thread(target=query, name="contextrec-probe", daemon=True)
    probe.start()
    probe.join(PROBE_SECONDS)
    return not probe.is_alive()
