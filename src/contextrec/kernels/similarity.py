"""Similarities between sparse vectors, a row at a time. Matrices must have sorted rows.

`accumulate` adds up a few sums for each pair of vectors x and y, and `finish` turns them into a similarity. The sums
of a pair lie side by side, in lanes, so that one vector instruction updates them all.
"""

from typing import NamedTuple

import numpy as np

from contextrec.kernels.jit import Floats, Ints, at, f32, kernel, subroutine
from contextrec.kernels.simd import add_lanes, move_pair, prefetch
from contextrec.kernels.sparse import Sparse, count_terms, first_at_least
from contextrec.kernels.threads import over_rows, parallel_map, spans

# Each form is also its number of lanes. Pearson needs six, and is padded to a whole vector.
PRODUCT, COSINE, PEARSON = 2, 4, 8
# The lanes: sums of these terms over the shared entries, where the term of OVERLAP is 1.
XY, OVERLAP, XX, YY, X, Y = range(6)


class Measure(NamedTuple):
    """A similarity over the n entries that two vectors share.

    Attributes:
        form: PRODUCT is the dot product. COSINE divides it by the two norms over the shared entries, and PEARSON
            first takes off the two means over them.
        shrinkage: The similarity is multiplied by `n / (n + shrinkage)`.
        min_overlap: The similarity is 0 for a smaller n.
    """

    form: int = PRODUCT
    shrinkage: float = 0.0
    min_overlap: int = 1


DOT = Measure()
SCAN_RATIO = 8  # with more columns than this for each term, a row lists the columns that it touches and scans no others
PREFETCH_DISTANCE = 3  # in rows
CACHED_ENTRIES = 500_000  # a matrix up to this size stays in the cache, and needs no prefetch
TILE = 32  # columns that are mirrored together


def lower_similarities(matrix: Sparse, measure: Measure = DOT) -> Floats:
    """Compute the similarities of all pairs of columns.

    Args:
        matrix: The vectors to compare, as columns.
        measure: The similarity. The default gives the Gram matrix, `matrix.T @ matrix`.

    Returns:
        A square matrix with the similarities on and below its diagonal, and zeros above it.
    """
    out = np.zeros((matrix.width, matrix.width), np.float32)
    transposed = matrix.transposed()
    longest_first = reversed(spans(matrix.width, 128))  # so that the threads finish together
    parallel_map(lambda span: _triangle(*span, transposed, matrix, measure, out), longest_first)
    return out


def symmetrize(lower: Floats, scale: Floats) -> Floats:
    """Complete a symmetric matrix, scale its columns and clear its diagonal, all in place.

    Args:
        lower: A square matrix whose lower triangle is filled.
        scale: A factor for each column.

    Returns:
        `lower` itself.
    """
    longest_first = reversed(spans(len(lower), 256))
    parallel_map(lambda span: _mirror(*span, lower, scale), longest_first)
    return lower


def similarities(left: Sparse, right: Sparse, measure: Measure, enough: Floats | None = None) -> Floats:
    """Compute the similarity of each row of one matrix to each column of another.

    Args:
        left: The first vectors, as rows.
        right: The second vectors, as columns.
        measure: The similarity.
        enough: For each column, the overlap from which its similarity is 0. By default there is no such limit.

    Returns:
        A dense matrix, as rows of `left` x columns of `right`.
    """
    out = np.empty((left.height, right.width), np.float32)
    if enough is None:
        enough = np.full(right.width, np.inf, np.float32)
    over_rows(_similarities, left.indptr, left, right, measure, enough, out, cost=200)
    return out


@kernel
def _similarities(
    start: int, stop: int, left: Sparse, right: Sparse, measure: Measure, enough: Floats, out: Floats
) -> None:
    width = right.width
    lanes = measure.form
    ends = right.indptr[1:]
    sums = np.zeros(lanes * width, np.float32)
    packed = np.empty(lanes * width, np.float32)
    touched = np.empty(width + 1, np.uint32)
    scores = np.empty(width, np.float32)
    for row in range(start, stop):
        if SCAN_RATIO * count_terms(left, row, right) < width:
            count = accumulate(left, row, right, ends, measure, sums, touched)
            pack(sums, touched[:count], lanes, packed)
            for position in range(count):
                if packed[at(lanes * position + OVERLAP)] >= enough[touched[position]]:
                    packed[at(lanes * position + OVERLAP)] = 0  # for which `finish` gives 0
            finish(packed, measure, scores[:count])
            for column in range(width):
                out[row, column] = 0
            for position in range(count):
                out[row, touched[position]] = scores[position]
        else:
            accumulate(left, row, right, ends, measure, sums, touched[:0])
            for column in range(width):
                if sums[at(lanes * column + OVERLAP)] >= enough[column]:
                    sums[at(lanes * column + OVERLAP)] = 0
            finish(sums, measure, out[row])


@kernel
def _triangle(start: int, stop: int, left: Sparse, right: Sparse, measure: Measure, out: Floats) -> None:
    sums = np.zeros(measure.form * stop, np.float32)
    # Each row of `right` is read only up to the diagonal. That end is searched for once, and then moves entry by entry.
    ends = np.empty(len(right.indptr) - 1, np.int64)
    unlisted = np.empty(0, np.uint32)
    for inner in range(len(ends)):
        ends[inner] = first_at_least(right, inner, start)
    for row in range(start, stop):
        for entry in range(left.indptr[row], left.indptr[row + 1]):
            ends[left.indices[entry]] += 1
        accumulate(left, row, right, ends, measure, sums, unlisted)
        finish(sums, measure, out[row, : row + 1])


