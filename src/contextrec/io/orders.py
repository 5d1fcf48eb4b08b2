"""What an export of orders means: fields that are written once for each order, and cancellations."""

from dataclasses import replace
from functools import partial

import polars as pl

from contextrec.core.notes import Note, counted, some
from contextrec.data.context import folded
from contextrec.data.names import words_of
from contextrec.io.event_table import EventTable
from contextrec.io.options import ReadOptions
from contextrec.io.tables import Table

_LINE_WORDS = {"item", "items", "lineitem", "line", "product", "sku", "description", "title"}
_CANCELLED_WORDS = {"cancelled", "canceled", "refunded"}
# Outside orders these may mean something else: a library's loan is returned too.
_CANCELLED_ORDER_WORDS = _CANCELLED_WORDS | {"returned", "void", "voided", "failed"}
_PARTIAL_WORDS = {"partial", "partially", "partly", "not"}
_NOT_CANCELLED = {"", "0", "false", "no", "n", "f", "none"}


def with_order_fields(table: Table, found: dict[str, str], options: ReadOptions) -> Table:
    """Copy to all of an order's lines the fields that stand on only one of them.

    Args:
        table: The events.
        found: The column of each role.
        options: They name the columns that describe items.
    """
    if "order" not in found:
        return table
    frame = _with_order_on_every_line(table.frame, found)
    of_lines = {found.get(role) for role in ("item", "rating", "event", "position", "event_id", "order")}
    of_lines |= {table.find(name) for name in options.features}
    candidates = [
        _empty_as_null(column)
        for column in frame
        if not (column.name in of_lines or column.dtype.is_nested() or _LINE_WORDS.intersection(words_of(column.name)))
    ]
    order = _empty_as_null(frame[found["order"]])
    with_gaps = pl.DataFrame([order, *(column for column in candidates if column.has_nulls())])
    fields = _fields_of_orders(with_gaps, order.name)
    if not fields:
        return replace(table, frame=frame)

    own_cell = pl.col(fields)
    cell_of_order = own_cell.drop_nulls().first().over(order.name)
    filled = with_gaps.select(pl.when(order.is_not_null()).then(cell_of_order).otherwise(own_cell))
    text = "{table}: these fields stand on one line of each order, and apply to all its lines: {columns}."
    note = Note("order_fields", text, table=table.name, columns=some(map(repr, fields)))
    return replace(table, frame=frame.with_columns(filled), notes=[*table.notes, note])


def _fields_of_orders(lines: pl.DataFrame, order: str) -> list[str]:
    """Return the columns that are filled in some orders of several lines, and never on two lines of one."""
    if lines.width == 1:
        return []
    longer_orders = lines.filter(lines[order].is_duplicated() & lines[order].is_not_null())
    filled_lines = longer_orders.group_by(order).agg(pl.all().count()).drop(order)
    return [column.name for column in filled_lines if column.max() == 1]


def _empty_as_null(column: pl.Series) -> pl.Series:
    if column.dtype == pl.String and (column == "").any():
        return column.replace("", None)
    return column.fill_nan(None) if column.dtype.is_float() else column


def _with_order_on_every_line(frame: pl.DataFrame, found: dict[str, str]) -> pl.DataFrame:
    """Where the very lines that have no order id have no time and no user either, they continue the order above."""
    order = _empty_as_null(frame[found["order"]])
    if "timestamp" not in found or not order.null_count():
        return frame
    continues = order.is_null()
    has_no_time = _empty_as_null(frame[found["timestamp"]]).is_null()
    has_no_user = _empty_as_null(frame[found["user"]]).is_null()
    if (continues == has_no_time).all() and has_no_user.filter(continues).all():
        return frame.with_columns(order.forward_fill())
    return frame


def without_cancelled(events: EventTable) -> EventTable:
    """Leave out the purchases that a status or a cancellation column takes back."""
    signs = _CANCELLED_ORDER_WORDS if "order" in events.roles else _CANCELLED_WORDS
    for role, says_cancelled in (("status", partial(_is_cancelled_status, signs)), ("cancelled", _is_set)):
        if role not in events.roles:
            continue
        found = events.coded(role)
        cancelled = pl.Series(found.lookup([says_cancelled(text) for text in found.texts]) > 0)
        if not cancelled.any():
            continue
        if "order" in events.roles:
            # An export may have one row for the purchase, and another for its cancellation.
            lines = pl.DataFrame({key: events.texts(key) for key in ("user", "order", "item")})
            in_cancelled_line = pl.col("cancelled").any().over("user", "order", "item") & pl.col("order").is_not_null()
            cancelled |= lines.with_columns(cancelled=cancelled).select(in_cancelled_line).to_series()
        note = Note(
            "cancelled_rows",
            "{table}: left out {rows} that {column!r} marks as cancelled or refunded ({--column:{role}=} keeps them).",
            table=events.table.name,
            rows=counted(cancelled.sum(), "row"),
            column=events.roles[role],
            role=role,
        )
        events = events.filter(~cancelled).with_note(note)
    return events


def _is_cancelled_status(signs: set[str], status: str) -> bool:
    words = set(words_of(status))
    return bool(words & signs) and not words & _PARTIAL_WORDS


def _is_set(cell: str) -> bool:
    """Whether a cell holds a yes or a date."""
    return folded(cell) not in _NOT_CANCELLED and not cell.startswith(("0000-00-00", "0001-01-01"))
