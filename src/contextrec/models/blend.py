"""A weighted sum of models, its factors of popularity and trend, and a content term that is of use only inside one."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from contextrec.core.stored import stored
from contextrec.data.dataset import Dataset
from contextrec.data.query import Batch
from contextrec.data.training_data import TrainingData
from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.products import dense_block, dense_product, times_sparse
from contextrec.kernels.sparse import Sparse
from contextrec.kernels.tilt import tilt
from contextrec.models.base import Model, Remark, Scorer
from contextrec.models.toppop import TopPop


@stored("scorer/sum")
@dataclass(frozen=True)
class SumScorer(Scorer):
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


@stored("scorer/tilted")
@dataclass(frozen=True)
class TiltedScorer(Scorer):
    """Personal scores times one factor an item.

    A term that was added would outweigh the small scores of a short history, and vanish beside those of a long
    one. A factor has the same say at any scale, and cannot list an item that the history does not speak for.
    """

    scorer: Scorer
    factors: Floats

    def least_block(self) -> int:
        """As many as the personal scorer asks for."""
        return self.scorer.least_block()

    def score(self, batch: Batch) -> Floats:
        """The personal scores under the factors, with NaN where the history says nothing."""
        scores = self.scorer.score(batch)
        tilt(scores, self.factors)
        return scores

    def contributions(self, query: Batch, items: Ints) -> Floats | None:
        """The personal contributions, scaled as their sums are."""
        found = self.scorer.contributions(query, items)
        if found is None:
            return None
        factors = self.factors[items, None]
        return np.where(found.sum(axis=1, keepdims=True) > 0, found * factors, found / factors)

    def remark(self, query: Batch, item: int) -> Remark | None:
        """The personal remark, on the scale of the scores."""
        found = self.scorer.remark(query, item)
        return None if found is None else Remark(found.amount * float(self.factors[item]), found.text)

    def similar(self, items: Ints) -> Floats | None:
        """The personal similarities, on which popularity has no bearing."""
        return self.scorer.similar(items)


@stored("model/blend/tilt")
@dataclass(frozen=True)
class Tilt:
    """The factor `popularity^a trend^b` on a blend. An item's trend is its recent popularity over that of all time."""

    popularity: float = 0.0
    """The power a."""
    trend: float = 0.0
    """The power b."""
    half_life: float | None = None
    """What recent means, in days. Without it there is no trend."""
    smoothing: float = 0.1
    """Added to both popularities, as a share of a typical pick's, so that the counts of rare items move them little."""

    def factors(self, data: TrainingData) -> Floats:
        """One factor an item, which is about 1 for a steady item of typical popularity."""
        overall = _against_typical(data.item_fans) + self.smoothing
        factors = overall**self.popularity
        if self.trend:
            recent = TopPop(positive=True, half_life=self.half_life).fit(data, seed=0).scores
            factors *= ((_against_typical(recent) + self.smoothing) / overall) ** self.trend
        return factors.astype(np.float32)

    def __str__(self) -> str:
        terms = [f"popularity^{self.popularity:g}"] if self.popularity else []
        if self.trend:
            terms.append(f"trend(half_life={self.half_life:g})^{self.trend:g}")
        return " and ".join(terms)


def _against_typical(popularity: Floats) -> Floats:
    """In units of the popularity of a typical pick, so that the size of the data has no say."""
    popularity = popularity.astype(np.float64)
    typical = np.average(popularity, weights=popularity) if popularity.any() else 1.0
    return np.asarray(popularity / typical)


@stored("model/blend")
@dataclass(frozen=True)
class Blend(Model):
    """The weighted sum of several models' scores, times powers of popularity and trend."""

    parts: tuple[tuple[Model, float], ...]
    tilt: Tilt | None = None
    finds_similar = True
    named = False

    def fit(self, data: Dataset, seed: int) -> SumScorer | TiltedScorer:
        """Fit each part, and count popularity if the blend has a tilt."""
        total = SumScorer(
            [model.fit(data, seed) for model, _ in self.parts], [float(weight) for _, weight in self.parts]
        )
        return total if self.tilt is None else TiltedScorer(total, self.tilt.factors(data))

    def memory(self, data: TrainingData) -> float:
        return sum(model.memory(data) for model, _ in self.parts)

    def __str__(self) -> str:
        total = " + ".join(f"{weight:.3g} {model}" if weight != 1 else str(model) for model, weight in self.parts)
        return total if self.tilt is None else f"{total}, times {self.tilt}"


@stored("scorer/content")
@dataclass(frozen=True)
class ContentScorer(Scorer):
    profiles: Sparse
    holders: Sparse

    def score(self, batch: Batch) -> Floats:
        return times_sparse(batch.histories.strengths @ self.profiles, self.holders, empty=np.nan)

    def contributions(self, query: Batch, items: Ints) -> Floats:
        history = query.histories.strengths
        labels = np.unique(self.profiles.take(items).indices).astype(np.int32)
        of_items, of_history = (
            dense_block(self.profiles, rows, labels) for rows in (items.astype(np.uint32), history.indices)
        )
        return np.asarray(dense_product(of_items, of_history.T) * history.values)


@stored("model/content")
@dataclass(frozen=True)
class Content(Model):
    """`sum_j cosine(features_i, features_j) s_uj`: more of the kinds that the user already has."""

    named = False

    def fit(self, data: TrainingData, seed: int) -> ContentScorer:
        return ContentScorer(data.catalogue.profiles, data.catalogue.profile_holders)
