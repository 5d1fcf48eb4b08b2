"""Scores from the moments in other users' sequences that resemble a query's latest steps."""

from typing import Any, NamedTuple

import numpy as np

from contextrec.kernels.jit import Floats, Ints, at, f32, kernel, subroutine
from contextrec.kernels.scratch import zeros
from contextrec.kernels.sparse import Sparse, count_terms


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


def moment_scores(anchors: Sparse, taste: Sparse, moments: Moments) -> Sparse:
    """Return queries x items, with rows that are not sorted.

    Every moment at which somebody chose one of a query's `anchors` votes for the items around it. Its weight is
    a power of how well those items match the query's `taste`.
    """
    width = anchors.width
    scratch = zeros(2 * width)
    indptr, indices, values = _moment_scores(anchors, taste, moments, scratch[:width], scratch[width:])
    return Sparse(indptr, indices, values, width)


@kernel
def _moment_scores(
    anchors: Sparse, taste: Sparse, moments: Moments, tastes: Floats, sums: Floats
) -> tuple[Ints, Ints, Floats]:
    items, user, occurrences, matching, voting, least_likeness, power = moments
    reach, voting_reach = len(matching) // 2, len(voting) // 2
    indptr = np.zeros(len(anchors.indptr), np.int64)
    capacity = _most_votes(anchors, moments) + 1  # an item is written before it is known to be new
    indices, values = np.empty(capacity, np.uint32), np.empty(capacity, np.float32)
    size = 0
    for row in range(len(anchors.indptr) - 1):
        for entry in range(at(taste.indptr[row]), at(taste.indptr[row + 1])):
            tastes[taste.indices[entry]] += taste.values[entry]
        for entry in range(at(anchors.indptr[row]), at(anchors.indptr[row + 1])):
            anchor = anchors.indices[entry]
            for place in range(at(occurrences.indptr[anchor]), at(occurrences.indptr[anchor + 1])):
                moment: Any = np.int64(occurrences.indices[place])
                first, last = _own_events(user, moment, reach)
                likeness = f32(least_likeness)
                for other in range(first, last + 1):
                    likeness += tastes[items[at(other)]] * matching[at(other - moment + reach)]
                weight = anchors.values[entry] * occurrences.values[place]
                for _ in range(power):
                    weight *= likeness
                for other in range(max(first, moment - voting_reach), min(last, moment + voting_reach) + 1):
                    target = items[at(other)]
                    vote = weight * voting[at(other - moment + voting_reach)]
                    indices[at(size)] = target  # it stays only if it is new; a branch would be mispredicted
                    size += (sums[target] == 0) & (vote > 0)
                    sums[target] += vote
        for entry in range(at(taste.indptr[row]), at(taste.indptr[row + 1])):
            tastes[taste.indices[entry]] = 0
        for entry in range(at(indptr[row]), at(size)):
            values[entry] = sums[indices[entry]]
            sums[indices[entry]] = 0
        indptr[row + 1] = size
    return indptr, indices[:size], values[:size]


@subroutine
def _most_votes(anchors: Sparse, moments: Moments) -> int:
    """An upper bound on the entries of the result."""
    total = 0
    for row in range(len(anchors.indptr) - 1):
        total += min(len(moments.voting) * count_terms(anchors, row, moments.occurrences), anchors.width)
    return total


@subroutine
def _own_events(user: Ints, moment: int, reach: int) -> tuple[int, int]:
    """The first and the last event within `reach` of a moment that belong to the same user."""
    first, last = max(moment - reach, 0), min(moment + reach, len(user) - 1)
    while user[at(first)] != user[at(moment)]:
        first += 1
    while user[at(last)] != user[at(moment)]:
        last -= 1
    return first, last
