"""For each column of a sparse matrix, the k others with the largest positive similarity, in no order."""

from collections.abc import Iterable

import numpy as np

from contextrec.kernels.jit import Floats, Ints, at, kernel
from contextrec.kernels.select import POSITIVE, index_of, select, strongest, value_of, workspace
from contextrec.kernels.similarity import FEW, Measure, accumulate, finish, mirrored, pack, triangle
from contextrec.kernels.sparse import Sparse, offsets, stacked
from contextrec.kernels.threads import even_spans, run, spans

DENSE_WIDTH = 6000  # a table of all pairs then takes 144 MB at most


def nearest(matrix: Sparse, k: int, measure: Measure, scale: Floats | None = None) -> Sparse:
    """`scale` multiplies the dot product by a factor of the other column."""
    width, k, lengths = matrix.width, min(k, matrix.width), matrix.lengths()
    if width <= DENSE_WIDTH and lengths @ lengths > 10 * width**2:
        # Where a table of all pairs is small and well filled, symmetry halves the work.
        table = mirrored(
            triangle(matrix, measure), np.ones(width, np.float32) if scale is None else scale.astype(np.float32)
        )
        return stacked(run(lambda span: strongest(table[slice(*span)], k), spans(width, 256)))
    left, right = matrix.transposed(), matrix.scaled(columns=scale)
    terms = left.row_sums(lengths.astype(np.float32).take(left.indices)).astype(np.int64)

    def rows(span: tuple[int, int]) -> Sparse:
        room = int(np.minimum(terms[slice(*span)], k).sum())
        found = Sparse(
            np.zeros(span[1] - span[0] + 1, np.int64), np.empty(room, np.uint32), np.empty(room, np.float32), width
        )
        _nearest(span[0], left, right, terms, k, measure, np.zeros(measure.form * width, np.float32), found)
        return found.between(0, found.height)

    return stacked(run(rows, even_spans(offsets(terms + np.minimum(FEW * terms, width) + 200))))


def nearest_over(
    parts: Iterable[tuple[Sparse, Sparse]], start: int, stop: int, width: int, k: int, measure: Measure
) -> Sparse:
    """Some rows of `nearest`, for a matrix that comes in parts: each as its transpose, and as itself, scaled."""
    sums = np.zeros((stop - start, measure.form * width), np.float32)
    table = np.empty((stop - start, width), np.float32)
    for left, right in parts:
        for row in range(start, stop):
            accumulate(left, row, right, right.indptr[1:], measure, sums[row - start], None)
    for row in range(start, stop):
        finish(sums[row - start], measure, table[row - start])
        table[row - start, row] = 0
    return strongest(table, k)


@kernel
def _nearest(
    start: int, left: Sparse, right: Sparse, terms: Ints, k: int, measure: Measure, sums: Floats, found: Sparse
) -> None:
    width, lanes, ends = right.width, measure.form, right.indptr[1:]
    touched, packed = np.empty(width + 1, np.uint32), np.empty(lanes * width, np.float32)
    scores, size = np.empty(width, np.float32), 0
    keys, maxima = workspace(k)
    for row in range(start, start + len(found.indptr) - 1):
        if FEW * terms[row] < width:
            count = accumulate(left, row, right, ends, measure, sums, touched)
            sums[lanes * row + 1] = 0  # a column shares nothing with itself
            pack(sums, touched[:count], lanes, packed)
            finish(packed, measure, scores[:count])
            kept = select(scores[:count], touched, k, POSITIVE, keys, maxima)
        else:
            accumulate(left, row, right, ends, measure, sums, None)
            sums[lanes * row + 1] = 0
            finish(sums, measure, scores)
            kept = select(scores, None, k, POSITIVE, keys, maxima)
        for place in range(kept):
            found.indices[at(size + place)] = index_of(keys[place])
            found.values[at(size + place)] = value_of(keys[place])
        found.indptr[row - start + 1] = size = size + kept
