"""The dial from best sellers (0) to the long tail (1)."""

from dataclasses import dataclass

import numpy as np

from contextrec.core.stored import stored
from contextrec.data.training_data import TrainingData
from contextrec.kernels.jit import Flags, Floats
from contextrec.pipeline.new_items import NewItems

STRONGEST_POWER = 0.3
SMOOTHING = 0.03  # of the head's least popularity, so that an item with one lucky fan does not leap to the top
EARLY_CUT, LATE_CUT, LATENESS = 0.15, 0.84, 8


@stored("novelty")
@dataclass(frozen=True)
class Novelty:
    """Factors that favour the items that few people know."""

    popularity: Floats
    """How many people know each item."""
    head: Flags
    known: float = 0.0
    """The default amount for users with a history."""
    new: float = 0.0
    """The default amount for users with none."""

    @classmethod
    def of(cls, data: TrainingData) -> "Novelty":
        """Return the dial for this data, with both defaults at 0."""
        return cls(data.item_audience.astype(np.float32), data.head)

    def factors(self, amount: float, new_items: NewItems) -> Floats:
        """Return each item's factor: a power of popularity that acts from the start, and a late cut of the head.

        The power alone cannot reorder a list that is ranked by popularity, as a new user's is. Every item of the
        tail gets a factor of 1 or more, and every item of the head less.
        """
        popularity = self.popularity[None].copy()
        new_items.impute_scores(popularity, weight=1)  # a new item is not known to be obscure
        edge = self.popularity[self.head].min(initial=self.popularity.max())
        smoothing = max(SMOOTHING * edge, 2)
        against_edge = (np.nan_to_num(popularity[0]) + smoothing) / (edge + smoothing)
        power = against_edge ** (-STRONGEST_POWER * amount)
        head_factor = 1 - EARLY_CUT * amount - LATE_CUT * amount**LATENESS
        return np.asarray((power * np.where(self.head, head_factor, 1)).astype(np.float32))
