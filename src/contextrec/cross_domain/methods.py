"""The five methods of the slides. They differ only in what the remote domains reply."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from contextrec.core.notes import Note
from contextrec.core.stored import stored
from contextrec.cross_domain.messages import Kind, Question
from contextrec.cross_domain.network import Network, PeerQuery, Target, mark_helped, only_items
from contextrec.cross_domain.replies import Reply
from contextrec.cross_domain.scorer import NetworkScorer, RunningMean, TargetPredictions
from contextrec.data.histories import Histories
from contextrec.data.query import Batch, Trace
from contextrec.data.vocabulary import Vocabulary
from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.select import strongest
from contextrec.kernels.sparse import Sparse, count_pairs
from contextrec.models.base import Remark
from contextrec.models.user_neighborhood import UserNeighborhood, UserSimilarity, pairs_by_block

KIND_NEEDED: dict[str, Kind] = {
    "centralized": "ratings",
    "peers": "peers",
    "neighborhood": "similarities",
    "prediction": "predictions",
}
"""What each method asks the remotes for."""


@stored("scorer/distributed")
@dataclass(frozen=True)
class DistributedScorer(NetworkScorer):
    """The methods `local`, `peers`, `neighborhood` and `prediction`.

    Attributes:
        network: Our data and the remotes.
        method: Which of them.
        similarity: How users are compared, here and in the remotes.
        neighbors: The users in a reply, and behind a prediction.
        correlations: The weight of each domain: by target, then by domain. A missing one is 1.
        fit_notes: What the fit found out about the remotes.
    """

    network: Network
    method: str
    similarity: UserSimilarity
    neighbors: int
    correlations: dict[str, dict[str, float]]
    fit_notes: list[Note]

    @property
    def _query(self) -> PeerQuery:
        return PeerQuery(KIND_NEEDED[self.method], self.similarity, self.neighbors)

    def predict_by_target(self, batch: Batch, rows: Ints, items: Ints) -> Iterator[TargetPredictions]:
        """Yield each target's predictions. The arguments are those of `predict`."""
        network = self.network
        remote_ratings = {}
        if self.method == "prediction":
            remote_ratings = network.predictions(batch, rows, items, self._query, network.remotes.names)
        all_peers = self._remote_peers(batch)
        for start, stop, block_pairs in pairs_by_block(network.neighborhood.blocks(batch.size), rows):
            block = batch.between(start, stop)
            peers = {name: table.between(start, stop) for name, table in all_peers.items()}
            for target, places in network.by_target(items[block_pairs]):
                pairs = block_pairs[places]
                histories, weights = self._weights(block, target, peers, for_lists=False)
                local_ratings = target.neighborhood.predict(
                    histories, weights, rows[pairs] - np.int32(start), items[pairs], neighbors=self.neighbors
                )
                mean = RunningMean(len(pairs))
                mean.add(local_ratings)
                for name in network.others(target):
                    if name in remote_ratings:
                        ratings = remote_ratings[name][pairs]
                        mean.add(ratings)
                        mark_helped(batch, rows[pairs[~np.isnan(ratings)]])
                yield TargetPredictions(target.name, pairs, mean.result())

    def score(self, batch: Batch) -> Floats:
        """Return the weighted share of each query's neighbours who like each item."""
        blocks = self.network.neighborhood.blocks(batch.size)
        return np.concatenate([self._votes(batch.between(start, stop)) for start, stop in blocks])

    def remark(self, query: Batch, item: int) -> Remark | None:
        """Say whether the neighbours were found in another service."""
        was_helped = query.trace is not None and query.users[0] in query.trace.helped
        if was_helped and not self.network.parts:
            return Remark(1, "liked by people whose taste is near yours in a sister service")
        return Remark(1, "liked by people whose taste is near yours")

    def _votes(self, batch: Batch) -> Floats:
        network = self.network
        peers = self._remote_peers(batch)
        remote_votes = self._remote_votes(batch)
        over_targets = RunningMean(batch.size, len(network.items))
        for target in network.targets:
            _, weights = self._weights(batch, target, peers, for_lists=True)
            votes = target.neighborhood.votes(strongest(weights, self.neighbors))
            tables = [remote_votes[name] for name in network.others(target) if name in remote_votes]
            if tables:
                over_domains = RunningMean(*votes.shape)
                over_domains.add(votes)
                for table in tables:
                    over_domains.add(table.dense(np.nan))
                    mark_helped(batch, table.lengths() > 0)
                votes = over_domains.result()
            over_targets.add(np.where(target.serves, votes, np.float32(np.nan)))
        return over_targets.result()

    def _remote_peers(self, batch: Batch) -> dict[str, Sparse]:
        if self.method not in ("peers", "neighborhood"):
            return {}
        return self.network.peers(batch.users, batch.trace, self._query)

    def _remote_votes(self, batch: Batch) -> dict[str, Sparse]:
        if self.method != "prediction" or not self.network.shared_items or not any(batch.users):
            return {}
        replies = self.network.remotes.ask(self._query.about(batch.users), batch.trace)
        return {name: reply.over(self.network.items) for name, reply in replies.items()}

    def _weights(
        self, batch: Batch, target: Target, peers: dict[str, Sparse], *, for_lists: bool
    ) -> tuple[Histories, Floats]:
        """The queries' histories in the target, and their weight on each user."""
        histories = only_items(batch.histories, target.holds)
        local = target.neighborhood.similar_to(histories, self.similarity)
        names = [name for name in self.network.others(target) if name in peers]
        if not names:
            return histories, local

        correlations = self.correlations.get(target.name, {})
        remote = np.zeros_like(local)
        for name in names:
            table = peers[name]
            remote[table.rows(), table.indices] += max(correlations.get(name, 1), 0) * table.values
        has_peers = np.asarray(remote.any(axis=1))
        mark_helped(batch, has_peers)
        if self.method == "neighborhood":
            # A peer that a reply lacks counts there as 0. Dividing by the sum of correlations would change no ratio.
            own_correlation = max(correlations.get(target.name, 1), 1e-6)
            return histories, own_correlation * local.clip(0) + remote

        local *= remote > 0  # only the remotes' peers count
        if for_lists:  # with no local ratings to score them on, the peers count alike
            unscored = has_peers & ~(local > 0).any(axis=1)
            local[unscored] = remote[unscored]
        return histories, local


