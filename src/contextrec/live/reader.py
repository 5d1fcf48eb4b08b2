"""Reading the live store. A reader never changes it, and sees each write at once."""

import os
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import sqlalchemy as sql

from contextrec.live import queries, tables
from contextrec.live.database import Query, Source, moved
from contextrec.live.names import Address, is_postgresql, store_name
from contextrec.live.opening import open_source
from contextrec.live.records import ItemUpdate, LiveEvent, SignIn, Snapshot, UserChanges
from contextrec.live.sqlite import SqliteSource, image_of


class EventsReader:
    """A read-only view of a live store, which any thread may use. A read that fails raises `LiveStoreError`.

    It can be pickled, and then takes the store's present content along, and no password.

    Attributes:
        name: The store's absolute path, or its URL without the password.
    """

    def __init__(self, address: Address) -> None:
        """Open the store at a path or a PostgreSQL URL.

        Raises:
            ContextRecError: It cannot be read, or is no live store.
        """
        self._sources: dict[int, Source] = {}
        self.name = store_name(address)
        self._address = address if is_postgresql(address) else self.name  # the working directory may change
        self._image: bytes | None = None
        self.changes(None, after=0)  # so that an unusable store fails here

    def __getstate__(self) -> dict[str, Any]:
        with self.snapshot() as connection:
            return {"name": self.name, "_image": image_of(connection), "_sources": {}}

    def __del__(self) -> None:
        self.close()

    def close(self) -> None:
        """Close this process's connections."""
        if os.getpid() in self._sources:
            self._sources.pop(os.getpid()).close()

    def snapshot(self) -> AbstractContextManager[sql.Connection]:
        """Return a connection whose queries all see one moment, while servers go on writing."""
        return self._source().snapshot()

    def changes(self, user: str | None, after: int) -> UserChanges:
        """Return the user's latest events numbered above `after`, in order of arrival, and their erasure.

        The events include what they did as a guest before they signed in.
        """
        source, parameters = self._source(), {"user": user, "after": after}
        ((has_events, *numbers, moved_to),) = source.fetch(queries.USER_SUMMARY, parameters)
        if moved_to is not None:
            raise moved(self.name, moved_to)
        if not has_events:
            return UserChanges([], *numbers)
        rows = source.fetch(queries.LATEST_EVENTS, parameters)
        if len(rows) == queries.MAX_LIVE_EVENTS:
            rows = source.fetch(queries.LATEST_EVENTS_OF_EACH_TYPE, parameters)
        return UserChanges([LiveEvent(*row) for row in reversed(rows)], *numbers)

    def changes_of_all(self, after: int) -> dict[str, UserChanges]:
        """Return the `changes` of everybody who has any, in a few queries and not one for each.

        They are the users with events numbered above `after`, the guests who signed in since, and all erased users.
        """
        nothing = self.changes(None, after)
        events: dict[str, list[LiveEvent]] = {}
        for owner, *fields in self._fetch(queries.LATER_EVENTS, after=after):
            events.setdefault(owner, []).append(LiveEvent(*fields))
        erasures = self.erasures()
        sessions = {session for (session,) in self._fetch(queries.SIGNED_IN_SESSIONS, after=after)}
        by_user = {}
        for user in events.keys() | erasures.keys() | sessions:
            own_events = events.get(user, [])
            if len(own_events) > queries.MAX_LIVE_EVENTS:
                by_user[user] = self.changes(user, after)
            else:
                by_user[user] = nothing._replace(events=own_events, erasure=erasures.get(user))
        return by_user

    def first_sign_in(self, session: str, after: int) -> SignIn | None:
        """Return the session's earliest sign-in among those numbered above `after`."""
        rows = self._fetch(queries.FIRST_SIGN_IN, session=session, after=after)
        return SignIn(*rows[0]) if rows else None

    def erasures(self, after: int = 0) -> dict[str, int]:
        """Return the users whose latest erasure is numbered above `after`, with that number."""
        return dict(self._fetch(queries.ERASURES, after=after))

    def erased_sign_ins(self, after: int = 0) -> list[SignIn]:
        """Return what is left of the sign-ins of the users whose erasure is numbered above `after`."""
        return [SignIn(*row) for row in self._fetch(queries.ERASED_SIGN_INS, after=after)]

    def was_written(self) -> bool:
        """Return whether the store ever took an event, an erasure, a hidden item or an item update."""
        changes = self.changes(None, after=0)
        return bool(changes.hidden_changes or changes.last_item_update or any(self.branch_ends().values()))

    def branch_ends(self) -> dict[str, int]:
        """Return the last number of each branch."""
        return dict(self._fetch(queries.BRANCH_ENDS))

    def taken_by(self, positions: Mapping[str, int]) -> int:
        """Return the last number here that a model has taken, given how far it read each branch."""
        ends = self.branch_ends()
        return max((min(end, positions[name]) for name, end in ends.items() if name in positions), default=0)

    def is_hidden(self) -> dict[str, bool]:
        """Return each item that was ever hidden or shown here, with whether it is hidden now."""
        return {item: bool(is_hidden) for item, is_hidden in self._fetch(queries.IS_HIDDEN)}

    def hidden(self, by_model: list[str]) -> list[str]:
        """Return the hidden items: this store's, and those of `by_model` that it has not shown again."""
        states = dict.fromkeys(by_model, True) | self.is_hidden()
        return sorted(item for item, is_hidden in states.items() if is_hidden)

    def first_item_update(self) -> int:
        """Return the number of the oldest item update that is kept, or 0."""
        ((number,),) = self._fetch(queries.FIRST_ITEM_UPDATE)
        return int(number or 0)

    def last_item_update(self) -> int:
        """Return the number of the latest item update, or 0."""
        return self.changes(None, after=0).last_item_update

    def item_updates(self, after: int = 0) -> list[ItemUpdate]:
        """Return the item updates numbered above `after`, in order."""
        return [ItemUpdate(*row) for row in self._fetch(queries.ITEM_UPDATES, after=after)]

    def everything(self) -> Snapshot:
        """Return all that a fit takes."""
        with self.snapshot() as connection:
            rows = connection.execute(queries.ALL_EVENTS.execution_options(yield_per=50_000))
            events = {number: LiveEvent(*fields) for number, *fields in rows}
            erased = connection.execute(sql.select(tables.erased.c.user, tables.erased.c.timestamp)).all()
            return Snapshot(
                events=events,
                erased={row.user: row.timestamp for row in erased},
                erased_sign_ins=[SignIn(*row) for row in connection.execute(queries.ERASED_SIGN_INS, {"after": 0})],
                hidden=list(connection.scalars(tables.hidden.select())),
                branch_ends={row[0]: row[1] for row in connection.execute(queries.BRANCH_ENDS)},
            )

    def _fetch(self, query: Query, **parameters: Any) -> Sequence[Any]:
        return self._source().fetch(query, parameters)

    def _source(self) -> Source:
        process = os.getpid()  # neither database allows carrying a connection into a forked child
        if process not in self._sources:
            source = open_source(self._address) if self._image is None else SqliteSource(self.name, self._image)
            if self._sources.setdefault(process, source) is not source:  # another thread was quicker
                source.close()
        return self._sources[process]
