"""`method=auto`: a strong local model, plus each remote reply at the weight that held-out data gave it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from contextrec.core.notes import Note
from contextrec.core.stored import stored
from contextrec.cross_domain.methods import Answers, mean_over_targets
from contextrec.cross_domain.network import Network, credit
from contextrec.cross_domain.rating_terms import LOCAL, RatingTerms
from contextrec.cross_domain.regression import TasteRegression, TasteVectors
from contextrec.cross_domain.remotes import leave_out
from contextrec.data.query import Batch
from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.products import dense_product, times_dense, times_sparse
from contextrec.kernels.scores import add_scaled
from contextrec.kernels.sparse import Sparse
from contextrec.kernels.svd import singular_vectors
from contextrec.models.base import Remark, Scorer
from contextrec.models.toppop import PopularityScorer
from contextrec.models.user_neighborhood import UserNeighborhood, UserSimilarity

FOR_LISTS = UserSimilarity("cosine", corated=False, min_overlap=2)
TASTES = 30
MOST_USERS_BY_TASTES, MOST_USERS_BY_PEERS = 50_000, 5_000


@stored("domains/vote")
class Vote(NamedTuple):
    """How one remote's nearest `peers` enter a list. `smoothing` is the share taken from a low-rank view."""

    weight: float = 0.0
    peers: int = 150
    smoothing: float = 0.5


@stored("domains/taste-weight")
class TasteWeight(NamedTuple):
    """The weight of the regression from one remote's taste vectors, for known users and for new ones."""

    domain: str
    known: float
    new: float


@stored("domains/weights")
class DomainWeights(NamedTuple):
    ratings: dict[str, dict[str, list[float]]]
    """By target, then by domain or `LOCAL`: one weight for each term."""
    known: dict[str, Vote]
    new: dict[str, Vote]
    tastes: tuple[TasteWeight, ...] = ()


def training_vectors(network: Network, name: str, needed: Ints | None = None) -> TasteVectors:
    """A remote's taste vectors to fit a regression to: derived from similarities if it shares those, as they are exact.

    There is a row for each of the network's users. Of many, only a sample and those that are `needed` are asked about.
    """
    exact = name in network.offering("similarities")
    with_likes = np.flatnonzero(network.people.likes.lengths())
    users = np.random.default_rng(0).permutation(with_likes)[: MOST_USERS_BY_PEERS if exact else MOST_USERS_BY_TASTES]
    users = np.sort(users) if needed is None else np.union1d(users, needed)
    ids = [network.users.ids[user] for user in users.tolist()]
    if exact:
        batch = Batch(network.people.histories.take(users), ids)
        found = TasteVectors.from_similarities(network.peers(batch, "similarities", FOR_LISTS, 10**6, [name])[name])
    else:
        found = network.tastes(ids, None, [name])[name]
    vectors = np.zeros((len(network.users), found.vectors.shape[1]), np.float32)
    vectors[users] = found.vectors
    return found._replace(vectors=vectors)


class Voting:
    """Turns a remote's peers into scores for local items, through what those peers like here."""

    def __init__(self, people: UserNeighborhood) -> None:
        self._likes = people.likes
        self._tastes = singular_vectors(people.likes, TASTES, seed=0)
        self._tastes_by_item = np.ascontiguousarray(self._tastes.T)

    def votes(self, peers: Sparse, vote: Vote) -> Floats:
        """Each peer counts by its lead over the first one that is left out. Weak likeness so says little."""
        peers = peers.where(self._likes.lengths()[peers.indices] > 0)
        lengths, floors = peers.lengths(), np.zeros(peers.height, np.float32)
        floors[lengths > vote.peers] = peers.values[peers.indptr[:-1][lengths > vote.peers] + vote.peers]
        leads = peers.values - np.repeat(floors, lengths)
        peers = peers.with_values(leads).where(leads > 0)
        votes = times_sparse(peers, self._likes)
        if vote.smoothing and self._tastes.size:
            smooth = dense_product(dense_product(votes, self._tastes), self._tastes_by_item)
            votes += np.float32(vote.smoothing) * (smooth - votes)
        votes[peers.lengths() == 0] = np.nan
        return votes


