"""Fitting the set-ups that are compared, each with its controls."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from contextrec.context.base import Reranker
from contextrec.context.rules import RuleSettings
from contextrec.core.notes import Note
from contextrec.data.context import Situation
from contextrec.data.dataset import Dataset
from contextrec.evaluation.metric_table import NO_CONTEXT, NO_REMOTES, SHUFFLED, Setup
from contextrec.evaluation.scenarios import Scenario
from contextrec.kernels.jit import Floats, Ints
from contextrec.models.base import Model
from contextrec.pipeline.fitted import FittedModel
from contextrec.pipeline.pipeline import Pipeline
from contextrec.ranker.blend import SourceBlend
from contextrec.training.auto import Auto
from contextrec.training.fit import BaseFit, finish, fit_base
from contextrec.training.options import rerank_name

TIE_BREAKING_NOISE = 1e-4


class FittedSetup(NamedTuple):
    """A set-up with the pipeline that is measured, and the model that this came from."""

    setup: Setup
    fitted: FittedModel
    pipeline: Pipeline


@dataclass(frozen=True)
class SetupGrid:
    """Every pair of a model and a re-ranker."""

    models: Sequence[Model | Auto]
    reranks: Sequence[RuleSettings]
    tune: bool | None = None

    def fit(self, train: Dataset, scenario: Scenario, seed: int, notes: list[Note]) -> Iterator[FittedSetup]:
        """Yield each set-up and then its controls, fitted one at a time. The fits' notes are added to `notes`."""
        for model in self.models:
            base = fit_base(train, model, seed, scenarios=[scenario.name])
            controls = ContextControls(base, scenario, tune=self.tune)
            local_model = model.without_remotes()
            local_base = None if local_model is None else fit_base(train, local_model, seed, scenarios=[scenario.name])
            for rerank in self.reranks:
                setup = _setup(model, rerank, has_context=bool(train.context.keys))
                fitted = finish(base, rerank, tune=self.tune)
                pipeline = scenario.pipeline(fitted)
                yield FittedSetup(setup, fitted, pipeline)
                notes += _labelled_notes(setup, fitted)

                if control := setup.control_of_kind(NO_CONTEXT):
                    yield FittedSetup(control, fitted, controls.without_context(pipeline))
                if control := setup.control_of_kind(SHUFFLED):
                    yield FittedSetup(control, fitted, controls.with_shuffled_context(pipeline, rerank))
                control = setup.control_of_kind(NO_REMOTES)
                if control and local_base is not None:
                    local = finish(local_base, rerank, tune=self.tune)
                    yield FittedSetup(control, local, scenario.pipeline(local))


@dataclass(frozen=True)
class ContextControls:
    """Swaps the parts of a pipeline that learn from context, so that novelty and the rest stay as they are."""

    base: BaseFit
    scenario: Scenario
    tune: bool | None = None

    def without_context(self, pipeline: Pipeline) -> Pipeline:
        """Return the pipeline as if there were no context."""
        pipeline = replace(pipeline, reranker=_without_context(pipeline.reranker))
        if not _learns_context_in_sources(pipeline):
            return pipeline
        return replace(pipeline, scorer=self._blind.scorer, ranker=self._blind.ranker)

    def with_shuffled_context(self, pipeline: Pipeline, rerank: RuleSettings) -> Pipeline:
        """Return the pipeline as if it had learned from context that was dealt out at random."""
        in_sources = _learns_context_in_sources(pipeline)
        base = self.base if in_sources else replace(self.base, bench=None)  # with no bench, no ranker is trained
        shuffled = self.scenario.pipeline(finish(base, rerank, tune=self.tune, shuffled=True))
        pipeline = replace(pipeline, reranker=shuffled.reranker)
        return replace(pipeline, scorer=shuffled.scorer, ranker=shuffled.ranker) if in_sources else pipeline

    @cached_property
    def _blind(self) -> Pipeline:
        return self.scenario.pipeline(finish(self.base, None, tune=self.tune))


@dataclass(frozen=True)
class RandomTieBreaker:
    """Breaks ties where a re-ranker does, but at random.

    Ties count against the held-out items, so a re-ranker would otherwise gain just by breaking them.
    """

    reranker: Reranker
    removes_items: ClassVar[bool] = False

    def factors(self, situations: Ints, *, new: bool) -> Floats:
        """Return a factor just above 1 wherever the re-ranker's is not 1."""
        factors = self.reranker.factors(situations, new=new)
        noise = 1 + TIE_BREAKING_NOISE * np.random.default_rng(0).random(factors.shape[1], np.float32)
        return np.where(factors == 1, factors, noise)

    def applies(self, *, new: bool) -> bool:
        """Return whether the re-ranker applies."""
        return self.reranker.applies(new=new)

    def citation(self, situation: Situation, item: int, *, new: bool) -> None:
        """Cite nothing, since chance is no reason."""


def _setup(model: Model | Auto, rerank: RuleSettings, *, has_context: bool) -> Setup:
    setting = ", ".join(changes for changes in (model.changes(), rerank.changes()) if changes)
    setup = Setup("auto" if isinstance(model, Auto) else model.name(), rerank_name(rerank), setting)
    controls = []
    if has_context and setup.rerank != "none":
        controls += [setup._replace(control=NO_CONTEXT), setup._replace(control=SHUFFLED)]
    if model.without_remotes() is not None:
        controls.append(setup._replace(model="local", control=NO_REMOTES))
    return setup._replace(controls=tuple(controls))


def _labelled_notes(setup: Setup, fitted: FittedModel) -> list[Note]:
    """The score on the fit's own validation split is left out, since it could be taken for a result."""
    notes = [note for note in fitted.notes if note.code != "validation_score"]
    return [note.within("{setup}: {note}", setup=str(setup)) for note in notes]


def _without_context(reranker: Reranker | None) -> Reranker | None:
    if reranker is None or reranker.removes_items:
        return None
    return RandomTieBreaker(reranker)


def _learns_context_in_sources(pipeline: Pipeline) -> bool:
    """A ranker has the context among its features, and a blend of sources has it in the user's own habits."""
    return pipeline.ranker is not None or isinstance(pipeline.scorer, SourceBlend)
