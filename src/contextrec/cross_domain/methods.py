"""The five methods of the slides. They differ only in what the remote domains reply."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from contextrec.core.notes import Note
from contextrec.core.stored import stored
from contextrec.cross_domain.messages import Question
from contextrec.cross_domain.network import Network, Target, credit, question, within
from contextrec.data.histories import Histories
from contextrec.data.query import Batch
from contextrec.data.vocabulary import Vocabulary
from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.select import strongest
from contextrec.kernels.sparse import Sparse, count_pairs
from contextrec.models.base import Remark, Scorer
from contextrec.models.user_neighborhood import UserNeighborhood, UserSimilarity, pairs_by_block

Answers = Iterator[tuple[str, Ints, Floats]]
"""Each target's name, the pairs that it answers for, and its predictions."""


def mean_over_targets(answers: Answers, pairs: int) -> Floats:
    mean = Mean(pairs)
    for _, places, values in answers:
        mean.add(values, places)
    return mean.result()


class Mean:
    """A running mean in which NaN is no answer."""

    def __init__(self, *shape: int) -> None:
        self._sums, self._counts = np.zeros(shape, np.float32), np.zeros(shape, np.float32)

    def add(self, values: Floats, where: Ints | slice = slice(None)) -> "Mean":
        self._sums[where] += np.nan_to_num(values)
        self._counts[where] += ~np.isnan(values)
        return self

    def result(self) -> Floats:
        return np.where(self._counts > 0, self._sums / np.maximum(self._counts, 1), np.float32(np.nan))


@stored("scorer/distributed", keys={"likeness": "similarity"})
@dataclass(frozen=True)
class DistributedScorer(Scorer):
    """`local`, `peers`, `neighborhood` and `prediction`. An item of several domains gets the mean over them."""

    network: Network
    method: str
    likeness: UserSimilarity
    neighbors: int
    correlations: dict[str, dict[str, float]]
    """By target, then by domain."""
    fit_notes: list[Note]
    needs_history = False
    asks_other_domains = True

    def notes(self) -> list[Note]:
        return self.fit_notes

    def remote_names(self) -> list[str]:
        return list(self.network.addresses)

    def connect(self, name: str, source: Any) -> None:
        self.network.given[name] = source

    def _peers(self, batch: Batch) -> dict[str, Sparse]:
        if self.method not in ("peers", "neighborhood"):
            return {}
        return self.network.peers(
            batch, "peers" if self.method == "peers" else "similarities", self.likeness, self.neighbors
        )

    def _weights(
        self, batch: Batch, target: Target, peers: dict[str, Sparse], for_lists: bool
    ) -> tuple[Histories, Floats]:
        """The queries' histories in the target, and their weight on each user."""
        own = within(batch.histories, target.holds)
        weights = target.people.similar_to(own, self.likeness)
        if not (replies := {name: peers[name] for name in self.network.others(target) if name in peers}):
            return own, weights
        cor, remote = self.correlations.get(target.name, {}), np.zeros_like(weights)
        for name, table in replies.items():
            remote[table.rows(), table.indices] += max(cor.get(name, 1), 0) * table.values
        credit(batch, helped := remote.any(axis=1))
        if self.method == "neighborhood":
            # A peer that a reply lacks counts there as 0. Dividing by the sum of cor would change no ratio.
            return own, max(cor.get(target.name, 1), 1e-6) * weights.clip(0) + remote
        weights *= remote > 0
        if for_lists:  # with no local ratings to score them on, the peers count alike
            unscored = helped & ~(weights > 0).any(axis=1)
            weights[unscored] = remote[unscored]
        return own, weights

    def predict(self, batch: Batch, rows: Ints, items: Ints) -> Floats:
        return mean_over_targets(self.by_target(batch, rows, items), len(rows))

    def by_target(self, batch: Batch, rows: Ints, items: Ints) -> Answers:
        network = self.network
        remote = (
            network.predictions(batch, rows, items, self.likeness, self.neighbors)
            if self.method == "prediction"
            else {}
        )
        all_peers = self._peers(batch)
        for start, stop, pairs in pairs_by_block(network.people.blocks(batch.size), rows):
            block = batch.between(start, stop)
            peers = {name: table.between(start, stop) for name, table in all_peers.items()}
            for target, places in network.by_target(items[pairs]):
                mine = pairs[places]
                own, weights = self._weights(block, target, peers, for_lists=False)
                answers = Mean(len(mine)).add(
                    target.people.predicted(own, weights, rows[mine] - np.int32(start), items[mine], self.neighbors)
                )
                for name in filter(remote.__contains__, network.others(target)):
                    answers.add(remote[name][mine])
                    credit(batch, rows[mine[~np.isnan(remote[name][mine])]])
                yield target.name, mine, answers.result()

    def score(self, batch: Batch) -> Floats:
        return np.concatenate([self._votes(batch.between(*span)) for span in self.network.people.blocks(batch.size)])

    def _votes(self, batch: Batch) -> Floats:
        network, peers, lists = self.network, self._peers(batch), {}
        if self.method == "prediction" and network.shared_items and any(batch.users):
            replies = network.remotes.ask(question("predictions", batch, self.likeness, self.neighbors), batch.trace)
            lists = {name: reply.over(network.items) for name, reply in replies.items()}
        mean = Mean(batch.size, len(network.items))
        for target in network.targets:
            votes = target.people.votes(
                strongest(self._weights(batch, target, peers, for_lists=True)[1], self.neighbors)
            )
            if others := [lists[name] for name in network.others(target) if name in lists]:
                answers = Mean(*votes.shape).add(votes)
                for table in others:
                    answers.add(table.dense(np.nan))
                    credit(batch, table.lengths() > 0)
                votes = answers.result()
            mean.add(np.where(target.serves, votes, np.float32(np.nan)))
        return mean.result()

    def remark(self, query: Batch, item: int) -> Remark | None:
        there = query.trace is not None and query.users[0] in query.trace.helped and not self.network.parts
        return Remark(1, "liked by people whose taste is near yours" + " in a sister service" * there)


