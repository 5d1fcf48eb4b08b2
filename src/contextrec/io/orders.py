"""What an export of orders means: fields that are written once for each order, and cancellations."""

from dataclasses import replace

import polars as pl

from contextrec.core.notes import Note, counted, some
from contextrec.data.context import folded
from contextrec.data.names import words_of
from contextrec.io.event_table import EventTable
from contextrec.io.options import ReadOptions
from contextrec.io.tables import Table

_LINE_WORDS = {"item", "items", "lineitem", "line", "product", "sku", "description", "title"}
_CANCELLED_WORDS = {"cancelled", "canceled", "refunded", "returned", "void", "voided", "failed"}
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
    order = _empty_as_null(frame[found["order"]])
    of_lines = {found.get(role) for role in ("item", "rating", "event", "position", "event_id", "order")}
    of_lines |= {table.find(name) for name in options.features}

    filled = []
    for name in frame.columns:
        if name in of_lines or _LINE_WORDS.intersection(words_of(name)):
            continue
        column = _empty_as_null(frame[name])
        if _stands_once_per_order(column, order):
            lines = pl.DataFrame({"order": order, "cell": column})
            of_order = pl.col("cell").drop_nulls().first().over("order")
            field = lines.select(pl.when(pl.col("order").is_null()).then("cell").otherwise(of_order)).to_series()
            if field.null_count() < column.null_count():
                filled.append(field.alias(name))
    if not filled:
        return replace(table, frame=frame)
    text = "{table}: {columns} stand on one line of each order, and apply to all its lines."
    note = Note("order_fields", text, table=table.name, columns=some(repr(column.name) for column in filled))
    return replace(table, frame=frame.with_columns(filled), notes=[*table.notes, note])


def _empty_as_null(column: pl.Series) -> pl.Series:
    if column.dtype == pl.String and (column == "").any():
        return column.replace("", None)
    return column.fill_nan(None) if column.dtype.is_float() else column


def _stands_once_per_order(column: pl.Series, order: pl.Series) -> bool:
    if column.dtype.is_nested() or column.null_count() in (0, len(column)):
        return False
    orders = order.filter(column.is_not_null()).drop_nulls()
    return orders.n_unique() == len(orders)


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
    for role, says_cancelled in (("status", _is_cancelled_status), ("cancelled", _is_set)):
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


def _is_cancelled_status(status: str) -> bool:
    words = set(words_of(status))
    return bool(words & _CANCELLED_WORDS) and not words & _PARTIAL_WORDS


def _is_set(cell: str) -> bool:
    """Whether a cell holds a yes or a date."""
    return folded(cell) not in _NOT_CANCELLED and not cell.startswith(("0000-00-00", "0001-01-01"))
