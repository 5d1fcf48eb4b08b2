"""The model that is being served, with the events that came after its fit."""

import os
import shutil
import signal
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from contextrec.data.context import folded
from contextrec.data.times import moment
from contextrec.data.vocabulary import as_id
from contextrec.errors import ContextRecError, SettingError, counted
from contextrec.kernels.jit import Flags
from contextrec.ranking.queries import Live
from contextrec.recommender import Recommender, load
from contextrec.server import shapes
from contextrec.server.warm import warmed
from contextrec.storage.events_db import Event, EventsDatabase

POLL_SECONDS = 0.3


@dataclass
class Served:
    """One version of the model. A request holds on to it, so a swap never changes a request midway."""

    recommender: Recommender
    events: EventsDatabase
    _shown: tuple[int, Flags | None] = (-1, None)

    def live(self, user: object = None) -> Live:
        fitted = self.recommender.fitted
        changes = self.events.changes(None if user is None else as_id(user), fitted.logs.get(self.events.identity, 0))
        if changes.hidden_changes != self._shown[0]:
            hidden, shown = (
                fitted.catalogue.items.indices(self.events.hidden()),
                np.ones(len(fitted.catalogue), np.bool_),
            )
            shown[hidden[hidden >= 0]] = False
            self._shown = changes.hidden_changes, None if shown.all() else shown
        events = [(item, fitted.feedback.value_of_logged(rating, kind)) for item, rating, kind in changes.events]
        return Live(events, changes.erased, self._shown[1])

    def accept(self, events: Sequence[shapes.Event]) -> shapes.Accepted:
        checked = []
        for place, event in enumerate(events):
            try:
                checked.append(self._checked(event))
            except SettingError as error:
                raise SettingError(f"Event {place}: {error} No event was stored.", f"{place}.{error.field}") from None
        added, notes = self.events.add(checked), []
        if unknown := int(
            (self.recommender.fitted.catalogue.items.indices([event.item for event in checked]) < 0).sum()
        ):
            notes.append(f"Kept {counted(unknown, 'event')} on unknown items for the next fit.")
        return shapes.Accepted(accepted=added, duplicates=len(checked) - added, notes=notes)

    def _checked(self, event: shapes.Event) -> Event:
        fitted = self.recommender.fitted
        fitted.feedback.value_of(event.rating, event.event, "rating")
        given = {name: value for name, value in (event.context or {}).items() if folded(value)}
        context = {fitted.context.keys[fitted.context.place(name)].name: as_id(value) for name, value in given.items()}
        when = int(time.time() * 1000) if event.timestamp is None else moment(event.timestamp, fitted.context.timezone)
        for field in ("user", "item"):
            if not (text := as_id(getattr(event, field))) or "\n" in text:
                raise SettingError(f"The {field} is blank or holds a line break.", field)
        own = None if event.id is None else as_id(event.id)
        return Event(own, as_id(event.user), as_id(event.item), event.rating, event.event, when, context)

    def search(self, text: str, most: int) -> list[shapes.Item]:
        """Items whose title or id holds the text, the most popular first."""
        found = self._names.filter(pl.col("folded").str.contains(text.lower(), literal=True) | (pl.col("item") == text))
        return [shapes.Item(item=item, title=title) for item, title, _ in found.head(most).iter_rows()]

    @cached_property
    def _names(self) -> pl.DataFrame:
        catalogue, popularity = self.recommender.fitted.catalogue, self.recommender.fitted.ranker.novelty.events
        names = pl.DataFrame(
            {"item": catalogue.items.series, "title": [catalogue.name(item) for item in range(len(catalogue))]}
        )
        return names.with_columns(folded=pl.col("title").str.to_lowercase())[np.argsort(-popularity, kind="stable")]


class Watcher:
    """Keeps `served` on the newest good model file.

    Workers map one private copy in `copies`. They so share its memory, and no write to the file can reach it.
    """

    def __init__(
        self,
        path: Path,
        events: EventsDatabase,
        remotes: Mapping[str, str],
        copies: Path | None,
        say: Callable[[str], None],
    ) -> None:
        self._path, self._events, self._remotes, self._copies, self._say = path, events, remotes, copies, say
        self._seen, self._stop, self.problem = self._signature(), threading.Event(), ""
        try:
            self.served = self._opened(self._seen)
        except ContextRecError as error:  # a worker that starts late joins the others on their copy
            if not (copies and (good := sorted(copies.glob("*.crec"), key=lambda copy: copy.stat().st_mtime))):
                raise
            self.served, self.problem = self._opened(good[-1].stem), str(error)
        threading.Thread(target=self._watch, daemon=True).start()

    def stop(self) -> None:
        self._stop.set()

    def _signature(self) -> str:
        try:
            status = self._path.stat()
        except OSError:
            return "missing"
        return f"{status.st_ino}-{status.st_size}-{status.st_ctime_ns}"

    def _opened(self, signature: str) -> Served:
        recommender = load(
            self._path if self._copies is None else self._copied(self._copies / f"{signature}.crec"),
            mapped=self._copies is not None,
            remotes=self._remotes,
            beside=self._path,
        )
        recommender = warmed(recommender, self._copies and self._copies / f"{signature}.npy")
        self._events.catch_up(recommender.fitted.logs.get(self._events.identity, 0))
        return Served(recommender, self._events)

    def _copied(self, copy: Path) -> Path:
        if not copy.exists():
            draft = copy.with_suffix(f".{threading.get_native_id()}")
            try:
                load(self._path)  # so that an error names the user's file
                load(shutil.copyfile(self._path, draft), mapped=True, beside=self._path)
                copy.hardlink_to(draft)
            except FileExistsError:
                pass  # another worker was faster
            finally:
                draft.unlink(missing_ok=True)
            for old in set(copy.parent.glob("*.crec")) - {copy}:
                old.unlink(missing_ok=True)
                old.with_suffix(".npy").unlink(missing_ok=True)
        return copy

    def _watch(self) -> None:
        parent = os.getppid()
        while not self._stop.wait(POLL_SECONDS):
            if self._copies and os.getppid() != parent:  # the supervisor was killed, and left this worker behind
                shutil.rmtree(self._copies, ignore_errors=True)
                return os.kill(os.getpid(), signal.SIGTERM)
            if (signature := self._signature()) == self._seen:
                continue
            self._seen = signature
            try:
                self.served, self.problem = self._opened(signature), ""
                self._say(f"Now serving the model {self.served.recommender.version}.")
            except Exception as error:  # whatever is wrong with the new file, the old model must go on
                self.problem = str(error)
                self._say(f"Kept the model {self.served.recommender.version}: {error}")
        return None
