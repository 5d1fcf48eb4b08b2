"""Starting the service, in one process or in several."""

import gc
import json
import os
import sys
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from pathlib import Path
from tempfile import gettempdir

from fastapi import FastAPI

from contextrec.core.errors import SettingError
from contextrec.core.notes import Note
from contextrec.core.rows import printable
from contextrec.fitting import load
from contextrec.io.files import TEMPORARY_FOLDER, writing_to
from contextrec.io.workspace import Workspace, remove_abandoned
from contextrec.kernels.threads import thread_count
from contextrec.live.reader import default_path
from contextrec.live.writer import EventsDatabase
from contextrec.server.application import free_port, run
from contextrec.server.copies import SharedCopies
from contextrec.server.watcher import ModelWatcher

# The variable in which the supervisor passes its arguments to the workers.
WORKER_VARIABLE = "CONTEXTREC_WORKER"
MAX_WORKERS = 64


def serve(
    model: Path,
    *,
    events: Path | None,
    remotes: Mapping[str, str],
    host: str,
    port: int,
    workers: int,
    say: Callable[[str], None],
) -> None:
    """Serve a model until a signal stops the process.

    Args:
        model: The model file, which is watched for a new version.
        events: The events database. The default is beside the model.
        remotes: Where a cross-domain model's other domains are.
        host: The address to listen on.
        port: The port, or 0 for a free one.
        workers: The number of processes that answer.
        say: Takes a line for the operator.

    Raises:
        SettingError: The address or the number of workers cannot be used.
        StorageError: The model or the database cannot be opened.
    """
    if not 1 <= workers <= MAX_WORKERS:
        text = "{--workers} is {workers}. Give 1 to {most}."
        raise SettingError(text, "workers", code="out_of_range", workers=workers, most=MAX_WORKERS)
    port = free_port(host, port)
    load(model, mapped=True, remotes=remotes, events=None)  # fail before a database is made for it
    events = events or default_path(model)
    with closing(EventsDatabase(events)):
        say(Note("events_path", "Events go to {path}.", path=str(events)))
    remove_abandoned(model.resolve().parent)
    with suppress(FileNotFoundError):  # one worker needs no temporary folder
        remove_abandoned(Path(gettempdir()))
    if workers == 1:
        return run(_app(str(model), str(events), remotes, shared=None), host, port, say)
    with writing_to(TEMPORARY_FOLDER):
        workspace = Workspace()
    with workspace:
        shared = str(workspace.path)
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = shared
        os.environ["CONTEXTREC_THREADS"] = str(max(1, thread_count() // workers))
        os.environ[WORKER_VARIABLE] = json.dumps([str(model), str(events), remotes, shared])
        return run(f"{__name__}:worker_app", host, port, say, workers=workers)


def worker_app() -> FastAPI:
    """Return the application of one worker, from the arguments that the supervisor left for it."""
    return _app(*json.loads(os.environ[WORKER_VARIABLE]))


def _app(model: str, events: str, remotes: Mapping[str, str], shared: str | None) -> FastAPI:
    copies = SharedCopies(Path(shared)) if shared else None  # first, since Prometheus needs the folder too
    from contextrec.server.service import service_app  # Prometheus reads its variable when it is imported

    def say(note: str) -> None:
        text = note.for_command_line() if isinstance(note, Note) else note
        print(printable(text), file=sys.stderr, flush=True)

    # What exists by now stays for good. Setting it aside shortens the collection that follows each swap.
    gc.collect()
    gc.freeze()
    watcher = ModelWatcher(Path(model), EventsDatabase(events), remotes=remotes, copies=copies, say=say)
    return service_app(watcher)
