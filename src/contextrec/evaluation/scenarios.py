"""What is asked of the models on a split, and the simple rules that they should beat."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from contextrec.core.scenarios import ScenarioName
from contextrec.data.dataset import Dataset
from contextrec.data.event_types import EventType
from contextrec.data.splits import Split
from contextrec.data.terms import has_text
from contextrec.evaluation import baselines
from contextrec.kernels.jit import Flags
from contextrec.kernels.sparse import find
from contextrec.metrics.cases import Cases
from contextrec.metrics.steps import cart_cases, next_cases
from contextrec.models.base import Scorer
from contextrec.models.content import ContentScorer
from contextrec.models.textknn import tf_idf
from contextrec.models.toppop import TopPop
from contextrec.pipeline.fitted import FittedModel
from contextrec.pipeline.new_items import NewItems
from contextrec.pipeline.novelty import Novelty
from contextrec.pipeline.pipeline import Pipeline
from contextrec.training.scenarios import seen_rule, users_return

POPULARITY = "popularity"
RULES = {
    POPULARITY: "the count of positive events",
    "recent popularity": "the positive events of the last 14 days",
    "successors": "what most often came right after the last item, filled with popular items",
    "same-order cosine": "what shared an order with the cart's items in the last 90 days, plus the user's own items",
    "own most bought": "the user's own items by their number of orders, plus what was popular in the last 14 days",
    "habit": "the user's own visits, by how recent they are and how near in hour and kind of day",
    "tf-idf neighbours": "the sum of an item's tf-idf cosines with the history, over its words and features",
}
"""Each baseline in words, by its name."""


class Baseline(NamedTuple):
    """A simple rule that is ready to make lists."""

    name: str
    pipeline: Pipeline


@dataclass(frozen=True)
class Scenario:
    """The question that is measured."""

    name: ScenarioName = "home"
    include_seen: bool = False
    """Whether lists were asked to hold what the user has, where the scenario would hide that."""

    @property
    def in_steps(self) -> bool:
        """Whether a case is one held-out step, whose query holds all that came before it."""
        return self.name in ("next", "cart")

    def counts_seen(self, data: Dataset) -> bool:
        """Return whether an item that the user already has can be a hit."""
        return self.include_seen or seen_rule(data, self.name) != "hidden"

    def pipeline(self, fitted: FittedModel) -> Pipeline:
        """Return the pipeline that serves this scenario."""
        return fitted.pipeline_for(self.name, include_seen=self.include_seen)

    def cases(self, split: Split, seed: int, relevant: Flags | None = None) -> Cases:
        """Return the held-out cases.

        Args:
            split: The training side decides whether seen items count.
            seed: For the carts, and for a sample where there are too many steps.
            relevant: The test events that count; by default the positive ones. Every step counts, even a low rating.
        """
        include_seen = self.counts_seen(split.train)
        if self.name == "next":
            return next_cases(split, include_seen=include_seen, seed=seed)
        if self.name == "cart":
            return cart_cases(split, include_seen=include_seen, seed=seed)
        if self.name == "again":
            relevant = (split.test.positive if relevant is None else relevant) & _repeats(split)
        return Cases.of(split, relevant, include_seen=include_seen)

    def baselines(self, train: Dataset, *, for_new_items: bool = False) -> list[Baseline]:
        """Return popularity, and then the rules that suit this scenario and data, and new items if asked."""
        popularity = TopPop(positive=True).fit(train, seed=0)
        popular = Pipeline(
            scorer=popularity,
            fallback=popularity,
            new_items=NewItems.of(train),
            novelty=Novelty.of(train),
            disliked=train.feedback.disliked,
            seen=seen_rule(train, self.name),
        )
        plain = replace(popular, new_items=popular.new_items.left_to_the_scorer())
        scorers = self._rules(train)
        if for_new_items and has_text(train.catalogue):
            vectors = tf_idf(train.catalogue)
            scorers["tf-idf neighbours"] = ContentScorer(vectors, vectors.transposed())
        rules = [Baseline(name, replace(plain, scorer=scorer)) for name, scorer in scorers.items()]
        return [Baseline(POPULARITY, popular), *rules]

    def _rules(self, train: Dataset) -> dict[str, Scorer]:
        if self.name == "trending":
            return {"recent popularity": baselines.RecentPopularity.of(train)}
        if self.name == "cart":
            return {"same-order cosine": baselines.SameOrderCosine.of(train)}
        rules: dict[str, Scorer] = {}
        if self.name == "next":
            rules["successors"] = baselines.Successors.of(train)
        if self.counts_seen(train) and users_return(train):
            rules["own most bought"] = baselines.OwnMostBought.of(train)
            if habit := baselines.Habit.of(train):
                rules["habit"] = habit
        return rules


def _repeats(split: Split) -> Flags:
    """Which test events are on an item that the user has in training. Where there are purchases, views are neither."""
    train, test = split
    is_choice = np.ones(len(test), np.bool_)
    if seen_rule(train, "again") == "only_bought":
        train, is_choice = train.take(_purchases(train)), _purchases(test)
    return np.asarray(is_choice & (find(train.pairs[0], test.user, test.item) >= 0))


def _purchases(data: Dataset) -> Flags:
    return np.isin(data.log.column("type"), [EventType.PURCHASE, EventType.NONE])
