"""What lists go by in a server that has not yet been able to read its live store."""

from collections.abc import Mapping, Sequence
from typing import NoReturn

from contextrec.core.notes import Note
from contextrec.live.database import unreadable
from contextrec.live.reader import EventsReader
from contextrec.live.records import LiveStoreError, SignIn, UserChanges

NEVER_READ = Note(
    "store_unavailable",
    "The live store has been out of reach since this server started. Any user may have been erased, so no stored "
    "history is used. Items are as at the fit, less those that this host last knew to be hidden.",
)


class UnreadStore(EventsReader):
    """Stands in for the store. It takes every user for erased, since any of them may be.

    Args:
        name: The store's.
        hidden: The items that were hidden when this host last read it.
    """

    notes = (NEVER_READ,)

    def __init__(self, name: str, hidden: Sequence[str]) -> None:
        self._sources = {}
        self.name = name
        self.failure = unreadable(name, "it has been out of reach since this server started")
        self.last_hidden = dict.fromkeys(hidden, True)

    def check_available(self) -> NoReturn:
        """Fail, as a `ServingReader` does in an outage.

        Raises:
            LiveStoreError: Always.
        """
        raise LiveStoreError(self.failure.note)

    def taken_by(self, positions: Mapping[str, int]) -> int:
        """Return 0, so that the erasures of `changes` are later than any fit."""
        return 0

    def changes(self, user: str | None, after: int) -> UserChanges:
        """Return an erasure for any user, and nothing else."""
        erasure = None if user is None else 1
        return UserChanges([], erasure, hidden_changes=0, last_item_update=0, last_erasure=1)

    def first_sign_in(self, session: str, after: int) -> SignIn | None:
        """Return None."""
        return None

    def is_hidden(self) -> dict[str, bool]:
        """Return the items that were last known to be hidden."""
        return self.last_hidden

    def _source(self) -> NoReturn:
        """Every other read fails, such as the one by which an audience leaves out erased users."""
        self.check_available()
