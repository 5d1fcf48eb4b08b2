"""The one path from queries to lists: model scores, context, novelty, masks, fallback, top N."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import NamedTuple, TypeVar

import numpy as np

from contextrec.context.base import Reranker
from contextrec.data.context import Situation
from contextrec.data.histories import Batch
from contextrec.kernels import scores as passes
from contextrec.kernels.codes import distinct_rows
from contextrec.kernels.jit import Flags, Floats, Ints
from contextrec.kernels.select import top_rows
from contextrec.kernels.threads import spans, stream, thread_count
from contextrec.models.base import Scorer
from contextrec.models.toppop import SameForAll
from contextrec.ranking.new_items import NewItems
from contextrec.ranking.novelty import Novelty
from contextrec.stored import stored

Result = TypeVar("Result")
SOURCES = ("history", "popular", "context", "cross-domain")
POPULAR, CROSS_DOMAIN = SOURCES.index("popular"), SOURCES.index("cross-domain")
CACHED_CELLS, CELLS_AT_ONCE = 2**23, 2**27


class Request(NamedTuple):
    """What a caller asks of every list in a batch."""

    n: int = 10
    novelty: float | None = None
    allowed: Flags | None = None
    include_seen: bool = False
    disliked: float = -np.inf
    """An item of the history with this value or less is never listed, even with `include_seen`."""


class Queries(NamedTuple):
    batch: Batch
    situations: Ints
    """Queries x context keys."""

    def between(self, start: int, stop: int) -> "Queries":
        return Queries(self.batch.between(start, stop), self.situations[start:stop])


class Scored(NamedTuple):
    """Final scores of a block. A score under its row's `line` is the fallback's, and not the model's."""

    scores: Floats
    lines: Floats | None
    own_context: Flags | None
    """Whether context moved each row's own scores."""
    fallback_context: Flags | None


class Lists(NamedTuple):
    """Queries x n. Where a list is shorter, its items are -1."""

    items: Ints
    scores: Floats
    sources: Ints
    fallen_back: Flags | None


class Factors(NamedTuple):
    table: Floats | None
    rows: Ints
    contextual: Flags | None


