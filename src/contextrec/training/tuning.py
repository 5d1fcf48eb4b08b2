"""The weights that sit on top of any model: context, novelty and new items. "No change" is always a candidate."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from contextrec.context.boost import Boost, BoostWeights, ContextBoost, ItemLifts
from contextrec.context.rules import mine
from contextrec.data.training_data import TrainingData
from contextrec.kernels.jit import Floats
from contextrec.models.base import Scorer
from contextrec.models.blend import Blend, SumScorer, TiltedScorer
from contextrec.pipeline.pipeline import Pipeline
from contextrec.training.search import coordinate_search, gain_lower_bound, rounded
from contextrec.training.validation import Validation, typical_top

NONE = BoostWeights()
# The best of many settings gets tested, so a gain needs more proof where the counts show no dependence at all.
CONTEXT_ERRORS, DOUBTFUL_ERRORS, DEPENDENT = 2.0, 3.5, 3.0
NOVELTIES = (0.1, 0.2, 0.25, 0.3, 0.35, 0.4, 0.5)
HABIT_SHARES = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0)
NEW_ITEM_WEIGHTS = (0.25, 0.5, 1.0)
MEAN_LOSS, MOST_LOSS = 0.002, 0.01
GRID = {
    "items": (0.0, 0.03, 0.1, 0.2, 0.35, 0.5, 0.75, 1.0, 1.5, 2.5),
    "rules": (0.0, 0.1, 0.25, 0.5, 1.0, 1.5, 2.5, 4.0),
    "shrinkage": (1.0, 2.0, 4.0, 15.0, 50.0, 200.0),
}


class Tuned(NamedTuple):
    weights: BoostWeights = NONE
    novelty: float = 0.0
    context_gain: float = 0.0
    """As a share of the NDCG without context."""
    pipelines: Sequence[Pipeline] = ()
    """Each fold's ranker with these weights."""


def fit_boost(data: TrainingData, settings: ContextBoost) -> Boost:
    return Boost(mine(data, settings, people=True), ItemLifts.of(data), data.catalogue.features, NONE, NONE)


def tune(
    validation: Validation, pipelines: list[Pipeline], boosts: list[Boost], new: bool, in_time: Callable[[], bool]
) -> Tuned:
    """`boosts` holds an unweighted boost for each fold, or nothing if the data has no context."""
    if validation.users < 2 or not in_time():
        return Tuned()
    plain = gains = validation.gains(pipelines)

    def boosted(weights: BoostWeights) -> list[Pipeline]:
        weighted = (replace(boost, known=weights, new=weights) for boost in boosts)
        return [replace(pipeline, reranker=boost) for pipeline, boost in zip(pipelines, weighted, strict=True)]

    weights = NONE
    if boosts:
        tried: dict[BoostWeights, Floats] = {}

        def measure(point: dict[str, float]) -> Floats | None:
            if (weights := BoostWeights(**point)) not in tried and in_time():
                tried[weights] = validation.gains(boosted(weights)) if weights.items or weights.rules else plain
            return tried.get(weights)

        grid = {name: ladder for name, ladder in GRID.items() if name != "rules" or len(boosts[0].rules)}
        start = BoostWeights(0.5, 1.0, 2.0) if new else BoostWeights(0.1, 0.1, 4.0)
        point = start._replace(rules=start.rules * ("rules" in grid))._asdict()
        for _ in range(2):
            point, found = coordinate_search(point, dict(grid), measure, errors=0.5)
        errors = CONTEXT_ERRORS if boosts[0].lifts.dependence() > DEPENDENT else DOUBTFUL_ERRORS
        if found is not None and gain_lower_bound(found, plain, errors) > 0:
            weights, gains = BoostWeights(**point), found
            pipelines = boosted(weights)
    novelty = furthest(NOVELTIES, lambda amount: validation.gains(pipelines, amount), gains, in_time) or 0.0
    pipelines = [
        replace(pipeline, novelty=replace(pipeline.novelty, known=novelty, new=novelty)) for pipeline in pipelines
    ]
    return Tuned(weights, novelty, float(gains.mean() / max(plain.mean(), 1e-9) - 1), pipelines)


def furthest(
    steps: Sequence[float], measure: Callable[[float], Floats], base: Floats, in_time: Callable[[], bool]
) -> float | None:
    """The last step that costs next to nothing on average and, with 95% confidence, under 1% of the NDCG."""
    chosen, misses = None, 0
    for step in steps if base.mean() > 0 else ():
        if misses == 2 or not in_time():
            break
        if np.array_equal(gains := measure(step), base):
            continue  # the data says nothing of a step that changes no hit
        if (
            gain_lower_bound(gains, base, 0) >= -MEAN_LOSS * base.mean()
            and gain_lower_bound(gains, base, 1.96) > -MOST_LOSS * base.mean()
        ):
            chosen = step
        else:
            misses += 1
    return chosen


def new_item_weight(validation: Validation, pipelines: Sequence[Pipeline], in_time: Callable[[], bool]) -> float | None:
    def measure(weight: float) -> Floats:
        return validation.gains(
            [replace(pipeline, new_items=replace(pipeline.new_items, weight=weight)) for pipeline in pipelines]
        )

    return furthest(NEW_ITEM_WEIGHTS, measure, validation.gains(pipelines), in_time) if pipelines else None


def tune_repeat_weight(validation: Validation, pipelines: Sequence[Pipeline]) -> float:
    """`validation` must let items repeat."""
    unit = typical_top(pipelines[0].scorer, validation) / float(
        np.mean(validation.folds[0].train.histories.strengths.values ** 2)
    )

    def measure(point: dict[str, float]) -> Floats:
        return validation.gains(
            [replace(pipeline, repeat_weight=rounded(unit * point["share"])) for pipeline in pipelines]
        )

    point, gains = coordinate_search({"share": 1.0}, {"share": HABIT_SHARES}, measure)
    return (
        rounded(unit * point["share"])
        if gains is not None and gain_lower_bound(gains, validation.gains(pipelines), 0) > 0
        else 0.0
    )


def rescaled(model: Blend, scorer: Scorer, validation: Validation, seed: int) -> tuple[Blend, Scorer]:
    """Weights that were tuned on a sample, for parts that were fitted on everything and so changed their scale."""
    if isinstance(scorer, TiltedScorer):  # its factors have no scale
        model, personal = rescaled(model, scorer.scorer, validation, seed)
        return model, replace(scorer, scorer=personal)
    assert isinstance(scorer, SumScorer)
    parts = []
    for (part, weight), fitted in zip(model.parts, scorer.parts, strict=True):
        on_sample = part.fit(validation.folds[0].train, seed)
        ratio = typical_top(on_sample, validation) / typical_top(fitted, validation)
        parts.append((part, rounded(weight * ratio)))
    return replace(model, parts=tuple(parts)), SumScorer(scorer.parts, [weight for _, weight in parts])
