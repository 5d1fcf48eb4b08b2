"""The plain blend of a ranker's sources. It serves alone where trees do not clearly win, and else orders the rest."""

from dataclasses import dataclass

import numpy as np

from contextrec.core.stored import stored
from contextrec.data.query import Batch
from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.proposals import add_entries, propose
from contextrec.kernels.sparse import Sparse, find, stacked, weighted_sum
from contextrec.models.base import Scorer
from contextrec.models.retrieval import AdditiveForm, SparseTerm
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
        if self.features.skips_latest:
            skipped = self._skipped(batch)
            total[skipped.rows(), skipped.indices] = 0
        total[total <= 0] = np.nan  # nothing speaks for such an item, so the fallback places it
        return total

    def score_sparse(self, batch: Batch) -> Sparse:
        """See `Scorer.score_sparse`."""
        terms = self.terms(batch)
        if not terms:
            return Sparse.empty(batch.size, batch.histories.strengths.width)
        total = weighted_sum([scores for _, scores, _ in terms], [factors for _, _, factors in terms])
        kept = total.values > 0
        if self.features.skips_latest:
            kept &= find(self._skipped(batch), total.rows(), total.indices) < 0
        return total.where(kept)

    def _skipped(self, batch: Batch) -> Sparse:
        return self.features.barred(self.features.with_timeline(batch))

    def additive_form(self) -> AdditiveForm:
        """See `Scorer.additive_form`."""
        return AdditiveForm(sparse=(SparseTerm(self.score_sparse),))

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
        sources = [source for source in self.features.sources if source.name in self.weights]
        if not sources:
            return []
        scores = [source.scores(batch) for source in sources]
        no_quotas = np.zeros(len(sources), np.int64)
        _, highest = propose(stacked(scores), no_quotas, self.features.barred(batch))
        weights = np.array([[self.weights[source.name]] for source in sources], np.float32)
        factors = np.divide(weights, highest, out=np.zeros_like(highest), where=highest > 1e-20)
        return list(zip(sources, scores, factors, strict=True))
