"""The last step of a fit: a pipeline for each scenario."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple, cast

from contextrec.context.base import Reranker, Reranking, WeightedReranker
from contextrec.core.notes import Note, counted
from contextrec.core.progress import track
from contextrec.core.scenarios import ScenarioName
from contextrec.data.dataset import Dataset
from contextrec.kernels.jit import Floats
from contextrec.kernels.threads import parallel_imap
from contextrec.models.toppop import PopularityScorer
from contextrec.models.trending import Trending
from contextrec.pipeline.fitted import WITH_REPEATS
from contextrec.pipeline.pipeline import Pipeline
from contextrec.ranker.blend import SourceBlend
from contextrec.ranker.features import FeatureSet
from contextrec.ranker.forest import Forest
from contextrec.ranker.ranker import Ranker
from contextrec.training.auto import Auto
from contextrec.training.examples import Examples
from contextrec.training.held_out import HeldOut
from contextrec.training.ranking import WIN_ERRORS, FoldFeatures, Judge, is_enough_for_trees
from contextrec.training.scenarios import CART, HOME, NEXT, REPEATS, Task, seen_rule, users_move_on, users_return
from contextrec.training.search import gain_lower_bound
from contextrec.training.source_fits import ContextFits, SourceFits
from contextrec.training.sources import SourceConditions, SourcePlan, with_neighbors_in_memory
from contextrec.training.validation import Fold

# Rough costs on two cores, for a time budget: of a task's sources, and of its trees up to their limit of cases.
SOURCE_SECONDS_PER_EVENT, TREE_SECONDS_PER_EVENT, MOST_TREE_SECONDS = 5e-6, 1e-4, 10.0
MOST_KEPT_EVENTS = 2_000_000
USERS_A_PERCENT, AMPLE_GAIN = 25_000, 0.1  # of the NDCG that a ranker on `home` must add
TIMELESS_GAIN = 0.04  # that one is seldom sure to add on large data with no times


@dataclass(frozen=True)
class Workbench:
    """The fits that all scenarios share, and that an evaluation's set-ups with the same model share too."""

    held_out: HeldOut
    final: SourceFits
    """Those on all the events."""
    settings: Auto
    _folds: dict[Task, list[tuple[Fold, SourceFits]]] = field(default_factory=dict)

    @property
    def is_large(self) -> bool:
        """Whether folds take too much memory to be kept for longer than they are needed."""
        return len(self.held_out.data) > MOST_KEPT_EVENTS

    def folds(self, task: Task) -> list[tuple[Fold, SourceFits]]:
        """Return a task's folds, each with the fits on its training events."""
        if task not in self._folds:
            folds = [fold for fold in task.folds(self.held_out) if len(fold.cases)]
            fits = [SourceFits(fold.train, fold.train, self.held_out.seed) for fold in folds]
            if task is HOME:  # choosing the model has fitted these already
                choice = self.held_out.known_users
                for fold_fits, scorer in zip(fits, choice.scorers, strict=True):
                    fold_fits.scorers[choice.model] = scorer
            self._folds[task] = list(zip(folds, fits, strict=True))
        return self._folds[task]

    def release(self, task: Task) -> None:
        """Free a task's folds and their fits if the data is large. Another set-up then makes them again."""
        if self.is_large:
            self._folds.pop(task, None)


class Learned(NamedTuple):
    """What the held-out cases of one task showed."""

    weights: dict[str, float]
    """Of the sources in the plain blend."""
    context_powers: dict[str, float]
    """Of the re-ranker's terms, on the plain blend."""
    forest: Forest | None = None
    """The trees, if they won."""
    novelty: float | None = None
    note: Note | None = None


class _Prepared(NamedTuple):
    """A task whose plain lists are tuned, with what its trees are grown on."""

    task: Task
    judge: Judge
    plain: Learned
    plain_scores: Floats | None
    """Of the judge's candidates. None for `home`, whose plain lists are not made from those."""
    plain_gains: Floats
    examples: Examples | None


