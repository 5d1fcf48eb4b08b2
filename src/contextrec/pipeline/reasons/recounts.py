"""What a reason claims of the events, counted from the events themselves and not taken from a model's weights."""

from functools import cached_property

import numpy as np

from contextrec.context.base import LEAST_CITED_COUNT, LEAST_CITED_LIFT
from contextrec.context.basket_rules import purchases
from contextrec.core.caching import cached_method
from contextrec.data.dataset import DAY
from contextrec.data.event_log import NO_TIME, OrderedEvents
from contextrec.data.pooling import credible
from contextrec.data.query import Batch
from contextrec.data.timeline import OPEN_ORDER, Timeline
from contextrec.kernels.causes import count_followers
from contextrec.kernels.jit import Flags, Floats, Ints
from contextrec.kernels.sparse import Sparse
from contextrec.models.repeats import credible_times
from contextrec.pipeline.fitted import FittedModel
from contextrec.pipeline.reasons.evidence import Cause

FOLLOWING_STEPS = 5
LEAST_FOLLOWING_SHARE = 0.02  # of the first item's people
SAME_OCCASION_DAYS = 0.5
LEAST_GAPS = 3
GAP_TOLERANCE, REGULAR_SHARE = 0.3, 0.75  # a rhythm has this share of its gaps within that share of their median
LAPSED_GAPS = 3  # a rhythm is over when so many have passed since its last event


class AllEvents:
    """The events that a model was fitted on. Nothing is known of those that it does not keep in order, in memory."""

    def __init__(self, fitted: FittedModel) -> None:
        self._events = fitted.events.events if isinstance(fitted.events, OrderedEvents) else None
        self._users, self._items = len(fitted.users), len(fitted.catalogue)
        self._rated = fitted.feedback.rated
        self._people = cached_method(self._count_people, size=2**16)

    def followers(self, first: int, then: int) -> int:
        """Return how many people chose the item `then` within `FOLLOWING_STEPS` after the item `first`.

        It is 0 if they are too few to say that people often do.
        """
        if self._events is None:
            return 0
        steps_by_item, step_user = self._steps
        earlier = steps_by_item.indices[steps_by_item.row(first)]
        later = steps_by_item.indices[steps_by_item.row(then)]
        followers = count_followers(earlier, later, step_user, FOLLOWING_STEPS)
        return followers if followers >= max(LEAST_CITED_COUNT, LEAST_FOLLOWING_SHARE * self._people(first)) else 0

    @cached_property
    def end(self) -> int:
        """The time of the latest event."""
        if self._events is None or self._events.time is None:
            return int(NO_TIME)
        return int(credible(self._events.time).max())

    def _count_people(self, item: int) -> int:
        steps_by_item, step_user = self._steps
        return _distinct(step_user[steps_by_item.indices[steps_by_item.row(item)]])

    @cached_property
    def _steps(self) -> tuple[Sparse, Ints]:
        """Items x steps, and each step's user."""
        assert self._events is not None
        timeline = Timeline.of(self._events, self._users, self._items, rated=self._rated)
        return timeline.steps.transposed(), timeline.step_user


class OwnEvents:
    """The events in which one query's user chose something."""

    def __init__(self, query: Batch, end: int, *, rated: bool) -> None:
        """Gather the events. `end` is the latest time that the model knows of."""
        self._timeline = query.in_steps(rated=rated)
        self._events = self._timeline.events
        self._rated = rated
        self._is_past = self._events.column("order") != OPEN_ORDER
        self._is_purchase = purchases(self._events)
        self._times = credible_times(self._timeline)
        asked_at = NO_TIME if query.times is None else query.times[0]
        self._now = float(np.fmax.reduce(self._times, initial=max(end, int(asked_at))))

    def repeat(self, item: int) -> Cause:
        """Return how often, and in what rhythm, the user took an item that they like."""
        chosen = self._of_item(item)
        ordered = chosen & self._is_purchase
        if ordered.any():
            return Cause("ordered_before", times=self._steps_in(ordered), interval_days=self._rhythm(ordered))
        if self._rated:
            return Cause("liked_before")
        return Cause("chose_before", times=self._steps_in(chosen), interval_days=self._rhythm(chosen))

    def habit(self, item: int, codes: Ints, code: int) -> float | None:
        """Return the item's lift under one context value among the user's own events, if it is worth citing.

        Args:
            item: One of the user's items.
            codes: The value of the key in each stored situation.
            code: Its value in the query.
        """
        values = codes[self._events.column("situation")]
        known = values >= 0
        of_item, in_context = self._of_item(item) & known, values == code
        both = of_item & in_context
        if code < 0 or self._steps_in(both) < LEAST_CITED_COUNT:
            return None
        lift = float(both.sum() / in_context.sum() / (of_item.sum() / known.sum()))
        return lift if lift >= LEAST_CITED_LIFT else None

    def _of_item(self, item: int) -> Flags:
        return np.asarray((self._events.item == item) & self._is_past)

    def _steps_in(self, events: Flags) -> int:
        """Two lines of one order count once."""
        return _distinct(self._timeline.step[events])

    def _rhythm(self, events: Flags) -> float | None:
        times = self._times[events]
        times = times[~np.isnan(times)]
        if len(times) <= LEAST_GAPS:
            return None
        interval = regular_interval(np.diff(np.sort(times)) / DAY)
        if interval is None or (self._now - times.max()) / DAY > LAPSED_GAPS * interval:
            return None
        return round(interval, 1)


def regular_interval(gaps: Floats) -> float | None:
    """Return the median of these gaps in days, if most of them lie near it."""
    gaps = gaps[gaps > SAME_OCCASION_DAYS]
    if len(gaps) < LEAST_GAPS:
        return None
    median = float(np.median(gaps))
    is_near = np.abs(gaps - median) <= GAP_TOLERANCE * median
    return median if is_near.mean() >= REGULAR_SHARE else None


def _distinct(ascending: Ints) -> int:
    return int(np.count_nonzero(ascending[1:] != ascending[:-1])) + 1 if len(ascending) else 0
