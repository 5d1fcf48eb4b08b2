"""Trending: the same list for everyone, by what more people chose lately than before."""

from dataclasses import dataclass, replace

import numpy as np

from contextrec.core.settings import setting
from contextrec.core.stored import stored
from contextrec.data.training_data import TrainingData
from contextrec.models.base import Model
from contextrec.models.toppop import PopularityScorer, TopPop

USUAL_HALF_LIFE = 0.02  # as a share of the data's span
BACKGROUND = 8  # the half-life of what an item's recent popularity is compared with, in its own half-lives
PRIOR_PEOPLE = 2.0  # that every item is expected to get, so that two people make no trend


@stored("model/trending")
@dataclass(frozen=True)
class Trending(Model):
    """`r ((r + 2) / (e + 2))^rise`, where r counts an item's people with a short half-life.

    e is what r would be if the item had kept the share that it has under a half-life eight times as long.

    Example:
        >>> import contextrec as cr
        >>> days = [f"2026-03-{day:02}" for day in range(1, 31)]
        >>> views = {"user": range(30), "item": ["old"] * 26 + ["new"] * 4, "date": days}
        >>> cr.fit(cr.read(views), "trending", None).recommend(scenario="trending")[0]["item"]
        'new'
    """

    half_life: float | None = setting(
        None, "days after which a person counts half; none is 2% of the data's span", above=True
    )
    rise: float = setting(1.0, "how much growth counts beside size", high=4)
    distributes = True
    scenarios = ("home", "trending")

    def fit(self, data: TrainingData, seed: int) -> PopularityScorer:
        """Count each item's people under both half-lives."""
        half_life = self.half_life or USUAL_HALF_LIFE * data.span_in_days
        recent = TopPop(positive=True, half_life=half_life).fit(data, seed)
        background = TopPop(positive=True, half_life=BACKGROUND * half_life).fit(data, seed).scores
        expected = background * (recent.scores.sum() / max(float(background.sum()), 1e-30))
        growth = (recent.scores + PRIOR_PEOPLE) / (expected + PRIOR_PEOPLE)
        scores = (recent.scores * growth**self.rise).astype(np.float32)
        return replace(recent, scores=scores)
