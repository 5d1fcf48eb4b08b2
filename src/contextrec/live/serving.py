"""A server's view of the live store, which goes on answering while the database is down or hangs."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import sqlalchemy as sql

from contextrec.core.errors import ContextRecError
from contextrec.core.notes import Note
from contextrec.live.database import Source
from contextrec.live.names import Address
from contextrec.live.opening import open_source
from contextrec.live.reader import EventsReader
from contextrec.live.records import ItemUpdate, LiveStoreError, SignIn, UserChanges

CHECK_SECONDS = 0.25
CLOSE_SECONDS = 1.0  # how long closing waits for a check, which may hang

UNAVAILABLE = Note(
    "store_unavailable",
    "The live store cannot be reached, so this answer lacks the events since the fit. Hidden items, item updates and "
    "erased users are as last known.",
)


class _Memory:
    """What must be honoured in an outage too. Each part is at least as new as its number says.

    Threads update it without a lock, since a request must not wait for a thread whose read hangs.
    """

    def __init__(self) -> None:
        self.hidden: tuple[int, dict[str, bool]] = (-1, {})
        self.item_updates: list[ItemUpdate] = []
        self.last_erasure = 0
        self.erasures: dict[str, int] = {}
        self.erased_sign_ins: dict[str, SignIn] = {}

    @property
    def last_item_update(self) -> int:
        return self.item_updates[-1].number if self.item_updates else 0

    def catch_up(self, reader: EventsReader, changes: UserChanges) -> None:
        """Read whatever `changes` shows to be new, by the base class's methods, which fail rather than use memory."""
        if changes.hidden_changes > self.hidden[0]:
            self.hidden = changes.hidden_changes, EventsReader.is_hidden(reader)
        if changes.last_erasure > self.last_erasure:
            self.erasures.update(reader.erasures(after=self.last_erasure))
            for sign_in in reader.erased_sign_ins(after=self.last_erasure):
                self.erased_sign_ins[sign_in.session] = sign_in
            self.last_erasure = changes.last_erasure
        if changes.last_item_update > self.last_item_update:
            known = self.item_updates
            new = EventsReader.item_updates(reader, after=known[-1].number if known else 0)
            first = reader.first_item_update()  # a newer entry may have replaced the older ones
            if not new or new[-1].number >= first:
                self.item_updates = [update for update in known + new if update.number >= first]


class ServingReader(EventsReader):
    """A reader for requests: its reads never connect, and wait only a moment.

    The first read that fails begins an outage, in which all that a list needs is answered from memory. A background
    thread keeps that memory up to date, and ends the outage once a new connection works.

    Attributes:
        failure: Why the store cannot be read now, or None if it can.
    """

    def __init__(self, address: Address, say: Callable[[str], None]) -> None:
        """Open the store. `say` takes a line for the operator when an outage begins or ends.

        Raises:
            ContextRecError: It cannot be read, or is no live store.
        """
        self._closed = threading.Event()
        self._closed.set()  # until there is something to close
        self._background = EventsReader(address)
        self.name = self._background.name
        self.failure: ContextRecError | None = None
        self._address = self._background._address
        self._say = say
        self._memory = self._read_memory()
        self._quick = open_source(address, short_timeouts=True)
        self._closed.clear()
        self._checking = threading.Thread(target=self._keep_checking, daemon=True)
        self._checking.start()

    def __reduce__(self) -> tuple[Any, ...]:
        return EventsReader.__new__, (EventsReader,), self.__getstate__()

    @property
    def notes(self) -> list[Note]:
        """What an answer must say about the store."""
        return [] if self.failure is None else [UNAVAILABLE]

    @property
    def last_hidden(self) -> dict[str, bool]:
        """`is_hidden` as it was last read. It is the same object until that changes."""
        return self._memory.hidden[1]

    def close(self) -> None:
        """Stop the background thread, and close the connections."""
        if not self._closed.is_set():
            self._closed.set()
            self._checking.join(CLOSE_SECONDS)
            self._quick.close()
            self._background.close()

    def check_available(self) -> None:
        """Fail at once in an outage.

        Raises:
            LiveStoreError: With the cause of the outage.
        """
        failure = self.failure
        if failure is not None:
            raise _Outage(failure.note)

    def snapshot(self) -> AbstractContextManager[sql.Connection]:
        """See `EventsReader.snapshot`. It has a connection of its own, so that requests never wait for it."""
        self.check_available()
        return self._background.snapshot()

    def changes(self, user: str | None, after: int) -> UserChanges:
        """See `EventsReader.changes`. In an outage there are no events."""
        memory = self._memory
        try:
            changes = super().changes(user, after)
            memory.catch_up(self, changes)
        except LiveStoreError as error:
            self._begin_outage(error)
            erasure = None if user is None else memory.erasures.get(user)
            return UserChanges([], erasure, memory.hidden[0], memory.last_item_update, memory.last_erasure)
        return changes

    def changes_of_all(self, after: int) -> dict[str, UserChanges]:
        """See `EventsReader.changes_of_all`. In an outage they are those of the erased users."""
        try:
            self.check_available()
            return self._background.changes_of_all(after)  # it may take longer than a list's read is allowed
        except LiveStoreError as error:
            self._begin_outage(error)
            return {user: self.changes(user, after) for user in list(self._memory.erasures)}

    def first_sign_in(self, session: str, after: int) -> SignIn | None:
        """See `EventsReader.first_sign_in`. In an outage only those of erased users are known."""
        try:
            return super().first_sign_in(session, after)
        except LiveStoreError as error:
            self._begin_outage(error)
            sign_in = self._memory.erased_sign_ins.get(session)
            return sign_in if sign_in is not None and sign_in.number > after else None

    def is_hidden(self) -> dict[str, bool]:
        """See `EventsReader.is_hidden`."""
        try:
            return super().is_hidden()
        except LiveStoreError as error:
            self._begin_outage(error)
            return self.last_hidden

    def item_updates(self, after: int = 0) -> list[ItemUpdate]:
        """See `EventsReader.item_updates`."""
        try:
            return super().item_updates(after)
        except LiveStoreError as error:
            self._begin_outage(error)
            return [update for update in self._memory.item_updates if update.number > after]

    def _source(self) -> Source:
        self.check_available()
        return self._quick

    def _read_memory(self) -> _Memory:
        memory = _Memory()
        memory.catch_up(self._background, self._background.changes(None, after=0))
        return memory

    def _begin_outage(self, error: ContextRecError) -> None:
        if self.failure is None and not isinstance(error, _Outage):
            self.failure = error
            self._say(error.note.within("Serving from the model alone. {note}"))

    def _keep_checking(self) -> None:
        while not self._closed.wait(CHECK_SECONDS):
            if self.failure is None:
                self.changes(None, after=0)
            else:
                self._try_to_recover()

    def _try_to_recover(self) -> None:
        try:
            self._quick.close()
            self._background = EventsReader(self._address)  # the old one closes once no thread hangs in it
            memory = self._read_memory()  # anew, since the database may have been restored from a backup
            self._quick = open_source(self._address, short_timeouts=True)
        except ContextRecError as error:
            self.failure = error
        else:
            self._memory = memory
            self.failure = None
            self._say(Note("store_recovered", "The live store {path} answers again.", path=self.name))


class _Outage(LiveStoreError):
    """A read that was not even tried."""
