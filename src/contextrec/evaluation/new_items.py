"""Measuring lists in which some items have no events in training."""

from collections.abc import Callable

import numpy as np

from contextrec.data.dataset import Dataset
from contextrec.data.query import Batch
from contextrec.kernels.jit import Flags, Ints
from contextrec.metrics.cases import Cases
from contextrec.metrics.lists import Segment
from contextrec.metrics.ranks import Ranked
from contextrec.pipeline.options import ListOptions
from contextrec.pipeline.page import Lists
from contextrec.pipeline.pipeline import Pipeline

Ranking = Callable[[Batch, ListOptions], Lists]
"""Makes lists as they are served."""


def item_segments(train: Dataset) -> list[Segment]:
    """Return the segments `new` and `known`: the held-out items without and with events in training."""
    is_new = train.item_events == 0
    return [Segment("new", items=is_new), Segment("known", items=~is_new)]


def served_lists(pipeline: Pipeline, ranking: Ranking, cases: Cases, options: ListOptions) -> Ints:
    """Return queries x n: the items of each case's list."""
    options = options._replace(include_seen=cases.include_seen)
    return np.concatenate(list(pipeline.blocks(cases.queries, lambda block, _: ranking(block, options).items)))


def with_new_items(ranked: Ranked, served: Ints, is_new: Flags) -> Ranked:
    """Return the pipeline's own lists, but the served ones wherever either has a new item.

    The other lists stay, since their ties go against the relevant items.
    """
    has_new = np.append(is_new, False)  # the index -1 is no item
    differs = (has_new[served] | has_new[ranked.items]).any(axis=1, keepdims=True)
    return ranked._replace(items=np.where(differs, served, ranked.items))
