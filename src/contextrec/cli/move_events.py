"""The command that moves a live store."""

from typing import Annotated

import typer

from contextrec.cli import terminal
from contextrec.cli.app import command
from contextrec.core.notes import Note, counted
from contextrec.core.urls import redact


@command
def move_events(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="The live store: a file, or a postgresql:// URL.")],
    target: Annotated[str, typer.Argument(metavar="TARGET", help="A new file, or a database with no live store.")],
    *,
    keep: Annotated[bool, typer.Option("--keep", help="Make a copy, and leave the source in use.")] = False,
) -> None:
    """Move a live store between SQLite and PostgreSQL. Models keep their place in it."""
    from contextrec.live.moving import move

    events = counted(move(source, target, keep=keep), "event")
    if keep:
        text = "Copied the live store, with {events}, to {target}."
    else:
        text = "Moved the live store, with {events}, to {target}. From now on, give that to {--events}."
    terminal.say(Note("store_copied", text, events=events, target=redact(target)))
