"""From a data set and settings to a fitted model. One trainer serves several re-rankers with one fit."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import cast

from contextrec.context.boost import Boost, ContextBoost
from contextrec.context.filter import Filter, RuleFilter
from contextrec.context.rules import RuleSettings, mine, why_no_rules
from contextrec.core.errors import DataError
from contextrec.core.notes import Note
from contextrec.core.progress import track
from contextrec.cross_domain.model import CrossDomain
from contextrec.data.dataset import Dataset, LiveSources
from contextrec.data.training_data import TrainingData
from contextrec.models.base import Model
from contextrec.models.blend import Blend
from contextrec.models.toppop import PopularityScorer, TopPop
from contextrec.pipeline.fitted import FittedModel
from contextrec.pipeline.new_items import NewItems
from contextrec.pipeline.novelty import Novelty
from contextrec.pipeline.pipeline import Pipeline
from contextrec.training.auto import SECONDS_PER_CELL, Auto, Choice, choose, half_lives
from contextrec.training.budget import check_memory
from contextrec.training.cross_domain import choose_with_domains
from contextrec.training.options import Recipe
from contextrec.training.search import gain_lower_bound
from contextrec.training.tuning import NONE, Tuned, fit_boost, new_item_weight, rescaled, tune, tune_repeat_weight
from contextrec.training.validation import Validation

SOME_REPEATS, MOSTLY_REPEATS = 0.1, 0.5
BY_FANS = TopPop(positive=True, people=True)


class Trainer:
    def __init__(
        self,
        data: Dataset,
        model: Model | Auto,
        seed: int,
        spread: Callable[[float | None], TrainingData] | None = None,
    ) -> None:
        """With `spread`, `data` is only a sample to tune on, and `spread(half_life)` gives all the events."""
        if not len(data):
            raise DataError("There are no events to fit on.")
        self._asked, self._seed, self._choice = model, seed, None
        if isinstance(model, Auto):
            self._choice = choose(data, model, seed)
        elif isinstance(model, CrossDomain) and model.method == "auto":
            self._choice = choose_with_domains(data, model, seed)
        if self._choice:
            model = self._choice.model
            data = replace(data, half_life=self._choice.half_life) if self._choice.half_life else data
        assert isinstance(model, Model)
        check_memory(model, data)
        self.data, self._model, self._sampled_model = data, model, model
        self.whole = whole = spread(data.half_life) if spread else data
        scorer = model.fit(cast(Dataset, whole), seed)
        if spread and self._choice and isinstance(model, Blend):
            self._model, scorer = rescaled(model, scorer, self._choice.validation, seed)
        fallback = scorer if isinstance(scorer, PopularityScorer) else BY_FANS.fit(whole, seed)
        self._plain = Pipeline(scorer, fallback, NewItems.of(whole), Novelty.of(whole), whole.feedback.disliked)

    def fitted(self, rerank: RuleSettings | None, shuffled: bool = False) -> FittedModel:
        """A bare `RuleSettings` sets the thresholds of the rules and re-ranks nothing.

        With `shuffled`, the re-ranker learns from context that was dealt out at random.
        """
        data, pipeline = self._shuffled(self.data, True) if shuffled else self.whole, self._plain
        notes = [*pipeline.scorer.notes(), *(self._choice.notes if self._choice else ())]
        if self._choice or isinstance(rerank, ContextBoost):
            pipeline = replace(pipeline, repeat_weight=self._habit, dislikes_fall_back=not self._model.predicts)
            if (share := self.data.repeat_share) > MOSTLY_REPEATS:
                notes.append(
                    f"{share:.0%} of the events repeat an item. "
                    "To list what users already have too, pass --include-seen."
                )
        if isinstance(rerank, ContextBoost):
            boost = fit_boost(data, rerank) if data.context.keys else None
            # The boost's rules count people. They are the paper's too only where nobody repeats an item.
            rules = boost.rules if boost and not _has_repeats(data) else mine(data, rerank)
            pipeline = self._boosted(pipeline, boost, rerank, shuffled, notes)
        else:
            rules = mine(data, rerank or RuleSettings())
        if isinstance(rerank, RuleFilter):
            # The paper gives a new user TopPop as it defines it, by all ratings.
            fallback = pipeline.fallback if pipeline.fallback is pipeline.scorer else TopPop().fit(data, self._seed)
            pipeline = replace(
                pipeline, fallback=fallback, reranker=Filter(rules, data.catalogue.features, data.catalogue.holders)
            )
            if not len(rules):
                notes.append(f"The filter removes nothing. {why_no_rules(data.context, data.catalogue)}")
        own = self.whole
        return FittedModel(
            model=self._model,
            pipeline=pipeline,
            rules=rules,
            users=own.users,
            histories=own.histories,
            events=own.log,
            catalogue=own.catalogue,
            context=own.context,
            feedback=own.feedback,
            notes=[note if isinstance(note, Note) else Note.of_parts("untyped", {}, [note]) for note in notes],
            live=self.data.live or LiveSources(),
        )

    def _shuffled(self, data: Dataset, shuffled: bool) -> Dataset:
        return data.with_shuffled_context(self._seed) if shuffled else data

    def _boosted(
        self, pipeline: Pipeline, boost: Boost | None, settings: ContextBoost, shuffled: bool, notes: list[str]
    ) -> Pipeline:
        choice, strangers = self._validated, self._strangers

        def tuned(validation: Validation, pipelines: list[Pipeline], new: bool) -> Tuned:
            trains = [self._shuffled(fold.train, shuffled) for fold in validation.folds] if boost else []
            return tune(
                validation,
                pipelines,
                [fit_boost(train, settings) for train in trains],
                new,
                lambda: self._in_time(validation),
            )

        inner = choice.validation.pipelines(choice.scorers)
        jobs = [(choice.validation, inner, False), (strangers, [fold.plain for fold in strangers.folds], True)]
        known, new = (tuned(*job) for job in track(jobs, "Weighing context", 2))
        if boost:
            notes.append(f"Context for known users: {_worded(known)}. For new users: {_worded(new)}.")
            if (known.weights, new.weights) != (NONE, NONE):
                pipeline = replace(pipeline, reranker=replace(boost, known=known.weights, new=new.weights))
        if not pipeline.scorer.needs_history:  # its default would reach new users too, and was not tuned on them
            known = known._replace(novelty=0.0)
        notes.append(f"Novelty defaults to {known.novelty:g} for known users and {new.novelty:g} for new ones.")
        if len(pipeline.new_items.neighbors.values) and (
            weight := new_item_weight(choice.validation, known.pipelines, lambda: self._in_time(choice.validation))
        ):
            pipeline = replace(pipeline, new_items=replace(pipeline.new_items, weight=weight))
        novelty = replace(pipeline.novelty, known=known.novelty, new=new.novelty)
        return replace(pipeline, fallback=self._fallback, novelty=novelty)

    def _in_time(self, validation: Validation) -> bool:
        """Only a budget that the user set may cut these few, cheap steps."""
        clock = self._validated.clock
        strict = isinstance(self._asked, Auto) and self._asked.time_budget is not None
        return not (clock and strict) or clock.affords(2 * SECONDS_PER_CELL * validation.cells)

    @cached_property
    def _validated(self) -> Choice:
        if self._choice:
            return self._choice
        validation = Validation.of_known_users(self.data, self._seed, by_time=False)
        scorers = [self._sampled_model.fit(fold.train, self._seed) for fold in validation.folds]
        return Choice(self._model, validation, validation.remembered(scorers))

    @cached_property
    def _habit(self) -> float:
        """Tuned on a split that lets items repeat, if enough of them do."""
        if self.data.repeat_share < SOME_REPEATS:
            return 0.0
        folds = Validation.of_known_users(self.data, self._seed, self._validated.validation.by_time, repeats=True).folds
        validation = Validation(folds[:1])
        scorers = validation.remembered([self._sampled_model.fit(fold.train, self._seed) for fold in validation.folds])
        return tune_repeat_weight(validation, validation.pipelines(scorers)) if scorers else 0.0

    @cached_property
    def _strangers(self) -> Validation:
        return Validation.of_new_users(self.data, self._seed)

    @cached_property
    def _fallback(self) -> PopularityScorer:
        """For new users: what is popular, and how recently if the data is judged by time."""
        if isinstance(self._model, TopPop) and not self._model.counts_people:
            return TopPop(positive=True).fit(self.whole, self._seed)  # events are what was asked for
        best = BY_FANS
        if self._validated.validation.by_time and (latest := Validation.of_latest_events(self.data, self._seed)).users:
            gains = latest.gains([fold.plain for fold in latest.folds])
            for model in (TopPop(positive=True, half_life=half_life) for half_life in half_lives(self.data)):
                found = latest.gains(
                    [replace(fold.plain, fallback=model.fit(fold.train, self._seed)) for fold in latest.folds]
                )
                if gain_lower_bound(found, gains, 2) > 0:
                    best, gains = model, found
        return best.fit(self.whole, self._seed)


def fit_base(
    data: Dataset, model: Model | Auto, seed: int, spread: Callable[[float | None], TrainingData] | None = None
) -> Trainer:
    """Select a model and fit it. The result can be finished with several re-rankers."""
    return Trainer(data, model, seed, spread)


def finish(
    base: Trainer, rerank: RuleSettings | None, *, tune: bool | None = None, shuffled: bool = False
) -> FittedModel:
    """Fit the re-ranker, tune, and assemble the fitted model."""
    return base.fitted(rerank, shuffled)


def fit_recipe(
    data: Dataset, recipe: Recipe, spread: Callable[[float | None], TrainingData] | None = None
) -> FittedModel:
    """Run every step of a fit."""
    return finish(fit_base(data, recipe.model, recipe.seed, spread), recipe.rerank, tune=recipe.tune)


def _has_repeats(data: TrainingData) -> bool:
    return data.total(lambda part: len(part.pairs[0].indices)) < len(data)


def _worded(tuned: Tuned) -> str:
    return "no clear gain, so it is not used" if tuned.weights == NONE else f"{tuned.context_gain:+.1%} NDCG@10"
