"""Naming tables so that they are found again later, from any working folder."""

import glob
import os
import re
from dataclasses import asdict
from pathlib import Path

from contextrec.core.urls import is_url, redact
from contextrec.data.read_options import ReadOptions
from contextrec.data.sources import Sources
from contextrec.io.archives import STANDARD_INPUT
from contextrec.io.live_events import is_log
from contextrec.io.tables import Source, is_path

_RELATIVE_SQLITE = re.compile(r"(sqlite[\w+]*:///)(?!/|\w:)(.*)", re.DOTALL)


def sources_of(events: Source, users: Source | None, items: Source | None, options: ReadOptions) -> Sources | None:
    """Return what `read` needs to read these tables again, or None if one of them cannot be read twice."""
    addresses = []
    for table in events if isinstance(events, list | tuple) else [events]:
        address = lasting_address(table)
        if address is None:
            return None
        if not is_log(address):
            addresses.append(address)
    users_address = lasting_address(users)
    items_address = lasting_address(items)
    if (users is not None and users_address is None) or (items is not None and items_address is None):
        return None
    return Sources(addresses, users_address, items_address, asdict(options))


def lasting_address(source: Source) -> str | None:
    """Return a table's full path or its URL without a password. A frame, a pipe and standard input have none.

    A link is not followed and a pattern is not expanded, since they may stand for other files the next time.
    """
    if is_url(source):
        url = redact(source)
        relative = _RELATIVE_SQLITE.fullmatch(url)
        return f"{relative[1]}{Path.cwd() / relative[2]}" if relative else url
    if not is_path(source) or os.fspath(source) == STANDARD_INPUT:
        return None
    path = Path(source).expanduser()
    if _is_stream(path):
        return None
    if path.is_absolute() or path.exists() or not glob.has_magic(str(path)):
        return str(path.absolute())
    return str(glob.escape(str(Path.cwd())) / path)


def _is_stream(path: Path) -> bool:
    """Whether a path is a pipe, or a name such as `/dev/stdin` for what only this process has open."""
    return path.is_fifo() or path == Path("/dev/stdin") or path.parent in (Path("/dev/fd"), Path("/proc/self/fd"))
