"""What happened after the fit, added to queries: live events, then a request's own history, then its cart."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from contextrec.data.event_log import JUST_NOW, NO_TIME, EventLog, EventSource, OrderedEvents
from contextrec.data.event_types import EventType
from contextrec.data.feedback import Feedback
from contextrec.data.histories import Histories
from contextrec.data.pooling import pool_later
from contextrec.data.query import Batch, OwnItem
from contextrec.data.timeline import OPEN_ORDER, cart_events
from contextrec.kernels.jit import Ints
from contextrec.kernels.sparse import Sparse, find
from contextrec.pipeline.fitted import FittedModel
from contextrec.pipeline.overlay import Live

_NO_EVENTS = EventLog(user=np.zeros(0, np.int32), item=np.zeros(0, np.int32), value=np.zeros(0, np.float32))


def live_events(fitted: FittedModel, live: Live, row: int) -> EventLog:
    """Return one user's live events for the query in `row`: by time, then by arrival, with each order in one piece."""
    events = live.events
    values, types = fitted.feedback.live_values(
        numbers=[event.rating for event in events],
        names=[event.event for event in events],
        scales=[event.scale for event in events],
    )
    items = fitted.catalogue.items.indices([event.item for event in events])
    times = np.minimum([event.timestamp for event in events], int(time.time() * 1000))
    orders = _group_numbers([event.order for event in events])
    log = EventLog(
        user=np.full(len(events), row, np.int32),
        item=items,
        value=values,
        type=types,
        time=times,
        session=_group_numbers([event.session for event in events]),
        order=orders,
        situation=live.situations,
    )
    # Every line of an order stands where its first line does.
    leaders = np.arange(len(events))
    if orders is not None:
        _, first_lines, order = np.unique(orders, return_index=True, return_inverse=True)
        leaders = np.where(orders >= 0, first_lines[order], leaders)
    ordering = np.lexsort((leaders, times[leaders]))
    counts = (items >= 0) & (types != EventType.IMPRESSION)
    log = log.take(ordering[counts[ordering]])
    if not live.guests:
        return log
    as_guest = fitted.events.of_users(np.array(live.guests))
    as_guest = replace(as_guest, user=np.full(len(as_guest), row, np.int32))
    return EventLog.joined([as_guest.take(np.argsort(as_guest.column("time"), kind="stable")), log])


def _group_numbers(ids: Sequence[str | None]) -> Ints | None:
    """Number live sessions or orders above all stored ones and below an open cart. No id gives -1."""
    distinct = dict.fromkeys(name for name in ids if name is not None)
    if not distinct:
        return None
    numbers = {name: number for number, name in enumerate(distinct, start=OPEN_ORDER - len(distinct))}
    return np.array([-1 if name is None else numbers[name] for name in ids], np.int32)


def history_events(
    feedback: Feedback, rows: Ints, items: Ints, ratings: Sequence[float | None] | None = None
) -> EventLog:
    """Return the histories that came with a request as events, which happen just now.

    Args:
        feedback: What the ratings mean.
        rows: Each event's query.
        items: Each event's item, the oldest first. One at -1 is left out.
        ratings: Each event's rating or count. With none, the item is liked.
    """
    numbers = np.full(len(items), np.nan, np.float32) if ratings is None else np.array(ratings, np.float32)
    events = EventLog(
        user=rows.astype(np.int32),
        item=items,
        value=feedback.values(numbers, liked=True),
        time=np.full(len(items), JUST_NOW),
    )
    is_known = items >= 0
    return events if is_known.all() else events.take(is_known)


def with_later_events(fitted: FittedModel, batch: Batch, parts: Sequence[EventLog], carts: Sparse | None) -> Batch:
    """Return the batch with more events after its users' stored ones.

    Args:
        fitted: The model.
        batch: Queries as the fit stored them.
        parts: Events with the query's row as their user. A query's events are in order, within and across parts.
        carts: Queries x items. A cart is its query's last order.
    """
    if carts is not None:
        batch = batch._replace(carts=carts)
        parts = [*parts, cart_events(carts, fitted.feedback)]
    if len(fitted.catalogue) > batch.histories.strengths.width:
        batch, parts = _with_added_items_apart(batch, parts, fitted.feedback)
    parts = [part for part in parts if len(part)]
    if not parts:
        return batch
    assert batch.event_users is not None
    later = EventLog.joined_by_user(parts)
    # Stored events matter to pooling only where a later event is on the same item, which is seldom.
    repeating = later.user[find(batch.histories.strengths, later.user, later.item) >= 0]
    earlier = _NO_EVENTS
    if len(repeating):
        has_repeats = np.bincount(repeating, minlength=batch.size) > 0
        earlier = fitted.events.of_users(np.where(has_repeats, batch.event_users, -1))
    pooled = pool_later if batch.size == 1 else _pool_later_in_rows
    return batch._replace(
        histories=pooled(batch.histories, earlier, later, fitted.feedback),
        stored=None,
        event_source=AppendedEvents(fitted.events, batch.event_users, OrderedEvents(later)),
        event_users=np.arange(batch.size),
    )


