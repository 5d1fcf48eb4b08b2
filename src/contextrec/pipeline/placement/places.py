"""The places that new items earn in a list, and the scores that lie there."""

from typing import NamedTuple

import numpy as np

from contextrec.kernels.jit import Flags, Floats, Ints


class Placed(NamedTuple):
    """Items with their places in an unfiltered list, the best first. Place 3 is just ahead of its third item."""

    items: Ints
    places: Floats
    affinities: Floats
    """Infinite for an item that is placed as the neighbour of a new item of the history."""

    def take(self, keep: Flags | Ints) -> "Placed":
        """Return some of the items."""
        return Placed(self.items[keep], self.places[keep], self.affinities[keep])

    def reaches(self, depth: float) -> bool:
        """Return whether any item has a place down to `depth`."""
        return len(self.places) > 0 and self.places[0] <= depth

    def down_to(self, depth: float) -> "Placed":
        """Return the items whose place is `depth` or better."""
        count = self.places.searchsorted(depth, side="right")
        return Placed(self.items[:count], self.places[:count], self.affinities[:count])


NOTHING = Placed(np.zeros(0, np.int32), np.zeros(0), np.zeros(0, np.float32))


def scores_at(places: Floats, reference: Floats) -> Floats:
    """Return the scores that lie at these places of a list, whose own scores are `reference`."""
    if not len(reference):
        return np.zeros(len(places), np.float32)
    # An item of the list stands half a place after its rank, and place 0 has twice the best score.
    known_places = np.arange(0.5, len(reference) + 1)
    known_places[0] = 0
    best = float(reference[0])
    known_scores = np.concatenate([[best + abs(best)], reference])
    return np.asarray(np.interp(places, known_places, known_scores), np.float32)


def best_places(first: Placed, second: Placed) -> Placed:
    """Return the items of both, each at the better of its places."""
    both = Placed._make(np.append(*columns) for columns in zip(first, second, strict=True))
    order = np.argsort(both.places, kind="stable")
    _, first_seen = np.unique(both.items[order], return_index=True)
    return both.take(order[np.sort(first_seen)])
