"""The charts and tables of the report."""

from collections.abc import Sequence

import numpy as np

from contextrec.evaluation.report.charts import (
    HOW_TO_READ,
    Axis,
    Difference,
    DifferenceChart,
    LineChart,
    Point,
    heights,
    outcome_of,
)
from contextrec.evaluation.report.page import Section
from contextrec.evaluation.report.tables import Cell, Table, marked_cells
from contextrec.evaluation.studies.cross_domain.experiment import Experiment
from contextrec.evaluation.studies.cross_domain.slides import BINS, GENRES, LONG, LOWER, MODELS, PUBLISHED, SHORT
from contextrec.evaluation.verdict import difference_text

REFERENCE = "centralized"
CHARTS = {
    "Slide 31: local and distributed prediction": ("centralized", "local", "prediction"),
    "Slide 32: peer identification": ("centralized", "peers"),
    "Slide 33: neighbourhood formation": (
        "centralized",
        "neighborhood, uniform",
        "neighborhood, content",
        "neighborhood, ratings",
    ),
    "Past the slides": ("centralized, Pearson", "auto, no remotes", "auto"),
}
COVERAGE_CHART = ("centralized", "local", "peers", "neighborhood, ratings", "auto")
BIN_AXIS = Axis(0, len(BINS) - 1, {place: BINS[place] for place in (0, 4, 8, len(BINS) - 1)})
BIN_LABEL = "share of the genre that the user has rated"


def differences(experiment: Experiment) -> Section:
    """Return the chart of every method's error against that of the slides' reference."""
    groups = {}
    for heading, label in {"All cases": None, "Under 6% of the genre rated": SHORT}.items():
        rows = []
        for name in MODELS:
            difference = experiment.estimate(name, "mae", label, rival=REFERENCE)
            if name != REFERENCE and difference is not None:
                rows.append(
                    Difference(name, difference, difference_text(difference), outcome_of(difference, better=LOWER))
                )
        groups[heading] = rows
    text = f"{HOW_TO_READ} Left of zero is a smaller error."
    return Section("Against centralized", text, [DifferenceChart(f"Difference in MAE from {REFERENCE}", groups)])


def results(experiment: Experiment) -> Section:
    """Return each method's error, coverage and traffic."""
    columns = {"method": [Cell(name) for name in MODELS]}
    for heading, label in {"MAE": None, f"MAE, {SHORT} rated": SHORT, f"MAE, {LONG}": LONG}.items():
        columns[heading] = marked_cells([experiment.estimate(name, "mae", label) for name in MODELS], better=LOWER)
    columns["coverage"] = marked_cells([experiment.estimate(name, "coverage") for name in MODELS])
    columns["bytes a user"] = [Cell(f"{experiment.bytes_per_user[name]:,.0f}") for name in MODELS]
    rows = list(zip(*columns.values(), strict=True))
    table = Table("MAE on the cases that every method answers", list(columns), rows)
    return Section("Results", "Each value stands over its 95% interval. The best of each metric is marked.", [table])


def curves(experiment: Experiment) -> Section:
    """Return the slides' charts, drawn from our results."""
    errors = Axis.covering(heights(_series(experiment, list(MODELS), "mae").values()))
    charts = []
    for title, names in CHARTS.items():
        series = _series(experiment, names, "mae")
        charts.append(LineChart(title, series, BIN_LABEL, "MAE", x=BIN_AXIS, y=errors, has_reference=True))
    series = _series(experiment, COVERAGE_CHART, "coverage")
    shares = Axis.covering(heights(series.values()))
    title = "Slide 34: the cases that are answered"
    charts.append(LineChart(title, series, BIN_LABEL, "coverage", x=BIN_AXIS, y=shares, has_reference=True))
    return Section("By length of history", "Lines that would hide each other are drawn as one.", charts)


def _series(experiment: Experiment, names: Sequence[str], metric: str) -> dict[str, list[Point]]:
    series: dict[str, list[Point]] = {}
    for name in names:
        values = [experiment.value(name, metric, label) for label in BINS]
        series[name] = [(place, np.nan if value is None else value) for place, value in enumerate(values)]
    return series


def correlations(experiment: Experiment) -> Section:
    """Return how alike the genres are, beside the slides' figures."""
    tables = []
    for kind in PUBLISHED:
        cells = {}
        for pair in experiment.correlations(kind):
            cells[pair.first, pair.second] = Cell(f"{pair.ours:.3f}", f"{pair.published:.3f}")
        rows = [[Cell(first), *(cells.get((first, second), Cell()) for second in GENRES)] for first in GENRES]
        title = f"By {kind}: between genres, ours agree with the slides' at r = {experiment.agreement(kind):.2f}"
        tables.append(Table(title, ["genre", *GENRES], rows))
    return Section("Correlations of genres", "Each of ours stands over that of slide 29 or 30.", tables)
