"""Context keys and their values. A situation is one code for each key, with -1 where it is not known."""

import math
import re
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from contextrec.core.caching import cached_method
from contextrec.core.errors import SettingError
from contextrec.core.notes import Note, some, unknown
from contextrec.core.stored import stored
from contextrec.data.names import plain_name
from contextrec.data.vocabulary import as_id
from contextrec.kernels.jit import Floats, Ints

MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "null", "nan", "\\n"})
AGE_BANDS = (18.0, 25.0, 35.0, 45.0, 50.0, 56.0)
_RANGE = re.compile(r"(\d+)\s*(?:(?:-|\u2013|to)\s*(\d+)|\+)")

Situation = tuple[int, ...]


def folded(value: object) -> str:
    """Return the form in which context and feature values are compared. It is empty for a missing value."""
    text = "" if value is None else as_id(value).casefold()
    return "" if text in MISSING else text


@stored("context/key")
@dataclass(frozen=True)
class ContextKey:
    """One dimension of the context, such as `companion`. A value's code is its position in `values`."""

    name: str
    values: list[str]
    edges: list[float] | None = None
    """For numbers in bins: where each bin after the first begins."""
    from_time: bool = False

    @classmethod
    def binned(cls, name: str, edges: Sequence[float], *, whole: bool) -> "ContextKey":
        """Return a key with a bin on each side of every edge. Bins of `whole` numbers have labels such as `18-24`."""
        if not edges:
            return cls(name, ["any"], [])
        labels = [f"under {edges[0]:.12g}"]
        for start, stop in pairwise(edges):
            labels.append(f"{start:.12g}-{stop - 1:.12g}" if whole else f"{start:.12g} to {stop:.12g}")
        labels.append(f"{edges[-1]:.12g}+")
        return cls(name, labels, list(edges))

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {folded(value): code for code, value in enumerate(self.values)}

    def code(self, value: object) -> int:
        """Return the code of a value, or of the bin or band (`35-44`) that a number falls in, or else -1."""
        text = folded(value)
        if text in self._codes:
            return self._codes[text]
        try:
            number = float(text.replace(",", "."))
        except ValueError:
            return -1
        if self.edges is not None:
            return bisect_right(self.edges, number) if math.isfinite(number) else -1
        for code, label in enumerate(self.values):
            band = _RANGE.fullmatch(label)
            if band and float(band[1]) <= number < float(band[2] or "inf") + 1:
                return code
        return -1


@dataclass(frozen=True)
class Measurement:
    """A numeric context column before binning: bins come from the training events alone."""

    name: str
    numbers: Floats
    bins: int | Sequence[float]

    def binned(self, codes: Ints, weights: Ints) -> tuple[ContextKey, Ints]:
        """Put the numbers into bins.

        Args:
            codes: The position in `numbers` of each situation's value, or -1.
            weights: The number of events in each situation.

        Returns:
            The key, and the bin of each code. That array ends in -1, so that the code -1 finds no bin.
        """
        used = (codes >= 0) & (weights > 0)
        seen = self.numbers[codes[used]]
        edges = _quantile_edges(seen, weights[used], self.bins) if isinstance(self.bins, int) else np.array(self.bins)
        whole = bool((seen % 1 == 0).all() and (edges % 1 == 0).all())
        key = ContextKey.binned(self.name, edges.tolist(), whole=whole)
        return key, np.append(np.searchsorted(edges, self.numbers, side="right"), -1)


def _quantile_edges(numbers: Floats, weights: Ints, bins: int) -> Floats:
    if not len(numbers):
        return np.array([])
    cuts = np.quantile(numbers, np.arange(1, bins) / bins, weights=weights, method="inverted_cdf")
    if not (cuts > numbers.min()).any():  # one value holds most events, so it gets a bin of its own
        cuts = np.unique(numbers)[1:2]
    return np.unique(cuts[cuts > numbers.min()])


@stored("context")
@dataclass(frozen=True)
class Context:
    """A data set's context keys, with its users' traits and the time zone of the keys that follow from the time."""

    keys: list[ContextKey]
    traits: Ints
    """Users x keys: what is always true of a user."""
    timezone: str = "UTC"

    @cached_property
    def _places(self) -> dict[str, int]:
        return {plain_name(key.name): place for place, key in enumerate(self.keys)}

    @property
    def timed(self) -> bool:
        """Whether any key follows from the event's time, as the weekday does."""
        return any(key.from_time for key in self.keys)

    def place(self, name: str) -> int:
        """Return the position of the key with this name.

        Raises:
            SettingError: There is no such key.
        """
        if plain_name(name) in self._places:
            return self._places[plain_name(name)]
        if not self.keys:
            text = "Context {name!r} was given, but this data has no context. Name its columns with {--context}."
            raise SettingError(text, "context", code="no_context", name=name)
        names = [key.name for key in self.keys]
        if self.timed:
            names.append("timestamp")
        raise SettingError(unknown("context key", name, names), "context")

    def traits_of(self, user: int) -> Ints:
        """Return one row of codes with what is always true of a user. Nothing is known of the user -1."""
        return self.traits[user : user + 1] if user >= 0 else np.full((1, len(self.keys)), -1, np.int32)

    def codes(self, given: Mapping[str, object], notes: list[Note]) -> dict[int, int]:
        """Return the code of each given value, by the position of its key.

        Args:
            given: Values by key. A missing value is as if it were not given.
            notes: Gets a note for each value that the data lacks, whose code is -1.

        Raises:
            SettingError: A key is unknown.
        """
        codes = {}
        for name, value in given.items():
            place, code = self._coded(name, None if value is None else str(value))
            if code is not None:
                codes[place] = code
                if code < 0:
                    notes.append(self.unseen(place, [value]))
        return codes

    @cached_property
    def _coded(self) -> Callable[[str, str | None], tuple[int, int | None]]:
        return cached_method(self._code_of, size=4096)

    def _code_of(self, name: str, value: str | None) -> tuple[int, int | None]:
        place = self.place(name)
        return place, self.keys[place].code(value) if folded(value) else None

    def unseen(self, place: int, values: Sequence[object]) -> Note:
        """Return the note that says that the data has none of these values of the key at `place`."""
        key = self.keys[place]
        return Note(
            "unknown_context_value",
            "The data has no {key} {values}, so that is left out of the context. Known values: {known}.",
            key=key.name,
            values=some(repr(value) for value in values),
            known=some(key.values, most=12),
        )

    def named(self, situation: Sequence[int]) -> dict[str, str]:
        """Return the values that are known in a situation, by key."""
        pairs = zip(self.keys, situation, strict=True)
        return {key.name: key.values[code] for key, code in pairs if code >= 0}
