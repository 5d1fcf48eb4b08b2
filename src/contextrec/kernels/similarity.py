"""Similarities between sparse vectors, a row at a time. Matrices must have sorted rows."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from contextrec.kernels.jit import Floats, Ints, at, f32, kernel
from contextrec.kernels.select import positive_rows, select, strongest, top_rows, workspace
from contextrec.kernels.simd import add_lanes
from contextrec.kernels.sparse import Sparse, first_at_least
from contextrec.kernels.threads import over_rows, run, spans

# Each form is also the number of sums that it keeps for a pair.
PRODUCT, COSINE, PEARSON = 2, 4, 8


class Measure(NamedTuple):
    """A similarity over n shared entries, times `n / (n + shrinkage)`, and 0 if `n < min_overlap`.

    PRODUCT is the dot product. COSINE divides it by the two norms over the shared entries, and PEARSON first
    takes off the two means over them.
    """

    form: int = PRODUCT
    shrinkage: float = 0.0
    min_overlap: int = 1


DOT = Measure()
DENSE_WIDTH = 6000  # a table of all pairs then takes 144 MB at most


def nearest(matrix: Sparse, k: int, measure: Measure, scale: Floats | None = None) -> Sparse:
    """For each column, the k others with the largest positive similarity, best first.

    `scale` multiplies the dot product by a factor of the other column.
    """
    width, k = matrix.width, min(k, matrix.width)
    scale = np.ones(width, np.float32) if scale is None else scale.astype(np.float32)
    if width <= DENSE_WIDTH and (matrix.lengths() ** 2).sum() > 4 * width**2:
        # Where a table of all pairs is small and well filled, symmetry halves the work.
        table = mirrored(triangle(matrix, measure), scale)
        parts = run(lambda span: top_rows(table[slice(*span)], k), spans(width, 256))
        indices, values = (np.concatenate(part) for part in zip(*parts, strict=True))
    else:
        left, right = matrix.transposed(), matrix.scaled(columns=scale)
        indices, values = np.empty((width, k), np.int32), np.zeros((width, k), np.float32)
        over_rows(_nearest, left.indptr, left, right, measure, indices, values, cost=200)
    return positive_rows(indices, values, width)


def nearest_over(
    parts: Iterable[tuple[Sparse, Sparse]], start: int, stop: int, width: int, k: int, measure: Measure
) -> Sparse:
    """Some rows of `nearest`, for a matrix that comes in parts: each as its transpose, and as itself, scaled."""
    sums, table = (
        np.zeros((stop - start, measure.form * width), np.float32),
        np.empty((stop - start, width), np.float32),
    )
    for left, right in parts:
        for row in range(start, stop):
            _accumulate(left, row, right, right.indptr[1:], measure, sums[row - start])
    for row in range(start, stop):
        finish(sums[row - start], measure, table[row - start])
        table[row - start, row] = 0
    return strongest(table, k)


def triangle(matrix: Sparse, measure: Measure = DOT) -> Floats:
    """Similarities of all columns in the lower triangle, zero above it; by default, of `matrix.T @ matrix`."""
    out, left = np.zeros((matrix.width, matrix.width), np.float32), matrix.transposed()
    run(lambda span: _triangle(*span, left, matrix, measure, out), spans(matrix.width, 128)[::-1])
    return out


def mirrored(lower: Floats, scale: Floats) -> Floats:
    """In place: complete a symmetric matrix from its lower triangle, scale its columns, clear its diagonal."""
    run(lambda span: _mirror(*span, lower, scale), spans(len(lower), 256)[::-1])
    return lower


def similarities(left: Sparse, right: Sparse, measure: Measure, enough: Floats | None = None) -> Floats:
    """Of each row of `left` to each column of `right`. A column that shares `enough` entries with it gets 0."""
    out = np.empty((left.height, right.width), np.float32)
    enough = np.full(right.width, np.inf, np.float32) if enough is None else enough
    over_rows(_similarities, left.indptr, left, right, measure, enough, out, cost=200)
    return out


@kernel
def _similarities(
    start: int, stop: int, left: Sparse, right: Sparse, measure: Measure, enough: Floats, out: Floats
) -> None:
    sums = np.zeros(measure.form * right.width, np.float32)
    for row in range(start, stop):
        if not _accumulate(left, row, right, right.indptr[1:], measure, sums):
            for column in range(right.width):
                out[row, column] = 0
            continue
        for column in range(right.width):
            if sums[at(measure.form * column + 1)] >= enough[column]:
                sums[at(measure.form * column + 1)] = 0
        finish(sums, measure, out[row])


@kernel
def _triangle(start: int, stop: int, left: Sparse, right: Sparse, measure: Measure, out: Floats) -> None:
    sums, ends = np.zeros(measure.form * stop, np.float32), np.empty(len(right.indptr) - 1, np.int64)
    for middle in range(len(ends)):
        ends[middle] = first_at_least(right, middle, start)
    for row in range(start, stop):
        for entry in range(left.indptr[row], left.indptr[row + 1]):
            ends[left.indices[entry]] += 1
        _accumulate(left, row, right, ends, measure, sums)
        finish(sums, measure, out[row, : row + 1])


@kernel
def _mirror(start: int, stop: int, matrix: Floats, scale: Floats) -> None:
    for tile in range(0, stop, 32):
        for column in range(tile, min(tile + 32, stop)):
            for row in range(at(max(start, column + 1)), at(stop)):
                matrix[at(column), row] = matrix[row, at(column)] * scale[row]
    for row in range(start, stop):
        for column in range(row):
            matrix[at(row), column] *= scale[column]
        matrix[row, row] = 0


@kernel
def _nearest(
    start: int, stop: int, left: Sparse, right: Sparse, measure: Measure, indices: Ints, values: Floats
) -> None:
    width, lanes = right.width, measure.form
    sums, packed = np.zeros(lanes * width, np.float32), np.empty(2 * width, np.float32)
    scores, columns = np.empty(width, np.float32), np.empty(width, np.uint32)
    heap, maxima = workspace(indices.shape[1])
    for row in range(start, stop):
        few = _accumulate(left, row, right, right.indptr[1:], measure, sums) < width // 4
        for lane in range(lanes):
            sums[lanes * row + lane] = 0
        # In a wide, sparse matrix a second walk is cheaper than a scan of every column.
        count = _pack(left, row, right, lanes, sums, packed, columns) if few else width
        finish(packed if few else sums, measure, scores[:count])
        for place in range(select(scores[:count], heap, maxima)):
            indices[row, place] = columns[heap[place]] if few else heap[place]
            values[row, place] = scores[heap[place]]


@kernel
def _accumulate(left: Sparse, row: int, right: Sparse, ends: Ints, measure: Measure, sums: Floats) -> int:
    """Add up the first of (xy, 1, xx, yy, x, y) for each column, side by side. Returns the number of terms."""
    indptr, indices, values, _ = right
    one, terms = f32(1), 0
    for entry in range(at(left.indptr[row]), at(left.indptr[row + 1])):
        x, first, last = left.values[entry], indptr[left.indices[entry]], ends[left.indices[entry]]
        terms += last - first
        if measure.form == PEARSON:
            for other in range(at(first), at(last)):
                y = values[other]
                add_lanes(sums, 8 * indices[other], (x * y, one, x * x, y * y, x, y, one, one))
        elif measure.form == COSINE:
            for other in range(at(first), at(last)):
                y = values[other]
                add_lanes(sums, 4 * indices[other], (x * y, one, x * x, y * y))
        else:
            for other in range(at(first), at(last)):
                add_lanes(sums, 2 * indices[other], (x * values[other], one))
    return terms


@kernel
def _pack(left: Sparse, row: int, right: Sparse, lanes: int, sums: Floats, packed: Floats, columns: Ints) -> int:
    """Move the touched columns' sums to the front of `packed`."""
    count = 0
    for entry in range(left.indptr[row], left.indptr[row + 1]):
        for other in range(right.indptr[left.indices[entry]], right.indptr[left.indices[entry] + 1]):
            column = right.indices[other]
            if sums[lanes * column + 1]:
                for lane in range(lanes):
                    packed[lanes * count + lane] = sums[lanes * column + lane]
                    sums[lanes * column + lane] = 0
                columns[count] = column
                count += 1
    return count


