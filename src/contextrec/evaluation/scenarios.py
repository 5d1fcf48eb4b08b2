"""What is asked of the models on a split. A new kind of held-out case is one more `Scenario`."""

from collections.abc import Callable
from typing import NamedTuple

from contextrec.data.splits import Split
from contextrec.evaluation.metric_table import Setup
from contextrec.evaluation.protocol import Protocol
from contextrec.metrics.cases import Cases
from contextrec.models.base import Model
from contextrec.models.toppop import TopPop


class Scenario(NamedTuple):
    """A kind of held-out case, with the simple model that every set-up should beat on it."""

    cases: Callable[[Split, Protocol], Cases]
    baseline: Setup
    baseline_model: Model


def _cases_of_users(split: Split, protocol: Protocol) -> Cases:
    return Cases.of(split, protocol.relevant(split.test), include_seen=protocol.include_seen)


USER_LISTS = Scenario(_cases_of_users, baseline=Setup("popularity"), baseline_model=TopPop(positive=True))
"""A list for each user and context, from the user's whole training history."""
