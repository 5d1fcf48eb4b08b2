"""Events in order, divided into steps. A step is one event, or one order with all its items."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from contextrec.data.event_log import JUST_NOW, NO_TIME, EventLog
from contextrec.data.feedback import Feedback
from contextrec.kernels.jit import Flags, Floats, Ints
from contextrec.kernels.sequences import latest_steps
from contextrec.kernels.sparse import Sparse, count_pairs, find

OPEN_ORDER = np.iinfo(np.int32).max  # the number of a cart, which sorts after every order that was placed
RECENT_STEPS = 30
RECENT_ITEMS = 100  # however large the latest orders were
DECAY = ((1 + np.arange(RECENT_STEPS)) ** -0.7).astype(np.float32)
"""The weight of a step, by how many steps came after it."""

View = Literal["last", "recent", "all", "cart"]
"""The part of a query that a model goes by: its last step, its latest steps, all its items, or its cart."""


def choices(events: EventLog, *, rated: bool) -> Flags:
    """Return the events in which the user chose the item. A return or a skip is none, but a low rating is one."""
    return np.ones(len(events), np.bool_) if rated else events.value > 0


def cart_events(carts: Sparse, feedback: Feedback) -> EventLog:
    """Return the items of queries x items as events: for each query one order, which is placed just now."""
    size = len(carts.indices)
    return EventLog(
        user=carts.rows().astype(np.int32),
        item=carts.indices.astype(np.int32),
        value=feedback.values(np.full(size, np.nan, np.float32), liked=True),
        time=np.full(size, JUST_NOW),
        order=np.full(size, OPEN_ORDER, np.int32),
    )


@dataclass(frozen=True, eq=False)
class Timeline:
    """The events of some users or queries, one row each, oldest first.

    Attributes:
        events: In order. Their `user` is the row.
        rows: The number of rows.
        items: The number of items in the catalogue.
    """

    events: EventLog
    rows: int
    items: int

    @classmethod
    def of(cls, events: EventLog, rows: int, items: int, *, rated: bool) -> "Timeline":
        """Return the timeline of ordered events. Only their `choices` are steps."""
        chosen = choices(events, rated=rated)
        return cls(events if chosen.all() else events.take(chosen), rows, items)

    @cached_property
    def indptr(self) -> Ints:
        """Where each row's events start, and then their end."""
        return self.events.user.searchsorted(np.arange(self.rows + 1, dtype=self.events.user.dtype))

    @cached_property
    def starts_step(self) -> Flags:
        """Whether each event is the first of its step."""
        events = self.events
        starts = np.ones(len(events), np.bool_)
        if events.order is not None:
            same_order = (events.order[1:] == events.order[:-1]) & (events.order[1:] >= 0)
            starts[1:] = ~(same_order & (events.user[1:] == events.user[:-1]))
        return starts

    @cached_property
    def step(self) -> Ints:
        """Each event's step, numbered through all rows."""
        return np.cumsum(self.starts_step) - 1

    @cached_property
    def step_user(self) -> Ints:
        """Each step's row."""
        return self.events.user[self.starts_step]

    @cached_property
    def step_counts(self) -> Ints:
        """Each row's number of steps."""
        return np.bincount(self.step_user, minlength=self.rows)

    @cached_property
    def steps_ago(self) -> Ints:
        """For each event, how many steps of its row came after its own."""
        return np.asarray(np.cumsum(self.step_counts)[self.events.user] - 1 - self.step)

    @cached_property
    def steps(self) -> Sparse:
        """Steps x items. The n items of an order weigh `n^-1/2` each, so that a huge order says little of any pair."""
        if len(self.step_user) == len(self.events):
            ones = np.ones(len(self.events), np.float32)
            return Sparse(np.arange(len(ones) + 1), self.events.item.astype(np.uint32), ones, self.items)
        matrix, _ = count_pairs(self.step, self.events.item, len(self.step_user), self.items)
        return matrix.with_values(np.repeat(matrix.lengths() ** -0.5, matrix.lengths()))

    @cached_property
    def pairs(self) -> tuple[Sparse, Ints]:
        """Rows x items with the number of events of each pair, and each event's entry in that matrix."""
        return count_pairs(self.events.user, self.events.item, self.rows, self.items)

    @cached_property
    def return_share(self) -> float:
        """The share of the steps' items that their user had in an earlier step."""
        return 1 - len(self.pairs[0].indices) / len(self.steps.indices) if len(self.events) else 0.0

    @cached_property
    def stay_share(self) -> float:
        """Of the items of steps that have a next one, the share that are in that one too."""
        steps, items = self.steps.rows(), self.steps.indices
        has_next = np.append(self.step_user[1:] == self.step_user[:-1], values=False)[steps]
        stays = find(self.steps, steps[has_next] + 1, items[has_next]) >= 0
        return float(stays.mean()) if len(stays) else 0.0

    @cached_property
    def last(self) -> Sparse:
        """Rows x items: the last step."""
        return self.latest_steps(1)

    @cached_property
    def recent(self) -> Sparse:
        """Rows x items: the latest steps, weighted by `DECAY`. An item that recurs has several entries."""
        return self.latest_steps(RECENT_STEPS)

    def latest_steps(self, count: int) -> Sparse:
        """Return rows x items: up to `RECENT_STEPS` of the latest steps, weighted by `DECAY`."""
        indptr, items, weights = latest_steps(
            self.indptr, self.events.item, self.starts_step, DECAY[:count], RECENT_ITEMS
        )
        return Sparse(indptr, items, weights, self.items)

    @cached_property
    def times(self) -> Floats:
        """Each event's time in milliseconds, with NaN where it is not known."""
        times = self.events.column("time")
        return np.where((times == NO_TIME) | (times == JUST_NOW), np.nan, times)

    def latest(self, column: Floats, back: int | Ints = 0) -> Floats:
        """Return each row's last value of a column of the events, or the one `back` before it. NaN if there is none.

        With a column of several `back`, the result has a row for each.
        """
        places = self.indptr[1:] - (back + 1)
        if not len(column):
            return np.full(places.shape, np.nan)
        return np.where(places >= self.indptr[:-1], column.take(places, mode="clip"), np.nan)
