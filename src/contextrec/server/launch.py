"""Starting the service, in one process or in several."""

import gc
import json
import os
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from tempfile import gettempdir
from typing import NamedTuple

from fastapi import FastAPI

from contextrec.core.errors import SettingError, StorageError
from contextrec.core.notes import Note, unknown
from contextrec.core.rows import printable
from contextrec.core.urls import redact
from contextrec.experiment.design import Design
from contextrec.fitting import load
from contextrec.io.files import TEMPORARY_FOLDER, writing_to
from contextrec.io.workspace import Workspace, remove_abandoned
from contextrec.kernels.threads import thread_count
from contextrec.live import counts
from contextrec.live.address import default_path, open_reader
from contextrec.live.names import Address, is_postgresql
from contextrec.live.writer import EventsDatabase
from contextrec.pipeline.fitted import FittedModel
from contextrec.server.application import free_port, run
from contextrec.server.copies import SharedCopies
from contextrec.server.variants import Variants
from contextrec.server.watcher import ModelWatcher

# The variable in which the supervisor passes its arguments to the workers.
WORKER_VARIABLE = "CONTEXTREC_WORKER"
MAX_WORKERS = 64
RETRY_SECONDS = 1.0  # between a new worker's tries to reach the store


class Setup(NamedTuple):
    """What a worker is started with."""

    models: dict[str, dict[str, str]]
    """For the file of each variant, where its other domains are."""
    shares: dict[str, float]
    """As in `Design`."""
    events: str
    shared: str | None = None
    """The folder that several workers share."""


