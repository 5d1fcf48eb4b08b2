"""TopPop: the same list for everyone, by number of events or of people."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from contextrec.core.notes import Note, counted
from contextrec.core.settings import setting
from contextrec.core.stored import stored
from contextrec.data.dataset import Dataset
from contextrec.data.likings import liking_events
from contextrec.data.query import Batch
from contextrec.data.training_data import TrainingData
from contextrec.kernels.jit import Flags, Floats, Ints
from contextrec.kernels.proposals import of_columns
from contextrec.kernels.scores import add_scaled
from contextrec.kernels.sparse import Sparse
from contextrec.models.base import Model, Remark, Scorer
from contextrec.models.retrieval import AdditiveForm, FactorTerm

LEADERS = 300  # items that popularity proposes to a ranker
LEAST_RECENCY = 1e-4  # keeps old favourites in order among themselves
LEAST_RECENT_PEOPLE = 1.0  # weighted by recency; with fewer, an item is not called popular lately
POPULARITY_KINDS = ("popular", "popular_lately", "well_rated")


@stored("scorer/popularity")
@dataclass(frozen=True)
class PopularityScorer(Scorer):
    """One score an item. `counts` and `wording` say what it rests on."""

    scores: Floats
    counts: Ints
    noun: str
    """What is counted."""
    wording: str
    """The remark on an item, in which SCORE and COUNT are filled in."""
    kind: str = "popular"
    """Which of `POPULARITY_KINDS` the remark is."""
    personal = False
    is_own_fallback = True

    def least_block(self) -> int:
        """See `Scorer.least_block`."""
        return 4

    def score(self, batch: Batch) -> Floats:
        """See `Scorer.score`."""
        return self.scores[None].repeat(batch.size, axis=0)

    def score_candidates(self, batch: Batch, candidates: Ints) -> Floats:
        """See `Scorer.score_candidates`."""
        return np.asarray(self.scores[candidates])

    def score_sparse(self, batch: Batch) -> Sparse:
        """Score only the most popular items."""
        return of_columns(np.tile(self.scores[self._leaders], (batch.size, 1)), self._leaders, len(self.scores))

    def additive_form(self) -> AdditiveForm | None:
        """See `Scorer.additive_form`. The score is a vector of one number, and every profile is 1."""
        if self._has_gaps:
            return None
        return AdditiveForm(factors=(FactorTerm(_ones, self.scores[:, None]),))

    @cached_property
    def _has_gaps(self) -> bool:
        return bool(np.isnan(self.scores).any())

    @cached_property
    def _leaders(self) -> Ints:
        leaders = np.argsort(-self.scores, kind="stable")[:LEADERS]
        return leaders[self.scores[leaders] > 0]

    def add_to(self, total: Floats, weight: float, batch: Batch) -> None:
        """See `Scorer.add_to`."""
        add_scaled(total, weight, self.scores[None])

    def remark(self, query: Batch, item: int) -> Remark | None:
        """See `Scorer.remark`."""
        if item not in self._remarks:
            self._remarks[item] = self.popularity_remark(item)
        return self._remarks[item]

    @cached_property
    def stands_out(self) -> Flags:
        """Whether each item is a leader and above the median, so that its popularity is a reason beside others."""
        flags = np.zeros(len(self.scores), np.bool_)
        flags[self._leaders] = self.scores[self._leaders] > np.median(self.scores)
        return flags

    @cached_property
    def _remarks(self) -> dict[int, Remark | None]:
        return {}

    def popularity_remark(self, item: int) -> Remark | None:
        """Say how popular the item is, in a `Note` whose code is the kind and whose fields have the figures."""
        score, count = float(self.scores[item]), int(self.counts[item])
        if not count:
            return None
        kind, wording = self.kind, self.wording
        if kind == "popular_lately" and score < LEAST_RECENT_PEOPLE:
            kind, wording = "popular", "picked by COUNT"
        amount = f"{count:,} people" if self.noun == "person" and count != 1 else counted(count, self.noun)
        text = wording.replace("COUNT", amount).replace("SCORE", f"{score:.1f}")
        rating = score if kind == "well_rated" else None
        return Remark(score, Note(kind, text, count=count, rating=rating))


def _ones(batch: Batch) -> Floats:
    return np.ones((batch.size, 1), np.float32)


@stored("model/toppop")
@dataclass(frozen=True)
class TopPop(Model):
    """The score of an item is its number of events, as in the paper, or its number of people.

    A person counts once for an item: if they rated it or, with `positive` or without ratings, if their mean rating
    or summed amount is a liking. With a half-life, they count by the age of their latest such event.

    Example:
        >>> import contextrec as cr
        >>> recommender = cr.fit(cr.datasets.demo(), cr.TopPop(people=True), rerank=None)
        >>> recommender.recommend("42")[0].source
        'popular'
    """

    positive: bool = setting(default=False, about="count only positive events")
    half_life: float | None = setting(None, "days after which a person counts half", above=True)
    people: bool = setting(default=False, about="count each person once, as a half-life always does")
    distributes = True

    @property
    def counts_people(self) -> bool:
        """Whether a person counts once, however many events they have."""
        return self.people or self.half_life is not None

    def fit(self, data: TrainingData, seed: int) -> PopularityScorer:
        """Count each item's events or people."""
        return self._count_people(data) if self.counts_people else self._count_events(data)

    def required_fallback(self) -> Model | None:
        """Count events for new users too, where events are what was asked for."""
        return None if self.counts_people else TopPop(positive=True)

    def _count_events(self, data: TrainingData) -> PopularityScorer:
        counts = data.item_likes if self.positive else data.item_events
        verb = "picked"
        if data.feedback.rated:
            verb = "rated highly" if self.positive else "rated"
        return PopularityScorer(counts.astype(np.float32), counts, noun="time", wording=f"{verb} COUNT")

    def _count_people(self, data: TrainingData) -> PopularityScorer:
        counts = data.item_fans if self.positive else data.item_audience
        verb = "picked"
        if data.feedback.rated:
            verb = "liked" if self.positive else "rated"
        if self.half_life is None:
            return PopularityScorer(counts.astype(np.float32), counts, noun="person", wording=f"{verb} by COUNT")
        only_fans = self.positive or not data.feedback.rated
        scores = data.total(partial(_recent_people, half_life=self.half_life, only_fans=only_fans))
        return PopularityScorer(
            scores.astype(np.float32), counts, noun="person", wording="popular lately", kind="popular_lately"
        )


BY_FANS = TopPop(positive=True, people=True)
"""Popularity as the number of people who like an item."""


def by_recent_fans(half_life: float | None) -> TopPop:
    """Return `BY_FANS` with a half-life in days, if there is one."""
    return BY_FANS if half_life is None else TopPop(positive=True, half_life=half_life)


def _recent_people(data: Dataset, half_life: float, *, only_fans: bool) -> Floats:
    """For each item, the sum over its people of the recency of their latest event that counts."""
    pairs, pair = data.pairs
    recency = data.recency(half_life) + LEAST_RECENCY
    counting = liking_events(data) if only_fans else ~np.isnan(data.value)
    latest = np.zeros(len(pairs.indices))
    np.maximum.at(latest, pair[counting], recency[counting])
    return pairs.column_sums(latest)
