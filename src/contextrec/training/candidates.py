"""Which models `auto` tries on a data set."""

from dataclasses import replace
from typing import Any

import numpy as np

from contextrec.data.dataset import Dataset
from contextrec.models.base import Model, SearchSpace
from contextrec.models.ease import EASE
from contextrec.models.ials import IALS
from contextrec.models.nncosngbr import NNCosNgbr
from contextrec.models.puresvd import PureSVD
from contextrec.models.rp3beta import RP3beta

# The models to try, each by its own `search_space`. The most promising come first, since time may run out.
CANDIDATES: tuple[type[Model], ...] = (EASE, IALS, RP3beta, NNCosNgbr, PureSVD)
LEAST_FILL = 0.1  # co-occurrences for each cell of EASE's table
QUICK_ITEMS = 1024  # up to which EASE costs next to nothing


def search_spaces(data: Dataset, memory: float) -> list[SearchSpace]:
    """Return the spaces of the candidates that are worth trying, and that fit in `memory` bytes each."""
    spaces = []
    for candidate in CANDIDATES:
        space = candidate.search_space(data, memory)
        if space is None or _is_too_sparse_for(space.start, data):
            continue
        fitting = [start for start in _starts(space) if start.memory(data) <= memory]
        if fitting:
            spaces.append(space._replace(start=fitting[0]))
    return spaces


def _starts(space: SearchSpace) -> list[Model]:
    """The start of a search, and then the same with ever fewer neighbours, for where memory is short."""
    start: Any = space.start
    fewer = [count for count in space.grid.get("neighbors", ()) if count < start.neighbors]
    return [start, *(replace(start, neighbors=count) for count in reversed(fewer))]


def _is_too_sparse_for(model: Model, data: Dataset) -> bool:
    """EASE inverts a table of all pairs. Where that is nearly empty, neighbours say the same for far less."""
    if not isinstance(model, EASE):
        return False
    items = model.max_items or len(data.items)
    co_occurrences = float(np.sum(data.histories.strengths.lengths().astype(np.float64) ** 2))
    return items > QUICK_ITEMS and co_occurrences < LEAST_FILL * items**2
