"""A caller's words (ids, context values, filters) as checked indices."""

import numbers
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from contextrec.data.catalogue import Catalogue
from contextrec.data.event_log import EventLog, superseded_ratings
from contextrec.data.event_types import EventType
from contextrec.data.histories import Batch, Histories, Trace
from contextrec.data.vocabulary import as_id
from contextrec.errors import SettingError, counted, some
from contextrec.kernels.jit import Flags, Ints
from contextrec.kernels.sparse import Sparse
from contextrec.kernels.threads import spans
from contextrec.ranking.fitted import Fitted
from contextrec.ranking.overlay import Live
from contextrec.ranking.ranker import Queries, Request
from contextrec.rows import picked

CHUNK = 20_000  # queries whose histories are gathered at once
History = Mapping[Any, float | None] | Iterable[Any]
"""Items with their ratings or counts, or just items, which then count as liked."""


def listed(values: Any) -> list[Any]:
    """One value or several, as a list. A text is one value."""
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str | bytes) else [values]


def checked_count(n: Any) -> int:
    if (type(n) is not int and (not isinstance(n, numbers.Integral) or isinstance(n, bool))) or n < 1:
        raise SettingError(f"n is {n!r}. Ask for a whole number of items, 1 or more.", "n")
    return min(int(n), 2**31 - 1)


def checked_novelty(novelty: float | None) -> float | None:
    if novelty is not None and not (isinstance(novelty, numbers.Real) and 0 <= novelty <= 1):
        raise SettingError(f"novelty is {novelty!r}. Give a number from 0 (best sellers) to 1 (long tail).", "novelty")
    return novelty


def request(
    fitted: Fitted,
    notes: list[str],
    n: int,
    novelty: float | None,
    exclude: Any,
    only: Any,
    where: Mapping[str, Any] | None,
    include_seen: bool,
    shown: Flags | None = None,
) -> Request:
    catalogue = fitted.catalogue
    allowed = shown
    if exclude is not None or only is not None or where:
        allowed = np.full(len(catalogue), only is None)
        if only is not None:
            allowed[known_items(catalogue, listed(only), "only", notes)] = True
        if exclude is not None:
            allowed[known_items(catalogue, listed(exclude), "exclude", notes)] = False
        if where:
            wanted = {feature: listed(values) for feature, values in _mapping(where, "where").items()}
            allowed &= catalogue.matching(wanted, notes)
        if shown is not None:
            allowed &= shown
    return Request(checked_count(n), checked_novelty(novelty), allowed, include_seen, fitted.feedback.disliked)


def _mapping(given: Any, field: str) -> dict[str, Any]:
    if not hasattr(given, "items"):
        raise SettingError(f"{field} is {given!r}. Give a dictionary of names and values.", field)
    return {str(name): value for name, value in given.items()}


def known_items(catalogue: Catalogue, ids: Sequence[Any], field: str, notes: list[str]) -> Ints:
    indices = _noting_unknown(catalogue, ids, field, notes)
    return indices[indices >= 0]


def _noting_unknown(catalogue: Catalogue, ids: Sequence[Any], field: str, notes: list[str]) -> Ints:
    indices = catalogue.items.indices([as_id(item) for item in ids])
    if missing := [repr(item) for item, index in zip(ids, indices.tolist(), strict=True) if index < 0]:
        notes.append(f"Ignored {counted(len(missing), 'unknown item')} in {field}: {some(missing)}.")
    return indices


def user_id(user: Any) -> str | None:
    if not isinstance(user, str | bytes) and hasattr(user, "__len__"):
        raise SettingError("user holds several values. Give one id, or pass a table of them to recommend_many.", "user")
    return None if user is None else as_id(user) or None


def one_query(
    fitted: Fitted,
    name: str | None,
    history: History | None,
    context: Mapping[str, Any] | None,
    trace: Trace,
    live: Live,
) -> Queries:
    index = -1 if name is None or live.erased else fitted.users.index(name)
    histories = fitted.histories.between(index, index + 1) if index >= 0 else fitted.histories.take(np.array([-1]))
    stored: Ints | None = np.array([index]) if index >= 0 else None
    if history is not None or live.events:
        histories, stored = _extended(fitted, index, histories, _later_events(fitted, history, live, trace.notes)), None
    situation = fitted.context.situation(None if context is None else _mapping(context, "context"), index, trace.notes)
    return Queries(Batch(histories, [None if live.erased else name], stored, trace), np.array([situation], np.int32))


