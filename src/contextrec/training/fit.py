"""The steps of a fit: select a model, fit it, fit the re-ranker, tune the pipeline, and assemble the result.

`fit_base` runs the steps that do not depend on the re-ranker and `finish` runs the others, so that an evaluation can
compare re-rankers on one fit of the model.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any, cast

from contextrec.context.base import NoReranking, Reranker, Reranking
from contextrec.context.basket_rules import mine_basket_rules
from contextrec.context.rules import Rules
from contextrec.core.errors import DataError
from contextrec.core.notes import Note
from contextrec.core.scenarios import SCENARIOS, ScenarioName
from contextrec.data.dataset import Dataset, LiveSources
from contextrec.data.training_data import TrainingData
from contextrec.kernels.blas import blas_threads
from contextrec.models.base import Model, Scorer
from contextrec.models.toppop import BY_FANS, PopularityScorer
from contextrec.models.trending import Trending
from contextrec.pipeline.fitted import FittedModel
from contextrec.pipeline.new_items import NewItems
from contextrec.pipeline.novelty import Novelty
from contextrec.pipeline.pipeline import Pipeline
from contextrec.pipeline.placement.stage import with_text_indexes
from contextrec.training.auto import Auto, Choice, choose, for_other_scenarios
from contextrec.training.budget import check_memory
from contextrec.training.cross_domain import choose_with_domains
from contextrec.training.held_out import HeldOut
from contextrec.training.options import Recipe, RerankOption, reranking_of
from contextrec.training.scenario_fit import ScenarioFit, Workbench, of_named_model, trending_pipeline
from contextrec.training.scenarios import check_supported, supports
from contextrec.training.source_fits import SourceFits
from contextrec.training.tuning import TunedPipeline, TuningPlan, restated, tune_pipeline

Distribute = Callable[[float | None], TrainingData]
"""Gives all the events on a cluster, with this half-life for their histories."""

# What chooses and tunes a model, by the model's `selector`.
SELECTORS: dict[str, Callable[[Dataset, Any, int], Choice]] = {"auto": choose, "cross-domain": choose_with_domains}


@dataclass(frozen=True)
class BaseFit:
    """A fitted model before any re-ranking or tuning."""

    model: Model
    pipeline: Pipeline
    whole: TrainingData
    """All the events."""
    held_out: HeldOut
    """What later steps tune on. On a cluster it is drawn from a sample of the events."""
    scenarios: tuple[ScenarioName, ...]
    sources: SourceFits
    """The models that were fitted on all the events."""
    bench: Workbench | None
    """What the rankers are trained with, if the model was left to `auto`."""


@dataclass(frozen=True)
class RerankerFit:
    """A fitted re-ranker, whose weights are not yet tuned."""

    reranker: Reranker | None
    rules: Rules
    """The rules that the model lists."""
    fallback: PopularityScorer
    notes: Sequence[Note]


def fit_recipe(data: Dataset, recipe: Recipe, spread: Distribute | None = None) -> FittedModel:
    """Run every step of a fit. `spread` is as for `fit_base`."""
    base = fit_base(data, recipe.model, recipe.seed, spread, scenarios=recipe.scenarios)
    return finish(base, recipe.rerank, tune=recipe.tune, borrows_rules=recipe.borrows_rules, consumes_base=True)


def fit_base(
    data: Dataset,
    model: Model | Auto,
    seed: int,
    spread: Distribute | None = None,
    *,
    scenarios: Sequence[ScenarioName] | None = None,
) -> BaseFit:
    """Select a model and fit it.

    Args:
        data: The events. With `spread`, a sample of them to tune on.
        model: The model, or the settings by which to choose one.
        seed: The seed of every random choice.
        spread: On a cluster, what gives all the events.
        scenarios: Those to fit. By default they are all that the model is meant for and the data supports.

    Returns:
        The fit, which can be finished with several re-rankers.

    Raises:
        ContextRecError: There are no events, they lack what a scenario needs, or the model would not fit in memory.
    """
    if not len(data):
        raise DataError("There are no events to fit on.", code="no_events")
    if scenarios is None:
        scenarios = [name for name in SCENARIOS if name in model.scenarios and supports(data, name)]
    check_supported(data, scenarios)
    auto = model if isinstance(model, Auto) else None
    with _same_on_any_threads(has_rankers=auto is not None):
        held_out = select(data, model, seed, for_home="home" in scenarios)
        return fit_model(held_out, spread, tuple(scenarios), auto)


def finish(
    base: BaseFit,
    rerank: RerankOption,
    *,
    tune: bool | None = None,
    shuffled: bool = False,
    borrows_rules: bool = False,
    consumes_base: bool = False,
) -> FittedModel:
    """Fit the re-ranker, tune the pipeline, and assemble the fitted model.

    Args:
        base: The result of `fit_base`.
        rerank: The re-ranker, by name or as an object.
        tune: Whether to tune the defaults of a list, as for `contextrec.fit`.
        shuffled: Let the re-ranker learn from context that was dealt out at random, as a control.
        borrows_rules: See `Recipe`. The rankers then learn nothing of this data's context.
        consumes_base: Allow its held-out data to be freed on the way. It cannot be finished again then.

    Returns:
        The fitted model.
    """
    reranking = reranking_of(rerank)
    reranker_fit = fit_reranker(base, reranking, shuffled=shuffled)
    pipeline = replace(base.pipeline, reranker=reranker_fit.reranker, fallback=reranker_fit.fallback)

    plan = TuningPlan.of(base.held_out, reranking, tune=tune, shuffled=shuffled)
    plan = replace(plan, repeats_have_own_pipeline=base.bench is not None)
    tuned = tune_pipeline(pipeline, base.whole, base.held_out, plan)

    if borrows_rules:
        plan = replace(plan, reranking=NoReranking())
    with _same_on_any_threads(has_rankers=base.bench is not None):
        pipelines, scenario_notes = fit_scenarios(base, tuned, plan, consumes_base=consumes_base)
    home_notes = restated(tuned.notes, pipelines["home"]) if "home" in base.scenarios or base.bench is None else []
    return assemble(base, pipelines, reranker_fit.rules, notes=[*home_notes, *scenario_notes, *reranker_fit.notes])


def select(data: Dataset, model: Model | Auto, seed: int, *, for_home: bool = True) -> HeldOut:
    """Choose the model on held-out data if it names a selector, and else take it as it is."""
    if model.selector is None:
        return HeldOut(data, model, seed)
    if isinstance(model, Auto) and not for_home:
        choice = for_other_scenarios(data, model, seed)
    else:
        choice = SELECTORS[model.selector](data, model, seed)
    if choice.half_life:
        data = replace(data, half_life=choice.half_life)
    return HeldOut(data, choice.model, seed, choice)


def fit_model(
    held_out: HeldOut, spread: Distribute | None, scenarios: tuple[ScenarioName, ...], auto: Auto | None
) -> BaseFit:
    """Fit the selected model on all the events, and put it in a pipeline with nothing tuned."""
    data, model, seed = held_out.data, held_out.model, held_out.seed
    check_memory(model, data)
    whole = spread(data.half_life) if spread else data
    sources = SourceFits(data, whole, seed)
    if auto is not None and "home" not in scenarios:  # the model is then just one of the sources
        scorer = sources.fit(model)
    else:
        scorer = model.fit(cast(Dataset, whole), seed)  # only a model that `distributes` is given a cluster's data
    if spread and held_out.choice:
        model, scorer = model.rescaled(scorer, held_out.scale_ratio)
    pipeline = Pipeline(
        scorer=scorer,
        fallback=_fallback(scorer, BY_FANS, whole, seed),
        new_items=NewItems.of(whole),
        novelty=Novelty.of(whole),
        disliked=whole.feedback.disliked,
    )
    if auto is not None or isinstance(model, Trending):  # a user's own model need not be hashable
        sources.scorers[held_out.model] = scorer
    bench = None if auto is None else Workbench(held_out, sources, auto)
    return BaseFit(model, pipeline, whole, held_out, scenarios, sources, bench)


def fit_reranker(base: BaseFit, reranking: Reranking, *, shuffled: bool) -> RerankerFit:
    """Fit the re-ranker, with its rules and the fallback that it asks for."""
    seed = base.held_out.seed
    data = base.held_out.data.with_shuffled_context(seed) if shuffled else base.whole
    reranker = reranking.fit(data)
    rules = reranking.listed_rules(data, reranker)
    fallback = base.pipeline.fallback
    if reranking.fallback is not None:
        fallback = _fallback(base.pipeline.scorer, reranking.fallback, data, seed)
    return RerankerFit(reranker, rules, fallback, reranking.notes(data, rules))


def fit_scenarios(
    base: BaseFit, tuned: TunedPipeline, plan: TuningPlan, *, consumes_base: bool
) -> tuple[dict[str, Pipeline], list[Note]]:
    """Build each scenario's pipeline from the tuned one. Return them by name, with notes on what was chosen."""
    home, notes = tuned.pipeline, list[Note]()
    if base.bench is None:
        pipelines = of_named_model(home, base.held_out.data, base.scenarios)
    else:
        choice = base.held_out.known_users
        on_folds = tuned.on_folds or choice.validation.pipelines(choice.scorers)
        fit = ScenarioFit(
            bench=base.bench,
            home=home,
            home_on_folds=on_folds,
            reranking=plan.reranking,
            shuffled=plan.shuffled,
            tunes_novelty=plan.list_defaults,
            frees_home_folds=consumes_base and base.bench.is_large,
        )
        pipelines, notes = fit.pipelines(base.scenarios)
    if "trending" in base.scenarios:
        model = base.model if isinstance(base.model, Trending) else Trending()
        pipelines["trending"] = trending_pipeline(home, model, base.sources, plan.reranking)
    return {"home": home} | pipelines, notes


