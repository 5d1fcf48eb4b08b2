"""How a model was made, so that a refit can make it again."""

from dataclasses import dataclass
from typing import Any

from contextrec.core.stored import stored
from contextrec.data.sources import Sources
from contextrec.models.base import Model


@stored("origin")
@dataclass(frozen=True)
class Origin:
    """The arguments of `read` and `fit`. It holds no password."""

    sources: Sources
    model: Model | str
    """The model as it was asked for, and not as it was tuned; or `auto`."""
    settings: dict[str, Any]
    """Those of `auto` that differ from their defaults."""
    remotes: dict[str, str]
    rerank: str
    rerank_settings: dict[str, Any]
    """Those that differ from their defaults."""
    scenarios: tuple[str, ...] | None
    tune: bool | None
    seed: int
    rules_from: str | None
    map: str | None
    cluster: str | None
    """A scheduler's address, or `local`."""
