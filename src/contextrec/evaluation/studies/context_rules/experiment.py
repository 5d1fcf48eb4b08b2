"""Measuring the paper's models and mining its rules."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from contextrec.context.filter import RuleFilter
from contextrec.core.errors import DataError
from contextrec.core.progress import track
from contextrec.data.splits import Split
from contextrec.evaluation.metric_table import MetricTable, Setup, interval
from contextrec.evaluation.protocol import Protocol
from contextrec.evaluation.studies.context_rules.paper import (
    CONFIDENCES,
    CUTOFFS,
    PAPER_RATINGS,
    PAPER_TAIL_BELOW,
    TABLE_1,
    TABLE_2,
    as_printed,
    as_share,
    filtered,
)
from contextrec.evaluation.studies.movielens import ML_1M, data_name
from contextrec.evaluation.verdict import difference_text
from contextrec.fitting import mine_rules
from contextrec.io.reader import read
from contextrec.metrics.cases import Cases
from contextrec.metrics.lists import Key, ListMetrics, Segment
from contextrec.metrics.ranks import NegativePool, rank
from contextrec.training.fit import finish, fit_base
from contextrec.training.registry import named_models


class RuleComparison(NamedTuple):
    """A rule of Table 2 beside ours. The values of a side that lacks the rule are None."""

    gender: str
    genre: str
    transactions: int | None
    support: float | None
    paper_support: float | None
    confidence: float | None
    paper_confidence: float | None

    def rows(self) -> Iterator[tuple[Any, ...]]:
        """Yield a row of `COLUMNS`, and the published value, for support and for confidence."""
        labels = ("rules", "none", f"genre={self.genre}", "all", f"age=35-44, gender={self.gender}", None)
        yield *labels, "support", self.support, None, None, self.transactions, self.paper_support
        yield *labels, "confidence", self.confidence, None, None, self.transactions, self.paper_confidence

    def matches(self) -> bool:
        """Return whether ours equals the paper's to its last printed digit."""
        same_support = as_printed(self.support) == as_printed(self.paper_support)
        return same_support and as_printed(self.confidence) == as_printed(self.paper_confidence)


class Experiment:
    """Measures the paper's six models with and without its filter, under its protocol."""

    def __init__(self, folder: Path, repeats: int, seed: int) -> None:
        self.data = read(folder)
        if not self.data.context.keys:
            text = "{folder} has no ages and genders, which this study needs. Use ml-1m or ml-100k."
            raise DataError(text, code="study_needs_context", folder=str(folder))
        self.data_name = data_name(self.data, folder)
        self.table = MetricTable(seed)
        self.protocol = Protocol.named("probe", repeats=repeats)
        self.tail_below = PAPER_TAIL_BELOW * len(self.data) / PAPER_RATINGS
        for split, split_seed in track(self.protocol.splits(self.data, seed), "Splits", repeats):
            testable, cases = self.protocol.testable(split, split_seed, notes=[])
            self._measure(testable, cases, split_seed)
        self.rules = list(self._rules())

    @property
    def is_on_papers_data(self) -> bool:
        """Whether the paper's figures should come out, and not only their directions."""
        return self.data_name == ML_1M

    def percent(self, setup: Setup, key: Key, versus: Setup | None = None) -> str | None:
        """Return a recall, or a difference of two, in percent with its interval."""
        estimate = self.table.estimate(setup, key, versus)
        if versus is None or estimate is None:
            return interval(estimate, scale=100, digits=1)
        return difference_text(estimate, in_points=True)

    def _measure(self, split: Split, cases: Cases, seed: int) -> None:
        negatives = NegativePool.of(split)
        segments = [Segment("all"), Segment("tail", items=self.data.item_events < self.tail_below)]
        for model in TABLE_1:
            base = fit_base(split.train, named_models()[model](), seed, scenarios=["home"])
            filters = {filtered(model, least): RuleFilter(min_confidence=least) for least in CONFIDENCES}
            for setup, rerank in [(Setup(model), None), *filters.items()]:
                ranked = rank(finish(base, rerank).pipeline, cases, n=1, negatives=negatives)
                lists = ListMetrics(split.train, cases, ranked, negatives)
                for segment in segments:
                    recalls = lists.sampled_recall(segment, CUTOFFS)
                    self.table.add(setup, [(self.protocol.reported(key), metric) for key, metric in recalls])

    def _rules(self) -> Iterator[RuleComparison]:
        mined = mine_rules(self.data, min_support=0.001, positive=3, denominator="all")
        for gender, printed in TABLE_2.items():
            context = {"gender": gender, "age": "35-44"}
            ours = {rule.value: rule for rule in mined(context) if len(rule.context) == len(context)}
            for genre in dict.fromkeys([*printed, *ours]):
                rule = ours.get(genre)
                paper_support, paper_confidence = printed.get(genre, (None, None))
                yield RuleComparison(
                    gender,
                    genre,
                    transactions=rule["count"] if rule else None,
                    support=rule["support"] if rule else None,
                    paper_support=as_share(paper_support),
                    confidence=rule["confidence"] if rule else None,
                    paper_confidence=as_share(paper_confidence),
                )
