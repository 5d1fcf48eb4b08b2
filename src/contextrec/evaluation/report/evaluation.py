"""The report of `evaluate`."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import PurePath

from contextrec.core.notes import Note, counted, some
from contextrec.data.dataset import Dataset
from contextrec.data.pooling import credible
from contextrec.data.recency import EARLIEST_DATE
from contextrec.evaluation.measurements import Measurements
from contextrec.evaluation.metric_table import NO_CONTEXT, NO_REMOTES
from contextrec.evaluation.report import illustrations
from contextrec.evaluation.report.charts import TONES
from contextrec.evaluation.report.comparisons import Comparisons
from contextrec.evaluation.report.page import Report, Section, Statement, Statements, write_page
from contextrec.evaluation.report.terms import CONTEXT_RS, DISTRIBUTED_CF, SAMPLED_RECALL
from contextrec.evaluation.result import Evaluation, is_from_a_fit
from contextrec.evaluation.scenarios import RULES
from contextrec.io.files import StrPath

MOST_NAMED = 8
# By scenario: the report's title, and what a list was asked to do.
QUESTIONS = {
    "home": ("Home lists", "Find the held-out items that a user liked, from their history and context."),
    "next": ("Next-item lists", "Find what a user did next, from all that they did before."),
    "cart": ("Cart lists", "Find the rest of an order, from up to three of its items."),
    "again": ("Buy-again lists", "Find which of their own items a user came back to."),
    "trending": ("Trending lists", "Find the held-out items that users liked, from what is rising."),
}
# The notes that the top of the page shows, by code. Method has the others.
CAUTIONS = ("novelty_given", "too_few_users", "future_leaks", "lists_need_same_split")
IN_FACTS = ("split", "tested")
IN_TERMS = ("baseline",)


def write_report(
    path: StrPath, data: Dataset, measurements: Measurements, result: Evaluation, *, tune: bool | None, seed: int
) -> None:
    """Write the report of an evaluation that was measured `for_report`, with this `tune` and `seed`."""
    comparisons = Comparisons(measurements)
    protocol = measurements.protocol
    lines = result.verdict.fields["lines"]
    subject, question = QUESTIONS[protocol.scenario.name]
    file_name = _file_name(data)
    facts = {
        "Task": question,
        "Compared": _compared(measurements, comparisons),
        "Data": _data_fact(data),
        "Settings": _settings(measurements, comparisons, tune=tune, seed=seed),
        "Split": _text_of(result.notes, "split").removeprefix("Split: "),
        "Cases": _text_of(result.notes, "tested"),
    }
    own_terms = {setup.model: f"The baseline that ranks by {RULES[setup.model]}." for setup in measurements.baselines}
    report = Report(
        kind="Evaluation",
        title=f"{subject} on {file_name}" if file_name else subject,
        facts=facts,
        cautions=[note for note in [*lines, *result.notes] if note.code in CAUTIONS],
        headline=comparisons.headline(),
        tiles=comparisons.tiles(),
        sections=[
            comparisons.against_baseline(),
            comparisons.effects(NO_CONTEXT),
            comparisons.effects(NO_REMOTES),
            _verdict(lines),
            comparisons.tables(),
            *_illustrations(data, measurements, comparisons),
            _method(result.notes),
        ],
        sources=_sources(measurements),
        own_terms=own_terms | SAMPLED_RECALL if protocol.kind.as_in_paper else own_terms,
    )
    write_page(path, report)


def _text_of(notes: Sequence[Note], code: str) -> str:
    return " ".join(note.for_command_line() for note in notes if note.code == code)


def _file_name(data: Dataset) -> str | None:
    """The events file and its folder. The rest of a path, or a database's address, is not for passing around."""
    tables = [note.fields["table"] for note in data.notes if note.code == "columns"]
    if not tables or "://" in tables[0]:
        return None
    path = PurePath(tables[0])
    return "/".join(path.relative_to(path.anchor).parts[-2:]) if path.suffix else None


def _data_fact(data: Dataset) -> str:
    return f"{data!r}.{_period(data)} {_text_of(data.notes, 'feedback')}"


def _period(data: Dataset) -> str:
    """The first and the last day, if there are any. Sequence numbers and mistyped years do not count."""
    if data.time is None:
        return ""
    times = data.time[credible(data.time) > EARLIEST_DATE]
    if not len(times):
        return ""
    first, last = (datetime.fromtimestamp(time / 1000, UTC) for time in (times.min(), times.max()))
    return f" From {first:%Y-%m-%d} to {last:%Y-%m-%d}."


def _compared(measurements: Measurements, comparisons: Comparisons) -> str:
    setups = [setup for setup in measurements.table.setups if setup in comparisons.candidates]
    baselines = measurements.baselines
    return (
        f"{counted(len(setups), 'set-up')}: {some(setups, MOST_NAMED)}. "
        f"{counted(len(baselines), 'baseline')}: {some(baselines, MOST_NAMED)}."
    )


def _settings(measurements: Measurements, comparisons: Comparisons, *, tune: bool | None, seed: int) -> str:
    novelty = measurements.options.novelty
    settings = [f"Judged by {comparisons.key.metric}"]
    settings.append("each model's default novelty" if novelty is None else f"novelty {novelty:g}")
    if tune is not None:
        settings.append("tuning on" if tune else "tuning off")
    if measurements.protocol.scenario.include_seen:
        settings.append("items that a user already has count")
    return "; ".join([*settings, f"seed {seed}."])


def _verdict(lines: Sequence[Note]) -> Section:
    statements = [Statement(line.for_command_line(), tone=TONES[line.fields.get("sign", 0)]) for line in lines]
    return Section("Verdict", "", [Statements("", statements)])


def _illustrations(data: Dataset, measurements: Measurements, comparisons: Comparisons) -> list[Section]:
    example, novelty = measurements.example, measurements.options.novelty
    first = measurements.table.setups[0]
    sections = [
        illustrations.recall_curves(measurements.curves, comparisons.candidates, comparisons.baseline),
        illustrations.novelty_and_popularity(data, example, first, novelty),
        illustrations.lift_map(data),
    ]
    if example is not None:  # there is none where only another tool's lists were measured
        sections.append(illustrations.example_lists(example, first, measurements.protocol.scenario, novelty))
    return sections


def _method(notes: Sequence[Note]) -> Section:
    remaining = [note for note in notes if note.code not in (*CAUTIONS, *IN_FACTS, *IN_TERMS)]
    of_fits = [note for note in remaining if is_from_a_fit(note) or note.code == "fit_notes"]
    own = [note for note in remaining if note not in of_fits]
    lists = {"The evaluation": own, "Tuning, on training data only": of_fits}
    return Section("Method", "", [Statements.of(title, chosen) for title, chosen in lists.items() if chosen])


def _sources(measurements: Measurements) -> list[str]:
    """The papers whose methods were measured."""
    setups = measurements.table.setups
    sources = []
    if measurements.protocol.kind.as_in_paper or any(setup.rerank == "filter" for setup in setups):
        sources.append(CONTEXT_RS)
    if any(setup.model == "cross-domain" for setup in setups):
        sources.append(DISTRIBUTED_CF)
    return sources
