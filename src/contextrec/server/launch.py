"""Starting the service, in one process or in several."""

import gc
import json
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from socket import socket
from tempfile import gettempdir
from typing import NamedTuple

from fastapi import FastAPI

from contextrec.core.errors import SettingError
from contextrec.core.notes import Note, counted, unknown
from contextrec.core.rows import printable
from contextrec.core.urls import redact
from contextrec.experiment.design import Design
from contextrec.fitting import load
from contextrec.io.files import TEMPORARY_FOLDER, writing_to
from contextrec.io.workspace import Workspace, remove_abandoned
from contextrec.kernels.threads import thread_count
from contextrec.live import counts
from contextrec.live.address import default_path, erased_users, open_reader
from contextrec.live.names import Address, is_postgresql, store_name
from contextrec.live.opening import is_down
from contextrec.live.writer import EventsDatabase
from contextrec.pipeline.fitted import FittedModel
from contextrec.server.application import bound_socket, run
from contextrec.server.copies import SharedCopies
from contextrec.server.keys import Keys
from contextrec.server.variants import Variants
from contextrec.server.watcher import ModelWatcher

# The variable in which the supervisor passes its arguments to the workers.
WORKER_VARIABLE = "CONTEXTREC_WORKER"
MAX_WORKERS = 64


class Setup(NamedTuple):
    """What a worker is started with."""

    models: dict[str, dict[str, str]]
    """For the file of each variant, where its other domains are."""
    shares: dict[str, float]
    """As in `Design`."""
    events: str
    has_begun: bool
    """Whether the experiment has begun, which it cannot while the store is down."""
    client_columns: list[str]
    shared: str | None = None
    """The folder that several workers share."""


def serve(
    *models: Path,
    split: Sequence[float] | None = None,
    events: Address | None,
    client_columns: Sequence[str] = (),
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
        client_columns: The columns of the items that the client key may name in rules.
        remotes: Where a cross-domain model's other domains are.
        host: The address to listen on.
        port: The port, or 0 for a free one.
        workers: The number of processes that answer.
        say: Takes a line for the operator.

    Raises:
        SettingError: The address, the split or the number of workers cannot be used.
        StorageError: The model or the database cannot be opened. A PostgreSQL server that is down is no error.
    """
    if not 1 <= workers <= MAX_WORKERS:
        text = "{--workers} is {workers}. Give 1 to {most}."
        raise SettingError(text, "workers", code="out_of_range", workers=workers, most=MAX_WORKERS)
    design = Design.of(models, split)
    if client_columns and not Keys.from_environment().client:
        text = "{--client-columns} limits the client key, and there is none. Set CONTEXTREC_CLIENT_KEY, or drop it."
        raise SettingError(text, "client_columns", code="key_needed")
    with bound_socket(host, port) as listener:
        fitted = {model: load(model, mapped=True, events=None).fitted for model in models}
        remotes_by_model = _remotes_by_model(fitted, remotes)  # fail before a database is made
        events = events or _default_store(fitted, say)
        del fitted  # or this process would hold the first models for as long as it serves
        has_begun = _begin_experiment(events, design, say)
        setup = Setup(remotes_by_model, design.shares, str(events), has_begun, list(client_columns))
        for model in models:
            remove_abandoned(model.resolve().parent)
        with suppress(FileNotFoundError):  # one worker needs no temporary folder
            remove_abandoned(Path(gettempdir()))
        if workers == 1:
            run(_app(setup), listener, say)
        else:
            _run_workers(setup, listener, workers, say)


def _run_workers(setup: Setup, listener: socket, workers: int, say: Callable[[str], None]) -> None:
    with writing_to(TEMPORARY_FOLDER):
        workspace = Workspace()
    with workspace:
        shared = str(workspace.path)
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = shared
        os.environ["CONTEXTREC_THREADS"] = str(max(1, thread_count() // workers))
        os.environ[WORKER_VARIABLE] = json.dumps(setup._replace(shared=shared)._asdict())
        run(f"{__name__}:worker_app", listener, say, workers=workers)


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

    Raises:
        SettingError: The store of another of the models has erased users whom that one has not.
    """
    paths = [default_path(model) for model in models]
    existing = [path for path in paths if path.exists()]
    store = existing[0] if existing else paths[0]
    if len({path.resolve() for path in existing}) > 1:  # a look at a new model's console leaves an empty one
        store = next(filter(_was_written, existing), store)
        _check_no_erasure_is_lost(store, existing)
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


def _check_no_erasure_is_lost(chosen: Path, stores: Sequence[Path]) -> None:
    erased = erased_users([chosen])
    for other in stores:
        if missing := erased_users([other]) - erased:
            text = (
                "The variants share one live store, {chosen}, but {other} has erased {users} whom it has not. Name "
                "the store to use with {--events}, and erase them there too."
            )
            fields = {"chosen": str(chosen), "other": str(other), "users": counted(len(missing), "user")}
            raise SettingError(text, "events", code="several_stores", **fields)


def _begin_experiment(events: Address, design: Design, say: Callable[[str], None]) -> bool:
    """Create or upgrade the store, and begin or go on with the experiment. Return False if the store is down."""
    experiment = None
    if not is_down(events):
        with closing(EventsDatabase(events)) as store, store.transaction() as connection:
            experiment = counts.begin(connection, design.shares)
    say(Note("events_path", "Events go to {path}.", path=redact(str(events))))
    if experiment is not None and len(design.shares) > 1:
        shares = ", ".join(f"{name} {100 * share:.3g}%" for name, share in design.shares.items())
        say(Note("experiment", "Experiment {number}: {shares} of the users.", number=experiment.number, shares=shares))
    return experiment is not None


def _app(setup: Setup) -> FastAPI:
    shared = Path(setup.shared) if setup.shared else None
    # First, since Prometheus needs the folder too.
    copies = [SharedCopies(shared, place) if shared else None for place in range(len(setup.models))]
    # Prometheus reads its variable when it is imported.
    from contextrec.server.counting import ListCounter
    from contextrec.server.service import service_app
    from contextrec.server.standby import HiddenItemsFile, Standby

    def say(note: str) -> None:
        text = note.for_command_line() if isinstance(note, Note) else note
        print(printable(text), file=sys.stderr, flush=True)

    # What exists by now stays for good. Setting it aside shortens the collection that follows each swap.
    gc.collect()
    gc.freeze()
    first_model = Path(next(iter(setup.models)))
    hidden_file = HiddenItemsFile(first_model, store_name(setup.events)) if is_postgresql(setup.events) else None
    events = EventsDatabase(setup.events, say, last_hidden=hidden_file.items if hidden_file else [])
    watchers = {}
    for (model, remotes), its_copies in zip(setup.models.items(), copies, strict=True):
        watchers[Path(model).stem] = ModelWatcher(Path(model), events, remotes=remotes, copies=its_copies, say=say)
    counter = ListCounter(Design(setup.shares), events, setup.events, shared, has_begun=setup.has_begun)
    variants = Variants(watchers, events)
    return service_app(variants, counter, Standby(variants, counter, hidden_file, say), setup.client_columns)
