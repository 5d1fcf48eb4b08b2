"""The outcome of an evaluation or a study: all rows, a few tables to read, and the verdict."""

import html
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from typing import Any

import polars as pl

from contextrec.core.notes import Note, Option
from contextrec.core.rows import Rows, printable
from contextrec.evaluation.measurements import Measurements
from contextrec.evaluation.metric_table import NO_CONTEXT, SHUFFLED, MetricTable, Setup, as_columns, interval
from contextrec.evaluation.verdict import verdict
from contextrec.metrics.lists import Key

USUAL_CUTOFF = 10
PAPER_CUTOFF = 3


class Findings(Rows):
    """Rows of every metric. Printed, it shows the notes, the summary and the verdict.

    Attributes:
        summary: A few tables to read, by title.
        verdict: What the metrics show, as one text. Its `fields["lines"]` has each line as a note of its own.
    """

    def __init__(
        self, columns: Mapping[str, Sequence[Any]], notes: Sequence[Note], summary: dict[str, Rows], verdict: list[Note]
    ) -> None:
        super().__init__(columns, notes)
        self.summary = summary
        self.verdict = joined("verdict", verdict)

    def __repr__(self) -> str:
        tables = [f"{printable(title)}\n{rows!r}" for title, rows in self.summary.items()]
        return "\n\n".join([printable("\n".join(self.notes)), *tables, printable(self.verdict)])

    def _repr_html_(self) -> str:
        tables = "".join(f"<h4>{html.escape(title)}</h4>{rows._repr_html_()}" for title, rows in self.summary.items())
        return _paragraphs(self.verdict.split("\n")) + tables + _paragraphs(self.notes)


class Evaluation(Findings):
    """What `evaluate` returns: `Findings`, with each user's own metrics too."""

    def __init__(self, measurements: Measurements, notes: Sequence[Note], *, has_context: bool) -> None:
        table = measurements.table
        main = main_key(measurements)
        novelty = measurements.options.novelty
        rows = []
        for setup, rival in _comparisons(table.setups):
            for key in table.keys(setup):
                rows += table.row(setup, key, rival)
        summary = _summary(measurements, main)
        lines = verdict(table, main, measurements.baselines, has_context=has_context, novelty=novelty)
        super().__init__(as_columns(rows), _with_fits_apart(notes, novelty), summary, lines)
        self._per_query = measurements.per_query

    def per_user(self) -> pl.DataFrame:
        """Return each user's own metrics under each set-up, averaged over their contexts and the splits."""
        return pl.concat(self._per_query).group_by("model", "rerank", "setting", "user", maintain_order=True).mean()


def joined(code: str, lines: Sequence[Note]) -> Note:
    """Return several notes as one, with a line for each."""
    parts: list[str | Option] = []
    for line in lines:
        if parts:
            parts.append("\n")
        parts += Note(code, "{line}", line=line).parts
    return Note.of_parts(code, {"lines": tuple(lines)}, parts)


def _paragraphs(lines: Iterable[str]) -> str:
    return "".join(f"<p>{html.escape(line)}</p>" for line in lines)


def is_from_a_fit(note: Note) -> bool:
    """Return whether a note of an evaluation is one that the fit of a set-up made."""
    return "setup" in note.fields


def _with_fits_apart(notes: Sequence[Note], novelty: float | None) -> list[Note]:
    """The fits' notes come last and are labelled, since they quote gains that could be taken for results."""
    own = [note for note in notes if not is_from_a_fit(note)]
    of_fits = [note for note in notes if is_from_a_fit(note)]
    if novelty is not None:
        of_fits = [note for note in of_fits if note.code != "novelty_default"]  # the defaults were not used
    if not of_fits:
        return own
    text = (
        "The fits' own notes follow. Their figures come from tuning inside the training side, so they are not "
        "results, and may differ from the verdict's."
    )
    return [*own, Note("fit_notes", text), *(note.within("Fit of {note}") for note in of_fits)]


def main_key(measurements: Measurements) -> Key:
    """Return the metric that the summary and the verdict go by."""
    table, at = measurements.table, measurements.options.at
    as_in_paper = measurements.protocol.kind.as_in_paper
    usual = PAPER_CUTOFF if as_in_paper else USUAL_CUTOFF
    cutoff = usual if usual in at else max(at)
    recall = Key("recall", at=cutoff)
    # Given lists lack the paper's recall.
    if as_in_paper and all(recall in table.keys(setup) for setup in table.setups):
        return recall
    return Key("ndcg", at=cutoff)


def _comparisons(setups: list[Setup]) -> list[tuple[Setup, Setup | None]]:
    """Every set-up alone, every pair that has no control in it, and each set-up against its own controls."""
    comparisons: list[tuple[Setup, Setup | None]] = [(setup, None) for setup in setups]
    context_controls = {(setup.control_of_kind(NO_CONTEXT), setup.control_of_kind(SHUFFLED)) for setup in setups}
    for first, second in combinations(setups, 2):
        if second in first.controls or not (first.control or second.control):
            comparisons.append((first, second))
        elif (first, second) in context_controls:
            comparisons.append((second, first))  # what shuffled context gains over none
    return comparisons


def side_keys(measurements: Measurements, main: Key) -> list[Key]:
    """Return the other metrics that a summary shows."""
    keys = [
        main._replace(name="ndcg"),
        *(Key("recall", at=n) for n in measurements.options.at),
        Key("mrr" if measurements.protocol.scenario.name == "next" else "hit_rate", at=main.at),
        Key("tail_share", at=main.at),
        Key("mae"),
    ]
    measured = _measured(measurements.table)
    return [key for key in keys if key in measured and key != main]


def slices_of(table: MetricTable) -> list[str]:
    """Return the context values that were measured apart."""
    return list(dict.fromkeys(key.slice for key in _measured(table) if key.slice))


def _measured(table: MetricTable) -> dict[Key, None]:
    return dict.fromkeys(key for setup in table.setups for key in table.keys(setup))


def _summary(measurements: Measurements, main: Key) -> dict[str, Rows]:
    table = measurements.table
    setups = table.setups
    labels = [str(setup) for setup in setups]

    def intervals(key: Key) -> list[str | None]:
        return [interval(table.estimate(setup, key)) for setup in setups]

    overall: dict[str, Sequence[Any]] = {"set-up": labels, main.metric: intervals(main)}
    for key in side_keys(measurements, main):
        estimates = [table.estimate(setup, key) for setup in setups]
        overall[key.metric] = [None if estimate is None else f"{estimate.value:.4f}" for estimate in estimates]

    by_segment = {}
    for key in _measured(table):
        if key.metric == main.metric and key.segment != "all":
            by_segment[key.segment] = intervals(key)
    tables = {
        "All cases, with 95% intervals": Rows(overall),
        f"{main.metric} by segment": Rows({"set-up": labels, **by_segment}),
    }
    if slices := slices_of(table):
        # A table for each set-up fits a terminal, however many there are.
        for setup in setups:
            if not setup.control:
                tables[f"{main.metric} by context, for {setup}"] = _by_context(table, setup, main, slices)
    return tables


def _by_context(table: MetricTable, setup: Setup, main: Key, slices: Sequence[str]) -> Rows:
    """One set-up in each context, beside its control with no context if it has one."""
    columns: dict[str, Sequence[Any]] = {"context": slices}
    for shown in (setup, setup.control_of_kind(NO_CONTEXT)):
        if shown in table.setups:
            columns[str(shown)] = [interval(table.estimate(shown, main._replace(slice=name))) for name in slices]
    return Rows(columns)
