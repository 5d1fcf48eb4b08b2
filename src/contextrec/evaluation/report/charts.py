"""The charts of a report, with their geometry. `templates/blocks.html` draws them.

Positions are percentages of the plot and labels are plain text, so a chart fits any width and wraps long labels.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from contextrec.evaluation.verdict import MIN_USERS, direction
from contextrec.kernels.jit import Floats
from contextrec.metrics.estimates import Estimate

MAX_LINES = 6  # the style sheet has this many pairs of a colour and a dash, beside the grey of a reference
MOST_STEPS = 5  # between the ticks of an axis
LEAST_STEP = 0.0001  # a finer one would need more digits than an axis has room for
MARGIN = 0.03  # of an axis's range
SAME_LINE_WITHIN = 1.5  # percent of the plot's height, which is about a line's thickness
MIN_LABEL_GAP = 9.0  # percent of the plot; closer labels would overlap
LONGEST_COLUMN_LABEL = 24
STRONGEST_LIFT = 2.5  # and its inverse; beyond those the shade is full
HOW_TO_READ = "A dot is a difference, and its bar is the 95% interval. Where the bar crosses zero, it could be noise."

Tone = Literal["good", "bad", "neutral"]
Point = tuple[float, float]
TONES: dict[int, Tone] = {1: "good", 0: "neutral", -1: "bad"}


class Badge(NamedTuple):
    """An outcome in a word or two. Its tone gives it a colour and a sign."""

    text: str
    tone: Tone


class Axis(NamedTuple):
    """A range with its labelled ticks."""

    low: float
    high: float
    ticks: Mapping[float, str]

    @classmethod
    def covering(cls, values: Iterable[float], *, signed: bool = False) -> "Axis":
        """Return an axis with round ticks that holds every value but NaN."""
        known = [value for value in values if not math.isnan(value)]
        low, high = min(known, default=0.0), max(known, default=0.0)
        step = _round_step(max((high - low or abs(high) or 1) / MOST_STEPS, LEAST_STEP))
        first = math.floor(low / step)
        last = max(math.ceil(high / step), first + 1)
        digits = max(0, -math.floor(math.log10(step)))
        ticks = {}
        for multiple in range(first, last + 1):
            style = f"+,.{digits}f" if signed else f",.{digits}f"
            ticks[multiple * step] = format(multiple * step, style) if multiple else "0"
        return cls(first * step, last * step, ticks)

    @classmethod
    def at(cls, values: Sequence[int]) -> "Axis":
        """Return an axis with a tick at each of some rising values."""
        return cls(values[0], values[-1], {value: str(value) for value in values})

    def cut_to(self, low: float, high: float) -> "Axis":
        """Return the part of the axis that holds a range, with a small margin and the ticks that lie in it."""
        margin = MARGIN * (self.high - self.low)
        low, high = low - margin, high + margin
        return Axis(low, high, {tick: text for tick, text in self.ticks.items() if low <= tick <= high})

    def place(self, value: float) -> float:
        """Return how far along the axis a value lies, in percent."""
        return round(100 * (value - self.low) / (self.high - self.low), 2)


def _round_step(least: float) -> float:
    """The smallest of 1, 2, 5, 10, 20 and so on, or of their tenths, that is at least this large."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)


class Difference(NamedTuple):
    """A row of a chart of differences."""

    label: str
    estimate: Estimate
    text: str
    """The estimate as it is printed."""
    badge: Badge
    published: float | None = None


def outcome_of(difference: Estimate, *, better: int = 1, words: tuple[str, str] = ("better", "worse")) -> Badge:
    """Return the badge of a difference. `better` is the sign of an improvement."""
    sign = direction(difference) * better
    if sign:
        return Badge(words[0] if sign > 0 else words[1], TONES[sign])
    if difference.users < MIN_USERS:
        return Badge("too few users", "neutral")
    return Badge("no change" if difference.low == difference.high == 0 else "unclear", "neutral")


