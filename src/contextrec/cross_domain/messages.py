"""The one request and the one reply that domains exchange. `docs/protocol.md` describes them for other languages."""

from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Literal, Protocol

from annotated_types import Interval, MaxLen

from contextrec.core.errors import RemoteError
from contextrec.core.notes import Option

MOST_USERS = 1000
MOST_PAIRS = 200_000
LONGEST_ID = 1000
MOST_DIMENSIONS = 256
ALL_PEERS = 10**6
"""The most peers that a question may ask for. It gets as many as the node allows."""
DUMP_TIME_FACTOR = 12
MOST_PATIENCE = 180  # seconds for which a batch waits out a rate limit
Kind = Literal["about", "tastes", "peers", "similarities", "predictions", "ratings", "sums", "terms"]
DUMPS = ("ratings", "sums", "terms")  # about the whole domain, and not about some users
EXACT = {
    "peers": "who resembles whom, from which a caller with accounts of its own can work out ratings",
    "similarities": "single ratings, exactly, to a caller with accounts of its own",
    "predictions": "single ratings, exactly, to a caller who asks many times with other settings",
    "ratings": "every rating",
    "sums": "how active each user is, and the ids of all users and items",
    "terms": "the words of the item texts, with their counts",
}
"""The kinds that have no privacy bound, and what each gives away."""
SHAREABLE = ("tastes", *EXACT)
SHARE_FLAG = Option("share").for_command_line()
"""A node is always started from a shell, so even a message for a Python caller names its option this way."""
Id = Annotated[str, MaxLen(LONGEST_ID)]


@dataclass(frozen=True)
class Question:
    """The slides' `<user, item or none, target domain>`, for many users at once."""

    __pydantic_config__: ClassVar[Any] = {"extra": "forbid"}

    kind: Kind
    users: Annotated[list[Id], MaxLen(MOST_USERS)] = field(default_factory=list)
    items: Annotated[list[list[Id]], MaxLen(MOST_USERS)] | None = None
    """For predictions: each user's items. With none, the node picks each user's best items."""
    target: Id = ""
    peers: Annotated[int, Interval(ge=1, le=ALL_PEERS)] = 20
    similarity: Literal["pearson", "cosine"] = "pearson"
    corated: bool = True
    centered: bool = False
    min_overlap: Annotated[int, Interval(ge=1, le=10**9)] = 6
    shrinkage: Annotated[float, Interval(ge=0, le=1e9)] = 0.0
    version: Literal[1, 2] = 1
    """Version 2 adds `tastes`. A target asks for the other kinds in version 1, which every node understands."""

    def pair_count(self) -> int:
        """Return the number of items in all users' lists."""
        return sum(len(items) for items in self.items or ())


@dataclass(frozen=True)
class Answer:
    """A ragged table. Row r has `counts[r]` entries; each names `ids[entries[e]]` and may have `values[e]`."""

    domain: str
    known: list[bool] = field(default_factory=list)
    """For each user of the question, whether the node holds them. All false from a node that keeps that private."""
    counts: list[int] = field(default_factory=list)
    entries: list[int] = field(default_factory=list)
    ids: list[str] = field(default_factory=list)
    values: list[float] = field(default_factory=list)
    rows: list[str] = field(default_factory=list)
    """The names of the rows, where they are not the question's users."""
    shares: list[str] = field(default_factory=list)
    scale: list[float] = field(default_factory=list)
    """The lowest and the highest rating; empty for a domain with no ratings."""
    version: Literal[1, 2] = 1


def time_limit(question: Question, timeout: float) -> float:
    """Return the seconds that a node gets for a question. One about the whole domain gets longer."""
    return DUMP_TIME_FACTOR * timeout if question.kind in DUMPS else timeout


class TimedOut(RemoteError):
    """A node kept its caller waiting for the whole time limit."""

    @classmethod
    def after(cls, seconds: float) -> "TimedOut":
        """Return the error for this time limit."""
        return cls("it did not answer within {seconds:g} s.", code="node_timed_out", seconds=seconds)


def protocol_error() -> RemoteError:
    """Return the error for an answer that is not valid."""
    return RemoteError("its answer does not follow the protocol.", code="bad_answer")


class Transport(Protocol):
    """A way to reach one node."""

    def ask(self, question: Question, *, patient: bool = False) -> Answer:
        """Send a question.

        Args:
            question: One that is within the protocol's limits.
            patient: Whether to wait out a rate limit.

        Returns:
            The node's answer, which is not yet checked against the question.

        Raises:
            RemoteError: The node gave no answer.
        """
