"""A table of events, together with the roles of its columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import polars as pl

from contextrec.core.errors import DataError
from contextrec.core.notes import Note
from contextrec.data.dataset import LiveSources
from contextrec.data.names import plain_name
from contextrec.io import cells, roles
from contextrec.io.tables import Table
from contextrec.kernels.jit import Flags
from contextrec.kernels.threads import parallel_map
from contextrec.live.records import SignIn

BY_POSITION = ("user", "item", "rating", "timestamp")
"""The roles of the columns of a table with no header."""


@dataclass(frozen=True)
class EventTable:
    """One source's events."""

    table: Table
    roles: dict[str, str]
    """The column of each role that has one. The session's or the order's may be the user's too."""
    times: pl.Series | None = None
    """Milliseconds since 1970."""
    time_problem: Note | None = None
    """Why the time column could not be read."""
    guests: pl.Series | None = None
    """Which rows are those of unidentified visitors, if any are."""
    unidentified: pl.Series | None = None
    """Once guests' rows were given to users who signed in: which rows still name no user."""
    guest_markers: frozenset[str] = frozenset()
    """The texts of the user column that stood for nobody."""
    log: LiveSources | None = None
    """Set for the events of the live store."""
    erased: Mapping[str, int | None] = field(default_factory=dict)
    """For the live store: the users who asked to be forgotten, and when."""
    erased_sign_ins: Sequence[SignIn] = ()
    """For the live store: when erased users were signed in to which sessions."""
    scales: Sequence[str | None] = ()
    """For the live store: the scale on which each event was accepted."""

    def __len__(self) -> int:
        return self.table.frame.height

    def column(self, role: str) -> pl.Series:
        """Return the cells of the column that has this role."""
        return self.table.frame[self.roles[role]]

    def coded(self, role: str) -> cells.Coded:
        """Return a role's column as codes into its texts."""
        if role == "item":
            return self._users_and_items["item"][0]
        if self.roles[role] == self.roles["user"]:
            return self._users_and_items["user"][0]
        return cells.coded(self.column(role))

    def texts(self, role: str) -> pl.Series:
        """Return a role's column as ids, with null for an empty cell, or in every row if no column has the role."""
        if role not in self.roles:
            return pl.repeat(None, len(self), dtype=pl.String, eager=True)
        found = self.coded(role)
        return pl.Series([text or None for text in found.texts], dtype=pl.String).gather(found.codes)

    def ids(self, role: str, notes: list[Note]) -> cells.Coded:
        """Return the users or the items, and add to `notes` what is odd about them.

        Raises:
            DataError: A cell holds no id.
        """
        found, own_notes = self._users_and_items[role]
        if "" in found.texts:
            return cells.ids(self.table, self.roles[role], notes)  # which raises, with the cell's place
        notes.extend(own_notes)
        return found

    @cached_property
    def _users_and_items(self) -> dict[str, tuple[cells.Coded, list[Note]]]:
        """Coding these is a large share of all reading, so it is done once, and side by side."""

        def code(role: str) -> tuple[cells.Coded, list[Note]]:
            notes: list[Note] = []
            return cells.ids(self.table, self.roles[role], notes, required=False), notes

        users, items = parallel_map(code, ["user", "item"])
        return {"user": users, "item": items}

    def filter(self, keep: Flags | pl.Series) -> "EventTable":
        """Return the rows that are flagged."""
        rows = pl.Series(keep)
        scales = pl.Series(self.scales, dtype=pl.String).filter(rows).to_list() if self.scales else ()
        return replace(
            self,
            table=filter_table(self.table, rows),
            times=None if self.times is None else self.times.filter(rows),
            guests=None if self.guests is None else self.guests.filter(rows),
            unidentified=None if self.unidentified is None else self.unidentified.filter(rows),
            scales=scales,
        )

    def with_note(self, note: Note) -> "EventTable":
        """Return the same events, with one more note on how they were read."""
        return replace(self, table=replace(self.table, notes=[*self.table.notes, note]))

    def describe(self) -> Note:
        """Return the note that says which column has which role."""
        if self.table.header:
            text = "{table}: {columns}"
            matches = [f"{role} = {column.strip()}" for role, column in self.roles.items()]
        else:
            text = "{table}: no header, so the columns are {columns}."
            matches = [f"{column} = {role}" for role, column in self.roles.items()]
        return Note("columns", text, table=self.table.name, columns=", ".join(matches))


def filter_table(table: Table, rows: pl.Series) -> Table:
    """Return the rows that are flagged. They still know their place in the file."""
    kept = rows.arg_true() if table.kept is None else table.kept.filter(rows)
    return replace(table, frame=table.frame.filter(rows), kept=kept)


def chosen_columns(table: Table, wanted: Sequence[str], chosen: Mapping[str, str]) -> dict[str, str]:
    """Return the table's columns that were chosen for the wanted roles.

    Raises:
        DataError: The table lacks one, or one was chosen for two roles that exclude each other.
    """
    found = {role: table.column(chosen[role]) for role in wanted if chosen.get(role)}
    exclusive = [
        column for role, column in found.items() if role not in ("session", "order") or column != found.get("user")
    ]
    if len(set(exclusive)) < len(exclusive):
        text = "{table}: {--column} gives one column two roles. Give each its own."
        raise DataError(text, code="column_with_two_roles", table=table.name)
    return found


def assign(table: Table, wanted: Sequence[str], chosen: Mapping[str, str]) -> dict[str, str]:
    """Find a column for each wanted role, by name or else by position.

    Args:
        table: A table that needs all the wanted roles, such as one of lists.
        wanted: The roles.
        chosen: The columns that the user named.

    Raises:
        DataError: A role has no column, or could have several.
    """
    found = chosen_columns(table, wanted, chosen)
    for role in wanted:
        if role in found:
            continue
        free = [column for column in table.columns if column not in found.values()]
        column = roles.match(role, free, table.name) if table.header else next(iter(free), None)
        if column is None:
            raise roles.not_found(role, table.columns, table.name)
        found[role] = column
    return {role: found[role] for role in wanted}


def key_column(table: Table, role: str, events_name: str) -> str:
    """Return the id column of a users or an items table.

    Args:
        table: That table.
        role: `user` or `item`.
        events_name: What the events call the role's column.

    Raises:
        DataError: No column is named as an id.
    """
    if not table.header:
        return table.columns[0]
    same = None if events_name.isdecimal() else table.find(events_name)
    named_whole = [column for column in table.columns if plain_name(column) in roles.CERTAIN[role]]
    by_words = [column for column in table.columns if roles.is_named(column, role, roles.CERTAIN[role])]
    column = (
        same
        or roles.match(role, named_whole, table.name)
        or table.find("id")
        or roles.match(role, by_words, table.name)
    )
    if column is None:
        raise DataError(
            "{table}: found no {role} id among its columns ({columns}). Call that column {name!r}, as the events do, "
            "or 'id'.",
            code="missing_column",
            table=table.name,
            role=role,
            columns=", ".join(table.columns),
            name=events_name,
        )
    return column
