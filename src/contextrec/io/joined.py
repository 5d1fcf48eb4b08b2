"""The events, users and items tables, joined by their ids."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from contextrec.core.errors import DataError
from contextrec.core.notes import Note, counted, some
from contextrec.data.dataset import DAY
from contextrec.data.names import plain_name
from contextrec.data.vocabulary import Vocabulary
from contextrec.io import cells
from contextrec.io.event_table import EventTable, key_column
from contextrec.io.tables import Table
from contextrec.kernels.codes import distinct_rows
from contextrec.kernels.jit import Flags, Ints

EARLIEST_CALENDAR_TIME = 10**11
"""In milliseconds. Times that all lie before this, in 1973, only count the events."""


@dataclass(frozen=True)
class Side:
    """A users or an items table."""

    table: Table
    key: str
    """The column of the ids."""
    index: Ints
    """The user's or the item's index for each row."""


@dataclass(frozen=True)
class Joined:
    """All tables of one reading."""

    events: list[EventTable]
    """The files' events, and then the live ones."""
    users: Vocabulary
    items: Vocabulary
    user: Ints
    """Each event's user, over all tables of events."""
    item: Ints
    sides: dict[str, Side]
    """The tables of the roles `user` and `item`, where they were given."""
    guests: Flags | None = None
    """For each user, whether they are an unidentified visitor."""

    @property
    def name(self) -> str:
        """The name of the first table of events."""
        return self.events[0].table.name

    def tables_of(self, role: str) -> list[Table]:
        """Return the tables that can describe users or items: the first of events, and then their own."""
        tables = [self.events[0].table]
        if role in self.sides:
            tables.append(self.sides[role].table)
        return tables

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
        """Return a column of the users table, by user index, or None if there is no such column.

        Raises:
            DataError: Two rows of one user differ in it.
        """
        side = self.sides.get("user")
        column = None if side is None else side.table.find(name)
        if side is None or column is None:
            return None
        codes, _ = cells.categories(cells.coded(side.table.frame[column]))
        filled = codes >= 0
        row_of_user = np.full(len(self.users), -1)
        row_of_user[side.index[filled]] = np.flatnonzero(filled)
        differs = filled & (codes != codes[row_of_user[side.index]])
        if differs.any():
            problem = Note("conflicting_rows", "differs from another row of that user. Keep one.")
            raise side.table.error(int(differs.argmax()), column, problem)
        return side.table.frame[column].gather(pl.Series(row_of_user).replace(-1, None))

    def item_column(self, name: str) -> tuple[Ints, pl.Series] | None:
        """Return cells that describe items, after the item of each: from the items table, or else from the events."""
        side = self.sides.get("item")
        if side is not None and side.table.find(name):
            return side.index, side.table.frame[side.table.column(name)]
        of_events = self.event_column(name)
        return None if of_events is None else (self.item[: len(of_events)], of_events)

    @cached_property
    def times(self) -> pl.Series | None:
        """Each event's time, or null. The live events' times count only where the files have times too."""
        files = [part for part in self.events if not part.log]
        if files and all(part.times is None for part in files):
            return None
        pieces = []
        for part in self.events:
            piece = pl.repeat(None, len(part), dtype=pl.Int64, eager=True) if part.times is None else part.times
            pieces.append(piece.alias(""))
        times = pl.concat(pieces)
        return times if times.count() else None

    @property
    def time_problem(self) -> Note | None:
        """Why a time column could not be read."""
        return next((part.time_problem for part in self.events if part.time_problem), None)

    def clock(self, key: str) -> pl.Series:
        """Return the times, for a context key that derives from them.

        Raises:
            DataError: There are no times, or they are too coarse for this key.
        """
        if self.time_problem:
            raise DataError(self.time_problem)
        if self.times is None or not (self.times >= EARLIEST_CALENDAR_TIME).any():
            text = (
                "{table}: context {key!r} needs a column of that name, or one of dates or of seconds since 1970. "
                "Name it with {--column:timestamp=NAME}."
            )
            raise DataError(text, code="no_timestamps", table=self.name, key=key)
        # Midnight falls on two times of day in UTC where the clocks change.
        needs_hours = plain_name(key) in ("daypart", "hour")
        if needs_hours and self.times.n_unique() > 2 and (self.times % DAY).n_unique() <= 2:
            text = "{table}: the times are dates with no time of day, so leave {key!r} out of {--context}."
            raise DataError(text, code="no_time_of_day", table=self.name, key=key)
        return self.times

    @cached_property
    def one_per_pair(self) -> Ints:
        """One event of each user and item."""
        pairs, pair = distinct_rows(np.stack([self.user, self.item]).T)
        events = np.empty(len(pairs), np.int64)
        events[pair] = np.arange(len(pair))
        return events


