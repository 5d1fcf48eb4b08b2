"""Switching to a new model file while requests go on."""

import os
import shutil
import signal
import threading
from collections.abc import Callable, Mapping
from pathlib import Path

from contextrec.errors import ContextRecError
from contextrec.recommender import load
from contextrec.server.live import Served
from contextrec.server.warm import warmed
from contextrec.storage.events_db import EventsDatabase

POLL_SECONDS = 0.3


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