@dataclass(frozen=True)
class ScenarioFit:
    """Builds the pipelines of a model that `auto` chose.

    Attributes:
        bench: The shared fits.
        home: The tuned pipeline of the chosen model, from which the others take context, fallback and novelty.
        home_on_folds: The same on each fold of `home`, which its ranker must beat.
        reranking: Only one with weights lets the rankers see context.
        shuffled: Whether the context is dealt out at random, as a control.
        tunes_novelty: Otherwise every default stays as in `home`.
        frees_home_folds: Whether to learn from the folds of `home` first, and then free them for good.
    """

    bench: Workbench
    home: Pipeline
    home_on_folds: list[Pipeline]
    reranking: Reranking
    shuffled: bool
    tunes_novelty: bool
    frees_home_folds: bool

    def pipelines(self, scenarios: Sequence[ScenarioName]) -> tuple[dict[str, Pipeline], list[Note]]:
        """Return the pipelines by the names of `FittedModel.other_pipelines` and `home`, with notes on each."""
        data = self._data
        tasks: dict[str, Task] = {name: task for name, task in (("next", NEXT), ("cart", CART)) if name in scenarios}
        if "again" in scenarios or ("home" in scenarios and users_return(data)):
            tasks[WITH_REPEATS] = REPEATS
        if "home" in scenarios:
            tasks["home"] = HOME

        results = self._learn_all(list(tasks.values()))
        pipelines = {}
        for (name, task), learned in track(zip(tasks.items(), results, strict=True), "Fitting sources", len(tasks)):
            pipelines[name] = self._pipeline(task, learned)
        if "again" in scenarios:
            pipelines["again"] = _again(pipelines[WITH_REPEATS], data)
        if "home" in scenarios and pipelines["home"].ranker is not None:
            # That ranker has no seen item among its candidates, so `include_seen` would show none.
            pipelines.setdefault(WITH_REPEATS, self.home)
        return pipelines, [learned.note for learned in results if learned.note]

    @property
    def _data(self) -> Dataset:
        return self.bench.held_out.data

    def _hides_seen(self, task: Task) -> bool:
        return task is HOME or not users_return(self._data)

    def _affords(self) -> bool:
        clock = self.bench.held_out.known_users.clock
        if clock is None or not clock.strict:
            return True
        events = len(self._data)
        tree_seconds = min(TREE_SECONDS_PER_EVENT * events, MOST_TREE_SECONDS)
        return clock.affords(SOURCE_SECONDS_PER_EVENT * events + tree_seconds)

    def _plans(self, task: Task) -> list[SourcePlan]:
        held_out = self.bench.held_out
        conditions = SourceConditions(
            data=self._data,
            hides_seen=self._hides_seen(task),
            uses_context=self.reranking.has_weights,
            memory=self.bench.settings.memory_of_one_model(),
            chosen=held_out.model,
        )
        return [with_neighbors_in_memory(plan, conditions) for plan in task.sources(conditions)]

    def _features(self, task: Task, plans: Sequence[SourcePlan], context: ContextFits) -> FeatureSet:
        features = context.fits.feature_set(
            plans, context, hides_seen=self._hides_seen(task), sequential=task.sequential
        )
        features = replace(features, skips_latest=task is NEXT and users_move_on(self._data))
        # On a cluster the trees grow on a sample, whose scores have another size than those that they will be given.
        return replace(features, raw_scores=self.bench.final.whole is self._data)

    def _learn_all(self, tasks: Sequence[Task]) -> list[Learned]:
        """Prepare each task on all threads. Trees then grow on one thread each, beside the last fit of the sources."""
        in_turn = sorted(tasks, key=lambda task: task is not HOME) if self.frees_home_folds else tasks
        prepared, learned = [], {}
        for task in track(in_turn, "Retrieving candidates", len(tasks)):
            untuned = self._if_unlearnable(task)
            if untuned is None:
                prepared.append(self._prepare(task))
            else:
                learned[task] = untuned
            self.bench.release(task)
            if task is HOME and self.frees_home_folds:
                self.bench.held_out.release()
                self.home_on_folds.clear()

        jobs: list[Callable[[], Learned | None]] = [partial(self._learn, each) for each in prepared]
        jobs.append(partial(self._fit_final_sources, [each.task for each in prepared if each.examples is not None]))
        *results, _ = track(parallel_imap(lambda job: job(), jobs), "Training rankers", len(jobs))
        learned |= {each.task: cast(Learned, result) for each, result in zip(prepared, results, strict=True)}
        return [learned[task] for task in tasks]

    def _if_unlearnable(self, task: Task) -> Learned | None:
        """The task's untuned lists if there is no time or data to learn better ones, and else None."""
        if task is HOME:  # its plain lists are tuned already
            return None if self._grows_trees(task) and self._affords() else self._untuned(task)
        if not self._affords():
            return self._untuned(task)._replace(note=_untuned_note(task, lacking="time"))
        if not self.bench.folds(task):
            return self._untuned(task)._replace(note=_untuned_note(task, lacking="data"))
        return None

    def _grows_trees(self, task: Task) -> bool:
        cannot_pay = self._data.time is None and self._least_gain(task) >= TIMELESS_GAIN
        if not self.bench.settings.ranker or cannot_pay:
            return False
        return is_enough_for_trees([fold for fold, _ in self.bench.folds(task)])

    def _least_gain(self, task: Task) -> float:
        """The share of NDCG that pays for a ranker. It slows each list, and home lists are made for all users."""
        if task is not HOME:
            return 0.0
        percent = len(self.bench.final.whole.users) // USERS_A_PERCENT
        return min(percent / 100, AMPLE_GAIN)

    def _untuned(self, task: Task) -> Learned:
        return Learned({plan.name: plan.weight for plan in self._plans(task)}, context_powers={})

    def _fit_final_sources(self, tasks: Sequence[Task]) -> None:
        for task in tasks:
            self._features(task, self._plans(task), self._final_context)

    def _prepare(self, task: Task) -> _Prepared:
        plans, folds, grows_trees = self._plans(task), self.bench.folds(task), self._grows_trees(task)
        with_features = [
            FoldFeatures(fold, self._features(task, plans, ContextFits(fits, self.reranking, self.shuffled)))
            for fold, fits in folds
        ]
        judge = Judge(with_features, self.bench.held_out.seed, grows_trees=grows_trees)
        if task is HOME:
            plain, plain_scores, plain_gains = self._untuned(task), None, self._home_gains(judge)
        else:
            weights = judge.blend_weights(plans)
            plain_scores = judge.examples.blend(weights)
            plain = Learned(weights, judge.context_powers(plain_scores))
            plain_scores *= judge.examples.context_factors(plain.context_powers)
            plain_gains = judge.examples.gains(plain_scores)

        examples = judge.training_examples() if grows_trees else None
        judge.drop_folds()
        return _Prepared(task, judge, plain, plain_scores, plain_gains, examples)

    def _learn(self, prepared: _Prepared) -> Learned:
        task, judge, plain, plain_scores, plain_gains, examples = prepared
        trees = None if examples is None else judge.trees(examples, task.growth_on(len(examples.user)), plain_gains)
        forest, scores = None, plain_scores
        least_gain = self._least_gain(task) * plain_gains.mean()
        if trees and gain_lower_bound(trees.gains, plain_gains, WIN_ERRORS) > least_gain:
            forest, scores = trees.forest, trees.scores
        novelty = judge.novelty(scores) if self.tunes_novelty and scores is not None else None
        note = _note(task, plain_gains, trees.gains if trees else None, wins=forest is not None)
        if novelty is not None and task is not HOME:  # whose default has a note of its own
            note = note.within("{note} Novelty defaults to {novelty:g}.", novelty=novelty)
        return plain._replace(forest=forest, novelty=novelty, note=note)

    def _home_gains(self, judge: Judge) -> Floats:
        """The gains of the chosen model with its tuned context, on the judge's cases."""
        all_folds = [fold for fold, _ in self.bench.folds(HOME)]
        by_training_data = {
            id(fold.train): pipeline for fold, pipeline in zip(all_folds, self.home_on_folds, strict=True)
        }
        pipelines = [by_training_data[id(fold.train)] for fold in judge.validation.folds]
        if not self.reranking.has_weights:  # the trees are judged without the filter too
            pipelines = [replace(pipeline, reranker=None) for pipeline in pipelines]
        return judge.validation.gains(pipelines, novelty=0)

    @cached_property
    def _final_context(self) -> ContextFits:
        return ContextFits(self.bench.final, self.reranking, self.shuffled)

    def _reranker(self, powers: dict[str, float]) -> Reranker | None:
        """That of `home`, with its weights for known users replaced: they were tuned on other scores."""
        reranker = self.home.reranker
        if not self.reranking.has_weights:
            return reranker
        if reranker is None and any(powers.values()):  # context gained nothing in `home`, but does here
            reranker = self._final_context.reranker
        return None if reranker is None else cast(WeightedReranker, reranker).with_terms(powers)

    def _pipeline(self, task: Task, learned: Learned) -> Pipeline:
        pipeline = self.home
        if task is HOME and learned.forest is None:
            return pipeline
        weights = {name: weight for name, weight in learned.weights.items() if weight}
        plans = [plan for plan in self._plans(task) if learned.forest or plan.name in weights]
        features = self._features(task, plans, self._final_context)
        if task is not HOME:
            pipeline = replace(
                pipeline,
                scorer=SourceBlend(features, weights),
                reranker=self._reranker(learned.context_powers),
                new_items=pipeline.new_items.left_to_the_scorer(),
                novelty=replace(pipeline.novelty, known=0.0),
                seen="hidden" if self._hides_seen(task) else "shown",
            )
        if learned.novelty is not None:
            pipeline = replace(pipeline, novelty=replace(pipeline.novelty, known=learned.novelty))
        return replace(pipeline, ranker=Ranker(features, learned.forest) if learned.forest else None)


