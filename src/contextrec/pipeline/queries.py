"""From a caller's words (user ids, a history, a cart, context values) to a `Batch`, with live state laid over it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from contextrec.core.errors import SettingError
from contextrec.core.notes import Note
from contextrec.core.request import Items
from contextrec.data.context import Context
from contextrec.data.event_log import EventLog
from contextrec.data.query import Batch, Trace
from contextrec.data.vocabulary import as_id
from contextrec.kernels.jit import Ints
from contextrec.kernels.sparse import Sparse, count_pairs
from contextrec.kernels.threads import spans
from contextrec.pipeline.fitted import FittedModel
from contextrec.pipeline.later_events import history_events, live_events, with_later_events
from contextrec.pipeline.options import checked_mapping, item_indices, listed
from contextrec.pipeline.overlay import Live

CHUNK = 20_000  # queries whose histories are gathered at once

History = Mapping[Any, float | None] | Iterable[Any]
"""Items with their ratings or counts, or just items, which then count as liked. The oldest comes first."""


def user_id(user: Any) -> str | None:
    """Return the caller's user as an id, or None for a visitor with no id."""
    if user is None:
        return None
    if not isinstance(user, str | bytes) and hasattr(user, "__len__"):
        text = "user holds several values. Give one id, or pass a table of them to recommend_many."
        raise SettingError(text, "user", code="several_users")
    return as_id(user) or None


def one_query(
    fitted: FittedModel,
    user: str | None,
    live: Live,
    *,
    history: History | None,
    context: Mapping[str, Any] | None,
    cart: Items | None = None,
) -> Batch:
    """Return the query of one request, with a new trace for its notes.

    Args:
        fitted: The model.
        user: The user's id, which the model need not know.
        live: What has changed for that user since the fit.
        history: Items to add to the user's own.
        context: Values by key. The user's traits fill in the others.
        cart: The items of an order that is not yet placed.

    Raises:
        SettingError: A rating or a context key cannot be used.
    """
    trace = Trace()
    if live.erased:
        user = None
    index = -1 if user is None else fitted.users.index(user)
    users = np.array([index])
    histories = fitted.histories.between(index, index + 1) if index >= 0 else fitted.histories.take(users)
    batch = Batch(
        histories=histories,
        users=[user],
        stored=users if index >= 0 else None,
        trace=trace,
        context=fitted.context.traits_of(index),
        event_source=fitted.events,
        event_users=users,
    )
    if context is not None:
        batch = given_context(fitted.context, context, trace.notes).laid_over(batch)
    if history is None and cart is None and not live.events:
        return batch

    later = [live_events(fitted, live, row=0)] if live.events else []
    if history is not None:
        later.append(_one_history(fitted, history, trace.notes))
    carts = None
    if cart is not None:
        items = item_indices(fitted.catalogue, listed(cart), "cart", trace.notes)
        carts = carts_of(np.zeros_like(items), items, queries=1, width=len(fitted.catalogue))
    return with_later_events(fitted, batch, later, carts)


def carts_of(rows: Ints, items: Ints, *, queries: int, width: int) -> Sparse:
    """Return queries x items from the lines of carts. An item counts once, and one at -1 is left out."""
    known = items >= 0
    carts, _ = count_pairs(rows[known], items[known], queries, width)
    return carts.with_values(np.ones_like(carts.values))


def of_users(
    fitted: FittedModel,
    ids: Sequence[str | None],
    changes: Mapping[str, Live],
    trace: Trace,
    *,
    histories: EventLog | None = None,
    carts: Sparse | None = None,
) -> Batch:
    """Return a query for each user as they are now, with their traits as its context.

    Args:
        fitted: The model.
        ids: The users' ids. One that the model does not know, or None, is a new user.
        changes: The live state of the users who have any.
        trace: The request that the queries belong to.
        histories: Events to add to the users' own, from `history_events`.
        carts: Queries x items: the orders that are not yet placed.
    """
    users = fitted.users.indices([user or "" for user in ids])
    names, later = list(ids), []
    for row, user in enumerate(ids if changes else ()):
        if user is None or user not in changes:
            continue
        if changes[user].erased:
            users[row], names[row] = -1, None
        if changes[user].events:
            later.append(live_events(fitted, changes[user], row))
    if histories is not None:
        later.append(histories)
    known = users >= 0
    batch = Batch(
        histories=fitted.histories.take(users),
        users=names,
        stored=users if known.all() else None,
        trace=trace,
        context=np.where(known[:, None], fitted.context.traits[users], -1),
        event_source=fitted.events,
        event_users=users,
    )
    return with_later_events(fitted, batch, later, carts)


