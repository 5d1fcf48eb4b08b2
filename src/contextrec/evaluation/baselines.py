"""The simple rules that a shop would write by hand. Nothing in them is tuned.

Where the events have no times, every window holds all of them and nothing fades.
"""

from dataclasses import dataclass

import numpy as np

from contextrec.data.context import ContextKey, Measurement
from contextrec.data.dataset import DAY, Dataset
from contextrec.data.names import plain_name
from contextrec.data.query import Batch
from contextrec.data.timeline import OPEN_ORDER, Timeline
from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.products import times_sparse
from contextrec.kernels.sparse import Sparse
from contextrec.models.base import Scorer

POPULARITY_DAYS, POPULARITY_WEIGHT = 14, 0.5
ORDER_DAYS, COSINE_SHRINKAGE = 90, 5
OWN_HALF_LIFE, OWN_WEIGHT = 60, 0.3
HABIT_HALF_LIFE, HOUR_SCALE, ANY_HOUR = 30, 1.5, 0.05
UNDER_ONE_COUNT = 0.5  # a term that is no larger only breaks the ties between counts
WORKING_DAYS, WEEKEND_DAYS = ("mon", "tue", "wed", "thu", "fri", "weekday", "workday"), ("sat", "sun", "weekend")


@dataclass(frozen=True)
class RecentPopularity(Scorer):
    """The positive events of the last 14 days, scaled to a maximum of 1."""

    shares: Floats
    personal = False
    needs_history = False

    @classmethod
    def of(cls, data: Dataset) -> "RecentPopularity":
        """Count the events in the window."""
        recent = _latest(data, POPULARITY_DAYS)
        return cls(_unit(np.bincount(recent.item[recent.positive], minlength=len(data.items))))

    def score(self, batch: Batch) -> Floats:
        """See `Scorer.score`."""
        return _only_positive(np.tile(self.shares, (batch.size, 1)))


@dataclass(frozen=True)
class Successors(Scorer):
    """How often each item came right after an item of the query's last step, and then its popularity."""

    counts: Sparse
    popularity: Floats
    rated: bool

    @classmethod
    def of(cls, data: Dataset) -> "Successors":
        """Count the pairs of neighbouring steps."""
        steps, user = _ones(data.timeline.steps), data.timeline.step_user
        followed = np.flatnonzero(user[:-1] == user[1:])
        counts = steps.take(followed).transposed() @ steps.take(followed + 1)
        return cls(counts, _unit(data.item_likes), data.feedback.rated)

    def score(self, batch: Batch) -> Floats:
        """See `Scorer.score`."""
        timeline = batch.in_steps(rated=self.rated)
        pairs, pair = timeline.pairs
        in_last_step = np.bincount(pair[timeline.steps_ago == 0], minlength=len(pairs.indices)) > 0
        scores = times_sparse(_ones(pairs.where(in_last_step)), self.counts)
        scores += UNDER_ONE_COUNT * self.popularity
        return scores


@dataclass(frozen=True)
class SameOrderCosine(Scorer):
    """`count / (sqrt(n_i n_j) + 5)` over 90 days' orders, summed over the cart, plus 0.3 of the user's own orders."""

    cosines: Sparse
    rated: bool

    @classmethod
    def of(cls, data: Dataset) -> "SameOrderCosine":
        """Count the orders that each two items share."""
        orders = _ones(_latest(data, ORDER_DAYS).timeline.steps)
        sizes, shared = orders.column_sums(), orders.transposed() @ orders
        norms = np.sqrt(sizes[shared.rows()] * sizes[shared.indices]) + COSINE_SHRINKAGE
        return cls(shared.with_values(shared.values / norms), data.feedback.rated)

    def score(self, batch: Batch) -> Floats:
        """See `Scorer.score`."""
        assert batch.carts is not None
        scores = times_sparse(_ones(batch.carts), self.cosines)
        scores += OWN_WEIGHT * _own_orders(batch.in_steps(rated=self.rated))
        return _only_positive(scores)


@dataclass(frozen=True)
class OwnMostBought(Scorer):
    """The user's own orders of an item plus 0.5 of its recent popularity, each scaled to a maximum of 1."""

    recent: RecentPopularity
    rated: bool
    needs_history = False

    @classmethod
    def of(cls, data: Dataset) -> "OwnMostBought":
        """Count the recent popularity. The user's orders come with the query."""
        return cls(RecentPopularity.of(data), data.feedback.rated)

    def score(self, batch: Batch) -> Floats:
        """See `Scorer.score`."""
        scores = _own_orders(batch.in_steps(rated=self.rated))
        scores += POPULARITY_WEIGHT * self.recent.shares
        return _only_positive(scores)


