"""The items that meet a condition, in the form that is cheapest to join with others."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from contextrec.kernels.jit import Flags, Ints

ITEMS_PER_LISTED = 16  # reaching one listed item costs about as much as a pass over so many flags


class Selection(NamedTuple):
    """Some of the items. Exactly one field is set, and a list of items may be in any order and have repeats."""

    mask: Flags | None = None
    only: Ints | None = None
    without: Ints | None = None

    @classmethod
    def of(cls, items: Ints, size: int, *, wanted: bool) -> "Selection":
        """Select some of `size` items or, if they are not `wanted`, all the others."""
        if len(items) * ITEMS_PER_LISTED <= size:
            return cls(only=items) if wanted else cls(without=items)
        mask = mask_of(items, size)
        return cls(mask if wanted else ~mask)


def mask_of(items: Ints | list[int], size: int) -> Flags:
    """Return whether each of `size` items is among these."""
    mask = np.zeros(size, np.bool_)
    mask[items] = True
    return mask


def in_all(selections: Sequence[Selection], size: int) -> Flags:
    """Return whether each of `size` items is in all of one or more selections. The result must not be changed."""
    masks, lists, left_out = [], [], []
    for mask, only, without in selections:
        if mask is not None:
            masks.append(mask)
        elif only is not None:
            lists.append(only)
        elif without is not None:
            left_out.append(without)

    if lists:
        passes = mask_of(_listed_in_all(lists, masks), size)
    elif not masks:
        passes = np.ones(size, np.bool_)
    elif len(masks) == 1:
        passes = masks[0].copy() if left_out else masks[0]
    else:
        passes = masks[0] & masks[1]
        for mask in masks[2:]:
            passes &= mask
    for items in left_out:
        passes[items] = False
    return passes


def _listed_in_all(lists: list[Ints], masks: list[Flags]) -> Ints:
    """Only the listed items are looked up, so the cost does not grow with the catalogue."""
    items = lists[0].astype(np.intp)  # or NumPy would convert them for each look-up
    for others in lists[1:]:
        items = items[np.isin(items, others)]
    for mask in masks:
        items = items.compress(mask.take(items))
    return items
