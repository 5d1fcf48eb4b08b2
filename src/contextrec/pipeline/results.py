"""From indices back to ids: lists, similar items and predictions as rows or frames."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from contextrec.core.notes import Note, counted
from contextrec.core.rows import Rows, evidence_type, picked
from contextrec.data.query import Batch, Trace
from contextrec.kernels.jit import Floats, Ints
from contextrec.pipeline import pages
from contextrec.pipeline.business.arrange import Page
from contextrec.pipeline.business.plan import ListPlan
from contextrec.pipeline.fitted import FittedModel
from contextrec.pipeline.live_catalogue import CatalogueState
from contextrec.pipeline.page import CROSS_DOMAIN, HISTORY, POPULAR, SOURCES, Lists
from contextrec.pipeline.pipeline import Pipeline
from contextrec.pipeline.reasons import business_rules
from contextrec.pipeline.reasons.explain import Explainer
from contextrec.pipeline.reasons.similar_items import similar_to

if TYPE_CHECKING:
    import polars as pl

FRAME_ROWS = 200_000


class Chunk(NamedTuple):
    """Some queries of a batch job, with what the rows of their lists are labelled by."""

    batch: Batch
    users: Sequence[str | None]
    """The ids that the caller asked for. The batch itself names no erased user."""
    numbers: Ints | None = None
    """Each query's row in the caller's table, from 1, if there is a table."""


class _Block(NamedTuple):
    lists: Lists
    reasons: list[str]
    evidence: list[dict[str, Any]]


def list_columns(plan: ListPlan, user: str | None, lists: Lists) -> dict[str, Sequence[Any]]:
    """Return the columns of a single list."""
    catalogue, first_rank = plan.catalogue, plan.offset + 1
    items = lists.items[0].tolist()
    if items[-1] < 0:
        items = items[: items.index(-1)]
    size, ids = len(items), catalogue.items.ids
    columns: dict[str, Sequence[Any]] = {
        "user": [user] * size,
        "rank": range(first_rank, first_rank + size),
        "item": [ids[item] for item in items],
        "score": lists.scores[0].tolist()[:size],
        "source": [SOURCES[source] for source in lists.sources[0].tolist()[:size]],
    }
    if titles := catalogue.titles:
        columns["title"] = [titles[item] for item in items]
    return columns


def list_frames(
    pipeline: Pipeline, items: CatalogueState, chunks: Iterable[Chunk], plan: ListPlan, explainer: Explainer | None
) -> Iterator["pl.DataFrame"]:
    """Yield the lists of many queries, in frames of about `FRAME_ROWS` rows at most.

    Args:
        pipeline: That of the scenario.
        items: The items as they are now.
        chunks: The queries.
        plan: The request.
        explainer: Gives each row a reason and its evidence, if there is to be one.
    """

    def answer(block: Batch, first_row: int) -> _Block:
        if explainer is not None:
            block = block.with_memos()
        page = pages.recommended(pipeline, items, block, plan)
        reasons, evidence = [], []
        if explainer is not None:
            for row in range(block.size):
                explained = pages.reasons(explainer, block.between(row, row + 1), page, row, plan, items=items)
                reasons += explained["reason"]
                evidence += explained["evidence"]
        return _Block(page.lists, reasons, evidence)

    for chunk in chunks:
        waiting: list[_Block] = []
        start = stop = 0
        for block in pipeline.blocks(chunk.batch, answer):
            waiting.append(block)
            queries, length = block.lists.items.shape
            stop += queries
            if (stop - start) * length >= FRAME_ROWS or stop == chunk.batch.size:
                yield _frame(plan, chunk, slice(start, stop), waiting, explained=explainer is not None)
                start, waiting = stop, []


def empty_frame(fitted: FittedModel, plan: ListPlan, *, explained: bool, numbered: bool) -> "pl.DataFrame":
    """Return a frame with the columns of `list_frames`, for a job that has no query."""
    nobody = np.zeros(0, np.int64)
    nothing = np.zeros((0, 1), np.int32)
    block = _Block(Lists(nothing, nothing.astype(np.float32), nothing, None), [], [])
    chunk = Chunk(fitted.queries(nobody), [], nobody if numbered else None)
    return _frame(plan, chunk, slice(0), [block], explained=explained)


def _frame(plan: ListPlan, chunk: Chunk, queries: slice, blocks: list[_Block], *, explained: bool) -> "pl.DataFrame":
    import polars as pl

    catalogue = plan.catalogue
    items = np.concatenate([block.lists.items for block in blocks])
    scores = np.concatenate([block.lists.scores for block in blocks])
    sources = np.concatenate([block.lists.sources for block in blocks])
    filled = items >= 0
    rows, places = np.nonzero(filled)
    columns = {
        "user": pl.Series(chunk.users[queries], dtype=pl.String).gather(rows),
        "rank": places + plan.offset + 1,
        "item": catalogue.items.series.gather(items[filled]),
        "score": scores[filled].astype(np.float64),
        "source": pl.Series(SOURCES).gather(sources[filled].astype(np.uint32)),
    }
    if catalogue.titles:
        columns["title"] = catalogue.title_series.gather(items[filled])
    if explained:
        columns["reason"] = pl.Series([reason for block in blocks for reason in block.reasons], dtype=pl.String)
        columns["evidence"] = _evidence_series([evidence for block in blocks for evidence in block.evidence])
    if chunk.numbers is not None:
        columns["query"] = chunk.numbers[queries][rows]
    return pl.DataFrame(columns)


def _evidence_series(rows: list[dict[str, Any]]) -> "pl.Series":
    """Polars reads JSON several times as fast as it converts Python's lists and dictionaries."""
    import polars as pl

    return pl.read_json(json.dumps(rows).encode(), schema=evidence_type().to_schema()).to_struct()


