"""Similarities between sparse vectors, a row at a time. Matrices must have sorted rows."""

from typing import NamedTuple

import numpy as np

from contextrec.kernels.jit import Floats, Ints, at, f32, kernel
from contextrec.kernels.simd import add_lanes, prefetch
from contextrec.kernels.sparse import Sparse, count_terms, first_at_least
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
FEW = 8  # a row with under 1/FEW terms a column lists the columns that it touches, and does not scan them all
AHEAD, CACHED_ENTRIES = 3, 500_000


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
    width, lanes, ends = right.width, measure.form, right.indptr[1:]
    sums, packed = np.zeros(lanes * width, np.float32), np.empty(lanes * width, np.float32)
    touched, scores = np.empty(width + 1, np.uint32), np.empty(width, np.float32)
    for row in range(start, stop):
        if FEW * count_terms(left, row, right) < width:
            count = accumulate(left, row, right, ends, measure, sums, touched)
            pack(sums, touched[:count], lanes, packed)
            for place in range(count):
                if packed[at(lanes * place + 1)] >= enough[touched[place]]:
                    packed[at(lanes * place + 1)] = 0
            finish(packed, measure, scores[:count])
            for column in range(width):
                out[row, column] = 0
            for place in range(count):
                out[row, touched[place]] = scores[place]
        else:
            accumulate(left, row, right, ends, measure, sums, None)
            for column in range(width):
                if sums[at(lanes * column + 1)] >= enough[column]:
                    sums[at(lanes * column + 1)] = 0
            finish(sums, measure, out[row])


@kernel
def _triangle(start: int, stop: int, left: Sparse, right: Sparse, measure: Measure, out: Floats) -> None:
    sums, ends = np.zeros(measure.form * stop, np.float32), np.empty(len(right.indptr) - 1, np.int64)
    for middle in range(len(ends)):
        ends[middle] = first_at_least(right, middle, start)
    for row in range(start, stop):
        for entry in range(left.indptr[row], left.indptr[row + 1]):
            ends[left.indices[entry]] += 1
        accumulate(left, row, right, ends, measure, sums, None)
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
def accumulate(
    left: Sparse, row: int, right: Sparse, ends: Ints, measure: Measure, sums: Floats, touched: Ints | None
) -> int:
    """Add up the first of (xy, 1, xx, yy, x, y) for each column, side by side.

    With `touched`, the columns that get their first term are listed there, and their number is returned.
    """
    indptr, indices, values, _ = right
    one, count, final = f32(1), 0, len(left.indices) - 1
    lead = 256 if len(indices) > CACHED_ENTRIES else 0
    for entry in range(left.indptr[row], left.indptr[row + 1]):
        # The rows of a large `right` lie all over memory, so ask early for those that come next.
        prefetch(indptr, left.indices[at(min(entry + 2 * AHEAD, final))])
        coming = left.indices[at(min(entry + AHEAD, final))]
        for line in range(indptr[coming], min(ends[coming], indptr[coming] + lead), 16):
            prefetch(indices, line)
            prefetch(values, line)
        x, first, last = left.values[at(entry)], indptr[left.indices[at(entry)]], ends[left.indices[at(entry)]]
        if touched is not None:
            for other in range(at(first), at(last)):
                touched[at(count)] = indices[other]
                count += sums[at(measure.form * indices[other] + 1)] == 0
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
    return count


@kernel
def pack(sums: Floats, columns: Ints, lanes: int, packed: Floats) -> None:
    """Move the sums of these columns to the front of `packed`, two at a time."""
    source, target, words = sums.view(np.uint64), packed.view(np.uint64), lanes // 2
    for place in range(len(columns)):
        for word in range(words):
            origin = at(words * columns[place] + word)
            target[at(words * place + word)], source[origin] = source[origin], 0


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
