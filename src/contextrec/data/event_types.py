"""What kinds of event there are, what they are called, and how much each says for its item."""

from collections.abc import Mapping
from enum import IntEnum


class EventType(IntEnum):
    """The kind of an event. Events carry these numbers, and model files store them."""

    NONE = 0
    """The event names no type."""
    VIEW = 1
    CART = 2
    PURCHASE = 3
    SKIP = 4
    REMOVAL = 5
    RETURN = 6
    DISLIKE = 7
    IMPRESSION = 8
    """The item was only put in front of the user. That says nothing, so it enters no history."""


# From the strongest sign of interest down.
WEIGHTS = {
    EventType.PURCHASE: 5.0,
    EventType.CART: 3.0,
    EventType.VIEW: 1.0,
    EventType.IMPRESSION: 0.0,
    EventType.SKIP: -1.0,
    EventType.REMOVAL: -3.0,
    EventType.RETURN: -5.0,
    EventType.DISLIKE: -10.0,
}
_NAMES = {
    EventType.PURCHASE: "purchase purchased buy bought order transaction checkout booking subscribe",
    EventType.CART: "cart addtocart add wishlist addtowishlist favorite favourite fav like save share bookmark",
    EventType.VIEW: "view viewed click clicked pv open play listen watch read visit pageview viewitem",
    EventType.IMPRESSION: (
        "impression impressions impressed itemimpression productimpression shown show served displayed exposure "
        "exposed recommended viewitemlist productlistviewed"
    ),
    EventType.SKIP: "skip skipped",
    EventType.REMOVAL: "removefromcart unlike",
    EventType.RETURN: "return returned refund refunded cancel cancelled canceled",
    EventType.DISLIKE: "dislike disliked hide block notinterested",
}
TYPES_BY_NAME = {name: event_type for event_type, names in _NAMES.items() for name in names.split()}


def classify(name: str, weights: Mapping[str, float]) -> tuple[EventType, float]:
    """Return the type and the weight of the events called `name`.

    Args:
        name: The name without letter case and punctuation. It is empty for an event with no type.
        weights: Weights that replace the usual ones, by name. A name whose weight contradicts its usual type, or
            that has no usual type, gets the type that is nearest in weight.
    """
    if not name:
        return EventType.NONE, 1.0
    usual = TYPES_BY_NAME.get(name)
    weight = weights.get(name, 1.0 if usual is None else WEIGHTS[usual])
    if usual is not None and (weight == WEIGHTS[usual] or weight * WEIGHTS[usual] > 0):
        return usual, weight
    if weight == 0:
        return EventType.SKIP, weight
    same_sign = [event_type for event_type, other in WEIGHTS.items() if other * weight > 0]
    return min(same_sign, key=lambda event_type: abs(WEIGHTS[event_type] - weight)), weight
