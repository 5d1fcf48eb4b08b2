"""A figure is a ratio of two sums over users, which is what lets users be resampled and set-ups be paired."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.products import dense_product

REPLICATES = 1000
MOST_UNITS = 8192  # beyond this, users are resampled in small fixed groups


class Estimate(NamedTuple):
    value: float
    low: float | None
    """The ends of the 95% interval, or None where there is only one user."""
    high: float | None
    cases: int
    users: int


@dataclass(frozen=True)
class Metric:
    sums: Floats
    weights: Floats
    cases: int
    root: bool = False

    @classmethod
    def over_cases(
        cls, user: Ints, values: Floats, users: int, weights: Floats | None = None, root: bool = False
    ) -> "Metric":
        """The mean of `values`, where every case weighs the same unless `weights` are given."""
        units, unit = min(users, MOST_UNITS), user % MOST_UNITS
        sums = np.bincount(unit, values if weights is None else values * weights, units)
        return cls(sums, np.bincount(unit, weights, units).astype(np.float64), len(user), root)

    @classmethod
    def over_users(cls, user: Ints, values: Floats, users: int) -> "Metric":
        """The mean over users of each user's own mean."""
        return cls.over_cases(user, values, users, 1 / np.bincount(user)[user])

    def __add__(self, other: "Metric") -> "Metric":
        return Metric(self.sums + other.sums, self.weights + other.weights, self.cases + other.cases, self.root)

    @property
    def value(self) -> float:
        return float((self.sums.sum() / self.weights.sum()) ** (0.5 if self.root else 1))


class Resampled(NamedTuple):
    figure: Metric
    replicates: Floats

    def estimate(self, versus: "Resampled | None" = None) -> Estimate:
        """The figure, or its paired difference from another."""
        value, replicates = self.figure.value, self.replicates
        if versus is not None:
            value, replicates = value - versus.figure.value, replicates - versus.replicates
        users = int(np.count_nonzero(self.figure.weights))
        replicates = np.sort(replicates[~np.isnan(replicates)])
        if users < 2:
            return Estimate(value, None, None, self.figure.cases, users)
        margin = int(0.025 * len(replicates))
        return Estimate(
            value,
            min(float(replicates[margin]), value),
            max(float(replicates[-1 - margin]), value),
            self.figure.cases,
            users,
        )


def resample(figures: Sequence[Metric], seed: int) -> list[Resampled]:
    """A Poisson bootstrap over users. Every figure gets the same draws."""
    if not figures:
        return []
    draws = np.random.default_rng(seed).poisson(1, (len(figures[0].sums), REPLICATES)).astype(np.float32)
    sums = dense_product(np.array([figure.sums for figure in figures], np.float32), draws)
    weights = dense_product(np.array([figure.weights for figure in figures], np.float32), draws)
    ratios = np.divide(sums, weights, out=np.full_like(sums, np.nan), where=weights > 0)
    return [
        Resampled(figure, np.sqrt(row) if figure.root else row) for figure, row in zip(figures, ratios, strict=True)
    ]
