"""What the number on an event means: a rating on a scale, or an amount of interest."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from contextrec.core.errors import SettingError
from contextrec.core.stored import stored
from contextrec.data.event_types import WEIGHTS, EventType, classify
from contextrec.kernels.jit import Flags, Floats, Ints

ANY_AMOUNT = 1e-9
"""The threshold at which every amount above 0 is positive."""
LARGEST_NUMBER = 1e15
DISLIKED_SHARE = 0.3  # of the rating scale, from its lower end
# A scale is read off the data, so its ends move a little between fits. Within this share of its span it is the same.
SAME_SCALE = 0.25


@stored("feedback")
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
        """Whether the values are ratings."""
        return self.kind == "ratings"

    @property
    def disliked(self) -> float:
        """The highest value that speaks against its item."""
        return self.low + DISLIKED_SHARE * (self.high - self.low) if self.rated else 0.0

    def is_positive(self, values: Floats) -> Flags:
        """Return which values are a liking."""
        return values >= np.float32(self.positive)

    def strengths(self, values: Floats) -> Floats:
        """Return how much each value says for its item. It is never negative, so that an empty cell says least."""
        if not self.rated:
            return np.asarray(np.log2(1 + np.maximum(values, 0), dtype=np.float32))
        low, high = self.low, self.high
        if low <= 0:  # move the scale to 1-5, so that a rating of 0 differs from an empty cell
            values = 1 + 4 * (values - low) / (high - low)
            low, high = 1, 5
        unrated = np.isnan(values)
        if unrated.any():  # otherwise the ratings serve as they are, and are stored once
            values = np.where(unrated, (low + high) / 2, values)
        return np.asarray(values, np.float32)

    @property
    def scale(self) -> str:
        """The scale in a word or three, as the live store keeps it: `counts`, or such as `1.0 to 5.0`."""
        return f"{self.low!r} to {self.high!r}" if self.rated else "counts"

    @classmethod
    def of_scale(cls, scale: str) -> "Feedback":
        """Return the feedback that has this `scale`."""
        if scale == "counts":
            return cls()
        low, _, high = scale.partition(" to ")
        return cls("ratings", float(low), float(high))

    def check(self, number: float | None, field: str) -> None:
        """Refuse a rating or an amount that this feedback cannot take.

        Raises:
            SettingError: The number is not finite, or lies outside the rating scale. The error names `field`.
        """
        if number is None:
            return
        if not (math.isfinite(number) and abs(number) < LARGEST_NUMBER):
            raise SettingError("The rating {number} is not a usable number.", field, code="bad_rating", number=number)
        if self.rated and number != self.unrated and not self.low <= np.float32(number) <= self.high:
            text = "The rating {number:g} is outside this model's scale. Use {low:g} to {high:g}."
            raise SettingError(text, field, code="rating_outside_scale", number=number, low=self.low, high=self.high)

    def classified(self, names: Sequence[str | None]) -> tuple[Ints, Floats]:
        """Return the `EventType` and the weight of each of these event names."""
        known = {name: classify(name or "", self.event_weights) for name in set(names)}
        types = np.array([known[name][0] for name in names], np.int8)
        return types, np.array([known[name][1] for name in names], np.float32)

    def values(self, numbers: Floats, weights: Floats | None = None, *, liked: Flags | bool = False) -> Floats:
        """Return the value of each event. Files, live events and a request's history all pass through here.

        Args:
            numbers: Each event's rating or amount, or NaN where it has none.
            weights: The weight of each event's type, if events have types.
            liked: For ratings, the events that count as a top rating if they have no number. Others with no
                number are only seen, unless their type speaks against the item.
        """
        missing = np.isnan(numbers)
        if not self.rated:
            amounts = np.where(missing | self.ignores_numbers, np.float32(1), numbers)
            if weights is not None:  # some shops give a return a negative quantity as well
                amounts = np.where(weights < 0, np.abs(amounts), amounts) * weights
            return np.asarray(amounts, np.float32)
        values = np.array(numbers, np.float32)
        if self.unrated is not None:
            values[values == np.float32(self.unrated)] = np.nan
        values[missing & liked] = self.high
        if weights is not None:
            values[missing & (weights < 0)] = self.low
        return values

    def live_values(
        self, numbers: Sequence[float | None], names: Sequence[str | None], scales: Sequence[str | None]
    ) -> tuple[Floats, Ints]:
        """Return the value and the `EventType` of events that a server accepted.

        Args:
            numbers: Each event's rating or amount.
            names: Each event's type, as it was sent.
            scales: The `scale` of the model that accepted each event. A number on another scale is converted.
        """
        types, weights = self.classified(names)
        given = np.array(numbers, np.float32)
        converted = given.copy()
        for scale in set(scales) - {None, self.scale}:
            rows = np.array([other == scale for other in scales]) & ~np.isnan(given)
            source = Feedback.of_scale(str(scale))
            if source.rated and self.rated:
                converted[rows] = self._rescaled(given[rows], source)
                continue
            # Between ratings and amounts, all that carries over is whether the event spoke against its item.
            converted[rows] = np.nan
            unrated = source.rated & (given < np.float32(source.low))
            against = rows & (given <= np.float32(source.disliked)) & ~unrated
            types[against] = EventType.DISLIKE
            weights[against] = WEIGHTS[EventType.DISLIKE]
        liked = (types == EventType.NONE) | (weights >= WEIGHTS[EventType.CART])
        values = self.values(converted, weights, liked=liked)
        if self.rated:
            values[(values < np.float32(self.low)) | (values > np.float32(self.high))] = np.nan
        return values, types

    def _rescaled(self, ratings: Floats, source: "Feedback") -> Floats:
        """Move ratings from the source's scale to this one. One outside its own scale, an "unrated" mark, stays so."""
        span, source_span = self.high - self.low, source.high - source.low
        shift = max(abs(source.low - self.low), abs(source.high - self.high))
        moved = ratings
        if shift > SAME_SCALE * max(span, source_span):
            moved = self.low + (ratings - source.low) * span / source_span
        on_scale = (ratings >= np.float32(source.low)) & (ratings <= np.float32(source.high))
        return np.where(on_scale, moved.clip(self.low, self.high), np.inf)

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
