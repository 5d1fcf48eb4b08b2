"""Measuring lists and predictions, and keeping the results of one scenario over all splits."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import permutations
from typing import NamedTuple

import numpy as np
import polars as pl

from contextrec.data.dataset import Dataset
from contextrec.data.splits import Split
from contextrec.evaluation.given_lists import GivenLists
from contextrec.evaluation.metric_table import SHUFFLED, MetricTable, Setup
from contextrec.evaluation.new_items import item_segments, served_lists, with_new_items
from contextrec.evaluation.protocol import Protocol
from contextrec.evaluation.scenarios import Baseline
from contextrec.evaluation.segments import customer_segments, segments_of
from contextrec.evaluation.setups import FittedSetup
from contextrec.kernels.jit import Flags, Floats, Ints
from contextrec.metrics.cases import Cases
from contextrec.metrics.estimates import Metric
from contextrec.metrics.lists import Key, ListMetrics, Segment, accuracy, error_figures
from contextrec.metrics.ranks import NegativePool, Ranked, rank
from contextrec.pipeline.fitted import FittedModel
from contextrec.pipeline.options import ListOptions
from contextrec.pipeline.pipeline import Pipeline
from contextrec.pipeline.placement.stage import Placement

CURVE_CUTOFFS = range(1, 21)
CURVE_SEGMENTS = ("all", "tail")
NOVELTY_STEPS = tuple(step / 10 for step in range(11))
NOVELTY_CUTOFF = 10


class MeasureOptions(NamedTuple):
    """What to measure."""

    at: Sequence[int]
    by: Sequence[int]
    """The positions of the context keys to slice by."""
    novelty: float | None
    for_report: bool


class HeldOut(NamedTuple):
    """One scenario's cases on one split."""

    train: Dataset
    cases: Cases
    negatives: NegativePool
    segments: list[Segment]

    def metrics_of(self, ranked: Ranked) -> ListMetrics:
        """Return what measures these lists."""
        return ListMetrics(self.train, self.cases, ranked, self.negatives)


class Example(NamedTuple):
    """What a report shows of the first set-up, as fitted on the first split."""

    fitted: FittedModel
    pipeline: Pipeline
    by_novelty: dict[float, dict[Key, Metric]]
    guests: Flags | None
    """The users who make poor examples, since they never come back."""