@kernel
def finish(sums: Floats, measure: Measure, out: Floats) -> None:
    """Turn sums into similarities, and clear them for the next row."""
    shrinkage, least, zero = f32(measure.shrinkage), f32(measure.min_overlap), f32(0)
    if measure.form == PEARSON:
        for j in range(len(out)):
            shared, x, y = sums[8 * j + 1], sums[8 * j + 4], sums[8 * j + 5]
            xx, yy = shared * sums[8 * j + 2] - x * x, shared * sums[8 * j + 3] - y * y
            # Rounding leaves a trace of variance where there is none.
            varies = (xx > f32(1e-4) * x * x + f32(1e-9)) & (yy > f32(1e-4) * y * y + f32(1e-9))
            value = (shared * sums[8 * j] - x * y) / np.sqrt(xx * yy) * (shared / (shared + shrinkage))
            out[j] = value if (shared >= least) & varies else zero
    elif measure.form == COSINE:
        for j in range(len(out)):
            shared, norms = sums[4 * j + 1], np.sqrt(sums[4 * j + 2] * sums[4 * j + 3])
            value = sums[4 * j] / norms * (shared / (shared + shrinkage))
            out[j] = value if (shared >= least) & (norms > 0) else zero
    else:
        for j in range(len(out)):
            shared = sums[2 * j + 1]
            value = sums[2 * j] * (shared / (shared + shrinkage))
            out[j] = value if shared >= least else zero
    for j in range(len(out) * measure.form):
        sums[j] = 0
