"""A request's rules and the model's default ones, resolved against the catalogue as it is now."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from contextrec.core.caching import cached_method
from contextrec.core.notes import Note, counted
from contextrec.core.request import Request
from contextrec.data.catalogue import Catalogue
from contextrec.kernels.jit import Flags, Floats
from contextrec.pipeline.business.caps import Cap, Headroom
from contextrec.pipeline.business.derived_columns import DerivedColumns
from contextrec.pipeline.business.matching import Matcher
from contextrec.pipeline.business.rule_set import LARGEST_FACTOR, LEAST_FACTOR, NO_RULES, Condition, Promotion, RuleSet
from contextrec.pipeline.options import ListOptions, checked_count, checked_novelty, checked_offset, item_indices

CACHED_CELLS = 2**24  # in each cache of masks or factors
LEAST_CACHED, MOST_CACHED = 8, 64


class Pins(NamedTuple):
    """The pinned items that the filters allow."""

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
    caps: tuple[Cap, ...] = ()
    pins: Pins | None = None
    headroom: Headroom | None = None
    """That of the caps, if there are any."""


class _Resolved(NamedTuple):
    allowed: Flags | None
    promotion: Floats | None
    caps: tuple[Cap, ...]
    pins: Pins | None
    headroom: Headroom | None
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
        self._defaults = defaults
        self._matcher = matcher
        size = min(max(CACHED_CELLS // max(len(catalogue), 1), LEAST_CACHED), MOST_CACHED)
        self.resolved = cached_method(self._resolved, size=size)
        self._cached_matching = cached_method(self._matching, size=size)
        self._cached_factors = cached_method(self._factors, size=LEAST_CACHED)
        self._headroom_of = lru_cache(size)(lambda caps: Headroom())
        self._cached_allowed = cached_method(self._allowed, size=size)

    def _resolved(self, rules: RuleSet, *, with_defaults: bool) -> _Resolved:
        """Both sets of rules hold. Only the request's get notes, since the fit gave those on the model's."""
        defaults = self._defaults if with_defaults else NO_RULES
        allowed, filter_notes = self._cached_allowed(
            rules.where, rules.exclude, rules.only, with_defaults=with_defaults
        )
        promotion, promotion_notes = self._cached_factors(rules.promote, defaults.promote)
        notes = [*filter_notes, *promotion_notes]
        caps = tuple(
            Cap(self._matcher.attribute(column, "max_per").main, most, allowed)
            for column, most in rules.max_per + defaults.max_per
        )
        pinned = self._indices(rules.pin, "pin", notes) + self._indices(defaults.pin, "pin", [])
        pinned = [item for item in dict.fromkeys(pinned) if allowed is None or allowed[item]]
        pins = Pins(pinned, self._mask_of(pinned)) if pinned else None
        headroom = self._headroom_of(rules.max_per + defaults.max_per) if caps else None
        return _Resolved(allowed, promotion, caps, pins, headroom, list(dict.fromkeys(notes)))

    def _allowed(
        self,
        where: tuple[Condition, ...],
        exclude: tuple[str, ...],
        only: tuple[str, ...] | None,
        *,
        with_defaults: bool,
    ) -> tuple[Flags | None, list[Note]]:
        notes: list[Note] = []
        base = self.shown
        if with_defaults and self._defaults != NO_RULES:
            defaults = self._defaults
            base, _ = self._cached_allowed(defaults.where, defaults.exclude, defaults.only, with_defaults=False)
        masks = [] if base is None else [base]
        if only is not None:
            masks.append(self._mask_of(self._indices(only, "only", notes)))
        if exclude:
            masks.append(~self._mask_of(self._indices(exclude, "exclude", notes)))
        masks += self._masks(where, "where", notes)
        return (_all_of(masks) if masks else None), notes

    def _factors(self, own: tuple[Promotion, ...], defaults: tuple[Promotion, ...]) -> tuple[Floats | None, list[Note]]:
        """The factors of all promotions that an item meets multiply."""
        notes: list[Note] = []
        if not own and not defaults:
            return None, notes
        factors = np.ones(len(self.catalogue))
        for place, promotion in enumerate(own + defaults):
            masks = self._masks(promotion.where, "promote", notes if place < len(own) else [])
            factors[_all_of(masks)] *= promotion.factor
        return factors.clip(LEAST_FACTOR, LARGEST_FACTOR).astype(np.float32), notes

    def _masks(self, conditions: Iterable[Condition], field: str, notes: list[Note]) -> list[Flags]:
        masks = []
        for condition in conditions:
            mask, own_notes = self._cached_matching(condition, field)
            masks.append(mask)
            notes += own_notes
        return masks

    def _matching(self, condition: Condition, field: str) -> tuple[Flags, list[Note]]:
        notes: list[Note] = []
        return self._matcher.matching(condition, field, notes), notes

    def _indices(self, ids: Sequence[str], field: str, notes: list[Note]) -> list[int]:
        if not ids:
            return []
        return [item for item in item_indices(self.catalogue, ids, field, notes).tolist() if item >= 0]

    def _mask_of(self, items: list[int]) -> Flags:
        mask = np.zeros(len(self.catalogue), np.bool_)
        mask[items] = True
        return mask


def _all_of(masks: Sequence[Flags]) -> Flags:
    """Makes one new array at most, and changes none of the masks, which are cached."""
    if len(masks) == 1:
        return masks[0]
    passes = masks[0] & masks[1]
    for mask in masks[2:]:
        passes &= mask
    return passes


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
    return ListPlan(options, book.catalogue, offset, resolved.caps, resolved.pins, resolved.headroom)
