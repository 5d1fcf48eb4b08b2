"""The plain blend of a ranker's sources. It serves alone where trees do not clearly win, and else orders the rest."""

from dataclasses import dataclass

import numpy as np

from contextrec.core.stored import stored
from contextrec.data.query import Batch
from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.proposals import add_entries, propose, scratch
from contextrec.kernels.sparse import Sparse
from contextrec.models.base import Scorer
from contextrec.ranker.features import FeatureSet, Source


@stored("scorer/source-blend")
@dataclass(frozen=True)
class SourceBlend(Scorer):
    """A weighted sum of the sources' scores, each over its highest for the query.

    That gives every source the same say whatever the length of the history.
    """

    features: FeatureSet
    weights: dict[str, float]
    """By the source's name. One that is left out has no say."""

    def score(self, batch: Batch) -> Floats:
        """See `Scorer.score`."""
        total = np.full((batch.size, batch.histories.strengths.width), np.nan, np.float32)
        for _, scores, factors in self.terms(batch):
            add_entries(total, factors, scores)
        total[total <= 0] = np.nan  # nothing speaks for such an item, so the fallback places it
        return total

    def contributions(self, query: Batch, items: Ints) -> Floats | None:
        """See `Scorer.contributions`."""
        total = None
        for source, _, (factor,) in self.terms(query):
            own = source.scorer.contributions(query, items)
            if own is not None:
                total = factor * own if total is None else total + factor * own
        return total

    def terms(self, batch: Batch) -> list[tuple[Source, Sparse, Floats]]:
        """Return each source that has a say, with its scores and their factor for each query."""
        return batch.once(id(self), lambda: self._terms(batch))

    def _terms(self, batch: Batch) -> list[tuple[Source, Sparse, Floats]]:
        batch = self.features.with_timeline(batch)
        width = batch.histories.strengths.width
        barred, ones, slots = self.features.barred(batch), np.ones(width, np.float32), scratch(width)
        terms = []
        for source in self.features.sources:
            if source.name in self.weights:
                scores = source.scorer.score_sparse(batch)
                highest = propose(scores, barred, ones, slots, np.zeros((batch.size, 0), np.int32))
                factors = np.divide(
                    self.weights[source.name], highest, out=np.zeros_like(highest), where=highest > 1e-20
                )
                terms.append((source, scores, factors))
        return terms