def assemble(base: BaseFit, pipelines: Mapping[str, Pipeline], rules: Rules, notes: Sequence[Note]) -> FittedModel:
    """Put the pipelines together with all that they need from the data to answer requests."""
    whole, choice = base.whole, base.held_out.choice
    selection_notes = choice.notes if choice else ()
    pipeline = pipelines["home"]
    others = {name: other for name, other in pipelines.items() if name != "home"}
    # Events that are stored in order need no sorting for each request. Only these scenarios ask for them so.
    in_order = isinstance(whole, Dataset) and (pipeline.ranker is not None or bool(others.keys() - {"trending"}))
    fitted = FittedModel(
        model=base.model,
        pipeline=pipeline,
        rules=rules,
        users=whole.users,
        histories=whole.histories,
        events=cast(Dataset, whole).ordered if in_order else whole.log,
        catalogue=whole.catalogue,
        context=whole.context,
        feedback=whole.feedback,
        notes=[*pipeline.scorer.notes(), *selection_notes, *notes],
        live=base.held_out.data.live or LiveSources(),
        scenarios=base.scenarios,
        other_pipelines=others,
        basket_rules=mine_basket_rules(base.held_out.data) if "cart" in base.scenarios else None,
        guests=whole.guests,
    )
    return with_text_indexes(fitted)


def _same_on_any_threads(*, has_rankers: bool) -> AbstractContextManager[None]:
    """BLAS rounds differently on more threads, and trees would turn a change of the last bit into other lists."""
    return blas_threads(1) if has_rankers else nullcontext()


def _fallback(scorer: Scorer, otherwise: Model, data: TrainingData, seed: int) -> PopularityScorer:
    """The scorer itself if it can be its own fallback, and else a fit of the other model."""
    fallback = scorer if scorer.is_own_fallback else otherwise.fit(cast(Dataset, data), seed)
    return cast(PopularityScorer, fallback)
