"""What a split must keep for the scenarios that go by the order of events."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from contextrec.core.errors import DataError
from contextrec.data.dataset import Dataset
from contextrec.data.splits import Split, divide
from contextrec.data.timeline import Timeline


def of_whole_orders(data: Dataset, make: Callable[[Dataset], Iterable[Split]]) -> Iterator[Split]:
    """Yield the random splits of `make`, with all lines of an order on one side.

    Args:
        data: Events with orders.
        make: Splits a data set that has one event for each order. Each event must move on its own.
    """
    timeline = Timeline(data.ordered.events, len(data.users), len(data.items))
    step = np.empty(len(data), np.int32)
    step[data.ordering] = timeline.step
    first_lines = data.ordering[timeline.starts_step]
    for _, test in make(replace(data, order=step).take(first_lines)):
        assert test.order is not None
        yield divide(data, np.isin(step, test.order))


def after_training(split: Split) -> Split:
    """Return a split of two tables, with each user's test events sorting after their training events.

    Each table numbers its positions by itself, and may lack a column that the other has. Where both have times,
    those still decide.

    Raises:
        DataError: Nothing says in what order a user's test events came.
    """
    train, test = split
    if not test.is_ordered and len(np.unique(test.user)) < len(test):
        text = (
            "The test table has several events for a user, and nothing says in what order they came. "
            "Give it the timestamp, position or order column that the events have."
        )
        raise DataError(text, code="needs_order")
    rank = np.empty(len(test), np.int64)
    rank[test.ordering] = np.arange(len(test))

    def after(column: str) -> int:
        return int(train.log.column(column).max()) + 1

    test = replace(test, position=after("position") + rank)
    if train.time is not None and test.time is None:
        test = replace(test, time=np.full(len(test), after("time")))
    if train.session is not None and test.session is None:
        test = replace(test, session=(after("session") + test.user).astype(np.int32))
    if train.order is not None and test.order is None:
        test = replace(test, order=(after("order") + rank).astype(np.int32))
    return Split(train, test)
