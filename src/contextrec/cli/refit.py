"""The nightly job: refit."""

from typing import Annotated

import typer

import contextrec as cr
from contextrec.cli import terminal
from contextrec.cli.app import command
from contextrec.cli.options import ModelPath, option
from contextrec.cli.output import Output

KEPT_STATUS = 3


@command
def refit(
    *,
    model: ModelPath,
    events: Annotated[
        list[str] | None,
        option(
            "The live store to read, or none; repeat for more [default: the last fit's, and the one beside the model].",
            "FILE.db|URL",
        ),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the model even if a check fails.")] = False,
    cluster: Annotated[
        str | None, option("For a model from a Dask cluster [default: that of its fit].", "ADDRESS|local")
    ] = None,
    out: Output,
) -> None:
    """Fit a model again on its sources as they are now. Exit status 3 says that the old model was kept."""
    out.check([model, *(events or ())])
    stores = None if events == ["none"] else events or "auto"
    result = cr.refit(model, events=stores, force=force, cluster=cluster, on_note=terminal.say)
    out.rows(result.checks)
    if not result.replaced:
        raise typer.Exit(KEPT_STATUS)
