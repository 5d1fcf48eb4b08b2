"""Caps: at most so many items of a list may share a value."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from contextrec.kernels.jit import Flags, Ints
from contextrec.pipeline.business.value_index import ValueIndex

FIRST_STRETCH = 128  # items that are tried one by one, before those that no longer fit are dropped in bulk
LEAST_HEADROOM, FIRST_HEADROOM, MOST_HEADROOM = 0.1, 0.5, 8.0  # as shares of a list's length
GROWTH, SHRINKAGE = 1.35, 0.995


class Cap:
    """A limit on the items for each value of one column."""

    def __init__(self, column: ValueIndex, most: int, allowed: Flags | None) -> None:
        """`allowed` are the items that the filters let through."""
        self.column = column
        self.most = most
        self._allowed = allowed

    @cached_property
    def values_in_play(self) -> int | None:
        """The number of values that the allowed items have, or None if one has none and so can never be capped."""
        values = self.column.by_item
        if self._allowed is not None:
            values = values.take(np.flatnonzero(self._allowed))
        if not values.lengths().all():
            return None
        return int(np.count_nonzero(np.bincount(values.indices)))


class Headroom:
    """How much longer than the list the first look at a ranking is, under one set of caps.

    Too short a look costs a second ranking, and too long a one makes every ranking dearer. So it grows after a miss and
    shrinks slowly otherwise, which settles at about one miss in sixty lists. It changes the time, and never the list.
    """

    def __init__(self) -> None:
        self._extra = FIRST_HEADROOM

    def depth(self, length: int) -> int:
        """Return the number of items to ask for, for a list of `length`."""
        return length + math.ceil(length * self._extra)

    def record(self, missed_share: float) -> None:
        """Take in the share of a block's lists that the first look did not fill."""
        extra = self._extra * GROWTH**missed_share * SHRINKAGE
        self._extra = min(max(extra, LEAST_HEADROOM), MOST_HEADROOM)


class CappedList:
    """One list as it grows under some caps. An item counts towards each of its values."""

    def __init__(self, caps: Sequence[Cap], pinned: Sequence[int]) -> None:
        """Start with the pinned items, which count towards the caps but are never refused."""
        # For each cap: the number of items with each value, and the values that have reached the cap.
        self._tallies: list[tuple[Cap, dict[int, int], set[int]]] = [(cap, {}, set()) for cap in caps]
        self._pinned = set(pinned)
        for item in pinned:
            self._count(item)

    def choose(self, ranking: Ints, wanted: int) -> list[int]:
        """Go down a ranking, which may end in -1, and return the places of the first `wanted` items that fit."""
        chosen: list[int] = []
        start, stop = 0, FIRST_STRETCH
        while start < len(ranking):
            stretch = ranking[start:stop]
            items = stretch.tolist()
            for place in range(len(items)) if start == 0 else self._still_fitting(stretch):
                item = items[place]
                if len(chosen) == wanted or item < 0:
                    return chosen
                if item not in self._pinned and self._fits(item):
                    self._count(item)
                    chosen.append(start + place)
            start, stop = stop, 2 * stop
        return chosen

    def is_closed(self) -> bool:
        """Return whether some cap is reached for every value that an allowed item has, so that no item can fit."""
        return any(len(full) == cap.values_in_play for cap, _, full in self._tallies)

    def _fits(self, item: int) -> bool:
        for cap, _, full in self._tallies:
            if not full:
                continue
            if not full.isdisjoint(cap.column.codes_of(item)):
                return False
        return True

    def _count(self, item: int) -> None:
        for cap, counts, full in self._tallies:
            for value in cap.column.codes_of(item):
                counts[value] = counts.get(value, 0) + 1
                if counts[value] == cap.most:
                    full.add(value)

    def _still_fitting(self, items: Ints) -> list[int]:
        """The places of the items that have no value whose cap is reached."""
        fits = np.ones(len(items), np.bool_)
        for cap, _, full in self._tallies:
            values = cap.column.by_item.take(items)
            fits &= values.row_sums(np.isin(values.indices, list(full))) == 0
        places: list[int] = np.flatnonzero(fits).tolist()
        return places
