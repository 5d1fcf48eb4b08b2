"""`method=auto`: a strong local model, plus each remote reply at the weight that held-out data gave it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from contextrec.core.notes import Note
from contextrec.core.stored import stored
from contextrec.cross_domain.network import Network, PeerQuery, mark_helped
from contextrec.cross_domain.rating_terms import LOCAL, RatingTerms
from contextrec.cross_domain.regression import TasteRegression, TasteVectors
from contextrec.cross_domain.remotes import leave_out
from contextrec.cross_domain.scorer import NetworkScorer, TargetPredictions
from contextrec.data.query import Batch
from contextrec.kernels.jit import Flags, Floats, Ints
from contextrec.kernels.products import dense_product, times_dense, times_sparse
from contextrec.kernels.scores import add_scaled
from contextrec.kernels.sparse import Sparse
from contextrec.kernels.svd import singular_vectors
from contextrec.models.base import Remark, Scorer
from contextrec.models.similar_items import Neighbors
from contextrec.models.toppop import PopularityScorer
from contextrec.models.user_neighborhood import UserNeighborhood, UserSimilarity

PEERS_FOR_LISTS = PeerQuery("similarities", UserSimilarity("cosine", corated=False, min_overlap=2))
SMOOTHING_RANK = 30
# The most users that a regression is fitted to. A user's peers take far longer to fetch than their vector.
MOST_USERS_BY_TASTES = 50_000
MOST_USERS_BY_PEERS = 5_000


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
    """How much each remote counts. One that is not listed is not asked.

    Attributes:
        ratings: By target, then by domain or `LOCAL`: one weight for each term of a predicted rating.
        known: By remote: its peers' vote in the lists of users with a history here.
        new: The same for users with none.
        tastes: The weights of the regressions from taste vectors.
    """

    ratings: dict[str, dict[str, list[float]]]
    known: dict[str, Vote]
    new: dict[str, Vote]
    tastes: tuple[TasteWeight, ...] = ()

    def helps_ratings(self, name: str) -> bool:
        """Return whether a remote counts in any target's predicted ratings."""
        return any(name in by_domain for by_domain in self.ratings.values())


def training_vectors(network: Network, name: str, needed: Ints | None = None) -> TasteVectors:
    """Fetch the taste vectors to fit a regression to. If a remote shares similarities, those are used, being exact.

    Args:
        network: Our data and the remotes.
        name: The remote.
        needed: Users to ask about in any case. Of the others, only a sample is asked about if they are many.

    Returns:
        A row for each of the network's users.
    """
    is_exact = name in network.offering("similarities")
    sample_size = MOST_USERS_BY_PEERS if is_exact else MOST_USERS_BY_TASTES
    with_likes = np.flatnonzero(network.neighborhood.likes.lengths())
    users = np.sort(np.random.default_rng(0).permutation(with_likes)[:sample_size])
    if needed is not None:
        users = np.union1d(users, needed)
    ids = [network.users.ids[user] for user in users.tolist()]
    if is_exact:
        peers = network.peers(ids, trace=None, query=PEERS_FOR_LISTS, names=[name])
        tastes = TasteVectors.from_similarities(peers[name])
    else:
        tastes = network.tastes(ids, name)
    vectors = np.zeros((len(network.users), tastes.vectors.shape[1]), np.float32)
    vectors[users] = tastes.vectors
    return tastes._replace(vectors=vectors)


class Voting:
    """Turns a remote's peers into scores for local items, through what those peers like here."""

    def __init__(self, neighborhood: UserNeighborhood) -> None:
        self._likes = neighborhood.likes
        self._item_factors = singular_vectors(neighborhood.likes, SMOOTHING_RANK, seed=0)
        self._item_factors_transposed = np.ascontiguousarray(self._item_factors.T)

    def votes(self, peers: Sparse, vote: Vote) -> Floats:
        """Score the items. Each peer counts by its margin over the first one left out, so weak peers say little.

        Args:
            peers: Queries x our users, with each row's most similar peer first.
            vote: How many peers count, and the smoothing. Its weight is not applied.

        Returns:
            Queries x items, with NaN for a query that has no peers.
        """
        peers = peers.where(self._likes.lengths()[peers.indices] > 0)
        lengths = peers.lengths()
        has_more = lengths > vote.peers
        first_left_out = np.zeros(peers.height, np.float32)
        first_left_out[has_more] = peers.values[peers.indptr[:-1][has_more] + vote.peers]
        margins = peers.values - np.repeat(first_left_out, lengths)
        peers = peers.with_values(margins).where(margins > 0)

        votes = times_sparse(peers, self._likes)
        if vote.smoothing and self._item_factors.size:
            smooth = dense_product(dense_product(votes, self._item_factors), self._item_factors_transposed)
            votes += np.float32(vote.smoothing) * (smooth - votes)
        votes[peers.lengths() == 0] = np.nan
        return votes


