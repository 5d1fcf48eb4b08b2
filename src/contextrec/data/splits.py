"""Ways to hold events out. None depends on the order of the rows.

A random split keeps all events of a user and an item on one side. With `repeats`, each event moves on its own, so a
test item may be one that the user already has in training.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from contextrec.core.errors import DataError
from contextrec.data.dataset import Dataset
from contextrec.data.timeline import choices
from contextrec.kernels.jit import Flags, Floats, Ints

PROBE_SHARE = 0.014  # as large as the probe set of the Netflix Prize


class Split(NamedTuple):
    """Training and test events, over the same users and items."""

    train: Dataset
    test: Dataset


def divide(data: Dataset, held_out: Flags) -> Split:
    """Return the split whose test side has the events that are `held_out`."""
    return Split(data.take(~held_out), data.take(held_out))


def _units(data: Dataset, *, repeats: bool) -> tuple[Ints, Ints]:
    """What moves as one: the user of each unit, and the unit of each event. Row order has no say."""
    pairs, pair = data.pairs
    if not repeats:
        return pairs.rows(), pair
    order = data.canonical_order()
    unit = np.empty(len(data), np.int64)
    unit[order] = np.arange(len(data))
    return data.user[order], unit


def _places(data: Dataset, random: np.random.Generator, *, repeats: bool) -> Floats:
    """Each event's place from 0 to 1, evenly spread within its user in a random order."""
    user, unit = _units(data, repeats=repeats)
    counts = np.bincount(user)
    # Sort by user, and within a user by a random number.
    order = np.argsort((user.astype(np.int64) << 32) | random.integers(2**32, size=len(user)))
    first_unit = np.cumsum(counts) - counts
    ranks = np.empty(len(user), np.float32)
    ranks[order] = np.arange(len(user)) - first_unit[user]
    # A random offset for each user rounds their share up or down without bias.
    offsets = random.random(len(counts), np.float32)
    places = (ranks + offsets[user]) / counts[user].astype(np.float32)
    return np.asarray(places[unit])


def by_share(data: Dataset, share: float, seed: int, *, repeats: bool = False) -> Split:
    """Hold out a random share of each user's items."""
    return divide(data, _places(data, np.random.default_rng(seed), repeats=repeats) < share)


def folds(data: Dataset, count: int, seed: int, *, repeats: bool = False) -> Iterator[Split]:
    """Return the splits of a cross-validation, with each user's items dealt evenly into `count` folds."""
    places = _places(data, np.random.default_rng(seed), repeats=repeats)
    fold = np.minimum((places * count).astype(np.int32), count - 1)
    return (divide(data, fold == number) for number in range(count))


def probe(data: Dataset, share: float, seed: int, *, repeats: bool = False) -> Split:
    """Hold out a random share of all user-item pairs, whoever they belong to."""
    user, unit = _units(data, repeats=repeats)
    ranks = np.random.default_rng(seed).permutation(len(user))
    held_out = ranks < round(share * len(user))
    return divide(data, held_out[unit])


def user_places(data: Dataset, seed: int) -> Floats:
    """Return for each event its user's place, from 0 to 1, in a random order of the users."""
    active = np.flatnonzero(data.pairs[0].lengths())
    places = np.zeros(len(data.users), np.float32)
    places[active] = (np.random.default_rng(seed).permutation(len(active)) + 0.5) / len(active)
    return places[data.user]


def by_user(data: Dataset, share: float, seed: int) -> Split:
    """Hold out a random share of the users whole, so that they are new to the model."""
    return divide(data, user_places(data, seed) < share)


def by_item(data: Dataset, share: float, seed: int, *, repeats: bool = False) -> Split:
    """Hold out a random share of the items whole, so that they are new, and that share of each user's other items."""
    random = np.random.default_rng(seed)
    active = np.flatnonzero(data.item_events)
    is_new = np.zeros(len(data.items), np.bool_)
    is_new[random.permutation(active)[: max(1, round(share * len(active)))]] = True
    return divide(data, is_new[data.item] | (_places(data, random, repeats=repeats) < share))


def by_time(data: Dataset, share: float) -> Split:
    """Hold out the newest share of the events, with one cut-off for all users. Events at it stay in training.

    Raises:
        DataError: The events have no usable times.
    """
    time = data.required_times("A split by time")
    return divide(data, time > np.quantile(time, 1 - share, method="lower"))


def last(data: Dataset) -> Split:
    """Hold out the last step, which is an event or a whole order, of each user who has more than one.

    Raises:
        DataError: The events have no order.
    """
    data.clock()  # raises if the times could not be read
    if not data.is_ordered:
        text = (
            "The last split needs the order of events. "
            "Name a column with {--column:timestamp=NAME} or {--column:position=NAME}."
        )
        raise DataError(text, code="needs_order")
    return last_steps(data, (data.timeline.step_counts > 1).astype(np.int64))


def last_steps(data: Dataset, counts: Ints) -> Split:
    """Hold out so many of each user's last steps, with whatever else the user did from then on."""
    events, timeline = data.ordered.events, data.timeline
    starts_step = np.zeros(len(events), np.bool_)
    starts_step[choices(events, rated=data.feedback.rated)] = timeline.starts_step
    steps_ago = np.cumsum(timeline.step_counts)[events.user] - np.cumsum(starts_step)
    held_out = np.empty(len(events), np.bool_)
    held_out[data.ordering] = steps_ago < counts[events.user]
    return divide(data, held_out)
