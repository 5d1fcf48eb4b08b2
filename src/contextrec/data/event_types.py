"""What kinds of event there are, what they are called, and how much each says for its item."""

from collections.abc import Mapping
from enum import IntEnum

from contextrec.data.names import plain_name, words_of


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
_TYPES_BY_NAME = {name: event_type for event_type, names in _NAMES.items() for name in names.split()}

# Any other name goes by its words. The first row with one of them decides, so "Order Refunded" is a return, "Cart
# Viewed" is a view, and "Checkout Started" is not yet a purchase.
_WORDS: list[tuple[EventType | None, str]] = [
    (None, "not no failed error abandon abandoned"),
    (EventType.DISLIKE, "dislike disliked downvote downvoted"),
    (EventType.REMOVAL, "remove removed delete deleted unliked unsave unstar unfavorite unfavourite"),
    (EventType.RETURN, "return returned refund refunded cancel cancelled canceled cancellation"),
    (EventType.SKIP, "skip skipped"),
    (EventType.IMPRESSION, "impression impressions shown displayed"),
    (EventType.VIEW, "view viewed click clicked select selected opened played watched visited"),
    (EventType.CART, "cart basket bag add added wishlist like liked star starred favorite favourite saved shared"),
    (EventType.PURCHASE, "purchase purchased buy bought order ordered transaction paid booked"),
    (EventType.CART, "checkout"),
]
_COMPLETION_WORDS = {"complete", "completed", "success"}


def usual_type(name: str) -> EventType | None:
    """Return the type that an event's name stands for, or None if the name does not show it."""
    if plain_name(name) in _TYPES_BY_NAME:
        return _TYPES_BY_NAME[plain_name(name)]
    words = set(words_of(name))
    if "checkout" in words and words & _COMPLETION_WORDS and "step" not in words:
        return EventType.PURCHASE
    for event_type, signs in _WORDS:
        if words.intersection(signs.split()):
            return event_type
    return None


def classify(name: str, weights: Mapping[str, float]) -> tuple[EventType, float]:
    """Return the type and the weight of the events called `name`.

    Args:
        name: The name as it was written. It is empty for an event with no type.
        weights: Weights that replace the usual ones, by plain name. A name whose weight contradicts its usual type,
            or that has no usual type, gets the type that is nearest in weight.
    """
    if not name:
        return EventType.NONE, 1.0
    usual = usual_type(name)
    weight = weights.get(plain_name(name), 1.0 if usual is None else WEIGHTS[usual])
    if usual is not None and (weight == WEIGHTS[usual] or weight * WEIGHTS[usual] > 0):
        return usual, weight
    if weight == 0:
        return EventType.SKIP, weight
    same_sign = [event_type for event_type, other in WEIGHTS.items() if other * weight > 0]
    return min(same_sign, key=lambda event_type: abs(WEIGHTS[event_type] - weight)), weight
