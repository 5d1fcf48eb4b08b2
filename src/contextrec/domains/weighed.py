"""`method=auto`: a strong local model, plus each remote reply at the weight that held-out data gave it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from contextrec.data.histories import Batch
from contextrec.domains.network import Network, Target, credit, within
from contextrec.domains.slides import Answers, mean_over_targets
from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.linalg import singular_vectors
from contextrec.kernels.neighborhood import neighbor_sums
from contextrec.kernels.products import dense_product, times_sparse
from contextrec.kernels.scores import add_scaled
from contextrec.kernels.similarity import COSINE, Measure, nearest
from contextrec.kernels.sparse import Sparse
from contextrec.models.base import Remark, Scorer
from contextrec.models.baseline import Baseline
from contextrec.models.people import Likeness, People, pairs_by_block
from contextrec.models.toppop import SameForAll
from contextrec.stored import stored

FOR_RATINGS = Likeness("cosine", corated=True, centered=True, min_overlap=3, shrinkage=50)
FOR_LISTS = Likeness("cosine", corated=False, min_overlap=2)
NEIGHBORS, PEERS, ITEM_NEIGHBORS, TASTES = 40, 200, 400, 30
DAMPING = 0.3  # added to a sum of similarities, so that a few weak neighbours say little
SHORT_HISTORY = 10
LOCAL = "local"


@stored
class Vote(NamedTuple):
    """How one remote's nearest `peers` enter a list. `smoothing` is the share taken from a low-rank view."""

    weight: float = 0.0
    peers: int = 150
    smoothing: float = 0.5


@stored
class DomainWeights(NamedTuple):
    ratings: dict[str, dict[str, list[float]]]
    """By target, then by domain or `LOCAL`: one weight for each term."""
    known: dict[str, Vote]
    new: dict[str, Vote]


class Voting:
    """Turns a remote's peers into scores for local items, through what those peers like here."""

    def __init__(self, people: People) -> None:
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


class LocalRatings:
    """One target's baseline, with item and user neighbours on what the baseline leaves."""

    def __init__(self, people: People) -> None:
        ratings, self.people = people.ratings, people
        self.baseline = Baseline.from_sums(
            ratings.column_sums(ratings.values), ratings.column_sums(), people.feedback.rated
        )
        residuals, _ = self.baseline.residuals(people.histories)
        self.raters = residuals.transposed()
        self.related = nearest(residuals, ITEM_NEIGHBORS, Measure(COSINE, 100.0))

    def from_items(self, residuals: Sparse, rows: Ints, items: Ints) -> Floats:
        asked, place = np.unique(items, return_inverse=True)
        out, width = np.empty(len(rows), np.float32), max(1, 2**22 // residuals.width)
        for start, stop, pairs in pairs_by_block(
            [(first, first + width) for first in range(0, len(asked), width)], place
        ):
            weights = self.related.take(asked[start:stop]).dense()
            out[pairs] = _damped(
                neighbor_sums(weights, residuals, (place[pairs] - start).astype(np.int32), rows[pairs], NEIGHBORS // 2)
            )
        return out

    def from_users(self, weights: Floats, rows: Ints, items: Ints) -> Floats:
        return _damped(neighbor_sums(weights, self.raters, rows, items, NEIGHBORS))


def _damped(sums: Floats) -> Floats:
    return np.asarray(sums[:, 0] / (sums[:, 1] + DAMPING))


class Terms(NamedTuple):
    """For some pairs of one target: the baseline, and pairs x terms that may add to it, by where they come from."""

    target: str
    pairs: Ints
    baseline: Floats
    columns: dict[str, Floats]


class RatingTerms:
    def __init__(self, network: Network) -> None:
        self._network, self._locals = network, {target.name: LocalRatings(target.people) for target in network.targets}

    def of(self, batch: Batch, rows: Ints, items: Ints, names: Sequence[str]) -> Iterator[Terms]:
        network = self._network
        remote = network.predictions(batch, rows, items, FOR_RATINGS, NEIGHBORS, names) if names else {}
        all_peers = network.peers(batch, "similarities", FOR_RATINGS, PEERS, names)
        for start, stop, pairs in pairs_by_block(network.people.blocks(batch.size, len(names) + 1), rows):
            block, peers = (
                batch.between(start, stop),
                {name: table.between(start, stop).dense() for name, table in all_peers.items()},
            )
            for target, places in network.by_target(items[pairs]):
                mine = pairs[places]
                predictions = {name: remote[name][mine] for name in network.others(target) if name in remote}
                yield Terms(
                    target.name,
                    mine,
                    *self._terms(target, block, rows[mine] - np.int32(start), items[mine], peers, predictions),
                )

    def _terms(
        self,
        target: Target,
        batch: Batch,
        rows: Ints,
        items: Ints,
        peers: dict[str, Floats],
        predictions: dict[str, Floats],
    ) -> tuple[Floats, dict[str, Floats]]:
        local, own = self._locals[target.name], within(batch.histories, target.holds)
        residuals, levels = local.baseline.residuals(own)
        user_bias, item_bias = levels[rows] - local.baseline.mean, local.baseline.item_biases[items]
        baseline, short = levels[rows] + item_bias, SHORT_HISTORY / (SHORT_HISTORY + residuals.lengths()[rows])

        def by_length(*terms: Floats) -> Floats:
            """Each term has one weight for a long local history and one for a short one."""
            return np.stack([share * term for term in terms for share in (1 - short, short)], axis=1)

        near = local.from_users(local.people.similar_to(own, FOR_RATINGS), rows, items)
        columns = {
            LOCAL: by_length(local.from_items(residuals, rows, items), near, user_bias, item_bias, np.ones_like(short))
        }
        answers = np.maximum(np.sum([~np.isnan(values) for values in predictions.values()], axis=0), 1)
        for name in filter(peers.__contains__, self._network.others(target)):
            told = (
                np.nan_to_num(predictions[name] - baseline) / answers if name in predictions else np.zeros_like(short)
            )
            columns[name] = by_length(local.from_users(peers[name], rows, items), told)
        return baseline, columns


@dataclass(frozen=True)
class Weighed(Scorer):
    network: Network
    local: Scorer
    popular: SameForAll
    """Each item's share of the users who like anything."""
    weights: DomainWeights
    said: list[str]
    source = "cross-domain"

    def notes(self) -> list[str]:
        return self.said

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
        """Each remote's weighted votes."""
        new, found = batch.histories.strengths.lengths() == 0, dict[str, Floats]()
        cases = [(rows, chosen) for rows, chosen in ((~new, self.weights.known), (new, self.weights.new)) if rows.any()]
        names = list({name: None for _, chosen in cases for name in chosen})
        for name, peers in self.network.peers(batch, "similarities", FOR_LISTS, 10**6, names).items() if names else ():
            found[name] = np.full((batch.size, len(self.network.items)), np.nan, np.float32)
            for rows, chosen in cases:
                if name in chosen:
                    found[name][rows] = chosen[name].weight * self._voting.votes(
                        peers.take(np.flatnonzero(rows)), chosen[name]
                    )
            credit(batch, ~np.isnan(found[name]).all(axis=1))
        return found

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
