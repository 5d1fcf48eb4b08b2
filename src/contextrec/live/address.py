"""Finding and opening a live store. SQLAlchemy is imported only once there is one to open."""

from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from contextrec.live.names import Address, is_postgresql

if TYPE_CHECKING:
    from contextrec.live.reader import EventsReader

# A model keeps only the name of the store that its fit read. The process that read it can still get back in.
_URL_OF_NAME: dict[str, str] = {}


def default_path(model: Path) -> Path:
    """Return the place of a model's events database, unless another is named."""
    return model.with_name(f"{model.stem}.events.db")


def open_reader(address: Address) -> "EventsReader":
    """Open a store for reading.

    Raises:
        ContextRecError: It cannot be reached, or is no live store.
    """
    from contextrec.live.reader import EventsReader

    reader = EventsReader(address)
    if is_postgresql(address):
        _URL_OF_NAME[reader.name] = str(address)
    return reader


def erased_users(stores: Iterable[Address]) -> set[str]:
    """Return the users whom any of the stores has erased."""
    erased: set[str] = set()
    for store in stores:
        with closing(open_reader(store)) as reader:
            erased.update(reader.erasures())
    return erased


def reopen(name: str) -> "EventsReader":
    """Open a store by the name that `LiveSources.paths` has for it.

    The password is the one that this process last used there, or else PostgreSQL's `PGPASSWORD` or `~/.pgpass`.

    Raises:
        ContextRecError: It cannot be reached, or is no live store.
    """
    return open_reader(_URL_OF_NAME.get(name, name))
