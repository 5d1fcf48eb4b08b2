"""The items with no events at the fit. A pipeline gives them no score, and `Placement` puts them into its lists."""

from dataclasses import dataclass

import numpy as np

from contextrec.core.stored import stored
from contextrec.data.training_data import TrainingData
from contextrec.kernels.jit import Ints


@stored("new-items")
@dataclass(frozen=True)
class NewItems:
    """The items of which a scorer's scores mean nothing, in ascending order."""

    items: Ints

    @classmethod
    def of(cls, data: TrainingData) -> "NewItems":
        """Find the items with no events."""
        return cls(np.flatnonzero(data.item_events == 0).astype(np.int32))

    def left_to_the_scorer(self) -> "NewItems":
        """Return an instance with no item, for a scorer that deals with new items itself."""
        return NewItems(self.items[:0])
