"""The events, users and items tables, joined by their ids."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from contextrec.core.errors import DataError
from contextrec.core.notes import counted, some
from contextrec.data.dataset import DAY
from contextrec.data.feedback import plain_name
from contextrec.data.vocabulary import Vocabulary
from contextrec.io import cells
from contextrec.io.event_table import EventTable, key_column
from contextrec.io.tables import Table
from contextrec.kernels.codes import distinct_rows
from contextrec.kernels.jit import Ints
from contextrec.kernels.threads import parallel_map


@dataclass(frozen=True)
class Side:
    """A users or an items table, with the index of each of its rows."""

    table: Table
    key: str
    index: Ints


@dataclass(frozen=True)
class Joined:
    events: list[EventTable]
    users: Vocabulary
    items: Vocabulary
    user: Ints
    item: Ints
    sides: dict[str, Side]

    @property
    def name(self) -> str:
        return self.events[0].table.name

    def tables_of(self, role: str) -> list[Table]:
        return [self.events[0].table, *([self.sides[role].table] if role in self.sides else [])]

    def event_column(self, name: str) -> pl.Series | None:
        """Return a column over all the files of events, or None if none of them has it."""
        tables = [part.table for part in self.events if not part.log]
        if not any(table.find(name) for table in tables):
            return None
        pieces = [table.frame[table.column(name)].to_frame("cell") for table in tables]
        return pl.concat(pieces, how="vertical_relaxed").to_series()

    def live_column(self, name: str) -> pl.Series | None:
        """Return a context key's column over the live events, which follow the files' events, if any has the key."""
        last = self.events[-1]
        return last.table.frame[name] if last.log and name in last.table.columns else None

    def user_column(self, name: str) -> pl.Series | None:
        """A column of the users table, by user index."""
        side = self.sides.get("user")
        if side is None or (column := side.table.find(name)) is None:
            return None
        codes, _ = cells.categories(cells.coded(side.table.frame[column]))
        rows = np.full(len(self.users), -1)
        rows[side.index[codes >= 0]] = np.flatnonzero(codes >= 0)
        if (differs := (codes >= 0) & (codes != codes[rows[side.index]])).any():
            raise side.table.error(int(differs.argmax()), column, "differs from another row of that user. Keep one.")
        return side.table.frame[column].gather(pl.Series(rows).replace(-1, None))

    def item_column(self, name: str) -> tuple[Ints, pl.Series] | None:
        """Cells that describe items, with the item of each: from the items table, or else from the events."""
        if (side := self.sides.get("item")) and (column := side.table.find(name)):
            return side.index, side.table.frame[column]
        column_of_events = self.event_column(name)
        return None if column_of_events is None else (self.item[: len(column_of_events)], column_of_events)

    @cached_property
    def times(self) -> pl.Series | None:
        if all(part.times is None or part.log for part in self.events) and not all(part.log for part in self.events):
            return None
        blank = [
            pl.repeat(None, part.table.frame.height, dtype=pl.Int64, eager=True) if part.times is None else part.times
            for part in self.events
        ]
        return times if (times := pl.concat([part.alias("") for part in blank])).count() else None

    @property
    def time_problem(self) -> str | None:
        return next((part.time_problem for part in self.events if part.time_problem), None)

    def clock(self, purpose: str) -> pl.Series:
        if self.time_problem:
            raise DataError(self.time_problem)
        if self.times is None or int(self.times.max()) < 10**11:  # type: ignore[arg-type]
            raise DataError(
                f"{self.name}: context {purpose!r} needs a column of that name, or one of dates or of seconds "
                "since 1970. Name it with --column timestamp=NAME."
            )
        if (
            plain_name(purpose) in ("daypart", "hour")
            and self.times.n_unique() > 2
            and (self.times % DAY).n_unique() <= 2
        ):
            raise DataError(
                f"{self.name}: the times are dates with no time of day, so leave {purpose!r} out of --context."
            )
        return self.times

    @cached_property
    def one_per_pair(self) -> Ints:
        """One event of each user and item."""
        pairs, pair = distinct_rows(np.stack([self.user, self.item]).T)
        events = np.empty(len(pairs), np.int64)
        events[pair] = np.arange(len(pair))
        return events


def join(events: list[EventTable], sides: dict[str, Table], notes: list[str]) -> Joined:
    found = parallel_map(lambda role: _ids(role, events, sides.get(role)), ["user", "item"])
    (users, user, user_side, _), (items, item, item_side, _) = found
    notes.extend(note for *_, more in found for note in more)
    tables = {role: side for role, side in {"user": user_side, "item": item_side}.items() if side}
    return Joined(events, users, items, user, item, tables)


def _ids(
    role: str, events: Sequence[EventTable], table: Table | None
) -> tuple[Vocabulary, Ints, Side | None, list[str]]:
    notes: list[str] = []
    parts = [cells.ids(part.table, part.roles[role], notes) for part in events]
    vocabulary, side = Vocabulary.of(*(part.texts for part in parts)), None
    if table is not None:
        key = key_column(table, role, events[0].roles[role])
        listed = cells.ids(table, key, notes)
        known = set(listed.texts)
        unmatched = [text for text in vocabulary.ids if text not in known]
        if len(unmatched) == len(vocabulary):
            raise DataError(
                f"{table.name}: no id in column {key!r} (such as {some(sorted(known), 3)}) occurs in the events "
                f"(such as {some(unmatched, 3)}). Check that both write them alike, leading zeros too."
            )
        if unmatched:
            notes.append(
                f"{table.name} has no row for {counted(len(unmatched), role)} of the events: {some(unmatched, 3)}."
            )
        if idle := len(known) + len(unmatched) - len(vocabulary):
            notes.append(f"{table.name} lists {counted(idle, role)} with no events.")
        vocabulary = Vocabulary.of(vocabulary.ids, listed.texts)
        side = Side(table, key, listed.lookup(vocabulary.indices(listed.texts)))
    indices = [
        part.codes if part.texts == vocabulary.ids else part.lookup(vocabulary.indices(part.texts)) for part in parts
    ]
    return vocabulary, indices[0] if len(indices) == 1 else np.concatenate(indices), side, notes
