"""A target's own ratings, cut into domains, together with the remotes that it may ask."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from contextrec.core.errors import SettingError
from contextrec.core.stored import stored
from contextrec.cross_domain.messages import ALL_PEERS, LONGEST_ID, Kind, Question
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
MOST_PARTS = 100


class Target(NamedTuple):
    """A domain for whose items we predict.

    Attributes:
        name: The feature value that defines it, or `WHOLE`.
        neighborhood: The users, with their ratings in this domain.
        holds: The items whose ratings it has.
        serves: The items that it answers for.
    """

    name: str
    neighborhood: UserNeighborhood
    holds: Flags
    serves: Flags


def only_items(histories: Histories, items: Flags) -> Histories:
    """Return the histories with only these items in them."""
    keep = items[histories.strengths.indices]
    return Histories(histories.strengths.where(keep), histories.values[keep])


@stored("domains/network")
@dataclass(frozen=True)
class Network:
    """Our own data and the other domains. Those are either remotes, or parts of our own catalogue.

    Attributes:
        users: Our users' ids.
        items: Our items' ids.
        neighborhood: Our ratings.
        parts: The items of each domain, where one catalogue is cut into several.
        addresses: Where each remote was at fitting time.
        shared_items: Whether an item id means the same item in every domain.
        timeout: The seconds to wait for a node.
        given: Sources that the user named in this process. No reply and no key is ever saved.
        texts: Each item's text, at fitting time only.
    """

    users: Vocabulary
    items: Vocabulary
    neighborhood: UserNeighborhood
    parts: dict[str, Ints]
    addresses: dict[str, str]
    shared_items: bool
    timeout: float
    given: dict[str, Any] = field(default_factory=dict, metadata={"stored": False})
    texts: Sequence[str | None] = field(default=(), metadata={"stored": False})

    @classmethod
    def of(
        cls, data: Dataset, remotes: Mapping[str, Any], *, domain_by: str | None, shared_items: bool, timeout: float
    ) -> "Network":
        """Return the network of a data set. The other arguments are those of `CrossDomain`.

        Raises:
            SettingError: There are both remotes and `domain_by`, or one of them is not valid.
        """
        if remotes and domain_by is not None:
            text = "{--remote} and {--domain-by} were both given. Domains come from one or the other."
            raise SettingError(text, code="conflicting_options")
        parts = _items_by_value(data, domain_by) if domain_by else {}
        return cls(
            users=data.users,
            items=data.items,
            neighborhood=UserNeighborhood(data.histories, data.feedback),
            parts=parts,
            addresses={name: address_of(source) for name, source in remotes.items()},
            shared_items=shared_items or bool(parts),
            timeout=timeout,
            given=dict(remotes),
            texts=data.catalogue.descriptions or data.catalogue.titles or (),
        )

    @cached_property
    def targets(self) -> list[Target]:
        """One for each part of the catalogue, and the whole for the items that are in none."""
        targets = []
        in_no_part = np.ones(len(self.items), np.bool_)
        for name, items in self.parts.items():
            holds = np.zeros(len(self.items), np.bool_)
            holds[items] = True
            in_no_part[items] = False
            histories = only_items(self.neighborhood.histories, holds)
            targets.append(Target(name, UserNeighborhood(histories, self.neighborhood.feedback), holds, serves=holds))
        if in_no_part.any():
            targets.append(Target(WHOLE, self.neighborhood, holds=np.ones_like(in_no_part), serves=in_no_part))
        return targets

    def node(self, target: Target) -> Node:
        """Return a node that answers for one of our own domains."""
        return Node(target.name or "the target", self.users, self.items, target.neighborhood, self.texts)

    @cached_property
    def remotes(self) -> Remotes:
        """The domains that can be asked."""
        if self.parts:
            nodes = {target.name: self.node(target) for target in self.targets if target.name in self.parts}
            return Remotes.of(nodes, self.timeout)
        return Remotes(self.addresses, self.given, self.timeout)

    def others(self, target: Target) -> list[str]:
        """Return the domains that may help a target. The whole catalogue has nothing to learn from its parts."""
        if self.parts and target.name == WHOLE:
            return []
        return [name for name in self.remotes.names if name != target.name]

    def by_target(self, items: Ints) -> Iterator[tuple[Target, Ints]]:
        """Yield each target with the places in `items` that it answers for, if there are any."""
        for target in self.targets:
            places = np.flatnonzero(target.serves[items])
            if len(places):
                yield target, places

    @cached_property
    def _shared_kinds(self) -> dict[str, list[str]]:
        replies = self.remotes.ask(Question("about"), trace=None)
        return {name: reply.shares for name, reply in replies.items()}

    def offering(self, *kinds: Kind) -> list[str]:
        """Return the remotes that share all of these kinds. For fitting: one that does not answer is an error."""
        return [name for name, shares in self._shared_kinds.items() if set(kinds) <= set(shares)]

    def peers(
        self, users: Sequence[str | None], trace: Trace | None, query: "PeerQuery", names: Sequence[str] | None = None
    ) -> dict[str, Sparse]:
        """Return `users` x our users, from each remote that answers. `trace` and `names` are as for `Remotes.ask`."""
        if not any(users):
            return {}
        replies = self.remotes.ask(query.about(users), trace, names)
        return {name: reply.over(self.users) for name, reply in replies.items()}

    def tastes(self, users: Sequence[str | None], name: str) -> TasteVectors:
        """Return the users' taste vectors from one remote. For fitting: it is an error if that does not answer."""
        wait = self.begin_tastes(users, trace=None, names=[name])
        return wait()[name]

    def begin_tastes(
        self, users: Sequence[str | None], trace: Trace | None, names: Sequence[str]
    ) -> Callable[[], dict[str, TasteVectors]]:
        """Ask for the users' taste vectors, and return a function that waits for those of each remote that answers."""
        ids = [sendable(user) for user in users]
        wait_for_replies = self.remotes.begin(Question("tastes", ids, version=2), trace, names)

        def wait() -> dict[str, TasteVectors]:
            tastes = {}
            for name, reply in wait_for_replies().items():
                dimensions = Vocabulary.of(reply.ids)
                vectors = reply.over(dimensions).dense()
                vectors[np.array(ids, object) == ""] = 0  # a node may answer any id with noise, even the empty one
                tastes[name] = TasteVectors(vectors, dimensions)
            return tastes

        return wait

    def predictions(
        self, batch: Batch, rows: Ints, items: Ints, query: "PeerQuery", names: Sequence[str]
    ) -> dict[str, Floats]:
        """Ask for predicted ratings. A remote can give them only if the items are shared.

        Args:
            batch: The queries.
            rows: Each pair's query.
            items: Each pair's item.
            query: How the remotes are to compare users.
            names: The remotes to ask.

        Returns:
            By remote, each pair's rating on our scale, or NaN.
        """
        if not self.shared_items or not any(batch.users):
            return {}
        predictions = {}
        for group, places in self._whom_to_ask(items, names):
            if not len(places):
                continue
            pairs, pair_of_place = count_pairs(rows[places], items[places], batch.size, len(self.items))
            item_ids = [self.items.ids[item] for item in pairs.indices.tolist()]
            item_lists = [item_ids[start:stop] for start, stop in pairwise(pairs.indptr.tolist())]
            users = [user if wanted else None for user, wanted in zip(batch.users, item_lists, strict=True)]
            question = replace(query.about(users), items=item_lists)
            for name, reply in self.remotes.ask(question, batch.trace, group).items():
                table = reply.on_scale(self.neighborhood.feedback).over(self.items)
                # The spare last entry takes any pair that was not asked for, which `find` gives as -1.
                values = np.full(len(item_ids) + 1, np.nan, np.float32)
                values[find(pairs, table.rows(), table.indices)] = table.values
                predictions[name] = np.full(len(items), np.nan, np.float32)
                predictions[name][places] = values[pair_of_place]
        return predictions

    def _whom_to_ask(self, items: Ints, names: Sequence[str]) -> Iterator[tuple[Sequence[str], Ints]]:
        """Groups of remotes, each with places in `items`. A part of the catalogue is asked for its own items only."""
        if not self.parts:
            yield names, np.arange(len(items))
            return
        for target in self.targets:
            if target.name in names:
                yield [target.name], np.flatnonzero(target.holds[items])


