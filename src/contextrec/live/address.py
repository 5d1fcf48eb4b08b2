"""Where a live store is: the path of an SQLite file, or a PostgreSQL URL.

A command that has no store imports only this and `records`, and so does without SQLAlchemy.
"""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from contextrec.core.errors import SettingError
from contextrec.core.urls import is_url, redact, split_table

if TYPE_CHECKING:
    from contextrec.live.reader import EventsReader

Address = str | os.PathLike[str]

_POSTGRESQL = re.compile(r"postgres(ql)?(\+psycopg)?://")
# A model keeps only the name of the store that its fit read. The process that read it can still get back in.
_URL_OF_NAME: dict[str, str] = {}


def default_path(model: Path) -> Path:
    """Return the place of a model's events database, unless another is named."""
    return model.with_name(f"{model.stem}.events.db")


def is_postgresql(address: object) -> bool:
    """Return whether this is the URL of a PostgreSQL database, and not of one of its tables."""
    return isinstance(address, str) and _POSTGRESQL.match(address) is not None and not split_table(address)[1]


def store_name(address: Address) -> str:
    """Return a store's absolute path, or its URL without the password: all that may be shown or stored.

    Raises:
        SettingError: It is a URL of another kind.
    """
    text = os.fspath(address)
    if is_postgresql(text):
        return redact(text)
    # `Path` turns the "//" of a URL into "/".
    if is_url(text) or text.startswith(("postgresql:/", "postgres:/")):
        message = (
            "A live store is the path of an SQLite file, or postgresql://USER@HOST/DATABASE as a text, with no #TABLE."
        )
        raise SettingError(message, "events", code="bad_store")
    return str(Path(text).expanduser().resolve())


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


def reopen(name: str) -> "EventsReader":
    """Open a store by the name that `LiveSources.paths` has for it.

    The password is the one that this process last used there, or else PostgreSQL's `PGPASSWORD` or `~/.pgpass`.

    Raises:
        ContextRecError: It cannot be reached, or is no live store.
    """
    return open_reader(_URL_OF_NAME.get(name, name))
