"""The models that `auto` tries: where each search starts, where it may go, and what a step costs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from contextrec.data.dataset import Dataset
from contextrec.models.base import Model
from contextrec.models.ease import EASE
from contextrec.models.ials import IALS
from contextrec.models.nncosngbr import NNCosNgbr
from contextrec.models.puresvd import PureSVD
from contextrec.models.rp3beta import RP3beta

EASE_SIZES, EASE_COVERS = (4096, 8192), 0.8


@dataclass(frozen=True)
class Family:
    model: Callable[..., Model]
    start: dict[str, Any]
    grid: dict[str, Sequence[Any]]
    seconds: float
    """A rough time for one fit on two cores. It only orders and limits the search."""


def families(data: Dataset, memory: float) -> list[Family]:
    """The most promising first. Each fits in `memory` bytes, beside the others."""
    strengths = data.histories.strengths
    pairs, items, users = len(strengths.values), strengths.width, strengths.height
    walks = float(np.sum(strengths.lengths().astype(np.float64) ** 2))
    graded = strengths.values.min() < strengths.values.max()
    square = float(np.mean(strengths.values**2, dtype=np.float64))
    penalties = [float(f"{square * size:.2g}") for size in (4, 12, 35, 80, 160, 320, 550, 900, 1600, 3200, 8000, 20000)]
    neighbor_seconds = 4e-10 * walks + 2e-8 * pairs + 2e-6 * items
    found = [
        Family(
            IALS,
            {"factors": 64, "epochs": 10, "regularization": 25.0 if pairs > 50 * users else 12.0, "confidence": 2.0},
            {
                "regularization": (0.5, 2.0, 6.0, 12.0, 25.0, 50.0, 100.0, 200.0, 400.0),
                "confidence": (0.5, 1.0, 2.0, 4.0, 10.0, 25.0),
                "factors": (16, 32, 64, 128),
            },
            2e-7 * pairs + 5e-6 * (users + items),
        ),
        Family(
            RP3beta,
            {"neighbors": 200, "alpha": 0.7, "beta": 0.3},
            {"beta": (0.0, 0.15, 0.3, 0.45, 0.6, 0.8), "alpha": (0.3, 0.5, 0.7, 1.0), "neighbors": (20, 60, 200, 600)},
            neighbor_seconds,
        ),
        Family(
            NNCosNgbr,
            {"neighbors": 60, "shrinkage": 30.0},
            {"neighbors": (10, 20, 60, 200, 600), "shrinkage": (0.0, 8.0, 30.0, 100.0, 400.0)},
            neighbor_seconds,
        ),
        Family(PureSVD, {"factors": 16}, {"factors": (2, 4, 8, 16, 32, 64)}, 1e-7 * pairs + 1e-5 * items),
    ]
    if (size := _ease_size(data, memory)) is not None:
        start = {"regularization": penalties[5], "emphasis": 1.5 if graded else 1.0, "damping": 0.5, "scaling": 0.3}
        grid: dict[str, Sequence[Any]] = {
            "regularization": penalties,
            "damping": (0.0, 0.5, 1.0),
            "scaling": (0.0, 0.3, 0.6),
        }
        if graded:
            grid["emphasis"] = (0.5, 1.0, 1.5, 2.0, 3.0)
        seconds = 4e-12 * size**3 + 2e-10 * walks + 4e-11 * size * min(pairs, 10**6)
        found.insert(0, Family(EASE, start | {"max_items": size if size < items else None}, grid, seconds))
    return [family for family in found if family.model(**family.start).memory(data) <= memory / 3]


def _ease_size(data: Dataset, memory: float) -> int | None:
    """All items, or the most popular ones if those hold most of the data; None if EASE is out of reach."""
    shares = np.cumsum(np.sort(data.histories.strengths.column_sums())[::-1]) / len(data.histories.values)
    sizes = (min(size, len(shares)) for size in EASE_SIZES)
    return next((size for size in sizes if shares[size - 1] >= EASE_COVERS and 12.0 * size**2 <= memory), None)
