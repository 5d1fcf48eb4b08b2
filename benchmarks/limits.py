"""The part of a job that the hardware, LAPACK or Python sets, timed alone. Each gives seconds and a rate."""

import os
import time
from unittest import mock

import numpy as np
from common import timed

from contextrec.kernels.products import FactorTable
from contextrec.kernels.threads import parallel_map


def eigenproblems(job) -> tuple[float, str]:
    """The small dense ones that a fit solves, one after another on one core."""
    solve, spent = np.linalg.eigh, []

    def watched(matrix):
        start, solved = time.perf_counter(), solve(matrix)
        spent.append(time.perf_counter() - start)
        return solved

    with mock.patch("numpy.linalg.eigh", watched):
        job()
    return sum(spent), ""


def product(recommender, rows: int) -> tuple[float, str]:
    """Of so many profiles with every item's factors, in the blocks that lists use."""
    pipeline = recommender.fitted.pipeline
    columns, users = FactorTable(pipeline.scorer.items), np.resize(pipeline.scorer.users, (rows, 64))
    seconds = timed(
        lambda: parallel_map(lambda span: len(columns.times(users[slice(*span)])), pipeline.block_spans(rows)), 3
    )[0]
    return seconds, f"{2 * rows * pipeline.scorer.items.size / seconds / 1e9:.0f} GFLOP/s"


def one_product(recommender, times: int) -> tuple[float, str]:
    scorer = recommender.fitted.pipeline.scorer
    columns = FactorTable(scorer.items)
    seconds = timed(lambda: [len(columns.times(scorer.users[:1])) for _ in range(times)])[0]
    return seconds, f"{times * scorer.items.nbytes / seconds / 1e9:.0f} GB/s"


def as_objects(rules) -> tuple[float, str]:
    """Rules that are already mined, turned into Python's numbers, texts and dictionaries."""
    return timed(lambda: rules[:])[0], ""


def writing(path) -> tuple[float, str]:
    """The file's bytes, written over it and safe on the disk."""
    content = path.read_bytes()

    def write():
        with path.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())

    seconds = timed(write, 3)[0]
    return seconds, f"{len(content) / seconds / 1e9:.1f} GB/s"


def reading(path) -> tuple[float, str]:
    seconds, content = timed(lambda: np.fromfile(path, np.uint8))
    return seconds, f"{len(content) / seconds / 1e9:.1f} GB/s"
