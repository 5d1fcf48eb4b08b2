"""Starting while the live store is down, and taking it into use once it answers."""

import json
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from contextrec.core.errors import ContextRecError
from contextrec.core.notes import Note
from contextrec.io.files import replacing
from contextrec.server.counting import ListCounter
from contextrec.server.variants import Variants

POLL_SECONDS = 0.25
CLOSE_SECONDS = 1.0  # how long closing waits for a try to connect, which may hang


class HiddenItemsFile:
    """A copy of a store's hidden items beside a model, so that they stay hidden through a restart in an outage.

    Args:
        model: The model file.
        store: The store's name. The copy of another store is ignored.

    Attributes:
        items: Those in the file.
    """

    def __init__(self, model: Path, store: str) -> None:
        self._path = model.with_name(f".{model.stem}.hidden.json")
        self._store = store
        self.items: list[str] = []
        with suppress(OSError, ValueError):
            self.items = json.loads(self._path.read_bytes()).get(store, [])

    def save(self, items: list[str]) -> None:
        """Write the items, if they have changed.

        Raises:
            StorageError: The file cannot be written.
        """
        if items != self.items:
            with replacing(self._path, private=True) as draft:
                draft.write_text(json.dumps({self._store: items}), encoding="utf-8")
            self.items = items


class Standby:
    """Opens the store for a worker whose models are loaded: at once, or else in a thread as soon as it answers.

    The thread also keeps the copy of the hidden items up to date.

    Args:
        variants: The models, with their store.
        counter: That of the lists.
        hidden_file: The copy, or None for a store that lies on this host.
        say: Takes a line for the operator.
    """

    def __init__(
        self, variants: Variants, counter: ListCounter, hidden_file: HiddenItemsFile | None, say: Callable[[str], None]
    ) -> None:
        self._variants = variants
        self._counter = counter
        self._hidden_file = hidden_file
        self._say = say
        self._saved: dict[str, bool] | None = None
        self._last_failure: str | None = None
        self._is_attached = self._try_to_attach()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Stop, after a last update of the copy."""
        self._stop.set()
        self._thread.join(CLOSE_SECONDS)

    def _run(self) -> None:
        while not self._stop.wait(POLL_SECONDS):
            if not self._is_attached:
                self._is_attached = self._try_to_attach()
            self._save_hidden()
        self._save_hidden()

    def _try_to_attach(self) -> bool:
        events = self._variants.events
        try:
            events.open()
            self._counter.join_experiment()
            for watcher in self._variants.watchers.values():
                watcher.attach_store()
        except ContextRecError as error:
            if str(error) != self._last_failure:  # a wrong password shows only once the database is up
                self._say(error.note.within("Serving without the live store and users' histories. {note}"))
            self._last_failure = str(error)
            return False
        if self._last_failure is not None:
            self._say(Note("store_recovered", "The live store {path} answers now.", path=events.name))
        return True

    def _save_hidden(self) -> None:
        states = self._variants.events.reader.last_hidden
        if self._hidden_file is None or states is self._saved:
            return
        self._saved = states
        try:
            self._hidden_file.save(sorted(item for item, is_hidden in states.items() if is_hidden))
        except ContextRecError as error:
            self._say(error.note.within("A start while the live store is down would show hidden items. {note}"))
