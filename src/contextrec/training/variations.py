"""Making training cases as varied as real requests, which often bring less than the stored data has."""

from dataclasses import replace

import numpy as np

from contextrec.data.dataset import Dataset
from contextrec.data.event_log import JUST_NOW, EventLog
from contextrec.data.timeline import OPEN_ORDER
from contextrec.metrics.cases import Cases

WITHOUT_CONTEXT = 0.15
TYPED = 0.2  # the share whose history is a bare list of ids, as a caller types it
SHORTENED = 0.5  # the share of those that keep only their last few events
LONGEST_SHORT_HISTORY = 5
GUEST_CARTS = 0.3


def varied(cases: Cases, train: Dataset, seed: int) -> Cases:
    """Return the cases with some made poorer: no context, a history of bare ids, a short one, or only a cart.

    Args:
        cases: Held-out cases.
        train: The events that their sources are fitted on.
        seed: For the choice of the cases.
    """
    random, queries = np.random.default_rng(seed), cases.queries
    without_context, typed, shortened, guest = (
        random.random(len(cases)) < share for share in (WITHOUT_CONTEXT, TYPED, SHORTENED, GUEST_CARTS)
    )
    events = queries.events
    in_cart = events.column("order") == OPEN_ORDER
    events_after = np.searchsorted(events.user, events.user, side="right") - 1 - np.arange(len(events))
    short_lengths = random.integers(1, LONGEST_SHORT_HISTORY, len(cases), endpoint=True)
    dropped = (typed & shortened)[events.user] & (events_after >= short_lengths[events.user])
    if queries.carts is not None:
        dropped |= guest[events.user]

    # A caller names only what the user liked, so a dislike stays as it is.
    is_bare = typed[events.user] & ~in_cart & train.feedback.is_positive(events.value)
    liked = train.feedback.values(np.full(1, np.nan, np.float32), liked=True)
    bare = EventLog(user=events.user[:1], item=events.item[:1], value=liked, time=np.array([JUST_NOW]))
    columns = {name: np.where(is_bare, bare.column(name), events.column(name)) for name in {*events.columns(), "time"}}
    columns |= {
        "user": events.user,
        "item": events.item,
        "time": np.where(typed[events.user], JUST_NOW, columns["time"]),
    }
    events = EventLog(**columns).take(in_cart | ~dropped)

    context = np.where(without_context[:, None], np.int32(-1), cases.contexts)
    poorer = train.queries_of_events(events, queries.users, context)
    return replace(cases, queries=poorer._replace(carts=queries.carts))
