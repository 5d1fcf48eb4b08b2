"""Choosing candidates from sparse scores, and looking their scores up. Nothing here is as wide as the catalogue.

Several sources' scores for the same queries come `stacked`, so that one call serves them all.
"""

import numpy as np

from contextrec.kernels.candidates import distinct_in_rows
from contextrec.kernels.jit import Floats, Ints, at, f32, kernel, subroutine
from contextrec.kernels.scratch import empty_slots
from contextrec.kernels.select import POSITIVE, index_of, select, value_of, workspace
from contextrec.kernels.sparse import Sparse, find

_NO_BOOSTS = np.zeros(0, np.float32)


def propose(scores: Sparse, quotas: Ints, barred: Sparse, boosts: Floats | None = None) -> tuple[Ints, Floats]:
    """Find each source's best items for each query.

    Args:
        scores: The sources' matrices of queries x items, stacked. Only positive scores count.
        quotas: How many items each source proposes, as int64.
        barred: Queries x items that may not be proposed. They do not count for the highest score either.
        boosts: A factor on each item's score, which decides only what is proposed.

    Returns:
        Queries x places, where each source in turn has its quota of places, with -1 in those that stay empty;
        and each source's highest score, as sources x queries.
    """
    proposals = np.full((barred.height, sum(quotas.tolist())), -1, np.int32)
    highest = np.empty((len(quotas), barred.height), np.float32)
    boosts = _NO_BOOSTS if boosts is None else boosts
    _propose(scores, quotas, barred, boosts, empty_slots(scores.width), proposals, highest)
    return proposals, highest


def largest_in_rows(matrix: Sparse, count: int) -> Sparse:
    """Return the matrix with only so many of each row's largest positive values. Its rows are not sorted."""
    indptr, indices, values = _largest_in_rows(matrix, count)
    return Sparse(indptr, indices, values, matrix.width)


def only_largest(matrix: Sparse, count: int) -> Sparse:
    """Return a matrix with sorted rows, in which a row of over `count` entries keeps only its `largest_in_rows`."""
    lengths = matrix.lengths()
    long_rows = np.flatnonzero(lengths > count).astype(np.int32)
    if not len(long_rows):
        return matrix
    largest = largest_in_rows(matrix.take(long_rows), count)
    kept = np.repeat(lengths <= count, lengths)
    kept[find(matrix, long_rows[largest.rows()], largest.indices.view(np.int32))] = True
    return matrix.where(kept)


def union(proposals: Ints, width: int) -> Sparse:
    """Return queries x items with an entry for each distinct item of a row of `proposals`. -1 is no item."""
    indptr, indices = _without_padding(distinct_in_rows(proposals))
    return Sparse(indptr, indices, np.zeros(len(indices), np.float32), width)


def padded(matrix: Sparse, least_width: int = 1) -> tuple[Ints, Floats]:
    """Return each row's columns and values as dense rows, which end in -1 and NaN where the row is shorter."""
    return _padded(matrix, least_width)


