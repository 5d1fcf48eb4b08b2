"""SequenceKNN: what people chose around the moments at which they were where the query is now."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from contextrec.core.settings import setting
from contextrec.core.stored import stored
from contextrec.data.dataset import Dataset
from contextrec.data.query import Batch
from contextrec.data.timeline import Timeline
from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.proposals import columns_of
from contextrec.kernels.similar_moments import Moments, votes_by_anchor
from contextrec.kernels.sparse import Sparse
from contextrec.models.base import Model, Scorer
from contextrec.models.related import by_history_item, check_ordered
from contextrec.models.retrieval import AdditiveForm, SparseTerm

ANCHORS = 3  # of the query's latest steps, whose occurrences are looked up
LEAST_LIKENESS = 0.5  # of a moment that shares nothing else with the query
MATCHING_REACH, VOTING_REACH = 25, 8
# What came after a moment says less of where its user was, and what came before says less of where they went.
LATER_MATCH, EARLIER_VOTE = 0.5, 0.3


@stored("scorer/sequenceknn")
@dataclass(frozen=True)
class SequenceKNNScorer(Scorer):
    """Keeps every user's sequence of items, and searches it for each query."""

    items: Ints
    user: Ints
    occurrences: Sparse
    power: int
    rated: bool

    def score(self, batch: Batch) -> Floats:
        """See `Scorer.score`."""
        return self.score_sparse(batch).dense(np.nan)

    def score_sparse(self, batch: Batch) -> Sparse:
        """See `Scorer.score_sparse`."""
        anchors, votes = self._votes(batch)
        own_rows = np.arange(votes.height, dtype=np.uint32)
        return Sparse(anchors.indptr, own_rows, anchors.values, votes.height) @ votes

    def additive_form(self) -> AdditiveForm:
        """See `Scorer.additive_form`."""
        return AdditiveForm(sparse=(SparseTerm(self.score_sparse),))

    def contributions(self, query: Batch, items: Ints) -> Floats:
        """Divide each score among the anchors whose moments voted for the item."""
        anchors, votes = self._votes(query)
        return by_history_item(query, anchors, columns_of(votes, items))

    def _votes(self, batch: Batch) -> tuple[Sparse, Sparse]:
        """Queries x anchors, and a row of votes for each entry of that. A single request's reasons use them again."""

        def count() -> tuple[Sparse, Sparse]:
            timeline = batch.in_steps(rated=self.rated)
            anchors = timeline.latest_steps(ANCHORS)
            return anchors, votes_by_anchor(anchors, _taste(timeline), self._moments)

        return batch.once(id(self), count)

    @cached_property
    def _moments(self) -> Moments:
        matching = _by_distance(MATCHING_REACH, fading=0.3, earlier=1.0, later=LATER_MATCH)
        voting = _by_distance(VOTING_REACH, fading=0.7, earlier=EARLIER_VOTE, later=1.0)
        return Moments(self.items, self.user, self.occurrences, matching, voting, LEAST_LIKENESS, self.power)


def _taste(timeline: Timeline) -> Sparse:
    """What a moment is matched with: the latest steps, which fade more slowly here than elsewhere."""
    return timeline.recent.with_values(np.sqrt(timeline.recent.values))


def _latest(occurrences: Sparse, times: Ints, most: int) -> Sparse:
    """Items x events, with only so many of the latest events of each item."""
    item = occurrences.rows()
    by_time = np.lexsort((times[occurrences.indices], item))
    from_end = np.empty(len(item), np.int64)
    from_end[by_time] = occurrences.indptr[1:][item] - np.arange(len(item))
    return occurrences.where(from_end <= most)


def _by_distance(reach: int, *, fading: float, earlier: float, later: float) -> Floats:
    """A weight for each event from `reach` before a moment to `reach` after it, with 0 for the moment itself."""
    weights = np.arange(1, reach + 1) ** -fading
    return np.concatenate([earlier * weights[::-1], [0], later * weights]).astype(np.float32)


@stored("model/sequenceknn")
@dataclass(frozen=True)
class SequenceKNN(Model):
    """Finds the moments at which other users chose the query's latest items, and lets each vote for what came next.

    A moment's weight is a power of how well the items around it match the query's. Unlike a sum over single items,
    that tells apart the different paths that lead through one item.

    Example:
        >>> import contextrec as cr
        >>> visits = {"session": [1, 1, 1, 2, 2, 2], "item": list("axbcxd"), "position": [1, 2, 3, 1, 2, 3]}
        >>> cr.fit(cr.read(visits), "sequenceknn", None).recommend(history=["c", "x"], scenario="next")[0]["item"]
        'd'
    """

    power: int = setting(3, "how strongly the best matches outweigh the rest", 0, 6)
    moments: int = setting(2000, "most moments that an item keeps; the latest stay", 1)
    scenarios = ("home", "next")

    def fit(self, data: Dataset, seed: int) -> SequenceKNNScorer:
        """Index the moments of each item."""
        check_ordered(data, self.name())
        events = data.timeline.events
        items = events.item.astype(np.uint32)
        ones = np.ones(len(items), np.float32)
        occurrences = Sparse(np.arange(len(items) + 1), items, ones, len(data.items)).transposed()
        if occurrences.lengths().max() > self.moments:
            occurrences = _latest(occurrences, events.column("time"), self.moments)
        occurrences = occurrences.scaled(rows=(1.0 + occurrences.lengths()) ** -0.5)
        return SequenceKNNScorer(items, events.user, occurrences, self.power, data.feedback.rated)
