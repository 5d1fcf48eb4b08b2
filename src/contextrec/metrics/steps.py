"""Held-out steps as cases: what a user took next, and what completed their cart.

A query holds all that its user did before the step, whichever side of the split that is on. Live events do the same
for a model that was fitted earlier.
"""

from typing import NamedTuple

import numpy as np

from contextrec.data.dataset import Dataset
from contextrec.data.event_log import EventLog, OrderedEvents
from contextrec.data.query import Batch
from contextrec.data.splits import Split
from contextrec.data.timeline import Timeline, cart_events, choices
from contextrec.kernels.jit import Flags, Ints
from contextrec.kernels.sparse import Sparse, count_pairs, find
from contextrec.metrics.cases import Cases

MOST_EVENTS = 10_000_000  # in the histories of all cases together; beyond that, the steps are sampled
CART_ITEMS = 3
LARGEST_RANDOM_CART = 5


def next_cases(split: Split, *, include_seen: bool, seed: int = 0) -> Cases:
    """Return a case for each held-out step that is not its user's first.

    Args:
        split: The test side has the steps to find.
        include_seen: Whether an item that the user had before can be relevant.
        seed: For the sample of steps, where there are too many.
    """
    steps = _HeldOutSteps.of(split)
    steps = steps.take(np.flatnonzero(steps.history_lengths > 0)).sampled(seed)
    return steps.cases(steps.queries(steps.histories()), steps.items, include_seen=include_seen)


def cart_cases(
    split: Split, *, include_seen: bool, seed: int = 0, size: int | None = CART_ITEMS, draws: int = 1
) -> Cases:
    """Return a case for each held-out order: some of its items, drawn at random, are the cart. The rest are relevant.

    Args:
        split: The test side has the orders. Those with one item are left out.
        include_seen: Whether an item of the user's earlier orders can be relevant.
        seed: For the carts.
        size: The number of items in a cart, unless that would leave none to find. None draws it from 1 to 5.
        draws: How many cases each order gives.
    """
    steps = _HeldOutSteps.of(split)
    steps = steps.take(np.repeat(np.flatnonzero(steps.items.lengths() > 1), draws)).sampled(seed)
    orders, random = steps.items, np.random.default_rng(seed)
    sizes = size or random.integers(1, LARGEST_RANDOM_CART, orders.height, endpoint=True)
    in_cart = random_entries(orders, np.minimum(sizes, orders.lengths() - 1), random)
    carts = orders.with_values(in_cart).where(in_cart)

    events = EventLog.joined_by_user([steps.histories(), cart_events(carts, split.train.feedback)])
    queries = steps.queries(events)._replace(carts=carts)
    return steps.cases(queries, orders.where(~in_cart), include_seen=include_seen)


def random_entries(matrix: Sparse, counts: Ints, random: np.random.Generator) -> Flags:
    """Return flags for so many entries of each row, drawn at random."""
    rows = matrix.rows()
    shuffled = np.argsort(rows + random.random(len(rows)))  # each row's entries stay together
    place_in_row = np.arange(len(rows)) - matrix.indptr.astype(np.int64)[rows]
    drawn = np.zeros(len(rows), np.bool_)
    drawn[shuffled] = place_in_row < counts[rows]
    return drawn


class _HeldOutSteps(NamedTuple):
    """Steps with a held-out event, each with the range of `events` that its user had before it."""

    train: Dataset
    events: EventLog
    """Those of both sides, in order."""
    starts: Ints
    """Where each step starts among `events`."""
    history_lengths: Ints
    items: Sparse
    """Steps x their held-out items."""

    @classmethod
    def of(cls, split: Split) -> "_HeldOutSteps":
        train, test = split
        is_tested = np.bincount(test.user, minlength=len(train.users)) > 0
        events = EventLog.joined([train.log.take(is_tested[train.user]), test.log])
        ordering = events.ordering()
        held_out = ordering >= len(events) - len(test)
        events = events.take(ordering)

        chosen = np.flatnonzero(choices(events, rated=train.feedback.rated))
        timeline = Timeline(events.take(chosen), len(train.users), len(train.items))
        held_out = held_out[chosen]
        steps, step = np.unique(timeline.step[held_out], return_inverse=True)
        items, _ = count_pairs(step, timeline.events.item[held_out], len(steps), len(train.items))
        starts = chosen[timeline.starts_step][steps]
        first_of_user = np.searchsorted(events.user, events.user[starts])
        return cls(train, events, starts, starts - first_of_user, items)

    @property
    def user(self) -> Ints:
        return self.events.user[self.starts]

    def take(self, rows: Ints) -> "_HeldOutSteps":
        return self._replace(
            starts=self.starts[rows], history_lengths=self.history_lengths[rows], items=self.items.take(rows)
        )

    def sampled(self, seed: int) -> "_HeldOutSteps":
        if self.history_lengths.sum() <= MOST_EVENTS:
            return self
        shuffled = np.random.default_rng(seed).permutation(len(self.starts))
        count = np.searchsorted(np.cumsum(self.history_lengths[shuffled]), MOST_EVENTS) + 1
        return self.take(np.sort(shuffled[:count]))

    def histories(self) -> EventLog:
        """The events before each step, with the step's row as their user."""
        return OrderedEvents(self.events).ranges(self.starts - self.history_lengths, self.starts)

    def cases(self, queries: Batch, relevant: Sparse, *, include_seen: bool) -> Cases:
        """One case a step, but for those with no relevant item left."""
        if not include_seen:
            seen = find(queries.histories.strengths, relevant.rows(), relevant.indices) >= 0
            relevant = relevant.where(~seen)
        cases = Cases(queries, self.user, relevant, include_seen)
        return cases.take(np.flatnonzero(relevant.lengths() > 0))

    def queries(self, events: EventLog) -> Batch:
        ids = self.train.users.ids
        return self.train.queries_of_events(
            events,
            users=[ids[user] for user in self.user.tolist()],
            context=self.train.situations[self.events.column("situation")[self.starts]],
        )
