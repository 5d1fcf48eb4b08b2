"""The application, and a way for commands to share groups of options."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from contextrec import __version__
from contextrec.cli import terminal
from contextrec.core.urls import redact


@contextmanager
def _passwords_hidden() -> Iterator[None]:
    try:
        yield
    except typer.TyperException as error:
        error.message = redact(error.message)
        raise


class Commands(TyperGroup):
    """The commands. Their usage errors quote what was typed, so they must leave out the password of a URL."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Parse what comes before the command's name."""
        with _passwords_hidden():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        """Find the command, parse its arguments and run it."""
        with _passwords_hidden():
            return super().invoke(ctx)


# Plain help, since drawing boxes would double the time that `--help` takes.
app = typer.Typer(
    cls=Commands,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


Threads = Annotated[
    int | None,
    typer.Option(metavar="N", help="Threads for every kernel and BLAS [default: CONTEXTREC_THREADS, or all cores]."),
]


def _show_version(asked: bool) -> None:  # noqa: FBT001 - Typer decides how a callback is called
    if asked:
        print(f"contextrec {__version__}")
        raise typer.Exit


@app.callback()
def contextrec(
    *,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Explained, context-aware recommendations from a table of ratings or events. Try `contextrec demo` first."""


def command(function: Callable[..., None]) -> Callable[..., None]:
    """Add a command, which also gets `--threads`.

    A parameter whose type is a dataclass is a group: it stands for all the options in that dataclass.
    """
    groups: dict[str, Any] = {}
    options: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(function).parameters.items():
        if dataclasses.is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            options += inspect.signature(groups[name]).parameters.values()
        else:
            options.append(parameter)
    options.append(inspect.Parameter("threads", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Threads))

    @functools.wraps(function)
    def run(threads: int | None, **values: Any) -> None:
        grouped = {}
        for name, group in groups.items():
            members = {field.name: values.pop(field.name) for field in dataclasses.fields(group)}
            grouped[name] = group(**members)
        with terminal.session(threads):
            function(**values, **grouped)

    # Typer reads a command's options from its signature and annotations.
    keyword_only = [option.replace(kind=option.KEYWORD_ONLY) for option in options]
    run.__signature__ = inspect.Signature(keyword_only)  # type: ignore[attr-defined]
    run.__annotations__ = {option.name: option.annotation for option in options}
    return app.command()(run)
