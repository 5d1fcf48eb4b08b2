"""Stage 7: a reason for each listed item, as a sentence and as data."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from contextrec.context.base import Reranker
from contextrec.core.caching import cached_method
from contextrec.data.context import Situation
from contextrec.data.query import Batch
from contextrec.kernels.jit import Flags
from contextrec.models.repeats import RepeatsScorer
from contextrec.pipeline.fitted import FittedModel
from contextrec.pipeline.page import Lists
from contextrec.pipeline.pipeline import Pipeline
from contextrec.pipeline.reasons import wording
from contextrec.pipeline.reasons.causes import CauseFinder, QueryCauses
from contextrec.pipeline.reasons.evidence import Cause, ContextCause, as_evidence
from contextrec.pipeline.reasons.recounts import OwnEvents
from contextrec.ranker.blend import SourceBlend

NOTABLE_NOVELTY = 0.5
LEAST_ATTRIBUTION = 0.02  # in log odds: context that raised an item by under 2% is no reason for it


class _Context(NamedTuple):
    """The context's part of a reason."""

    cause: ContextCause | None = None
    phrase: str = ""


_NO_CONTEXT = _Context()


class Explainer:
    """Gives the reasons for the lists of one of a model's pipelines."""

    def __init__(self, fitted: FittedModel, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._catalogue = fitted.catalogue
        self._context = fitted.context
        self._rated = fitted.feedback.rated
        self._finder = CauseFinder(fitted, pipeline)
        self._cached_lift = cached_method(self._lift, size=2**17)

    def columns(
        self, query: Batch, lists: Lists, row: int, novelty: float | None, *, names: Sequence[str]
    ) -> dict[str, list[Any]]:
        """Return the columns `reason` and `evidence` of a list.

        Args:
            query: The list's query, as a batch of one.
            lists: The lists of a block of queries.
            row: The list's row in `lists`.
            novelty: The amount that the caller asked for, if any.
            names: What each item is called by now.
        """
        items = lists.items[row].tolist()
        if items[-1] < 0:
            items = items[: items.index(-1)]
        ids, head = self._catalogue.items.ids, self._pipeline.novelty.head
        notable_novelty = novelty is not None and novelty >= NOTABLE_NOVELTY

        causes = self._causes(query, lists, row, items, novelty)
        reasons, evidence = [], []
        for item, (cause, context) in zip(items, causes, strict=True):
            lesser_known = notable_novelty and not head[item]
            main = wording.main_phrase(cause, item, names)
            reasons.append(wording.sentence(main, context.phrase, lesser_known=lesser_known))
            evidence.append(as_evidence(cause, context.cause, ids, lesser_known=lesser_known))
        return {"reason": reasons, "evidence": evidence}

    def _causes(
        self, query: Batch, lists: Lists, row: int, items: list[int], novelty: float | None
    ) -> list[tuple[Cause, _Context]]:
        """A list has the ranker's items first, then the scorer's, and then the fallback's."""
        pipeline, size = self._pipeline, len(items)
        ranked_end = _count(lists.from_ranker, row, size)
        scored_end = size - _count(lists.from_fallback, row, size)
        situation = None if query.context is None else tuple(query.context[0].tolist())

        found: list[tuple[Cause, _Context]] = []
        if ranked_end:
            found += self._of_ranker(query, items[:ranked_end], situation, novelty)
        if scored_end > ranked_end:
            if isinstance(pipeline.scorer, SourceBlend):
                query = pipeline.scorer.features.with_timeline(query)
            causes = QueryCauses(self._finder, query).of_scorer(lists.items[row, ranked_end:scored_end])
            contexts = self._of_reranker(items[ranked_end:scored_end], situation, new=False)
            found += zip(causes, contexts, strict=True)
        if size > scored_end:
            causes = [self._finder.of_fallback(item) for item in items[scored_end:]]
            found += zip(causes, self._of_reranker(items[scored_end:], situation, new=True), strict=True)
        return found

    def _of_ranker(
        self, query: Batch, items: list[int], situation: Situation | None, novelty: float | None
    ) -> list[tuple[Cause, _Context]]:
        ranker = self._pipeline.ranker
        assert ranker is not None
        query, indices = ranker.features.with_timeline(query), np.array(items, np.int32)
        search, only_own = QueryCauses(self._finder, query), self._finder.lists_only_own
        if only_own and not ranker.features.lifts:
            return list(zip(search.of_own_items(indices), self._of_reranker(items, situation, new=False), strict=True))

        attributions = ranker.attributions(query, indices, self._pipeline.candidate_boosts(novelty))
        causes = search.of_own_items(indices) if only_own else search.of_ranker(indices, attributions)
        if ranker.features.lifts and situation is not None:
            columns = self._context_features
            by_item = attributions.take(list(columns.values()), axis=1).tolist()
            contexts = [
                self._weighed_context(search, dict(zip(columns, amounts, strict=True)), item, situation)
                for item, amounts in zip(items, by_item, strict=True)
            ]
        else:
            contexts = self._of_reranker(items, situation, new=False)
        return list(zip(causes, contexts, strict=True))

    def _of_reranker(self, items: list[int], situation: Situation | None, *, new: bool) -> list[_Context]:
        reranker = self._pipeline.reranker
        if reranker is None or situation is None or not reranker.applies(new=new):
            return [_NO_CONTEXT] * len(items)
        return [self._cached_lift(None, situation, item, new=new) for item in items]

    def _weighed_context(
        self, search: QueryCauses, raised_by: Mapping[str, float], item: int, situation: Situation
    ) -> _Context:
        """Of the context that raised the item under the ranker, the strongest that a lift backs."""
        ranker = self._pipeline.ranker
        assert ranker is not None
        backed = []
        for name in ranker.features.lifts:
            amount = raised_by.get(f"context.{name}", 0.0)
            if amount > LEAST_ATTRIBUTION:
                backed.append((amount, self._cached_lift(name, situation, item, new=False)))
        for name, scorer in self._habit_sources.items():
            start = f"{name}.context_"
            amount = sum(own for feature, own in raised_by.items() if feature.startswith(start))
            if amount > LEAST_ATTRIBUTION:
                keys = [key for key in scorer.likeness if raised_by.get(f"{start}{key}", 0.0) >= 0]
                backed.append((amount, self._habit(search.own_events, scorer, keys, situation, item)))
        for _, context in sorted(backed, key=itemgetter(0), reverse=True):
            if context.cause is not None:
                return context
        return _NO_CONTEXT

    def _habit(
        self, own: OwnEvents, scorer: RepeatsScorer, keys: list[int], situation: Situation, item: int
    ) -> _Context:
        """The highest lift of the item among the user's own events, under the query's value of one of these keys."""
        lifts = {key: own.habit(item, scorer.situations[:, key], situation[key]) or 0.0 for key in keys}
        if not any(lifts.values()):
            return _NO_CONTEXT
        best = max(lifts, key=lambda key: lifts[key])
        key = self._context.keys[best]
        return self._worded(ContextCause("habit", ((key.name, key.values[situation[best]]),), lifts[best]))

    def _lift(self, term: str | None, situation: Situation, item: int, *, new: bool) -> _Context:
        """What the pipeline's re-ranker cites or, with `term`, the one of that name among its ranker's features."""
        reranker: Reranker | None = self._pipeline.reranker
        if term is not None and self._pipeline.ranker is not None:
            reranker = self._pipeline.ranker.features.lifts[term]
        citation = None if reranker is None else reranker.citation(situation, item, new=new)
        if citation is None:
            return _NO_CONTEXT
        conditions = tuple(self._context.named(citation.conditions).items())
        if citation.label is None:
            return self._worded(ContextCause("item", conditions, citation.lift))
        return self._worded(ContextCause("rule", conditions, citation.lift, *self._catalogue.labels[citation.label]))

    def _worded(self, cause: ContextCause) -> _Context:
        return _Context(cause, wording.context_phrase(cause, self._traits, rated=self._rated))

    @cached_property
    def _context_features(self) -> dict[str, int]:
        """The place of each of the trees' features that tells of the context, by name."""
        ranker = self._pipeline.ranker
        names = [] if ranker is None else ranker.forest.feature_names
        return {name: place for place, name in enumerate(names) if name.startswith("context.") or ".context_" in name}

    @cached_property
    def _habit_sources(self) -> dict[str, RepeatsScorer]:
        """The ranker's sources that go by the user's own events, by name."""
        ranker = self._pipeline.ranker
        sources = [] if ranker is None else ranker.features.sources
        return {source.name: source.scorer for source in sources if isinstance(source.scorer, RepeatsScorer)}

    @cached_property
    def _traits(self) -> set[str]:
        """The context keys that describe users."""
        is_trait = np.asarray((self._context.traits >= 0).any(axis=0))
        return {key.name for key, flag in zip(self._context.keys, is_trait, strict=True) if flag}


def _count(flags: Flags | None, row: int, size: int) -> int:
    return 0 if flags is None else flags[row].tolist()[:size].count(True)