@dataclass(frozen=True)
class Habit(Scorer):
    """Each own visit weighs `0.5^(days / 30) (0.05 + exp(-hours apart / 1.5))`, and double on the same kind of day.

    Attributes:
        situations: The contexts that events refer to.
        hours: For the context key of the hour, by its place: each value as a number.
        day_kinds: For that of the day, by its place: a number that days of one kind share.
        rated: Whether the events' values are ratings.
    """

    situations: Ints
    hours: dict[int, Floats]
    day_kinds: dict[int, Floats]
    rated: bool

    @classmethod
    def of(cls, data: Dataset) -> "Habit | None":
        """Read the context's hours and days. Return None if it has neither."""
        places = {plain_name(key.name): place for place, key in enumerate(data.context.keys)}
        hours, day_kinds = {}, {}
        if "hour" in places:
            hours[places["hour"]] = _hours(data, places["hour"])
        day = places.get("weekday", places.get("weekend"))
        if day is not None:
            day_kinds[day] = _day_kinds(data.context.keys[day])
        return cls(data.situations, hours, day_kinds, data.feedback.rated) if hours or day_kinds else None

    def score(self, batch: Batch) -> Floats:
        """See `Scorer.score`."""
        assert batch.context is not None
        timeline = batch.in_steps(rated=self.rated)
        now, then = batch.context[timeline.events.user], self.situations[timeline.events.column("situation")]
        weights = _recency(timeline, HABIT_HALF_LIFE)
        for place, hours in self.hours.items():
            apart = np.abs(_looked_up(hours, now[:, place]) - _looked_up(hours, then[:, place])) % 24
            nearness = np.exp(-np.minimum(apart, 24 - apart) / HOUR_SCALE)
            weights *= ANY_HOUR + np.nan_to_num(nearness)
        for place, kinds in self.day_kinds.items():
            weights[_looked_up(kinds, now[:, place]) == _looked_up(kinds, then[:, place])] *= 2
        return _only_positive(_by_item(timeline, weights))


def _latest(data: Dataset, days: int) -> Dataset:
    return data if data.time is None else data.take(data.time > data.latest_time - days * DAY)


def _ones(matrix: Sparse) -> Sparse:
    return matrix.with_values(np.ones(len(matrix.indices)))


def _unit(counts: Ints | Floats) -> Floats:
    """Scale the counts, or each row of them, to a maximum of 1."""
    return np.asarray(counts / np.maximum(counts.max(axis=-1, keepdims=True), 1e-30), np.float32)


def _only_positive(scores: Floats) -> Floats:
    """Leave the items that a rule says nothing of to the pipeline, which fills a list by popularity."""
    scores[scores <= 0] = np.nan
    return scores


def _recency(timeline: Timeline, half_life: float) -> Floats:
    """Each event's weight by its age. Age counts from the row's own latest time, which scales a whole row alike."""
    latest = np.full(timeline.rows, np.nan)
    np.fmax.at(latest, timeline.events.user, timeline.times)
    ages = np.nan_to_num(latest[timeline.events.user] - timeline.times)
    return np.asarray(0.5 ** (ages / (half_life * DAY)))


def _by_item(timeline: Timeline, weights: Floats) -> Floats:
    """Rows x items: the sums of the events' weights."""
    pairs, pair = timeline.pairs
    return pairs.with_values(np.bincount(pair, weights, len(pairs.indices))).dense()


def _own_orders(timeline: Timeline) -> Floats:
    """Rows x items: the placed orders that hold each item, faded by age and scaled to a maximum of 1."""
    events = timeline.events
    # Several lines of one order count once.
    _, first_lines = np.unique(timeline.step * timeline.items + events.item, return_index=True)
    counts = np.zeros(len(events), np.bool_)
    counts[first_lines] = True
    counts &= events.column("order") != OPEN_ORDER
    return _unit(_by_item(timeline, np.where(counts, _recency(timeline, OWN_HALF_LIFE), 0)))


def _hours(data: Dataset, place: int) -> Floats:
    """Each value of a context key as an hour. A bin stands for the mean of the numbers in it."""
    key, column = data.context.keys[place], data.raw_context.columns[place]
    if not isinstance(column, Measurement):
        return np.array([float(value) if value.isdecimal() else np.nan for value in key.values])
    bins = np.searchsorted(key.edges or [], column.numbers, side="right")
    sizes = np.bincount(bins, minlength=len(key.values))
    return np.asarray(np.bincount(bins, column.numbers, len(key.values)) / np.maximum(sizes, 1))


def _day_kinds(key: ContextKey) -> Floats:
    """A day whose name does not tell whether it is in the weekend is a kind of its own."""
    kinds = np.arange(len(key.values), dtype=np.float64)
    for code, value in enumerate(key.values):
        if value.casefold().startswith(WORKING_DAYS):
            kinds[code] = -1
        elif value.casefold().startswith(WEEKEND_DAYS):
            kinds[code] = -2
    return kinds


def _looked_up(numbers: Floats, codes: Ints) -> Floats:
    """The number of each context code, with NaN for a value that is missing or was never seen."""
    return np.asarray(np.append(numbers, np.nan)[np.minimum(codes, len(numbers))])
