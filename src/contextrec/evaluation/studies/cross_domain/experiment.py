"""Measuring every method on held-out ratings."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from contextrec.core.progress import track
from contextrec.cross_domain.network import WHOLE
from contextrec.cross_domain.scorer import NetworkScorer
from contextrec.data import splits
from contextrec.data.dataset import Dataset
from contextrec.evaluation.metric_table import MetricTable
from contextrec.evaluation.studies.cross_domain.slides import (
    BIN_WIDTH,
    BINS,
    GENRES,
    LONG,
    MODELS,
    PUBLISHED,
    SETUPS,
    SHORT,
    SHORT_BELOW,
    SLIDES,
    CorrelationKind,
)
from contextrec.evaluation.studies.cross_domain.traffic import bytes_per_user
from contextrec.kernels.jit import Flags, Floats
from contextrec.kernels.threads import parallel_map, spans
from contextrec.metrics.estimates import Estimate
from contextrec.metrics.lists import Key, error_figures
from contextrec.pipeline.fitted import FittedModel
from contextrec.training.fit import finish, fit_base

HELD_OUT = 0.1
BLOCK_USERS = 500


class Correlation(NamedTuple):
    """How alike two genres are, here and in the slides."""

    first: str
    second: str
    ours: float
    published: float


class Experiment:
    """Measures the methods on `repeats` splits from `seed` on.

    Attributes:
        table: The metrics of each of `SETUPS`.
        bytes_per_user: Each method's traffic, on the last split.
        correlation_tables: For each kind, the correlation of every pair of genres.
    """

    def __init__(self, data: Dataset, repeats: int, seed: int) -> None:
        self.table = MetricTable(seed)
        self.bytes_per_user: dict[str, float] = {}
        for split_seed in range(seed, seed + repeats):
            self._run_split(data, split_seed)
        network = SLIDES.network(data)
        self.correlation_tables = {kind: replace(SLIDES, correlation=kind).correlations(network) for kind in PUBLISHED}

    def _run_split(self, data: Dataset, seed: int) -> None:
        train, test = splits.probe(data, HELD_OUT, seed)
        errors = {}
        for name, model in track(MODELS.items(), "Methods", len(MODELS)):
            fitted = finish(fit_base(train, model, seed, scenarios=["home"]), None)
            errors[name] = _errors_by_genre(fitted, test)
            self.bytes_per_user[name] = bytes_per_user(model, fitted, test)

        cases = train.catalogue.features.take(test.item)
        users = test.user[cases.rows()]
        slices = _slices(_rated_shares(train)[users, cases.indices])
        answered_by_all = ~np.isnan(np.sum(list(errors.values()), axis=0))
        for name, setup in SETUPS.items():
            for label, in_slice in slices.items():
                in_common = in_slice & answered_by_all
                own = error_figures(users[in_slice], errors[name][in_slice], len(test.users))
                common = error_figures(users[in_common], errors[name][in_common], len(test.users))
                metrics = {"coverage": own.get("coverage"), "mae": common.get("mae"), "own_mae": own.get("mae")}
                self.table.add(
                    setup, [(Key(name=key, slice=label), metric) for key, metric in metrics.items() if metric]
                )

    def estimate(self, name: str, metric: str, label: str | None = None, rival: str | None = None) -> Estimate | None:
        """Return a method's metric on the slice `label`, or its difference from that of a rival method."""
        versus = None if rival is None else SETUPS[rival]
        return self.table.estimate(SETUPS[name], Key(name=metric, slice=label), versus)

    def value(self, name: str, metric: str, label: str | None = None) -> float | None:
        """Return a method's metric without its interval."""
        estimate = self.estimate(name, metric, label)
        return estimate.value if estimate else None

    def correlations(self, kind: CorrelationKind) -> Iterator[Correlation]:
        """Yield each pair of genres that the data has, once."""
        ours = self.correlation_tables[kind]
        for first, row in zip(GENRES, PUBLISHED[kind], strict=True):
            for second, thousandths in zip(GENRES, row, strict=False):
                if first in ours and second in ours:
                    yield Correlation(first, second, ours[first][second], thousandths / 1000)

    def agreement(self, kind: CorrelationKind) -> float:
        """Return Pearson's r of our correlations with the slides', between different genres."""
        pairs = [pair for pair in self.correlations(kind) if pair.first != pair.second]
        return float(np.corrcoef([pair.ours for pair in pairs], [pair.published for pair in pairs])[0, 1])


def _errors_by_genre(fitted: FittedModel, test: Dataset) -> Floats:
    """Each case's error. A case is a rating with one of its genres as the target, as in the slides."""
    scorer = fitted.pipeline.scorer
    assert isinstance(scorer, NetworkScorer)
    genres = [genre for _, genre in test.catalogue.labels]
    predictions = np.full((len(test), len(genres)), np.nan, np.float32)

    def predict_block(span: tuple[int, int]) -> None:
        start, stop = span
        events = np.flatnonzero((test.user >= start) & (test.user < stop))
        batch = fitted.queries(np.arange(start, stop))
        rows = test.user[events] - np.int32(start)
        for target, pairs, ratings in scorer.predict_by_target(batch, rows, test.item[events]):
            if target == WHOLE:
                predictions[events[pairs]] = ratings[:, None]
            else:
                predictions[events[pairs], genres.index(target)] = ratings

    parallel_map(predict_block, spans(len(test.users), BLOCK_USERS))
    cases = test.catalogue.features.take(test.item)
    predicted = predictions[cases.rows(), cases.indices].clip(test.feedback.low, test.feedback.high)
    return np.asarray(predicted - test.value[cases.rows()])


def _rated_shares(train: Dataset) -> Floats:
    """Users x genres: the share of the genre's rated items that the user has rated."""
    features = train.catalogue.features
    pairs, _ = train.pairs
    rated = (pairs.with_values(np.ones_like(train.histories.values)) @ features).dense()
    genre_sizes = features.where(train.item_events[features.rows()] > 0).column_sums()
    return np.asarray(rated / np.maximum(genre_sizes, 1))


def _slices(shares: Floats) -> dict[str | None, Flags]:
    """The cases of each slice, from each case's rated share. None is all of them."""
    slices: dict[str | None, Flags] = {None: shares >= 0, SHORT: shares < SHORT_BELOW, LONG: shares >= SHORT_BELOW}
    bins = np.minimum(shares // BIN_WIDTH, len(BINS) - 1)
    for index, label in enumerate(BINS):
        slices[label] = bins == index
    return slices
