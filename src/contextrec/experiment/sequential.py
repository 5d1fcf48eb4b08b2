"""Intervals and tests that stay valid however often they are looked at. The user is the unit, not the list.

Each test sums one residual for each user, and holds that sum against Robbins' normal mixture boundary, which a random
walk crosses at any time at all with a chance of `alpha` at most. An interval is the values that the test leaves
standing. docs/experiments.md has the reasoning and the measured error rates.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

# The boundary is tightest at about eight times this variance, which some 800 clicks in two equal variants reach.
MIXTURE_VARIANCE = 25.0
# So that a crawler or a stuck client can neither decide a test nor drown it.
MAX_LISTS_OF_USER = 50
MAX_SUCCESSES_PER_LIST = 5
POWER_QUANTILE = 0.8416  # of the normal distribution, for a chance of 80%
SEARCH_RANGE = 1e6  # an interval that reaches this far has no end
SEARCH_STEPS = 30

Numbers = NDArray[np.float64]


@dataclass(frozen=True)
class Estimate:
    """A value with its interval. `high` is None while the data sets no upper limit."""

    value: float
    low: float
    high: float | None


@dataclass(frozen=True)
class Sample:
    """The users of one variant. Users with the same counts may share a row.

    Attributes:
        lists: The lists that a user of each row got.
        successes: Their clicks, or their conversions.
        users: How many users each row stands for.
    """

    lists: Numbers
    successes: Numbers
    users: Numbers

    @classmethod
    def of(cls, lists: ArrayLike, successes: ArrayLike, users: ArrayLike) -> "Sample":
        """Return the sample with these counts, in which a heavy user is scaled down to the limits."""
        all_lists = np.asarray(lists, np.float64)
        kept_lists = np.minimum(all_lists, MAX_LISTS_OF_USER)
        rates = np.minimum(np.asarray(successes) / all_lists, MAX_SUCCESSES_PER_LIST)
        return cls(kept_lists, rates * kept_lists, np.asarray(users, np.float64))

    @property
    def total_lists(self) -> float:
        """The lists of all users."""
        return float(self.users @ self.lists)

    @property
    def total_successes(self) -> float:
        """The successes of all users."""
        return float(self.users @ self.successes)

    @property
    def rate(self) -> float:
        """The successes for each list."""
        return self.total_successes / self.total_lists

    def squared_residuals(self, rate: float) -> float:
        """Return the sum over the users of the squared gap between their successes and those that `rate` expects."""
        return float(self.users @ (self.successes - rate * self.lists) ** 2)


class Score(NamedTuple):
    """A sum whose expectation is 0 under the hypothesis that is tested, with its variance."""

    total: float
    variance: float

    def rejects(self, alpha: float) -> bool:
        """Return whether the sum is beyond the boundary, on either side."""
        return abs(self.total) > boundary(self.variance, alpha)


def boundary(variance: float, alpha: float) -> float:
    """Return how far from 0 a sum with this variance must be, for a chance of `alpha` over all looks together."""
    widened = variance + MIXTURE_VARIANCE
    return math.sqrt(widened * math.log(widened / (MIXTURE_VARIANCE * alpha**2)))


def ratio_score(base: Sample, other: Sample, ratio: float = 1.0) -> Score:
    """Return the score for the hypothesis that the rate of `other` is `ratio` times that of `base`.

    Its total is the successes that `other` has beyond those that the hypothesis expects.
    """
    exposure = base.total_lists + ratio * other.total_lists
    share = ratio * other.total_lists / exposure
    base_rate = (base.total_successes + other.total_successes) / exposure
    base_squares = base.squared_residuals(base_rate)
    other_squares = other.squared_residuals(ratio * base_rate)
    # The first is too small when a small variant happens to hold a heavy user, the second when it happens to lack them.
    pooled = share * (1 - share) * (base_squares + other_squares)
    separate = share**2 * base_squares + (1 - share) ** 2 * other_squares
    return Score(other.total_successes - ratio * base_rate * other.total_lists, max(pooled, separate))


def rate_estimate(sample: Sample, alpha: float) -> Estimate:
    """Return the successes for each list."""

    def rejects(rate: float) -> bool:
        score = Score(sample.total_successes - rate * sample.total_lists, sample.squared_residuals(rate))
        return score.rejects(alpha)

    return _estimate(sample.rate, rejects)


def lift_estimate(base: Sample, other: Sample, alpha: float) -> Estimate:
    """Return by what share the rate of `other` exceeds that of `base`, which must have a success."""
    ratio = _estimate(other.rate / base.rate, lambda ratio: ratio_score(base, other, ratio).rejects(alpha))
    return Estimate(ratio.value - 1, ratio.low - 1, None if ratio.high is None else ratio.high - 1)


def growth_needed(base: Sample, other: Sample, lift: float, alpha: float) -> float:
    """Return how many times the present users would show a true lift of this size, with a chance of 80%."""
    share = other.total_lists / (base.total_lists + other.total_lists)
    successes = base.total_successes + other.total_successes
    expected_total = successes * share * (1 - share) * lift / (1 + share * lift)
    # A handful of users can be alike by chance, so count on no less noise than independent successes have.
    variance = max(ratio_score(base, other).variance, successes * share * (1 - share))

    def suffices(growth: float) -> bool:
        margin = POWER_QUANTILE * math.sqrt(growth * variance)
        return growth * expected_total - margin > boundary(growth * variance, alpha)

    return _threshold(suffices, no=1.0, yes=SEARCH_RANGE**2)


def is_split_off(users: Sequence[int], shares: Sequence[float], alpha: float) -> bool:
    """Return whether chance cannot explain how far the variants' numbers of users are from their shares."""
    total = sum(users)
    scores = [
        Score(count - total * share, total * share * (1 - share)) for count, share in zip(users, shares, strict=True)
    ]
    return any(score.rejects(alpha / len(scores)) for score in scores)


def _estimate(value: float, rejects: Callable[[float], bool]) -> Estimate:
    """The positive values round `value` that a test does not reject."""
    least, most = 1 / SEARCH_RANGE**2, SEARCH_RANGE
    start = max(value, least)
    low = _threshold(rejects, no=start, yes=least) if rejects(least) else 0.0
    high = _threshold(rejects, no=start, yes=most) if rejects(most) else None
    return Estimate(value, low, high)


def _threshold(holds: Callable[[float], bool], *, no: float, yes: float) -> float:
    """The point between two positive numbers at which a condition begins to hold, by bisection."""
    for _ in range(SEARCH_STEPS):
        middle = math.sqrt(no * yes)
        if holds(middle):
            yes = middle
        else:
            no = middle
    return yes
