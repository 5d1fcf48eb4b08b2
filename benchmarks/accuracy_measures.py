"""What the rows of the accuracy benchmark share: measuring a pipeline, and comparing two with an interval."""

from collections.abc import Sequence
from typing import NamedTuple

import contextrec as cr
from contextrec.data.splits import Split
from contextrec.evaluation.scenarios import Scenario
from contextrec.evaluation.setups import ContextControls
from contextrec.metrics.cases import Cases
from contextrec.metrics.estimates import Metric, resample
from contextrec.metrics.lists import Key, accuracy
from contextrec.metrics.ranks import hits, rank
from contextrec.pipeline.pipeline import Pipeline
from contextrec.training.fit import finish, fit_base
from contextrec.training.options import resolve

NDCG = Key("ndcg", at=10)
FIRST_SEED = 101
HOME = Scenario()


class Line(NamedTuple):
    """One line of a table in the docs."""

    table: str
    cells: Sequence[str]
    aim: str = ""
    """Shown in the terminal only."""


class Options(NamedTuple):
    """What the command line chose."""

    model: str = "auto"
    splits: int | None = None

    def seeds(self, usual: int) -> range:
        return range(FIRST_SEED, FIRST_SEED + (self.splits or usual))


class Fit:
    """One scenario of a model with default settings, as `evaluate` fits it."""

    def __init__(self, train: cr.Dataset, scenario: Scenario, options: Options) -> None:
        (model,), _ = resolve([options.model], [])
        base = fit_base(train, model, seed=0, scenarios=[scenario.name])
        self.pipeline = scenario.pipeline(finish(base, "boost"))
        self._controls = ContextControls(base, scenario)

    def without_context(self) -> Pipeline:
        return self._controls.without_context(self.pipeline)


def plain(train: cr.Dataset, model) -> Pipeline:
    return cr.fit(train, model, None, scenario="home").fitted.pipeline


def measure(
    pipeline: Pipeline, split: Split, cases: Cases, keys: Sequence[Key] = (NDCG,), *, by_case: bool = False
) -> list[Metric]:
    """Rank the whole catalogue. A mean is over users, as in `evaluate`, or with `by_case` over all cases."""
    found = hits(rank(pipeline, cases, max(key.at for key in keys)).items, cases.relevant)
    mean = Metric.over_cases if by_case else Metric.over_users
    values = [accuracy(found, cases.relevant.lengths(), key.at)[key.name] for key in keys]
    return [mean(cases.user, of_cases, len(split.train.users)) for of_cases in values]


def ndcg(pipeline: Pipeline, split: Split, cases: Cases | None = None) -> Metric:
    (metric,) = measure(pipeline, split, Cases.of(split) if cases is None else cases)
    return metric


def with_interval(metric: Metric) -> str:
    (resampled,) = resample([metric], seed=0)
    value, low, high, *_ = resampled.estimate()
    return f"{value:.4f} ({low:.4f} to {high:.4f})"


def ratio(ours: Metric, theirs: Metric) -> str:
    """Ours over theirs, with the interval of the paired difference."""
    first, second = resample([ours, theirs], seed=0)
    value, low, high = (1 + difference / theirs.value for difference in first.estimate(second)[:3])
    return f"{value:.3f}x ({low:.3f} to {high:.3f})"


def versus(label: str, ours: Metric, rival: str, theirs: Metric) -> list[str]:
    """The cells that compare contextrec with a rival."""
    return [label, f"{theirs.value:.4f}, {rival}", with_interval(ours), ratio(ours, theirs)]
