"""A weighted sum of models, its factor of popularity, and a content term that is of use only inside one."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from contextrec.data.corpus import Corpus
from contextrec.data.dataset import Dataset
from contextrec.data.histories import Batch
from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.products import pick, times_sparse
from contextrec.kernels.sparse import Sparse
from contextrec.kernels.tilt import tilt
from contextrec.models.base import Model, Remark, Scorer
from contextrec.models.toppop import TopPop

SMOOTHING = 0.03  # of a typical pick's popularity, so that the history can still raise an item that few have picked


@dataclass(frozen=True)
class Sum(Scorer):
    """Where one part cannot score, the others still do."""

    parts: list[Scorer]
    weights: list[float]

    def least_block(self) -> int:
        return max(part.least_block() for part in self.parts)

    def score(self, batch: Batch) -> Floats:
        total = self.parts[0].score(batch)
        if self.weights[0] != 1:
            total *= self.weights[0]
        for part, weight in zip(self.parts[1:], self.weights[1:], strict=True):
            part.add_to(total, weight, batch)
        return total

    def contributions(self, query: Batch, items: Ints) -> Floats | None:
        total = None
        for part, weight in zip(self.parts, self.weights, strict=True):
            if (found := part.contributions(query, items)) is not None:
                total = weight * found if total is None else total + weight * found
        return total

    def remark(self, query: Batch, item: int) -> Remark | None:
        remarks = ((part.remark(query, item), weight) for part, weight in zip(self.parts, self.weights, strict=True))
        return max((Remark(weight * found.amount, found.text) for found, weight in remarks if found), default=None)

    def similar(self, items: Ints) -> Floats | None:
        """Each part's similarities lie on its own scale, so the first part that knows an item speaks for it."""
        result = None
        for part in self.parts:
            if (found := part.similar(items)) is not None:
                silent: Any = np.ones(len(items), np.bool_) if result is None else np.isnan(result).all(axis=1)
                result = found if result is None else np.where(silent[:, None], found, result)
                if not np.isnan(result).all(axis=1).any():
                    break
        return result


@dataclass(frozen=True)
class Tilted(Scorer):
    """Personal scores times one factor an item.

    A term that was added would outweigh the small scores of a short history, and vanish beside those of a long
    one. A factor has the same say at any scale, and cannot list an item that the history does not speak for.
    """

    personal: Scorer
    factors: Floats

    @classmethod
    def by_popularity(cls, personal: Scorer, popularity: Floats, power: float) -> "Tilted":
        """Favour popular items.

        Args:
            personal: The scorer of histories.
            popularity: One number an item, 0 or more, in any unit.
            power: How much say popularity has; 0 is none.

        Returns:
            A scorer whose factor is about 1 for an item of typical popularity.
        """
        if not popularity.any():
            return cls(personal, np.ones(len(popularity), np.float32))
        typical = np.average(popularity, weights=popularity.astype(np.float64))
        return cls(personal, ((popularity / typical + SMOOTHING) ** power).astype(np.float32))

    def least_block(self) -> int:
        """As many as the personal scorer asks for."""
        return self.personal.least_block()

    def score(self, batch: Batch) -> Floats:
        """The personal scores under the factors, with NaN where the history says nothing."""
        scores = self.personal.score(batch)
        tilt(scores, self.factors)
        return scores

    def contributions(self, query: Batch, items: Ints) -> Floats | None:
        """The personal contributions, scaled as their sums are."""
        found = self.personal.contributions(query, items)
        if found is None:
            return None
        factors = self.factors[items, None]
        return np.where(found.sum(axis=1, keepdims=True) > 0, found * factors, found / factors)

    def remark(self, query: Batch, item: int) -> Remark | None:
        """The personal remark, on the scale of the scores."""
        found = self.personal.remark(query, item)
        return None if found is None else Remark(found.amount * float(self.factors[item]), found.text)

    def similar(self, items: Ints) -> Floats | None:
        """The personal similarities, on which popularity has no bearing."""
        return self.personal.similar(items)


@dataclass(frozen=True)
class Blend(Model):
    """The weighted sum of several models' scores, times a power of popularity."""

    parts: tuple[tuple[Model, float], ...]
    popularity: TopPop | None = None
    power: float = 0.0
    finds_similar = True
    named = False

    def fit(self, data: Dataset, seed: int) -> Sum | Tilted:
        """Fit each part, and popularity if the blend has it."""
        total = Sum([model.fit(data, seed) for model, _ in self.parts], [float(weight) for _, weight in self.parts])
        if self.popularity is None:
            return total
        return Tilted.by_popularity(total, self.popularity.fit(data, seed).scores, self.power)

    def memory(self, data: Corpus) -> float:
        return sum(model.memory(data) for model, _ in self.parts)

    def __str__(self) -> str:
        total = " + ".join(f"{weight:.3g} {model}" if weight != 1 else str(model) for model, weight in self.parts)
        return total if self.popularity is None else f"{total}, times {self.popularity}^{self.power:g}"


@dataclass(frozen=True)
class SharedFeatures(Scorer):
    profiles: Sparse
    holders: Sparse

    def score(self, batch: Batch) -> Floats:
        return times_sparse(batch.histories.strengths @ self.profiles, self.holders, empty=np.nan)

    def contributions(self, query: Batch, items: Ints) -> Floats:
        history = query.histories.strengths
        labels = np.unique(self.profiles.take(items).indices).astype(np.int32)
        of_items, of_history = (
            pick(self.profiles, rows, labels) for rows in (items.astype(np.uint32), history.indices)
        )
        return np.asarray(of_items @ of_history.T * history.values)


@dataclass(frozen=True)
class Content(Model):
    """`sum_j cosine(features_i, features_j) s_uj`: more of the kinds that the user already has."""

    named = False

    def fit(self, data: Corpus, seed: int) -> SharedFeatures:
        return SharedFeatures(data.catalogue.profiles, data.catalogue.profile_holders)
