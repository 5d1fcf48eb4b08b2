"""Indices back to ids: lists, similar items and predictions as rows or frames."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from contextrec.data.catalogue import Catalogue
from contextrec.data.histories import Batch, Trace
from contextrec.errors import counted
from contextrec.kernels.jit import Floats, Ints
from contextrec.ranking.fitted import Fitted
from contextrec.ranking.overlay import Live
from contextrec.ranking.queries import with_live_state
from contextrec.ranking.ranker import SOURCES, Lists, Queries, Request
from contextrec.ranking.reasons import Reasons
from contextrec.rows import Rows, picked

if TYPE_CHECKING:
    import polars as pl

FRAME_ROWS = 200_000


def list_columns(catalogue: Catalogue, user: str | None, lists: Lists) -> dict[str, Sequence[Any]]:
    """Of one list."""
    items, ids = lists.items[0].tolist(), catalogue.items.ids
    if items[-1] < 0:
        items = items[: items.index(-1)]
    size = len(items)
    columns: dict[str, Sequence[Any]] = {
        "user": [user] * size,
        "rank": range(1, size + 1),
        "item": [ids[item] for item in items],
        "score": lists.scores[0].tolist()[:size],
        "source": [SOURCES[source] for source in lists.sources[0].tolist()[:size]],
    }
    if titles := catalogue.titles:
        columns["title"] = [titles[item] for item in items]
    return columns


def list_frames(
    fitted: Fitted,
    chunks: Iterable[Queries],
    numbers: Ints,
    request: Request,
    reasons: Reasons | None,
    changes: Mapping[str, Live],
) -> Iterator["pl.DataFrame"]:
    """The lists of many queries in frames of bounded size."""
    import polars as pl

    def block(queries: Queries, start: int) -> tuple[Lists, list[str]]:
        lists = fitted.ranker.top(queries, request)
        texts = (
            [
                text
                for row, situation in enumerate(queries.situations.tolist())
                for text in reasons.of(
                    queries.batch.between(row, row + 1), tuple(situation), lists, row, request.novelty
                )
            ]
            if reasons
            else []
        )
        return lists, texts

    done = 0
    for stored in chunks:
        queries = stored._replace(batch=with_live_state(fitted, stored.batch, changes))
        first, waiting, size = 0, [], 0
        for lists, texts in fitted.ranker.blocks(queries, block):
            waiting.append((lists, texts))
            size += len(lists.items)
            if size * lists.items.shape[1] < FRAME_ROWS and first + size < queries.batch.size:
                continue
            items, scores, sources = (np.concatenate([lists[part] for lists, _ in waiting]) for part in range(3))
            filled = items >= 0
            rows, places = np.nonzero(filled)
            frame = pl.DataFrame(
                {
                    "user": pl.Series(stored.batch.users[first : first + size], dtype=pl.String).gather(rows),
                    "rank": places + 1,
                    "item": fitted.catalogue.items.series.gather(items[filled]),
                    "score": scores[filled].astype(np.float64),
                    "source": pl.Series(SOURCES).gather(sources[filled].astype(np.uint32)),
                }
            )
            if fitted.catalogue.titles:
                frame = frame.with_columns(title=fitted.catalogue.title_series.gather(items[filled]))
            if reasons:
                frame = frame.with_columns(
                    reason=pl.Series([text for _, texts in waiting for text in texts], dtype=pl.String)
                )
            yield frame.with_columns(query=pl.Series(numbers[rows + done]))
            first, done, waiting, size = first + size, done + size, [], 0
    if not done:
        texts = ["source", *(["title"] if fitted.catalogue.titles else []), *(["reason"] if reasons else [])]
        schema = {"user": pl.String, "rank": pl.Int64, "item": pl.String, "score": pl.Float64}
        yield pl.DataFrame(schema=schema | dict.fromkeys(texts, pl.String) | {"query": pl.Int64})


def similar_columns(catalogue: Catalogue, asked: Ints, items: Ints, scores: Floats) -> dict[str, Sequence[Any]]:
    rows, places = np.nonzero(items >= 0)
    found, ids = items[rows, places], catalogue.items.ids
    columns: dict[str, Sequence[Any]] = {
        "item": picked(picked(ids, asked), rows),
        "rank": (places + 1).tolist(),
        "similar": picked(ids, found),
        "score": scores[rows, places].tolist(),
    }
    if titles := catalogue.titles:
        columns["title"] = picked(titles, found)
    return columns


def prediction_rows(
    fitted: Fitted, batch: Batch, rows: Ints, users: list[str], items: list[str], values: Floats
) -> Rows:
    """`rows` gives each pair's query in `batch`."""
    trace = batch.trace or Trace()
    predictions = [None if value != value else value for value in values.tolist()]
    personal = (batch.histories.strengths.lengths() > 0) & (fitted.ranker.scorer.source != "popular")
    by_query = [
        "cross-domain" if user in trace.helped else "history" if own else "popular"
        for user, own in zip(batch.users, personal.tolist(), strict=True)
    ]
    if unanswered := predictions.count(None):
        trace.notes.append(
            f"No prediction for {counted(unanswered, 'pair')}: the model has nothing to go on for that user or item."
        )
    sources = [None if value is None else by_query[row] for row, value in zip(rows.tolist(), predictions, strict=True)]
    return Rows({"user": users, "item": items, "prediction": predictions, "source": sources}, trace.notes)
