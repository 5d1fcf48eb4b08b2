"""The weights of `method=auto` for predicted ratings, from a regression on held-out ratings."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from contextrec.cross_domain.messages import Kind
from contextrec.cross_domain.model import CrossDomain
from contextrec.cross_domain.network import Network
from contextrec.cross_domain.rating_terms import DEFAULT_LOCAL_WEIGHTS, LOCAL, RatingTerms, Terms
from contextrec.data import splits
from contextrec.data.dataset import Dataset
from contextrec.kernels.jit import Floats
from contextrec.kernels.threads import parallel_map, spans
from contextrec.training.search import gain_lower_bound

FOLDS = 10
MOST_USERS = 4000
ENOUGH_RATINGS = 40_000
LEAST_RATINGS = 50
BLOCK_USERS = 500
PENALTY = 5.0
REWEIGHTING_ROUNDS = 8
LEAST_ERROR = 0.2
"""As a share of the mean residual. Smaller errors weigh no more than this one in a reweighting."""
KEEP_ERRORS = 2.0
"""A domain is kept if its gain exceeds this many standard errors."""


class _Sample(NamedTuple):
    """Held-out ratings, with the terms that were computed without them."""

    terms: Terms
    ratings: Floats


def rating_weights(data: Dataset, model: CrossDomain, network: Network, seed: int) -> dict[str, dict[str, list[float]]]:
    """Learn the weight of each term of a predicted rating.

    Args:
        data: The target's events.
        model: The settings.
        network: The same events, with the remotes.
        seed: For the folds.

    Returns:
        By target, then by domain or `LOCAL`: one weight for each term. A domain that does not help is left out.
    """
    if not network.parts:  # so that every fold uses the same connections
        model = model.with_remotes(network.remotes.transports())
    kinds: list[Kind] = ["similarities", "predictions"] if model.shared_items else ["similarities"]
    names = network.offering(*kinds) if model.use_remotes else []
    is_sampled = np.random.default_rng(seed).permutation(len(data.users)) < MOST_USERS

    samples: dict[str, list[_Sample]] = defaultdict(list)
    rating_count = 0
    for train, test in splits.folds(data, FOLDS, seed):
        order = test.canonical_order()
        is_usable = is_sampled[test.user] & ~np.isnan(test.value)
        test = test.take(order[is_usable[order]])
        if len(train) and len(test):
            for sample in _samples(model.network(train), names, train, test):
                samples[sample.terms.target].append(sample)
        rating_count += len(test)
        if rating_count >= ENOUGH_RATINGS:
            break
    return {target: _regress(of_target) for target, of_target in samples.items()}


def _samples(network: Network, names: list[str], train: Dataset, test: Dataset) -> list[_Sample]:
    """The terms of every rating of `test`, which is sorted by user."""
    users, rows = np.unique(test.user, return_inverse=True)
    batch = train.queries(users)
    rating_terms = RatingTerms(network)

    def of_block(span: tuple[int, int]) -> list[_Sample]:
        start, stop = span
        events = slice(*np.searchsorted(rows, span))
        block_rows = (rows[events] - start).astype(np.int32)
        parts = rating_terms.of(batch.between(start, stop), block_rows, test.item[events], names)
        return [_Sample(terms, test.value[events][terms.pairs]) for terms in parts]

    blocks = parallel_map(of_block, spans(len(users), BLOCK_USERS))
    return [sample for block in blocks for sample in block]


def _regress(samples: list[_Sample]) -> dict[str, list[float]]:
    """The weights of least absolute error, for the local terms and those of the domains that help."""
    residuals = np.concatenate([sample.ratings - sample.terms.baseline for sample in samples])
    if len(residuals) < LEAST_RATINGS:
        return {LOCAL: list(DEFAULT_LOCAL_WEIGHTS)}
    columns = {}
    for name in samples[0].terms.columns:
        columns[name] = np.concatenate([sample.terms.columns[name] for sample in samples]).astype(np.float64)

    kept = _select_domains(columns, residuals)
    solution = _ridge(np.hstack([columns[name] for name in kept]), residuals, rounds=REWEIGHTING_ROUNDS).tolist()
    weights = {}
    for name in kept:
        width = columns[name].shape[1]
        weights[name], solution = solution[:width], solution[width:]
    return weights


def _select_domains(columns: dict[str, Floats], residuals: Floats) -> list[str]:
    """`LOCAL`, and each domain that clearly lowers the error. The one that helps most alone is tried first."""

    def errors_with(names: list[str]) -> Floats:
        return _cross_validated_errors(np.hstack([columns[name] for name in names]), residuals)

    kept = [LOCAL]
    errors = errors_with(kept)
    gains = {name: gain_lower_bound(errors, errors_with([LOCAL, name]), 0) for name in columns if name != LOCAL}
    for name in sorted(gains, key=lambda name: -gains[name]):
        new_errors = errors_with([*kept, name])
        if gain_lower_bound(errors, new_errors, KEEP_ERRORS) > 0:
            kept.append(name)
            errors = new_errors
    return kept


def _cross_validated_errors(x: Floats, y: Floats) -> Floats:
    """Squared errors. Each half is predicted from the other, so that more terms are no gain in themselves."""
    is_even = np.arange(len(y)) % 2 == 0
    errors = np.empty(len(y))
    for half in (is_even, ~is_even):
        solution = _ridge(x[~half], y[~half], rounds=1)
        errors[half] = (y[half] - x[half] @ solution) ** 2
    return errors


def _ridge(x: Floats, y: Floats, rounds: int) -> Floats:
    """Ridge regression. Further rounds reweight it towards the least absolute error."""
    scale = max(float(np.abs(y).mean()), 1e-9)
    penalty = PENALTY * scale**2 * np.eye(x.shape[1])
    row_weights = np.ones(len(y))
    for _ in range(rounds):
        weighted = x.T * row_weights
        solution = np.linalg.solve(weighted @ x + penalty, weighted @ y)
        row_weights = scale / np.maximum(np.abs(y - x @ solution), LEAST_ERROR * scale)
    return solution
