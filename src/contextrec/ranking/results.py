"""Indices back to ids: lists, similar items and rules as rows or frames."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from contextrec.context.rules import Rules
from contextrec.data.catalogue import Catalogue
from contextrec.data.context import Context
from contextrec.data.histories import Trace
from contextrec.data.vocabulary import Vocabulary, as_id
from contextrec.errors import counted
from contextrec.kernels.jit import Floats, Ints
from contextrec.ranking.fitted import Fitted
from contextrec.ranking.ranker import SOURCES, Lists, Queries, Request
from contextrec.ranking.reasons import Reasons
from contextrec.rows import Rows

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
    fitted: Fitted, chunks: Iterable[Queries], numbers: Ints, request: Request, reasons: Reasons | None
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
    for queries in chunks:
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
                    "user": pl.Series(queries.batch.users[first : first + size], dtype=pl.String).gather(rows),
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


def similar_columns(catalogue: Catalogue, asked: Ints, items: Ints, scores: Floats) -> dict[str, Sequence[Any]]:
    rows, places = np.nonzero(items >= 0)
    found, ids = items[rows, places].tolist(), catalogue.items.ids
    columns: dict[str, Sequence[Any]] = {
        "item": [ids[item] for item in asked[rows].tolist()],
        "rank": (places + 1).tolist(),
        "similar": [ids[item] for item in found],
        "score": scores[rows, places].tolist(),
    }
    if titles := catalogue.titles:
        columns["title"] = [titles[item] for item in found]
    return columns


def prediction_rows(fitted: Fitted, users: list[str], items: list[str], values: Floats, trace: Trace) -> Rows:
    own = "popular" if fitted.ranker.scorer.source == "popular" else "history"
    predictions = [None if value != value else value for value in values.tolist()]
    if unanswered := predictions.count(None):
        trace.notes.append(
            f"No prediction for {counted(unanswered, 'pair')}: an unknown user or item, or no neighbours."
        )
    sources = [
        None if value is None else "cross-domain" if user in trace.helped else own
        for user, value in zip(users, predictions, strict=True)
    ]
    return Rows({"user": users, "item": items, "prediction": predictions, "source": sources}, trace.notes)


class RuleRows(Rows):
    """All rules, by context and then by lift. Call it with a context for the rules that hold there."""

    def __init__(self, rules: Rules, context: Context, catalogue: Catalogue, users: Vocabulary) -> None:
        self._rules, self._context, self._catalogue, self._users = rules, context, catalogue, users
        self.notes = [] if len(rules) else [why_no_rules(context, catalogue)]

    def __len__(self) -> int:
        return len(self._rules)

    @cached_property
    def columns(self) -> Mapping[str, Sequence[Any]]:
        return self._of(np.lexsort((self._rules.counts.indices, -self._rules.lift, self._rules.part)))

    def __call__(self, context: Mapping[str, Any] | None = None, user: Any = None) -> Rows:
        """The rules whose conditions all hold in `context`, the most specific first. A `user`'s traits fill it in."""
        if not context and user is None:
            return self
        notes, rules = list(self.notes), self._rules
        held = rules.holding(
            self._context.situation(context, -1 if user is None else self._users.index(as_id(user)), notes)
        )
        if len(rules) and not len(held):
            notes.append("No rule holds in this context. Fit with a lower --min-support to keep rarer ones.")
        order = np.lexsort((rules.counts.indices[held], -rules.lift[held], -rules.parts.lengths[rules.part[held]]))
        return Rows(self._of(held[order]), notes)

    def _of(self, chosen: Ints) -> dict[str, Sequence[Any]]:
        rules = self._rules
        parts, which = np.unique(rules.part[chosen], return_inverse=True)
        contexts = [self._context.named(codes) for codes in rules.parts.conditions[parts].tolist()]
        labels = [self._catalogue.labels[label] for label in rules.counts.indices[chosen].tolist()]
        counts = rules.counts.values[chosen].astype(np.int64)
        return {
            "context": [contexts[part] for part in which.tolist()],
            "feature": [feature for feature, _ in labels],
            "value": [value for _, value in labels],
            "count": counts.tolist(),
            "support": (counts / rules.total).tolist(),
            "confidence": (counts / rules.part_sizes[rules.part[chosen]]).tolist(),
            "lift": rules.lift[chosen].tolist(),
        }


def why_no_rules(context: Context, catalogue: Catalogue) -> str:
    if not context.keys or not catalogue.labels:
        lacking = ["context (--context)"] * (not context.keys) + ["item features (--features)"] * (not catalogue.labels)
        return f"There are no rules, since they need {' and '.join(lacking)}."
    return "No rule reaches the thresholds. Lower --min-support, --min-confidence or --min-lift."
