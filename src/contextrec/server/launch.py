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
from contextrec.core.rows import printable
from contextrec.fitting import load
from contextrec.io.files import TEMPORARY_FOLDER, writing_to
from contextrec.io.workspace import Workspace, remove_abandoned
from contextrec.kernels.threads import thread_count
from contextrec.live.reader import default_path
from contextrec.live.writer import EventsDatabase
from contextrec.server.application import free_port, run
from contextrec.server.copies import SharedCopies
from contextrec.server.watcher import Watcher

HANDOVER = "CONTEXTREC_WORKER"
MOST_WORKERS = 64


def serve(
    model: Path,
    events: Path | None,
    remotes: Mapping[str, str],
    host: str,
    port: int,
    workers: int,
    say: Callable[[str], None],
) -> None:
    if not 1 <= workers <= MOST_WORKERS:
        raise SettingError(f"--workers is {workers}. Give 1 to {MOST_WORKERS}.", "workers")
    port = free_port(host, port)
    load(model, mapped=True, remotes=remotes, events=None)  # fail before a database is made for it
    events = events or default_path(model)
    with closing(EventsDatabase(events)):
        say(f"Events go to {events}.")
    remove_abandoned(model.resolve().parent)
    with suppress(FileNotFoundError):  # one worker needs no temporary folder
        remove_abandoned(Path(gettempdir()))
    if workers == 1:
        return run(_app(str(model), str(events), remotes, None), host, port, say)
    with writing_to(TEMPORARY_FOLDER):
        workspace = Workspace()
    with workspace:
        shared = str(workspace.path)
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = shared
        os.environ["CONTEXTREC_THREADS"] = str(max(1, thread_count() // workers))
        os.environ[HANDOVER] = json.dumps([str(model), str(events), remotes, shared])
        return run(f"{__name__}:worker_app", host, port, say, workers)


def worker_app() -> FastAPI:
    return _app(*json.loads(os.environ[HANDOVER]))


def _app(model: str, events: str, remotes: Mapping[str, str], shared: str | None) -> FastAPI:
    copies = SharedCopies(Path(shared)) if shared else None  # first, since Prometheus needs the folder too
    from contextrec.server.service import service_app  # Prometheus reads its variable when it is imported

    def say(note: str) -> None:
        print(printable(note), file=sys.stderr, flush=True)

    # What exists by now stays for good. Setting it aside shortens the collection that follows each swap.
    gc.collect()
    gc.freeze()
    return service_app(Watcher(Path(model), EventsDatabase(events), remotes, copies, say))