@stored
@dataclass(frozen=True)
class Ranker:
    scorer: Scorer
    fallback: SameForAll
    """For users with no history, and to fill a list that the model leaves short."""
    new_items: NewItems
    novelty: Novelty
    reranker: Reranker | None = None
    habit: float = 0.0
    """The weight of what the user already takes most, in lists that include seen items."""
    disliked: float | None = None
    """A ranking model would answer a history with nothing above this with more of the same, so the fallback does."""

    def spans(self, total: int) -> list[tuple[int, int]]:
        """Blocks of rows whose scores stay near the cache, as far as the scorer allows."""
        width = len(self.fallback.scores)
        least = min(self.scorer.least_block(), max(8, CELLS_AT_ONCE // (width * thread_count())))
        return spans(total, min(max(2**21 // width, least), 4096, max(-(-total // 2), 64)))

    def blocks(self, queries: Queries, work: Callable[[Queries, int], Result]) -> Iterator[Result]:
        """`work(block, first row)` on all threads, in order."""
        return stream(lambda span: work(queries.between(*span), span[0]), self.spans(queries.batch.size))

    def top(self, queries: Queries, request: Request) -> Lists:
        return self.best(self.scores(queries, request), queries.batch, request.n)

    def scores(self, queries: Queries, request: Request) -> Scored:
        batch, hide_seen = queries.batch, not request.include_seen
        scores = np.ascontiguousarray(self.scorer.score(batch), np.float32)  # a user's own scorer may give any kind
        self.new_items.lend(scores)
        if self.disliked is not None:
            passes.drop_if_all_disliked(scores, batch.histories.strengths.indptr, batch.histories.values, self.disliked)
        if self.habit and not hide_seen:
            passes.add_habit(scores, batch.histories.strengths, self.habit)
        own = self._factors(queries.situations, False, request)
        if own.table is not None:
            passes.adjust(scores, own.table, own.rows)
        masked = batch.histories.strengths
        if not hide_seen:
            masked = masked.where(batch.histories.values <= np.float32(request.disliked))
        seen, needs_history = masked[:2], self.scorer.source != "cross-domain"
        if not len(short := passes.strike(scores, *seen, batch.histories.strengths.indptr, needs_history, request.n)):
            return Scored(scores, None, own.contextual, None)
        new = self._factors(queries.situations, True, request)
        spare = self._popularity if new.table is None else self._popularity * new.table
        lines = passes.fill(scores, short, spare, new.rows)
        passes.strike(scores, *seen, masked.indptr, False, 0)
        return Scored(scores, lines, own.contextual, new.contextual)

    def best(self, scored: Scored, batch: Batch, n: int) -> Lists:
        items, scores = top_rows(scored.scores, min(n, scored.scores.shape[1]))
        sources, fallen_back = np.zeros(items.shape, np.int8), None
        if self.scorer.source == "popular":
            sources += _impersonal(scored.own_context)
        elif batch.trace is not None and batch.trace.helped:
            sources[[user in batch.trace.helped for user in batch.users]] = CROSS_DOMAIN
        if scored.lines is not None:
            fallen_back = scores < scored.lines[:, None]
            sources = np.where(fallen_back, _impersonal(scored.fallback_context), sources)
        return Lists(items, scores, sources, fallen_back)

    def context_notes(self, new: bool) -> list[str]:
        """For a query that gives context in vain."""
        if self.reranker is None:
            return ["This model does not use context: its fit found no gain in it, or had no re-ranker."]
        if self.reranker.applies(new):
            return []
        return [
            f"Context is not used for {'new' if new else 'known'} users here: the fit found no gain in it for them."
        ]

    def _factors(self, situations: Ints, new: bool, request: Request) -> Factors:
        default = self.novelty.new if new else self.novelty.known
        novelty = default if request.novelty is None else request.novelty
        if len(situations) == 1:
            found = self._factors_of_one(tuple(situations[0].tolist()) if self.reranker else (), new, novelty)
        else:
            found = self._computed(situations, new, novelty)
        if request.allowed is None:
            return found
        table = np.ones((1, 1), np.float32) if found.table is None else found.table
        return found._replace(table=np.where(request.allowed, table, np.float32(np.nan)))

    def _computed(self, situations: Ints, new: bool, novelty: float) -> Factors:
        rows: Ints = np.zeros(len(situations), np.int32)
        table = contextual = None
        if self.reranker is not None:
            distinct, rows = distinct_rows(situations)
            table = self.reranker.factors(distinct, new)
            contextual = (table != 1).any(axis=1)[rows]
        if novelty:
            table = self._novelty_factors(novelty)[None] * (np.float32(1) if table is None else table)
        return Factors(table, rows, contextual)

    @cached_property
    def _factors_of_one(self) -> Callable[[Situation, bool, float], Factors]:
        remember = lru_cache(max(4, min(4096, CACHED_CELLS // len(self.fallback.scores))))
        return remember(lambda situation, new, novelty: self._computed(np.array([situation], np.int32), new, novelty))

    @cached_property
    def _novelty_factors(self) -> Callable[[float], Floats]:
        return lru_cache(4)(partial(self.novelty.factors, new_items=self.new_items))

    @cached_property
    def _popularity(self) -> Floats:
        """The fallback's scores as one row, from 0 to 1."""
        scores = self.fallback.scores[None].copy()
        scores -= np.nanmin(scores, initial=0)
        self.new_items.lend(scores)
        scores = np.nan_to_num(scores)
        return scores / max(float(scores.max()), 1e-30)


def _impersonal(contextual: Flags | None) -> Ints:
    """The source `popular`, or the next one, `context`."""
    return np.full((1, 1), POPULAR, np.int8) if contextual is None else (POPULAR + contextual[:, None]).astype(np.int8)
