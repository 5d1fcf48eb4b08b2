"""The weights of `method=auto`. A domain that does not clearly help on held-out data gets none."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from contextrec.core.notes import some
from contextrec.core.progress import track
from contextrec.cross_domain.blend import FOR_LISTS, DomainWeights, TasteWeight, Vote, Voting, training_vectors
from contextrec.cross_domain.messages import Kind
from contextrec.cross_domain.model import CrossDomain
from contextrec.cross_domain.network import Network
from contextrec.cross_domain.rating_terms import LOCAL, RatingTerms, Terms
from contextrec.cross_domain.regression import TasteRegression, TasteVectors
from contextrec.data import splits
from contextrec.data.dataset import Dataset
from contextrec.data.query import Batch
from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.sparse import Sparse
from contextrec.kernels.threads import parallel_map, spans
from contextrec.metrics.cases import Cases
from contextrec.models.base import Scorer
from contextrec.models.blend import SumScorer
from contextrec.models.user_neighborhood import UserNeighborhood
from contextrec.training.auto import Auto, Choice, choose
from contextrec.training.search import coordinate_search, gain_lower_bound, rounded
from contextrec.training.validation import Validation, typical_top

MOST_USERS, ENOUGH_PAIRS, LEAST_PAIRS = 4000, 40_000, 50
RIDGE, ERRORS, LIST_ERRORS, TASTE_ERRORS = 5.0, 2.0, 1.5, 3.0
GRID = {
    "weight": (0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0),
    "peers": (20, 60, 150, 350, 1000),
    "smoothing": (0.0, 0.5, 1.0),
}


def choose_with_domains(data: Dataset, model: CrossDomain, seed: int) -> Choice:
    network = model.network(data)
    model.introduce(network)  # a remote that cannot serve should fail before the work
    local = choose(data, Auto(), seed)
    ratings = _rating_weights(data, model, network, seed) if data.feedback.rated else {}
    known = new = ListWeights({}, {})
    # Where the domains are parts of one catalogue, the local model has seen them all.
    if model.use_remotes and not network.parts:
        known = _list_weights(network, local.validation, local.scorers, new=False)
        new = weights_for_new_users(data, network, seed)
    tastes = tuple(
        TasteWeight(name, known=known.tastes.get(name, 0.0), new=new.tastes.get(name, 0.0))
        for name in known.tastes | new.tastes
    )
    helpers = {
        "ratings": [name for name in network.remotes.names if any(name in found for found in ratings.values())],
        "lists of known users": list(known.votes | known.tastes),
        "lists of new users": list(new.votes | new.tastes),
    }
    note = (
        "Domains that help: "
        + "; ".join(
            f"for {use}, {some(names) or 'none'}"
            for use, names in helpers.items()
            if use == "ratings" or not network.parts
        )
        + "."
    )
    weights = DomainWeights(ratings, known.votes, new.votes, tastes)
    return local._replace(model=replace(model, tuned=(local.model, weights)), notes=(*local.notes, note))


class ListWeights(NamedTuple):
    """By remote: how its peers vote, and the weight of the regression from its taste vectors."""

    votes: dict[str, Vote]
    tastes: dict[str, float]


def weights_for_new_users(data: Dataset, network: Network, seed: int) -> ListWeights:
    """What to add to popularity for users with no history here.

    Args:
        data: The target's events, of which whole users are held out.
        network: The same events, with the remotes.
        seed: For the folds.
    """
    validation = Validation.of_new_users(data, seed)
    return _list_weights(network, validation, [fold.plain.fallback for fold in validation.folds], new=True)


class _Tastes(Scorer):
    """The regression from one remote's taste vectors, fitted to the training side of a fold."""

    needs_history = False

    def __init__(self, reply: TasteVectors, people: UserNeighborhood) -> None:
        self._vectors = reply.vectors
        self._regression = TasteRegression.fit(reply, people.likes)

    def score(self, batch: Batch) -> Floats:
        assert batch.stored is not None
        return self._regression.scores(self._vectors[batch.stored])

    def of_relevant_items(self, cases: Cases) -> Floats:
        """Each case's mean score for its held-out items. Vectors that say nothing give 0 on average."""
        relevant = cases.relevant
        scores = self._regression.pair_scores(self._vectors[cases.user], relevant.rows(), relevant.indices)
        return np.asarray(relevant.row_sums(scores) / relevant.lengths())


class _Votes(Scorer):
    """One remote's votes for the users of a fold, from a reply that was fetched once."""

    needs_history = False

    def __init__(self, voting: Voting, users: Ints, peers: Sparse, vote: Vote) -> None:
        self._voting, self._users, self._peers, self._vote = voting, users, peers, vote

    def score(self, batch: Batch) -> Floats:
        assert batch.stored is not None
        return self._voting.votes(self._peers.take(np.searchsorted(self._users, batch.stored)), self._vote)


