"""Stage 4: business rules. An item that may not be listed gets the score NaN."""

from typing import Literal

import numpy as np

from contextrec.data.event_types import EventType
from contextrec.data.query import Batch
from contextrec.kernels import scores as kernels
from contextrec.kernels.jit import Flags, Floats
from contextrec.kernels.sparse import Sparse, find
from contextrec.pipeline.options import ListOptions
from contextrec.pipeline.retrieve import Candidates

Seen = Literal["hidden", "shown", "only", "only_bought"]
"""What becomes of the items of a history. `include_seen` shows hidden ones. `only_bought` leaves out mere views."""


def apply_filters(
    scores: Floats, batch: Batch, candidates: Candidates, options: ListOptions, *, seen: Seen, disliked: float
) -> None:
    """Remove, in place, the items that the request rules out and those that the user should not get again.

    Args:
        scores: Queries x candidates.
        batch: The queries. The items of their carts are always removed.
        candidates: The items behind the columns.
        options: The request.
        seen: The scenario's rule for the items of the history.
        disliked: An item of the history with this value or less is removed whatever that rule is.
    """
    if options.allowed is not None and candidates.items is None:
        kernels.mask_items(scores, options.allowed)
    elif options.allowed is not None:
        scores[~options.allowed[candidates.items]] = np.nan

    history = batch.histories.strengths
    masked = history
    if options.include_seen or seen != "hidden":
        masked = history.where(batch.histories.values <= np.float32(disliked))
    _remove(scores, candidates.matrix_in_columns(masked))
    if batch.carts is not None:
        _remove(scores, candidates.matrix_in_columns(batch.carts))
    if seen == "only":
        _keep_only(scores, candidates.matrix_in_columns(history))
    elif seen == "only_bought":
        _keep_only(scores, candidates.matrix_in_columns(history.where(_bought(batch))))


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