@stored("scorer/cross-domain-blend")
@dataclass(frozen=True)
class CrossDomainBlend(Scorer):
    network: Network
    local: Scorer
    popular: PopularityScorer
    """Each item's share of the users who like anything."""
    weights: DomainWeights
    fit_notes: list[Note]
    regressions: dict[str, TasteRegression] = field(default_factory=dict)
    needs_history = False
    asks_other_domains = True

    def notes(self) -> list[Note]:
        return self.fit_notes

    def remote_names(self) -> list[str]:
        return list(self.network.addresses)

    def connect(self, name: str, source: Any) -> None:
        self.network.given[name] = source

    @cached_property
    def _terms(self) -> RatingTerms:
        return RatingTerms(self.network)

    @cached_property
    def _voting(self) -> Voting:
        return Voting(self.network.people)

    def predict(self, batch: Batch, rows: Ints, items: Ints) -> Floats:
        return mean_over_targets(self.by_target(batch, rows, items), len(rows))

    def by_target(self, batch: Batch, rows: Ints, items: Ints) -> Answers:
        weights = self.weights.ratings
        useful = [name for name in self.network.remotes.names if any(name in found for found in weights.values())]
        for target, pairs, values, columns in self._terms.of(batch, rows, items, useful):
            for name in filter(columns.__contains__, weights.get(target, {})):
                values = values + (term := columns[name] @ weights[target][name])
                credit(batch, rows[pairs[term != 0]] if name != LOCAL else rows[:0])
            yield target, pairs, values

    def _remote(self, batch: Batch) -> dict[str, Floats]:
        """What each remote adds to the scores, with NaN where it has nothing."""
        if not any(batch.users):
            return {}
        new = batch.histories.strengths.lengths() == 0
        votes = [
            (name, rows, vote)
            for rows, chosen in ((~new, self.weights.known), (new, self.weights.new))
            for name, vote in chosen.items()
            if rows.any()
        ]
        weights = {weight.domain: np.where(new, weight.new, weight.known) for weight in self.weights.tastes}
        weights = {name: by_row for name, by_row in weights.items() if by_row.any()}
        peers, vectors = self._replies(batch, voting=[name for name, _, _ in votes], regressed=list(weights))

        found = {}
        for name, table in vectors.items():
            table[weights[name] == 0] = 0
            found[name] = self.regressions[name].scores(table)
            found[name] *= weights[name][:, None]
        for name, rows, vote in votes:
            if name in peers:
                scores = np.full((batch.size, len(self.network.items)), np.nan, np.float32)
                scores[rows] = vote.weight * self._voting.votes(peers[name].take(np.flatnonzero(rows)), vote)
                if name in found:
                    add_scaled(scores, 1.0, found[name])
                found[name] = scores
        for scores in found.values():
            credit(batch, ~np.isnan(scores).all(axis=1))
        return found

    def _replies(
        self, batch: Batch, voting: list[str], regressed: list[str]
    ) -> tuple[dict[str, Sparse], dict[str, Floats]]:
        """By remote, the queries' peers and their taste vectors. Each remote is asked once, for one or the other."""
        projections = {name: self.regressions[name].projection for name in regressed}
        private = [name for name in regressed if projections[name] is None]
        exact = [name for name in dict.fromkeys(voting + regressed) if name not in private]
        await_tastes = self.network.begin_tastes(batch.users, batch.trace, private)
        peers = self.network.peers(batch, "similarities", FOR_LISTS, 10**6, exact) if exact else {}
        vectors = {
            name: times_dense(peers[name], projection)
            for name, projection in projections.items()
            if projection is not None and name in peers
        }
        for name, reply in await_tastes().items():
            if reply.dimensions == self.regressions[name].dimensions:
                vectors[name] = reply.vectors
            else:
                leave_out(name, "it has drawn new taste vectors since this fit. Fit the model again.", batch.trace)
        return peers, vectors

    def score(self, batch: Batch) -> Floats:
        scores, new = self.local.score(batch), batch.histories.strengths.lengths() == 0
        scores[new] = np.nan
        remote = batch.once(id(self), lambda: self._remote(batch))
        for found in remote.values():
            add_scaled(scores, 1.0, found)
        # Popularity steadies the peers' votes. With no votes either, the ranker's own fallback takes over.
        helped = new & ~np.isnan(scores).all(axis=1)
        scores[helped] = np.nan_to_num(scores[helped]) + self.popular.scores
        return scores

    def contributions(self, query: Batch, items: Ints) -> Floats | None:
        return self.local.contributions(query, items)

    def remark(self, query: Batch, item: int) -> Remark | None:
        remarks = [(self.local if len(query.histories.values) else self.popular).remark(query, item)]
        for name, found in query.once(id(self), lambda: self._remote(query)).items():
            remarks.append(Remark(float(found[0, item]), f"suits people whose taste in {name} is near yours"))
        return max((remark for remark in remarks if remark and remark.amount > 0), default=None)

    def similar(self, items: Ints) -> Floats | None:
        return self.local.similar(items)
