"""The charts and tables of the report."""

from contextrec.evaluation.metric_table import Setup
from contextrec.evaluation.report.charts import (
    HOW_TO_READ,
    Axis,
    Badge,
    Difference,
    DifferenceChart,
    LineChart,
    Point,
    heights,
    outcome_of,
)
from contextrec.evaluation.report.page import Section
from contextrec.evaluation.report.tables import Cell, Table, estimate_cell
from contextrec.evaluation.studies.context_rules.experiment import Experiment
from contextrec.evaluation.studies.context_rules.paper import (
    CONFIDENCES,
    CUTOFFS,
    TABLE_1,
    as_printed,
    as_share,
    filtered,
    published,
    recall,
)
from contextrec.evaluation.studies.context_rules.tables import TABLE_1_TITLE, TABLE_2_TITLE

SEGMENTS = {"all": "All items", "tail": "The tail"}


def differences(experiment: Experiment) -> Section:
    """Return the chart of what the filter did for each model, beside what the paper says that it did."""
    percents = published()
    groups = {}
    for segment, heading in SEGMENTS.items():
        rows = []
        for model in TABLE_1:
            comparison = filtered(model, 0), recall(3, segment), Setup(model)
            if gain := experiment.table.estimate(*comparison):
                outcome = outcome_of(gain, words=("helped", "harmed"))
                text = f"{experiment.percent(*comparison)}; paper {percents[comparison]:+.1f}"
                rows.append(Difference(model, gain, text, outcome, published=as_share(percents[comparison])))
        groups[heading] = rows
    chart = DifferenceChart("Difference in recall@3 from the plain model, in points", groups, unit=100)
    text = f"{HOW_TO_READ} A diamond is the paper's difference."
    return Section("What the filter did", text, [chart])


def tables(experiment: Experiment) -> Section:
    """Return the paper's two tables beside ours."""
    text = "Each of our recalls stands over its 95% interval. Of each model's two versions, the better is marked."
    return Section("The paper's tables", text, [_table_1(experiment), _table_2(experiment)])


def _table_1(experiment: Experiment) -> Table:
    rows = []
    for model, versions in TABLE_1.items():
        setups = {"plain": Setup(model), "filter": filtered(model, 0)}
        for version, other in [("plain", "filter"), ("filter", "plain")]:
            row = [Cell(model if version == "plain" else f"{model} + filter")]
            for segment, paper in versions[version].items():
                key = recall(3, segment)
                lead = experiment.table.estimate(setups[version], key, setups[other])
                ours = experiment.table.estimate(setups[version], key)
                row.append(estimate_cell(ours, is_best=lead is not None and lead.value > 0, scale=100, digits=2))
                row.append(Cell(f"{paper:.2f}", is_best=paper > versions[other][segment]))
            rows.append(row)
    return Table(TABLE_1_TITLE, ["model", "all items", "paper, all", "tail", "paper, tail"], rows)


def _table_2(experiment: Experiment) -> Table:
    rows = []
    for rule in experiment.rules:
        badge = Badge("same", "good") if rule.matches() else Badge("differs", "neutral")
        shares = (rule.support, rule.paper_support, rule.confidence, rule.paper_confidence)
        heading = Cell(f"{rule.gender}: {rule.genre}", badge=badge)
        rows.append([heading, *(Cell(as_printed(share) or "") for share in shares)])
    return Table(TABLE_2_TITLE, ["gender and genre", "support", "paper's", "confidence", "paper's"], rows)


def curves(experiment: Experiment) -> Section:
    """Return the paper's Figure 2, with a panel for each model."""
    charts = []
    for model in TABLE_1:
        series = {"plain": _tail_curve(experiment, Setup(model))}
        for least in CONFIDENCES:
            series[f"filter at {least:.0%}"] = _tail_curve(experiment, filtered(model, least))
        y = Axis.covering([0, *heights(series.values())])
        charts.append(LineChart(model, series, "N", "tail recall@N, %", x=Axis.at(CUTOFFS), y=y, has_reference=True))
    text = (
        "The paper's Figure 2 has the filter above the plain model, at a least confidence of 0% and of 15%. "
        "Each panel has its own scale, and lines that would hide each other are drawn as one."
    )
    return Section("Recall on the tail", text, charts)


def _tail_curve(experiment: Experiment, setup: Setup) -> list[Point]:
    points: list[Point] = []
    for n in CUTOFFS:
        if estimate := experiment.table.estimate(setup, recall(n, "tail")):
            points.append((n, 100 * estimate.value))
    return points
