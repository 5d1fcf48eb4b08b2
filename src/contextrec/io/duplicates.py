"""Events that were recorded twice: sent again by a tracker, or both exported and kept in the live store."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from contextrec.core.notes import Note, counted
from contextrec.data.event_types import EventType, usual_type
from contextrec.io.event_table import EventTable
from contextrec.kernels.jit import Flags


def without_duplicates(parts: Sequence[EventTable], notes: list[Note]) -> list[EventTable]:
    """Keep the first record of each event.

    Args:
        parts: The tables of events, with the live one last.
        notes: A count of what was left out is added here.
    """
    has_ids = any("event_id" in part.roles for part in parts if not part.log)
    shares_orders = len(parts) > 1 and parts[-1].log is not None and "order" in parts[-1].roles
    if not (has_ids or shares_orders):
        return list(parts)
    keys = pl.concat(_keys(part) for part in parts)
    is_duplicate = repeats_event_id(keys)
    if parts[-1].log:
        is_duplicate = is_duplicate | repeats_export(keys)
    if not is_duplicate.any():
        return list(parts)

    text = "Left out {events} recorded twice, going by the event id, or by the order and item."
    notes.append(Note("duplicate_events", text, events=counted(is_duplicate.sum(), "event")))
    ends = np.cumsum([len(part) for part in parts])
    return [part.filter(~rows) for part, rows in zip(parts, np.split(is_duplicate, ends[:-1]), strict=True)]


def repeats_event_id(events: pl.DataFrame) -> Flags:
    """Flag the rows with the `event_id`, `user` and `item` of an earlier one. One event may have several items."""
    is_first = pl.struct("event_id", "user", "item").is_first_distinct()
    return events.select(pl.col("event_id").is_not_null() & ~is_first).to_series().to_numpy()


def repeats_export(keys: pl.DataFrame) -> Flags:
    """Flag the live events that a file has too, going by the event id or, for a purchase, by the order.

    Args:
        keys: The columns `user`, `item`, `event_id`, `order`, `is_purchase`, `is_guest` and `is_live`.
    """
    purchases = keys.with_columns(order=pl.when("is_purchase").then("order"))
    return _is_exported(keys, "event_id") | _is_exported(purchases, "order")


def is_purchase(part: EventTable) -> pl.Series:
    """Flag the events that are purchases, or have no type."""
    names = part.texts("event")
    purchases = [name for name in names.drop_nulls().unique() if usual_type(name) == EventType.PURCHASE]
    return names.is_null() | names.is_in(purchases)


def _keys(part: EventTable) -> pl.DataFrame:
    """The columns by which a table's events are recognised."""
    keys = pl.DataFrame({role: part.texts(role) for role in ("user", "item", "event_id", "order")})
    return keys.with_columns(
        is_purchase=is_purchase(part),
        is_guest=pl.lit(value=False) if part.guests is None else part.guests,
        is_live=pl.lit(part.log is not None),
    )


def _is_exported(keys: pl.DataFrame, key: str) -> Flags:
    """Flag the live events whose key and item a file has too, for the same user or for a guest."""
    in_file = ~pl.col("is_live")
    of_same_user = in_file.any().over(key, "item", "user")
    of_guest = (in_file & pl.col("is_guest")).any().over(key, "item")
    is_exported = pl.col("is_live") & pl.col(key).is_not_null() & (of_same_user | of_guest)
    return keys.select(is_exported).to_series().to_numpy()
