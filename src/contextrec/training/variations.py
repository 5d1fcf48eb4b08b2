"""Making training cases as varied as real requests, which often bring less than the stored data has."""

from dataclasses import replace

import numpy as np

from contextrec.data.dataset import Dataset
from contextrec.data.event_log import JUST_NOW, EventLog
from contextrec.data.feedback import Feedback
from contextrec.data.timeline import OPEN_ORDER
from contextrec.kernels.jit import Flags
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
    without_context = random.random(len(cases)) < WITHOUT_CONTEXT
    typed = random.random(len(cases)) < TYPED
    shortened = random.random(len(cases)) < SHORTENED
    guest = random.random(len(cases)) < GUEST_CARTS

    events = queries.events
    in_cart = events.column("order") == OPEN_ORDER
    events_after = np.searchsorted(events.user, events.user, side="right") - 1 - np.arange(len(events))
    short_lengths = random.integers(1, LONGEST_SHORT_HISTORY, len(cases), endpoint=True)
    dropped = (typed & shortened)[events.user] & (events_after >= short_lengths[events.user])
    if queries.carts is not None:
        dropped |= guest[events.user]

    events = _as_typed(events, typed[events.user] & ~in_cart, train.feedback).take(in_cart | ~dropped)

    context = np.where(without_context[:, None], np.int32(-1), cases.contexts)
    poorer = train.queries_of_events(events, queries.users, context)
    return replace(cases, queries=poorer._replace(carts=queries.carts))


def _as_typed(events: EventLog, typed: Flags, feedback: Feedback) -> EventLog:
    """Make the `typed` events what a caller's history gives: liked just now, with nothing else known of them.

    A caller names only what the user liked, so any other event loses just its time.
    """
    liked = feedback.values(np.full(len(events), np.nan, np.float32), liked=True)
    bare = EventLog(user=events.user, item=events.item, value=liked)
    is_bare = typed & feedback.is_positive(events.value)
    columns = {name: np.where(is_bare, bare.column(name), column) for name, column in events.columns().items()}
    columns["time"] = np.where(typed, JUST_NOW, events.column("time"))
    return EventLog(**columns)
