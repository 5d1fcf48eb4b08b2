"""Database URLs and failures, put into words that never hold a password."""

from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sql

from contextrec.core.errors import SettingError


@contextmanager
def needs_driver(name: str) -> Iterator[None]:
    """Turn the failed import of a driver for the database `name` into an error that says what to install."""
    try:
        yield
    except ImportError as error:
        raise SettingError(
            "{name} needs the driver {driver}. Install it; that of PostgreSQL comes with 'contextrec[databases]'.",
            code="missing_extra",
            name=name,
            driver=error.name,
        ) from None


def cause_of(error: Exception, url: sql.URL | None = None) -> str:
    """Return the first line of what the driver said, without the password of `url`."""
    cause = str(getattr(error, "orig", error)).partition("\n")[0].rstrip(".")
    if url is not None and url.password:
        return cause.replace(url.password, "***")
    return cause


def parse_url(address: str, name: str) -> sql.URL:
    """Parse the URL of a database, which messages call `name`.

    Raises:
        SettingError: It is malformed, or names no known kind of database.
    """
    malformed = SettingError(
        "{name} is no valid database URL. Write it as postgresql://USER@HOST/DATABASE or sqlite:///FILE, with %40 for "
        "an @ in a password, and with #TABLE at the end for a table.",
        code="bad_url",
        name=name,
    )
    try:
        url = sql.make_url(address)
    except (sql.exc.ArgumentError, ValueError):
        raise malformed from None
    if url.drivername == "postgres":  # PostgreSQL's own tools take both spellings
        url = url.set(drivername="postgresql")
    # The rest of a password with an "@" would pass for the host or the database, which a driver's errors print.
    if url.password is not None and "@" in f"{url.host}{url.database}":
        raise malformed
    if url.get_backend_name() == "sqlite" and (url.host or url.database in (None, "", ":memory:")):
        raise malformed
    try:
        url.get_dialect()
    except sql.exc.NoSuchModuleError:
        raise SettingError(
            "{name} names no known kind of database. Start it with postgresql:// or sqlite:///, or give a local file.",
            code="bad_url",
            name=name,
        ) from None
    return url