@stored("scorer/cross-domain-blend")
@dataclass(frozen=True)
class CrossDomainBlend(NetworkScorer):
    """A fitted `CrossDomain(method="auto")`.

    Attributes:
        network: Our data and the remotes.
        local: The model of our own data.
        popular: Each item's share of the users who like anything.
        weights: How much each remote counts.
        fit_notes: What the fit found out about the remotes.
        regressions: By remote: the regression from its taste vectors.
    """

    network: Network
    local: Scorer
    popular: PopularityScorer
    weights: DomainWeights
    fit_notes: list[Note]
    regressions: dict[str, TasteRegression] = field(default_factory=dict)

    @cached_property
    def _terms(self) -> RatingTerms:
        return RatingTerms(self.network)

    @cached_property
    def _voting(self) -> Voting:
        return Voting(self.network.neighborhood)

    def predict_by_target(self, batch: Batch, rows: Ints, items: Ints) -> Iterator[TargetPredictions]:
        """Yield each target's predictions: the baseline plus the weighted terms."""
        names = [name for name in self.network.remotes.names if self.weights.helps_ratings(name)]
        for terms in self._terms.of(batch, rows, items, names):
            ratings = terms.baseline
            for name, weights in self.weights.ratings.get(terms.target, {}).items():
                if name not in terms.columns:  # the domain did not answer
                    continue
                correction = terms.columns[name] @ weights
                ratings = ratings + correction
                if name != LOCAL:
                    mark_helped(batch, rows[terms.pairs[correction != 0]])
            yield TargetPredictions(terms.target, terms.pairs, ratings)

    def score(self, batch: Batch) -> Floats:
        """Return the local scores, or popularity for a new user, plus what the remotes add."""
        is_new = _is_new(batch)
        scores = self.local.score(batch)
        scores[is_new] = np.nan
        for remote_scores in self._remote_scores(batch).values():
            add_scaled(scores, 1.0, remote_scores)
        # Popularity steadies the peers' votes. With no votes either, the ranker's own fallback takes over.
        helped = is_new & ~np.isnan(scores).all(axis=1)
        scores[helped] = np.nan_to_num(scores[helped]) + self.popular.scores
        return scores

    def contributions(self, query: Batch, items: Ints) -> Floats | None:
        """Return those of the local model."""
        return self.local.contributions(query, items)

    def remark(self, query: Batch, item: int) -> Remark | None:
        """Return the largest of the local model's remark and what each remote adds."""
        base = self.local if len(query.histories.values) else self.popular
        remarks = [base.remark(query, item)]
        for name, scores in self._remote_scores(query).items():
            remarks.append(Remark(float(scores[0, item]), f"suits people whose taste in {name} is near yours"))
        return max((remark for remark in remarks if remark and remark.amount > 0), default=None)

    def similar(self, items: Ints) -> Floats | None:
        """Return the local model's similarities."""
        return self.local.similar(items)

    def most_similar(self, items: Ints, k: int, allowed: Flags | None) -> Neighbors:
        """See `Scorer.most_similar`."""
        return self.local.most_similar(items, k, allowed)

    def _remote_scores(self, batch: Batch) -> dict[str, Floats]:
        """What each remote adds to the scores, with NaN where it has nothing."""
        if not any(batch.users):
            return {}
        return batch.once(id(self), lambda: self._ask_and_score(batch))

    def _ask_and_score(self, batch: Batch) -> dict[str, Floats]:
        is_new = _is_new(batch)
        votes = self._votes_for(is_new)
        taste_weights = self._taste_weights_for(is_new)
        peers, vectors = self._replies(batch, voting=[name for name, _, _ in votes], regressed=list(taste_weights))

        by_remote = {}
        for name, table in vectors.items():
            table[taste_weights[name] == 0] = 0
            by_remote[name] = self.regressions[name].scores(table)
            by_remote[name] *= taste_weights[name][:, None]
        for name, rows, vote in votes:
            if name in peers:
                scores = np.full((batch.size, len(self.network.items)), np.nan, np.float32)
                scores[rows] = vote.weight * self._voting.votes(peers[name].take(rows), vote)
                if name in by_remote:
                    add_scaled(scores, 1.0, by_remote[name])
                by_remote[name] = scores
        for scores in by_remote.values():
            mark_helped(batch, np.flatnonzero(~np.isnan(scores).all(axis=1)))
        return by_remote

    def _votes_for(self, is_new: Flags) -> list[tuple[str, Ints, Vote]]:
        """Each vote that counts for any of the queries, with its remote and those queries' rows."""
        votes = []
        for applies, by_remote in ((~is_new, self.weights.known), (is_new, self.weights.new)):
            rows = np.flatnonzero(applies)
            if len(rows):
                votes += [(name, rows, vote) for name, vote in by_remote.items()]
        return votes

    def _taste_weights_for(self, is_new: Flags) -> dict[str, Floats]:
        """Each query's weight, for each remote whose regression counts for any of them."""
        by_remote = {}
        for weight in self.weights.tastes:
            by_query = np.where(is_new, weight.new, weight.known)
            if by_query.any():
                by_remote[weight.domain] = by_query
        return by_remote

    def _replies(
        self, batch: Batch, voting: list[str], regressed: list[str]
    ) -> tuple[dict[str, Sparse], dict[str, Floats]]:
        """By remote, the queries' peers and their taste vectors. Each remote is asked once, for one or the other."""
        private = [name for name in regressed if self.regressions[name].projection is None]
        exact = [name for name in dict.fromkeys(voting + regressed) if name not in private]
        wait_for_tastes = self.network.begin_tastes(batch.users, batch.trace, private)
        peers = self.network.peers(batch.users, batch.trace, PEERS_FOR_LISTS, exact) if exact else {}

        vectors = {}
        for name in regressed:
            projection = self.regressions[name].projection
            if projection is not None and name in peers:
                vectors[name] = times_dense(peers[name], projection)
        for name, tastes in wait_for_tastes().items():
            if tastes.dimensions == self.regressions[name].dimensions:
                vectors[name] = tastes.vectors
            else:
                reason = Note("tastes_redrawn", "it has drawn new taste vectors since this fit. Fit the model again.")
                leave_out(name, reason, batch.trace)
        return peers, vectors


def _is_new(batch: Batch) -> Flags:
    return np.asarray(batch.histories.strengths.lengths() == 0)
