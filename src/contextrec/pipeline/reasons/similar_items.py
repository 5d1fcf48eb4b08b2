"""The reasons of a list of similar items."""

from typing import Any

from contextrec.data.catalogue import Catalogue
from contextrec.pipeline.page import Lists
from contextrec.pipeline.reasons import wording
from contextrec.pipeline.reasons.evidence import NO_CAUSE, Cause, as_evidence


def similar_to(item: int, catalogue: Catalogue, lists: Lists, row: int) -> dict[str, list[Any]]:
    """Return the columns `reason` and `evidence` of one row of `lists`, which has the items that are like `item`."""
    columns: dict[str, list[Any]] = {"reason": [], "evidence": []}
    for other, score in zip(lists.items[row].tolist(), lists.scores[row].tolist(), strict=True):
        if other < 0:
            break
        cause = Cause("similar", (item,)) if score > 0 else NO_CAUSE
        phrase = wording.main_phrase(cause, other, catalogue.names)
        columns["reason"].append(wording.sentence(phrase, "", lesser_known=False))
        columns["evidence"].append(as_evidence(cause, None, catalogue.items.ids, lesser_known=False))
    return columns