class Measurements:
    """The results of one scenario.

    Attributes:
        table: Every metric of every set-up.
        baselines: The set-ups among those that are simple rules.
        curves: For a report: recall at every cut-off.
        example: For a report: one fitted set-up.
        per_query: For each set-up and split, a frame of each query's own metrics.
    """

    def __init__(self, protocol: Protocol, options: MeasureOptions, seed: int) -> None:
        self.protocol = protocol
        self.options = options
        self.table = MetricTable(seed)
        self.baselines: list[Setup] = []
        self.curves = MetricTable(seed)
        self.example: Example | None = None
        self.per_query: list[pl.DataFrame] = []
        self._list_length = max(*options.at, *CURVE_CUTOFFS) if options.for_report else max(options.at)

    def held_out(self, split: Split, cases: Cases) -> HeldOut:
        """Return a split's cases with their segments."""
        train = split.train
        new_users = train.pairs[0].lengths()[cases.user] == 0
        segments = segments_of(train, cases.contexts, new_users, self.options.by)
        if self.protocol.scenario.name == "cart":
            segments += customer_segments(train, cases.user)
        if self.protocol.kind.whole_items:
            segments += item_segments(train)
        return HeldOut(train, cases, NegativePool.of(split), segments)

    def add_model(self, candidate: FittedSetup, held_out: HeldOut) -> None:
        """Measure a fitted model's lists."""
        setup, fitted, pipeline = candidate
        ranked = rank(pipeline, held_out.cases, self._list_length, self.options.novelty, held_out.negatives)
        placement = Placement(fitted)
        ranking = partial(placement.lists, pipeline)
        options = ListOptions(self._list_length, self.options.novelty)
        if len(placement.new_items):
            served = served_lists(pipeline, ranking, held_out.cases, options)
            ranked = with_new_items(ranked, served, placement.is_new)
        self._add_lists(setup, ranked, held_out)
        self._add_separate_lists(setup, partial(served_lists, pipeline, ranking), options, held_out)
        if self.options.for_report and self.example is None:
            self.example = Example(fitted, pipeline, _by_novelty(pipeline, held_out), held_out.train.guests)

    def add_baseline(self, baseline: Baseline, held_out: HeldOut) -> None:
        """Measure a simple rule's lists. The novelty that was asked for does not apply to them."""
        setup = Setup(baseline.name)
        ranked = rank(baseline.pipeline, held_out.cases, self._list_length, negatives=held_out.negatives)
        self._add_lists(setup, ranked, held_out)
        lists_for = partial(served_lists, baseline.pipeline, baseline.pipeline.lists)
        self._add_separate_lists(setup, lists_for, ListOptions(self._list_length), held_out)
        if setup not in self.baselines:
            self.baselines.append(setup)

    def add_given_lists(self, lists: GivenLists, held_out: HeldOut) -> None:
        """Measure another tool's lists."""
        self._add_lists(Setup("lists"), Ranked(lists.of(held_out.cases, self._list_length)), held_out)

    def add_rating_errors(self, split: Split, errors: Mapping[Setup, Floats]) -> None:
        """Measure each set-up's errors on all test ratings, and on those that each other set-up answers too."""
        train, test = split
        new_users = train.pairs[0].lengths()[test.user] == 0
        segments = segments_of(train, train.situations[test.situation], new_users, self.options.by)
        events = np.arange(len(test))
        alone = [(setup, None) for setup in errors]
        for setup, rival in [*alone, *permutations(errors, 2)]:
            comparable = ~np.isnan(test.value if rival is None else errors[setup] + errors[rival])
            for segment in segments:
                chosen = comparable & segment.covers(events, test.item)
                metrics = error_figures(test.user[chosen], errors[setup][chosen], len(train.users))
                self.table.add(setup, [(segment.key(name), metric) for name, metric in metrics.items()], rival)

    def _add_lists(self, setup: Setup, ranked: Ranked, held_out: HeldOut) -> None:
        lists = held_out.metrics_of(ranked)
        for segment in held_out.segments:
            metrics = lists.measure(segment, self.options.at)
            self.table.add(setup, [(self.protocol.reported(key), metric) for key, metric in metrics])
            has_curve = segment.name in CURVE_SEGMENTS and segment.slice is None and setup.control != SHUFFLED
            if self.options.for_report and has_curve:
                self._add_curve(setup, lists, segment)
        self.per_query.append(_per_query(setup, lists, self.options.at))

    def _add_separate_lists(
        self, setup: Setup, lists_for: Callable[[Cases, ListOptions], Ints], options: ListOptions, held_out: HeldOut
    ) -> None:
        """Under the items split, measure lists of only the new items, and lists of only the known ones."""
        if not self.protocol.kind.whole_items:
            return
        for segment in item_segments(held_out.train):
            ranked = Ranked(lists_for(held_out.cases, options._replace(allowed=segment.items)))
            among = segment._replace(name=f"among-{segment.name}")
            self.table.add(setup, list(held_out.metrics_of(ranked).measure(among, self.options.at)))

    def _add_curve(self, setup: Setup, lists: ListMetrics, segment: Segment) -> None:
        for key, metric in lists.measure(segment, CURVE_CUTOFFS, variety=False):
            reported = self.protocol.reported(key)
            if reported.name == "recall":
                self.curves.add(setup, [(reported, metric)])


def _by_novelty(pipeline: Pipeline, held_out: HeldOut) -> dict[float, dict[Key, Metric]]:
    metrics = {}
    for novelty in NOVELTY_STEPS:
        lists = held_out.metrics_of(rank(pipeline, held_out.cases, NOVELTY_CUTOFF, novelty))
        metrics[novelty] = dict(lists.measure(Segment("all"), [NOVELTY_CUTOFF]))
    return metrics


def _per_query(setup: Setup, lists: ListMetrics, at: Sequence[int]) -> pl.DataFrame:
    frame = pl.DataFrame({"user": lists.train.users.series.gather(lists.cases.user)})
    for n in at:
        for name, values in accuracy(lists.found, lists.cases.relevant.lengths(), n).items():
            frame = frame.with_columns(pl.Series(Key(name, at=n).metric, values))
    labels = {"model": setup.model, "rerank": setup.rerank, "setting": setup.differences}
    label_columns = [pl.lit(text, pl.String).alias(name) for name, text in labels.items()]
    return frame.select(*label_columns, pl.all())
