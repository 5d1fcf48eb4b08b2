"""Association rules from one item to another in the same order: "bought together"."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from contextrec.context.base import LEAST_CITED_LIFT
from contextrec.core.stored import stored
from contextrec.data.dataset import Dataset
from contextrec.data.event_log import EventLog
from contextrec.data.event_types import EventType
from contextrec.data.timeline import OPEN_ORDER, choices
from contextrec.kernels.jit import Flags, Floats, Ints
from contextrec.kernels.proposals import locate
from contextrec.kernels.sparse import Sparse, count_pairs, stacked
from contextrec.kernels.threads import parallel_map

LEAST_CUSTOMERS = 3
LEAST_CONFIDENCE = 0.05
RULES_PER_ITEM = 50
LARGEST_USUAL_ORDER = 100  # a larger one pairs everything with everything, so it is in a rule's figures but makes none
LARGEST_ORDER = 2000  # a larger one is left out, since the work grows with the square of its size
PAIRS_AT_ONCE = 2**22


class RuleFigures(NamedTuple):
    """The measures of one rule."""

    orders: int
    support: float
    confidence: float
    lift: float


@stored("basket-rules")
@dataclass(frozen=True)
class BasketRules:
    """Rules of the form `item => other item`, with the counts behind them."""

    counts: Sparse
    """Items x other items, with sorted rows and one entry for each rule: the orders that hold both."""
    item_orders: Floats
    """The orders that hold each item."""
    total: int
    """The number of orders."""

    @classmethod
    def none(cls, items: int) -> "BasketRules":
        """Return no rules, for a catalogue of this size."""
        return cls(Sparse.empty(items, items), np.zeros(items), total=0)

    def __len__(self) -> int:
        return len(self.counts.indices)

    @cached_property
    def antecedent(self) -> Ints:
        """Each rule's first item."""
        return self.counts.rows()

    @cached_property
    def confidence(self) -> Floats:
        """The share of the first item's orders that hold the other."""
        return np.asarray(self.counts.values / self.item_orders[self.antecedent])

    @cached_property
    def lift(self) -> Floats:
        """Each rule's confidence over the other item's share of all orders."""
        return np.asarray(self.confidence * self.total / self.item_orders[self.counts.indices])

    def figures(self, rule: int) -> RuleFigures:
        """Return the measures of the rule at this entry of `counts`."""
        orders = int(self.counts.values[rule])
        return RuleFigures(orders, orders / self.total, float(self.confidence[rule]), float(self.lift[rule]))


def purchases(events: EventLog) -> Flags:
    """Return the events that are purchases: by their type or, with no type, by being in a placed order."""
    types, orders = events.column("type"), events.column("order")
    in_placed_order = (orders >= 0) & (orders != OPEN_ORDER)
    return np.asarray((types == EventType.PURCHASE) | ((types == EventType.NONE) & in_placed_order))


def mine_basket_rules(data: Dataset) -> BasketRules:
    """Find each item's strongest rules.

    A rule needs several customers who had both items in an order of usual size, and enough confidence and lift.

    Args:
        data: The events. Only purchases that name their order count.

    Returns:
        The rules, which are none if the data has no orders.
    """
    orders, customer = _orders(data)
    item_orders = orders.column_sums().astype(np.float64)
    by_item = orders.transposed()

    usual = orders.where((orders.lengths() <= LARGEST_USUAL_ORDER)[orders.rows()])
    buyers, buyer = count_pairs(usual.indices, customer[usual.rows()], orders.width, len(data.users))
    orders_by_buyer, _ = count_pairs(buyer, usual.rows(), len(buyers.indices), orders.height)

    def rules_from(span: tuple[int, int]) -> Sparse:
        start, stop = span
        # One row for each item and customer, with all that the customer ever had in an order with the item.
        companions = orders_by_buyer.between(buyers.indptr[start], buyers.indptr[stop]) @ usual
        item = buyers.between(start, stop).rows()[companions.rows()]
        customers, _ = count_pairs(item, companions.indices, stop - start, orders.width)
        is_other_item = customers.indices != start + customers.rows()
        pairs = customers.where(is_other_item & (customers.values >= LEAST_CUSTOMERS))

        together = by_item.between(start, stop) @ orders
        (entries,) = locate(together, pairs)
        counts = pairs.with_values(together.values[entries])
        confidence = counts.values / item_orders[start + counts.rows()]
        lift = confidence * orders.height / item_orders[counts.indices]
        return _strongest(counts.where((confidence >= LEAST_CONFIDENCE) & (lift >= LEAST_CITED_LIFT)), item_orders)

    pairs_by_item = by_item.row_sums(orders.lengths()[by_item.indices].astype(np.float32))
    block = np.cumsum(pairs_by_item) // PAIRS_AT_ONCE
    bounds = [0, *(np.flatnonzero(np.diff(block)) + 1).tolist(), orders.width]
    return BasketRules(stacked(parallel_map(rules_from, list(pairwise(bounds)))), item_orders, orders.height)


def _orders(data: Dataset) -> tuple[Sparse, Ints]:
    """Orders x items, with 1 where the order holds the item; and each order's customer."""
    events = data.log
    events = events.take(purchases(events) & choices(events, rated=data.feedback.rated) & (events.column("order") >= 0))
    _, first_event, order = np.unique(events.column("order"), return_index=True, return_inverse=True)
    lines, _ = count_pairs(order, events.item, len(first_event), len(data.items))
    kept = np.flatnonzero(lines.lengths() <= LARGEST_ORDER)
    return lines.with_values(np.ones_like(lines.values)).take(kept), events.user[first_event[kept]]


def _strongest(counts: Sparse, item_orders: Floats) -> Sparse:
    """Each row's rules with the highest cosine. By confidence, best sellers would fill every row."""
    rows = counts.rows()
    by_strength = np.lexsort((-counts.values / np.sqrt(item_orders[counts.indices]), rows))
    rank = np.empty(len(rows), np.int64)
    rank[by_strength] = np.arange(len(rows)) - counts.indptr[rows]
    return counts.where(rank < RULES_PER_ITEM)
