"""Scores from the moments in other users' sequences that resemble a query's latest steps."""

from typing import Any, NamedTuple

import numpy as np

from contextrec.kernels.jit import Floats, Ints, at, f32, kernel, subroutine
from contextrec.kernels.scratch import zeros
from contextrec.kernels.simd import prefetch
from contextrec.kernels.sparse import ENTRIES_A_LINE, Sparse

MOMENTS_AHEAD = 8  # moments lie all over memory, so their events are fetched before their turn


class Moments(NamedTuple):
    """All users' events, one after the other, and how the events around a moment count."""

    items: Ints
    user: Ints
    occurrences: Sparse
    """Items x events: the moments at which each item was chosen, with their weights."""
    matching: Floats
    """By distance from the moment, which is in the middle: how much a match with the query counts."""
    voting: Floats
    """By distance from the moment, which is in the middle: how much of the moment's weight an event gets."""
    least_likeness: float
    power: int


def votes_by_anchor(anchors: Sparse, taste: Sparse, moments: Moments) -> Sparse:
    """Return the entries of `anchors` x items, with rows that are not sorted.

    Every moment at which somebody chose one of a query's `anchors` votes for the items around it. Its weight is
    a power of how well those items match the query's `taste`. The anchors' own values play no part.
    """
    width = anchors.width
    scratch = zeros(2 * width)
    indptr, indices, values = _votes_by_anchor(anchors, taste, moments, scratch[:width], scratch[width:])
    return Sparse(indptr, indices, values, width)


@kernel
def _votes_by_anchor(
    anchors: Sparse, taste: Sparse, moments: Moments, tastes: Floats, sums: Floats
) -> tuple[Ints, Ints, Floats]:
    occurrences = moments.occurrences
    capacity = 1  # an item is written before it is known to be new
    for anchor in anchors.indices:
        count = occurrences.indptr[anchor + 1] - occurrences.indptr[anchor]
        capacity += min(len(moments.voting) * count, anchors.width)
    indptr = np.zeros(len(anchors.indices) + 1, np.int64)
    indices, values = np.empty(capacity, np.uint32), np.empty(capacity, np.float32)
    for row in range(len(anchors.indptr) - 1):
        for entry in range(at(taste.indptr[row]), at(taste.indptr[row + 1])):
            tastes[taste.indices[entry]] += taste.values[entry]
        for anchor in range(anchors.indptr[row], anchors.indptr[row + 1]):
            size = _vote(anchors.indices[anchor], moments, tastes, sums, indices, indptr[anchor])
            for entry in range(at(indptr[anchor]), at(size)):
                values[entry] = sums[indices[entry]]
                sums[indices[entry]] = 0
            indptr[anchor + 1] = size
        for entry in range(at(taste.indptr[row]), at(taste.indptr[row + 1])):
            tastes[taste.indices[entry]] = 0
    return indptr, indices[: indptr[-1]], values[: indptr[-1]]


@subroutine
def _vote(anchor: int, moments: Moments, tastes: Floats, sums: Floats, voted: Ints, size: int) -> int:
    """Add the votes of one item's moments to `sums`, append new items to `voted[:size]`, and return its new size."""
    items, user, occurrences, matching, voting, least_likeness, power = moments
    reach, voting_reach = len(matching) // 2, len(voting) // 2
    stop = occurrences.indptr[anchor + 1]
    for place in range(occurrences.indptr[anchor], stop):
        coming = np.int64(occurrences.indices[at(min(place + MOMENTS_AHEAD, stop - 1))])
        for distance in range(-reach, reach + ENTRIES_A_LINE, ENTRIES_A_LINE):
            prefetch(items, coming + min(distance, reach))
            prefetch(user, coming + min(distance, reach))

        moment: Any = np.int64(occurrences.indices[at(place)])
        first, last = _own_events(user, moment, reach)
        likeness = f32(least_likeness) + _match(items, first, last + 1, tastes, matching, first - moment + reach)
        weight = occurrences.values[at(place)]
        for _ in range(power):
            weight *= likeness
        for other in range(max(first, moment - voting_reach), min(last, moment + voting_reach) + 1):
            target = items[at(other)]
            vote = weight * voting[at(other - moment + voting_reach)]
            voted[at(size)] = target  # it stays only if it is new; a branch would be mispredicted
            size += (sums[target] == 0) & (vote > 0)
            sums[target] += vote
    return size


@subroutine
def _match(items: Ints, start: int, stop: int, tastes: Floats, weights: Floats, first_weight: int) -> float:
    """The weighted sum of the tastes for some events. Four running sums do not wait for each other, as one would."""
    a = b = c = d = f32(0)
    event, weight = start, first_weight
    while event + 4 <= stop:
        a += tastes[items[at(event)]] * weights[at(weight)]
        b += tastes[items[at(event + 1)]] * weights[at(weight + 1)]
        c += tastes[items[at(event + 2)]] * weights[at(weight + 2)]
        d += tastes[items[at(event + 3)]] * weights[at(weight + 3)]
        event += 4
        weight += 4
    for rest in range(stop - event):
        a += tastes[items[at(event + rest)]] * weights[at(weight + rest)]
    return (a + b) + (c + d)


@subroutine
def _own_events(user: Ints, moment: int, reach: int) -> tuple[int, int]:
    """The first and the last event within `reach` of a moment that belong to the same user."""
    first, last = max(moment - reach, 0), min(moment + reach, len(user) - 1)
    while user[at(first)] != user[at(moment)]:
        first += 1
    while user[at(last)] != user[at(moment)]:
        last -= 1
    return first, last
