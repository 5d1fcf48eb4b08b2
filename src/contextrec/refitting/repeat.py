"""Running a recorded fit again."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from contextrec.cluster.scan import Scan, scan
from contextrec.core.errors import ContextRecError, DataError, SettingError
from contextrec.core.notes import Note, some
from contextrec.core.urls import is_url, redact, split_table
from contextrec.cross_domain.http import environment_variable
from contextrec.data.dataset import Dataset
from contextrec.data.sources import Sources
from contextrec.fitting import fit
from contextrec.io.files import StrPath
from contextrec.io.live_events import is_log
from contextrec.io.reader import read
from contextrec.live.address import default_path, open_reader
from contextrec.live.names import is_postgresql
from contextrec.pipeline.fitted import FittedModel
from contextrec.pipeline.options import listed
from contextrec.recommender import Recommender
from contextrec.training.origin import fit_arguments


def live_stores(old: FittedModel, path: Path, events: StrPath | Sequence[StrPath] | None) -> list[str]:
    """Return the live stores that a refit reads.

    Args:
        old: The model.
        path: Its file.
        events: As for `refit`.

    Raises:
        DataError: A store that was named is not one.
    """
    if events is None:
        return []
    if events != "auto":
        stores = [str(store) for store in listed(events)]
        for store in stores:
            if not is_log(store):
                text = "{store} is no live store. Name the one that contextrec serve writes to."
                raise DataError(text, "events", code="not_a_live_store", store=redact(store))
        return stores
    # One that is gone may have moved along with the model. If its writes are nowhere, a check says so.
    candidates = [*old.live.paths, str(default_path(path).resolve())]
    return list(dict.fromkeys(_present_place(store) for store in candidates if is_log(store)))


def _present_place(store: str) -> str:
    """A store that was moved says where to."""
    try:
        open_reader(store).close()
    except ContextRecError as error:
        if error.code == "store_moved":
            return _present_place(error.fields["target"])
        raise
    return store


@contextmanager
def password_hint() -> Iterator[None]:
    """Add to a failure of PostgreSQL where a refit takes its password from."""
    try:
        yield
    except ContextRecError as error:
        place = str(error.fields.get("name") or error.fields.get("path"))
        if error.code not in ("database_error", "unreadable_events") or not is_postgresql(split_table(place)[0]):
            raise
        text = "{note} A model file holds no password: a refit takes it from PGPASSWORD or ~/.pgpass."
        raise type(error)(error.note.within(text), error.field) from None


def repeat_fit(
    old: FittedModel, stores: Sequence[str], *, folder: Path, cluster: Any, say: Callable[[Note], None]
) -> Recommender:
    """Read a model's sources as they are now, and fit as it was fitted.

    Args:
        old: A model that has an origin.
        stores: The live stores to read too.
        folder: Where a cluster keeps its working files.
        cluster: Another cluster than the recorded one, or None.
        say: Takes each note.

    Raises:
        ContextRecError: A source cannot be read, or the fit fails.
    """
    origin = old.origin
    assert origin is not None
    sources = origin.sources
    if cluster is not None and origin.cluster is None:
        text = "This model was fitted on one machine, and a refit repeats that. Drop {--cluster}, or fit it anew."
        raise SettingError(text, "cluster", code="cluster_mismatch")
    remotes = {name: _remote(name, address) for name, address in origin.remotes.items()}
    if unread := _unread_neighbors(sources):
        text = (
            "Not read, though newer than the model's files and beside them: {files}. To take in new files, fit once "
            "with a pattern in quotes, such as 'events/*.csv'."
        )
        say(Note("refit_unread_files", text, files=some(unread)))

    options = {"users": sources.users, "items": sources.items, **sources.options}
    data: Dataset | Scan
    if origin.cluster is None:
        data = read([*sources.events, *stores], **options)
        for note in [*data.notes, Note("refit_read", "Read {data}.", data=repr(data))]:
            say(note)
    else:
        data = scan([*sources.events, *stores], scratch=folder, **options)
    new = fit(data, cluster=cluster or origin.cluster, remote=remotes, **fit_arguments(origin), **old.default_rules)
    for note in new.notes:
        say(note)
    return new


def _remote(name: str, recorded: str) -> str:
    """Where another domain is now. As when a model is served, an address that only its file names gets no key."""
    variable = environment_variable("URL", name)
    if os.environ.get(variable):
        return os.environ[variable]
    if recorded.lower().startswith("http") and os.environ.get(environment_variable("KEY", name)):
        text = "The key of {name} is not sent to an address that only a model file names. Set {variable}={address}"
        raise SettingError(text, code="key_withheld", name=name, variable=variable, address=recorded)
    return recorded


def _unread_neighbors(sources: Sources) -> list[str]:
    """A shell turns a pattern into the files of that day, so a later day's file would be missed in silence."""
    files = [Path(table) for table in sources.events if not is_url(table) and Path(table).is_file()]
    if len(files) < 2:
        return []
    newest = max(file.stat().st_mtime for file in files)
    kinds = {(file.parent, file.suffix) for file in files}
    neighbors = {neighbor for folder, suffix in kinds for neighbor in folder.glob(f"*{suffix}") if neighbor.is_file()}
    unread = neighbors - {Path(table) for table in (sources.users, sources.items) if table is not None}
    return sorted(file.name for file in unread if file.stat().st_mtime > newest)
