"""Context keys and their values. A situation is one code for each key, with -1 where it is not known."""

import math
import re
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from contextrec.core.caching import cached_method
from contextrec.core.errors import SettingError
from contextrec.core.notes import some, unknown
from contextrec.core.stored import stored
from contextrec.data.feedback import plain_name
from contextrec.data.vocabulary import as_id
from contextrec.kernels.jit import Floats, Ints

MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "null", "nan", "\\n"})
AGE_BANDS = (18.0, 25.0, 35.0, 45.0, 50.0, 56.0)
_RANGE = re.compile(r"(\d+)\s*(?:(?:-|\u2013|to)\s*(\d+)|\+)")

Situation = tuple[int, ...]


def folded(value: object) -> str:
    """The form in which context and feature values are compared; empty if the value is missing."""
    text = "" if value is None else as_id(value).casefold()
    return "" if text in MISSING else text


@stored("context/key")
@dataclass(frozen=True)
class ContextKey:
    name: str
    values: list[str]
    edges: list[float] | None = None
    """For numbers in bins: where each bin after the first begins."""
    from_time: bool = False

    @classmethod
    def binned(cls, name: str, edges: Sequence[float], whole: bool) -> "ContextKey":
        ends = [f"-{edge - 1:.12g}" if whole else f" to {edge:.12g}" for edge in edges[1:]]
        later = [f"{start:.12g}{end}" for start, end in zip(edges, [*ends, "+"], strict=False)]
        return cls(name, [f"under {edges[0]:.12g}", *later] if edges else ["any"], list(edges))

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {folded(value): code for code, value in enumerate(self.values)}

    def code(self, value: object) -> int:
        """The code of a value, or of the bin or band (`35-44`) that a number falls in; else -1."""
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
            if (band := _RANGE.fullmatch(label)) and float(band[1]) <= number < float(band[2] or "inf") + 1:
                return code
        return -1


@dataclass(frozen=True)
class Measurement:
    """A numeric context column before binning: bins come from the training events alone."""

    name: str
    numbers: Floats
    bins: int | Sequence[float]

    def binned(self, codes: Ints, weights: Ints) -> tuple[ContextKey, Ints]:
        """The key, from how often each code occurs; and the bin of each code, with -1 last."""
        used = (codes >= 0) & (weights > 0)
        seen = self.numbers[codes[used]]
        edges = np.array([]) if isinstance(self.bins, int) else np.array(self.bins)
        if isinstance(self.bins, int) and used.any():
            shares = np.arange(1, self.bins) / self.bins
            cuts = np.quantile(seen, shares, weights=weights[used], method="inverted_cdf")
            if not (cuts > seen.min()).any():  # one value holds most events: part it from the rest
                cuts = np.unique(seen)[1:2]
            edges = np.unique(cuts[cuts > seen.min()])
        whole = bool((seen % 1 == 0).all() and (edges % 1 == 0).all())
        key = ContextKey.binned(self.name, edges.tolist(), whole)
        return key, np.append(np.searchsorted(edges, self.numbers, side="right"), -1)


@stored("context")
@dataclass(frozen=True)
class Context:
    keys: list[ContextKey]
    traits: Ints
    """Users x keys: what is always true of a user."""
    timezone: str = "UTC"

    @cached_property
    def _places(self) -> dict[str, int]:
        return {plain_name(key.name): place for place, key in enumerate(self.keys)}

    @property
    def timed(self) -> bool:
        return any(key.from_time for key in self.keys)

    def place(self, name: str) -> int:
        if plain_name(name) not in self._places:
            if not self.keys:
                raise SettingError(
                    f"Context {name!r} was given, but this data has no context. Name its columns with --context.",
                    "context",
                )
            names = [key.name for key in self.keys] + ["timestamp"] * self.timed
            raise SettingError(unknown("context key", name, names), "context")
        return self._places[plain_name(name)]

    def traits_of(self, user: int) -> Ints:
        """Return one row of codes with what is always true of a user. Nothing is known of the user -1."""
        return self.traits[user : user + 1] if user >= 0 else np.full((1, len(self.keys)), -1, np.int32)

    def codes(self, given: Mapping[str, object], notes: list[str]) -> dict[int, int]:
        """The code of each given value, by the place of its key. A missing value is as if not given."""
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

    def unseen(self, place: int, values: Sequence[object]) -> str:
        key = self.keys[place]
        return (
            f"The data has no {key.name} {some(repr(value) for value in values)}, so that is left out of the "
            f"context. Known values: {some(key.values, 12)}."
        )

    def named(self, situation: Sequence[int]) -> dict[str, str]:
        pairs = zip(self.keys, situation, strict=True)
        return {key.name: key.values[code] for key, code in pairs if code >= 0}
