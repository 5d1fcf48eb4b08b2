"""A weighted sum of models, and its factors of popularity and trend."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from contextrec.core.stored import stored
from contextrec.data.dataset import Dataset
from contextrec.data.query import Batch
from contextrec.data.training_data import TrainingData
from contextrec.kernels.jit import Flags, Floats, Ints
from contextrec.kernels.scores import add_scaled
from contextrec.kernels.tilt import tilt
from contextrec.models.base import Model, Remark, Scorer
from contextrec.models.retrieval import AdditiveForm
from contextrec.models.similar_items import Neighbors
from contextrec.models.toppop import TopPop


@stored("scorer/sum")
@dataclass(frozen=True)
class SumScorer(Scorer):
    """The weighted sum of several scorers. Where one part cannot score, the others still do."""

    parts: list[Scorer]
    weights: list[float]

    def least_block(self) -> int:
        """See `Scorer.least_block`."""
        return max(part.least_block() for part in self.parts)

    def score(self, batch: Batch) -> Floats:
        """See `Scorer.score`."""
        total = self.parts[0].score(batch)
        if self.weights[0] != 1:
            total *= self.weights[0]
        for part, weight in zip(self.parts[1:], self.weights[1:], strict=True):
            part.add_to(total, weight, batch)
        return total

    def score_candidates(self, batch: Batch, candidates: Ints) -> Floats:
        """See `Scorer.score_candidates`."""
        total = np.full(candidates.shape, np.nan, np.float32)
        for part, weight in zip(self.parts, self.weights, strict=True):
            add_scaled(total, weight, part.score_candidates(batch, candidates))
        return total

    def additive_form(self) -> AdditiveForm | None:
        """See `Scorer.additive_form`."""
        total = AdditiveForm()
        for part, weight in zip(self.parts, self.weights, strict=True):
            form = part.additive_form()
            if form is None or form.tilt is not None:
                return None
            total = total.plus(form, weight)
        return total

    def contributions(self, query: Batch, items: Ints) -> Floats | None:
        """See `Scorer.contributions`."""
        total = None
        for part, weight in zip(self.parts, self.weights, strict=True):
            found = part.contributions(query, items)
            if found is not None:
                total = weight * found if total is None else total + weight * found
        return total

    def remark(self, query: Batch, item: int) -> Remark | None:
        """Return the largest of the parts' remarks."""
        remarks = []
        for part, weight in zip(self.parts, self.weights, strict=True):
            found = part.remark(query, item)
            if found:
                remarks.append(Remark(weight * found.amount, found.text))
        return max(remarks, default=None)

    def similar(self, items: Ints) -> Floats | None:
        """Let the first part that knows an item speak for it, since each part has a scale of its own."""
        result = None
        for part in self.parts:
            found = part.similar(items)
            if found is None:
                continue
            if result is not None:
                unanswered = np.isnan(result).all(axis=1, keepdims=True)
                found = np.where(unanswered, found, result)
            result = found
            if not np.isnan(result).all(axis=1).any():
                break
        return result

    def most_similar(self, items: Ints, k: int, allowed: Flags | None) -> Neighbors:
        """See `Scorer.most_similar`."""
        found = self.parts[0].most_similar(items, k, allowed)
        rows = np.arange(len(items))
        for earlier, part in pairwise(self.parts):
            rows = rows[found.items[rows, 0] < 0]
            if len(rows) and allowed is not None:  # a part speaks for an item even if none of its neighbours is allowed
                rows = rows[earlier.most_similar(items[rows], 1, allowed=None).items[:, 0] < 0]
            if not len(rows):
                break
            found.set_rows(rows, part.most_similar(items[rows], k, allowed))
        return found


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

    def score_candidates(self, batch: Batch, candidates: Ints) -> Floats:
        """See `Scorer.score_candidates`."""
        scores = self.scorer.score_candidates(batch, candidates)
        as_one_row = scores.reshape(1, -1)  # so that each score meets the factor of its own item
        tilt(as_one_row, self.factors[candidates].ravel())
        return as_one_row.reshape(candidates.shape)

    def additive_form(self) -> AdditiveForm | None:
        """See `Scorer.additive_form`."""
        form = self.scorer.additive_form()
        return None if form is None or form.tilt is not None else form._replace(tilt=self.factors)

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

    def most_similar(self, items: Ints, k: int, allowed: Flags | None) -> Neighbors:
        """See `Scorer.most_similar`."""
        return self.scorer.most_similar(items, k, allowed)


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
        scorers = [model.fit(data, seed) for model, _ in self.parts]
        total = SumScorer(scorers, [float(weight) for _, weight in self.parts])
        return total if self.tilt is None else TiltedScorer(total, self.tilt.factors(data))

    def terms(self) -> tuple[tuple[Model, float], ...]:
        """Return the parts."""
        return self.parts

    def rescaled(self, scorer: Scorer, ratio: Callable[[Model, Scorer], float]) -> tuple[Model, Scorer]:
        """Multiply each part's weight by its ratio. The factors of a tilt have no scale, and stay."""
        if isinstance(scorer, TiltedScorer):
            blend, total = self.rescaled(scorer.scorer, ratio)
            return blend, replace(scorer, scorer=total)
        assert isinstance(scorer, SumScorer)
        parts = []
        for (model, weight), fitted in zip(self.parts, scorer.parts, strict=True):
            corrected = weight * ratio(model, fitted)
            parts.append((model, float(f"{corrected:.3g}")))  # as it is printed
        return replace(self, parts=tuple(parts)), SumScorer(scorer.parts, [weight for _, weight in parts])

    def memory(self, data: TrainingData) -> float:
        """See `Model.memory`."""
        return sum(model.memory(data) for model, _ in self.parts)

    def __str__(self) -> str:
        total = " + ".join(f"{weight:.3g} {model}" if weight != 1 else str(model) for model, weight in self.parts)
        return total if self.tilt is None else f"{total}, times {self.tilt}"