class _Ratings(NamedTuple):
    """Single ratings, one an entry."""

    users: Ints
    items: Ints
    values: Floats

    @classmethod
    def of(cls, histories: Histories) -> "_Ratings":
        return cls(histories.strengths.rows(), histories.strengths.indices, histories.values)


class _Union(NamedTuple):
    """All domains as one. Our own items come first."""

    users: Vocabulary
    remote_histories: Histories
    scorer: DistributedScorer


@stored("scorer/centralized")
@dataclass(frozen=True)
class CentralizedScorer(DistributedScorer):
    """User-based prediction on the union of all ratings. They are fetched when needed, and never saved."""

    def predict_by_target(self, batch: Batch, rows: Ints, items: Ints) -> Iterator[TargetPredictions]:
        """Yield the predictions of the union, which is the only target."""
        union = self._union(batch.trace)
        return union.scorer.predict_by_target(self._with_remote_histories(batch, union), rows, items)

    def score(self, batch: Batch) -> Floats:
        """Return the votes for our items of the neighbours in the union."""
        union = self._union(batch.trace)
        scores = union.scorer.score(self._with_remote_histories(batch, union))
        return np.ascontiguousarray(scores[:, : len(self.network.items)])

    @cached_property
    def _cache(self) -> dict[str, _Union]:
        return {}

    def _union(self, trace: Trace | None) -> _Union:
        """It is kept only once every remote has answered."""
        if "union" in self._cache:
            return self._cache["union"]
        network = self.network
        names = [] if network.parts else network.remotes.names  # the whole catalogue is the union of its parts
        replies = network.remotes.ask(Question("ratings"), trace, names) if names else {}
        union = self._union_of(list(replies.values()))
        if len(replies) == len(names):
            self._cache["union"] = union
        return union

    def _union_of(self, replies: list[Reply]) -> _Union:
        network, feedback = self.network, self.network.neighborhood.feedback
        users = Vocabulary.of(network.users.ids, *(reply.rows for reply in replies))
        item_count = len(network.items)
        ratings = []
        for reply in replies:
            items = network.items.indices(reply.ids) if network.shared_items else np.full(len(reply.ids), -1)
            foreign = np.flatnonzero(items < 0)
            items[foreign] = item_count + np.arange(len(foreign))
            item_count += len(foreign)
            table = reply.on_scale(feedback).table
            ratings.append(_Ratings(users.indices(reply.rows)[table.rows()], items[table.indices], table.values))

        theirs = self._pooled(ratings, len(users), item_count)
        ours = network.neighborhood.histories.take(network.users.indices(users.ids))
        one_domain = Network(
            users=users,
            items=Vocabulary([""] * item_count),  # only their number matters
            neighborhood=UserNeighborhood(self._joined(ours, theirs), feedback),
            parts={},
            addresses={},
            shared_items=False,
            timeout=0,
        )
        scorer = DistributedScorer(one_domain, "local", self.similarity, self.neighbors, correlations={}, fit_notes=[])
        return _Union(users, theirs, scorer)

    def _with_remote_histories(self, batch: Batch, union: _Union) -> Batch:
        theirs = union.remote_histories.take(union.users.indices([user or "" for user in batch.users]))
        mark_helped(batch, theirs.strengths.lengths() > 0)
        return Batch(self._joined(batch.histories, theirs), batch.users)

    def _joined(self, ours: Histories, theirs: Histories) -> Histories:
        return self._pooled([_Ratings.of(ours), _Ratings.of(theirs)], ours.strengths.height, theirs.strengths.width)

    def _pooled(self, parts: list[_Ratings], user_count: int, item_count: int) -> Histories:
        empty = np.zeros(0, np.int32)  # so that there is something to concatenate when no remote answers
        users = np.concatenate([empty, *(part.users for part in parts)])
        items = np.concatenate([empty, *(part.items for part in parts)])
        values = np.concatenate([empty, *(part.values for part in parts)])
        pairs, pair_of_rating = count_pairs(users, items, user_count, item_count)
        return Histories.pooled(pairs, pair_of_rating, values, self.network.neighborhood.feedback)
