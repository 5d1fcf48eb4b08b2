"""Switching to a new model file while requests go on."""

import gc
import os
import signal
import threading
import time
import weakref
from collections.abc import Callable, Mapping
from pathlib import Path

from contextrec.core.errors import ContextRecError
from contextrec.core.notes import Note
from contextrec.fitting import load
from contextrec.live.writer import EventsDatabase
from contextrec.recommender import Recommender
from contextrec.server.copies import SharedCopies
from contextrec.server.served import ServedModel
from contextrec.server.warm import warm_up

POLL_SECONDS = 0.3
FIRST_RETRY_SECONDS = 1.0
LONGEST_RETRY_SECONDS = 30.0


class ModelWatcher:
    """Keeps `served` on the newest good model file.

    Args:
        path: The model file.
        events: The database of live feedback.
        remotes: Where a cross-domain model's other domains are.
        copies: What the workers share, or None in a server of one process.
        say: Takes a line for the operator.

    Attributes:
        served: The model that answers now.
        problem: Why the file on disk is not the one being served. Empty if it is.
    """

    def __init__(
        self,
        path: Path,
        events: EventsDatabase,
        *,
        remotes: Mapping[str, str],
        copies: SharedCopies | None,
        say: Callable[[str], None],
    ) -> None:
        self._path = path
        self._events = events
        self._remotes = remotes
        self._copies = copies
        self._say = say
        self._parent = os.getppid()
        self._stop = threading.Event()
        self._swap_lock = threading.Lock()
        self._retired: list[weakref.ref[ServedModel]] = []
        self._last_signature = self._signature()
        self._retry_at = 0.0
        self._retry_seconds = FIRST_RETRY_SECONDS
        self.problem = ""
        try:
            self.served = self._open(self._last_signature)
        except (ContextRecError, OSError) as error:
            if copies is None:
                raise
            good = copies.newest()
            if good is None:  # the temporary folder may just have been cleaned
                self.served = self._open(self._last_signature)
            else:  # a worker that starts late joins the others on their copy
                self.served = self._open(good.stem)
                self.problem = str(error)
        threading.Thread(target=self._watch, daemon=True).start()

    def stop(self) -> None:
        """Stop watching the file."""
        self._stop.set()

    def attach_store(self) -> None:
        """Lay the live store over a model that was loaded before the store could be opened.

        Raises:
            LiveStoreError: The store failed.
        """
        with self._swap_lock:
            served = self.served
            self._adopt(served.recommender)
            self.served = ServedModel(served.variant, served.recommender, self._events.reader, written=served.written)

    def _adopt(self, recommender: Recommender) -> None:
        if self._events.is_open:
            self._events.adopt(scale=recommender.fitted.feedback.scale, hidden=recommender.fitted.live.hidden)

    def _signature(self) -> str:
        try:
            status = self._path.stat()
        except OSError:
            return "missing"
        return f"{status.st_ino}-{status.st_size}-{status.st_ctime_ns}"

    def _open(self, signature: str) -> ServedModel:
        copy = self._copies.copy_of(self._path, signature) if self._copies else None
        recommender = load(
            copy or self._path, mapped=copy is not None, remotes=self._remotes, beside=self._path, events=None
        )
        self._adopt(recommender)
        recommender = warm_up(recommender, copy.with_suffix(".npy") if copy else None)
        original = copy if copy and signature != self._signature() else self._path  # the file may be gone by now
        return ServedModel(self._path.stem, recommender, self._events.reader, written=original.stat().st_mtime)

    def _watch(self) -> None:
        while not self._stop.wait(POLL_SECONDS):
            if self._copies and os.getppid() != self._parent:  # the supervisor was killed, and left this worker behind
                self._copies.remove()
                os.kill(os.getpid(), signal.SIGTERM)
                return
            self._free_retired()
            signature = self._signature()
            if signature != self._last_signature:
                self._last_signature = signature
                self._retry_seconds = FIRST_RETRY_SECONDS
                self._switch()
            elif self.problem and time.monotonic() >= self._retry_at:
                self._switch()

    def _switch(self) -> None:
        """Serve the file, or plan another try: a fault may lie outside the file, and pass."""
        try:
            with self._swap_lock:
                self._serve(self._open(self._last_signature))
        except Exception as error:  # whatever is wrong, the old model must go on
            problem = error.note if isinstance(error, ContextRecError) else str(error) or type(error).__name__
            if problem != self.problem:
                version = self.served.recommender.version
                self._say(Note("model_refused", "Kept the model {version}: {cause}", version=version, cause=problem))
            self.problem = problem
            self._retry_at = time.monotonic() + self._retry_seconds
            self._retry_seconds = min(2 * self._retry_seconds, LONGEST_RETRY_SECONDS)
        gc.collect()  # a model that was opened and then refused is garbage too

    def _serve(self, fresh: ServedModel) -> None:
        self._retired.append(weakref.ref(self.served))
        self.served = fresh
        self.problem = ""
        self._say(Note("model_switched", "Now serving the model {version}.", version=fresh.recommender.version))

    def _free_retired(self) -> None:
        """Collect an old model once its last request has ended.

        A model's caches refer back to it, so only the cycle collector can free it. That counts objects and not bytes,
        and by itself may not run for days.
        """
        in_use = [served for served in self._retired if served() is not None]
        if len(in_use) < len(self._retired):
            gc.collect()
        self._retired = in_use
