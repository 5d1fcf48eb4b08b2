"""A reason as data. Both its sentence and its `evidence` are made from this."""

from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from contextrec.context.basket_rules import RuleFigures

if TYPE_CHECKING:
    pass

CauseKind = Literal[
    "liked",
    "chose",
    "rated",
    "came_across",
    "in_cart",
    "bought_together",
    "follows",
    "similar",
    "ordered_before",
    "chose_before",
    "liked_before",
    "came_across_before",
    "popular",
    "popular_lately",
    "well_rated",
    "new",
    "pinned",
    "other",
    "none",
]


class Cause(NamedTuple):
    """What raised an item most. `docs/reasons.md` says which fields each kind has."""

    kind: CauseKind
    items: tuple[int, ...] = ()
    """The items that are cited, which are two at most."""
    times: int | None = None
    """How many orders, events or people stand behind it."""
    interval_days: float | None = None
    rating: float | None = None
    rule: RuleFigures | None = None
    text: str = ""
    """The model's own words, if this is its remark."""


NO_CAUSE = Cause("none")


class ContextCause(NamedTuple):
    """How the context raised an item."""

    kind: Literal["rule", "item", "habit"]
    """Whose lift it is: that of a feature value, of the item, or of the item among the user's own events."""
    conditions: tuple[tuple[str, str], ...]
    """Keys with their values."""
    lift: float
    feature: str | None = None
    value: str | None = None


def as_evidence(cause: Cause, context: ContextCause | None, ids: list[str], *, lesser_known: bool) -> dict[str, Any]:
    """Return a reason as plain values, always with the keys of `evidence_type`. `ids` are those of all items."""
    evidence = _BLANK.copy()
    evidence["kind"] = cause.kind
    evidence["items"] = [ids[item] for item in cause.items]
    if cause.times is not None:
        evidence["count"] = cause.times
        evidence["interval_days"] = cause.interval_days
        evidence["rating"] = cause.rating
    if cause.rule is not None:
        evidence["count"], evidence["support"], evidence["confidence"], evidence["lift"] = cause.rule
    if context is not None:
        evidence["context_kind"] = context.kind
        evidence["context"] = [{"key": key, "value": value} for key, value in context.conditions]
        evidence["context_feature"] = context.feature
        evidence["context_value"] = context.value
        evidence["context_lift"] = context.lift
    evidence["lesser_known"] = lesser_known
    return evidence


_BLANK: dict[str, Any] = {
    "kind": None,
    "items": None,
    "count": None,
    "interval_days": None,
    "rating": None,
    "support": None,
    "confidence": None,
    "lift": None,
    "context_kind": None,
    "context": None,
    "context_feature": None,
    "context_value": None,
    "context_lift": None,
    "lesser_known": None,
    "pinned": False,
    "promotion": None,
}