class _ForAnyone(SumScorer):
    needs_history = False


def _list_weights(network: Network, validation: Validation, scorers: Sequence[Scorer], *, new: bool) -> ListWeights:
    if validation.users < 5 or not network.remotes.names:
        return ListWeights({}, {})
    people = [UserNeighborhood(fold.train.histories, fold.train.feedback) for fold in validation.folds]
    # For new users the base is popularity, as a share of the users.
    scales = [1 / max(int(np.count_nonzero(own.likes.lengths())), 1) if new else 1.0 for own in people]
    base: list[Scorer] = [_ForAnyone([scorer], [scale]) for scorer, scale in zip(scorers, scales, strict=True)]
    users = np.unique(np.concatenate([fold.cases.user for fold in validation.folds]))
    # The reply that usually helps more goes first, and the other must then gain clearly on top of it.
    if new:
        tastes, base = _tastes(network, validation, users, people, base, _taste_weight_over_popularity)
        votes, _ = _votes(network, validation, users, people, base, start=Vote(0.3 if tastes else 3.0))
    else:
        votes, base = _votes(network, validation, users, people, base, start=Vote(0.3))
        tastes, _ = _tastes(network, validation, users, people, base, _taste_weight)
    return ListWeights(votes, tastes)


def _tastes(
    network: Network,
    validation: Validation,
    users: Ints,
    people: list[UserNeighborhood],
    base: list[Scorer],
    weigh: Callable[[Validation, list[Scorer], list[_Tastes]], float],
) -> tuple[dict[str, float], list[Scorer]]:
    """The weights of the regressions that help, and each fold's scorer with them added."""
    chosen = {}
    for name in track(network.remotes.names, "Weighing tastes"):
        vectors = training_vectors(network, name, needed=users)
        regressions = [_Tastes(vectors, own) for own in people]
        weight = weigh(validation, base, regressions)
        if weight:
            chosen[name], base = weight, _added(base, regressions, weight)
    return chosen, base


def _added(base: Sequence[Scorer], terms: Sequence[Scorer], weight: float) -> list[Scorer]:
    return [_ForAnyone([scorer, term], [1.0, weight]) for scorer, term in zip(base, terms, strict=True)]


def _taste_weight(validation: Validation, base: list[Scorer], regressions: list[_Tastes]) -> float:
    """The best weight on top of a personal model, or 0 if it gains nothing clear."""
    unit = typical_top(base[0], validation) / typical_top(regressions[0], validation)

    def gains(weight: float) -> Floats:
        return validation.gains(validation.pipelines(_added(base, regressions, weight)))

    point, found = coordinate_search(
        {"weight": 0.1}, {"weight": GRID["weight"]}, lambda at: gains(unit * at["weight"]), 0.5
    )
    if found is None or gain_lower_bound(found, validation.gains(validation.pipelines(base)), LIST_ERRORS) <= 0:
        return 0.0
    return rounded(unit * point["weight"])


def _taste_weight_over_popularity(validation: Validation, base: list[Scorer], regressions: list[_Tastes]) -> float:
    """1 or 0. The regression predicts differences from popularity in its own unit, so there is no weight to search.

    NDCG sees only the top ten, and is too noisy to confirm the small gain that private vectors give. So all held-out
    items decide whether the vectors say anything, and NDCG only has a veto.
    """
    scores = np.concatenate(
        [term.of_relevant_items(fold.cases) for term, fold in zip(regressions, validation.folds, strict=True)]
    )
    informative = gain_lower_bound(scores, np.zeros_like(scores), TASTE_ERRORS) > 0
    before = validation.gains(validation.pipelines(base))
    after = validation.gains(validation.pipelines(_added(base, regressions, 1.0)))
    harmful = gain_lower_bound(before, after, 1.0) > 0
    return 1.0 if informative and not harmful else 0.0