@kernel
def _mirror(start: int, stop: int, matrix: Floats, scale: Floats) -> None:
    # A transpose reads down columns, so it goes by tiles that stay in the cache.
    for tile in range(0, stop, TILE):
        for column in range(tile, min(tile + TILE, stop)):
            for row in range(at(max(start, column + 1)), at(stop)):
                matrix[at(column), row] = matrix[row, at(column)] * scale[row]
    for row in range(start, stop):
        for column in range(row):
            matrix[at(row), column] *= scale[column]
        matrix[row, row] = 0


@subroutine
def accumulate(left: Sparse, row: int, right: Sparse, ends: Ints, measure: Measure, sums: Floats, touched: Ints) -> int:
    """Add the terms between one row of `left` and every column of `right` to their sums.

    Args:
        left: The vectors x, as rows.
        row: The row of `left`.
        right: The vectors y, as columns.
        ends: The entry at which to stop in each row of `right`.
        measure: The similarity, which sets the number of lanes.
        sums: The lanes of every column, side by side. They are updated in place.
        touched: Unless empty, it receives the columns that get their first term. It needs one spare cell.

    Returns:
        The number of columns written to `touched`.
    """
    indptr, indices, values, _ = right
    one = f32(1)
    count = 0
    final_entry = len(left.indices) - 1
    prefetched_entries = 256 if len(indices) > CACHED_ENTRIES else 0
    for entry in range(left.indptr[row], left.indptr[row + 1]):
        # The rows of a large `right` lie all over memory, so ask early for those that come next.
        prefetch(indptr, left.indices[at(min(entry + 2 * PREFETCH_DISTANCE, final_entry))])
        coming = left.indices[at(min(entry + PREFETCH_DISTANCE, final_entry))]
        for line in range(indptr[coming], min(ends[coming], indptr[coming] + prefetched_entries), 16):
            prefetch(indices, line)
            prefetch(values, line)

        x = left.values[at(entry)]
        inner = left.indices[at(entry)]
        first = at(indptr[inner])
        last = at(ends[inner])
        if len(touched):
            for other in range(first, last):
                # Write every column, and move on only past a new one: a branch would be mispredicted.
                touched[at(count)] = indices[other]
                count += sums[at(measure.form * indices[other] + OVERLAP)] == 0
        if measure.form == PEARSON:
            for other in range(first, last):
                y = values[other]
                add_lanes(sums, PEARSON * indices[other], (x * y, one, x * x, y * y, x, y, one, one))
        elif measure.form == COSINE:
            for other in range(first, last):
                y = values[other]
                add_lanes(sums, COSINE * indices[other], (x * y, one, x * x, y * y))
        else:
            for other in range(first, last):
                add_lanes(sums, PRODUCT * indices[other], (x * values[other], one))
    return count


@subroutine
def pack(sums: Floats, columns: Ints, lanes: int, packed: Floats) -> None:
    """Move the sums of some columns to the front of another array, and clear them.

    Args:
        sums: The lanes of every column.
        columns: The columns to move.
        lanes: The number of lanes.
        packed: Receives their lanes, in the order of `columns`.
    """
    for position in range(len(columns)):
        for pair in range(lanes // 2):
            move_pair(packed, lanes * position + 2 * pair, sums, lanes * columns[position] + 2 * pair)


@subroutine
def finish(sums: Floats, measure: Measure, out: Floats) -> None:
    """Turn sums into similarities, and clear them for the next row.

    Args:
        sums: The lanes of at least as many columns as `out` has.
        measure: The similarity.
        out: Receives one similarity for each column.
    """
    # The loops compute every value and then choose, with `&` for `and`, since a branch would keep them scalar.
    shrinkage = f32(measure.shrinkage)
    min_overlap = f32(measure.min_overlap)
    zero = f32(0)
    if measure.form == PEARSON:
        for j in range(len(out)):
            n = sums[PEARSON * j + OVERLAP]
            x = sums[PEARSON * j + X]
            y = sums[PEARSON * j + Y]
            # These three are n^2 times too large, which cancels out.
            covariance = n * sums[PEARSON * j + XY] - x * y
            x_variance = n * sums[PEARSON * j + XX] - x * x
            y_variance = n * sums[PEARSON * j + YY] - y * y
            # Rounding leaves a trace of variance where there is none.
            x_varies = x_variance > f32(1e-4) * x * x + f32(1e-9)
            y_varies = y_variance > f32(1e-4) * y * y + f32(1e-9)
            value = covariance / np.sqrt(x_variance * y_variance) * (n / (n + shrinkage))
            out[j] = value if (n >= min_overlap) & x_varies & y_varies else zero
    elif measure.form == COSINE:
        for j in range(len(out)):
            n = sums[COSINE * j + OVERLAP]
            norms = np.sqrt(sums[COSINE * j + XX] * sums[COSINE * j + YY])
            value = sums[COSINE * j + XY] / norms * (n / (n + shrinkage))
            out[j] = value if (n >= min_overlap) & (norms > 0) else zero
    else:
        for j in range(len(out)):
            n = sums[PRODUCT * j + OVERLAP]
            value = sums[PRODUCT * j + XY] * (n / (n + shrinkage))
            out[j] = value if n >= min_overlap else zero
    for j in range(len(out) * measure.form):
        sums[j] = 0