@stored("scorer/centralized", keys={"likeness": "similarity"})
@dataclass(frozen=True)
class CentralizedScorer(DistributedScorer):
    """User-based prediction on the union of all ratings. They are fetched when needed, and never saved."""

    def _union(self, batch: Batch) -> tuple[Batch, DistributedScorer]:
        network = self.network
        if not self._fetched:
            replies = {} if network.parts else network.remotes.ask(Question("ratings"), batch.trace)
            users = Vocabulary.of(network.users.ids, *(reply.rows for reply in replies.values()))
            cells, width = [], len(network.items)
            for reply in (reply.on_scale(network.people.feedback) for reply in replies.values()):
                columns = network.items.indices(reply.ids) if network.shared_items else np.full(len(reply.ids), -1)
                foreign = columns < 0
                columns[foreign], width = width + np.arange(foreign.sum()), width + int(foreign.sum())
                cells.append(
                    (
                        np.append(users.indices(reply.rows), -1)[reply.table.rows()],
                        columns[reply.table.indices],
                        reply.table.values,
                    )
                )
            theirs = self._pooled(cells, len(users), width)
            ours = network.people.histories.take(network.users.indices(users.ids))
            pooled = Network(
                users,
                Vocabulary([""] * width),
                UserNeighborhood(self._joined(ours, theirs), network.people.feedback),
                {},
                {},
                False,
                0,
            )
            found = users, theirs, DistributedScorer(pooled, "local", self.likeness, self.neighbors, {}, [])
            if network.parts or len(replies) == len(network.remotes.names):
                self._fetched.append(found)
        users, theirs, scorer = self._fetched[0] if self._fetched else found
        remote = theirs.take(users.indices([user or "" for user in batch.users]))
        credit(batch, remote.strengths.lengths() > 0)
        return Batch(self._joined(batch.histories, remote), batch.users), scorer

    @cached_property
    def _fetched(self) -> list[tuple[Vocabulary, Histories, DistributedScorer]]:
        return []

    def _pooled(self, cells: list[tuple[Ints, Ints, Floats]], height: int, width: int) -> Histories:
        rows, columns, values = (
            np.concatenate([np.zeros(0, np.int32), *(cell[part] for cell in cells)]) for part in range(3)
        )
        return Histories.pooled(*count_pairs(rows, columns, height, width), values, self.network.people.feedback)

    def _joined(self, ours: Histories, theirs: Histories) -> Histories:
        cells = [(part.strengths.rows(), part.strengths.indices, part.values) for part in (ours, theirs)]
        return self._pooled(cells, ours.strengths.height, theirs.strengths.width)

    def by_target(self, batch: Batch, rows: Ints, items: Ints) -> Answers:
        batch, scorer = self._union(batch)
        return scorer.by_target(batch, rows, items)

    def score(self, batch: Batch) -> Floats:
        batch, scorer = self._union(batch)
        return np.ascontiguousarray(scorer.score(batch)[:, : len(self.network.items)])
