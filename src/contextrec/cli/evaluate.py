"""The commands that measure: evaluate and reproduce."""

from typing import TYPE_CHECKING, Annotated

import typer

import contextrec as cr
from contextrec.cli import terminal
from contextrec.cli.app import command
from contextrec.cli.options import TABLE, DataOptions, Novelty, Report, Seed, TrainingOptions, option
from contextrec.cli.output import Output

if TYPE_CHECKING:
    from contextrec.evaluation.result import Findings


@command
def evaluate(
    *,
    data: DataOptions,
    training: TrainingOptions,
    out: Output,
    model: Annotated[list[str] | None, option("A model to compare; repeat for more [default: auto].", "NAME")] = None,
    rerank: Annotated[
        list[str] | None, option("A re-ranker to try on each model [default: boost].", "boost|filter|none")
    ] = None,
    scenario: Annotated[
        str, typer.Option(metavar="home|next|cart|again|trending", help="The lists to measure.")
    ] = "home",
    split: Annotated[
        str | None, option("What to hold out [default: by the data].", "probe|random|kfold|time|last|users|items")
    ] = None,
    test: Annotated[str | None, option("Test on this table, and train on all of EVENTS.", TABLE)] = None,
    lists: Annotated[
        str | None, option("Also evaluate another tool's lists: user, item, and rank or score.", TABLE)
    ] = None,
    repeats: Annotated[int, typer.Option(metavar="R", help="Splits, each with its own seed.")] = 1,
    at: Annotated[str, typer.Option(metavar="N,...", help="List lengths.")] = "3,10",
    by: Annotated[list[str] | None, option("Also give the metrics for each value of this context.", "CONTEXT")] = None,
    report: Report = None,
    test_share: Annotated[float | None, option("The share to hold out [default: the split's own].", "SHARE")] = None,
    folds: Annotated[int, typer.Option(metavar="K", help="For --split kfold.")] = 5,
    novelty: Novelty = None,
    include_seen: Annotated[
        bool, option("Test on repeats too: lists may hold what the user has.", None, "--include-seen")
    ] = False,
    per_user: Annotated[str | None, option("Also write each user's own metrics.", "FILE")] = None,
    save_split: Annotated[str | None, option("Write train.csv and test.csv here, for other tools.", "FOLDER")] = None,
) -> None:
    """Measure lists on held-out events, and say whether context helped."""
    from contextrec.training.options import resolve

    out.check([*data.inputs, test, lists], [report, per_user])
    models, reranks = resolve(model or ["auto"], rerank or ["boost"], training.settings())
    result = cr.evaluate(
        data.read(),
        models,
        reranks,
        scenario=scenario,
        split=split,
        test=test,
        lists=lists,
        repeats=repeats,
        at=at,
        by=",".join(by) if by else None,
        report=report,
        test_share=test_share,
        folds=folds,
        novelty=novelty,
        include_seen=include_seen,
        per_user=per_user,
        save_split=save_split,
        tune=training.tune,
        seed=training.seed,
    )
    _present(result, out, report)


@command
def reproduce(
    *,
    study: Annotated[str, typer.Argument(metavar="context-rules|cross-domain|item-selection", help="The experiment.")],
    out: Output,
    folder: Annotated[
        str | None, typer.Argument(metavar="[FOLDER]", help="A MovieLens folder [default: found or downloaded].")
    ] = None,
    report: Report = None,
    repeats: Annotated[int | None, option("Splits [default: the study's own].", "R")] = None,
    seed: Seed = 0,
) -> None:
    """Run an experiment of the source papers, with each published result beside ours."""
    out.check([folder], [report])
    result = cr.reproduce(study, folder, report=report, repeats=repeats, seed=seed)
    _present(result, out, report)


def _present(findings: "Findings", out: Output, report: str | None) -> None:
    terminal.say(*findings.notes)
    if report:
        terminal.say(f"Wrote {report}.")
    if not out.as_table:
        out.pieces([findings])
        terminal.say(findings.verdict)
        return
    for title, rows in findings.summary.items():
        terminal.show(rows.for_command_line(), f"\n{title}")
    print(f"\n{terminal.text_of(findings.verdict)}")
