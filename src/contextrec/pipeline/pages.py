"""The pages of `recommend` and of `similar`: each ranking under the same business rules."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from contextrec.data.query import Batch
from contextrec.kernels.jit import Floats, Ints
from contextrec.kernels.threads import parallel_imap
from contextrec.pipeline.business.arrange import Page, arrange
from contextrec.pipeline.business.plan import ListPlan
from contextrec.pipeline.live_catalogue import CatalogueState
from contextrec.pipeline.options import ListOptions
from contextrec.pipeline.page import Lists
from contextrec.pipeline.pipeline import Pipeline
from contextrec.pipeline.placement.stage import Placement
from contextrec.pipeline.reasons.business_rules import explained
from contextrec.pipeline.reasons.explain import Explainer
from contextrec.pipeline.reasons.new_items import with_new_items
from contextrec.pipeline.similar import best_similar


def recommended(pipeline: Pipeline, items: CatalogueState, batch: Batch, plan: ListPlan) -> Page:
    """Return the page of each query."""

    def ranking(rows: Ints | None, options: ListOptions) -> Lists:
        queries = batch if rows is None or len(rows) == batch.size else batch.take(rows)
        return items.placement.lists(pipeline, queries, options)

    return arrange(ranking, plan)


def reasons(
    explainer: Explainer, query: Batch, page: Page, row: int, plan: ListPlan, *, items: CatalogueState
) -> dict[str, list[Any]]:
    """Return the columns `reason` and `evidence` of one row of a page. `query` is that row's, as a batch of one."""

    def by_pipeline(lists: Lists, row: int) -> dict[str, list[Any]]:
        return explainer.columns(query, lists, row, plan.options.novelty, names=items.catalogue.names)

    return explained(partial(with_new_items, by_pipeline, items, query), page, row, plan)


def similar(pipeline: Pipeline, placement: Placement, items: Ints, plan: ListPlan) -> Iterator[tuple[Ints, Page]]:
    """Yield each block of `items`, with the page of similar items for each."""

    def answer(block: Ints) -> tuple[Ints, Page]:
        def ranking(rows: Ints | None, options: ListOptions) -> Lists:
            return _as_lists(*best_similar(pipeline.scorer, placement, block if rows is None else block[rows], options))

        def all_but_itself(rows: Ints | None, options: ListOptions) -> Lists:
            """A pinned item need not be similar."""
            assert plan.pins is not None
            pins = np.where(block[:, None] == plan.pins.items, -1, plan.pins.items).astype(np.int32)
            return _as_lists(pins, np.zeros(pins.shape, np.float32))

        return block, arrange(ranking, plan, pinnable=all_but_itself)

    return parallel_imap(answer, [items[start:stop] for start, stop in pipeline.block_spans(len(items))])


def _as_lists(items: Ints, scores: Floats) -> Lists:
    return Lists(items, scores, sources=np.zeros(items.shape, np.int8), from_fallback=None)
