"""What ranking asks of a fitted re-ranker."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from contextrec.data.context import Situation
from contextrec.kernels.jit import Floats, Ints


class Citation(NamedTuple):
    """A figure behind a re-ranking: under `conditions`, a feature (or, with no `label`, the item) has this lift."""

    conditions: Sequence[int]
    label: int | None
    lift: float


class Reranker(Protocol):
    def factors(self, situations: Ints, *, new: bool) -> Floats:
        """Situations x items: a factor on each score, or NaN to remove the item. `new` users have no history."""

    def applies(self, *, new: bool) -> bool:
        """Whether context has any say for such users."""

    def citation(self, situation: Situation, item: int, *, new: bool) -> Citation | None:
        """What raised the item, or let it through."""
