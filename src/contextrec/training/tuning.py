"""Tuning what sits on top of any model: the re-ranker's weights, novelty, repeats and the fallback.

"No change" is always a candidate.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from contextrec.context.base import Reranking, WeightedReranker, Weights
from contextrec.core.notes import Note
from contextrec.core.progress import track
from contextrec.data.dataset import Dataset
from contextrec.data.training_data import TrainingData
from contextrec.kernels.jit import Floats
from contextrec.models.toppop import PopularityScorer
from contextrec.pipeline.novelty import default_amounts
from contextrec.pipeline.pipeline import Pipeline
from contextrec.training.held_out import HeldOut
from contextrec.training.search import coordinate_search, gain_lower_bound
from contextrec.training.validation import Validation

# The shares of NDCG that a harmless step may lose: on average, and with 95% confidence. Several steps are tried
# and the largest that passes is taken, so a wider bound lets one through by luck.
MEAN_LOSS, MOST_LOSS, ERRORS_AT_95 = 0.002, 0.005, 1.96
MOST_HARMFUL_STEPS = 2
WEIGHT_ROUNDS = 2  # passes over the re-ranker's weights, which depend on each other
WEIGHT_STEP_ERRORS = 0.5
MOSTLY_REPEATS = 0.5

InTime = Callable[[], bool]
"""Says whether there is time to measure once more."""


@dataclass(frozen=True)
class TuningPlan:
    """What to tune."""

    reranking: Reranking
    repeats: bool
    list_defaults: bool
    """Novelty and the fallback."""
    shuffled: bool
    """Whether the re-ranker learns from shuffled context."""
    repeats_have_own_pipeline: bool = False

    @classmethod
    def of(cls, held_out: HeldOut, reranking: Reranking, *, tune: bool | None, shuffled: bool) -> "TuningPlan":
        """Return the plan for `tune`, which is as for `contextrec.fit`."""
        # A re-ranker with weights needs the fits on held-out data anyway, so the rest then costs little.
        list_defaults = reranking.has_weights if tune is None else tune
        repeats = list_defaults or held_out.choice is not None
        return cls(reranking, repeats=repeats, list_defaults=list_defaults, shuffled=shuffled)


@dataclass(frozen=True)
class Tuned:
    """What is best for one kind of user, known or new."""

    weights: Weights = field(default_factory=dict)
    """The re-ranker's, which are empty if none gain."""
    context_gain: float = 0.0
    """As a share of the NDCG without context."""
    novelty: float = 0.0
    pipelines: list[Pipeline] = field(default_factory=list)
    """Each fold's pipeline with these values."""


class TunedPipeline(NamedTuple):
    """The result of tuning."""

    pipeline: Pipeline
    notes: list[Note]
    on_folds: list[Pipeline]
    """The same pipeline on each fold of known users, if anything was tuned on those."""


def tune_pipeline(pipeline: Pipeline, whole: TrainingData, held_out: HeldOut, plan: TuningPlan) -> TunedPipeline:
    """Tune a pipeline.

    Args:
        pipeline: The fitted model and re-ranker.
        whole: All the events.
        held_out: The data to tune on.
        plan: What to tune.

    Returns:
        The tuned pipeline.
    """
    notes = []
    if plan.repeats:
        dislikes_fall_back = not held_out.model.predicts
        repeat_weight = 0.0 if plan.repeats_have_own_pipeline else held_out.repeat_weight
        pipeline = replace(pipeline, repeat_weight=repeat_weight, dislikes_fall_back=dislikes_fall_back)
        if held_out.data.repeat_share > MOSTLY_REPEATS:
            text = (
                "{share:.0%} of the events repeat an item. "
                "To list what users already have too, pass {--include-seen:True}."
            )
            notes.append(Note("mostly_repeats", text, share=held_out.data.repeat_share))

    has_weights = plan.reranking.has_weights and pipeline.reranker is not None
    if not has_weights and not plan.list_defaults:
        return TunedPipeline(pipeline, notes, on_folds=[])
    known, new = [_tune_for_users(held_out, plan, new=new) for new in track((False, True), "Weighing context", 2)]

    if has_weights:
        weighted = cast(WeightedReranker, pipeline.reranker).with_weights(known=known.weights, new=new.weights)
        pipeline = replace(pipeline, reranker=weighted if known.weights or new.weights else None)
        notes.append(_context_note(known=_gain_as_text(known), new=_gain_as_text(new)))

    if plan.list_defaults:
        pipeline = _with_list_defaults(pipeline, whole, held_out, known, new)
        notes.append(_novelty_note(pipeline))
    return TunedPipeline(pipeline, notes, known.pipelines)


def restated(notes: Sequence[Note], pipeline: Pipeline) -> list[Note]:
    """Return the notes of tuning as they hold for the final pipeline, in which a ranker may serve known users."""
    ranker_sees_context = pipeline.ranker is not None and bool(pipeline.ranker.features.lifts)
    current = []
    for note in notes:
        if note.code == "novelty_default":
            current.append(_novelty_note(pipeline))
        elif note.code == "context_gain" and ranker_sees_context:
            current.append(_context_note(known="the ranker weighs it", new=note.fields["new"]))
        else:
            current.append(note)
    return current


