"""Fitting the sources of the rankers, each only once for each set of events."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import cast

from contextrec.context.base import Reranker, Reranking, WeightedReranker
from contextrec.core.errors import CapacityError
from contextrec.data.dataset import Dataset
from contextrec.data.training_data import TrainingData
from contextrec.kernels.jit import Floats
from contextrec.models.base import Model, Scorer
from contextrec.ranker.features import FeatureSet
from contextrec.ranker.item_facts import item_facts
from contextrec.training.sources import SourcePlan


@dataclass(frozen=True)
class SourceFits:
    """The models that were fitted on one set of events.

    Attributes:
        data: The events or, on a cluster, a sample of them.
        whole: All the events, for a model that runs on a cluster.
        seed: The seed of every fit.
        scorers: The fits so far.
    """

    data: Dataset
    whole: TrainingData
    seed: int
    scorers: dict[Model, Scorer] = field(default_factory=dict)

    def fit(self, model: Model) -> Scorer:
        """Return the model's scorer."""
        if model not in self.scorers:
            self.scorers[model] = self._fit_on_most_events(model)
        return self.scorers[model]

    def _fit_on_most_events(self, model: Model) -> Scorer:
        """A source that a cluster cannot fit on all the events learns from the sample."""
        if model.distributes:
            try:
                return model.fit(cast(Dataset, self.whole), self.seed)
            except CapacityError as error:
                if error.code != "too_many_items":
                    raise
        return model.fit(self.data, self.seed)

    def feature_set(
        self, plans: Sequence[SourcePlan], context: "ContextFits", *, hides_seen: bool, sequential: bool
    ) -> FeatureSet:
        """Fit the sources. `context` gives all that learns from context, and the flags are those of `FeatureSet`."""
        return FeatureSet(
            sources=[plan.source(context.fit if plan.kind == "own" else self.fit) for plan in plans],
            item_facts=self._item_facts,
            lifts=context.lifts,
            hides_seen=hides_seen,
            rated=self.data.feedback.rated,
            uses_events=any(plan.kind in ("own", "follows", "together") or plan.view for plan in plans),
            sequential=sequential,
        )

    @cached_property
    def _item_facts(self) -> dict[str, Floats]:
        return item_facts(self.data)


@dataclass(frozen=True)
class ContextFits:
    """What the rankers learn of context from one set of events, which differs from one re-ranker to the next."""

    fits: SourceFits
    reranking: Reranking
    shuffled: bool
    """Whether the context is dealt out at random, as a control."""

    def fit(self, model: Model) -> Scorer:
        """Return the scorer of a model that may use context."""
        return model.fit(self._shuffled_data, self.fits.seed) if self.shuffled else self.fits.fit(model)

    @cached_property
    def reranker(self) -> Reranker | None:
        """The re-ranker, whose weights are not tuned."""
        return self.reranking.fit(self._shuffled_data if self.shuffled else self.fits.whole)

    @cached_property
    def lifts(self) -> dict[str, Reranker]:
        """One re-ranker for each of its terms, so that the trees can weigh those themselves."""
        if not self.reranking.has_weights or self.reranker is None:
            return {}
        return cast(WeightedReranker, self.reranker).single_terms()

    @cached_property
    def _shuffled_data(self) -> Dataset:
        return self.fits.data.with_shuffled_context(self.fits.seed)