def listed_users(fitted: FittedModel) -> Ints:
    """Return the users of a job for everyone. Guests are left out, unless the data has nobody else."""
    if fitted.guests is None or fitted.guests.all():
        return np.arange(len(fitted.users))
    return np.flatnonzero(~fitted.guests)


def everyone(
    fitted: FittedModel, users: Ints, changes: Mapping[str, Live], trace: Trace
) -> Iterator[tuple[Batch, Sequence[str | None]]]:
    """Yield the queries of known users in chunks, each with its users' ids. Erased users are left out."""
    gone = erased_users(changes)
    for start, stop in spans(len(users), CHUNK):
        batch = fitted.queries(users[start:stop], trace=trace)
        if not changes or changes.keys().isdisjoint(batch.users):
            yield batch, batch.users
        elif remaining := [user for user in batch.users if user not in gone]:
            yield of_users(fitted, remaining, changes, trace), remaining


def erased_users(changes: Mapping[str, Live]) -> set[str]:
    """Return the users who were erased and have done nothing since. A batch has no rows for them."""
    return {user for user, live in changes.items() if live.erased and not live.events}


class GivenContext(NamedTuple):
    """The context that a caller gave."""

    codes: dict[int, int]
    """By the key's place: the value's code, or -1 for a value that the model has not seen."""
    time: int | None

    def over(self, codes: Ints) -> Ints:
        """Return a copy of queries x keys with these values written over it."""
        codes = codes.copy()
        for place, code in self.codes.items():
            codes[:, place] = code
        return codes

    def laid_over(self, batch: Batch) -> Batch:
        """Return the batch with this context and time for all its queries."""
        if not self.codes or batch.context is None:
            return batch
        times = None if self.time is None else np.full(batch.size, self.time)
        return batch._replace(context=self.over(batch.context), times=times)


def given_context(context: Context, given: Mapping[str, Any], notes: list[Note]) -> GivenContext:
    """Check a caller's context, and turn it into codes.

    Args:
        context: The model's context keys.
        given: Values by key. A `timestamp` stands for the keys that come from the time.
        notes: Gets a note on each value that the model has not seen.

    Raises:
        SettingError: A key is unknown, or the timestamp cannot be read.
    """
    values = checked_mapping(given, "context")
    timestamp = values.pop("timestamp", None) if context.timed else None
    if timestamp is None:
        return GivenContext(context.codes(values, notes), None)
    from contextrec.io.times import calendar_of, moment  # it imports Polars, which most requests do without

    when = moment(timestamp, context.timezone)
    from_time = calendar_of(when, [key.name for key in context.keys if key.from_time], context.timezone)
    return GivenContext(context.codes(from_time | values, notes), when)


def _one_history(fitted: FittedModel, history: History, notes: list[Note]) -> EventLog:
    pairs = _rated_items(history)
    ratings = [rating for _, rating in pairs]
    for rating in ratings:
        fitted.feedback.check(rating, "history")
    items = item_indices(fitted.catalogue, [item for item, _ in pairs], "history", notes)
    return history_events(fitted.feedback, np.zeros_like(items), items, ratings)


def _rated_items(history: History) -> list[tuple[Any, float | None]]:
    """The caller's history as pairs of an item and its rating, if it has one."""
    entries = list(history.items()) if hasattr(history, "items") else listed(history)
    pairs = []
    for entry in entries:
        item, rating = entry if isinstance(entry, tuple | list) and len(entry) == 2 else (entry, None)
        try:
            pairs.append((item, None if rating is None else float(rating)))
        except (TypeError, ValueError, OverflowError):
            text = "The history rates item {item!r} as {rating!r}. Give a number."
            raise SettingError(text, "history", code="bad_rating", item=item, rating=rating) from None
    return pairs
