"""The metrics of several set-ups, pooled over splits and turned into rows with intervals."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from contextrec.metrics.estimates import Estimate, Metric, Resampled, resample
from contextrec.metrics.lists import Key

COLUMNS = ("model", "rerank", "setting", "segment", "slice", "versus", "metric", "value", "low", "high", "cases")
ERROR_METRICS = ("mae", "rmse")

# The kinds of control, as users read them.
NO_CONTEXT = "no context"
SHUFFLED = "shuffled context"
NO_REMOTES = "no remotes"


class Setup(NamedTuple):
    """The label of something that is measured: a model with a re-ranker and settings."""

    model: str
    rerank: str = "none"
    setting: str = ""
    control: str = ""
    """The kind of control that this is, if it is one."""
    controls: tuple["Setup", ...] = ()
    """The controls that this set-up is compared with. Each lacks one of its ingredients."""

    def control_of_kind(self, kind: str) -> "Setup | None":
        """Return this set-up's control of a kind, if it has one."""
        return next((setup for setup in self.controls if setup.control == kind), None)

    @property
    def differences(self) -> str | None:
        """How the set-up differs from the defaults: the `setting` column."""
        return ", ".join(text for text in (self.setting, self.control) if text) or None

    def __str__(self) -> str:
        name = self.model if self.rerank == "none" else f"{self.model} + {self.rerank}"
        return f"{name} ({self.differences})" if self.differences else name


class _Entry(NamedTuple):
    setup: Setup
    key: Key
    rival: Setup | None = None


class MetricTable:
    """Metrics by set-up and key. Add them all before asking for an estimate, since they are resampled once."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._metrics: dict[_Entry, Metric] = {}

    def add(self, setup: Setup, metrics: Iterable[tuple[Key, Metric]], rival: Setup | None = None) -> None:
        """Pool metrics with those of earlier splits.

        Args:
            setup: What was measured.
            metrics: The metrics with their keys.
            rival: Given if the metrics cover only the cases that this other set-up answers too.
        """
        for key, metric in metrics:
            entry = _Entry(setup, key, rival)
            earlier = self._metrics.get(entry)
            self._metrics[entry] = metric if earlier is None else earlier + metric

    @cached_property
    def _resampled(self) -> dict[_Entry, Resampled]:
        return dict(zip(self._metrics, resample(list(self._metrics.values()), self._seed), strict=True))

    @property
    def setups(self) -> list[Setup]:
        """The set-ups, in the order in which they were added."""
        return list(dict.fromkeys(entry.setup for entry in self._metrics))

    def keys(self, setup: Setup) -> list[Key]:
        """Return what was measured of a set-up."""
        return [entry.key for entry in self._metrics if entry.setup == setup and entry.rival is None]

    def estimate(self, setup: Setup, key: Key, versus: Setup | None = None) -> Estimate | None:
        """Return a metric, or its paired difference from that of `versus`. None if it was not measured."""
        resampled = self._resampled
        ours = resampled.get(_Entry(setup, key))
        if versus is None:
            return None if ours is None else ours.estimate()

        theirs = resampled.get(_Entry(versus, key))
        # Errors are comparable only on the cases that both answer.
        if key.name in ERROR_METRICS and _Entry(setup, key._replace(name="coverage"), versus) in resampled:
            ours = resampled.get(_Entry(setup, key, rival=versus))
            theirs = resampled.get(_Entry(versus, key, rival=setup))
        return None if ours is None or theirs is None else ours.estimate(theirs)

    def row(self, setup: Setup, key: Key, versus: Setup | None = None) -> list[tuple[Any, ...]]:
        """Return the estimate as a list of one row of `COLUMNS`, or of none if it was not measured."""
        estimate = self.estimate(setup, key, versus)
        if estimate is None:
            return []
        rival = None if versus is None else str(versus)
        labels = (setup.model, setup.rerank, setup.differences, key.segment, key.slice, rival, key.metric)
        return [(*labels, estimate.value, estimate.low, estimate.high, estimate.cases)]


def as_columns(rows: Sequence[tuple[Any, ...]], names: Sequence[str] = COLUMNS) -> dict[str, Sequence[Any]]:
    """Turn rows into columns by name."""
    return {name: [row[place] for row in rows] for place, name in enumerate(names)}


def interval(found: Estimate | None, *, signed: bool = False, scale: float = 1, digits: int = 4) -> str | None:
    """Return an estimate as text, such as `0.3912 (0.3850 to 0.3971)`."""
    if found is None:
        return None
    style = f"+.{digits}f" if signed else f".{digits}f"
    value = format(found.value * scale, style)
    if found.low is None or found.high is None:
        return value
    return f"{value} ({found.low * scale:{style}} to {found.high * scale:{style}})"
