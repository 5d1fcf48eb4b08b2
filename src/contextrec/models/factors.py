"""What the factor models share: a score is a user's profile times an item's factors."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from contextrec.data.dataset import Dataset
from contextrec.data.histories import Histories
from contextrec.data.query import Batch
from contextrec.data.training_data import TrainingData
from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.products import FactorTable
from contextrec.models.base import Scorer, unit_rows


@dataclass(frozen=True)
class FactorScorer(Scorer):
    items: Floats
    """Items x factors."""
    users: Floats | None
    """A cache of `fold_in` for the training users."""

    @abstractmethod
    def fold_in(self, histories: Histories) -> Floats:
        """The profile of each history."""

    def cached(self, data: TrainingData) -> Self:
        """On a cluster there is no cache, which would grow with the users."""
        return replace(self, users=self.fold_in(data.histories)) if isinstance(data, Dataset) else self

    def least_block(self) -> int:
        return 128  # every block reads all the items' factors from memory

    def score(self, batch: Batch) -> Floats:
        if batch.stored is None or self.users is None:
            return self._columns.times(self.fold_in(batch.histories))
        return self._columns.times(self.users.take(batch.stored, axis=0))

    def similar(self, items: Ints) -> Floats:
        return self._unit_columns.times(unit_rows(self.items[items]))

    @cached_property
    def _columns(self) -> FactorTable:
        return FactorTable(self.items)

    @cached_property
    def _unit_columns(self) -> FactorTable:
        return FactorTable(unit_rows(self.items))