def locate(matrices: Sparse, candidates: Sparse) -> Ints:
    """Find each candidate in the same row of one or more stacked matrices, whose rows need not be sorted.

    Returns:
        Matrices x candidates: the entry of `matrices`, or -1.
    """
    entries = np.full((matrices.height // max(candidates.height, 1), len(candidates.indices)), -1, np.int64)
    _locate(matrices, candidates, empty_slots(matrices.width), entries)
    return entries


def values_at(values: Floats, entries: Ints, missing: float = 0) -> Floats:
    """Return the values of the entries that `locate` found, and `missing` where it found none.

    `values` may have several rows, each with one value for each entry.
    """
    if not values.shape[-1]:
        return np.full(values.shape[:-1] + entries.shape, missing, np.float32)
    return np.where(entries >= 0, values.take(entries, axis=-1, mode="clip"), np.float32(missing))


def columns_of(matrix: Sparse, columns: Ints) -> Floats:
    """Return these distinct columns of a matrix, whose rows need not be sorted, as a dense block."""
    return rows_and_columns(matrix, np.arange(matrix.height, dtype=np.uint32), columns)


def rows_and_columns(matrix: Sparse, rows: Ints, columns: Ints) -> Floats:
    """Return some uint32 rows of `columns_of`."""
    block = np.zeros((len(rows), len(columns)), np.float32)
    _fill_block(matrix, rows, columns.astype(np.uint32), empty_slots(matrix.width), block)
    return block


def of_columns(values: Floats, columns: Ints, width: int) -> Sparse:
    """Return a dense block, whose columns stand for these `columns`, as a sparse matrix."""
    indices = np.empty(values.shape, np.uint32)
    indices[:] = columns
    return Sparse(np.arange(len(values) + 1) * len(columns), indices.ravel(), values.ravel(), width)


@kernel
def _propose(
    scores: Sparse, quotas: Ints, barred: Sparse, boosts: Floats, slots: Ints, proposals: Ints, highest: Floats
) -> None:
    queries = len(proposals)
    for query in range(queries):
        mark(barred, query, slots)
        first_place = 0
        for source in range(len(quotas)):
            start, stop = scores.indptr[source * queries + query], scores.indptr[source * queries + query + 1]
            items, own = scores.indices[start:stop], scores.values[start:stop]
            values = np.empty(len(items), np.float32)
            for place in range(len(items)):
                values[place] = own[place] if slots[items[place]] < 0 else f32(0)
            highest[source, query] = _highest(values)
            if len(boosts):
                for place in range(len(items)):
                    values[place] *= boosts[items[place]]
            keys, maxima = workspace(quotas[source])
            for rank in range(select(values, items, quotas[source], POSITIVE, keys, maxima)):
                proposals[query, first_place + rank] = index_of(keys[rank])
            first_place += quotas[source]
        unmark(barred, query, slots)


@subroutine
def _highest(values: Floats) -> float:
    """The highest value, or 0 if none is positive. Positive floats sort as their bits do, and those vectorise."""
    bits = np.int32(0)
    for place in range(len(values)):
        bits = max(bits, np.float32(values[place] if values[place] > 0 else 0).view(np.int32))
    return np.int32(bits).view(np.float32)  # type: ignore[return-value]


@kernel
def _largest_in_rows(matrix: Sparse, count: int) -> tuple[Ints, Ints, Floats]:
    height = len(matrix.indptr) - 1
    capacity = min(height * count, len(matrix.indices))
    indptr = np.zeros(height + 1, np.int64)
    indices, values = np.empty(capacity, np.uint32), np.empty(capacity, np.float32)
    keys, maxima = workspace(count)
    size = 0
    for row in range(height):
        start, stop = matrix.indptr[row], matrix.indptr[row + 1]
        found = select(matrix.values[start:stop], matrix.indices[start:stop], count, POSITIVE, keys, maxima)
        for rank in range(found):
            indices[size], values[size] = index_of(keys[rank]), value_of(keys[rank])
            size += 1
        indptr[row + 1] = size
    return indptr, indices[:size], values[:size]


@kernel
def _without_padding(rows: Ints) -> tuple[Ints, Ints]:
    indptr = np.zeros(len(rows) + 1, np.int64)
    indices = np.empty(rows.size, np.uint32)
    size = 0
    for row in range(len(rows)):
        for place in range(rows.shape[1]):
            if rows[row, place] >= 0:
                indices[size] = rows[row, place]
                size += 1
        indptr[row + 1] = size
    return indptr, indices[:size]


@kernel
def _padded(matrix: Sparse, least_width: int) -> tuple[Ints, Floats]:
    height, width = len(matrix.indptr) - 1, least_width
    for row in range(height):
        width = max(width, matrix.indptr[row + 1] - matrix.indptr[row])
    columns, values = np.empty((height, width), np.int32), np.empty((height, width), np.float32)
    for row in range(height):
        for place in range(width):
            entry = matrix.indptr[row] + place
            if entry < matrix.indptr[row + 1]:
                columns[row, place], values[row, place] = matrix.indices[entry], matrix.values[entry]
            else:
                columns[row, place], values[row, place] = -1, np.nan
    return columns, values


@kernel
def _locate(matrices: Sparse, candidates: Sparse, slots: Ints, entries: Ints) -> None:
    queries = len(candidates.indptr) - 1
    # Each match is written down before it is known to be one, since a branch would be mispredicted.
    matches = np.empty(len(matrices.indices), np.int64)
    for query in range(queries):
        mark(candidates, query, slots)
        for matrix in range(len(entries)):
            row = matrix * queries + query
            count = 0
            for entry in range(at(matrices.indptr[row]), at(matrices.indptr[row + 1])):
                matches[at(count)] = entry
                count += slots[matrices.indices[entry]] >= 0
            for match in range(count):
                entries[matrix, at(slots[matrices.indices[at(matches[match])]])] = matches[match]
        unmark(candidates, query, slots)


@kernel
def _fill_block(matrix: Sparse, rows: Ints, columns: Ints, slots: Ints, block: Floats) -> None:
    for place in range(len(columns)):
        slots[columns[place]] = place
    for place in range(len(rows)):
        for entry in range(at(matrix.indptr[rows[place]]), at(matrix.indptr[rows[place] + 1])):
            slot = slots[matrix.indices[entry]]
            if slot >= 0:
                block[place, slot] = matrix.values[entry]
    for place in range(len(columns)):
        slots[columns[place]] = -1


@kernel
def add_entries(total: Floats, factors: Floats, scores: Sparse) -> None:
    """Add each row of `scores`, times its factor, to the same row of the dense `total`. NaN counts as nothing."""
    for row in range(len(total)):
        for entry in range(at(scores.indptr[row]), at(scores.indptr[row + 1])):
            item, term = scores.indices[entry], factors[row] * scores.values[entry]
            total[row, item] = term if np.isnan(total[row, item]) else total[row, item] + term


@subroutine
def mark(matrix: Sparse, row: int, slots: Ints) -> None:
    """Set the slot of each column of a row to its entry."""
    for entry in range(at(matrix.indptr[row]), at(matrix.indptr[row + 1])):
        slots[matrix.indices[entry]] = entry


@subroutine
def unmark(matrix: Sparse, row: int, slots: Ints) -> None:
    """Empty the slots of the columns of a row."""
    for entry in range(at(matrix.indptr[row]), at(matrix.indptr[row + 1])):
        slots[matrix.indices[entry]] = -1
