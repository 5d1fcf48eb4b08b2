"""What goes into the live store and comes out of it. Importing this does not import SQLAlchemy."""

from typing import NamedTuple

from contextrec.core.errors import StorageError


class LiveStoreError(StorageError):
    """The events database failed, perhaps only for the moment."""


class LiveEvent(NamedTuple):
    """One event as it was sent. A guest's event has its session as its user."""

    user: str
    item: str
    rating: float | None
    event: str | None
    timestamp: int
    """Milliseconds since 1970."""
    scale: str | None
    """The `Feedback.scale` of the model that accepted it, if that is known."""
    context: str = "{}"
    """A JSON object of texts."""
    id: str | None = None
    session: str | None = None
    order: str | None = None
    """The id of an order or a basket."""

    @property
    def signs_in(self) -> bool:
        """Whether it names both a session and a user, and so joins the two."""
        return self.session is not None and self.session != self.user


class UserChanges(NamedTuple):
    """What the database holds on one user beyond what a model has taken.

    The last three fields concern everybody. They are read along because that spares a request further queries.
    """

    events: list[LiveEvent]
    erasure: int | None
    """The number of the user's latest erasure."""
    hidden_changes: int
    """Changes whenever an item is hidden or shown."""
    last_item_update: int
    """The number of the latest `ItemUpdate`, or 0."""
    last_erasure: int
    """The number of anybody's latest erasure, or 0."""


class SignIn(NamedTuple):
    """An event that named both a session and a user."""

    number: int
    session: str
    user: str | None
    """None once that user is erased."""
    timestamp: int


class ItemUpdate(NamedTuple):
    """One entry in the log of changes to the catalogue. The store does not look into its body."""

    number: int
    time: int
    """Milliseconds since 1970."""
    body: str


class Snapshot(NamedTuple):
    """All that a fit takes from the database, at one moment."""

    events: dict[int, LiveEvent]
    """By number, in order of arrival."""
    erased: dict[str, int | None]
    """When each erased user was erased, if that is known."""
    erased_sign_ins: list[SignIn]
    hidden: list[str]
    branch_ends: dict[str, int]


class Erasure(NamedTuple):
    """The outcome of erasing a user."""

    events: int
    scrubbed: bool
    """False while another program's open read keeps the old bytes in SQLite's files."""
