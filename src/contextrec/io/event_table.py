"""Tables together with the roles of their columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from contextrec.core.errors import DataError
from contextrec.data.dataset import LiveSources
from contextrec.data.feedback import plain_name
from contextrec.io import roles
from contextrec.io.options import ReadOptions
from contextrec.io.tables import Table
from contextrec.io.times import milliseconds

BY_POSITION = ("user", "item", "rating", "timestamp")


@dataclass(frozen=True)
class EventTable:
    table: Table
    roles: dict[str, str]
    times: pl.Series | None = None
    time_problem: str | None = None
    log: LiveSources | None = None
    """Set for the events of the live store."""
    erased: Mapping[str, int | None] = field(default_factory=dict)
    """For the live store: the users who asked to be forgotten, and when."""
    scales: Sequence[str | None] = ()
    """For the live store: the scale on which each event was accepted."""

    def describe(self) -> str:
        if not self.table.header:
            taken = ", ".join(f"{column} = {role}" for role, column in self.roles.items())
            return f"{self.table.name}: no header, so the columns are {taken}."
        return f"{self.table.name}: " + ", ".join(f"{role} = {name.strip()}" for role, name in self.roles.items())


def assign(
    table: Table, wanted: Sequence[str], chosen: Mapping[str, str], reserved: Sequence[str] = ()
) -> dict[str, str]:
    """The column of each wanted role that has one. An empty choice means that the role has none."""
    found = {role: table.column(chosen[role]) for role in wanted if chosen.get(role)}
    if len(set(found.values())) < len(found):
        raise DataError(f"{table.name}: --column gives one column two roles. Give each its own.")
    taken = {*found.values(), *map(table.find, reserved)}
    for role in wanted:
        free = [column for column in table.columns if column not in taken]
        if role in chosen:
            continue
        column = roles.match(role, free, table.name) if table.header else next(iter(free), None)
        if column and (table.header or role in BY_POSITION):
            found[role] = column
            taken.add(column)
    for role in wanted[:2]:
        if role not in found:
            raise roles.not_found(role, table.columns, table.name)
    return {role: found[role] for role in wanted if role in found}


def event_table(table: Table, options: ReadOptions) -> EventTable:
    reserved = [*options.context, *options.features]
    found = assign(table, (*BY_POSITION, "event"), options.columns, reserved)
    if not table.header and "rating" in found and "timestamp" not in found and "rating" not in options.columns:
        third = table.frame[found["rating"]].head(100).cast(pl.String)
        if third.str.contains(r"^\s*(\d{9,}|\d+[-/.]\d+[-/.]\d+)").all():
            found["timestamp"] = found.pop("rating")
    if "event" in found and "event" not in options.columns and _is_flag(table.frame[found["event"]]):
        del found["event"]  # a one-hot genre called Action
    if "timestamp" not in found:
        return EventTable(table, found)
    try:
        return EventTable(table, found, milliseconds(table, found["timestamp"], options.timezone, options.dates))
    except DataError as error:
        sample = table.frame[found["timestamp"]].head(200).to_list()
        guessed = "timestamp" not in options.columns and plain_name(found["timestamp"]) in roles.LIKELY["timestamp"]
        if guessed and not any(sum(map(str.isdigit, str(cell))) > 4 for cell in sample):
            del found["timestamp"]  # a column "Time" of words such as "Weekend"
            return EventTable(table, found)
        return EventTable(table, found, time_problem=f"{error} To ignore time, pass --column timestamp=")


def _is_flag(column: pl.Series) -> bool:
    return {str(cell) for cell in column.head(1000).to_list()} <= {"0", "1"}


def key_column(table: Table, role: str, events_name: str) -> str:
    """The id column of a users or an items table."""
    if not table.header:
        return table.columns[0]
    names = [column for column in table.columns if plain_name(column) not in roles.LIKELY[role]]
    same = None if events_name.isdecimal() else table.find(events_name)
    column = same or roles.match(role, names, table.name) or table.find("id")
    if column is None:
        raise DataError(
            f"{table.name}: found no {role} id among its columns ({', '.join(table.columns)}). "
            f"Call that column {events_name!r}, as the events do, or 'id'."
        )
    return column
