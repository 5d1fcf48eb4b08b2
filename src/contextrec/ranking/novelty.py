"""The dial from best sellers (0) to the long tail (1)."""

from dataclasses import dataclass

import numpy as np

from contextrec.data.corpus import Corpus
from contextrec.kernels.jit import Flags, Floats
from contextrec.ranking.new_items import NewItems
from contextrec.stored import stored

STRONGEST_POWER = 0.3
SMOOTHING = 0.03  # of the head's least popularity, so that an item with one lucky fan does not leap to the top


@stored
@dataclass(frozen=True)
class Novelty:
    """Factors that favour the items that few people know."""

    events: Floats
    head: Flags
    known: float = 0.0
    """The default for users with a history."""
    new: float = 0.0
    audience: Floats | None = None
    """Each item's number of people. A model file may lack it, and then its events stand in."""

    @classmethod
    def of(cls, data: Corpus) -> "Novelty":
        """The dial for this data, with both defaults at 0."""
        return cls(data.item_events.astype(np.float32), data.head, audience=data.item_audience.astype(np.float32))

    @property
    def popularity(self) -> Floats:
        """How widely each item is known."""
        return self.events if self.audience is None else self.audience

    def factors(self, amount: float, new_items: NewItems) -> Floats:
        """A power of popularity that acts from the start, and a cut of the head that sets in late.

        The power alone cannot reorder a list that is ranked by popularity, as a new user's is.
        Every item of the tail gets a factor of 1 or more, and every item of the head less.
        """
        popularity = self.popularity[None].copy()
        edge = self.popularity[self.head].min(initial=self.popularity.max())
        new_items.lend(popularity, weight=1)  # a new item is not known to be obscure
        smoothing = max(SMOOTHING * edge, 2)
        power = ((np.nan_to_num(popularity[0]) + smoothing) / (edge + smoothing)) ** (-STRONGEST_POWER * amount)
        return np.asarray((power * np.where(self.head, 1 - 0.15 * amount - 0.84 * amount**8, 1)).astype(np.float32))
