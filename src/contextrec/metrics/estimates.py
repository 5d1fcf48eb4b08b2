"""A metric is a ratio of two sums over users, which lets users be resampled and set-ups be paired."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.products import dense_product

REPLICATES = 1000
TAIL_PROBABILITY = 0.025  # on each side of a 95% interval
MAX_UNITS = 8192  # beyond this, users are resampled in small fixed groups


class Estimate(NamedTuple):
    """A value with the ends of its 95% interval, which are None where there is only one user."""

    value: float
    low: float | None
    high: float | None
    cases: int
    users: int


@dataclass(frozen=True)
class Metric:
    """A weighted mean, kept as one sum and one weight for each user. Adding two pools their cases."""

    sums: Floats
    weights: Floats
    cases: int
    root: bool = False
    """Whether the value is the square root of the mean, as for RMSE."""

    @classmethod
    def over_cases(
        cls, user: Ints, values: Floats, users: int, weights: Floats | None = None, *, root: bool = False
    ) -> "Metric":
        """Return the mean over cases.

        Args:
            user: Each case's user.
            values: Each case's value.
            users: How many users the data has.
            weights: Each case's weight. By default all weigh the same.
            root: Whether to take the square root of the mean.
        """
        units = min(users, MAX_UNITS)
        unit = user % MAX_UNITS
        weighted = values if weights is None else values * weights
        sums = np.bincount(unit, weights=weighted, minlength=units)
        unit_weights = np.bincount(unit, weights=weights, minlength=units).astype(np.float64)
        return cls(sums, unit_weights, cases=len(user), root=root)

    @classmethod
    def over_users(cls, user: Ints, values: Floats, users: int) -> "Metric":
        """Return the mean over users of each user's own mean. The arguments are those of `over_cases`."""
        return cls.over_cases(user, values, users, weights=1 / np.bincount(user)[user])

    def __add__(self, other: "Metric") -> "Metric":
        return Metric(self.sums + other.sums, self.weights + other.weights, self.cases + other.cases, root=self.root)

    @property
    def value(self) -> float:
        """The metric on all cases."""
        mean = self.sums.sum() / self.weights.sum()
        return float(mean**0.5 if self.root else mean)


class Resampled(NamedTuple):
    """A metric with its value in each bootstrap replicate."""

    metric: Metric
    replicates: Floats

    def estimate(self, versus: "Resampled | None" = None) -> Estimate:
        """Return the metric, or its paired difference from another, with a percentile interval."""
        value, replicates = self.metric.value, self.replicates
        if versus is not None:
            value -= versus.metric.value
            replicates = replicates - versus.replicates
        users = int(np.count_nonzero(self.metric.weights))
        if users < 2:
            return Estimate(value, low=None, high=None, cases=self.metric.cases, users=users)

        replicates = np.sort(replicates[~np.isnan(replicates)])
        outside = int(TAIL_PROBABILITY * len(replicates))
        # Replicates are float32, so rounding could otherwise leave the value outside its interval.
        low = min(float(replicates[outside]), value)
        high = max(float(replicates[-1 - outside]), value)
        return Estimate(value, low=low, high=high, cases=self.metric.cases, users=users)


def resample(metrics: Sequence[Metric], seed: int) -> list[Resampled]:
    """Run a Poisson bootstrap over users. Every metric gets the same draws, so that differences are paired."""
    if not metrics:
        return []
    units = len(metrics[0].sums)
    draws = np.random.default_rng(seed).poisson(1, (units, REPLICATES)).astype(np.float32)
    sums = dense_product(np.array([metric.sums for metric in metrics], np.float32), draws)
    weights = dense_product(np.array([metric.weights for metric in metrics], np.float32), draws)
    means = np.divide(sums, weights, out=np.full_like(sums, np.nan), where=weights > 0)
    return [Resampled(metric, np.sqrt(row) if metric.root else row) for metric, row in zip(metrics, means, strict=True)]