def _context_note(known: str, new: str) -> Note:
    return Note("context_gain", "Context for known users: {known}. For new users: {new}.", known=known, new=new)


def _novelty_note(pipeline: Pipeline) -> Note:
    text = "Novelty defaults to {known:g} for known users and {new:g} for new ones."
    return Note("novelty_default", text, known=pipeline.novelty.known, new=pipeline.novelty.new)


def _gain_as_text(tuned: Tuned) -> str:
    return f"{tuned.context_gain:+.1%} NDCG@10" if tuned.weights else "no clear gain, so it is not used"


def _with_list_defaults(
    pipeline: Pipeline, whole: TrainingData, held_out: HeldOut, known: Tuned, new: Tuned
) -> Pipeline:
    # A scorer that needs no history would take its default to new users too, on whom that was not tuned.
    known_novelty = known.novelty if pipeline.scorer.needs_history else 0.0
    novelty = replace(pipeline.novelty, known=known_novelty, new=new.novelty)

    fallback = cast(PopularityScorer, held_out.fallback.fit(cast(Dataset, whole), held_out.seed))
    return replace(pipeline, novelty=novelty, fallback=fallback)


def _tune_for_users(held_out: HeldOut, plan: TuningPlan, *, new: bool) -> Tuned:
    """Tune the re-ranker's weights and then novelty, for known or for new users."""
    if new:
        validation = Validation.of_new_users(held_out.data, held_out.seed)
        pipelines = [fold.plain for fold in validation.folds]
    else:
        validation = held_out.known_users.validation
        pipelines = validation.pipelines(held_out.known_users.scorers)
    in_time = partial(held_out.affords, validation)
    if validation.users < 2 or not in_time():
        return Tuned()

    reranked = []
    for fold, pipeline in zip(validation.folds, pipelines, strict=True):
        train = fold.train.with_shuffled_context(held_out.seed) if plan.shuffled else fold.train
        reranked.append(replace(pipeline, reranker=plan.reranking.fit(train)))
    if plan.reranking.has_weights and reranked[0].reranker is not None:
        plain_gains = validation.gains(pipelines)
        weights, gains = _best_weights(validation, reranked, plain_gains, in_time, new=new)
        context_gain = float(gains.mean() / max(plain_gains.mean(), 1e-9) - 1)
        if weights:
            pipelines = _with_weights(reranked, weights)
    else:
        weights, context_gain, pipelines = {}, 0.0, reranked
        gains = validation.gains(pipelines)

    novelty = 0.0
    if plan.list_defaults:
        novelty = harmless_novelty(
            partial(validation.gains, pipelines), gains, in_time, by_popularity=pipelines[0].scorer.is_own_fallback
        )
    pipelines = [replace(each, novelty=replace(each.novelty, known=novelty)) for each in pipelines]
    return Tuned(weights, context_gain, novelty, pipelines)


def _with_weights(pipelines: Sequence[Pipeline], weights: Weights) -> list[Pipeline]:
    weighted = []
    for pipeline in pipelines:
        reranker = cast(WeightedReranker, pipeline.reranker).with_weights(known=weights, new=weights)
        weighted.append(replace(pipeline, reranker=reranker))
    return weighted


def _best_weights(
    validation: Validation, pipelines: Sequence[Pipeline], plain_gains: Floats, in_time: InTime, *, new: bool
) -> tuple[Weights, Floats]:
    """The re-ranker's best weights and their gains; or no weights, if they do not clearly beat `plain_gains`."""
    reranker = cast(WeightedReranker, pipelines[0].reranker)
    space = reranker.weight_space(new=new)
    measured: dict[tuple[float, ...], Floats] = {}

    def measure(weights: Weights) -> Floats | None:
        key = tuple(weights.values())
        if key not in measured and in_time():
            has_effect = reranker.with_weights(known=weights, new=weights).applies(new=new)
            measured[key] = validation.gains(_with_weights(pipelines, weights)) if has_effect else plain_gains
        return measured.get(key)

    weights = space.start
    for _ in range(WEIGHT_ROUNDS):
        weights, gains = coordinate_search(weights, space.grid, measure, errors=WEIGHT_STEP_ERRORS)
    if gains is None or gain_lower_bound(gains, plain_gains, space.errors) <= 0:
        return {}, plain_gains
    return weights, gains


def harmless_novelty(
    measure: Callable[[float], Floats], base: Floats, in_time: InTime = lambda: True, *, by_popularity: bool = False
) -> float:
    """Return the most novelty that loses next to nothing against the gains of `base`, which may be 0."""
    if base.mean() <= 0:
        return 0.0
    chosen, harmful_steps = 0.0, 0
    for step in default_amounts(by_popularity=by_popularity):
        if harmful_steps == MOST_HARMFUL_STEPS or not in_time():
            break
        gains = measure(step)
        if np.array_equal(gains, base):
            continue  # the data says nothing of a step that changes no hit
        mean_loss = -gain_lower_bound(gains, base, errors=0)
        most_loss = -gain_lower_bound(gains, base, errors=ERRORS_AT_95)
        if mean_loss <= MEAN_LOSS * base.mean() and most_loss < MOST_LOSS * base.mean():
            chosen = step
        else:
            harmful_steps += 1
    return chosen
