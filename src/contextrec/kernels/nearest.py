"""The k nearest neighbours of each column of a sparse matrix."""

from collections.abc import Iterable

import numpy as np

from contextrec.kernels.jit import Floats, Ints, at, kernel
from contextrec.kernels.select import POSITIVE, index_of, select, strongest, value_of, workspace
from contextrec.kernels.similarity import (
    OVERLAP,
    SCAN_RATIO,
    Measure,
    accumulate,
    finish,
    lower_similarities,
    pack,
    symmetrize,
)
from contextrec.kernels.sparse import Sparse, offsets, stacked
from contextrec.kernels.threads import even_spans, parallel_map, spans

DENSE_WIDTH = 6000  # a table of all pairs then takes 144 MB at most
ROW_OVERHEAD = 200  # the simple steps that even an empty row costs


def nearest(matrix: Sparse, k: int, measure: Measure, scale: Floats | None = None) -> Sparse:
    """Find, for each column, the k others with the largest positive similarity.

    Args:
        matrix: The vectors to compare, as columns. Its rows must be sorted.
        k: The most neighbours for a column.
        measure: The similarity.
        scale: A factor for each column as a neighbour, which multiplies the dot product.

    Returns:
        A square matrix, whose row i holds the neighbours of column i in no particular order.
    """
    k = min(k, matrix.width)
    lengths = matrix.lengths()
    # Where a table of all pairs is small and well filled, symmetry halves the work.
    if matrix.width <= DENSE_WIDTH and lengths @ lengths > 10 * matrix.width**2:
        return _from_all_pairs(matrix, k, measure, scale)
    return _row_by_row(matrix, k, measure, scale)


def _from_all_pairs(matrix: Sparse, k: int, measure: Measure, scale: Floats | None) -> Sparse:
    scale = np.ones(matrix.width, np.float32) if scale is None else scale.astype(np.float32)
    table = symmetrize(lower_similarities(matrix, measure), scale)
    blocks = [table[start:stop] for start, stop in spans(matrix.width, 256)]
    return stacked(parallel_map(lambda block: strongest(block, k), blocks))


def _row_by_row(matrix: Sparse, k: int, measure: Measure, scale: Floats | None) -> Sparse:
    width = matrix.width
    left = matrix.transposed()
    right = matrix.scaled(columns=scale)
    # The multiplications in each row of `left @ right`, which bound both its cost and its neighbours.
    terms = left.row_sums(matrix.lengths().astype(np.float32).take(left.indices)).astype(np.int64)

    def neighbors(span: tuple[int, int]) -> Sparse:
        start, stop = span
        capacity = int(np.minimum(terms[start:stop], k).sum())
        found = Sparse(
            indptr=np.zeros(stop - start + 1, np.int64),
            indices=np.empty(capacity, np.uint32),
            values=np.empty(capacity, np.float32),
            width=width,
        )
        sums = np.zeros(measure.form * width, np.float32)
        _nearest(start, left, right, terms, k, measure, sums, found)
        return found.between(0, found.height)  # without the spare capacity

    costs = terms + np.minimum(SCAN_RATIO * terms, width) + ROW_OVERHEAD
    return stacked(parallel_map(neighbors, even_spans(offsets(costs))))


def nearest_over(
    parts: Iterable[tuple[Sparse, Sparse]], start: int, stop: int, width: int, k: int, measure: Measure
) -> Sparse:
    """Compute some rows of `nearest` for a matrix that comes in parts, each with some of its rows.

    Args:
        parts: Each part as a pair: its transpose, and itself with its columns scaled.
        start: The first column whose neighbours are wanted.
        stop: The column after the last.
        width: The number of columns.
        k: The most neighbours for a column.
        measure: The similarity.

    Returns:
        One row for each column from `start` to `stop`, with the nearest neighbour first.
    """
    sums = np.zeros((stop - start, measure.form * width), np.float32)
    for left, right in parts:
        _accumulate_rows(start, left, right, measure, sums)
    table = np.empty((stop - start, width), np.float32)
    _finish_rows(start, sums, measure, table)
    return strongest(table, k)


@kernel
def _accumulate_rows(start: int, left: Sparse, right: Sparse, measure: Measure, sums: Floats) -> None:
    unlisted = np.empty(0, np.uint32)
    for place in range(len(sums)):
        accumulate(left, start + place, right, right.indptr[1:], measure, sums[place], unlisted)


@kernel
def _finish_rows(start: int, sums: Floats, measure: Measure, table: Floats) -> None:
    for place in range(len(sums)):
        finish(sums[place], measure, table[place])
        table[place, start + place] = 0  # a column is not its own neighbour


@kernel
def _nearest(
    start: int, left: Sparse, right: Sparse, terms: Ints, k: int, measure: Measure, sums: Floats, found: Sparse
) -> None:
    """Fill `found` with the neighbours of the columns from `start` on."""
    width = right.width
    lanes = measure.form
    ends = right.indptr[1:]
    touched = np.empty(width + 1, np.uint32)
    packed = np.empty(lanes * width, np.float32)
    scores = np.empty(width, np.float32)
    keys, maxima = workspace(k)
    size = 0
    for row in range(start, start + len(found.indptr) - 1):
        is_sparse = SCAN_RATIO * terms[row] < width
        labels = touched[: len(touched) if is_sparse else 0]
        count = accumulate(left, row, right, ends, measure, sums, labels)
        sums[lanes * row + OVERLAP] = 0  # so that a column is not its own neighbour
        if is_sparse:
            pack(sums, touched[:count], lanes, packed)
        row_scores = scores[: count if is_sparse else width]
        finish(packed if is_sparse else sums, measure, row_scores)
        kept = select(row_scores, labels, k, POSITIVE, keys, maxima)
        for position in range(kept):
            found.indices[at(size + position)] = index_of(keys[position])
            found.values[at(size + position)] = value_of(keys[position])
        size += kept
        found.indptr[row - start + 1] = size
