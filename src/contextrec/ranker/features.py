"""Retrieving each query's candidates from the sources, and describing each candidate by numbers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from contextrec.context.base import Reranker
from contextrec.core.caching import cached_method
from contextrec.core.stored import stored
from contextrec.data.context import Situation
from contextrec.data.query import Batch
from contextrec.data.timeline import Timeline
from contextrec.kernels.codes import distinct_rows
from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.proposals import locate, padded, propose, union, values_at
from contextrec.kernels.sparse import Sparse, count_pairs, stacked
from contextrec.models.base import Scorer

Kind = Literal["follows", "together", "taste", "text", "own", "popular"]
"""What a source's high score means, which decides how a reason words it."""

CACHED_CELLS, LEAST_CACHED_FACTORS = 2**22, 64
UNKNOWN = -1.0  # every feature that can be missing is otherwise 0 or more
_EVENTS_BACK = np.array([[0], [1], [5]])


@stored("ranker/source")
class Source(NamedTuple):
    """A scorer that proposes candidates, and whose scores describe all of them."""

    name: str
    kind: Kind
    scorer: Scorer
    quota: int
    """How many candidates it proposes. With none, it scores only those of the others."""

    def scores(self, batch: Batch) -> Sparse:
        """Return its sparse scores. A single request works them out once, however many stages ask."""
        return batch.once((Source, id(self.scorer)), lambda: self.scorer.score_sparse(batch))


class Described(NamedTuple):
    """The candidates of a batch with their features."""

    candidates: Sparse
    """Queries x items, with sorted rows."""
    features: dict[str, Floats]
    """One value for each candidate. A name starts with what it tells of and a dot, as in `item.popularity`."""

    def matrix(self, names: Sequence[str]) -> Floats:
        """Return these features x the candidates. A feature that this data does not give is unknown throughout."""
        size = len(self.candidates.indices)
        unknown = np.full(size, UNKNOWN, np.float32)
        rows = [self.features.get(name, unknown) for name in names]
        return np.concatenate([*rows, unknown[:0]], dtype=np.float32).reshape(len(names), size)


