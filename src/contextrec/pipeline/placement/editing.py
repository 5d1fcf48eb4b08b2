"""Putting items into lists that a pipeline has made."""

import numpy as np

from contextrec.kernels.jit import Flags, Floats, Ints
from contextrec.pipeline.page import HISTORY, Lists


def widened(lists: Lists, n: int) -> Lists:
    """Return the lists with n places at least. A pipeline's are no longer than the catalogue of the fit."""
    if lists.items.shape[1] >= n:
        return lists
    missing = ((0, 0), (0, n - lists.items.shape[1]))
    wider = Lists._make(None if column is None else np.pad(column, missing) for column in lists)
    return wider._replace(items=np.pad(lists.items, missing, constant_values=-1))


def some_places(lists: Lists, places: slice) -> Lists:
    """Return a view of the same places of every list."""
    return Lists._make([None if column is None else column[:, places] for column in lists])


def merge_into(lists: Lists, row: int, items: Ints, scores: Floats) -> None:
    """Put items into one list by their scores, in place. The model wins a tie, and an item keeps its better score."""
    filled = np.count_nonzero(lists.items[row] >= 0)
    all_items = lists.items[row, :filled].tolist() + items.tolist()
    all_scores = np.concatenate([lists.scores[row, :filled], scores])
    best_entries: dict[int, int] = {}
    for entry in (-all_scores).argsort(kind="stable").tolist():
        best_entries.setdefault(all_items[entry], entry)
    size = min(len(best_entries), lists.items.shape[1])
    kept = np.array(list(best_entries.values())[:size])
    lists.items[row, :size] = list(best_entries)[:size]
    lists.scores[row, :size] = all_scores.take(kept)
    is_placed = kept >= filled
    for column, value in _origin_columns(lists, HISTORY):
        column[row, :size] = np.where(is_placed, value, column[row].take(kept, mode="clip"))


def append_to(lists: Lists, row: int, items: Ints, source: int) -> None:
    """Add the items that one list lacks at its end, in place and as far as it has room."""
    filled = np.count_nonzero(lists.items[row] >= 0)
    items = items[~np.isin(items, lists.items[row])][: lists.items.shape[1] - filled]
    places = slice(filled, filled + len(items))
    lists.items[row, places] = items
    lists.scores[row, places] = lists.scores[row, :filled].min(initial=0)
    for column, value in _origin_columns(lists, source):
        column[row, places] = value


def _origin_columns(lists: Lists, source: int) -> list[tuple[Ints | Flags, int]]:
    """The columns that say where items came from, each with its value for an item that this stage has placed."""
    flags = [(column, False) for column in (lists.from_fallback, lists.from_ranker) if column is not None]
    return [(lists.sources, source), *flags]
