"""The terms that `method=auto` adds to a baseline rating: the target's own, and each remote's."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from contextrec.cross_domain.network import Network, PeerQuery, Target, only_items
from contextrec.data.query import Batch
from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.nearest import nearest
from contextrec.kernels.neighborhood import neighbor_sums
from contextrec.kernels.similarity import COSINE, Measure
from contextrec.kernels.sparse import Sparse
from contextrec.kernels.threads import spans
from contextrec.models.baseline import Baseline
from contextrec.models.user_neighborhood import UserNeighborhood, UserSimilarity, pairs_by_block

USER_SIMILARITY = UserSimilarity("cosine", corated=True, centered=True, min_overlap=3, shrinkage=50)
ITEM_SIMILARITY = Measure(COSINE, 100.0)
USER_NEIGHBORS = 40
ITEM_NEIGHBORS = 20
KEPT_ITEM_NEIGHBORS = 400
PEERS = PeerQuery("similarities", USER_SIMILARITY, peers=200)
PREDICTIONS = PeerQuery("predictions", USER_SIMILARITY, peers=USER_NEIGHBORS)
DAMPING = 0.3
"""Added to a sum of similarities, so that a few weak neighbours say little."""
SHORT_HISTORY = 10
"""The length at which a history counts as half short and half long."""
TABLE_CELLS = 2**22
LOCAL = "local"
"""Where terms are listed by domain, this names the target's own."""
DEFAULT_LOCAL_WEIGHTS = (0.5, 0.5, 0.5, 0.5, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
"""For data too small to learn from: half of each of the two neighbour terms, and none of the three corrections."""


class ResidualNeighbors:
    """One target's baseline, with item and user neighbours on what the baseline leaves."""

    def __init__(self, neighborhood: UserNeighborhood) -> None:
        ratings = neighborhood.ratings
        self.baseline = Baseline.from_sums(
            ratings.column_sums(ratings.values), ratings.column_sums(), rated=neighborhood.feedback.rated
        )
        residuals, _ = self.baseline.residuals(neighborhood.histories)
        self._by_item = residuals.transposed()
        self._item_neighbors = nearest(residuals, KEPT_ITEM_NEIGHBORS, ITEM_SIMILARITY)

    def from_items(self, residuals: Sparse, rows: Ints, items: Ints) -> Floats:
        """Estimate each pair's residual from the query's own `residuals` on similar items."""
        distinct_items, places = np.unique(items, return_inverse=True)
        blocks = spans(len(distinct_items), max(1, TABLE_CELLS // residuals.width))
        estimates = np.empty(len(rows), np.float32)
        for start, stop, pairs in pairs_by_block(blocks, places):
            weights = self._item_neighbors.take(distinct_items[start:stop]).dense()
            weight_rows = (places[pairs] - start).astype(np.int32)
            estimates[pairs] = _damped_mean(neighbor_sums(weights, residuals, weight_rows, rows[pairs], ITEM_NEIGHBORS))
        return estimates

    def from_users(self, weights: Floats, rows: Ints, items: Ints) -> Floats:
        """Estimate each pair's residual from those of the item's raters. `weights` is queries x users."""
        return _damped_mean(neighbor_sums(weights, self._by_item, rows, items, USER_NEIGHBORS))


def _damped_mean(sums: Floats) -> Floats:
    weighted_values, weights, _ = sums.T
    return np.asarray(weighted_values / (weights + DAMPING))


class Terms(NamedTuple):
    """What a prediction is made of, for some pairs of one target.

    Attributes:
        target: The target's name.
        pairs: The pairs' places among those that were asked for.
        baseline: Each pair's baseline rating.
        columns: By domain or `LOCAL`: pairs x terms that may add to the baseline.
    """

    target: str
    pairs: Ints
    baseline: Floats
    columns: dict[str, Floats]


class RatingTerms:
    """Computes the terms, in the same way for learning their weights and for predicting."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._models = {target.name: ResidualNeighbors(target.neighborhood) for target in network.targets}

    def of(self, batch: Batch, rows: Ints, items: Ints, names: Sequence[str]) -> Iterator[Terms]:
        """Yield the terms for the pairs of `rows` and `items`, in parts, with those of the remotes in `names`."""
        network = self._network
        all_predictions = network.predictions(batch, rows, items, PREDICTIONS, names) if names else {}
        all_peers = network.peers(batch.users, batch.trace, PEERS, names)
        blocks = network.neighborhood.blocks(batch.size, tables=len(names) + 1)
        for start, stop, block_pairs in pairs_by_block(blocks, rows):
            block = batch.between(start, stop)
            peers = {name: table.between(start, stop).dense() for name, table in all_peers.items()}
            for target, places in network.by_target(items[block_pairs]):
                pairs = block_pairs[places]
                others = network.others(target)
                baseline, columns = self._terms(
                    target,
                    block,
                    rows[pairs] - np.int32(start),
                    items[pairs],
                    peers={name: peers[name] for name in others if name in peers},
                    predictions={name: all_predictions[name][pairs] for name in others if name in all_predictions},
                )
                yield Terms(target.name, pairs, baseline, columns)

    def _terms(
        self,
        target: Target,
        batch: Batch,
        rows: Ints,
        items: Ints,
        *,
        peers: dict[str, Floats],
        predictions: dict[str, Floats],
    ) -> tuple[Floats, dict[str, Floats]]:
        model = self._models[target.name]
        histories = only_items(batch.histories, target.holds)
        residuals, user_levels = model.baseline.residuals(histories)
        user_bias = user_levels[rows] - model.baseline.mean
        item_bias = model.baseline.item_biases[items]
        baseline = user_levels[rows] + item_bias
        shortness = SHORT_HISTORY / (SHORT_HISTORY + residuals.lengths()[rows])

        from_items = model.from_items(residuals, rows, items)
        from_users = model.from_users(target.neighborhood.similar_to(histories, USER_SIMILARITY), rows, items)
        intercept = np.ones_like(shortness)
        columns = {LOCAL: _by_history_length([from_items, from_users, user_bias, item_bias, intercept], shortness)}

        answer_counts = np.sum([~np.isnan(ratings) for ratings in predictions.values()], axis=0)
        for name, weights in peers.items():
            from_prediction = np.zeros_like(shortness)
            if name in predictions:
                from_prediction = np.nan_to_num(predictions[name] - baseline) / np.maximum(answer_counts, 1)
            columns[name] = _by_history_length([model.from_users(weights, rows, items), from_prediction], shortness)
        return baseline, columns


def _by_history_length(terms: list[Floats], shortness: Floats) -> Floats:
    """Two columns for each term, so that it has one weight for a long local history and one for a short one."""
    columns = []
    for term in terms:
        columns += [(1 - shortness) * term, shortness * term]
    return np.stack(columns, axis=1)
