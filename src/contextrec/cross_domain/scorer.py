"""What the scorers of all cross-domain methods have in common."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from contextrec.core.notes import Note
from contextrec.cross_domain.network import Network
from contextrec.data.query import Batch
from contextrec.kernels.jit import Floats, Ints
from contextrec.models.base import Scorer


class TargetPredictions(NamedTuple):
    """One target's ratings for the pairs, given by their places, that it answers for."""

    target: str
    pairs: Ints
    ratings: Floats


class RunningMean:
    """A mean of arrays, in which NaN is no answer."""

    def __init__(self, *shape: int) -> None:
        self._sums = np.zeros(shape, np.float32)
        self._counts = np.zeros(shape, np.float32)

    def add(self, values: Floats, where: Ints | slice = slice(None)) -> None:
        """Count the values, at these places."""
        self._sums[where] += np.nan_to_num(values)
        self._counts[where] += ~np.isnan(values)

    def result(self) -> Floats:
        """Return the mean, with NaN where nothing was counted."""
        return np.where(self._counts > 0, self._sums / np.maximum(self._counts, 1), np.float32(np.nan))


class NetworkScorer(Scorer):
    """A scorer that asks other domains. A subclass is a dataclass with the fields `network` and `fit_notes`."""

    network: Network
    fit_notes: list[Note]
    needs_history = False
    asks_other_domains = True

    @abstractmethod
    def predict_by_target(self, batch: Batch, rows: Ints, items: Ints) -> Iterator[TargetPredictions]:
        """Yield each target's predictions. The arguments are those of `predict`."""

    def predict(self, batch: Batch, rows: Ints, items: Ints) -> Floats:
        """Predict ratings. An item of several domains gets the mean over them."""
        mean = RunningMean(len(rows))
        for predictions in self.predict_by_target(batch, rows, items):
            mean.add(predictions.ratings, where=predictions.pairs)
        return mean.result()

    def notes(self) -> list[Note]:
        """Return what the fit found out about the other domains."""
        return self.fit_notes

    def remote_names(self) -> list[str]:
        """Return the names of the remotes."""
        return list(self.network.addresses)

    def connect(self, name: str, source: Any) -> None:
        """Say where a remote is now."""
        self.network.given[name] = source
