"""The exact best items of each query, found without scoring most of the catalogue.

A score is a sparse entry plus products of the query's profiles with the item's vectors, times factors of the item. A
product is at most the product of the two lengths. So the items are visited from the longest vectors down, and the
search ends once no item that is left can reach the list. Usually few items have long vectors, since few are popular.
Where many do, the search gives up early, and the caller scores every item.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from contextrec.kernels.jit import Flags, Floats, Ints, at, f32, summing_kernel, summing_subroutine
from contextrec.kernels.products import LINE
from contextrec.kernels.proposals import mark, unmark
from contextrec.kernels.select import index_of, keep_largest, key_of, value_of
from contextrec.kernels.simd import or_zero, prefetch
from contextrec.kernels.sparse import Sparse, offsets

RUN = 64  # items between two checks of whether the search may end
AHEAD = 8  # items, by which vectors are fetched from memory in advance
WORTH_GOING_ON = 8  # a search that has used its tries goes on only if it is sure to end within so many times as far
GAVE_UP = -1
ROUNDING_MARGIN = 1.0001  # keeps a bound above a score that was summed in float32
NO_FACTORS = np.zeros(0, np.float32)
ALL_ALLOWED = np.zeros(0, np.bool_)


class VectorIndex(NamedTuple):
    """The items' vectors with bounds on their lengths. A vector has several parts if several models are blended."""

    vectors: Floats
    """Items x the columns of all parts."""
    starts: Ints
    """The first column of each part, and then the number of columns."""
    lengths: Floats
    """Items x parts."""
    tilt: Floats
    """A positive factor for each item, or `NO_FACTORS`."""
    order: Ints
    """The items, with the longest vectors first."""
    ceilings: Floats
    """Runs of `order` x parts: the most that a length times its tilt is, in that run or any later one."""

    @classmethod
    def of(cls, parts: Sequence[Floats], tilt: Floats | None) -> "VectorIndex":
        """Index the vectors of each part, as items x columns. With no parts, only sparse entries have scores."""
        tilt = NO_FACTORS if tilt is None else tilt
        starts = offsets(np.array([part.shape[1] for part in parts], np.int64))
        if not parts:
            nothing = np.zeros((0, 0), np.float32)
            return cls(nothing, starts, nothing, tilt, np.zeros(0, np.int32), nothing)

        lengths = np.sqrt(np.stack([np.einsum("ij,ij->i", part, part) for part in parts], axis=1))
        tilted = lengths * tilt[:, None] if len(tilt) else lengths
        against_longest = tilted / np.maximum(tilted.max(axis=0), 1e-30)
        order = np.argsort(-against_longest.max(axis=1)).astype(np.int32)
        in_run = np.maximum.reduceat(tilted[order], np.arange(0, len(order), RUN))
        ceilings = np.maximum.accumulate(in_run[::-1])[::-1].copy()
        vectors = np.ascontiguousarray(parts[0]) if len(parts) == 1 else np.hstack(parts)
        return cls(vectors, starts, lengths, tilt, order, ceilings)

    def profile_lengths(self, profiles: Floats) -> Floats:
        """Return queries x parts: the length of each part of the profiles, a little too large."""
        lengths = np.empty((len(profiles), len(self.starts) - 1), np.float32)
        for part, (start, stop) in enumerate(pairwise(self.starts.tolist())):
            lengths[:, part] = np.einsum("ij,ij->i", profiles[:, start:stop], profiles[:, start:stop])
        return np.asarray(np.sqrt(lengths) * np.float32(ROUNDING_MARGIN))


class QueryTerms(NamedTuple):
    """The queries' side of the scores."""

    entries: Sparse
    """Queries x items."""
    profiles: Floats
    """Queries x the columns of the index."""
    lengths: Floats
    """The result of `VectorIndex.profile_lengths`."""


class Conditions(NamedTuple):
    """Which items may be chosen, and what else decides their order."""

    barred: Sparse
    """Queries x items that may not be chosen."""
    allowed: Flags
    """The items that may be chosen, or `ALL_ALLOWED`."""
    factors: Floats
    """Rows of one factor an item, with NaN for an item that may not be chosen. With no columns, all are 1."""
    largest_factors: Floats
    """The largest of each row."""
    factor_rows: Ints
    """Each query's row of `factors`, or -1 to choose nothing for it."""
    tries: int
    """How many items of the index a query may score before its search considers giving up."""


