"""Who likes what, so that popularity can count each person once, however often they repeat an item.

A pair is one user and one item, in the order of `Dataset.pairs`.
"""

import numpy as np

from contextrec.data.dataset import Dataset
from contextrec.kernels.jit import Flags, Floats


def liked_pairs(data: Dataset, least: float | None = None) -> Flags:
    """Find the pairs whose mean rating or summed amount is a liking.

    Args:
        data: The events.
        least: The lowest value that is a liking, if it is not the data's own.

    Returns:
        One flag for each pair. An item that was bought and returned in full is not liked.
    """
    return data.histories.values >= np.float32(data.feedback.positive if least is None else least)


def liking_events(data: Dataset, least: float | None = None) -> Flags:
    """Find the events that make up the liked pairs.

    Args:
        data: The events.
        least: The lowest value that is a liking, if it is not the data's own.

    Returns:
        One flag for each event.
    """
    _, pair = data.pairs
    speaks_for_item = data.value >= np.float32(data.feedback.positive if least is None else least)
    if not data.feedback.rated:
        speaks_for_item |= data.value > 0  # small amounts can add up to a liking
    return np.asarray(speaks_for_item & liked_pairs(data, least)[pair])


def shares_of_pair(data: Dataset, chosen: Flags) -> Floats:
    """Divide a weight of 1 equally among the chosen events of each pair.

    Args:
        data: The events.
        chosen: One flag for each event.

    Returns:
        Each event's share, which is 0 where it is not chosen.
    """
    _, pair = data.pairs
    chosen_in_pair = np.bincount(pair, weights=chosen)
    return np.asarray(chosen / np.maximum(chosen_in_pair, 1)[pair])
