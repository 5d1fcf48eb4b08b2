"""Live state laid over a fitted model: later events, erased users, hidden items and item updates."""

import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from contextrec.data.catalogue import Catalogue
from contextrec.data.event_types import EventType
from contextrec.kernels.jit import Flags, Ints
from contextrec.live.address import open_reader
from contextrec.live.records import LiveEvent, UserChanges
from contextrec.pipeline.fitted import FittedModel
from contextrec.pipeline.habits import LiveSituations
from contextrec.pipeline.live_catalogue import CatalogueState, LiveCatalogue
from contextrec.pipeline.sign_ins import StoredGuests

if TYPE_CHECKING:
    from contextrec.live.reader import EventsReader

LOOK_SECONDS = 1.0  # between two looks for a store that is not there yet


class Live(NamedTuple):
    """What has changed for one user since the fit."""

    events: Sequence[LiveEvent] = ()
    erased: bool = False
    """Whether to ignore what the fit stored of the user, and to ask no other domain about them."""
    shown: Flags | None = None
    """The items that are not hidden, or None if all are shown."""
    situations: Ints | None = None
    """The context of each of `events` as in `EventLog.situation`, if the model goes by that."""
    guests: Sequence[int] = ()
    """The model's guests who turned out to be this user. Their stored events come before `events`."""


class Overlay:
    """The one way in which requests and batches read live state. With no store, it is the state at the fit."""

    def __init__(self, fitted: FittedModel, store: "EventsReader | None", awaited: Path | None = None) -> None:
        """Lay `store` over the model or, with none, the database at `awaited` as soon as a server makes one there."""
        self._fitted = fitted
        self._situations = LiveSituations.of(fitted)
        self._awaited = awaited
        self._next_look = 0.0
        self.live_catalogue = LiveCatalogue(fitted)
        self._at_fit = Live(shown=_shown_without(fitted.catalogue, fitted.live.hidden))
        self._shown: tuple[tuple[int, int], Flags | None] = ((-1, 0), None)
        self._taken = 0 if store is None else store.taken_by(fitted.live.positions)
        self._store = store

    def __reduce__(self) -> tuple[Any, ...]:
        return Overlay, (self._fitted, self._store, self._awaited)

    @property
    def store(self) -> "EventsReader | None":
        """The live store, if there is one by now."""
        if self._awaited is not None and self._store is None and time.monotonic() >= self._next_look:
            self._next_look = time.monotonic() + LOOK_SECONDS
            if self._awaited.exists():
                store = open_reader(self._awaited)
                self._taken = store.taken_by(self._fitted.live.positions)
                self._store = store
        return self._store

    def catalogue(self) -> Catalogue:
        """Return the catalogue as it is now. It is the same object until something changes.

        The items of the fit keep their indices, and items that were added later come after them.
        """
        return self.state().catalogue

    def state(self) -> CatalogueState:
        """Return the items as they are now."""
        return self.for_request(None)[1]

    def of_user(self, user: str | None) -> Live:
        """Return the live state as it concerns one user, or a visitor with no id."""
        return self.for_request(user)[0]

    def for_request(self, user: str | None) -> tuple[Live, CatalogueState]:
        """Return what `of_user` and `state` do, as of one moment."""
        store = self.store
        if store is None:
            return self._at_fit, self.live_catalogue.state
        return self._state_of(user, store.changes(user, after=self._taken), store)

    def _state_of(self, user: str | None, changes: UserChanges, store: "EventsReader") -> tuple[Live, CatalogueState]:
        items = self.live_catalogue.caught_up(store, changes.last_item_update)
        version, shown = self._shown
        if version != (changes.hidden_changes, len(items.catalogue)):
            shown = _shown_without(items.catalogue, self.hidden())
            self._shown = (changes.hidden_changes, len(items.catalogue)), shown
        events, erased = changes.events, False
        if changes.erasure is not None:
            types, _ = self._fitted.feedback.classified([event.event for event in events])
            if (types == EventType.IMPRESSION).all():  # being shown an item is no sign of having come back
                events = []
            # A fit that knew of the erasure holds only what the user did afterwards, if anything.
            came_back = bool(events) or self._fitted.users.index(str(user)) >= 0
            erased = changes.erasure > self._taken or not came_back
        situations = self._situations.find(events) if self._situations and events else None
        guests = StoredGuests(self._fitted, store, self._taken)
        live = Live(events, erased or guests.has_signed_in(user), shown, situations, guests.joined_to(user, events))
        return live, items

    def shown(self) -> Flags | None:
        """Return the items that are not hidden, or None if all are shown."""
        return self.of_user(None).shown

    def index_of(self, user: str) -> int:
        """Return the user's index in the model, or -1 if they are unknown or erased."""
        return -1 if self.of_user(user).erased else self._fitted.users.index(user)

    def changes(self, users: Iterable[str] | None = None) -> dict[str, Live]:
        """Return the state of each user who has later events or was erased, among `users` or among all."""
        store = self.store
        if store is None:
            return {}
        if users is None:
            changed = store.changes_of_all(after=self._taken)
            states = {user: self._state_of(user, changes, store)[0] for user, changes in changed.items()}
        else:
            states = {user: self.of_user(user) for user in users}
        return {user: live for user, live in states.items() if live.events or live.erased}

    def hidden(self) -> list[str]:
        """Return the ids of the hidden items."""
        at_fit = self._fitted.live.hidden
        return at_fit if self.store is None else self.store.hidden(by_model=at_fit)


def _shown_without(catalogue: Catalogue, hidden: list[str]) -> Flags | None:
    if not hidden:
        return None
    indices = catalogue.items.indices(hidden)
    shown = np.ones(len(catalogue), np.bool_)
    shown[indices[indices >= 0]] = False
    return shown
