"""Lists that another tool made, read so that they can be judged like ours."""

import numpy as np

from contextrec.core.errors import DataError
from contextrec.core.notes import counted, some
from contextrec.data.dataset import Dataset
from contextrec.io import cells
from contextrec.io.align import own_columns
from contextrec.io.event_table import assign
from contextrec.io.loading import load
from contextrec.io.tables import Source
from contextrec.kernels.codes import distinct_rows
from contextrec.kernels.jit import Ints
from contextrec.kernels.sparse import find, offsets
from contextrec.metrics.cases import Cases

RANKS, SCORES = ("rank", "position", "order"), ("score", "prediction", "estimate", "est", "rating")


class GivenLists:
    """A table of user and item, ordered by its `rank` column, else by `score`, else by row."""

    def __init__(self, source: Source, train: Dataset, notes: list[str]) -> None:
        table = load(source, "lists")
        roles = assign(table, ("user", "item"), own_columns(table, train.options))
        self._users = len(train.users)
        users, items = (cells.ids(table, roles[role], notes) for role in ("user", "item"))
        user = users.lookup(train.users.indices(users.texts))
        item = items.lookup(train.items.indices(items.texts))
        if not table.header and table.frame.width > 2:
            raise DataError(f"{table.name} has no header. Name its columns: user, item, and rank or score.")
        column = next(filter(None, map(table.find, (*RANKS, *SCORES))), None)
        if column is None and (others := [name for name in table.columns if name not in roles.values()]):
            raise DataError(
                f"{table.name}: none of {some(map(repr, others))} is a rank or a score. Rename the one that is."
            )
        notes.append(f"{table.name}: each list is in the order of {'its rows' if column is None else repr(column)}.")
        order = np.arange(len(user), dtype=np.float64) if column is None else cells.numbers(table, column)
        if column is not None and np.isnan(order).any():
            raise table.error(int(np.isnan(order).argmax()), column, "is no rank or score. Fill it in.")
        if not ((user >= 0) & (item >= 0)).any():
            raise DataError(f"{table.name}: no row has a user and an item of the data. Write the ids as the events do.")
        if strange := int(np.count_nonzero((user < 0) | (item < 0))):
            notes.append(f"{table.name}: {counted(strange, 'row')} with an unknown user or item, which cannot be hits.")
        order = order if column is None or column in map(table.find, RANKS) else -order
        rows = np.flatnonzero(user >= 0)
        rows = rows[np.lexsort((order[rows], user[rows]))]
        self._user, self._item, self._order = user[rows], item[rows], order[rows]
        # An item that a list repeats keeps its places, but can be a hit only at the first.
        _, first = np.unique(distinct_rows(np.stack([self._user, self._item], axis=1))[1], return_index=True)
        self._item[np.setdiff1d(np.arange(len(rows)), first)] = -1

    def of(self, cases: Cases, n: int) -> Ints:
        """Each query gets its user's list, with ties against the held-out items. No list is an empty one."""
        starts = offsets(np.bincount(self._user, minlength=self._users))
        lengths = np.diff(starts)[cases.user]
        query = np.repeat(np.arange(len(cases), dtype=np.int32), lengths)
        place = np.arange(len(query)) - offsets(lengths)[query]
        entries = starts[cases.user][query] + place
        relevant = find(cases.relevant, query, self._item[entries]) >= 0
        entries = entries[np.lexsort((relevant, self._order[entries], query))]
        lists = np.full((len(cases), n), -1, np.int32)
        lists[query[place < n], place[place < n]] = self._item[entries[place < n]]
        return lists
