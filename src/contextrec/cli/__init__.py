"""Arguments in, tables out. Nothing heavy is imported until a command runs."""

import atexit
import gc
import os
import sys
from importlib import import_module

from contextrec.errors import ContextRecError


def main() -> None:
    from contextrec.cli import terminal
    from contextrec.cli.app import app

    # Imports make many objects and no garbage, so collecting while they run, or at exit, is wasted time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    for group in ("learning", "asking", "judging", "serving"):  # in the order of the help page
        import_module(f"{__name__}.{group}")
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="contextrec")
    except ContextRecError as error:
        terminal.say(f"Error: {error}")
        sys.exit(2)
    except BrokenPipeError:  # the reader, such as head, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
