"""Stage 6: the best n items of each query, and where each came from."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from contextrec.data.query import Batch
from contextrec.kernels.jit import Flags, Floats, Ints
from contextrec.kernels.scores import adjust
from contextrec.kernels.select import top_rows
from contextrec.pipeline.candidates import Candidates
from contextrec.pipeline.options import ListOptions

SOURCES = ("history", "popular", "context", "cross-domain")
HISTORY, POPULAR, CONTEXT, CROSS_DOMAIN = range(len(SOURCES))


class Scored(NamedTuple):
    """The final scores of a block of queries."""

    scores: Floats
    """Queries x candidates."""
    candidates: Candidates
    own_context: Flags | None
    """Whether context moved each query's own scores."""
    fallback_below: Floats | None = None
    """For each query, the score under which an item is the fallback's. None if no list needed it."""
    fallback_context: Flags | None = None
    """Whether context moved each query's fallback scores."""
    ranked_from: Floats | None = None
    """For each query, the score from which an item is one that the ranker placed. None if there is no ranker."""

    def take(self, rows: Ints) -> "Scored":
        """Return the scores of some queries."""
        items = self.candidates.items
        by_query = {name: column[rows] for name, column in self._asdict().items() if isinstance(column, np.ndarray)}
        return self._replace(**by_query, candidates=Candidates(None if items is None else items[rows]))


class Lists(NamedTuple):
    """Queries x n, best first. Past the end of a shorter list, the items are -1."""

    items: Ints
    scores: Floats
    sources: Ints
    """Places in `SOURCES`."""
    from_fallback: Flags | None
    from_ranker: Flags | None = None

    @classmethod
    def of_groups(cls, groups: Sequence[Ints], parts: Sequence["Lists"]) -> "Lists":
        """Return the lists of a batch, given those of some groups of its rows that together hold each row once."""
        order = np.argsort(np.concatenate(groups))
        by_column = zip(*(part.every_column() for part in parts), strict=True)
        return cls._make(np.concatenate(pieces)[order] for pieces in by_column)

    def every_column(self) -> list[Ints | Floats | Flags]:
        """Return the columns in their order, with all False for a column of flags that is None."""
        return [np.zeros(self.items.shape, np.bool_) if column is None else column for column in self]

    def with_rows(self, rows: Ints, other: "Lists") -> "Lists":
        """Return the lists with those of `other` in these rows."""
        columns = [column.copy() for column in self.every_column()]
        for column, replacement in zip(columns, other.every_column(), strict=True):
            column[rows] = replacement
        return Lists._make(columns)

    def at(self, places: Ints) -> "Lists":
        """Return a copy with the entries at these places of each row."""
        queries, width = self.items.shape
        return self._cells(places if queries == 1 else places + width * np.arange(queries)[:, None])

    def part_of_row(self, row: int, places: list[int]) -> "Lists":
        """Return the entries at some places of one row, as the list of a single query."""
        first = row * self.items.shape[1]
        return self._cells(np.array([[first + place for place in places]]))

    def _cells(self, cells: Ints) -> "Lists":
        return Lists._make([None if column is None else column.take(cells) for column in self])


def page(scored: Scored, batch: Batch, options: ListOptions, *, personal: bool) -> Lists:
    """Pick each query's best n items. Tied items stand in the order of their indices.

    Args:
        scored: The final scores.
        batch: The queries.
        options: The length of a list, and any promotion.
        personal: Whether the model's own scores depend on the user.
    """
    n = min(options.n, batch.histories.strengths.width)  # the same for every block, however many candidates it has
    if options.promotion is None:
        columns, scores = top_rows(scored.scores, n)
        final_scores = scores
    else:
        promoted = scored.scores.copy()
        adjust(promoted, *scored.candidates.table_in_columns(options.promotion[None], np.zeros(batch.size, np.int32)))
        columns, final_scores = top_rows(promoted, n)
        # Where an item came from shows in its score before the promotion.
        scores = np.where(columns >= 0, np.take_along_axis(scored.scores, columns, axis=1), final_scores)
    sources = np.zeros(columns.shape, np.int8)
    if not personal:
        sources += _impersonal_source(scored.own_context)
    elif batch.trace is not None and batch.trace.helped:
        sources[[user in batch.trace.helped for user in batch.users]] = CROSS_DOMAIN
    from_fallback = None
    if scored.fallback_below is not None:
        from_fallback = scores < scored.fallback_below[:, None]
        sources = np.where(from_fallback, _impersonal_source(scored.fallback_context), sources)
    from_ranker = None if scored.ranked_from is None else scores >= scored.ranked_from[:, None]
    return Lists(scored.candidates.items_in(columns), final_scores, sources, from_fallback, from_ranker)


def _impersonal_source(contextual: Flags | None) -> Ints:
    """A column with the source of each query's items, where those do not come from its history."""
    if contextual is None:
        return np.full((1, 1), POPULAR, np.int8)
    return np.where(contextual[:, None], np.int8(CONTEXT), np.int8(POPULAR))