@dataclass(frozen=True)
class DifferenceChart:
    """Differences with their intervals, either side of zero, in groups by heading. A heading may be empty."""

    kind: ClassVar[str] = "differences"
    title: str
    groups: Mapping[str, Sequence[Difference]]
    unit: float = 1
    """What the axis multiplies by: 100 for points of percent."""

    @cached_property
    def axis(self) -> Axis:
        """The axis that all groups share."""
        values = [0.0]
        for rows in self.groups.values():
            for row in rows:
                ends = (row.estimate.value, row.estimate.low, row.estimate.high, row.published)
                values += [self.unit * end for end in ends if end is not None]
        return Axis.covering(values, signed=True).cut_to(min(values), max(values))

    def place(self, value: float) -> float:
        """Return how far along the axis a difference lies, in percent."""
        return self.axis.place(self.unit * value)


class Line(NamedTuple):
    """A line as it is drawn. It has several labels where their lines would hide each other."""

    labels: list[str]
    style: int
    points: list[Point]
    """From the top left corner, in percent."""


@dataclass(frozen=True)
class LineChart:
    """Up to `MAX_LINES` lines, each in a colour and a dash of its own. A point whose y is NaN is left out."""

    kind: ClassVar[str] = "lines"
    title: str
    series: Mapping[str, Sequence[Point]]
    x_label: str
    y_label: str
    x: Axis
    y: Axis
    filled: bool = False
    has_reference: bool = False
    """Whether the first line is the one that the others are read against. It is drawn in grey."""
    point_labels: Mapping[str, Point] = field(default_factory=dict)
    """The most important first, since one that would overlap an earlier one is left out."""

    def __post_init__(self) -> None:
        assert len(self.series) <= MAX_LINES

    @property
    def lines(self) -> list[Line]:
        """The lines to draw."""
        lines: list[Line] = []
        for style, (label, values) in enumerate(self.series.items(), start=0 if self.has_reference else 1):
            points = [self._placed(point) for point in values if not math.isnan(point[1])]
            twin = next((line for line in lines if _coincide(line.points, points)), None)
            if twin is not None:
                twin.labels.append(label)
            elif points:
                lines.append(Line([label], style, points))
        return lines

    @property
    def labels(self) -> dict[str, Point]:
        """The labels of points that have room, with their places."""
        placed: dict[str, Point] = {}
        for label, point in self.point_labels.items():
            place = self._placed(point)
            if all(math.dist(place, other) > MIN_LABEL_GAP for other in placed.values()):
                placed[label] = place
        return placed

    def _placed(self, point: Point) -> Point:
        return self.x.place(point[0]), round(100 - self.y.place(point[1]), 2)


def _coincide(first: Sequence[Point], second: Sequence[Point]) -> bool:
    return len(first) == len(second) and np.allclose(first, second, rtol=0, atol=SAME_LINE_WITHIN)


def heights(series: Iterable[Sequence[Point]]) -> list[float]:
    """Return the y of every point, for an axis that several lines or charts share."""
    return [y for points in series for _, y in points]


@dataclass(frozen=True)
class HeatMap:
    """A table of lifts, shaded either side of 1. NaN is blank."""

    kind: ClassVar[str] = "heat_map"
    title: str
    values: Floats
    rows: Sequence[str]
    columns: Sequence[str]

    @property
    def numbers_columns(self) -> bool:
        """Whether the labels are too long to head the columns, so that a key below lists them in full."""
        return any(len(label) > LONGEST_COLUMN_LABEL for label in self.columns)

    def text(self, value: float) -> str:
        """Return a value as its cell shows it."""
        if math.isnan(value):
            return ""
        return f"{value:.2f}" if value < 10 else f"{value:.0f}"

    def shade(self, value: float) -> float:
        """Return the strength of a cell's colour, from -1 to 1. Below 0 it is the colour of a lift under 1."""
        limited = min(max(value, 1 / STRONGEST_LIFT), STRONGEST_LIFT)
        return math.log(limited, STRONGEST_LIFT)