def of_named_model(home: Pipeline, data: Dataset, scenarios: Sequence[ScenarioName]) -> dict[str, Pipeline]:
    """Return the pipelines of a model that was named: its own scores, under each scenario's rule for seen items."""
    pipelines: dict[str, Pipeline] = {}
    for name in scenarios:
        if name == "again":
            pipelines[name] = _again(home, data)
        elif name in ("next", "cart"):
            pipelines[name] = replace(home, seen=seen_rule(data, name))
    return pipelines


def trending_pipeline(home: Pipeline, model: Trending, fits: SourceFits, reranking: Reranking) -> Pipeline:
    """Return the pipeline of what is rising. It uses no history, so context counts for everyone as for a new user."""
    scorer, reranker = fits.fit(model), home.reranker
    if reranker is not None and reranking.has_weights:
        reranker = cast(WeightedReranker, reranker).as_for_new_users()
    return Pipeline(
        scorer=scorer,
        fallback=cast(PopularityScorer, scorer),
        new_items=home.new_items.left_to_the_scorer(),
        novelty=replace(home.novelty, known=0.0, new=0.0),
        disliked=home.disliked,
        reranker=reranker,
    )


def _again(with_repeats: Pipeline, data: Dataset) -> Pipeline:
    """A reorder is no place for novelty."""
    return replace(with_repeats, seen=seen_rule(data, "again"), novelty=replace(with_repeats.novelty, known=0.0))


def _note(task: Task, plain_gains: Floats, ranked_gains: Floats | None, *, wins: bool) -> Note:
    fields: dict[str, object] = {
        "task": task.label.capitalize(),
        "rival": "the chosen model alone" if task is HOME else "a plain blend",
        "plain": float(plain_gains.mean()),
        "users": counted(len(plain_gains), "held-out user"),
    }
    if ranked_gains is None:
        return Note("scenario_blend", "{task}: {rival}, with NDCG@10 {plain:.3f} on {users}.", **fields)
    fields["ranked"] = float(ranked_gains.mean())
    if wins:
        text = "{task}: a ranker, with NDCG@10 {ranked:.3f} against {plain:.3f} for {rival}, on {users}."
        return Note("scenario_ranker", text, **fields)
    text = "{task}: {rival}, as a ranker does not clearly win: NDCG@10 {ranked:.3f} against {plain:.3f} on {users}."
    return Note("scenario_blend", text, **fields)


def _untuned_note(task: Task, lacking: str) -> Note:
    text = "{task}: a plain blend, untuned: there is too little {lacking} to tune it."
    return Note("scenario_blend", text, task=task.label.capitalize(), lacking=lacking)
