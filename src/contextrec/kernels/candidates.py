"""Products of which each row needs only a few columns: its candidates, given as rows x k."""

import numpy as np

from contextrec.kernels.jit import Floats, Ints, at, f32, kernel, summing_kernel
from contextrec.kernels.scratch import zeros
from contextrec.kernels.simd import prefetch
from contextrec.kernels.sparse import ROWS_AHEAD, Sparse, prefetch_row


def factors_at(profiles: Floats, vectors: Floats, candidates: Ints) -> Floats:
    """Return `profiles @ vectors.T` at each row's candidates."""
    return _factors_at(profiles, vectors, _plain(candidates))


def times_dense_at(left: Sparse, right: Floats, candidates: Ints) -> Floats:
    """Return `left @ right` at each row's candidates, with NaN for a candidate of -1."""
    return _times_dense_at(left, right, _plain(candidates))


def times_sparse_at(left: Sparse, by_column: Sparse, candidates: Ints, empty: float = 0.0) -> Floats:
    """Return `left @ by_column.T` at each row's candidates, with `empty` in place of 0."""
    return _times_sparse_at(left, by_column, _plain(candidates), f32(empty), zeros(left.width))


def weighted_means_at(left: Sparse, by_column: Sparse, candidates: Ints) -> Floats:
    """Return `times_sparse_at`, divided by the sum of the weights in `by_column` that met an entry of `left`."""
    return _weighted_means_at(left, by_column, _plain(candidates), zeros(2 * left.width))


def in_columns(matrix: Sparse, candidates: Ints) -> Sparse:
    """Return the entries of a matrix that are at each row's candidates, with a candidate's place as its column.

    The rows of both must be sorted. Those of the candidates may end in -1.
    """
    indptr, indices, values = _in_columns(matrix, candidates)
    return Sparse(indptr, indices, values, candidates.shape[1])


def distinct_in_rows(picks: Ints) -> Ints:
    """Return each row's distinct items in rising order. -1 is no item, and fills the end of a row."""
    rows = np.sort(picks, axis=1)
    _move_distinct_to_front(rows)
    return rows


@kernel
def _move_distinct_to_front(rows: Ints) -> None:
    for row in range(len(rows)):
        size = 0
        previous = -1
        for place in range(rows.shape[1]):
            item = rows[row, place]
            rows[row, place] = -1
            if item != previous:
                rows[row, size] = item
                size += 1
            previous = item


@kernel
def _in_columns(matrix: Sparse, candidates: Ints) -> tuple[Ints, Ints, Floats]:
    indptr = np.zeros(len(candidates) + 1, np.int64)
    most = min(len(matrix.indices), candidates.size)
    indices, values = np.empty(most, np.uint32), np.empty(most, np.float32)
    size = 0
    for row in range(len(candidates)):
        entry, end = matrix.indptr[row], matrix.indptr[row + 1]
        for place in range(candidates.shape[1]):
            while entry < end and matrix.indices[entry] < candidates[row, place]:
                entry += 1
            if entry < end and matrix.indices[entry] == candidates[row, place]:
                indices[size], values[size] = place, matrix.values[entry]
                size += 1
        indptr[row + 1] = size
    return indptr, indices[:size], values[:size]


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
            next_values = right[left.indices[min(entry + at(1), at(len(left.indices) - 1))]]
            for place in range(len(columns)):
                column = max(columns[place], 0)
                prefetch(next_values, column)  # the processor cannot foresee such scattered reads
                sums[place] += weight * values[at(column)]
        for place in range(len(columns)):
            if columns[place] < 0:
                sums[place] = np.nan
    return out


@kernel
def _times_sparse_at(left: Sparse, by_column: Sparse, candidates: Ints, empty: float, dense_row: Floats) -> Floats:
    out = np.empty(candidates.shape, np.float32)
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


@kernel
def _weighted_means_at(left: Sparse, by_column: Sparse, candidates: Ints, dense_row: Floats) -> Floats:
    """`dense_row` has two places for each column of `left`: its value, and 1 if it has an entry."""
    out = np.empty(candidates.shape, np.float32)
    for row in range(len(candidates)):
        for entry in range(at(left.indptr[row]), at(left.indptr[row + 1])):
            dense_row[2 * left.indices[entry]] = left.values[entry]
            dense_row[2 * left.indices[entry] + 1] = 1
        for place in range(candidates.shape[1]):
            prefetch_row(by_column, candidates[row, min(place + ROWS_AHEAD, candidates.shape[1] - 1)])
            column = candidates[row, place]
            total = weights = f32(0)
            for entry in range(at(by_column.indptr[column]), at(by_column.indptr[column + 1])):
                pair = at(2) * by_column.indices[entry]
                total += dense_row[pair] * by_column.values[entry]
                weights += dense_row[pair + at(1)] * by_column.values[entry]
            out[row, place] = total if weights == 0 else total / weights
        for entry in range(at(left.indptr[row]), at(left.indptr[row + 1])):
            dense_row[2 * left.indices[entry]] = 0
            dense_row[2 * left.indices[entry] + 1] = 0
    return out
