"""The models that one server answers from. Routes reach the current model only through here."""

from collections.abc import Mapping

from contextrec.core.errors import SettingError
from contextrec.core.notes import unknown
from contextrec.live.writer import EventsDatabase
from contextrec.server.served import ServedModel
from contextrec.server.watcher import ModelWatcher


class Variants:
    """One model, or the several of an experiment, over one live store.

    Attributes:
        watchers: By variant's name. Each keeps its variant on the newest good file.
        names: The variants, in the order in which they were given.
        events: The live store.
    """

    def __init__(self, watchers: Mapping[str, ModelWatcher], events: EventsDatabase) -> None:
        self.watchers = watchers
        self.names = list(watchers)
        self.events = events

    def served(self, name: str | None = None) -> ServedModel:
        """Return the current model of a variant, by default of the first. Call it once for a request.

        Raises:
            SettingError: There is no such variant.
        """
        watcher = self.watchers.get(self.names[0] if name is None else name)
        if watcher is None:
            raise SettingError(unknown("variant", name, self.names), "variant")
        return watcher.served

    def all(self) -> list[ServedModel]:
        """Return the current model of each variant."""
        return [watcher.served for watcher in self.watchers.values()]

    def close(self) -> None:
        """Stop watching the files, and close the store."""
        for watcher in self.watchers.values():
            watcher.stop()
        self.events.close()