def _votes(
    network: Network,
    validation: Validation,
    users: Ints,
    people: list[UserNeighborhood],
    base: list[Scorer],
    start: Vote,
) -> tuple[dict[str, Vote], list[Scorer]]:
    """The votes that clearly help, and each fold's scorer with them added."""
    names = network.offering("similarities")
    if not names:
        return {}, base
    everyone = Batch(network.people.histories.take(users), [network.users.ids[user] for user in users.tolist()])
    voting = [Voting(own) for own in people]
    gains, chosen = validation.gains(validation.pipelines(base)), {}
    replies = network.peers(everyone, "similarities", FOR_LISTS, 10**6, names)
    for name, peers in track(replies.items(), "Weighing domains"):
        unit = typical_top(base[0], validation) / typical_top(_Votes(voting[0], users, peers, Vote()), validation)

        def with_vote(vote: Vote, base: list[Scorer] = base, peers: Sparse = peers) -> list[Scorer]:
            return _added(base, [_Votes(own, users, peers, vote) for own in voting], vote.weight)

        def vote_at(point: dict[str, float], unit: float = unit) -> Vote:
            return Vote(rounded(unit * point["weight"]), int(point["peers"]), point["smoothing"])

        point, found = coordinate_search(
            start._asdict(),
            dict(GRID),
            lambda point: validation.gains(validation.pipelines(with_vote(vote_at(point)))),
            0.5,
        )
        if found is not None and gain_lower_bound(found, gains, LIST_ERRORS) > 0:
            chosen[name], gains, base = vote_at(point), found, with_vote(vote_at(point))
    return chosen, base


def _rating_weights(
    data: Dataset, model: CrossDomain, network: Network, seed: int
) -> dict[str, dict[str, list[float]]]:
    found: dict[str, list[tuple[Terms, Floats]]] = defaultdict(list)
    pairs, opened = 0, {} if network.parts else network.remotes.transports()
    needs: list[Kind] = ["similarities", "predictions"] if model.shared_items else ["similarities"]
    names = network.offering(*needs) if model.use_remotes else []
    for train, test in splits.folds(data, 10, seed):
        sampled = np.random.default_rng(seed).permutation(len(data.users)) < MOST_USERS
        order = test.canonical_order()
        test = test.take(order[(sampled[test.user] & ~np.isnan(test.value))[order]])
        if len(train) and len(test):
            for terms, ratings in _held_out(replace(model, remotes=opened).network(train), names, train, test):
                found[terms.target].append((terms, ratings))
        if (pairs := pairs + len(test)) >= ENOUGH_PAIRS:
            break
    return {target: _regressed(parts) for target, parts in found.items()}


def _held_out(network: Network, names: list[str], train: Dataset, test: Dataset) -> list[tuple[Terms, Floats]]:
    users, rows = np.unique(test.user, return_inverse=True)
    batch = Batch(train.histories.take(users), [train.users.ids[user] for user in users.tolist()])
    source = RatingTerms(network)

    def block(span: tuple[int, int]) -> list[tuple[Terms, Floats]]:
        mine = slice(*np.searchsorted(rows, span))
        terms = source.of(batch.between(*span), (rows[mine] - span[0]).astype(np.int32), test.item[mine], names)
        return [(part, test.value[mine][part.pairs]) for part in terms]

    return [part for parts in parallel_map(block, spans(len(users), 500)) for part in parts]


def _regressed(parts: list[tuple[Terms, Floats]]) -> dict[str, list[float]]:
    """Least absolute error, adding the domain that helps most for as long as one clearly does."""
    left = np.concatenate([ratings - terms.baseline for terms, ratings in parts])
    columns = {
        name: np.concatenate([terms.columns[name] for terms, _ in parts]).astype(np.float64)
        for name in parts[0][0].columns
    }
    if len(left) < LEAST_PAIRS:
        return {LOCAL: [0.5] * 4 + [0.0] * 6}
    chosen, even = [LOCAL], np.arange(len(left)) % 2 == 0

    def errors(names: list[str]) -> Floats:
        """Each half is predicted by the weights of the other, so that more terms are no gain in themselves."""
        x, out = np.hstack([columns[name] for name in names]), np.empty(len(left))
        for half in (even, ~even):
            out[half] = (left[half] - x[half] @ _solved(x[~half], left[~half], 1)) ** 2
        return out

    current = errors(chosen)
    gains = {name: gain_lower_bound(current, errors([LOCAL, name]), 0) for name in columns if name != LOCAL}
    for name in sorted(gains, key=lambda name: -gains[name]):
        if gain_lower_bound(current, found := errors([*chosen, name]), ERRORS) > 0:
            chosen, current = [*chosen, name], found
    weights = _solved(np.hstack([columns[name] for name in chosen]), left, 8).tolist()
    ends = np.cumsum([0] + [columns[name].shape[1] for name in chosen])
    return {name: weights[start:stop] for name, start, stop in zip(chosen, ends, ends[1:], strict=False)}


def _solved(x: Floats, y: Floats, rounds: int) -> Floats:
    """Ridge regression. Further rounds reweight it towards the least absolute error."""
    weights, scale = np.ones(len(y)), max(float(np.abs(y).mean()), 1e-9)
    for _ in range(rounds):
        solution = np.linalg.solve((x.T * weights) @ x + RIDGE * scale**2 * np.eye(x.shape[1]), (x.T * weights) @ y)
        weights = scale / np.maximum(np.abs(y - x @ solution), 0.2 * scale)
    return solution
