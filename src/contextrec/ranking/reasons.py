"""A sentence for each listed item, from the largest positive terms of its score."""

import math
from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from contextrec.context.base import Citation
from contextrec.data.catalogue import Catalogue
from contextrec.data.context import Context, Situation
from contextrec.data.feedback import Feedback, plain_name
from contextrec.data.histories import Batch
from contextrec.kernels.causes import two_largest
from contextrec.ranking.ranker import Lists, Ranker

NOTABLE_NOVELTY = 0.5
_PEOPLE = dict.fromkeys(["f", "female", "woman"], "women") | dict.fromkeys(["m", "male", "man"], "men")


class Reasons:
    def __init__(self, ranker: Ranker, catalogue: Catalogue, context: Context, feedback: Feedback) -> None:
        self._ranker, self._catalogue, self._context, self._feedback = ranker, catalogue, context, feedback
        self._from_context = lru_cache(2**17)(self._context_phrase)

    def of(self, query: Batch, situation: Situation, lists: Lists, row: int, novelty: float | None) -> list[str]:
        """The reasons for one row of `lists`, whose query is `query`."""
        ranker, listed = self._ranker, lists.items[row]
        items = listed.tolist()
        if items[-1] < 0:
            items = items[: items.index(-1)]
        fallen_back = [False] * len(items) if lists.fallen_back is None else lists.fallen_back[row].tolist()
        cited = [("", 0.0)] * len(items)
        if not all(fallen_back[: len(items)]):
            cited = self._from_history(query, lists, row, len(items))
        reasons = []
        for item, new, (phrase, amount) in zip(items, fallen_back, cited, strict=False):
            if item in ranker.new_items.places:
                lender = ranker.new_items.nearest_lender(item)
                phrase = "new" if lender is None else f"new, and of the same kind as {self._catalogue.names[lender]}"
            elif new:
                remark = ranker.fallback.remark(query, item)
                phrase = remark.text if remark else ""
            elif (remark := ranker.scorer.remark(query, item)) and (not phrase or remark.amount > amount):
                phrase = remark.text
            if ranker.reranker is not None and (rule := self._from_context(situation, new, item)):
                phrase = f"{phrase}; {rule}" if phrase else rule
            if novelty and novelty >= NOTABLE_NOVELTY and not ranker.novelty.head[item]:
                phrase = f"{phrase}; a lesser-known pick" if phrase else "a lesser-known pick"
            reasons.append(phrase[0].upper() + phrase[1:] if phrase else "Next in line, with nothing special for it")
        return reasons

    def _from_history(self, query: Batch, lists: Lists, row: int, count: int) -> list[tuple[str, float]]:
        """For each item, the history that raised it most, and all that the history raised it by."""
        items, histories = lists.items[row, :count], query.histories
        with np.errstate(invalid="ignore"):  # OpenBLAS raises that flag from unused lanes of some tiny products
            parts = self._ranker.scorer.contributions(query, items)
        if parts is None or not parts.size:
            return [("", 0.0)] * count
        liked, names = self._feedback.is_positive(histories.values), self._catalogue.names
        places, totals = two_largest(parts, liked)
        history, phrases = histories.strengths.indices, []
        verb = "liked" if self._feedback.rated else "chose"
        habits = set(history[liked].tolist()) if self._ranker.habit else ()
        for item, (first, second), (cause, other) in zip(
            items.tolist(), places.tolist(), history.take(places).tolist(), strict=True
        ):
            if item in habits:
                phrases.append(f"you {verb} this before")
            elif first < 0:
                phrases.append("")
            elif cause == item:
                phrases.append(f"you {verb if liked[first] else 'came across'} this before")
            elif second >= 0 and other != item:
                phrases.append(f"because you {verb} {names[cause]} and {names[other]}")
            else:
                seen = "rated" if self._feedback.rated and not math.isnan(histories.values[first]) else "came across"
                phrases.append(f"because you {verb if liked[first] else seen} {names[cause]}")
        return list(zip(phrases, totals.tolist(), strict=True))

    def _context_phrase(self, situation: Situation, new: bool, item: int) -> str:
        citation = self._ranker.reranker.citation(situation, new, item) if self._ranker.reranker else None
        return self._worded(citation) if citation else ""

    def _worded(self, citation: Citation) -> str:
        liked = "this"
        if citation.label is not None:
            feature, value = self._catalogue.labels[citation.label]
            clear = (
                plain_name(feature).removesuffix("s") in ("genre", "category", "categorie", "tag")
                and not value.isdecimal()
            )
            liked = value if clear or value == feature else f"{feature} {value}"
        digits = next((digits for digits in (1, 2, 3) if abs(citation.lift - 1) >= 10**-digits), 4)
        verb = "like" if self._feedback.rated else "choose"
        return (
            f"{audience(self._context.named(citation.conditions))} {verb} {liked} {citation.lift:.{digits}f}x as "
            "often as everyone"
        )


def audience(conditions: Mapping[str, str]) -> str:
    """Such as "women aged 35-44" or "people with companion Friends"."""
    who, age, others = "people", "", []
    for key, value in conditions.items():
        if plain_name(key) in ("gender", "sex") and value.casefold() in _PEOPLE:
            who = _PEOPLE[value.casefold()]
        elif plain_name(key) == "age" and any(map(str.isdigit, value)):
            age = f" aged {value}"
        else:
            others.append(f"{key} {value}")
    return who + age + (f" with {' and '.join(others)}" if others else "")