def similar_columns(plan: ListPlan, asked: Ints, page: Page) -> dict[str, Sequence[Any]]:
    """Return the columns for the `asked` items, given the page of each. Pins or promotions add the reasons."""
    catalogue, items, scores = plan.catalogue, page.lists.items, page.lists.scores
    rows, places = np.nonzero(items >= 0)
    found, ids = items[rows, places], catalogue.items.ids
    columns: dict[str, Sequence[Any]] = {
        "item": picked(picked(ids, asked), rows),
        "rank": (places + plan.offset + 1).tolist(),
        "similar": picked(ids, found),
        "score": scores[rows, places].tolist(),
    }
    if titles := catalogue.titles:
        columns["title"] = picked(titles, found)
    if plan.pins is not None or plan.options.promotion is not None:
        reasons, evidence = [], []
        for row, item in enumerate(asked.tolist()):
            of_row = business_rules.explained(partial(similar_to, item, catalogue), page, row, plan)
            reasons += of_row["reason"]
            evidence += of_row["evidence"]
        columns |= {"reason": reasons, "evidence": evidence}
    return columns


def prediction_rows(fitted: FittedModel, batch: Batch, rows: Ints, pairs: dict[str, list[str]], values: Floats) -> Rows:
    """Return predictions as rows.

    Args:
        fitted: The model.
        batch: One query for each distinct user.
        rows: Each pair's query.
        pairs: The columns `user` and `item`, as the caller gave them.
        values: Each pair's prediction, or NaN.
    """
    trace = batch.trace or Trace()
    has_history = batch.histories.strengths.lengths() > 0
    by_query = np.where(has_history & fitted.pipeline.scorer.personal, HISTORY, POPULAR)
    by_query[[user in trace.helped for user in batch.users]] = CROSS_DOMAIN
    predictions = [None if math.isnan(value) else value for value in values.tolist()]
    sources = [
        None if value is None else SOURCES[source]
        for source, value in zip(by_query[rows].tolist(), predictions, strict=True)
    ]
    if unanswered := predictions.count(None):
        text = "No prediction for {count}: the model has nothing to go on for that user or item."
        trace.notes.append(Note("no_prediction", text, count=counted(unanswered, "pair")))
    return Rows({**pairs, "prediction": predictions, "source": sources}, trace.notes)
