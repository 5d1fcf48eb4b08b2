"""What data each scenario needs, and what its ranker learns from."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from contextrec.context.basket_rules import purchases
from contextrec.core.errors import DataError
from contextrec.core.scenarios import ScenarioName, needs
from contextrec.data import splits
from contextrec.data.dataset import Dataset
from contextrec.metrics.steps import cart_cases, next_cases
from contextrec.pipeline.filters import Seen
from contextrec.training import sources
from contextrec.training.boosting import Growth
from contextrec.training.held_out import HeldOut
from contextrec.training.sources import SourceConditions, SourcePlan
from contextrec.training.validation import TIME_SHARE, Fold, Validation

RETURN_SHARE = 0.02  # of the steps' items that must be repeats, to show that users return to items
STAY_SHARE = 0.005  # of the steps' items that must be in the next step too, for `next` to offer them again at once
CASES = 20_000  # that a ranker learns from; more gain little
AMPLE_CASES = 10_000
MOST_NEXT_CASES, SPARE_STEPS = 48_000, 0.05  # `next` does gain from more, where they are so small a share of the steps
MOST_STEPS_A_USER = 10
MOST_SHARE = 0.25  # of a user's steps, and of all steps, that is held out
SHARE_OF_GUESTS = 0.2
MOST_CARTS_AN_ORDER = 5


def supports(data: Dataset, scenario: ScenarioName) -> bool:
    """Return whether the data has what a scenario needs."""
    match scenario:
        case "home":
            return True
        case "next":
            return _has_sequences(data)
        case "cart":
            return data.order is not None and data.timeline.steps.lengths().max(initial=0) > 1
        case "again":
            return users_return(data)
        case "trending":
            return data.time is not None and data.time.min() < data.time.max()


def check_supported(data: Dataset, scenarios: Sequence[ScenarioName]) -> None:
    """Raise a `DataError` that says what is missing, if the data lacks what one of these scenarios needs."""
    for scenario in scenarios:
        if not supports(data, scenario):
            data.clock()  # times that could not be read are the likelier cause
            raise DataError(needs(scenario).within("{note} This data has none."))


def _has_sequences(data: Dataset) -> bool:
    """Whether any user has two steps whose order is known. Events that share a time and a position have none."""
    if not data.is_ordered:
        return False
    events = data.timeline.events
    same_user = events.user[1:] == events.user[:-1]
    columns = [column for column in (events.time, events.position, events.order) if column is not None]
    is_next_step = same_user & data.timeline.starts_step[1:]
    return any((is_next_step & (column[1:] != column[:-1])).any() for column in columns)


def users_return(data: Dataset) -> bool:
    """Return whether users come back to items that they had before."""
    return data.repeat_share >= RETURN_SHARE and data.timeline.return_share >= RETURN_SHARE


def users_move_on(data: Dataset) -> bool:
    """Return whether users, though they return to items, hardly ever take one in two steps running."""
    return users_return(data) and data.timeline.stay_share < STAY_SHARE


def seen_rule(data: Dataset, scenario: ScenarioName) -> Seen:
    """Return what a scenario does with the items that a user already has."""
    if scenario == "again":
        return "only_bought" if purchases(data.log).any() else "only"
    return "shown" if scenario in ("next", "cart") and users_return(data) else "hidden"


class Task(NamedTuple):
    """What one ranker learns."""

    label: str
    sources: Callable[[SourceConditions], list[SourcePlan]]
    folds: Callable[[HeldOut], list[Fold]]
    """Cases to learn from, with the events on which their sources are fitted."""
    growth: Growth
    sequential: bool = False

    def growth_on(self, cases: int) -> Growth:
        """Return how the trees are grown on so many cases. With enough, they need no head start."""
        return Growth("lambdarank") if self.growth.head_start and cases >= AMPLE_CASES else self.growth


def _home_folds(held_out: HeldOut) -> list[Fold]:
    return [fold.enlarged(CASES, held_out.seed) for fold in held_out.known_users.validation.folds]


def _repeat_folds(held_out: HeldOut) -> list[Fold]:
    data, by_time = held_out.data, held_out.known_users.validation.by_time
    if not by_time and _has_sequences(data):
        return Validation.of_last_steps(data, held_out.seed, queries=CASES).folds
    return Validation.of_known_users(data, held_out.seed, by_time=by_time, repeats=True, queries=CASES).folds


def _next_folds(held_out: HeldOut) -> list[Fold]:
    """The last few steps of many users. Guests are held out whole, as a model never knows the visit that it serves."""
    data, random = held_out.data, np.random.default_rng(held_out.seed)
    steps = data.timeline.step_counts
    users = random.permutation(np.flatnonzero(steps > 1))
    wanted_cases = np.clip(SPARE_STEPS * steps.sum(), CASES, MOST_NEXT_CASES)
    most = np.clip(round(wanted_cases / len(users)), 1, MOST_STEPS_A_USER)
    counts = np.clip(steps[users] * MOST_SHARE, 1, most).astype(np.int64)
    cases = counts
    if data.guests is not None:
        is_guest = data.guests[users]
        is_drawn = is_guest & (random.random(len(users)) < SHARE_OF_GUESTS)
        counts = np.where(is_guest, steps[users] * is_drawn, counts)
        cases = counts - is_drawn  # a first step is no case
    # Where users have few steps, the sources would otherwise be left with no pair of them to learn from.
    most_cases = min(wanted_cases, MOST_SHARE * (steps[users] - 1).sum())
    held_out_steps = np.zeros(len(steps), np.int64)
    held_out_steps[users] = np.where(np.cumsum(cases) <= most_cases, counts, 0)
    split = splits.last_steps(data, held_out_steps)
    if not len(split.train) or not len(split.test):
        return []
    return [Fold(split.train, next_cases(split, include_seen=users_return(data), seed=held_out.seed))]


def _cart_folds(held_out: HeldOut) -> list[Fold]:
    """The latest orders or, if no times tell which those are, the last order of some users."""
    data, seed = held_out.data, held_out.seed
    split = None if data.time is None else splits.by_time(data, TIME_SHARE)
    if split is None or not len(split.test):
        steps = data.timeline.step_counts
        chance = min(TIME_SHARE * steps.sum(), CASES) / np.count_nonzero(steps)
        split = splits.last_steps(data, (np.random.default_rng(seed).random(len(steps)) < chance).astype(np.int64))
    if not len(split.train) or not len(split.test):
        return []
    draws = int(np.clip(CASES // max(len(split.test.timeline.step_user), 1), 1, MOST_CARTS_AN_ORDER))
    cases = cart_cases(split, include_seen=users_return(data), seed=seed, size=None, draws=draws)
    drawn = np.random.default_rng(seed).permutation(len(cases))[:CASES]
    return [Fold(split.train, cases.take(np.sort(drawn)))]


# The model that was chosen for `home` is hard to beat, so small trees only correct it.
HOME = Task("home", sources.for_home, _home_folds, Growth("binary", leaves=8, head_start="chosen.relative"))
REPEATS = Task("home with repeats", sources.for_home, _repeat_folds, Growth("lambdarank"))
NEXT = Task("next", sources.for_next, _next_folds, Growth("binary", learning_rate=0.15), sequential=True)
CART = Task("cart", sources.for_cart, _cart_folds, Growth("lambdarank"))
