"""Lists that another tool made, read so that they can be measured like ours."""

import numpy as np

from contextrec.core.errors import DataError
from contextrec.core.notes import Note, counted, some
from contextrec.data.dataset import Dataset
from contextrec.io import cells
from contextrec.io.align import own_columns
from contextrec.io.event_table import assign
from contextrec.io.loading import load
from contextrec.io.tables import Source, Table
from contextrec.kernels.codes import distinct_rows
from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.sparse import find, offsets
from contextrec.metrics.cases import Cases

RANK_COLUMNS = ("rank", "position", "order")
SCORE_COLUMNS = ("score", "prediction", "estimate", "est", "rating")


class GivenLists:
    """A table of user and item, ordered by its `rank` column, else by `score`, else by row."""

    def __init__(self, source: Source, train: Dataset, notes: list[Note]) -> None:
        table = load(source, "lists")
        roles = assign(table, ("user", "item"), own_columns(table, train.options))
        user_ids = cells.ids(table, roles["user"], notes)
        item_ids = cells.ids(table, roles["item"], notes)
        user = user_ids.lookup(train.users.indices(user_ids.texts))
        item = item_ids.lookup(train.items.indices(item_ids.texts))
        order = _sort_keys(table, list(roles.values()), notes)

        unknown_rows = int(np.count_nonzero((user < 0) | (item < 0)))
        if unknown_rows == len(user):
            text = "{table}: no row has a user and an item of the data. Write the ids as the events do."
            raise DataError(text, code="lists_match_nothing", table=table.name)
        if unknown_rows:
            text = "{table}: {rows} with an unknown user or item, which cannot be hits."
            notes.append(Note("unknown_in_lists", text, table=table.name, rows=counted(unknown_rows, "row")))

        rows = np.flatnonzero(user >= 0)
        rows = rows[np.lexsort((order[rows], user[rows]))]
        self._item = _without_repeats(user[rows], item[rows])
        self._order = order[rows]
        self._starts = offsets(np.bincount(user[rows], minlength=len(train.users)))

    def of(self, cases: Cases, n: int) -> Ints:
        """Return queries x n: the list of each query's user, padded with -1. Ties go against the held-out items."""
        lengths = np.diff(self._starts)[cases.user]
        query = np.repeat(np.arange(len(cases), dtype=np.int32), lengths)
        place = np.arange(len(query)) - offsets(lengths)[query]
        entries = self._starts[cases.user][query] + place
        relevant = find(cases.relevant, query, self._item[entries]) >= 0
        entries = entries[np.lexsort((relevant, self._order[entries], query))]

        lists = np.full((len(cases), n), -1, np.int32)
        kept = place < n
        lists[query[kept], place[kept]] = self._item[entries[kept]]
        return lists


def _sort_keys(table: Table, id_columns: list[str], notes: list[Note]) -> Floats:
    """A number for each row, where lower comes first in a list."""
    if not table.header and table.frame.width > 2:
        text = "{table} has no header. Name its columns: user, item, and rank or score."
        raise DataError(text, code="lists_without_header", table=table.name)
    rank_column = _first_column(table, RANK_COLUMNS)
    column = rank_column or _first_column(table, SCORE_COLUMNS)
    if column is None:
        others = [repr(name) for name in table.columns if name not in id_columns]
        if others:
            text = "{table}: none of {columns} is a rank or a score. Rename the one that is."
            raise DataError(text, code="lists_without_order", table=table.name, columns=some(others))
        notes.append(Note("list_order", "{table}: each list is in the order of its rows.", table=table.name))
        return np.arange(table.frame.height, dtype=np.float64)

    text = "{table}: each list is in the order of {column!r}."
    notes.append(Note("list_order", text, table=table.name, column=column))
    numbers = cells.numbers(table, column)
    missing = np.isnan(numbers)
    if missing.any():
        raise table.error(int(missing.argmax()), column, "is no rank or score. Fill it in.")
    return numbers if rank_column else -numbers


def _first_column(table: Table, names: tuple[str, ...]) -> str | None:
    for name in names:
        if column := table.find(name):
            return column
    return None


def _without_repeats(user: Ints, item: Ints) -> Ints:
    """An item that a list repeats keeps its places, but can be a hit only at the first."""
    _, pair = distinct_rows(np.stack([user, item], axis=1))
    _, first_rows = np.unique(pair, return_index=True)
    items = np.full_like(item, -1)
    items[first_rows] = item[first_rows]
    return items
