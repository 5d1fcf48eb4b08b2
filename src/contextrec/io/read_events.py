"""From a table as it was exported to one row for each event, with a user and an item."""

from dataclasses import replace

import polars as pl

from contextrec.core.errors import DataError
from contextrec.core.notes import Note, counted
from contextrec.data.names import plain_name
from contextrec.io import roles
from contextrec.io.event_columns import event_columns, same_field
from contextrec.io.event_table import EventTable
from contextrec.io.guests import with_guests
from contextrec.io.options import ReadOptions
from contextrec.io.orders import with_order_fields, without_cancelled
from contextrec.io.tables import Table
from contextrec.io.times import milliseconds


def read_events(table: Table, options: ReadOptions, guest_markers: frozenset[str] = frozenset()) -> EventTable:
    """Settle what a table's columns and rows mean. The result's notes count every row that is left out.

    Args:
        table: The rows as they are written.
        options: What the user said about them.
        guest_markers: User ids that other tables of the same events have shown to stand for nobody.

    Raises:
        DataError: The columns' roles are not clear.
    """
    found = event_columns(table, options)
    table = _with_fields_merged(table, found)
    table = with_order_fields(table, found, options)
    events = _with_times(table, found, options)
    events = _without_itemless(events)
    events = without_cancelled(events)
    return with_guests(events, guest_markers)


def _with_fields_merged(table: Table, found: dict[str, str]) -> Table:
    """Fill the item's and the amount's gaps from the same field where it lies deeper."""
    for role in ("item", "rating"):
        deeper = same_field(found.get(role, ""), table.columns)
        if deeper:
            merged = pl.coalesce(pl.col(name).cast(pl.String) for name in [found[role], *deeper])
            table = replace(table, frame=table.frame.with_columns(merged))
    return table


def _with_times(table: Table, found: dict[str, str], options: ReadOptions) -> EventTable:
    if "timestamp" not in found:
        return EventTable(table, found)
    column = found["timestamp"]
    try:
        return EventTable(table, found, times=milliseconds(table, column, options.timezone, options.dates))
    except DataError as error:
        guessed = table.header and "timestamp" not in options.columns
        if guessed and plain_name(column) not in roles.CERTAIN["timestamp"] and _holds_words(table.frame[column]):
            return EventTable(table, {role: name for role, name in found.items() if role != "timestamp"})
        problem = error.note.within("{note} To ignore time, pass {--column:timestamp=}")
        return EventTable(table, found, time_problem=problem)


def _holds_words(column: pl.Series) -> bool:
    """Whether no cell has the digits of a date, as in a column `Time` of `Weekend` and `Weekday`."""
    return all(sum(map(str.isdigit, str(cell))) <= 4 for cell in column.head(200))


def _without_itemless(events: EventTable) -> EventTable:
    """A tracker also logs page views, and an order has lines for shipping. Elsewhere an empty item is an error."""
    if events.roles.keys().isdisjoint({"event", "order"}):
        return events
    items = events.coded("item")
    if "" not in items.texts or not any(items.texts):
        return events
    has_item = items.lookup([bool(text) for text in items.texts]) > 0
    rows = counted(len(events) - has_item.sum(), "row")
    note = Note("rows_without_item", "{table}: left out {rows} with no item.", table=events.table.name, rows=rows)
    return events.filter(has_item).with_note(note)
