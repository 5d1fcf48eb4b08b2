"""How a data set's tables were read, so that further tables can be read in the same way."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class ReadOptions:
    """The options of `read`, which documents them, after they were checked."""

    context: list[str] = field(default_factory=list)
    features: list[str] = field(default_factory=list)
    columns: dict[str, str] = field(default_factory=dict)
    """The column that was chosen for a role. An empty name says that the role has none."""
    feedback: Literal["ratings", "counts"] | None = None
    positive: float | None = None
    unrated: float | Literal["auto"] | None = "auto"
    weights: Mapping[str, float] = field(default_factory=dict)
    """By the event type's plain name."""
    bins: Mapping[str, int | Sequence[float]] = field(default_factory=dict)
    """By the context key's plain name."""
    timezone: str = "UTC"
    dates: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None

    @property
    def expected(self) -> list[str]:
        """Every column that the options name."""
        return [*self.columns.values(), *self.context, *self.features]
