"""Stage 7: a sentence for each listed item, from the largest positive terms of its score."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from contextrec.context.base import Citation
from contextrec.core.caching import cached_method
from contextrec.core.notes import Note
from contextrec.data.context import Situation
from contextrec.data.feedback import plain_name
from contextrec.data.query import Batch
from contextrec.kernels.causes import two_largest
from contextrec.kernels.jit import Ints
from contextrec.pipeline.fitted import FittedModel
from contextrec.pipeline.page import Lists
from contextrec.pipeline.pipeline import Pipeline

NOTABLE_NOVELTY = 0.5
NO_REASON = "Next in line, with nothing special for it"
_PEOPLE = {"f": "women", "female": "women", "woman": "women", "m": "men", "male": "men", "man": "men"}
# A value of these features speaks for itself: "Comedy" needs no "genre" before it.
_SELF_EXPLAINING = ("genre", "genres", "category", "categories", "tag", "tags")


class _Cause(NamedTuple):
    """The history items that raised an item most, in words, and all that the history raised it by."""

    phrase: str = ""
    amount: float = 0.0


class Explainer:
    """Words the reasons for the lists of one of a model's pipelines."""

    def __init__(self, fitted: FittedModel, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._catalogue = fitted.catalogue
        self._context = fitted.context
        self._feedback = fitted.feedback
        self._cached_context_phrase = cached_method(self._context_phrase, size=2**17)

    def columns(self, query: Batch, lists: Lists, row: int, novelty: float | None) -> dict[str, list[Any]]:
        """Return the columns that explain a list. The arguments are those of `reasons`."""
        return {"reason": self.reasons(query, lists, row, novelty)}

    def reasons(self, query: Batch, lists: Lists, row: int, novelty: float | None) -> list[str]:
        """Return one reason for each item of a list.

        Args:
            query: The list's query, as a batch of one.
            lists: The lists of a block of queries.
            row: The list's row in `lists`.
            novelty: The amount that the caller asked for, if any.
        """
        pipeline = self._pipeline
        items = lists.items[row].tolist()
        if items[-1] < 0:
            items = items[: items.index(-1)]
        from_fallback = [False] * len(items)
        if lists.from_fallback is not None:
            from_fallback = lists.from_fallback[row, : len(items)].tolist()
        causes = [_Cause()] * len(items)
        if not all(from_fallback):
            causes = self._causes(query, lists.items[row, : len(items)])
        uses_context = pipeline.reranker is not None and query.context is not None
        situation = () if query.context is None else tuple(query.context[0].tolist())
        notable_novelty = novelty is not None and novelty >= NOTABLE_NOVELTY

        reasons = []
        for item, new, cause in zip(items, from_fallback, causes, strict=True):
            phrases = [self._main_phrase(query, item, cause, from_fallback=new)]
            if uses_context:
                phrases.append(self._cached_context_phrase(situation, item, new=new))
            if notable_novelty and not pipeline.novelty.head[item]:
                phrases.append("a lesser-known pick")
            reason = "; ".join(filter(None, phrases))
            reasons.append(reason[0].upper() + reason[1:] if reason else NO_REASON)
        return reasons

    def _main_phrase(self, query: Batch, item: int, cause: _Cause, *, from_fallback: bool) -> str:
        new_items = self._pipeline.new_items
        if item in new_items.places:
            neighbor = new_items.nearest_neighbor(item)
            return "new" if neighbor is None else f"new, and of the same kind as {self._catalogue.names[neighbor]}"
        if from_fallback:
            remark = self._pipeline.fallback.remark(query, item)
            return remark.text if remark else ""
        remark = self._pipeline.scorer.remark(query, item)
        if remark and (not cause.phrase or remark.amount > cause.amount):
            return remark.text
        return cause.phrase

    def _causes(self, query: Batch, items: Ints) -> list[_Cause]:
        with np.errstate(invalid="ignore"):  # OpenBLAS raises that flag from unused lanes of some tiny products
            contributions = self._pipeline.scorer.contributions(query, items)
        if contributions is None or not contributions.size:
            return [_Cause()] * len(items)
        history, values = query.histories.strengths.indices, query.histories.values
        liked = self._feedback.is_positive(values)
        places, totals = two_largest(contributions, liked)
        repeats = set(history[liked].tolist()) if self._pipeline.repeat_weight else set()
        names, rated = self._catalogue.names, self._feedback.rated
        verb = "liked" if rated else "chose"

        causes = []
        by_item = zip(items.tolist(), places.tolist(), history.take(places).tolist(), totals.tolist(), strict=True)
        for item, (first, second), (first_item, second_item), total in by_item:
            if item in repeats:
                phrase = f"you {verb} this before"
            elif first < 0:
                phrase = ""
            elif first_item == item:
                phrase = f"you {verb if liked[first] else 'came across'} this before"
            elif second >= 0 and second_item != item:
                phrase = f"because you {verb} {names[first_item]} and {names[second_item]}"
            elif liked[first]:
                phrase = f"because you {verb} {names[first_item]}"
            elif rated and not math.isnan(values[first]):
                phrase = f"because you rated {names[first_item]}"
            else:
                phrase = f"because you came across {names[first_item]}"
            causes.append(_Cause(phrase, total))
        return causes

    def _context_phrase(self, situation: Situation, item: int, *, new: bool) -> str:
        reranker = self._pipeline.reranker
        citation = None if reranker is None else reranker.citation(situation, item, new=new)
        if citation is None:
            return ""
        who = _audience(self._context.named(citation.conditions))
        verb = "like" if self._feedback.rated else "choose"
        return f"{who} {verb} {self._subject(citation)} {_lift(citation.lift)}x as often as everyone"

    def _subject(self, citation: Citation) -> str:
        if citation.label is None:
            return "this"
        feature, value = self._catalogue.labels[citation.label]
        if value == feature or (plain_name(feature) in _SELF_EXPLAINING and not value.isdecimal()):
            return value
        return f"{feature} {value}"


def context_notes(pipeline: Pipeline, *, new: bool) -> list[Note]:
    """Return a note if the context that a caller gave has no say for a known or a `new` user."""
    if pipeline.reranker is None:
        text = "This model does not use context: its fit found no gain in it, or had no re-ranker."
        return [Note("context_unused", text)]
    if pipeline.reranker.applies(new=new):
        return []
    text = "Context is not used for {users} users here: the fit found no gain in it for them."
    return [Note("context_unused", text, users="new" if new else "known")]


def _lift(lift: float) -> str:
    """With as few decimals as show that it is not 1."""
    for decimals in (1, 2, 3):
        if abs(lift - 1) >= 10**-decimals:
            return f"{lift:.{decimals}f}"
    return f"{lift:.4f}"


def _audience(conditions: Mapping[str, str]) -> str:
    """Such as "women aged 35-44" or "people with companion Friends"."""
    who, age, others = "people", "", []
    for key, value in conditions.items():
        if plain_name(key) in ("gender", "sex") and value.casefold() in _PEOPLE:
            who = _PEOPLE[value.casefold()]
        elif plain_name(key) == "age" and any(map(str.isdigit, value)):
            age = f" aged {value}"
        else:
            others.append(f"{key} {value}")
    return f"{who}{age} with {' and '.join(others)}" if others else f"{who}{age}"