def serve(
    *models: Path,
    split: Sequence[float] | None = None,
    events: Address | None,
    remotes: Mapping[str, str],
    host: str,
    port: int,
    workers: int,
    say: Callable[[str], None],
) -> None:
    """Serve a model, or several as an experiment, until a signal stops the process.

    Args:
        *models: The model files, each of which is watched for a new version.
        split: A weight for each model, by which the users are divided. By default they are equal.
        events: The live store: a path or a PostgreSQL URL. By default it is the model's own.
        remotes: Where a cross-domain model's other domains are.
        host: The address to listen on.
        port: The port, or 0 for a free one.
        workers: The number of processes that answer.
        say: Takes a line for the operator.

    Raises:
        SettingError: The address, the split or the number of workers cannot be used.
        StorageError: The model or the database cannot be opened.
    """
    if not 1 <= workers <= MAX_WORKERS:
        text = "{--workers} is {workers}. Give 1 to {most}."
        raise SettingError(text, "workers", code="out_of_range", workers=workers, most=MAX_WORKERS)
    design = Design.of(models, split)
    port = free_port(host, port)
    fitted = {model: load(model, mapped=True, events=None).fitted for model in models}
    remotes_by_model = _remotes_by_model(fitted, remotes)  # fail before a database is made
    events = events or _default_store(fitted, say)
    del fitted  # or this process would hold the first models for as long as it serves
    experiment = _begin_experiment(events, design)
    say(Note("events_path", "Events go to {path}.", path=redact(str(events))))
    if len(models) > 1:
        shares = ", ".join(f"{name} {100 * share:.3g}%" for name, share in design.shares.items())
        say(Note("experiment", "Experiment {number}: {shares} of the users.", number=experiment.number, shares=shares))
    setup = Setup(remotes_by_model, design.shares, str(events))
    for model in models:
        remove_abandoned(model.resolve().parent)
    with suppress(FileNotFoundError):  # one worker needs no temporary folder
        remove_abandoned(Path(gettempdir()))
    if workers == 1:
        return run(_app(setup), host, port, say)
    with writing_to(TEMPORARY_FOLDER):
        workspace = Workspace()
    with workspace:
        shared = str(workspace.path)
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = shared
        os.environ["CONTEXTREC_THREADS"] = str(max(1, thread_count() // workers))
        os.environ[WORKER_VARIABLE] = json.dumps(setup._replace(shared=shared)._asdict())
        return run(f"{__name__}:worker_app", host, port, say, workers=workers)


def worker_app() -> FastAPI:
    """Return the application of one worker, from the arguments that the supervisor left for it."""
    return _app(Setup(**json.loads(os.environ[WORKER_VARIABLE])))


def _remotes_by_model(models: Mapping[Path, FittedModel], remotes: Mapping[str, str]) -> dict[str, dict[str, str]]:
    """Give each model those of the other domains that it asks."""
    by_model = {}
    asked: set[str] = set()
    for model, fitted in models.items():
        names = fitted.pipeline.scorer.remote_names()
        by_model[str(model)] = {name: source for name, source in remotes.items() if name in names}
        asked.update(names)
    for name in remotes:
        if name not in asked:
            raise SettingError(unknown("remote domain", name, sorted(asked)), "remote")
    return by_model


def _default_store(models: Mapping[Path, FittedModel], say: Callable[[str], None]) -> Address:
    """Return the store beside one of the models, or else the PostgreSQL store that a fit read, or else a new file.

    The other models get a link to a file under their own default name, by which batch commands, fits and later servers
    find it.
    """
    paths = [default_path(model) for model in models]
    existing = [path for path in paths if path.exists()]
    store = existing[0] if existing else paths[0]
    if len({path.resolve() for path in existing}) > 1:  # a look at a new model's console leaves an empty one
        store = next(filter(_was_written, existing), store)
    remembered = [name for fitted in models.values() for name in fitted.live.paths if is_postgresql(name)]
    if remembered and not existing:
        # A new file would lack the later erasures and hidden items, and batch commands too would then go by it.
        return remembered[0]
    for model, path in zip(models, paths, strict=True):
        if path.resolve() == store.resolve():
            continue
        try:
            path.symlink_to(os.path.relpath(store.resolve(), path.parent.resolve()))
        except OSError as error:
            text = (
                "Cannot make {path} a link to the variants' database: {cause}. The server does not read it. "
                "Give commands on {model} the option {--events:{store}}."
            )
            fields = {"path": str(path), "cause": error.strerror, "model": model.name, "store": str(store)}
            say(Note("store_not_linked", text, **fields))
    return store


def _was_written(store: Path) -> bool:
    with closing(open_reader(store)) as reader:
        return reader.was_written()


def _begin_experiment(events: Address, design: Design) -> counts.Experiment:
    """Create or upgrade the store, and return the experiment that this server counts in."""
    try:
        with closing(EventsDatabase(events)) as store, store.transaction() as connection:
            return counts.begin(connection, design.shares)
    except StorageError as error:
        if error.code != "unwritable_events" or not is_postgresql(events):
            raise
        text = "{note} A server cannot start without its store, which knows the erased users and the hidden items."
        raise StorageError(error.note.within(text)) from None


def _wait_for_store(address: str, say: Callable[[str], None]) -> EventsDatabase:
    """Open the store for a worker, which may be taking a dead one's place during an outage. The others answer."""
    supervisor = os.getppid()
    has_said = False
    while os.getppid() == supervisor:
        try:
            return EventsDatabase(address, say)
        except StorageError as error:
            if not has_said:
                say(error.note.within("A new worker waits for the live store. {note}"))
            has_said = True
        time.sleep(RETRY_SECONDS)
    sys.exit(1)  # the supervisor was killed


def _app(setup: Setup) -> FastAPI:
    shared = Path(setup.shared) if setup.shared else None
    # First, since Prometheus needs the folder too.
    copies = [SharedCopies(shared, place) if shared else None for place in range(len(setup.models))]
    # Prometheus reads its variable when it is imported.
    from contextrec.server.counting import ListCounter
    from contextrec.server.service import service_app

    def say(note: str) -> None:
        text = note.for_command_line() if isinstance(note, Note) else note
        print(printable(text), file=sys.stderr, flush=True)

    # What exists by now stays for good. Setting it aside shortens the collection that follows each swap.
    gc.collect()
    gc.freeze()
    events = _wait_for_store(setup.events, say) if shared else EventsDatabase(setup.events, say)
    watchers = {}
    for (model, remotes), its_copies in zip(setup.models.items(), copies, strict=True):
        watchers[Path(model).stem] = ModelWatcher(Path(model), events, remotes=remotes, copies=its_copies, say=say)
    counter = ListCounter(Design(setup.shares), events, setup.events, shared)
    return service_app(Variants(watchers, events), counter)
