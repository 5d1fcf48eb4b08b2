"""A weighted sum of models, and a content term that is of use only inside one."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from contextrec.data.corpus import Corpus
from contextrec.data.dataset import Dataset
from contextrec.data.histories import Batch
from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.products import pick, times_sparse
from contextrec.kernels.sparse import Sparse
from contextrec.models.base import Model, Remark, Scorer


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
class Blend(Model):
    """The weighted sum of several models' scores."""

    parts: tuple[tuple[Model, float], ...]
    finds_similar = True
    named = False

    def fit(self, data: Dataset, seed: int) -> Sum:
        return Sum([model.fit(data, seed) for model, _ in self.parts], [float(weight) for _, weight in self.parts])

    def memory(self, data: Corpus) -> float:
        return sum(model.memory(data) for model, _ in self.parts)

    def __str__(self) -> str:
        return " + ".join(f"{weight:.3g} {model}" if weight != 1 else str(model) for model, weight in self.parts)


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
