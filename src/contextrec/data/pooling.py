"""From single events to one value for each user and item, where a later event may override an earlier one."""

import time

import numpy as np

from contextrec.data.event_log import JUST_NOW, NO_TIME, EventLog
from contextrec.data.event_types import EventType
from contextrec.data.feedback import Feedback
from contextrec.data.histories import Histories
from contextrec.kernels.jit import Flags, Floats, Ints
from contextrec.kernels.sparse import Sparse


def pool(events: EventLog, pairs: Sparse, pair: Ints, feedback: Feedback) -> Histories:
    """Pool events by user and item.

    Args:
        events: The events.
        pairs: Users x items, with the number of events of each pair.
        pair: Each event's entry in `pairs`.
        feedback: Ratings are averaged, and counts add up.
    """
    rejected = _rejected_pairs(events, pair, len(pairs.indices), feedback)
    return Histories.pooled(pairs, pair, events.value, feedback, rejected=rejected)


def pool_later(history: Histories, earlier: EventLog, later: EventLog, feedback: Feedback) -> Histories:
    """Return one user's history with later events added.

    Only the items of the later events are pooled again, so every other item keeps its strength.

    Args:
        history: The user's history at the fit, as one row.
        earlier: The events behind that history.
        later: The events since.
        feedback: What the events' values mean.
    """
    width = history.strengths.width
    items = np.array(sorted(set(later.item.tolist())), np.int64)
    events = later
    if len(earlier):
        earlier = earlier.take(_is_among(earlier.item, items))
        events = EventLog.joined([earlier, later])
    pair = items.searchsorted(events.item)
    if feedback.rated and len(items) < len(events):
        is_later = np.arange(len(events)) >= len(earlier)
        replaced, _ = superseded_ratings(pair, events.value, events.column("time"), is_later)
        current = np.delete(np.arange(len(events)), replaced)
        events, pair = events.take(current), pair[current]
    pairs = Sparse(np.array([0, len(items)]), items.astype(np.uint32), np.bincount(pair).astype(np.float32), width)
    changed = pool(events, pairs, pair, feedback)

    kept = ~_is_among(history.strengths.indices, items)
    all_items = np.concatenate([history.strengths.indices[kept], changed.strengths.indices])
    by_item = all_items.argsort()
    strengths = np.concatenate([history.strengths.values[kept], changed.strengths.values])[by_item]
    values = np.concatenate([history.values[kept], changed.values])[by_item]
    return Histories(Sparse(np.array([0, len(by_item)]), all_items[by_item], strengths, width), values)


def _is_among(items: Ints, sorted_items: Ints) -> Flags:
    """`np.isin`, which takes several times as long on the few items of a request."""
    return np.asarray(sorted_items.take(sorted_items.searchsorted(items), mode="clip") == items)


def _rejected_pairs(events: EventLog, pair: Ints, size: int, feedback: Feedback) -> Flags | None:
    """Which pairs were returned in full or disliked, however often the user had looked at the item."""
    if events.type is None:
        return None
    returns = events.type == EventType.RETURN
    dislikes = events.type == EventType.DISLIKE
    if not returns.any() and not dislikes.any():
        return None
    purchases = events.type == EventType.PURCHASE
    amounts = np.where(returns, -1, 1) if feedback.rated else events.value
    kept = np.bincount(pair, weights=amounts * (purchases | returns), minlength=size)
    returned = (np.bincount(pair, weights=returns, minlength=size) > 0) & (kept <= 0)

    # A dislike stands until the user clearly changes their mind.
    likes = feedback.is_positive(events.value) if feedback.rated else purchases | (events.type == EventType.CART)
    times = credible(events.column("time"))
    last_like, last_dislike = np.full(size, NO_TIME), np.full(size, NO_TIME)
    np.maximum.at(last_like, pair[likes], times[likes])
    np.maximum.at(last_dislike, pair[dislikes], times[dislikes])
    disliked = (np.bincount(pair, weights=dislikes, minlength=size) > 0) & (last_dislike >= last_like)
    return np.asarray(returned | disliked)


def credible(times: Ints) -> Ints:
    """Return the times, with `NO_TIME` for those that lie over a day in the future and so cannot be true."""
    in_future = (times > (time.time() + 86_400) * 1000) & (times != JUST_NOW)
    return np.where(in_future, NO_TIME, times)


def superseded_ratings(pair: Ints, values: Floats, times: Ints, live: Flags) -> tuple[Ints, Ints]:
    """Find the events that a newer rating of the same user and item replaces.

    Ratings from files are averaged and never replace each other. A live rating replaces what is older, and is
    replaced by what is newer. Of two with the same time, the one that stands later is the newer.

    Args:
        pair: A number for each event's user and item, from 0.
        values: Each event's rating, or NaN.
        times: Each event's time.
        live: Which events came after the files.

    Returns:
        The events that are replaced, and for each the rating that replaces it.
    """
    rated = ~np.isnan(values)
    contested = np.zeros(int(pair.max(initial=-1)) + 1, np.bool_)
    contested[pair[live & rated]] = True
    ratings = np.flatnonzero(contested[pair] & rated)
    ratings = ratings[np.lexsort((credible(times[ratings]), pair[ratings]))]
    ends = np.searchsorted(pair[ratings], pair[ratings], side="right")
    newest = ratings[ends - 1]
    replaced = (ratings != newest) & (live[ratings] | live[newest])
    return ratings[replaced], newest[replaced]