def join(events: list[EventTable], sides: dict[str, Table], notes: list[Note]) -> Joined:
    """Give users and items their indices over all tables.

    Args:
        events: The tables of events.
        sides: The users and the items table, by role, where they were given.
        notes: What is odd about the ids is added here.

    Raises:
        DataError: An id is missing, or a users or items table has none of the events' ids.
    """
    guest_ids = {text for part in events if part.guests is not None for text in guest_ids_of(part)}
    if guest_ids and all(part.log or (part.guests is not None and part.guests.all()) for part in events):
        guest_ids = set()  # where nobody is identified, the visitors are the users
    users, user, user_side = _index("user", events, sides.get("user"), guest_ids, notes)
    items, item, item_side = _index("item", events, sides.get("item"), set(), notes)
    joined_sides = {role: side for role, side in (("user", user_side), ("item", item_side)) if side}
    guests = np.array([text in guest_ids for text in users.ids]) if guest_ids else None
    return Joined(events, users, items, user=user, item=item, sides=joined_sides, guests=guests)


def guest_ids_of(events: EventTable) -> list[str]:
    """Return the ids that occur only on guests' rows."""
    if events.guests is None:
        return []
    users = events.coded("user")
    identified_rows = np.bincount(users.codes, weights=~events.guests.to_numpy(), minlength=len(users.texts))
    return [users.texts[code] for code in np.flatnonzero(identified_rows == 0)]


def _index(
    role: str, events: Sequence[EventTable], table: Table | None, unlisted: set[str], notes: list[Note]
) -> tuple[Vocabulary, Ints, Side | None]:
    """Return a role's vocabulary, each event's index in it, and its table. `unlisted` ids need no row there."""
    parts = [part.ids(role, notes) for part in events]
    vocabulary = Vocabulary.of(*(part.texts for part in parts))
    side = None
    if table is not None:
        key = key_column(table, role, events[0].roles[role])
        listed = cells.ids(table, key, notes)
        expected = [text for text in vocabulary.ids if text not in unlisted]
        notes.extend(_compare_ids(role, expected, set(listed.texts), table, key))
        vocabulary = Vocabulary.of(vocabulary.ids, listed.texts)
        side = Side(table, key, listed.lookup(vocabulary.indices(listed.texts)))
    indices = [
        part.codes if part.texts == vocabulary.ids else part.lookup(vocabulary.indices(part.texts)) for part in parts
    ]
    return vocabulary, indices[0] if len(indices) == 1 else np.concatenate(indices), side


def _compare_ids(role: str, in_events: list[str], listed: set[str], table: Table, key: str) -> list[Note]:
    unmatched = [text for text in in_events if text not in listed]
    if len(unmatched) == len(in_events):
        raise DataError(
            "{table}: no id in column {column!r} (such as {listed}) occurs in the events (such as {unmatched}). "
            "Check that both write them alike, leading zeros too.",
            code="no_matching_ids",
            table=table.name,
            column=key,
            listed=some(sorted(listed), 3),
            unmatched=some(unmatched, 3),
        )
    notes = []
    if unmatched:
        text = "{table} has no row for {count} of the events: {ids}."
        count = counted(len(unmatched), role)
        notes.append(Note("unlisted_ids", text, table=table.name, count=count, ids=some(unmatched, 3)))
    without_events = len(listed) - (len(in_events) - len(unmatched))
    if without_events:
        text = "{table} lists {count} with no events."
        notes.append(Note("ids_without_events", text, table=table.name, count=counted(without_events, role)))
    return notes


def determined(owner: Ints, codes: Ints, rows: Ints | slice) -> bool:
    """Return whether each owner keeps to one value, in so many repeats that chance would have shown another.

    Args:
        owner: Each event's user or item.
        codes: Each event's value, or -1.
        rows: The events to judge by.
    """
    owner, codes = owner[rows], codes[rows]
    owner, codes = owner[codes >= 0], codes[codes >= 0]
    if not len(codes):
        return False
    value_of_owner = np.full(owner.max() + 1, -1, np.int32)
    np.maximum.at(value_of_owner, owner, codes)
    exceptions = np.count_nonzero(codes != value_of_owner[owner])

    repeats = len(owner) - np.count_nonzero(value_of_owner >= 0)
    chance_of_same_value = np.sum((np.bincount(codes) / len(codes)) ** 2)
    expected_exceptions = repeats * (1 - chance_of_same_value)
    return bool(expected_exceptions >= 10 and exceptions <= 0.01 * expected_exceptions)