@stored("ranker/features")
@dataclass(frozen=True)
class FeatureSet:
    """All that a ranker knows of the training events.

    Attributes:
        sources: They propose the candidates.
        item_facts: One value an item, by name. `popularity` runs from 0 to 1.
        lifts: Re-rankers whose factors tell how an item suits a context, by name.
        hides_seen: Whether the items of the history are no candidates. Those of the cart never are.
        rated: Whether the events' values are ratings.
        uses_events: Whether any source goes by the query's single events, and not only by its pooled history.
        sequential: Whether the query's latest events and the gaps between them matter.
        raw_scores: Whether the sources' scores are features as they are, and not only against the query's best.
        skips_latest: Whether the items of the latest step are no candidates, though earlier ones are.
    """

    sources: list[Source]
    item_facts: dict[str, Floats]
    lifts: dict[str, Reranker]
    hides_seen: bool
    rated: bool
    uses_events: bool
    sequential: bool
    raw_scores: bool = True
    skips_latest: bool = False

    def describe(self, batch: Batch, boosts: Floats | None = None, candidates: Sparse | None = None) -> Described:
        """Retrieve candidates, and work out their features.

        Args:
            batch: The queries. One with no history gets no candidates.
            boosts: A factor on each item's chance to be proposed, which changes no feature.
            candidates: The items to describe, in place of those that the sources propose.
        """
        batch = self.with_timeline(batch)
        history = batch.histories.strengths
        scores = stacked([source.scores(batch) for source in self._proposers])
        proposed, highest = propose(scores, self._quotas, self.barred(batch), boosts)
        if candidates is None:
            proposed[history.lengths() == 0] = -1
            candidates = union(proposed, history.width)
        rows, items = candidates.rows().astype(np.intp), candidates.indices.astype(np.intp)

        features = self._of_proposers(batch, scores, locate(scores, candidates), highest.take(rows, axis=1))
        features |= self._second_opinions(batch, candidates)
        for name, column in self.item_facts.items():
            features[f"item.{name}"] = column[items]
        for name, column in self._query_facts(batch).items():
            features[f"query.{name}"] = column[rows]
        features["item.popularity_for_user"] = self._log_popularity[items] - features["query.popularity"]
        if self.lifts and batch.context is not None:
            contexts, context = distinct_rows(batch.context)
            for name in self.lifts:
                features[f"context.{name}"] = self._factors(name, contexts)[context[rows], items]
        return Described(candidates, features)

    @cached_property
    def _proposers(self) -> list[Source]:
        return [source for source in self.sources if source.quota]

    @cached_property
    def _quotas(self) -> Ints:
        return np.array([source.quota for source in self._proposers], np.int64)

    def _of_proposers(self, batch: Batch, scores: Sparse, entries: Ints, highest: Floats) -> dict[str, Floats]:
        """The features that the proposing sources give.

        Args:
            batch: The queries.
            scores: The sources' scores, stacked.
            entries: Sources x candidates: the candidate's entry in `scores`, or -1.
            highest: Sources x candidates: the source's highest score for the candidate's query.
        """
        values = values_at(scores.values, entries)
        relative = values / np.maximum(highest, 1e-20)
        features: dict[str, Floats] = {}
        for place, source in enumerate(self._proposers):
            features |= self._of_scores(source, values[place], relative[place])
            columns = source.scorer.entry_features(batch)
            if columns:
                own_entries = entries[place] - scores.indptr[place * batch.size]
                found = values_at(np.array(list(columns.values()), np.float32), own_entries, missing=UNKNOWN)
                features |= {f"{source.name}.{name}": column for name, column in zip(columns, found, strict=True)}
        return features

    def _of_scores(self, source: Source, scores: Floats, relative: Floats) -> dict[str, Floats]:
        """A source's features from its scores, and from those against its best for the query."""
        if self.raw_scores:
            return {f"{source.name}.score": scores, f"{source.name}.relative": relative}
        return {f"{source.name}.relative": relative}

    def with_timeline(self, batch: Batch) -> Batch:
        """Return the batch with its events divided into steps, so that the sources share that work."""
        if not self.uses_events:
            return batch
        return batch._replace(timeline=batch.once(Timeline, lambda: batch.in_steps(rated=self.rated)))

    def barred(self, batch: Batch) -> Sparse:
        """Return queries x items that cannot be candidates."""
        histories = batch.histories.strengths
        if self.hides_seen:
            return histories
        if self.skips_latest:  # a cart is its query's latest step
            latest = batch.in_steps(rated=self.rated).last
            return count_pairs(latest.rows(), latest.indices, batch.size, histories.width)[0]
        return Sparse.empty(batch.size, histories.width) if batch.carts is None else batch.carts

    def _factors(self, lift: str, contexts: Ints) -> Floats:
        """Contexts x items. Those of recent single requests are remembered."""
        if len(contexts) == 1:
            return self._cached_factors_of_one(lift, tuple(contexts[0].tolist()))
        return self.lifts[lift].factors(contexts, new=False)

    def _factors_of_one(self, lift: str, situation: Situation) -> Floats:
        return self.lifts[lift].factors(np.array([situation], np.int32), new=False)

    @cached_property
    def _cached_factors_of_one(self) -> Callable[[str, Situation], Floats]:
        items = len(self._log_popularity)
        return cached_method(self._factors_of_one, size=max(LEAST_CACHED_FACTORS, CACHED_CELLS // items))

    def _second_opinions(self, batch: Batch, candidates: Sparse) -> dict[str, Floats]:
        """The scores of the sources that propose nothing."""
        sources = [source for source in self.sources if not source.quota]
        if not sources:
            return {}
        items, _ = padded(candidates)
        filled = items >= 0
        asked = np.maximum(items, 0)
        scores = np.array([source.scorer.score_candidates(batch, asked) for source in sources])
        scores[np.isnan(scores) | ~filled] = 0
        relative = scores / scores.max(axis=2, keepdims=True, initial=1e-20)
        features: dict[str, Floats] = {}
        for place, source in enumerate(sources):
            features |= self._of_scores(source, scores[place][filled], relative[place][filled])
        return features

    def _query_facts(self, batch: Batch) -> dict[str, Floats]:
        """What is the same for all of a query's candidates. It tells the trees which sources to trust."""
        timeline, history = batch.timeline, batch.histories.strengths
        lengths = history.lengths()
        if self.sequential and timeline:
            taste = timeline.recent
            popularity = taste.row_sums(taste.values * self._log_popularity.take(taste.indices))
            popularity /= np.maximum(taste.row_sums(taste.values), 1e-9)
        else:
            popularity = history.row_sums(self._log_popularity.take(history.indices)) / np.maximum(lengths, 1)
        facts: dict[str, Floats] = {"items": lengths, "popularity": popularity}
        if timeline:
            facts["steps"] = timeline.step_counts
        if batch.carts is not None:
            facts["cart"] = batch.carts.lengths()
        if self.rated:
            facts["mean_rating"] = history.row_sums(history.values) / np.maximum(lengths, 1)
        if self.sequential and timeline:
            last, one_back, five_back = timeline.latest(timeline.times, back=_EVENTS_BACK)
            latest = {
                "last_value": timeline.latest(timeline.events.value),
                "last_type": timeline.latest(timeline.events.column("type")),
                "last_gap": last - one_back,
                "five_gaps": last - five_back,
            }
            columns = np.array(list(latest.values()))
            columns[np.isnan(columns)] = UNKNOWN
            facts.update(zip(latest, columns, strict=True))
        return facts

    @cached_property
    def _log_popularity(self) -> Floats:
        return np.asarray(np.log(self.item_facts["popularity"] + 1e-4))