class PeerQuery(NamedTuple):
    """What to ask remotes about any users: the kind of answer, how to compare users, and how many peers to give."""

    kind: Kind
    similarity: UserSimilarity
    peers: int = ALL_PEERS

    def about(self, users: Sequence[str | None]) -> Question:
        """Return the question about these users."""
        return Question(
            self.kind,
            [sendable(user) for user in users],
            peers=min(self.peers, ALL_PEERS),
            similarity=self.similarity.similarity,
            corated=self.similarity.corated,
            centered=self.similarity.centered,
            min_overlap=self.similarity.min_overlap,
            shrinkage=self.similarity.shrinkage,
        )


def sendable(user: str | None) -> str:
    """Return the id, or the empty one, which no node holds, if the protocol cannot carry it."""
    if not user or len(user) > LONGEST_ID:
        return ""
    is_valid_unicode = user.encode(errors="replace").decode() == user
    return user if is_valid_unicode else ""


def mark_helped(batch: Batch, rows: Ints | Flags) -> None:
    """Record that another domain gave something for these queries."""
    if batch.trace is not None:
        indices = np.arange(batch.size)[rows]
        batch.trace.helped.update(batch.users[row] for row in indices.tolist())


def _items_by_value(data: Dataset, feature: str) -> dict[str, Ints]:
    catalogue = data.catalogue
    parts = {}
    for label in catalogue.values_of(feature, "domain_by").values():
        _, value = catalogue.labels[label]
        parts[value] = catalogue.holders.indices[catalogue.holders.row(label)]
    if len(parts) > MOST_PARTS:
        text = "{feature} has {count:,} values, and {--domain-by} takes up to {most}."
        raise SettingError(
            text, "domain_by", code="too_many_domains", feature=feature, count=len(parts), most=MOST_PARTS
        )
    return parts
