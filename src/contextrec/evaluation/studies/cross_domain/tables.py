"""The results as rows, and as the tables that a terminal shows."""

from collections.abc import Iterator, Sequence
from typing import Any

from contextrec.core.rows import Rows
from contextrec.evaluation.metric_table import COLUMNS, Setup, as_columns, interval
from contextrec.evaluation.studies.cross_domain.experiment import Experiment
from contextrec.evaluation.studies.cross_domain.slides import GENRES, PUBLISHED, SETUPS, SHORT
from contextrec.metrics.lists import Key

RESULT_COLUMNS = (*COLUMNS, "published")


def all_columns(experiment: Experiment) -> dict[str, Sequence[Any]]:
    """Return every metric and correlation, with the published value where there is one."""
    return as_columns([*_metric_rows(experiment), *_correlation_rows(experiment)], RESULT_COLUMNS)


def summary(experiment: Experiment) -> dict[str, Rows]:
    """Return the main tables, by title."""
    overview: dict[str, Sequence[Any]] = {
        "method": list(SETUPS),
        "MAE": [interval(experiment.table.estimate(setup, Key("mae"))) for setup in SETUPS.values()],
        f"MAE, {SHORT} rated": [experiment.value(name, "mae", SHORT) for name in SETUPS],
        "coverage": [experiment.value(name, "coverage") for name in SETUPS],
        "bytes a user": [round(experiment.bytes_per_user[name]) for name in SETUPS],
    }
    tables = {"MAE on the cases that every method answers": Rows(overview)}
    for kind in PUBLISHED:
        texts = {}
        for pair in experiment.correlations(kind):
            texts[pair.first, pair.second] = f"{pair.ours:.3f} ({pair.published:.3f})"
        columns: dict[str, Sequence[Any]] = {"genre": GENRES}
        for second in GENRES:
            columns[second] = [texts.get((first, second)) for first in GENRES]
        tables[f"Correlations by {kind}: ours (the slides')"] = Rows(columns)
    return tables


def _metric_rows(experiment: Experiment) -> Iterator[tuple[Any, ...]]:
    for name, setup in SETUPS.items():
        keys = experiment.table.keys(setup)
        wanted: list[tuple[Key, Setup | None]] = [(key, None) for key in keys]
        rivals = ("centralized, Pearson", "auto, no remotes") if name == "auto" else ("centralized", "local")
        for rival in rivals:
            if rival != name:
                wanted += [(key, SETUPS[rival]) for key in keys if key.metric == "mae"]
        for key, versus in wanted:
            for row in experiment.table.row(setup, key, versus):
                yield (*row, None)  # the slides publish these only as charts
        yield _row(
            model=setup.model,
            rerank=setup.rerank,
            setting=name,
            metric="bytes_per_user",
            value=experiment.bytes_per_user[name],
        )


def _correlation_rows(experiment: Experiment) -> Iterator[tuple[Any, ...]]:
    for kind in PUBLISHED:
        for pair in experiment.correlations(kind):
            yield _row(
                model="correlation",
                rerank="none",
                setting=kind,
                slice=f"{pair.first} / {pair.second}",
                metric="correlation",
                value=pair.ours,
                published=pair.published,
            )


def _row(**values: Any) -> tuple[Any, ...]:
    """A row of the results that is no estimate. The columns that are not named stay empty."""
    values["segment"] = "all"
    return tuple(values.get(column) for column in RESULT_COLUMNS)
