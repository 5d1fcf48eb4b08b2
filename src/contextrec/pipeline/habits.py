"""Where a pipeline compares the context of a user's own events with that of the request."""

import json
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from contextrec.data.context import Context
from contextrec.data.names import plain_name
from contextrec.kernels.jit import Ints
from contextrec.live.records import LiveEvent
from contextrec.models.repeats import RepeatsScorer
from contextrec.pipeline.fitted import FittedModel
from contextrec.pipeline.pipeline import Pipeline
from contextrec.ranker.blend import SourceBlend


def habit_scorer(pipeline: Pipeline) -> RepeatsScorer | None:
    """Return the pipeline's scorer that counts a user's events by the likeness of their context, if it has one."""
    scorers = [pipeline.scorer]
    if isinstance(pipeline.scorer, SourceBlend):
        weights = pipeline.scorer.weights
        scorers += [source.scorer for source in pipeline.scorer.features.sources if source.name in weights]
    if pipeline.ranker is not None:
        scorers += [source.scorer for source in pipeline.ranker.features.sources]
    return next((scorer for scorer in scorers if isinstance(scorer, RepeatsScorer) and scorer.likeness), None)


class LiveSituations:
    """Finds the context of live events among those of the stored events, which a model knows by number."""

    def __init__(self, context: Context, scorer: RepeatsScorer) -> None:
        self._context = context
        self._scorer = scorer
        self._keys = {place: context.keys[place] for place in scorer.likeness}

    @classmethod
    def of(cls, fitted: FittedModel) -> "LiveSituations | None":
        """Return the finder for a model, or None if no scenario goes by the context of single events."""
        for pipeline in (fitted.pipeline, *fitted.other_pipelines.values()):
            scorer = habit_scorer(pipeline)
            if scorer is not None:
                return cls(fitted.context, scorer)
        return None

    def find(self, events: Sequence[LiveEvent]) -> Ints:
        """Return each event's situation, or -1 where no stored event had the same values."""
        from_time = self._calendar_values(events)
        situations = np.empty(len(events), np.int32)
        for number, event in enumerate(events):
            stated = {plain_name(name): value for name, value in json.loads(event.context).items()}
            values = {}
            for key in self._keys.values():
                by_default = from_time[key.name][number] if key.from_time else None
                values[key.name] = stated.get(plain_name(key.name), by_default)
            codes = self._context.codes(values, notes=[])
            situations[number] = self._situations.get(tuple(codes.get(place, -1) for place in self._keys), -1)
        return situations

    def _calendar_values(self, events: Sequence[LiveEvent]) -> dict[str, list[object]]:
        names = [key.name for key in self._keys.values() if key.from_time]
        if not names:
            return {}
        import polars as pl

        from contextrec.io.times import calendar

        times = pl.Series([event.timestamp for event in events])
        return {name: calendar(times, name, self._context.timezone).to_list() for name in names}

    @cached_property
    def _situations(self) -> dict[tuple[int, ...], int]:
        """One situation for each combination of the keys that are compared."""
        combinations, rows = np.unique(self._scorer.situations[:, list(self._keys)], axis=0, return_index=True)
        return dict(zip(map(tuple, combinations.tolist()), rows.tolist(), strict=True))
