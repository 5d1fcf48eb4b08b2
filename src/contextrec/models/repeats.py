"""Repeats: the user's own items, by how often, how lately and in what context they took them."""

from dataclasses import dataclass

import numpy as np

from contextrec.core.settings import setting
from contextrec.core.stored import stored
from contextrec.data.context import Context
from contextrec.data.dataset import DAY, Dataset
from contextrec.data.event_log import NO_TIME
from contextrec.data.pooling import credible
from contextrec.data.query import Batch
from contextrec.data.timeline import Timeline
from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.sparse import Sparse, count_pairs
from contextrec.models.base import Model, Scorer
from contextrec.models.retrieval import AdditiveForm, SparseTerm

MOST_CONTEXT_VALUES = 500
LEAST_SCORE = 1e-20  # keeps an item of long ago above 0, and so among the candidates
LIKENESS_PRIOR = 2.0  # pairs of events that two context values start with, both observed and expected
# Other half-lives than the model's own, as multiples of it, which tell a ranker how the user's interest moves.
OTHER_HALF_LIVES = {"short": 0.2, "long": 3.0}


@stored("scorer/repeats")
@dataclass(frozen=True)
class RepeatsScorer(Scorer):
    """The sum over the user's own events on an item of their recency, times the likeness of their context."""

    half_life_steps: float
    half_life_days: float | None
    """None if age is counted in steps alone."""
    end: int
    """The time from which age is counted, unless the request or the user's own events are later."""
    situations: Ints
    """The contexts that stored events refer to. The last row is for those with none."""
    likeness: dict[int, Floats]
    """For each context key by its place: values x values, with a last row and column of ones for a missing value."""
    rated: bool

    def least_block(self) -> int:
        """A few, as each query is on its own."""
        return 4

    def score(self, batch: Batch) -> Floats:
        """See `Scorer.score`."""
        return self.score_sparse(batch).dense(np.nan)

    def score_sparse(self, batch: Batch) -> Sparse:
        """See `Scorer.score_sparse`."""
        timeline = batch.in_steps(rated=self.rated)
        pairs, pair = timeline.pairs
        weights = 0.5 ** self._ages(batch, timeline)
        for likeness in self._context_likeness(batch, timeline).values():
            weights = weights * likeness
        sums = np.bincount(pair, weights, minlength=len(pairs.indices))
        return pairs.with_values(sums + LEAST_SCORE)

    def additive_form(self) -> AdditiveForm:
        """See `Scorer.additive_form`."""
        return AdditiveForm(sparse=(SparseTerm(self.score_sparse),))

    def entry_features(self, batch: Batch) -> dict[str, Floats]:
        """Count each own item in several ways, and tell how its rhythm stands."""
        timeline = batch.in_steps(rated=self.rated)
        pairs, pair = timeline.pairs
        ages = self._ages(batch, timeline)

        def total(weights: Floats) -> Floats:
            return np.bincount(pair, weights, len(pairs.indices))

        first, last = _first_and_last(timeline)
        features = {
            "count": pairs.values,
            "share": pairs.values / timeline.step_counts[pairs.rows()],
            "value": np.nan_to_num(timeline.events.value[last]),
            "type": timeline.events.column("type")[last],
            "in_latest_steps": total(0.5 ** (timeline.steps_ago / 2)),
        }
        clocks = {"steps": timeline.steps_ago + 1.0}
        if self.half_life_days is not None:
            clocks["time"] = ages
        for name, age in clocks.items():
            interval = (age[first] - age[last]) / np.maximum(pairs.values - 1, 1)
            features[f"{name}_since"] = age[last]
            features[f"{name}_interval"] = np.where(pairs.values > 1, interval, -1)
            features[f"{name}_due"] = np.where(interval > 0, age[last] / np.maximum(interval, 1e-9), -1)
        recency = 0.5**ages + LEAST_SCORE
        features["recency"] = total(recency)
        for name, multiple in OTHER_HALF_LIVES.items():
            features[name] = total(0.5 ** (ages / multiple))

        by_key = self._context_likeness(batch, timeline)
        for key, likeness in by_key.items():
            features[f"context_{key}"] = total(recency * likeness) / features["recency"]
        if by_key:
            likeness = np.prod(list(by_key.values()), axis=0)
            features["context_count"] = total(likeness)
            features["context_mean"] = total(recency * likeness) / features["recency"]
            features["context_close"] = total(0.5 ** (ages / OTHER_HALF_LIVES["long"]) * likeness**2)
        return features

    def contributions(self, query: Batch, items: Ints) -> Floats:
        """An item's whole score comes from its own entry of the history."""
        history = query.histories.strengths.indices
        scores = np.nan_to_num(self.score(query)[0, items])
        return np.where(items[:, None] == history, scores[:, None], np.float32(0))

    def _ages(self, batch: Batch, timeline: Timeline) -> Floats:
        """Each event's age in half-lives."""
        if self.half_life_days is None:
            return np.asarray(timeline.steps_ago / self.half_life_steps)
        now = np.fmax(self.end, timeline.latest(credible_times(timeline)))
        if batch.times is not None:
            now = np.maximum(now, batch.times)
        ages = np.nan_to_num(now[timeline.events.user] - timeline.times)
        return np.asarray(np.maximum(ages, 0) / (self.half_life_days * DAY))

    def _context_likeness(self, batch: Batch, timeline: Timeline) -> dict[int, Floats]:
        """For each key, how like the query's context each event's was. 1 is no different from any other."""
        events = timeline.events
        then = self.situations[events.column("situation")]
        likenesses = {}
        for key, table in self.likeness.items():
            now = np.full(len(events), -1) if batch.context is None else batch.context[events.user, key]
            missing = len(table) - 1  # a code of -1 reaches the same row and column
            likenesses[key] = table[np.minimum(now, missing), np.minimum(then[:, key], missing)]
        return likenesses


