"""The reasons of a page in which rules have moved items."""

from collections.abc import Callable
from typing import Any

import numpy as np

from contextrec.pipeline.business.arrange import Page
from contextrec.pipeline.business.plan import ListPlan
from contextrec.pipeline.page import Lists
from contextrec.pipeline.reasons.evidence import Cause, as_evidence
from contextrec.pipeline.reasons.wording import NO_REASON

Explain = Callable[[Lists, int], dict[str, list[Any]]]
"""Gives the columns `reason` and `evidence` of one row of some lists, as the model alone would explain it."""


def explained(explain: Explain, page: Page, row: int, plan: ListPlan) -> dict[str, list[Any]]:
    """Return the columns `reason` and `evidence` of one list of a page, with its pins and promotions named."""
    lists, promotion = page.lists, plan.options.promotion
    if page.pinned is None and promotion is None:
        return explain(lists, row)

    size = np.count_nonzero(lists.items[row] >= 0)
    pins = 0 if page.pinned is None else np.count_nonzero(page.pinned[row])
    reasons = ["Pinned"] * size
    evidence = [as_evidence(Cause("pinned"), None, [], lesser_known=False) | {"pinned": True} for _ in range(size)]
    if pins < size:
        places = _in_order_of_stages(lists, row, range(pins, size))
        own = explain(lists.part_of_row(row, places), 0)
        for place, reason, facts in zip(places, own["reason"], own["evidence"], strict=True):
            factor = 1.0 if promotion is None else float(f"{promotion[lists.items[row, place]]:.6g}")
            reasons[place] = reason if factor == 1 else _with_promotion(reason, factor)
            evidence[place] = facts if factor == 1 else facts | {"promotion": factor}
    return {"reason": reasons, "evidence": evidence}


def _in_order_of_stages(lists: Lists, row: int, places: range) -> list[int]:
    """The ranker's items first, then the scorer's, then the fallback's: the order that a promotion may have upset."""

    def stage(place: int) -> int:
        if lists.from_ranker is not None and lists.from_ranker[row, place]:
            return 0
        return 2 if lists.from_fallback is not None and lists.from_fallback[row, place] else 1

    return sorted(places, key=stage)


def _with_promotion(reason: str, factor: float) -> str:
    word = "promoted" if factor > 1 else "demoted"
    return word.capitalize() if reason == NO_REASON else f"{reason}; {word}"
