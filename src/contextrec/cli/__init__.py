"""Arguments in, tables out. Nothing heavy is imported until a command runs."""

import atexit
import errno
import gc
import os
import sys
import textwrap
from importlib import import_module

from contextrec.core.errors import ContextRecError
from contextrec.core.notes import Note

GC_THRESHOLD = 200_000
BLAS_VARIABLES = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS")

# In the order of the help page.
COMMAND_MODULES = ("demo", "fit", "refit", "recommend", "evaluate", "serve", "experiment", "move_events")


def main() -> None:
    """Run the command line. A failure that the user can fix ends in one line and exit status 2."""
    # The process is ours, so BLAS starts on one thread, here and in a server's workers. Fits raise it to `--threads`.
    os.environ.update(dict.fromkeys(BLAS_VARIABLES, "1"))
    # Imports make many objects and no garbage, so collecting while they run, or at exit, is wasted time.
    gc.set_threshold(GC_THRESHOLD)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    from contextrec.cli import terminal

    try:
        _run_command()
    except BrokenPipeError:  # the reader, such as head, has had enough
        _discard_output()
    except (SystemExit, KeyboardInterrupt):
        raise
    except BaseException as error:  # a panic in Polars is no Exception
        note = _explain(error)
        if note is None:
            raise
        _discard_output()
        terminal.say(note.within("Error: {note}"))
        sys.exit(2)


def _run_command() -> None:
    from contextrec.cli.app import app

    for group in COMMAND_MODULES:
        import_module(f"{__name__}.{group}")
    try:
        app(prog_name="contextrec")
    finally:
        sys.stdout.flush()  # at exit, a full disk could no longer be reported


def _discard_output() -> None:
    """Drop what could not be written, or Python would try again at exit and print its own error."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _explain(error: BaseException) -> Note | None:
    """Word a fault of the input or of the machine. None means a bug, whose traceback is worth having."""
    from contextrec.kernels.limits import memory_cap

    if isinstance(error, ContextRecError):
        return error.note
    if isinstance(error, OSError) and _is_disk_full(error):
        text = "Cannot write {path}: {cause}. Free some space."
        return Note("disk_full", text, path=error.filename or "the output", cause=error.strerror or str(error))
    remedy = "Allow more memory, or use fewer --threads, a smaller model or less data."
    cap = memory_cap()
    if cap is not None:
        # Under a cap, a library that cannot be mapped or a thread that cannot start raises all kinds of errors.
        reason = textwrap.shorten(f"{type(error).__name__} {error}", width=120)
        text = "Failed under a memory cap of {megabytes:,.0f} MB, set by ulimit ({reason}). {remedy}"
        return Note("memory_cap", text, megabytes=cap / 2**20, reason=reason, remedy=remedy)
    if isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno == errno.ENOMEM):
        return Note("out_of_memory", "Out of memory. {remedy}", remedy=remedy)
    return None


def _is_disk_full(error: OSError) -> bool:
    # Polars passes on only the text of the system's error.
    codes = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    return any(error.errno == code or os.strerror(code) in str(error) for code in codes)
