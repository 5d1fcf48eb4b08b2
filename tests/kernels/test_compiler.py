"""Our way through Numba's compiler agrees with Numba's own and with Python, and keeps memory just long enough."""

import os
import subprocess
import sys
import tracemalloc

import numba
import numpy as np
import pytest
from numba.core import event

from contextrec.kernels.jit import allocating_subroutine, at, kernel, subroutine


def compiled(function):
    """Make a kernel that is compiled in this run, whatever the disk holds."""
    result = kernel(function)
    result._cache = numba.core.caching.NullCache()
    return result


def test_elements_are_those_of_numpy():
    def shuffle(cube, flags, strided, index):
        i, j, k = index
        cube[i, j, k] += cube[k, -1, at(1)] + strided[j] + cube[i][j][0]
        cube[0, 0, 0] = flags[i]
        flags[k] = cube[i, j, k] > 30
        return len(cube) + len(cube[i])

    fast = compiled(shuffle)
    for i, j, k in [(0, 0, 0), (1, 2, 1), (-1, -3, -2), (-2, 1, 0)]:
        results = []
        for function in (shuffle, fast):
            cube, flags = np.arange(24, dtype=np.float32).reshape(2, 3, 4), np.array([True, False])
            length = function(cube, flags, np.arange(9.0)[::3], (np.int32(i), j, np.int8(k)))
            results.append((length, cube.tolist(), flags.tolist()))
        assert results[0] == results[1]


def test_ranges_are_those_of_python():
    def digest(start, stop, step):
        total = 0
        for value in range(stop):
            total = 3 * total + value
        for value in range(start, stop):
            total = 3 * total + value
        for value in range(start, stop, step):
            total = 3 * total + value
        for value in range(at(abs(start)), at(abs(stop))):
            total = 3 * total + np.int64(value)
        either = range(start, stop) if step > 2 else range(start, stop, step)
        for value in either:
            total = 3 * total + value
        return total

    fast = compiled(digest)
    for bounds in [(0, 0, 1), (1, 5, 3), (-3, 4, 2), (4, -2, -1), (4, -3, -3), (5, 2, 1), (2, 5, -1)]:
        assert fast(*bounds) == digest(*bounds)
    with pytest.raises(ValueError, match="zero"):
        fast(0, 1, 0)


@pytest.mark.parametrize("pair", [(7, -3), (np.uint64(7), -3), (np.uint32(3), np.int32(-7)), (np.float32(0.1), 3)])
def test_arithmetic_has_the_values_and_types_of_numbas_own(pair):
    def combine(a, b):
        return a + b, a - b, a * b, a - 1, a < b, a >= b, a == b, a != 7

    fast, plain = compiled(combine), numba.njit(combine)
    assert fast(*pair) == plain(*pair)
    assert fast.nopython_signatures == plain.nopython_signatures


def test_min_and_max_treat_nan_and_mixed_types_as_python_and_numba_do():
    def extremes(a, b):
        return min(a, b), max(a, b), min(a, 2), max(1, a, b)

    fast, plain = compiled(extremes), numba.njit(extremes)
    for pair in [(1.5, 2.5), (2.5, -1.0), (np.nan, 1.0), (1.0, np.nan)]:
        np.testing.assert_equal(fast(*pair), extremes(*pair))
    for pair in [(np.float32(0.1), np.int64(3)), (np.uint32(2**31), np.int32(-1))]:
        assert fast(*pair) == plain(*pair)
    assert [form.return_type for form in fast.nopython_signatures[1:]] == [
        form.return_type for form in plain.nopython_signatures
    ]


@allocating_subroutine
def filled(size, value):
    values = np.zeros((1, size), np.int64)
    values += value
    return values[0]


def test_a_view_keeps_its_memory_until_its_last_use_and_no_longer():
    def mix(argument, size):
        total = 0
        chosen = argument[1:]
        for turn in range(4):
            pair = (filled(size, turn)[1:], argument)
            total += chosen[0]
            if turn % 2:
                chosen = pair[0]
            picked = argument[np.zeros(size, np.int64)]
            total += filled(size, 1000)[1] + picked[0]  # it would take the place of memory that was freed early
        return total + chosen[0]

    fast = compiled(mix)
    argument, size = np.array([5, 7]), 10_000
    assert fast(argument, size) == mix(argument, size)
    tracemalloc.start()
    fast(argument, size)
    left, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert left < size < peak
    with pytest.raises(ValueError, match="negative"):
        fast(argument, -1)


def test_common_calls_compile_no_function_of_their_own():
    @subroutine
    def clipped(value):
        return max(min(value, 9), 0)

    def table(size):
        return np.zeros((clipped(size), 2), np.int16), np.empty(clipped(size), np.uint8)

    with event.install_recorder("numba:compile") as recorder:
        zeros, empty = compiled(table)(12)
    assert zeros.tolist() == [[0, 0]] * 9 and (zeros.dtype, empty.dtype, empty.shape) == (np.int16, np.uint8, (9,))
    names = {record.data["dispatcher"].py_func.__qualname__.split(".")[0] for _, record in recorder.buffer}
    assert names - {"_ol_array_allocate"} == {"test_common_calls_compile_no_function_of_their_own"}


def test_a_kernel_with_subroutines_gives_what_numbas_own_pipeline_gives(tmp_path):
    script = """
import sys, numba, numpy
numba.__version__ = sys.argv[1]
from contextrec.kernels.select import top_rows
scores = numpy.random.default_rng(0).integers(-50, 50, (5, 3000)).astype(numpy.float32)
scores[scores % 7 == 0] = numpy.nan
print([part.tolist() for part in top_rows(scores, 40)])
print("contextrec.kernels.compiler" in sys.modules)
"""

    def run(version):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / version)}
        return subprocess.check_output([sys.executable, "-c", script, version], env=environment, text=True).splitlines()

    ours, numbas = run(numba.__version__), run("99.0.0")
    assert (ours[1], numbas[1]) == ("True", "False")
    assert ours[0] == numbas[0]


def test_bounds_are_checked_on_request(monkeypatch):
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", 1)
    with pytest.raises(IndexError):
        compiled(lambda values: values[3])(np.zeros(3))
