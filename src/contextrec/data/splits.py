"""Ways to hold events out. All keep a user-item pair on one side, unless repeats are asked for."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from contextrec.core.errors import DataError
from contextrec.data.dataset import Dataset
from contextrec.kernels.jit import Flags, Floats, Ints

PROBE_SHARE = 0.014


class Split(NamedTuple):
    train: Dataset
    test: Dataset


def divide(data: Dataset, held_out: Flags) -> Split:
    return Split(data.take(~held_out), data.take(held_out))


def _units(data: Dataset, repeats: bool) -> tuple[Ints, Ints]:
    """What moves as one: the user of each unit, and the unit of each event. Row order has no say."""
    pairs, pair = data.pairs
    if not repeats:
        return pairs.rows(), pair
    order, unit = data.canonical_order(), np.empty(len(data), np.int64)
    unit[order] = np.arange(len(data))
    return data.user[order], unit


def _places(data: Dataset, random: np.random.Generator, repeats: bool) -> Floats:
    """Each event's place from 0 to 1, evenly spread within its user in a random order."""
    user, unit = _units(data, repeats)
    counts = np.bincount(user)
    order = np.argsort((user.astype(np.int64) << 32) | random.integers(2**32, size=len(user)))
    ranks = np.empty(len(user), np.float32)
    ranks[order] = np.arange(len(user)) - (np.cumsum(counts) - counts)[user]
    places = (ranks + random.random(len(counts), np.float32)[user]) / counts[user].astype(np.float32)
    return np.asarray(places[unit])


def by_share(data: Dataset, share: float, seed: int, repeats: bool = False) -> Split:
    """A share of each user's items, rounded at random."""
    return divide(data, _places(data, np.random.default_rng(seed), repeats) < share)


def folds(data: Dataset, count: int, seed: int, repeats: bool = False) -> Iterator[Split]:
    """Each user's items dealt evenly into `count` folds."""
    places = _places(data, np.random.default_rng(seed), repeats)
    fold = np.minimum((places * count).astype(np.int32), count - 1)
    return (divide(data, fold == number) for number in range(count))


def probe(data: Dataset, share: float, seed: int, repeats: bool = False) -> Split:
    """A share of all pairs, whoever they belong to."""
    user, unit = _units(data, repeats)
    return divide(data, (np.random.default_rng(seed).permutation(len(user)) < round(share * len(user)))[unit])


def user_places(data: Dataset, seed: int) -> Floats:
    """For each event, its user's place from 0 to 1 in a random order of the users."""
    active = np.flatnonzero(data.pairs[0].lengths())
    places = np.zeros(len(data.users), np.float32)
    places[active] = (np.random.default_rng(seed).permutation(len(active)) + 0.5) / len(active)
    return places[data.user]


def by_user(data: Dataset, share: float, seed: int) -> Split:
    """Whole users, who then are new."""
    return divide(data, user_places(data, seed) < share)


def by_time(data: Dataset, share: float) -> Split:
    """One cut-off for all users. Events at the cut-off stay in training."""
    time = data.clock()
    if time is None:
        raise DataError("A split by time needs timestamps. Name their column with --column timestamp=NAME.")
    return divide(data, time > np.quantile(time, 1 - share, method="lower"))
