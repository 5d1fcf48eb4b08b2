"""Guests whose events are in the model, and who have signed in since the fit."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from contextrec.data.names import guest_id
from contextrec.live.records import LiveEvent
from contextrec.pipeline.fitted import FittedModel

if TYPE_CHECKING:
    from contextrec.live.reader import EventsReader


class StoredGuests:
    """The model's guests, as seen from a live store of which the model has taken the numbers up to `taken`.

    All that the model holds of a guest passes to the first user who signs in to that session after the fit.
    """

    def __init__(self, fitted: FittedModel, store: "EventsReader", taken: int) -> None:
        self._users = fitted.users
        # Only these may pass on. A session's id that equals a customer's number must not get that customer's history.
        self._is_guest = fitted.guests if fitted.live.unidentified is None else fitted.live.unidentified
        self._store = store
        self._taken = taken

    def has_signed_in(self, user: str | None) -> bool:
        """Return whether `user` is a guest of the model whose history has passed to somebody, and so starts anew."""
        if user is None or self._is_guest is None or self._index(user) < 0:
            return False
        session = user.removeprefix(guest_id("session", "")).removeprefix(guest_id("anonymous_id", ""))
        return self._store.first_sign_in(session, after=self._taken) is not None

    def joined_to(self, user: str | None, events: Sequence[LiveEvent]) -> list[int]:
        """Return the indices of the guests who turned out to be `user`, given that user's live events."""
        if self._is_guest is None or not events:
            return []
        indices = []
        sessions = dict.fromkeys(event.session for event in events if event.session not in (None, event.user))
        for session in map(str, sessions):
            for guest in (session, guest_id("session", session), guest_id("anonymous_id", session)):
                index = self._index(guest)
                if index >= 0 and self._passes_to(user, guest, session):
                    indices.append(index)
        return indices

    def _index(self, guest: str) -> int:
        index = self._users.index(guest)
        return index if index >= 0 and self._is_guest is not None and self._is_guest[index] else -1

    def _passes_to(self, user: str | None, guest: str, session: str) -> bool:
        sign_in = self._store.first_sign_in(session, after=self._taken)
        if sign_in is None or sign_in.user != user:
            return False
        erasure = self._store.changes(guest, after=self._taken).erasure
        return erasure is None or erasure <= self._taken
