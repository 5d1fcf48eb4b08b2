"""The weights of `method=auto` for lists. A domain that does not clearly help on held-out data gets none."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from contextrec.core.notes import Note, some
from contextrec.core.progress import track
from contextrec.cross_domain.blend import PEERS_FOR_LISTS, DomainWeights, TasteWeight, Vote, Voting, training_vectors
from contextrec.cross_domain.model import CrossDomain
from contextrec.cross_domain.network import Network
from contextrec.cross_domain.regression import TasteRegression, TasteVectors
from contextrec.data.dataset import Dataset
from contextrec.data.query import Batch
from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.sparse import Sparse
from contextrec.metrics.cases import Cases
from contextrec.models.base import Scorer
from contextrec.models.blend import SumScorer
from contextrec.models.user_neighborhood import UserNeighborhood
from contextrec.training.auto import Auto, Choice, choose
from contextrec.training.cross_domain_ratings import rating_weights
from contextrec.training.search import coordinate_search, gain_lower_bound, rounded
from contextrec.training.validation import Validation, typical_top

LEAST_USERS = 5
# How many standard errors a difference must exceed: to take a step of a search, to keep a term, to believe that
# taste vectors say anything, and to believe that they do harm.
STEP_ERRORS = 0.5
KEEP_ERRORS = 1.5
INFORMATIVE_ERRORS = 3.0
HARMFUL_ERRORS = 1.0
WEIGHTS = (0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0)
"""Relative to the size of the scores that a term is added to."""
VOTE_GRID = {"weight": WEIGHTS, "peers": (20, 60, 150, 350, 1000), "smoothing": (0.0, 0.5, 1.0)}


class ListWeights(NamedTuple):
    """By remote: how its peers vote, and the weight of the regression from its taste vectors."""

    votes: dict[str, Vote]
    tastes: dict[str, float]


def choose_with_domains(data: Dataset, model: CrossDomain, seed: int) -> Choice:
    """Choose a local model, and then the weight of each other domain.

    Args:
        data: The target's events.
        model: The settings, with `method="auto"`.
        seed: For the folds and the fits.

    Returns:
        The choice, whose model is ready to fit.

    Raises:
        RemoteError: A remote does not answer, or shares nothing that can be used.
    """
    network = model.network(data)
    model.check_remotes(network)  # a remote that cannot serve should fail before the work
    local = choose(data, Auto(), seed)
    ratings = rating_weights(data, model, network, seed) if data.feedback.rated else {}
    known = new = ListWeights({}, {})
    # Where the domains are parts of one catalogue, the local model has seen them all.
    if model.use_remotes and not network.parts:
        known = _weights_for_known_users(network, local)
        new = weights_for_new_users(data, network, seed)
    tastes = tuple(
        TasteWeight(name, known=known.tastes.get(name, 0.0), new=new.tastes.get(name, 0.0))
        for name in known.tastes | new.tastes
    )
    weights = DomainWeights(ratings, known.votes, new.votes, tastes)
    note = _note_on_helpers(network, weights, known, new)
    return local._replace(model=replace(model, tuned=(local.model, weights)), notes=(*local.notes, note))


def weights_for_new_users(data: Dataset, network: Network, seed: int) -> ListWeights:
    """Choose what to add to popularity for users with no history here.

    Args:
        data: The target's events, of which whole users are held out.
        network: The same events, with the remotes.
        seed: For the folds.

    Returns:
        The weights of the remotes that help.
    """
    validation = Validation.of_new_users(data, seed)
    if validation.users < LEAST_USERS or not network.remotes.names:
        return ListWeights({}, {})
    search = _ForwardSelection(network, validation, [fold.plain.fallback for fold in validation.folds], as_shares=True)
    # The reply that usually helps more goes first, and the other must then gain clearly on top of it.
    tastes = search.add_tastes(search.weight_over_popularity)
    votes = search.add_votes(start=Vote(weight=0.3 if tastes else 3.0))
    return ListWeights(votes, tastes)


def _weights_for_known_users(network: Network, local: Choice) -> ListWeights:
    if local.validation.users < LEAST_USERS or not network.remotes.names:
        return ListWeights({}, {})
    search = _ForwardSelection(network, local.validation, local.scorers, as_shares=False)
    votes = search.add_votes(start=Vote(weight=0.3))
    tastes = search.add_tastes(search.weight_over_personal_model)
    return ListWeights(votes, tastes)


def _note_on_helpers(network: Network, weights: DomainWeights, known: ListWeights, new: ListWeights) -> Note:
    ratings = some(name for name in network.remotes.names if weights.helps_ratings(name)) or "none"
    if network.parts:
        return Note("helpful_domains", "Domains that help: for ratings, {ratings}.", ratings=ratings)
    return Note(
        "helpful_domains",
        "Domains that help: for ratings, {ratings}; for lists of known users, {known}; for lists of new users, {new}.",
        ratings=ratings,
        known=some(known.votes | known.tastes) or "none",
        new=some(new.votes | new.tastes) or "none",
    )


class _TasteScorer(Scorer):
    """The regression from one remote's taste vectors, fitted to the training side of a fold."""

    needs_history = False

    def __init__(self, tastes: TasteVectors, neighborhood: UserNeighborhood) -> None:
        self._vectors = tastes.vectors
        self._regression = TasteRegression.fit(tastes, neighborhood.likes)

    def score(self, batch: Batch) -> Floats:
        assert batch.stored is not None
        return self._regression.scores(self._vectors[batch.stored])

    def of_relevant_items(self, cases: Cases) -> Floats:
        """Each case's mean score for its held-out items. Vectors that say nothing give 0 on average."""
        relevant = cases.relevant
        scores = self._regression.pair_scores(self._vectors[cases.user], relevant.rows(), relevant.indices)
        return np.asarray(relevant.row_sums(scores) / relevant.lengths())