def credible_times(timeline: Timeline) -> Floats:
    """Return each event's time, with NaN for one that is missing or in the future."""
    return np.where(credible(timeline.events.column("time")) == NO_TIME, np.nan, timeline.times)


def _first_and_last(timeline: Timeline) -> tuple[Ints, Ints]:
    """The first and the last event of each pair of a row and an item."""
    pairs, pair = timeline.pairs
    events = np.arange(len(pair))
    first, last = np.full(len(pairs.indices), len(pair)), np.zeros(len(pairs.indices), np.int64)
    np.minimum.at(first, pair, events)
    np.maximum.at(last, pair, events)
    return first, last


@stored("model/repeats")
@dataclass(frozen=True)
class Repeats(Model):
    """Scores only the user's own items: each earlier event counts by its recency and by the likeness of its context.

    Two context values, such as 8 and 9 o'clock, are alike if users tend to take the same item under both.

    Example:
        >>> import contextrec as cr
        >>> orders = {"user": ["ann"] * 3, "order": [1, 2, 2], "item": ["tea", "tea", "jam"]}
        >>> [row["item"] for row in cr.fit(cr.read(orders), "repeats", None).recommend("ann", scenario="again")]
        ['tea', 'jam']
    """

    half_life: float | None = setting(
        None, "days after which an event counts half; none is a tenth of the data's span", above=True
    )
    by_steps: bool = setting(default=False, about="count age in steps even where there are times")
    half_life_steps: float = setting(10.0, "steps after which an event counts half, where age is in steps", above=True)
    in_context: bool = setting(default=True, about="count an event by how like the query's its context was")
    scenarios = ("home", "again")

    def fit(self, data: Dataset, seed: int) -> RepeatsScorer:
        """Learn which context values are alike."""
        days, end = None, 0
        if data.time is not None and not self.by_steps:
            days = self.half_life or data.span_in_days / 10
            end = data.latest_time
        half_life_steps = self.half_life_steps if data.is_ordered else np.inf
        keys = _changing_keys(data.context) if self.in_context else []
        likeness = {key: _likeness(data, key) for key in keys}
        situations = np.vstack([data.situations, np.full(len(data.context.keys), -1, np.int32)])
        return RepeatsScorer(half_life_steps, days, end, situations, likeness, data.feedback.rated)


def _changing_keys(context: Context) -> list[int]:
    """The places of the keys that can differ between one user's events, and have few enough values to compare."""
    is_trait = np.asarray((context.traits >= 0).any(axis=0))
    sizes = [len(key.values) for key in context.keys]
    return [place for place, size in enumerate(sizes) if size <= MOST_CONTEXT_VALUES and not is_trait[place]]


def _likeness(data: Dataset, key: int) -> Floats:
    """Values x values: how much more often than by chance two events of one user and item have these values."""
    pairs, pair = data.pairs
    size = len(data.context.keys[key].values)
    codes = data.situations[data.situation, key]
    known = (codes >= 0) & (codes < size)
    counts, _ = count_pairs(pair[known], codes[known], len(pairs.indices), size)
    # Each user and item weighs as much as its events, and not as much as their pairs, so that no habit rules.
    weights = 1 / np.maximum(counts.row_sums(counts.values), 1)
    weighted = counts.scaled(rows=weights)
    observed = (weighted.transposed() @ counts).dense() - np.diag(weighted.column_sums(weighted.values))
    observed = observed.clip(min=0)
    expected = np.outer(observed.sum(axis=1), observed.sum(axis=0)) / max(observed.sum(), 1e-9)
    likeness = (observed + LIKENESS_PRIOR) / (expected + LIKENESS_PRIOR)
    return np.pad(likeness, (0, 1), constant_values=1).astype(np.float32)
