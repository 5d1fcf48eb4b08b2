"""The one path from queries to lists."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from contextrec.context.base import Reranker
from contextrec.core.stored import stored
from contextrec.data.query import Batch
from contextrec.kernels.jit import Floats
from contextrec.kernels.threads import parallel_imap, spans, thread_count
from contextrec.models.base import Scorer
from contextrec.models.toppop import PopularityScorer
from contextrec.pipeline import fallback, rank
from contextrec.pipeline.adjust import Adjuster
from contextrec.pipeline.filters import Seen, apply_filters
from contextrec.pipeline.new_items import NewItems
from contextrec.pipeline.novelty import Novelty
from contextrec.pipeline.options import ListOptions
from contextrec.pipeline.page import Lists, Scored, page
from contextrec.pipeline.retrieve import ALL_ITEMS, Candidates, retrieve
from contextrec.ranker.features import padded
from contextrec.ranker.ranker import Ranker

Result = TypeVar("Result")

CELLS_IN_CACHE = 2**21  # scores that stay in the processor's cache while the stages pass over them
CELLS_AT_ONCE = 2**27  # scores that all threads together may hold
LEAST_BLOCK, LARGEST_BLOCK, WORTH_SPLITTING = 8, 4096, 64
LARGEST_RANKED_BLOCK = 256  # queries whose candidates' features stay in the cache
LONGEST_RANKED_LIST = 200  # a longer one always runs past the ranker's candidates


@stored("pipeline")
@dataclass(frozen=True)
class Pipeline:
    """A fitted scorer with everything that turns its scores into lists."""

    scorer: Scorer
    fallback: PopularityScorer
    """For users with no history, and to fill a list that the model leaves short."""
    new_items: NewItems
    novelty: Novelty
    disliked: float
    """An item of a history with this value or less speaks against that item."""
    reranker: Reranker | None = None
    repeat_weight: float = 0.0
    """The weight of what the user already takes most, in lists that include seen items."""
    dislikes_fall_back: bool = False
    """Whether a history of nothing but dislikes gets the fallback's list."""
    ranker: Ranker | None = None
    """Orders the best hundred or two items of each query. The scorer then orders only the rest, below them."""
    seen: Seen = "hidden"
    """What becomes of the items that the user already has."""

    def lists(self, batch: Batch, options: ListOptions) -> Lists:
        """Return each query's list."""
        personal = self.scorer.personal
        if self.ranker is None or options.n > LONGEST_RANKED_LIST or options.promotion is not None:
            return page(self.scores(batch, options), batch, options, personal=personal)

        # Most lists are filled from the ranker's candidates, and need no score for the rest of the catalogue.
        ranked = self._ranked(self.ranker, batch, options)
        lists = page(ranked, batch, options, personal=personal)
        short = np.flatnonzero(lists.items[:, -1] < 0)
        if not len(short):
            return lists
        queries = batch if len(short) == batch.size else batch.take(short)
        scored = rank.above(ranked.take(short), self._scored(queries, options, ALL_ITEMS))
        return lists.with_rows(short, page(scored, queries, options, personal=personal))

    def scores(self, batch: Batch, options: ListOptions) -> Scored:
        """Run every stage but the last, which picks the best n."""
        if self.ranker is None:
            return self._scored(batch, options, retrieve(batch.size, options.allowed, self.new_items))
        return rank.above(self._ranked(self.ranker, batch, options), self._scored(batch, options, ALL_ITEMS))

    def _ranked(self, ranker: Ranker, batch: Batch, options: ListOptions) -> Scored:
        """The stages for the ranker's candidates."""
        # More novelty than the default must reach items that no source would propose by itself.
        boosts = None
        if options.novelty is not None and options.novelty > self.novelty.known:
            boosts = self._adjuster.of_novelty(options.novelty, new=False)
        items, scores = padded(ranker.rank(batch, boosts), least_width=min(options.n, LONGEST_RANKED_LIST, self._items))
        candidates = Candidates(items)
        if self.dislikes_fall_back:
            rank.drop_histories_of_dislikes(scores, batch, self.disliked)
        self._ranker_adjuster.factors(batch, options.novelty, new=False).apply(scores, candidates)
        apply_filters(scores, batch, candidates, options, seen=self.seen, disliked=self.disliked)
        return Scored(scores, candidates, own_context=None, ranked_from=np.zeros(batch.size, np.float32))

    def _scored(self, batch: Batch, options: ListOptions, candidates: Candidates) -> Scored:
        """The stages for the scorer and the fallback."""
        scores = rank.model_scores(self.scorer, self.new_items, batch, candidates)
        if self.dislikes_fall_back:
            rank.drop_histories_of_dislikes(scores, batch, self.disliked)
        if self.repeat_weight and (options.include_seen or self.seen != "hidden"):
            rank.add_repeats(scores, batch, candidates, self.repeat_weight)

        factors = self._adjuster.factors(batch, options.novelty, new=False)
        factors.apply(scores, candidates)
        apply_filters(scores, batch, candidates, options, seen=self.seen, disliked=self.disliked)

        short = fallback.short_lists(scores, batch, options.n, needs_history=self.scorer.needs_history)
        if not len(short):
            return Scored(scores, candidates, factors.contextual)
        for_new_users = self._adjuster.factors(batch, options.novelty, new=True)
        fallback_below = fallback.fill(scores, short, candidates, self._popularity, for_new_users)
        # The gaps included the items that were filtered out.
        apply_filters(scores, batch, candidates, options, seen=self.seen, disliked=self.disliked)
        return Scored(scores, candidates, factors.contextual, fallback_below, for_new_users.contextual)

    def blocks(self, batch: Batch, work: Callable[[Batch, int], Result]) -> Iterator[Result]:
        """Call `work(block, first_row)` on blocks of the batch, on all threads, and yield the results in order."""
        return parallel_imap(lambda span: work(batch.between(*span), span[0]), self.block_spans(batch.size))

    def block_spans(self, queries: int) -> list[tuple[int, int]]:
        """Divide queries into blocks whose scores stay in the cache, as far as the scorer allows."""
        items = self._items
        memory_allows = max(LEAST_BLOCK, CELLS_AT_ONCE // (items * thread_count()))
        scorer_wants = min(self.scorer.least_block(), memory_allows)
        half = max((queries + 1) // 2, WORTH_SPLITTING)  # so that a small batch still uses two threads
        largest = LARGEST_BLOCK if self.ranker is None else LARGEST_RANKED_BLOCK
        return spans(queries, min(max(CELLS_IN_CACHE // items, scorer_wants), largest, half))

    @property
    def _items(self) -> int:
        return len(self.fallback.scores)

    @cached_property
    def _ranker_adjuster(self) -> Adjuster:
        """A ranker that was trained with the re-ranker's lifts has weighed those already."""
        has_weighed = self.ranker is not None and bool(self.ranker.features.lifts)
        return Adjuster(None if has_weighed else self.reranker, self.novelty, self.new_items)

    @cached_property
    def _adjuster(self) -> Adjuster:
        return Adjuster(self.reranker, self.novelty, self.new_items, by_popularity=self.scorer.is_own_fallback)

    @cached_property
    def _popularity(self) -> Floats:
        return fallback.unit_popularity(self.fallback, self.new_items)
