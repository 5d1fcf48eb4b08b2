"""Caps: at most so many items of a list may share a value."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from contextrec.core.caching import cached_by_identity, cached_method
from contextrec.kernels.jit import Flags, Ints
from contextrec.pipeline.business.value_index import ValueIndex

FIRST_STRETCH = 128  # items that are tried one by one, before those that no longer fit are dropped in bulk
LEAST_HEADROOM, FIRST_HEADROOM, MOST_HEADROOM = 0.1, 0.5, 8.0  # as shares of a list's length
GROWTH, SHRINKAGE = 1.35, 0.995
CACHED_ITEMS = 2**14


class Cap(NamedTuple):
    """A limit on the items for each value of one column."""

    column: ValueIndex
    most: int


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


class Caps:
    """The caps of a request. A *group* is the items with one value of one capped column.

    Attributes:
        caps: The caps.
        headroom: Shared by all requests with these caps.
        first_groups: The number of each cap's first group. Its others follow, in the order of the column's codes.
        groups_of: Gives the number and the limit of each group that an item is in.
    """

    def __init__(self, caps: Sequence[Cap]) -> None:
        self.caps = caps
        self.headroom = Headroom()
        self.first_groups = [0, *accumulate(len(cap.column.values) for cap in caps)][:-1]
        self.groups_of = cached_method(self._groups_of, size=CACHED_ITEMS)
        self._of_allowed = cached_by_identity(partial(_count_groups, caps))

    def group_counts(self, allowed: Flags | None) -> list[int | None]:
        """Return each cap's number of groups among the allowed items, or None if one of those is in no group."""
        return self._of_all_items if allowed is None else self._of_allowed(allowed)

    @cached_property
    def _of_all_items(self) -> list[int | None]:
        return _count_groups(self.caps, None)

    def _groups_of(self, item: int) -> dict[int, int]:
        groups = {}
        for cap, first in zip(self.caps, self.first_groups, strict=True):
            values = cap.column.by_item
            for code in values.indices[values.row(item)].tolist():
                groups[first + code] = cap.most
        return groups


class CappedList:
    """One list as it grows under some caps. An item counts towards each of its values."""

    def __init__(self, caps: Caps, pinned: Sequence[int]) -> None:
        """Start with the pinned items, which count towards the caps but are never refused."""
        self._caps = caps
        self._pinned = set(pinned)
        self._room: dict[int, int] = {}  # how many more items each group may have, once it has one
        self._full: set[int] = set()
        for item in pinned:
            self._count(caps.groups_of(item))

    def choose(self, ranking: Ints, wanted: int) -> list[int]:
        """Go down a ranking, which may end in -1, and return the places of the first `wanted` items that fit."""
        chosen: list[int] = []
        self._add(enumerate(ranking[:FIRST_STRETCH].tolist()), chosen, wanted)
        start = FIRST_STRETCH
        while len(chosen) < wanted and start < len(ranking):
            places = start + self._still_fitting(ranking[start : 2 * start])
            self._add(zip(places.tolist(), ranking[places].tolist(), strict=True), chosen, wanted)
            start *= 2
        return chosen

    def is_closed(self, allowed: Flags | None) -> bool:
        """Return whether some cap is reached for every value that an allowed item has, so that no item can fit."""
        started = self._by_cap(self._room)
        full = self._by_cap(self._full)
        if not (started == full).any():  # which spares a pass over the allowed items
            return False
        return any(
            count == all_groups for count, all_groups in zip(full, self._caps.group_counts(allowed), strict=True)
        )

    def _add(self, ranked: Iterable[tuple[int, int]], chosen: list[int], wanted: int) -> None:
        """Take places with their items, and append to `chosen` the places of those that fit."""
        groups_of, full, pinned = self._caps.groups_of, self._full, self._pinned
        for place, item in ranked:
            if item < 0 or len(chosen) == wanted:
                return
            groups = groups_of(item)
            if full.isdisjoint(groups) and item not in pinned:
                self._count(groups)
                chosen.append(place)

    def _count(self, groups: dict[int, int]) -> None:
        for group, most in groups.items():
            room = self._room.get(group, most) - 1
            self._room[group] = room
            if room == 0:
                self._full.add(group)

    def _by_cap(self, groups: Iterable[int]) -> Ints:
        """How many of these groups each cap has."""
        caps = np.searchsorted(self._caps.first_groups, list(groups), side="right") - 1
        return np.bincount(caps, minlength=len(self._caps.caps))

    def _still_fitting(self, items: Ints) -> Ints:
        """The places of the items that are in no full group."""
        fits = np.ones(len(items), np.bool_)
        full = np.array(list(self._full), np.int64)
        for cap, first in zip(self._caps.caps, self._caps.first_groups, strict=True):
            values = cap.column.by_item.take(items)
            fits &= values.row_sums(np.isin(values.indices, full - first)) == 0
        return np.flatnonzero(fits)


def _count_groups(caps: Sequence[Cap], allowed: Flags | None) -> list[int | None]:
    return [_count_values(cap.column, allowed) for cap in caps]


def _count_values(column: ValueIndex, allowed: Flags | None) -> int | None:
    """The number of values that the allowed items have, or None if one has none and so can never be capped."""
    values = column.by_item if allowed is None else column.by_item.take(np.flatnonzero(allowed))
    if not values.lengths().all():
        return None
    return int(np.count_nonzero(np.bincount(values.indices)))


NO_CAPS = Caps([])
