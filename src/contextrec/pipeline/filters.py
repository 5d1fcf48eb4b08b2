"""Stage 4: business rules. An item that may not be listed gets the score NaN."""

import numpy as np

from contextrec.data.query import Batch
from contextrec.kernels import scores as kernels
from contextrec.kernels.jit import Floats
from contextrec.pipeline.options import ListOptions
from contextrec.pipeline.retrieve import Candidates


def apply_filters(scores: Floats, batch: Batch, candidates: Candidates, options: ListOptions, disliked: float) -> None:
    """Remove, in place, the items that the request rules out and those that the user should not get again.

    Args:
        scores: Queries x candidates.
        batch: The queries.
        candidates: The items behind the columns.
        options: The request.
        disliked: An item of the history with this value or less is removed even under `include_seen`.
    """
    if options.allowed is not None and candidates.items is None:  # picked candidates are all allowed
        kernels.mask_items(scores, options.allowed)
    masked = batch.histories.strengths
    if options.include_seen:
        masked = masked.where(batch.histories.values <= np.float32(disliked))
    masked = candidates.matrix_in_columns(masked)
    kernels.mask_seen(scores, masked.indptr, masked.indices)
