"""Figures of several set-ups, added up over splits and turned into rows with intervals."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from contextrec.metrics.estimates import Estimate, Metric, Resampled, resample
from contextrec.metrics.lists import Key

COLUMNS = ("model", "rerank", "setting", "segment", "slice", "versus", "metric", "value", "low", "high", "cases")


class Setup(NamedTuple):
    model: str
    rerank: str = "none"
    setting: str = ""
    control: str = ""

    @property
    def differences(self) -> str | None:
        return ", ".join(filter(None, self[2:])) or None

    def __str__(self) -> str:
        name = self.model if self.rerank == "none" else f"{self.model} + {self.rerank}"
        return f"{name} ({self.differences})" if self.differences else name


class Entry(NamedTuple):
    setup: Setup
    key: Key
    rival: Setup | None = None
    """Set where the figure covers only the cases that the rival answers too."""


class MetricTable:
    """Add all figures first, then ask."""

    def __init__(self, seed: int) -> None:
        self._seed, self._figures = seed, dict[Entry, Metric]()

    def add(self, setup: Setup, figures: Iterable[tuple[Key, Metric]], rival: Setup | None = None) -> None:
        for key, figure in figures:
            entry = Entry(setup, key, rival)
            self._figures[entry] = self._figures[entry] + figure if entry in self._figures else figure

    @cached_property
    def _resampled(self) -> dict[Entry, Resampled]:
        return dict(zip(self._figures, resample(list(self._figures.values()), self._seed), strict=True))

    @property
    def setups(self) -> list[Setup]:
        return list(dict.fromkeys(entry.setup for entry in self._figures))

    def keys(self, setup: Setup) -> list[Key]:
        return [entry.key for entry in self._figures if entry.setup == setup and entry.rival is None]

    def estimate(self, setup: Setup, key: Key, versus: Setup | None = None) -> Estimate | None:
        """A figure, or its paired difference from that of `versus`. None if it was not measured."""
        found = self._resampled
        if versus is None:
            return found[Entry(setup, key)].estimate() if Entry(setup, key) in found else None
        # Errors are comparable only on the cases that both answer.
        common = key.metric in ("mae", "rmse") and Entry(setup, key._replace(metric="coverage"), versus) in found
        ours = Entry(setup, key, versus if common else None)
        theirs = Entry(versus, key, setup if common else None)
        return found[ours].estimate(found[theirs]) if ours in found and theirs in found else None

    def row(self, setup: Setup, key: Key, versus: Setup | None = None) -> list[tuple[Any, ...]]:
        """The figure as one row of `COLUMNS`, or as none."""
        if (found := self.estimate(setup, key, versus)) is None:
            return []
        return [
            (
                setup.model,
                setup.rerank,
                setup.differences,
                key.segment,
                key.slice,
                versus and str(versus),
                key.metric,
                *found[:4],
            )
        ]


def as_columns(rows: Sequence[tuple[Any, ...]], names: Sequence[str] = COLUMNS) -> dict[str, Sequence[Any]]:
    return {name: [row[place] for row in rows] for place, name in enumerate(names)}


def interval(found: Estimate | None, signed: bool = False, scale: float = 1, digits: int = 4) -> str | None:
    """Such as `0.3912 (0.3850 to 0.3971)`."""
    if found is None:
        return None
    value, low, high = (None if part is None else f"{part * scale:{'+' * signed}.{digits}f}" for part in found[:3])
    return value if low is None else f"{value} ({low} to {high})"
