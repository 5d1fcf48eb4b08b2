"""The contract. A `Model` is settings, and fitting it gives a `Scorer`, which only scores."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from contextrec.data.corpus import Corpus
from contextrec.data.dataset import Dataset
from contextrec.data.histories import Batch
from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.scores import add_scaled
from contextrec.settings import Settings
from contextrec.stored import stored


class Remark(NamedTuple):
    """A part of a score that no history item accounts for, and how to say it."""

    amount: float
    text: str


class Scorer(ABC):
    """Subclasses are dataclasses of arrays and plain values, which is what makes them storable."""

    source: ClassVar[str] = "history"
    """`history` scorers are not asked about an empty history. `popular` ones ignore the history."""

    def __init_subclass__(cls) -> None:
        stored(cls)

    def least_block(self) -> int:
        """Queries to score at once even in a large catalogue, where fewer would keep their scores in the cache."""
        return 32

    def notes(self) -> Sequence[str]:
        """What a user should be told of the fit."""
        return ()

    @abstractmethod
    def score(self, batch: Batch) -> Floats:
        """A new float32 array of queries x items. Higher is better, and NaN is "cannot score"."""

    def add_to(self, total: Floats, weight: float, batch: Batch) -> None:
        """Add the weighted scores to a blend's. A scorer may know a way that spares it an array of its own."""
        add_scaled(total, weight, self.score(batch))

    def predict(self, batch: Batch, rows: Ints, items: Ints) -> Floats:
        """The rating of each (query, item) pair. Asked only of models that declare `predicts`."""
        return self.score(batch)[rows, items]

    def contributions(self, query: Batch, items: Ints) -> Floats | None:
        """Items x history: what each item of one query's history adds to the score of each of `items`."""
        return None

    def remark(self, query: Batch, item: int) -> Remark | None:
        return None

    def similar(self, items: Ints) -> Floats | None:
        """A new float32 array of `items` x all items, with NaN where two are not related."""
        return None


@dataclass(frozen=True)
class Model(Settings, ABC):
    predicts: ClassVar[bool] = False
    """Whether the model can give ratings."""
    finds_similar: ClassVar[bool] = False
    distributes: ClassVar[bool] = False
    """Whether `fit` uses only what a `Corpus` offers, and so runs on a cluster."""
    named: ClassVar[bool] = True
    """Whether `--model` offers it."""

    @abstractmethod
    def fit(self, data: Dataset, seed: int) -> Scorer: ...

    def memory(self, data: Corpus) -> float:
        """About how many bytes fitting takes, beyond the data."""
        return 0

    @classmethod
    def name(cls) -> str:
        return cls.__name__.lower()

    def __str__(self) -> str:
        return f"{self.name()}({changes})" if (changes := self.changes()) else self.name()


def unit_rows(vectors: Floats) -> Floats:
    """Rows at length 1; a row of zeros becomes NaN."""
    norms = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.asarray(np.divide(vectors, norms, out=np.full_like(vectors, np.nan), where=norms > 1e-12))
