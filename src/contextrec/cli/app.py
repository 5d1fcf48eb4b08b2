"""The application, and a way for commands to share groups of options."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from contextrec import __version__
from contextrec.cli import terminal

# Plain help, since drawing boxes would double the time that `--help` takes.
app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _version(asked: bool) -> None:
    if asked:
        print(f"contextrec {__version__}")
        raise typer.Exit


@app.callback()
def contextrec(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Explained, context-aware recommendations from a table of ratings or events. Start with: contextrec demo"""


def command(function: Callable[..., None]) -> Callable[..., None]:
    """Add a command. A parameter whose type is a dataclass stands for all the options in that dataclass."""
    parameters = inspect.signature(function).parameters
    groups: dict[str, Any] = {
        name: parameter.annotation
        for name, parameter in parameters.items()
        if dataclasses.is_dataclass(parameter.annotation)
    }
    flat = [
        part
        for name, parameter in parameters.items()
        for part in (inspect.signature(groups[name]).parameters.values() if name in groups else [parameter])
    ]
    about = "Threads for every kernel and BLAS [default: CONTEXTREC_THREADS, or all cores]."
    flat.append(
        inspect.Parameter(
            "threads",
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[int | None, typer.Option(metavar="N", help=about)],
        )
    )

    @functools.wraps(function)
    def run(threads: int | None, **values: Any) -> None:
        with terminal.session(threads):
            grouped = {
                name: group(**{field.name: values.pop(field.name) for field in dataclasses.fields(group)})
                for name, group in groups.items()
            }
            function(**values, **grouped)

    run.__signature__ = inspect.Signature([part.replace(kind=part.KEYWORD_ONLY) for part in flat])  # type: ignore[attr-defined]
    run.__annotations__ = {part.name: part.annotation for part in flat}
    return app.command()(run)