def _later_events(fitted: Fitted, history: History | None, live: Live, notes: list[str]) -> EventLog:
    """One user's live events, and then the history that came with the request, which is newer still."""
    given = list(history.items()) if hasattr(history, "items") else listed(() if history is None else history)  # type: ignore[union-attr]
    given = [entry if isinstance(entry, tuple | list) and len(entry) == 2 else (entry, None) for entry in given]
    ratings = [_rating(item, rating) for item, rating in given]
    for rating in ratings:
        fitted.feedback.check(rating, "history")
    nothing = [None] * len(given)
    values, types = fitted.feedback.live_values(
        numbers=[*(event.rating for event in live.events), *ratings],
        names=[*(event.event for event in live.events), *nothing],
        scales=[*(event.scale for event in live.events), *nothing],
    )
    live_items = fitted.catalogue.items.indices([event.item for event in live.events])
    items = np.append(live_items, _noting_unknown(fitted.catalogue, [item for item, _ in given], "history", notes))
    now = int(time.time() * 1000)
    times = np.array([min(event.timestamp, now) for event in live.events] + [now] * len(given), np.int64)
    events = EventLog(np.zeros(len(items), np.int32), items, values, types, times)
    return events.take((items >= 0) & (types != EventType.IMPRESSION))


def _extended(fitted: Fitted, user: int, own: Histories, later: EventLog) -> Histories:
    """One user's history, with the items of the `later` events pooled again from all their events."""
    width, feedback = len(fitted.catalogue), fitted.feedback
    stored = EventLog.of_histories(own) if fitted.events is None or user < 0 else fitted.events.of_user(user)
    touched = np.zeros(width, np.bool_)
    touched[later.item] = True
    stored = stored.take(touched[stored.item])
    events = EventLog(
        user=np.zeros(len(stored) + len(later), np.int32),
        item=np.append(stored.item, later.item),
        value=np.append(stored.value, later.value),
        type=np.append(stored.types(), later.types()),
        time=np.append(stored.times(), later.times()),
    )
    items, pair = np.unique(events.item, return_inverse=True)
    if feedback.rated:
        replaced, _ = superseded_ratings(pair, events.value, events.times(), np.arange(len(events)) >= len(stored))
        current = np.delete(np.arange(len(events)), replaced)
        events, pair = events.take(current), pair[current]
    pairs = Sparse(np.array([0, len(items)]), items.astype(np.uint32), np.bincount(pair).astype(np.float32), width)
    pooled = events.pooled(pairs, pair, feedback)

    kept = ~touched[own.strengths.indices]
    all_items = np.append(own.strengths.indices[kept], pooled.strengths.indices)
    order = np.argsort(all_items)
    strengths = np.append(own.strengths.values[kept], pooled.strengths.values)[order]
    values = np.append(own.values[kept], pooled.values)[order]
    return Histories(Sparse(np.array([0, len(order)]), all_items[order], strengths, width), values)


def _rating(item: Any, rating: Any) -> float | None:
    try:
        return None if rating is None else float(rating)
    except (TypeError, ValueError, OverflowError):
        raise SettingError(f"The history rates item {item!r} as {rating!r}. Give a number.", "history") from None


def of_users(fitted: Fitted, users: Ints, ids: Sequence[str | None], trace: Trace) -> Batch:
    """Known users with their stored histories, and users at -1 with none."""
    return Batch(fitted.histories.take(users), ids, users if users.min(initial=0) >= 0 else None, trace)


def with_live_state(fitted: Fitted, batch: Batch, changes: Mapping[str, Live]) -> Batch:
    """Return the batch with each changed user's history as it is now."""
    rows = [row for row, user in enumerate(batch.users) if user in changes] if changes else []
    if not rows:
        return batch
    users, parts, order = list(batch.users), [batch.histories], np.arange(batch.size)
    for row in rows:
        current = one_query(fitted, users[row], None, None, Trace(), changes[str(users[row])]).batch
        users[row] = current.users[0]
        order[row] = batch.size + len(parts) - 1
        parts.append(current.histories)
    return Batch(Histories.stacked(parts).take(order), users, None, batch.trace)


def everyone(
    fitted: Fitted, users: Ints, context: Mapping[str, Any] | None, trace: Trace, changes: Mapping[str, Live]
) -> Iterator[Queries]:
    """Known users, in chunks."""
    traits = fitted.context.traits[users]
    erased = fitted.users.indices([user for user, live in changes.items() if live.erased])
    traits[np.isin(users, erased)] = -1
    situations = overlaid(fitted, traits, context, trace.notes)

    def chunk(rows: slice) -> Queries:
        first, last = int(users[rows][0]), int(users[rows][-1])
        if last - first + 1 == len(users[rows]):  # no user is left out, so the histories need no copy
            histories, ids = fitted.histories.between(first, last + 1), fitted.users.ids[first : last + 1]
        else:
            histories, ids = fitted.histories.take(users[rows]), picked(fitted.users.ids, users[rows])
        return Queries(Batch(histories, ids, users[rows], trace), situations[rows])

    return (chunk(slice(*span)) for span in spans(len(users), CHUNK))


def gone(changes: Mapping[str, Live]) -> list[str]:
    """Return the users who were erased and have done nothing since. A batch has no rows for them."""
    return [user for user, live in changes.items() if live.erased and not live.events]


def overlaid(fitted: Fitted, situations: Ints, context: Mapping[str, Any] | None, notes: list[str]) -> Ints:
    """The situations with the given context laid over each."""
    given = fitted.context.codes(_mapping({} if context is None else context, "context"), notes)
    situations = situations.copy()
    situations[:, list(given)] = list(given.values())
    return situations
