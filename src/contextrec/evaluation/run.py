"""Fit every set-up on every split, rank the held-out cases, and keep the figures."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import permutations

import numpy as np
import polars as pl

from contextrec.context.boost import Boost
from contextrec.context.rules import RuleSettings
from contextrec.core.errors import DataError, SettingError
from contextrec.core.notes import counted
from contextrec.core.progress import track
from contextrec.data.context import Situation
from contextrec.data.dataset import Dataset
from contextrec.data.splits import Split
from contextrec.evaluation.given_lists import GivenLists
from contextrec.evaluation.metric_table import MetricTable, Setup
from contextrec.evaluation.protocol import Protocol
from contextrec.evaluation.verdict import NO_CONTEXT, NO_REMOTES, POPULARITY, SHUFFLED, without_remotes
from contextrec.io.tables import Source
from contextrec.kernels.jit import Flags, Floats, Ints
from contextrec.metrics.cases import Cases
from contextrec.metrics.estimates import Metric
from contextrec.metrics.lists import Key, ListMetrics, Segment, accuracy, error_figures
from contextrec.metrics.ranks import NegativePool, Ranked, rank
from contextrec.models.base import Model
from contextrec.models.toppop import TopPop
from contextrec.pipeline.fitted import FittedModel
from contextrec.pipeline.predictions import predict
from contextrec.training.auto import Auto
from contextrec.training.fit import finish, fit_base
from contextrec.training.options import rerank_name

CURVE = range(1, 21)
DIAL = tuple(step / 10 for step in range(11))
MOST_SLICES = 500


@dataclass(frozen=True)
class TiesOnly:
    """The boost's control. Ties count against the cases, so it breaks them where the boost does, but at random."""

    boost: Boost

    def factors(self, situations: Ints, *, new: bool) -> Floats:
        factors = self.boost.factors(situations, new=new)
        noise = 1 + 1e-4 * np.random.default_rng(0).random(factors.shape[1], np.float32)
        return np.where(factors == 1, factors, noise)

    def applies(self, *, new: bool) -> bool:
        return self.boost.applies(new=new)

    def citation(self, situation: Situation, item: int, *, new: bool) -> None:
        return None


