"""`method=auto`: a strong local model, plus each remote reply at the weight that held-out data gave it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from contextrec.data.histories import Batch
from contextrec.domains.network import Network, credit
from contextrec.domains.regression import TasteRegression
from contextrec.domains.remotes import leave_out
from contextrec.domains.slides import Answers, mean_over_targets
from contextrec.domains.terms import LOCAL, RatingTerms
from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.products import dense_product, times_sparse
from contextrec.kernels.scores import add_scaled
from contextrec.kernels.sparse import Sparse
from contextrec.kernels.svd import singular_vectors
from contextrec.models.base import Remark, Scorer
from contextrec.models.people import Likeness, People
from contextrec.models.toppop import SameForAll
from contextrec.stored import stored

FOR_LISTS = Likeness("cosine", corated=False, min_overlap=2)
TASTES = 30


@stored
class Vote(NamedTuple):
    """How one remote's nearest `peers` enter a list. `smoothing` is the share taken from a low-rank view."""

    weight: float = 0.0
    peers: int = 150
    smoothing: float = 0.5


@stored
class TasteWeight(NamedTuple):
    """The weight of the regression from one remote's taste vectors, for known users and for new ones."""

    domain: str
    known: float
    new: float


@stored
class DomainWeights(NamedTuple):
    ratings: dict[str, dict[str, list[float]]]
    """By target, then by domain or `LOCAL`: one weight for each term."""
    known: dict[str, Vote]
    new: dict[str, Vote]
    tastes: tuple[TasteWeight, ...] = ()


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


@dataclass(frozen=True)
class Weighed(Scorer):
    network: Network
    local: Scorer
    popular: SameForAll
    """Each item's share of the users who like anything."""
    weights: DomainWeights
    said: list[str]
    regressions: dict[str, TasteRegression] = field(default_factory=dict)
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
        """What each remote adds to the scores, with NaN where it has nothing."""
        found = self._from_peers(batch)
        for name, scores in self._from_tastes(batch).items():
            if name in found:
                add_scaled(found[name], 1.0, scores)
            else:
                found[name] = scores
        for scores in found.values():
            credit(batch, ~np.isnan(scores).all(axis=1))
        return found

    def _from_tastes(self, batch: Batch) -> dict[str, Floats]:
        """Each remote's weighted regression."""
        new = batch.histories.strengths.lengths() == 0
        weights = {weight.domain: np.where(new, weight.new, weight.known) for weight in self.weights.tastes}
        names = [name for name in weights if weights[name].any()]
        if not names or not any(batch.users):
            return {}
        found = {}
        for name, (dimensions, vectors) in self.network.tastes(batch.users, batch.trace, names).items():
            if dimensions != self.regressions[name].dimensions:
                leave_out(name, "it has drawn new taste vectors since this fit. Fit the model again.", batch.trace)
                continue
            vectors[weights[name] == 0] = 0
            found[name] = self.regressions[name].scores(vectors)
            found[name] *= weights[name][:, None]
        return found

    def _from_peers(self, batch: Batch) -> dict[str, Floats]:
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
