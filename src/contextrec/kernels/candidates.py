"""Products of which each row needs only a few columns: its candidates, given as rows x k."""

import numpy as np

from contextrec.kernels.jit import Floats, Ints, at, f32, kernel, summing_kernel
from contextrec.kernels.sparse import Sparse


def factors_at(profiles: Floats, vectors: Floats, candidates: Ints) -> Floats:
    """Return `profiles @ vectors.T` at each row's candidates."""
    return _factors_at(profiles, vectors, _plain(candidates))


def times_dense_at(left: Sparse, right: Floats, candidates: Ints) -> Floats:
    """Return `left @ right` at each row's candidates, with NaN for a candidate of -1."""
    return _times_dense_at(left, right, _plain(candidates))


def times_sparse_at(left: Sparse, by_column: Sparse, candidates: Ints, empty: float = 0.0) -> Floats:
    """Return `left @ by_column.T` at each row's candidates, with `empty` in place of 0."""
    return _times_sparse_at(left, by_column, _plain(candidates), f32(empty))


def _plain(candidates: Ints) -> Ints:
    """A copy of one type and layout, since each other one would be compiled anew."""
    return np.array(candidates, np.int32, order="C")


@summing_kernel
def _factors_at(profiles: Floats, vectors: Floats, candidates: Ints) -> Floats:
    out = np.empty(candidates.shape, np.float32)
    for row in range(len(candidates)):
        profile = profiles[row]
        for place in range(candidates.shape[1]):
            vector = vectors[candidates[row, place]]
            total = f32(0)
            for factor in range(len(vector)):
                total += profile[factor] * vector[factor]
            out[row, place] = total
    return out


@kernel
def _times_dense_at(left: Sparse, right: Floats, candidates: Ints) -> Floats:
    out = np.zeros(candidates.shape, np.float32)
    for row in range(len(candidates)):
        columns, sums = candidates[row], out[row]
        for entry in range(at(left.indptr[row]), at(left.indptr[row + 1])):
            weight, values = left.values[entry], right[left.indices[entry]]
            for place in range(len(columns)):
                sums[place] += weight * values[at(max(columns[place], 0))]
        for place in range(len(columns)):
            if columns[place] < 0:
                sums[place] = np.nan
    return out


@kernel
def _times_sparse_at(left: Sparse, by_column: Sparse, candidates: Ints, empty: float) -> Floats:
    out = np.empty(candidates.shape, np.float32)
    dense_row = np.zeros(left.width, np.float32)
    for row in range(len(candidates)):
        for entry in range(at(left.indptr[row]), at(left.indptr[row + 1])):
            dense_row[left.indices[entry]] = left.values[entry]
        for place in range(candidates.shape[1]):
            column = candidates[row, place]
            total = f32(0)
            for entry in range(at(by_column.indptr[column]), at(by_column.indptr[column + 1])):
                total += dense_row[by_column.indices[entry]] * by_column.values[entry]
            out[row, place] = empty if total == 0 else total
        for entry in range(at(left.indptr[row]), at(left.indptr[row + 1])):
            dense_row[left.indices[entry]] = 0
    return out