@summing_kernel
def best_items(terms: QueryTerms, index: VectorIndex, conditions: Conditions, slots: Ints, best: Ints) -> Flags:
    """Write each query's best items to its row of `best`, in no order. The lower index wins a tie.

    A factor multiplies a positive score and divides a negative one. Under a tilt, a score of 0 is no score.

    Args:
        terms: The queries' side of the scores.
        index: The items' side.
        conditions: What may be chosen.
        slots: Scratch, all -1.
        best: Queries x k. Places that stay empty are left as they are.

    Returns:
        Whether the search gave up on each query.
    """
    gave_up = np.zeros(len(best), np.bool_)
    keys = np.empty(2 * best.shape[1], np.int64)
    for row in range(len(best)):
        if conditions.factor_rows[row] < 0:
            continue
        mark(conditions.barred, row, slots)
        found = _best_of_row(terms, index, conditions, row, slots, keys)
        gave_up[row] = found == GAVE_UP
        for rank in range(found):
            best[row, rank] = index_of(keys[rank])
        unmark(conditions.barred, row, slots)
        if len(index.order):
            unmark(terms.entries, row, slots)
    return gave_up


@summing_subroutine
def _best_of_row(
    terms: QueryTerms, index: VectorIndex, conditions: Conditions, row: int, slots: Ints, keys: Ints
) -> int:
    """Write the keys of the best items to the first half of `keys`. Return their number, or `GAVE_UP`."""
    entries, profiles, profile_lengths = terms
    vectors, _, lengths, tilt, order, ceilings = index
    _, allowed, factors, largest_factors, factor_rows, tries_left = conditions
    factor_row = factor_rows[row]
    first_entry = entries.indptr[row]
    entry_count = entries.indptr[row + 1] - first_entry
    k = len(keys) // 2
    size = 0
    threshold = f32(-np.inf)  # that k items have reached

    # The query's entries come first, and then all other items in the order of the index.
    for step in range(entry_count + len(order)):
        place = step - entry_count
        if place >= 0 and place % RUN == 0:
            needed = threshold / largest_factors[factor_row]
            if _dot(profile_lengths, row, ceilings, place // RUN) < needed:
                break
            far_run = min(WORTH_GOING_ON * place // RUN, len(ceilings) - 1)
            if tries_left < 0 and _dot(profile_lengths, row, ceilings, far_run) >= needed:
                return GAVE_UP
        item: Any = np.int64(entries.indices[at(first_entry + step)] if place < 0 else order[at(place)])
        if len(allowed) and not allowed[at(item)]:
            continue
        is_marked = slots[at(item)] >= 0
        if place < 0 < len(order):
            slots[at(item)] = 0  # so that the index does not offer it again

        score = entries.values[at(first_entry + step)] if place < 0 else f32(0)
        factor = tilt[at(item)] if len(tilt) else f32(1)
        factor *= factors[at(factor_row), at(item)] if factors.shape[1] else f32(1)
        if max(score + _dot(profile_lengths, row, lengths, item), f32(0)) * factor < threshold or is_marked:
            continue
        tries_left -= place >= 0
        _fetch(vectors, order, place + AHEAD)
        score += _dot(profiles, row, vectors, item)
        has_score = score != 0 or not len(tilt)
        score = score * factor if score >= 0 else score / factor
        if has_score and score >= threshold:  # which NaN never is
            keys[at(size)] = key_of(score, item)
            size += 1
            if size == len(keys):
                size = keep_largest(keys, size, k)
                threshold = value_of(keys[k - 1])
    return keep_largest(keys, size, k)


@summing_kernel
def scores_at(terms: QueryTerms, index: VectorIndex, candidates: Ints, slots: Ints) -> Floats:
    """Return the tilted scores of queries x k distinct candidates. No score, or a candidate of -1, gives NaN."""
    entries, profiles, _ = terms
    vectors, tilt = index.vectors, index.tilt
    scores = np.empty(candidates.shape, np.float32)
    for row in range(len(candidates)):
        items, found = candidates[row], scores[row]
        for place in range(len(items)):
            found[place] = f32(np.nan)
            if items[place] >= 0:
                slots[items[place]] = place
                found[place] = _dot(profiles, row, vectors, np.int64(items[place])) if len(vectors) else f32(np.nan)
        for entry in range(at(entries.indptr[row]), at(entries.indptr[row + 1])):
            slot = slots[entries.indices[entry]]
            if slot >= 0:
                found[slot] = or_zero(found[slot]) + entries.values[entry]
        for place in range(len(items)):
            item, score = max(items[place], 0), found[place]
            slots[item] = -1
            if len(tilt):
                tilted = score * tilt[item] if score > 0 else score / tilt[item]
                found[place] = f32(np.nan) if score == 0 else tilted
    return scores


@summing_subroutine
def _fetch(vectors: Floats, order: Ints, place: int) -> None:
    if 0 <= place < len(order):
        for column in range(0, vectors.shape[1], LINE):
            prefetch(vectors, np.int64(order[at(place)]) * vectors.shape[1] + column)


@summing_subroutine
def _dot(left: Floats, left_row: int, right: Floats, right_row: Any) -> Any:
    total = f32(0)
    for column in range(right.shape[1]):
        total += left[at(left_row), at(column)] * right[at(right_row), at(column)]
    return total
