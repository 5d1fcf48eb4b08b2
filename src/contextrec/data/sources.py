"""Where a data set was read from, so that it can be read again."""

from dataclasses import dataclass
from typing import Any

from contextrec.core.stored import stored


@stored("sources")
@dataclass(frozen=True)
class Sources:
    """The arguments of `read`. Each table is a full path, a pattern, or a URL with no password."""

    events: list[str]
    """Without the live stores, which are in `LiveSources`."""
    users: str | None
    items: str | None
    options: dict[str, Any]
    """The other arguments, as plain values."""
