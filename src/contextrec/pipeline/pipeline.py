"""The one path from queries to lists."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TypeVar

import numpy as np

from contextrec.context.base import Reranker
from contextrec.core.stored import stored
from contextrec.data.query import Batch
from contextrec.kernels.codes import distinct_rows
from contextrec.kernels.jit import Flags, Floats, Ints
from contextrec.kernels.proposals import padded
from contextrec.kernels.sparse import Sparse
from contextrec.kernels.threads import parallel_imap, spans, thread_count
from contextrec.models.base import Scorer
from contextrec.models.retrieval import Search
from contextrec.models.toppop import PopularityScorer
from contextrec.pipeline import fallback, rank
from contextrec.pipeline.adjust import Adjuster, Factors
from contextrec.pipeline.candidates import ALL_ITEMS, Candidates
from contextrec.pipeline.filters import Seen, barred_items, eligible_items, filter_for_users, keep_allowed
from contextrec.pipeline.new_items import NewItems
from contextrec.pipeline.novelty import Novelty
from contextrec.pipeline.options import ListOptions
from contextrec.pipeline.page import Lists, Scored, page
from contextrec.pipeline.retrieve import few_allowed, groups_to_search, joined
from contextrec.ranker.ranker import Ranker

Result = TypeVar("Result")

CELLS_IN_CACHE = 2**21  # scores that stay in the processor's cache while the stages pass over them
CELLS_AT_ONCE = 2**27  # scores that all threads together may hold
LEAST_BLOCK, LARGEST_BLOCK, WORTH_SPLITTING = 8, 4096, 64
LARGEST_RANKED_BLOCK = 256  # queries whose candidates' features stay in the cache
MANY_ITEMS = 200_000  # from which the factors of a context cost more than a call for its queries alone
SEARCHED_BLOCK = 512  # queries over which a search spreads its fixed costs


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
        """Return each query's list: the start of its full ranking of the allowed items, under any promotion."""
        if self._items < MANY_ITEMS or batch.size == 1 or batch.context is None or not self._uses_context:
            return self._lists(batch, options)
        # The factors of a context cover the catalogue. They are remembered only for a batch that has just one.
        contexts, context = distinct_rows(batch.context)
        if len(contexts) == 1:
            return self._lists(batch, options)
        groups = [np.flatnonzero(context == number) for number in range(len(contexts))]
        return Lists.of_groups(groups, [self._lists(batch.take(rows), options) for rows in groups])

    def _lists(self, batch: Batch, options: ListOptions) -> Lists:
        personal = self.scorer.personal
        if self.ranker is None:
            return page(self.scores(batch, options), batch, options, personal=personal)

        # Most lists are filled from the ranker's candidates, and need no score for the rest of the catalogue.
        ranked = self._ranked(self.ranker, batch, options)
        short = _past_the_ranker(ranked, options)
        if len(short) == batch.size:
            return page(self._with_the_rest(ranked, batch, options), batch, options, personal=personal)
        if not len(short):
            return page(_allowed(ranked, options), batch, options, personal=personal)
        queries = batch.take(short)
        longer = page(self._with_the_rest(ranked.take(short), queries, options), queries, options, personal=personal)
        return page(_allowed(ranked, options), batch, options, personal=personal).with_rows(short, longer)

    def scores(self, batch: Batch, options: ListOptions) -> Scored:
        """Run every stage but the last, which picks the best n. The result's candidates include those n.

        The filter of the request comes last, so that it changes no other item's score.
        """
        if self.ranker is None:
            return _allowed(self._scored(batch, options), options)
        ranked = self._ranked(self.ranker, batch, options)
        if len(_past_the_ranker(ranked, options)):
            return self._with_the_rest(ranked, batch, options)
        return _allowed(ranked, options)

    def candidate_boosts(self, novelty: float | None) -> Floats | None:
        """Return a factor on each item's chance to be among the ranker's candidates, or None if all are 1."""
        # More novelty than the default must reach items that no source would propose by itself.
        if novelty is not None and novelty > self.novelty.known:
            return self._adjuster.of_novelty(novelty, new=False)
        return None

    @cached_property
    def known_items(self) -> Flags | None:
        """Whether each item is not among `new_items`, or None if there are none."""
        if not len(self.new_items.items):
            return None
        is_known = np.ones(self._items, np.bool_)
        is_known[self.new_items.items] = False
        return is_known

    @cached_property
    def for_seen_items(self) -> "Pipeline":
        """The pipeline for `include_seen`. Trees that never met a seen item cannot place one, so they are left out."""
        if self.ranker is not None and self.ranker.features.hides_seen:
            return replace(self, ranker=None)
        return self

    def _ranked(self, ranker: Ranker, batch: Batch, options: ListOptions) -> Scored:
        """The stages for the ranker's candidates."""
        items, scores = padded(ranker.rank(batch, self.candidate_boosts(options.novelty)))
        candidates = Candidates(items)
        self._drop_unanswerable(scores, batch)
        self._ranker_adjuster.factors(batch, options.novelty, new=False).apply(scores, candidates)
        filter_for_users(scores, candidates, self._barred(batch, options), eligible_items(batch, self.seen))
        return Scored(scores, candidates, own_context=None, ranked_from=np.zeros(batch.size, np.float32))

    def _with_the_rest(self, ranked: Scored, batch: Batch, options: ListOptions) -> Scored:
        """The ranker's candidates, and below them the scorer's other items."""
        rest = self._scored(batch, options, also=ranked.candidates.items)
        return _allowed(rank.above(ranked, rest), options)

    def _scored(self, batch: Batch, options: ListOptions, also: Ints | None = None) -> Scored:
        """The stages for the scorer and the fallback. The candidates include `also`."""
        barred, eligible = self._barred(batch, options), eligible_items(batch, self.seen)
        factors = self._adjuster.factors(batch, options.novelty, new=False)
        groups = groups_to_search(options)
        search = None if groups is None else self.scorer.search(batch)
        if groups is None or search is None:
            is_plain = also is None and options.promotion is None
            candidates = few_allowed(batch.size, options.allowed if is_plain else None, self.new_items)
            scores = rank.model_scores(self.scorer, self.known_items, batch, candidates)
            if candidates.items is not None and np.isnan(scores).any():  # the fallback's scale depends on all items
                candidates = ALL_ITEMS
                scores = rank.model_scores(self.scorer, self.known_items, batch, candidates)
        else:
            if eligible is None:
                picks = self._picks(search, batch, options, groups, barred=barred, factors=factors)
            else:
                picks = [padded(eligible)[0]]
            items = joined(picks if also is None else [*picks, also])
            candidates, scores = Candidates(items), search.scores_at(items)

        self._drop_unanswerable(scores, batch)
        if self._adds_repeats(options):
            rank.add_repeats(scores, batch, candidates, self.repeat_weight)
        factors.apply(scores, candidates)
        filter_for_users(scores, candidates, barred, eligible)

        short = fallback.short_lists(scores, candidates, options)
        if not len(short):
            return Scored(scores, candidates, factors.contextual)
        for_new_users = self._adjuster.factors(batch, options.novelty, new=True)
        fallback_below = fallback.fill(scores, short, candidates, self._popularity.scores, for_new_users)
        # The gaps included the items that were filtered out.
        filter_for_users(scores, candidates, barred, eligible)
        return Scored(scores, candidates, factors.contextual, fallback_below, for_new_users.contextual)

    def _picks(
        self,
        search: Search,
        batch: Batch,
        options: ListOptions,
        groups: Sequence[Flags | None],
        *,
        barred: Sparse,
        factors: Factors,
    ) -> list[Ints]:
        """Blocks of queries x items that together hold every item that the later stages could put in a list."""
        best = partial(search.best, barred=barred, factors=factors.of_items, queries=self._answerable(batch))
        # The best of all items sets the scale of the fallback's and the ranker's, whatever is allowed.
        few = few_allowed(batch.size, options.allowed, self.new_items)
        if few.items is not None:
            return [few.items, best(1)]
        length = min(options.n, self._items)
        picks = [best(length, allowed=group) for group in groups]
        found = picks[0] if len(picks) == 1 else np.hstack(picks)
        is_short = (found >= 0).sum(axis=1) < options.n
        has_short = is_short.any()
        if options.allowed is not None and (has_short or self.ranker is not None):
            picks.append(best(1))
        if has_short:
            popular = self._popularity.search(batch)
            assert popular is not None
            for_new_users = self._adjuster.factors(batch, options.novelty, new=True).of_items
            best = partial(popular.best, barred=barred, factors=for_new_users, queries=is_short)
            picks += [best(length, allowed=group) for group in groups]
        if self._adds_repeats(options):
            picks.append(padded(batch.histories.strengths)[0])
        return picks

    def _barred(self, batch: Batch, options: ListOptions) -> Sparse:
        return barred_items(batch, options, seen=self.seen, disliked=self.disliked)

    def _drop_unanswerable(self, scores: Floats, batch: Batch) -> None:
        disliked = self.disliked if self.dislikes_fall_back else None
        rank.drop_unanswerable(scores, batch, needs_history=self.scorer.needs_history, disliked=disliked)

    def _answerable(self, batch: Batch) -> Flags:
        """The queries that the scorer answers: those in which a score would survive `_drop_unanswerable`."""
        scores = np.zeros((batch.size, 1), np.float32)
        self._drop_unanswerable(scores, batch)
        return np.asarray(~np.isnan(scores[:, 0]))

    def _adds_repeats(self, options: ListOptions) -> bool:
        return bool(self.repeat_weight) and (options.include_seen or self.seen != "hidden")

    def blocks(self, batch: Batch, work: Callable[[Batch, int], Result]) -> Iterator[Result]:
        """Call `work(block, first_row)` on blocks of the batch, on all threads, and yield the results in order."""
        return parallel_imap(lambda span: work(batch.between(*span), span[0]), self.block_spans(batch.size))

    def block_spans(self, queries: int) -> list[tuple[int, int]]:
        """Divide queries into blocks whose scores stay in the cache, as far as the scorer allows."""
        items = self._items
        memory_allows = max(LEAST_BLOCK, CELLS_AT_ONCE // (items * thread_count()))
        least_block = SEARCHED_BLOCK if self.scorer.is_searched(items) else self.scorer.least_block()
        scorer_wants = min(least_block, memory_allows)
        half = max((queries + 1) // 2, WORTH_SPLITTING)  # so that a small batch still uses two threads
        largest = LARGEST_BLOCK if self.ranker is None else LARGEST_RANKED_BLOCK
        return spans(queries, min(max(CELLS_IN_CACHE // items, scorer_wants), largest, half))

    @property
    def _items(self) -> int:
        return len(self.fallback.scores)

    @property
    def _uses_context(self) -> bool:
        return self.reranker is not None or (self.ranker is not None and bool(self.ranker.features.lifts))

    @cached_property
    def _ranker_adjuster(self) -> Adjuster:
        """A ranker that was trained with the re-ranker's lifts has weighed those already."""
        has_weighed = self.ranker is not None and bool(self.ranker.features.lifts)
        return Adjuster(None if has_weighed else self.reranker, self.novelty)

    @cached_property
    def _adjuster(self) -> Adjuster:
        return Adjuster(self.reranker, self.novelty, by_popularity=self.scorer.is_own_fallback)

    @cached_property
    def _popularity(self) -> PopularityScorer:
        return fallback.unit_popularity(self.fallback)


def _past_the_ranker(ranked: Scored, options: ListOptions) -> Ints:
    """The queries whose lists may hold items that are not among the ranker's candidates."""
    if options.promotion is not None:
        return np.arange(len(ranked.scores))
    return fallback.short_lists(ranked.scores, ranked.candidates, options)


def _allowed(scored: Scored, options: ListOptions) -> Scored:
    keep_allowed(scored.scores, scored.candidates, options.allowed)
    return scored
