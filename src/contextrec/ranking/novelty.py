"""The dial from best sellers (0) to the long tail (1)."""

from dataclasses import dataclass

import numpy as np

from contextrec.data.dataset import Dataset
from contextrec.kernels.jit import Flags, Floats
from contextrec.stored import stored

STRONGEST_POWER = 0.5
SMOOTHING = 5  # events, so that an item with one lucky event does not leap to the top


@stored
@dataclass(frozen=True)
class Novelty:
    events: Floats
    head: Flags
    known: float = 0.0
    """The default for users with a history."""
    new: float = 0.0

    @classmethod
    def of(cls, data: Dataset) -> "Novelty":
        return cls(data.item_events.astype(np.float32), data.head)

    def factors(self, amount: float) -> Floats:
        """A power of popularity that acts from the start, and a cut of the head that sets in late.

        The power alone cannot reorder a list that is ranked by popularity, as a new user's is.
        The factor is 1 at the edge of the head, so a factor above 1 marks an item of the tail.
        """
        edge = self.events[self.head].min(initial=self.events.max())
        power = ((self.events + SMOOTHING) / (edge + SMOOTHING)) ** (-STRONGEST_POWER * amount)
        return (power * np.where(self.head, 1 - 0.99 * amount**5, 1)).astype(np.float32)
