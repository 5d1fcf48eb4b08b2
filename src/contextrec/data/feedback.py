"""What the number on an event means: a rating on a scale, or an amount of interest."""

import math
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from contextrec.errors import SettingError
from contextrec.kernels.jit import Flags, Floats
from contextrec.stored import stored

ANY_AMOUNT = 1e-9
EVENT_WEIGHTS = {
    name: weight
    for weight, names in {
        1.0: "view viewed click clicked pv open play listen watch read visit pageview viewitem",
        3.0: "cart addtocart add wishlist addtowishlist favorite favourite fav like save share bookmark",
        5.0: "purchase purchased buy bought order transaction checkout booking subscribe",
        -1.0: "skip",
        -3.0: "removefromcart unlike",
        -5.0: "return refund cancel",
        -10.0: "dislike hide block notinterested",
    }.items()
    for name in names.split()
}
STRONG_EVENT = 3


def plain_name(name: str) -> str:
    """A name without its letter case, spaces and punctuation."""
    return "".join(filter(str.isalnum, name.casefold())) or name


@stored
@dataclass(frozen=True)
class Feedback:
    """Ratings of one pair are averaged, and counts add up. NaN is "seen, not rated"."""

    kind: Literal["ratings", "counts"] = "counts"
    low: float = 1.0
    high: float = 1.0
    positive: float = ANY_AMOUNT
    unrated: float | None = None
    event_weights: dict[str, float] = field(default_factory=dict)
    ignores_numbers: bool = False
    """For counts: the table had a rating column that is no amount, such as one with a single value."""

    @property
    def rated(self) -> bool:
        return self.kind == "ratings"

    @property
    def disliked(self) -> float:
        """The highest value that speaks against its item."""
        return self.low + 0.3 * (self.high - self.low) if self.rated else 0.0

    def is_positive(self, values: Floats) -> Flags:
        return values >= np.float32(self.positive)

    def strengths(self, values: Floats) -> Floats:
        """How much each value says for its item. Never negative, so that an empty cell says less than any."""
        if not self.rated:
            return np.asarray(np.log2(1 + np.maximum(values, 0), dtype=np.float32))
        low, high = (self.low, self.high) if self.low > 0 else (1, 5)
        if self.low <= 0:
            values = 1 + 4 * (values - self.low) / (self.high - self.low)
        unrated = np.isnan(values)  # with none, the ratings serve as they are, and are stored once
        return np.asarray(np.where(unrated, (low + high) / 2, values) if unrated.any() else values, np.float32)

    def value_of(self, rating: float | None, event: str | None = None, field: str = "history") -> float:
        """The value of one new event. With neither a rating nor a type, it counts as a liking."""
        if rating is not None and not (math.isfinite(rating) and abs(rating) < 1e15):
            raise SettingError(f"The rating {rating} is not a usable number.", field)
        if not self.rated:
            return (1.0 if rating is None or self.ignores_numbers else rating) * self._weight(event)
        if rating is None:
            weight = STRONG_EVENT if event is None else self._weight(event)
            return self.high if weight >= STRONG_EVENT else self.low if weight < 0 else math.nan
        if rating == self.unrated:
            return math.nan
        if not self.low <= np.float32(rating) <= self.high:
            scale = f"{self.low:g} to {self.high:g}"
            raise SettingError(f"The rating {rating:g} is outside this model's scale. Use {scale}.", field)
        return rating

    def value_of_logged(self, rating: float | None, event: str | None) -> float:
        """An event that was accepted under another model's scale still counts as seen."""
        try:
            return self.value_of(rating, event)
        except SettingError:
            return math.nan

    def _weight(self, event: str | None) -> float:
        name = plain_name(event or "")
        return self.event_weights.get(name, EVENT_WEIGHTS.get(name, 1.0))

    def __str__(self) -> str:
        if self.rated:
            unrated = "" if self.unrated is None else f"; {self.unrated:g} is taken as seen, not rated"
            return f"ratings from {self.low:g} to {self.high:g}; {self.positive:g} or more is positive{unrated}"
        least = "any amount above 0" if self.positive == ANY_AMOUNT else f"{self.positive:g} or more"
        if self.event_weights:
            weights = ", ".join(f"{name}={weight:g}" for name, weight in self.event_weights.items())
            return f"implicit, event types weighted {weights}; {least} is positive"
        if self.low == self.high:
            return "implicit, each event counts once and is positive"
        return f"implicit, counts up to {self.high:,g} on a log scale; {least} is positive"
