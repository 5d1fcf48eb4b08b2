"""What names a live store: the path of an SQLite file, or a PostgreSQL URL."""

import os
import re
from pathlib import Path

from contextrec.core.errors import SettingError
from contextrec.core.urls import is_url, redact, split_table

Address = str | os.PathLike[str]

_POSTGRESQL = re.compile(r"postgres(ql)?(\+psycopg)?://")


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