class _VoteScorer(Scorer):
    """One remote's votes for the users of a fold, from a reply about `users` that was fetched once."""

    needs_history = False

    def __init__(self, voting: Voting, users: Ints, peers: Sparse, vote: Vote) -> None:
        self._voting = voting
        self._users = users
        self._peers = peers
        self._vote = vote

    def score(self, batch: Batch) -> Floats:
        assert batch.stored is not None
        rows = np.searchsorted(self._users, batch.stored)
        return self._voting.votes(self._peers.take(rows), self._vote)


class _SumForAnyUser(SumScorer):
    needs_history = False


class _ForwardSelection:
    """Adds the remotes' terms to each fold's scorer one at a time, and keeps those that clearly help.

    Args:
        network: Our data and the remotes.
        validation: The folds.
        scorers: Each fold's scorer to start from.
        as_shares: Whether those count users, and are to be turned into shares of the users.
    """

    def __init__(self, network: Network, validation: Validation, scorers: Sequence[Scorer], *, as_shares: bool) -> None:
        self._network = network
        self._validation = validation
        self._users = np.unique(np.concatenate([fold.cases.user for fold in validation.folds]))
        self._neighborhoods = [UserNeighborhood(fold.train.histories, fold.train.feedback) for fold in validation.folds]
        self._scorers: list[Scorer] = []
        for scorer, neighborhood in zip(scorers, self._neighborhoods, strict=True):
            scale = 1 / max(neighborhood.users_with_likes, 1) if as_shares else 1.0
            self._scorers.append(_SumForAnyUser([scorer], [scale]))

    def add_tastes(self, choose_weight: Callable[[list[_TasteScorer]], float]) -> dict[str, float]:
        """Try each remote's regression, and return the weights of those that were kept."""
        kept = {}
        for name in track(self._network.remotes.names, "Weighing tastes"):
            vectors = training_vectors(self._network, name, needed=self._users)
            terms = [_TasteScorer(vectors, neighborhood) for neighborhood in self._neighborhoods]
            weight = choose_weight(terms)
            if weight:
                kept[name] = weight
                self._scorers = self._with(terms, weight)
        return kept

    def weight_over_personal_model(self, terms: list[_TasteScorer]) -> float:
        """Return the best weight of a regression, or 0 if it gains nothing clear."""
        unit = self._unit_weight(terms[0])

        def ndcg_at(point: dict[str, float]) -> Floats:
            return self._ndcg(self._with(terms, unit * point["weight"]))

        point, ndcg = coordinate_search({"weight": 0.1}, {"weight": WEIGHTS}, ndcg_at, STEP_ERRORS)
        if ndcg is None or gain_lower_bound(ndcg, self._ndcg(self._scorers), KEEP_ERRORS) <= 0:
            return 0.0
        return rounded(unit * point["weight"])

    def weight_over_popularity(self, terms: list[_TasteScorer]) -> float:
        """Return 1 or 0. The regression predicts differences from popularity in its own unit, so nothing is searched.

        NDCG sees only the top ten, and is too noisy to confirm the small gain that private vectors give. So all
        held-out items decide whether the vectors say anything, and NDCG only has a veto.
        """
        folds = self._validation.folds
        scores = np.concatenate([term.of_relevant_items(fold.cases) for term, fold in zip(terms, folds, strict=True)])
        is_informative = gain_lower_bound(scores, np.zeros_like(scores), INFORMATIVE_ERRORS) > 0
        before = self._ndcg(self._scorers)
        after = self._ndcg(self._with(terms, 1.0))
        is_harmful = gain_lower_bound(before, after, HARMFUL_ERRORS) > 0
        return 1.0 if is_informative and not is_harmful else 0.0

    def add_votes(self, start: Vote) -> dict[str, Vote]:
        """Try the votes of each remote that shares similarities, and return those that were kept."""
        names = self._network.offering("similarities")
        if not names:
            return {}
        ids = [self._network.users.ids[user] for user in self._users.tolist()]
        replies = self._network.peers(ids, trace=None, query=PEERS_FOR_LISTS, names=names)
        votings = [Voting(neighborhood) for neighborhood in self._neighborhoods]
        best_ndcg = self._ndcg(self._scorers)
        kept = {}
        for name, peers in track(replies.items(), "Weighing domains"):
            vote, ndcg = self._best_vote(votings, peers, start)
            if ndcg is not None and gain_lower_bound(ndcg, best_ndcg, KEEP_ERRORS) > 0:
                kept[name] = vote
                best_ndcg = ndcg
                self._scorers = self._with_vote(votings, peers, vote)
        return kept

    def _best_vote(self, votings: list[Voting], peers: Sparse, start: Vote) -> tuple[Vote, Floats | None]:
        unit = self._unit_weight(_VoteScorer(votings[0], self._users, peers, Vote()))

        def vote_at(point: dict[str, float]) -> Vote:
            return Vote(rounded(unit * point["weight"]), int(point["peers"]), point["smoothing"])

        def ndcg_at(point: dict[str, float]) -> Floats:
            return self._ndcg(self._with_vote(votings, peers, vote_at(point)))

        point, ndcg = coordinate_search(start._asdict(), dict(VOTE_GRID), ndcg_at, STEP_ERRORS)
        return vote_at(point), ndcg

    def _with_vote(self, votings: list[Voting], peers: Sparse, vote: Vote) -> list[Scorer]:
        return self._with([_VoteScorer(voting, self._users, peers, vote) for voting in votings], vote.weight)

    def _with(self, terms: Sequence[Scorer], weight: float) -> list[Scorer]:
        """Each fold's scorer with its term added."""
        pairs = zip(self._scorers, terms, strict=True)
        return [_SumForAnyUser([scorer, term], [1.0, weight]) for scorer, term in pairs]

    def _unit_weight(self, term: Scorer) -> float:
        """The weight at which a term of the first fold is as large as the scores so far."""
        return typical_top(self._scorers[0], self._validation) / typical_top(term, self._validation)

    def _ndcg(self, scorers: list[Scorer]) -> Floats:
        return self._validation.gains(self._validation.pipelines(scorers))
