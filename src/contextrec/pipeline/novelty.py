"""The dial from best sellers (0) to the long tail (1)."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from contextrec.core.stored import stored
from contextrec.data.training_data import TrainingData
from contextrec.kernels.jit import Flags, Floats

# An amount of novelty stands for a strength. A list that is ranked by popularity takes the amount itself as that. A
# personal list changes far sooner, so most of its dial is spent on the weak strengths.
PERSONAL_STRENGTHS = {0: 0, 0.5: 0.1, 0.8: 0.22, 1: 1}
DEFAULT_STRENGTHS = (0.02, 0.04, 0.05, 0.06, 0.07, 0.08, 0.1)  # those that tuning tries

GENTLE = 0.1  # the strength up to which there is no ceiling
# Up to that strength the factors must stay as they are: released model files hold defaults that were tuned on them.
# The tables give a value at some strengths. It changes evenly between those, and stays at the last.
POWERS = {0: 0, GENTLE: 0.15, 0.7: 0.7}
HEAD_CUTS = {0: 0, GENTLE: 0.075, 0.25: 0.22, 0.6: 0.05}  # a lasting cut would stall lists at the edge of the head
LATE_CUT, LATENESS = 0.84 / 2**8, 8  # a trace more, at the end of the gentle range
SMOOTHING = 0.03  # of the head's least popularity, so that an item with one lucky fan does not leap to the top

DEEPEST_SHARE = 0.6  # of the known items, which lie above the ceiling at 1
HASTE = 0.6  # under 1, the ceiling passes the first few ranks sooner, where a step would move too few items
# The power by which an item above the ceiling is held back. It must pass 1 to reorder a list by popularity, and grow
# to outweigh a ranker's odds.
FIRST_STEEPNESS, LAST_STEEPNESS = 2.0, 6.0
LEAST_FACTOR = 1e-15  # keeps any score within float32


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

    def factors(self, amount: float, *, by_popularity: bool = False) -> Floats:
        """Return each item's factor: a tilt towards the tail, and then a ceiling on popularity.

        A slight tilt is nearly free, but no tilt reorders a list that is ranked by popularity, as a new user's is.
        The ceiling does. Under it only the tilt acts, so the list holds relevant items and not just the rarest.

        Args:
            amount: From 0 to 1.
            by_popularity: Whether the list is ranked by popularity.
        """
        strength = amount if by_popularity else _at(PERSONAL_STRENGTHS, amount)
        factors = self._tilt(self.popularity, strength)
        if strength > GENTLE:
            factors *= self._ceiling(self.popularity, depth=(strength - GENTLE) / (1 - GENTLE))
        return factors.astype(np.float32)

    def _tilt(self, people: Floats, strength: float) -> Floats:
        """A power of popularity, and a cut of the head. The tail gets 1 or more, and the head less."""
        edge = self.popularity[self.head].min(initial=self.popularity.max())
        smoothing = max(SMOOTHING * edge, 2)
        against_edge = (people + smoothing) / (edge + smoothing)
        power = _at(POWERS, strength)
        head_factor = 1 - _at(HEAD_CUTS, strength) - LATE_CUT * min(strength / GENTLE, 1) ** LATENESS
        return np.asarray(against_edge**-power * np.where(self.head, head_factor, 1))

    def _ceiling(self, people: Floats, depth: float) -> Floats:
        """1 up to a ceiling, and steeply less above it. As `depth` goes to 1, the ceiling's rank grows by factors."""
        falling = np.sort(self.popularity[self.popularity > 0])[::-1]
        if not len(falling):
            return np.ones_like(people)
        deepest_rank = max(DEEPEST_SHARE * len(falling), 1)
        rank = deepest_rank ** (depth**HASTE)
        ceiling = np.interp(rank, np.arange(len(falling)) + 1, falling)
        steepness = FIRST_STEEPNESS + depth * (LAST_STEEPNESS - FIRST_STEEPNESS)
        return np.asarray(np.maximum((ceiling / np.maximum(people, ceiling)) ** steepness, LEAST_FACTOR))


def default_amounts(*, by_popularity: bool) -> list[float]:
    """Return the amounts that are worth trying as a default, the smallest first."""
    if by_popularity:
        return list(DEFAULT_STRENGTHS)
    amounts = np.interp(DEFAULT_STRENGTHS, list(PERSONAL_STRENGTHS.values()), list(PERSONAL_STRENGTHS))
    return [round(float(amount), 2) for amount in amounts]


def _at(table: Mapping[float, float], point: float) -> float:
    return float(np.interp(point, list(table), list(table.values())))
