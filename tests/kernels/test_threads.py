"""One setting bounds the pool and BLAS."""

import threading

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from contextrec.kernels.threads import even_spans, parallel_imap, parallel_map


@pytest.mark.parametrize("share", [parallel_map, parallel_imap])
@pytest.mark.parametrize("count", [1, 3])
def test_just_so_many_threads_work_and_blas_adds_none(share, count, threads):
    threads(count)
    together, before = threading.Barrier(count, timeout=60), threadpool_info()

    def job(number):
        together.wait()
        nested = parallel_map(lambda _: threading.get_ident(), range(4))
        blas = {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}
        return number, set(nested) | {threading.get_ident()}, blas

    numbers, workers, blas = zip(*share(job, range(4 * count)), strict=True)
    assert list(numbers) == list(range(4 * count)) and threadpool_info() == before
    assert len(set.union(*workers)) == count and max(map(len, workers)) == 1 and set.union(*blas) == {1}


def test_the_first_failing_job_is_the_one_reported():
    with pytest.raises(KeyError, match="3"):
        parallel_map(lambda number: number < 3 or {}[number], range(50))


@pytest.mark.parametrize("size", [1, 10**5, 10**9])
def test_even_spans_cover_every_row_once(size):
    load = np.cumsum([0, *np.random.default_rng(0).integers(1, size + 1, 200), 50 * size])
    assert [row for span in even_spans(load) for row in range(*span)] == list(range(201))
