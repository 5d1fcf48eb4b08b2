"""The terms that `method=auto` adds to a baseline rating: the target's own, and each remote's."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from contextrec.cross_domain.network import Network, Target, within
from contextrec.data.query import Batch
from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.nearest import nearest
from contextrec.kernels.neighborhood import neighbor_sums
from contextrec.kernels.similarity import COSINE, Measure
from contextrec.kernels.sparse import Sparse
from contextrec.kernels.threads import spans
from contextrec.models.baseline import Baseline
from contextrec.models.user_neighborhood import UserNeighborhood, UserSimilarity, pairs_by_block

FOR_RATINGS = UserSimilarity("cosine", corated=True, centered=True, min_overlap=3, shrinkage=50)
NEIGHBORS, PEERS, ITEM_NEIGHBORS = 40, 200, 400
DAMPING = 0.3  # added to a sum of similarities, so that a few weak neighbours say little
SHORT_HISTORY = 10
LOCAL = "local"


class LocalRatings:
    """One target's baseline, with item and user neighbours on what the baseline leaves."""

    def __init__(self, people: UserNeighborhood) -> None:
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
        for start, stop, pairs in pairs_by_block(spans(len(asked), width), place):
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
        self._network = network
        self._locals = {target.name: LocalRatings(target.people) for target in network.targets}

    def of(self, batch: Batch, rows: Ints, items: Ints, names: Sequence[str]) -> Iterator[Terms]:
        network = self._network
        remote = network.predictions(batch, rows, items, FOR_RATINGS, NEIGHBORS, names) if names else {}
        all_peers = network.peers(batch, "similarities", FOR_RATINGS, PEERS, names)
        for start, stop, pairs in pairs_by_block(network.people.blocks(batch.size, len(names) + 1), rows):
            block = batch.between(start, stop)
            peers = {name: table.between(start, stop).dense() for name, table in all_peers.items()}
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
