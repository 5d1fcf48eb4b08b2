"""Stage 4: filters. An item that may not be listed gets the score NaN."""

from typing import Literal

import numpy as np

from contextrec.data.event_types import EventType
from contextrec.data.query import Batch
from contextrec.kernels import scores as kernels
from contextrec.kernels.jit import Flags, Floats
from contextrec.kernels.sparse import Sparse, count_pairs, find
from contextrec.pipeline.candidates import Candidates
from contextrec.pipeline.options import ListOptions

Seen = Literal["hidden", "shown", "only", "only_bought"]
"""What becomes of the items of a history. `include_seen` shows hidden ones. `only_bought` leaves out mere views."""


def barred_items(batch: Batch, options: ListOptions, *, seen: Seen, disliked: float) -> Sparse:
    """Return queries x items that the user should not get, with sorted rows.

    Args:
        batch: The queries. The items of their carts are always barred.
        options: The request.
        seen: The scenario's rule for the items of the history.
        disliked: An item of the history with this value or less is barred whatever that rule is.
    """
    history = batch.histories.strengths
    if options.include_seen or seen != "hidden":
        history = history.where(batch.histories.values <= np.float32(disliked))
    if batch.carts is None:
        return history
    rows, items = np.append(history.rows(), batch.carts.rows()), np.append(history.indices, batch.carts.indices)
    return count_pairs(rows, items, batch.size, history.width)[0]


def eligible_items(batch: Batch, seen: Seen) -> Sparse | None:
    """Return queries x the only items that a scenario may list, or None if it may list any."""
    if seen == "only":
        return batch.histories.strengths
    return batch.histories.strengths.where(_bought(batch)) if seen == "only_bought" else None


def filter_for_users(scores: Floats, candidates: Candidates, barred: Sparse, eligible: Sparse | None) -> None:
    """Remove, in place, the scores of what `barred_items` and `eligible_items` rule out."""
    _remove(scores, candidates.matrix_in_columns(barred))
    if candidates.items is not None:
        scores[candidates.items < 0] = np.nan
    if eligible is not None:
        _keep_only(scores, candidates.matrix_in_columns(eligible))


def keep_allowed(scores: Floats, candidates: Candidates, allowed: Flags | None) -> None:
    """Remove, in place, the scores of the items that the request rules out."""
    if allowed is None:
        return
    if candidates.items is None:
        kernels.mask_items(scores, allowed)
    else:
        scores[~allowed.take(candidates.items)] = np.nan


def _remove(scores: Floats, cells: Sparse) -> None:
    kernels.mask_seen(scores, cells.indptr, cells.indices)


def _keep_only(scores: Floats, cells: Sparse) -> None:
    rows = cells.rows()
    kept = scores[rows, cells.indices]
    scores[:] = np.nan
    scores[rows, cells.indices] = kept


def _bought(batch: Batch) -> Flags:
    """Which entries of the histories have a purchase, or an event that names no type."""
    events = batch.events
    purchases = events.take(np.isin(events.column("type"), [EventType.PURCHASE, EventType.NONE]))
    entries = find(batch.histories.strengths, purchases.user, purchases.item)
    return np.bincount(entries[entries >= 0], minlength=len(batch.histories.values)) > 0
