"""A request's rules and the model's default ones, resolved against the catalogue as it is now."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from contextrec.core.caching import cached_method
from contextrec.core.notes import Note, counted
from contextrec.core.request import Request
from contextrec.data.catalogue import Catalogue
from contextrec.kernels.jit import Flags, Floats
from contextrec.pipeline.business.caps import Cap, Caps
from contextrec.pipeline.business.derived_columns import DerivedColumns
from contextrec.pipeline.business.matching import Matcher
from contextrec.pipeline.business.rule_set import LARGEST_FACTOR, LEAST_FACTOR, NO_RULES, Condition, Promotion, RuleSet
from contextrec.pipeline.business.selection import Selection, in_all, mask_of
from contextrec.pipeline.options import ListOptions, checked_count, checked_novelty, checked_offset, item_indices

CACHED_CELLS = 2**22  # in each cache of masks or factors
LEAST_CACHED, MOST_CACHED = 8, 64


class Pins(NamedTuple):
    """The pinned items that the filters allow, which may be none."""

    items: list[int]
    """In their order."""
    mask: Flags


class ListPlan(NamedTuple):
    """All that a request asks of each list, in indices."""

    options: ListOptions
    """What the ranking itself honours. Its `n` is the length of the page."""
    catalogue: Catalogue
    """The items that the indices refer to."""
    offset: int = 0
    caps: Caps | None = None
    pins: Pins | None = None
    """None if no rule pins any item."""


class _Resolved(NamedTuple):
    allowed: Flags | None
    promotion: Floats | None
    caps: Caps | None
    pins: Pins | None
    notes: list[Note]


class RuleBook:
    """Resolves rules against one state of the catalogue.

    It remembers whole sets of rules, so a repeated one costs nothing and gives the same arrays. It also remembers
    single conditions, so a request that differs in one value pays only for that one.

    Attributes:
        catalogue: The items.
        shown: Those that are not hidden, or None for all.
    """

    def __init__(self, catalogue: Catalogue, shown: Flags | None, defaults: RuleSet, matcher: Matcher) -> None:
        """`defaults` are the model's own rules, and `matcher` is that of `catalogue`."""
        self.catalogue = catalogue
        self.shown = shown
        self._size = len(catalogue)
        self._defaults = defaults
        self._matcher = matcher
        remembered = min(max(CACHED_CELLS // max(self._size, 1), LEAST_CACHED), MOST_CACHED)
        self.resolved = cached_method(self._resolved, size=remembered)
        self._cached_matching = cached_method(self._matching, size=remembered)
        self._cached_factors = cached_method(self._factors, size=LEAST_CACHED)
        self._cached_caps = cached_method(self._caps, size=LEAST_CACHED)

    def _resolved(self, rules: RuleSet, *, with_defaults: bool) -> _Resolved:
        """Both sets of rules hold. Only the request's get notes, since the fit gave those on the model's."""
        defaults = self._defaults if with_defaults else NO_RULES
        notes: list[Note] = []
        allowed = self._allowed(rules, self._allowed_by_default if with_defaults else self.shown, notes)
        promotion = caps = pins = None
        if rules.promote or defaults.promote:
            promotion, promotion_notes = self._cached_factors(rules.promote, defaults.promote)
            notes += promotion_notes
        if rules.max_per or defaults.max_per:
            caps = self._cached_caps(rules.max_per + defaults.max_per)
        if rules.pin or defaults.pin:
            pinned = self._indices(rules.pin, "pin", notes) + self._indices(defaults.pin, "pin", [])
            pinned = [item for item in dict.fromkeys(pinned) if allowed is None or allowed[item]]
            pins = Pins(pinned, mask_of(pinned, self._size))
        return _Resolved(allowed, promotion, caps, pins, list(dict.fromkeys(notes)))

    @cached_property
    def _allowed_by_default(self) -> Flags | None:
        return self._allowed(self._defaults, self.shown, notes=[])

    def _allowed(self, rules: RuleSet, among: Flags | None, notes: list[Note]) -> Flags | None:
        """The items of `among` that pass the filters. None stands for all items."""
        selections = [] if among is None else [Selection(among)]
        if rules.only is not None:
            selections.append(Selection(only=np.array(self._indices(rules.only, "only", notes), np.int32)))
        if rules.exclude:
            selections.append(Selection(without=np.array(self._indices(rules.exclude, "exclude", notes), np.int32)))
        selections += self._selections(rules.where, "where", notes)
        return in_all(selections, self._size) if selections else None

    def _factors(self, own: tuple[Promotion, ...], defaults: tuple[Promotion, ...]) -> tuple[Floats, list[Note]]:
        """The factors of all promotions that an item meets multiply."""
        notes: list[Note] = []
        factors = np.ones(self._size)
        for place, promotion in enumerate(own + defaults):
            selections = self._selections(promotion.where, "promote", notes if place < len(own) else [])
            factors[in_all(selections, self._size)] *= promotion.factor
        return factors.clip(LEAST_FACTOR, LARGEST_FACTOR).astype(np.float32), notes

    def _caps(self, max_per: tuple[tuple[str, int], ...]) -> Caps:
        return Caps([Cap(self._matcher.attribute(column, "max_per").main, most) for column, most in max_per])

    def _selections(self, conditions: Iterable[Condition], field: str, notes: list[Note]) -> list[Selection]:
        selections = []
        for condition in conditions:
            selection, own_notes = self._cached_matching(condition, field)
            selections.append(selection)
            notes += own_notes
        return selections

    def _matching(self, condition: Condition, field: str) -> tuple[Selection, list[Note]]:
        notes: list[Note] = []
        return self._matcher.matching(condition, field, notes), notes

    def _indices(self, ids: Sequence[str], field: str, notes: list[Note]) -> list[int]:
        return [item for item in item_indices(self.catalogue, ids, field, notes).tolist() if item >= 0]


class RuleBooks:
    """Keeps a model's rule book in step with its live state."""

    def __init__(self, default_rules: Mapping[str, Any], timezone: str) -> None:
        """`default_rules` are keyword arguments of `Request`."""
        self._defaults = RuleSet.of(Request(**default_rules))
        self._timezone = timezone
        self._derived = DerivedColumns()
        self._latest: RuleBook | None = None

    def of(self, catalogue: Catalogue, shown: Flags | None) -> RuleBook:
        """Return the book for these items, which is the same one until either argument is another object."""
        book = self._latest
        if book is None or book.catalogue is not catalogue or book.shown is not shown:
            matcher = Matcher(catalogue, self._timezone, self._derived)
            book = self._latest = RuleBook(catalogue, shown, self._defaults, matcher)
        return book


def check_default_rules(rules: RuleSet, catalogue: Catalogue, timezone: str) -> list[Note]:
    """Try a model's default rules on its items, and return the notes for its fit.

    Raises:
        SettingError: A rule names an unknown column, or a value of the wrong type.
    """
    book = RuleBooks({}, timezone).of(catalogue, shown=None)
    resolved = book.resolved(rules, with_defaults=False)
    if resolved.allowed is None:
        return resolved.notes
    text = "The default rules let {allowed:,} of {items} be listed."
    allowed = int(np.count_nonzero(resolved.allowed))
    return [*resolved.notes, Note("default_rules", text, allowed=allowed, items=counted(len(catalogue), "item"))]


def resolve_request(request: Request, book: RuleBook, notes: list[Note]) -> ListPlan:
    """Check a request, and turn its ids and rules into indices.

    Args:
        request: The caller's options.
        book: That of the catalogue as it is now.
        notes: Gets a note on each unknown item or value.

    Raises:
        SettingError: An option has no usable value.
    """
    resolved = book.resolved(RuleSet.of(request), with_defaults=request.default_rules)
    notes += resolved.notes
    options = ListOptions(
        n=checked_count(request.n),
        novelty=checked_novelty(request.novelty),
        allowed=resolved.allowed,
        include_seen=request.include_seen,
        promotion=resolved.promotion,
    )
    offset = checked_offset(request.offset)
    return ListPlan(options, book.catalogue, offset, resolved.caps, resolved.pins)
