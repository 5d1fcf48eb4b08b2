"""The command that shows whether a server's lists work."""

import dataclasses
import json
import time
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from contextrec.cli import terminal
from contextrec.cli.app import command
from contextrec.cli.options import option
from contextrec.core.errors import SettingError
from contextrec.core.rows import Rows

if TYPE_CHECKING:
    from contextrec.experiment.report import Report
    from contextrec.experiment.sequential import Estimate


@command
def experiment(
    *,
    models: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[MODEL]...", help="A file that is served, by which the live store is found."),
    ] = None,
    events: Annotated[str | None, option("The live store [default: beside the model].", "FILE.db|URL")] = None,
    number: Annotated[int | None, option("An earlier experiment [default: the one that is running].", "N")] = None,
    days: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=36_500, help="Show the counts of each of the latest N days.")
    ] = None,
    end: Annotated[
        bool, typer.Option("--end", help="End the experiment. The next begins at once, with the same variants.")
    ] = False,
    format: Annotated[Literal["table", "json"], typer.Option(help="How to print it.")] = "table",
) -> None:
    """Show the lists, clicks and conversions of each variant that is served, and which is better."""
    from contextrec.experiment.report import DayCounts, checked_experiment, counts_by_day, report_on
    from contextrec.live.address import open_reader

    if [number is not None, days is not None, end].count(True) > 1:
        raise SettingError("Give only one of {--number}, {--days} and {--end}.", code="conflicting_options")
    address = events or _store_of(models or [])
    with closing(open_reader(address)) as reader:
        if end:
            with reader.snapshot() as connection:
                checked_experiment(connection)  # first, since a writer would upgrade the store of an older server
            number = _end(address)
        with reader.snapshot() as connection:
            result = report_on(connection, number) if days is None else counts_by_day(connection, days)

    if not isinstance(result, list):
        if format == "json":
            print(json.dumps(dataclasses.asdict(result), indent=2))
        else:
            _show(result)
    elif format == "json":
        print(json.dumps({"days": [dataclasses.asdict(day) for day in result]}, indent=2))
    else:
        names = [field.name for field in dataclasses.fields(DayCounts)]
        terminal.show(Rows({name: [getattr(day, name) for day in result] for name in names}))


def _store_of(models: list[Path]) -> str:
    """The store beside one of the models, or else one that a model's fit read."""
    from contextrec.fitting import load
    from contextrec.live.address import default_path

    for model in models:
        if default_path(model.expanduser()).exists():
            return str(default_path(model.expanduser()))
    for model in models:
        store = load(model, mapped=True).overlay.store if model.expanduser().is_file() else None
        if store is not None:
            return store.name
    text = "Found no live store. Name a model file that has been served, or the server's store with {--events}."
    raise SettingError(text, "events", code="no_store")


def _end(address: str) -> int:
    """End the running experiment, and return its number once the servers have turned to the next."""
    from contextrec.experiment.report import checked_experiment
    from contextrec.live import counts
    from contextrec.live.writer import EventsDatabase

    with closing(EventsDatabase(address)) as store, store.transaction() as connection:
        ended = checked_experiment(connection)
        begun = counts.begin(connection, ended.shares, afresh=True)
    time.sleep(counts.CATCH_UP_SECONDS)
    terminal.say(f"Ended experiment {ended.number}, and began experiment {begun.number}.")
    return ended.number


def _show(report: "Report") -> None:
    variants = report.variants
    columns: dict[str, Any] = {
        "variant": [variant.variant for variant in variants],
        "share": [f"{100 * variant.share:.3g}%" for variant in variants],
    }
    for name in ("users", "lists", "clicks", "conversions"):
        columns[name] = [getattr(variant, name) for variant in variants]
    columns["clicks per list"] = [_percentages(variant.click_rate) for variant in variants]
    if any(variant.conversions for variant in variants):
        columns["conversions per list"] = [_percentages(variant.conversion_rate) for variant in variants]
    period = f"since {report.started}" if report.ended is None else f"from {report.started} to {report.ended}"
    terminal.show(Rows(columns), f"Experiment {report.experiment}, {period}")

    scenarios = [(variant.variant, scenario) for variant in variants for scenario in variant.scenarios]
    if len({scenario.scenario for _, scenario in scenarios}) > 1:
        columns = {"variant": [variant for variant, _ in scenarios]}
        for name in ("scenario", "lists", "clicks", "conversions"):
            columns[name] = [getattr(scenario, name) for _, scenario in scenarios]
        terminal.show(Rows(columns), "By scenario")
    for note in (report.verdict, *report.notes):
        print(terminal.text_of(note))


def _percentages(estimate: "Estimate | None") -> str:
    if estimate is None:
        return ""
    upper = "or more" if estimate.high is None else f"to {estimate.high:.2%}"
    return f"{estimate.value:.2%} ({estimate.low:.2%} {upper})"