def _with_added_items_apart(
    batch: Batch, parts: Sequence[EventLog], feedback: Feedback
) -> tuple[Batch, list[EventLog]]:
    """Move what concerns items that were added after the fit into `Batch.added`. Return the other events too."""
    width, carts = batch.histories.strengths.width, batch.carts
    in_carts: set[tuple[int, int]] = set()
    if carts is not None:
        in_carts = set(zip(carts.rows().tolist(), carts.indices.tolist(), strict=True))
        batch = batch._replace(carts=carts.where(carts.indices < width)._replace(width=width))
    on_added = [part.take(part.item >= width) for part in parts if (part.item >= width).any()]
    if not on_added:
        return batch, list(parts)

    events = EventLog.joined(on_added)
    by_pair: dict[tuple[int, int], list[int]] = {}
    for event, pair in enumerate(zip(events.user.tolist(), events.item.tolist(), strict=True)):
        by_pair.setdefault(pair, []).append(event)
    no_history = batch.histories.take(np.array([-1]))
    added: list[dict[int, OwnItem]] = [{} for _ in range(batch.size)]
    for (row, item), places in by_pair.items():
        own = events.take(np.array(places))
        (value,) = pool_later(no_history, _NO_EVENTS, own, feedback).values.tolist()
        added[row][item] = OwnItem.of(own, value, in_cart=(row, item) in in_carts)
    return batch._replace(added=added, stored=None), [part.take(part.item < width) for part in parts]


def _pool_later_in_rows(histories: Histories, earlier: EventLog, later: EventLog, feedback: Feedback) -> Histories:
    """`pool_later` for many queries at once: as one long history, with an item for each pair of a row and an item."""
    matrix = histories.strengths

    def cells(rows: Ints, items: Ints) -> Ints:
        return rows.astype(np.int64) * matrix.width + items

    stored_cells = cells(matrix.rows(), matrix.indices)
    all_cells, numbers = np.unique(np.append(stored_cells, cells(later.user, later.item)), return_inverse=True)
    stored_numbers, later_numbers = np.split(numbers, [len(stored_cells)])
    one_row = Sparse(np.array([0, len(stored_cells)]), stored_numbers.astype(np.uint32), matrix.values, len(all_cells))
    pooled = pool_later(
        Histories(one_row, histories.values),
        earlier=replace(earlier, item=np.searchsorted(all_cells, cells(earlier.user, earlier.item))),
        later=replace(later, item=later_numbers),
        feedback=feedback,
    )
    rows, items = np.divmod(all_cells, matrix.width)
    indptr = np.searchsorted(rows, np.arange(matrix.height + 1))
    return Histories(Sparse(indptr, items.astype(np.uint32), pooled.strengths.values, matrix.width), pooled.values)


@dataclass(frozen=True)
class AppendedEvents:
    """The events of some queries: what was stored of their users, and then what came later, whatever its dates."""

    earlier: EventSource
    users: Ints
    """Each query's user in `earlier`, or -1."""
    later: EventSource
    """With the query's row as the user."""

    def of_users(self, users: Ints) -> EventLog:
        """See `EventLog.of_users`. Here `users` are rows of the queries."""
        earlier, later = self.earlier.of_users(self.users[users]), self.later.of_users(users)
        if earlier.time is not None:
            # Time must not run backwards, or a model would see negative gaps.
            last_times = np.full(len(users), NO_TIME)
            np.maximum.at(last_times, earlier.user, earlier.time)
            later = replace(later, time=np.maximum(later.column("time"), last_times[later.user]))
        return EventLog.joined_by_user([earlier, later])
