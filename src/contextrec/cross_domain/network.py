"""A target's own ratings, cut into domains, together with the remotes that it may ask."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from contextrec.core.errors import SettingError
from contextrec.core.stored import stored
from contextrec.cross_domain.messages import LONGEST_ID, Kind, Question
from contextrec.cross_domain.node import Node
from contextrec.cross_domain.regression import TasteVectors
from contextrec.cross_domain.remotes import Remotes, address_of
from contextrec.data.dataset import Dataset
from contextrec.data.histories import Histories
from contextrec.data.query import Batch, Trace
from contextrec.data.vocabulary import Vocabulary
from contextrec.kernels.jit import Flags, Floats, Ints
from contextrec.kernels.sparse import Sparse, count_pairs, find
from contextrec.models.user_neighborhood import UserNeighborhood, UserSimilarity

WHOLE = ""
"""The name of the target that holds every item."""


class Target(NamedTuple):
    name: str
    people: UserNeighborhood
    holds: Flags
    serves: Flags
    """The items that it answers for."""


def within(histories: Histories, items: Flags) -> Histories:
    keep = items[histories.strengths.indices]
    return Histories(histories.strengths.where(keep), histories.values[keep])


@stored("domains/network", keys={"people": "neighborhood"})
@dataclass(frozen=True)
class Network:
    users: Vocabulary
    items: Vocabulary
    people: UserNeighborhood
    parts: dict[str, Ints]
    """The items of each domain, where one catalogue is cut into several."""
    addresses: dict[str, str]
    shared_items: bool
    timeout: float
    given: dict[str, Any] = field(default_factory=dict, metadata={"stored": False})
    """Sources that the user named in this process. No reply and no key is ever saved."""
    texts: Sequence[str | None] = field(default=(), metadata={"stored": False})

    @classmethod
    def of(
        cls, data: Dataset, remotes: Mapping[str, Any], domain_by: str | None, shared_items: bool, timeout: float
    ) -> "Network":
        parts, catalogue = {}, data.catalogue
        if bool(remotes) and domain_by is not None:
            raise SettingError("--remote and --domain-by were both given. Domains come from one or the other.")
        for label in catalogue.values_of(domain_by, "domain_by").values() if domain_by else ():
            parts[catalogue.labels[label][1]] = catalogue.holders.indices[catalogue.holders.row(label)]
        if len(parts) > 100:
            raise SettingError(f"{domain_by} has {len(parts):,} values, and --domain-by takes up to 100.", "domain_by")
        addresses = {name: address_of(source) for name, source in remotes.items()}
        people = UserNeighborhood(data.histories, data.feedback)
        texts = data.texts or catalogue.titles or ()
        return cls(
            data.users, data.items, people, parts, addresses, shared_items or bool(parts), timeout, dict(remotes), texts
        )

    @cached_property
    def targets(self) -> list[Target]:
        """One for each domain of the catalogue, and the whole for the items that are in none."""
        found, left = [], np.ones(len(self.items), np.bool_)
        for name, items in self.parts.items():
            holds = np.zeros(len(self.items), np.bool_)
            holds[items], left[items] = True, False
            found.append(
                Target(name, UserNeighborhood(within(self.people.histories, holds), self.people.feedback), holds, holds)
            )
        return found + [Target(WHOLE, self.people, np.ones_like(left), left)] * bool(left.any())

    def node(self, target: Target) -> Node:
        return Node(target.name or "the target", self.users, self.items, target.people, self.texts)

    @cached_property
    def remotes(self) -> Remotes:
        if self.parts:
            return Remotes(
                dict.fromkeys(self.parts, ""), {target.name: self.node(target) for target in self.targets}, self.timeout
            )
        return Remotes(self.addresses, self.given, self.timeout)

    def others(self, target: Target) -> list[str]:
        return (
            [] if self.parts and target.name == WHOLE else [name for name in self.remotes.names if name != target.name]
        )

    def by_target(self, items: Ints) -> Iterator[tuple[Target, Ints]]:
        """Each target with the places in `items` that it answers for."""
        return ((target, places) for target in self.targets if len(places := np.flatnonzero(target.serves[items])))

    def peers(
        self, batch: Batch, kind: Kind, likeness: UserSimilarity, count: int, names: Sequence[str] | None = None
    ) -> dict[str, Sparse]:
        """Queries x our users, from each remote that answers."""
        replies = (
            self.remotes.ask(question(kind, batch, likeness, count), batch.trace, names) if any(batch.users) else {}
        )
        return {name: reply.over(self.users) for name, reply in replies.items()}

    @cached_property
    def offers(self) -> dict[str, list[str]]:
        """The kinds that each remote shares. For fitting: it raises `RemoteError` if one does not answer."""
        return {name: reply.shares for name, reply in self.remotes.ask(Question("about"), None).items()}

    def offering(self, *kinds: Kind) -> list[str]:
        """The remotes that share all of these kinds."""
        return [name for name, shares in self.offers.items() if set(kinds) <= set(shares)]

    def tastes(self, users: Sequence[str | None], trace: Trace | None, names: Sequence[str]) -> dict[str, TasteVectors]:
        """The users' taste vectors, from each of these remotes that answers."""
        return self.begin_tastes(users, trace, names)()

    def begin_tastes(
        self, users: Sequence[str | None], trace: Trace | None, names: Sequence[str]
    ) -> Callable[[], dict[str, TasteVectors]]:
        """Send the question of `tastes`, and return a function that waits for the result."""
        ids = [sendable(user) for user in users]
        await_replies = self.remotes.begin(Question("tastes", ids, version=2), trace, names)

        def result() -> dict[str, TasteVectors]:
            found = {}
            for name, reply in await_replies().items():
                dimensions = Vocabulary.of(reply.ids)
                vectors = reply.over(dimensions).dense()
                vectors[np.array(ids, object) == ""] = 0  # a node may answer any id with noise, even the empty one
                found[name] = TasteVectors(vectors, dimensions)
            return found

        return result

    def predictions(
        self,
        batch: Batch,
        rows: Ints,
        items: Ints,
        likeness: UserSimilarity,
        count: int,
        names: Sequence[str] | None = None,
    ) -> dict[str, Floats]:
        """Each remote's prediction for each pair, or NaN. Items are a remote's too only if they are shared."""
        if not self.shared_items or not any(batch.users):
            return {}
        found = {}
        # A part of the catalogue is known to hold only its own items, so it is asked for no others.
        groups = (
            [
                ([target.name], np.flatnonzero(target.holds[items]))
                for target in self.targets
                if target.name in (names or self.parts)
            ]
            if self.parts
            else [(list(self.remotes.names if names is None else names), np.arange(len(items)))]
        )
        for group, places in groups:
            pairs, pair = count_pairs(rows[places], items[places], batch.size, len(self.items))
            named = [self.items.ids[item] for item in pairs.indices.tolist()]
            ends = pairs.indptr.tolist()
            lists = [named[start:stop] for start, stop in pairwise(ends)]
            users = [user if wanted else None for user, wanted in zip(batch.users, lists, strict=True)]
            asked = replace(question("predictions", batch._replace(users=users), likeness, count), items=lists)
            for name, reply in self.remotes.ask(asked, batch.trace, group).items() if len(places) else ():
                table = reply.on_scale(self.people.feedback).over(self.items)
                values = np.full(len(named) + 1, np.nan, np.float32)
                values[find(pairs, table.rows(), table.indices)] = table.values
                found[name] = np.full(len(items), np.nan, np.float32)
                found[name][places] = values[pair]
        return found


def sendable(user: str | None) -> str:
    """An id that the protocol cannot carry is one that no node holds."""
    return user if user and len(user) <= LONGEST_ID and user.encode(errors="replace").decode() == user else ""


def question(kind: Kind, batch: Batch, likeness: UserSimilarity, count: int) -> Question:
    return Question(kind, [sendable(user) for user in batch.users], peers=min(count, 10**6), **vars(likeness.likeness))


def credit(batch: Batch, rows: Any) -> None:
    """Record that another domain gave something for these queries."""
    if batch.trace is not None:
        batch.trace.helped.update(batch.users[row] for row in np.arange(batch.size)[rows].tolist())
