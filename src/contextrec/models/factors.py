"""What the factor models share: a score is a user's profile times an item's factors."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from contextrec.data.dataset import Dataset
from contextrec.data.histories import Histories
from contextrec.data.query import Batch
from contextrec.data.training_data import TrainingData
from contextrec.kernels.candidates import factors_at
from contextrec.kernels.jit import Flags, Floats, Ints
from contextrec.kernels.products import FactorTable
from contextrec.models import retrieval
from contextrec.models.base import Scorer, unit_rows
from contextrec.models.retrieval import AdditiveForm, FactorTerm
from contextrec.models.similar_items import Neighbors, best_by_cosine


@dataclass(frozen=True)
class FactorScorer(Scorer):
    """A fitted factor model. A subclass says how a history becomes a profile."""

    items: Floats
    """Items x factors."""
    users: Floats | None
    """A cache of `fold_in` for the training users."""

    @abstractmethod
    def fold_in(self, histories: Histories) -> Floats:
        """Return the profile of each history."""

    def cached(self, data: TrainingData) -> Self:
        """Return the scorer with the training users' profiles, but not on a cluster, where they are too many."""
        return replace(self, users=self.fold_in(data.histories)) if isinstance(data, Dataset) else self

    def least_block(self) -> int:
        """See `Scorer.least_block`."""
        return 128  # every block reads all the items' factors from memory

    def score(self, batch: Batch) -> Floats:
        """See `Scorer.score`."""
        return self._columns.times(self._profiles(batch))

    def score_candidates(self, batch: Batch, candidates: Ints) -> Floats:
        """See `Scorer.score_candidates`."""
        return factors_at(self._profiles(batch), self.items, candidates)

    def product_form(self) -> AdditiveForm:
        """Return the `additive_form` of a subclass whose score is the product and nothing else."""
        return AdditiveForm(factors=(FactorTerm(self._profiles, self.items),))

    def similar(self, items: Ints) -> Floats:
        """See `Scorer.similar`."""
        return self._unit_columns.times(self._unit_items[items])

    def most_similar(self, items: Ints, k: int, allowed: Flags | None) -> Neighbors:
        """See `Scorer.most_similar`."""
        if len(items) == 1 or len(self.items) < retrieval.LEAST_ITEMS:
            return super().most_similar(items, k, allowed)
        return best_by_cosine(self._unit_items, items, k, allowed)

    def _profiles(self, batch: Batch) -> Floats:
        if batch.stored is None or self.users is None:
            return self.fold_in(batch.histories)
        return self.users.take(batch.stored, axis=0)

    @cached_property
    def _columns(self) -> FactorTable:
        return FactorTable(self.items)

    @cached_property
    def _unit_items(self) -> Floats:
        return unit_rows(self.items)

    @cached_property
    def _unit_columns(self) -> FactorTable:
        return FactorTable(self._unit_items)