@dataclass
class Run:
    protocol: Protocol
    models: Sequence[Model | Auto]
    reranks: Sequence[RuleSettings]
    at: Sequence[int]
    by: Sequence[int]
    novelty: float | None
    lists: Source | None
    plots: bool
    ledger: MetricTable
    curves: MetricTable
    """Recall at every N and NDCG along the novelty dial, for the report."""
    notes: list[str]
    per_user: list[pl.DataFrame] = field(default_factory=list)
    example: FittedModel | None = None
    """The first set-up, as fitted on the first split."""

    def measure(self, data: Dataset, seed: int) -> None:
        failures = []
        for split, own in track(self.protocol.splits(data, seed), "Evaluating", self.protocol.runs):
            notes = [] if self.per_user else self.notes
            try:
                split = self.protocol.testable(split, notes)
            except DataError as error:
                failures.append(error)
                continue
            self._on(split, own, notes)
        if len(failures) == self.protocol.runs:
            raise failures[0]
        if failures:
            self.notes.append(f"Skipped {counted(len(failures), 'split')} with nothing to test.")

    def _on(self, split: Split, seed: int, notes: list[str]) -> None:
        train, test = split
        cases = Cases.of(split, self.protocol.relevant(test), self.protocol.include_seen)
        rivals = NegativePool.of(split)
        tested = len(np.unique(cases.user))
        active = (
            len(np.unique(test.user)) if self.protocol.name == "users" else np.count_nonzero(rivals.rated.lengths())
        )
        notes.append(
            f"{'In the first split, tested' if self.protocol.runs > 1 else 'Tested'} {counted(tested, 'user')} "
            f"on {counted(len(cases.relevant.indices), 'held-out item')}; "
            f"skipped {counted(active - tested, 'user')} with no relevant test item."
        )
        segments = list(self._segments(train, cases.contexts, cases.new))
        longest, errors = max(*self.at, CURVE[-1] * self.plots), {}
        for setup, fitted in self._setups(train, seed, notes):
            ranked = rank(fitted.pipeline, cases, longest, None if setup == POPULARITY else self.novelty, rivals)
            self._record(setup, ListMetrics(train, cases, ranked, rivals), segments)
            if fitted.model.predicts and train.feedback.rated and setup.control in ("", NO_REMOTES):
                errors[setup] = rating_errors(fitted, test)
            if self.plots and self.example is None:
                self.example = fitted
                for amount in DIAL:
                    judged = ListMetrics(train, cases, rank(fitted.pipeline, cases, 10, amount), rivals)
                    self.curves.add(Setup("dial", setting=str(amount)), judged.figures(segments[0], [10]))
        if self.lists is not None:
            given = GivenLists(self.lists, train, notes).of(cases, longest)
            self._record(Setup("lists"), ListMetrics(train, cases, Ranked(given), rivals), segments)
            notes.append("The given lists have no recall among sampled items, which needs a full ranking.")
        self._record_errors(split, errors, notes)

    def _setups(self, train: Dataset, seed: int, notes: list[str]) -> Iterator[tuple[Setup, FittedModel]]:
        for model in self.models:
            base = fit_base(train, model, seed)
            alone = model.without_remotes()
            local = None if alone is None else fit_base(train, alone, seed)
            for rerank in self.reranks:
                setting = ", ".join(filter(None, (model.changes(), rerank.changes())))
                setup = Setup("auto" if isinstance(model, Auto) else model.name(), rerank_name(rerank), setting)
                yield setup, (fitted := finish(base, rerank))
                notes += [
                    note.within("{setup}: {note}", setup=setup)
                    for note in fitted.notes
                    if note.code != "validation_score"
                ]
                if setup.rerank != "none" and train.context.keys:
                    blind = TiesOnly(used) if isinstance(used := fitted.pipeline.reranker, Boost) else None
                    yield (
                        setup._replace(control=NO_CONTEXT),
                        replace(fitted, pipeline=replace(fitted.pipeline, reranker=blind)),
                    )
                    # Novelty stays as it is, so that the context is all that differs.
                    shuffled = finish(base, rerank, shuffled=True).pipeline.reranker
                    yield (
                        setup._replace(control=SHUFFLED),
                        replace(fitted, pipeline=replace(fitted.pipeline, reranker=shuffled)),
                    )
                if local:
                    yield without_remotes(setup), finish(local, rerank)
        yield POPULARITY, finish(fit_base(train, TopPop(positive=True), seed), None)

    def _segments(self, train: Dataset, situations: Ints, new: Flags) -> Iterator[Segment]:
        yield from (Segment("all"), Segment("head", items=train.head), Segment("tail", items=~train.head))
        cold, met = new.copy(), train.situations[np.flatnonzero(np.bincount(train.situation))]
        for asked, known in zip(situations.T, met.T, strict=True):
            cold |= (asked >= 0) & ~np.isin(asked, known)
        yield Segment("cold", queries=cold)
        for place in self.by:
            key = train.context.keys[place]
            if len(key.values) > MOST_SLICES:
                raise SettingError(
                    f"{key.name} has {len(key.values):,} values, and --by takes up to {MOST_SLICES}.", "by"
                )
            for code, value in enumerate(key.values):
                yield Segment("all", f"{key.name}={value}" if len(self.by) > 1 else value, situations[:, place] == code)

    def _record(self, setup: Setup, judged: ListMetrics, segments: list[Segment]) -> None:
        for segment in segments:
            self.ledger.add(setup, self._named(judged.figures(segment, self.at)))
        if self.plots and setup.control != SHUFFLED:
            for segment in segments[0:3:2]:
                figures = self._named(judged.figures(segment, CURVE, variety=False))
                self.curves.add(setup, (entry for entry in figures if entry[0].metric.startswith("recall@")))
        cases = judged.cases
        values = {
            name: found for n in self.at for name, found in accuracy(judged.found, cases.relevant.lengths(), n).items()
        }
        frame = pl.DataFrame({"user": judged.train.users.series.gather(cases.user), **values})
        labels = {"model": setup.model, "rerank": setup.rerank, "setting": setup.differences}
        self.per_user.append(
            frame.select(*(pl.lit(text, pl.String).alias(name) for name, text in labels.items()), pl.all())
        )

    def _named(self, figures: Iterator[tuple[Key, Metric]]) -> Iterator[tuple[Key, Metric]]:
        """Under the paper's protocol, `recall` is the paper's."""
        for key, figure in figures:
            if self.protocol.name == "probe" and key.metric.startswith(("recall@", "sampled_recall@")):
                key = key._replace(metric=f"catalogue_{key.metric}".removeprefix("catalogue_sampled_"))
            yield key, figure

    def _record_errors(self, split: Split, errors: dict[Setup, Floats], notes: list[str]) -> None:
        train, test = split
        if not errors:
            notes.append(
                "Skipped MAE and RMSE: "
                f"{'no model here predicts ratings' if train.feedback.rated else 'the data has no ratings'}."
            )
            return
        new = train.pairs[0].lengths()[test.user] == 0
        segments = list(self._segments(train, train.situations[test.situation], new))
        for setup, rival in [*((setup, None) for setup in errors), *permutations(errors, 2)]:
            common = ~np.isnan(test.value if rival is None else errors[setup] + errors[rival])
            for segment in segments:
                chosen = common if segment.queries is None else common & segment.queries
                chosen = chosen if segment.items is None else chosen & segment.items[test.item]
                figures = error_figures(test.user[chosen], errors[setup][chosen], len(train.users))
                self.ledger.add(setup, ((Key(name, *segment[:2]), found) for name, found in figures.items()), rival)


def rating_errors(fitted: FittedModel, test: Dataset) -> Floats:
    """Prediction minus rating for each test event; NaN where either is lacking."""
    users, rows = np.unique(test.user, return_inverse=True)
    return predict(fitted, fitted.queries(users), rows, test.item) - test.value
