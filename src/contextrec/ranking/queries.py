"""A caller's words (ids, context values, filters) as checked indices."""

import numbers
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from contextrec.data.catalogue import Catalogue
from contextrec.data.histories import Batch, Histories, Trace
from contextrec.data.vocabulary import as_id
from contextrec.errors import SettingError, counted, some
from contextrec.kernels.jit import Flags, Ints
from contextrec.kernels.sparse import Sparse
from contextrec.kernels.threads import spans
from contextrec.ranking.fitted import Fitted
from contextrec.ranking.ranker import Queries, Request

CHUNK = 20_000  # queries whose histories are gathered at once
History = Mapping[Any, float | None] | Iterable[Any]
"""Items with their ratings or counts, or just items, which then count as liked."""


class Live(NamedTuple):
    """What has changed since the fit, as a server knows it."""

    events: Sequence[tuple[str, float]] = ()
    """The user's later events: item and value."""
    erased: bool = False
    """Whether to ignore what the fit stored of the user."""
    shown: Flags | None = None
    """The items that are not hidden."""


UNCHANGED = Live()


def listed(values: Any) -> list[Any]:
    """One value or several, as a list. A text is one value."""
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str | bytes) else [values]


def checked_count(n: Any) -> int:
    if (type(n) is not int and (not isinstance(n, numbers.Integral) or isinstance(n, bool))) or n < 1:
        raise SettingError(f"n is {n!r}. Ask for a whole number of items, 1 or more.", "n")
    return min(int(n), 2**31 - 1)


def checked_novelty(novelty: float | None) -> float | None:
    if novelty is not None and not (isinstance(novelty, numbers.Real) and 0 <= novelty <= 1):
        raise SettingError(f"novelty is {novelty!r}. Give a number from 0 (best sellers) to 1 (long tail).", "novelty")
    return novelty


def request(
    catalogue: Catalogue,
    notes: list[str],
    n: int,
    novelty: float | None,
    exclude: Any,
    only: Any,
    where: Mapping[str, Any] | None,
    include_seen: bool,
    shown: Flags | None = None,
) -> Request:
    allowed = shown
    if exclude is not None or only is not None or where:
        allowed = np.full(len(catalogue), only is None)
        if only is not None:
            allowed[known_items(catalogue, listed(only), "only", notes)] = True
        if exclude is not None:
            allowed[known_items(catalogue, listed(exclude), "exclude", notes)] = False
        if where:
            wanted = {feature: listed(values) for feature, values in _mapping(where, "where").items()}
            allowed &= catalogue.matching(wanted, notes)
        if shown is not None:
            allowed &= shown
    return Request(checked_count(n), checked_novelty(novelty), allowed, include_seen)


def _mapping(given: Any, field: str) -> dict[str, Any]:
    if not hasattr(given, "items"):
        raise SettingError(f"{field} is {given!r}. Give a dictionary of names and values.", field)
    return {str(name): value for name, value in given.items()}


def known_items(catalogue: Catalogue, ids: Sequence[Any], field: str, notes: list[str]) -> Ints:
    indices = _noting_unknown(catalogue, ids, field, notes)
    return indices[indices >= 0]


def _noting_unknown(catalogue: Catalogue, ids: Sequence[Any], field: str, notes: list[str]) -> Ints:
    indices = catalogue.items.indices([as_id(item) for item in ids])
    if missing := [repr(item) for item, index in zip(ids, indices.tolist(), strict=True) if index < 0]:
        notes.append(f"Ignored {counted(len(missing), 'unknown item')} in {field}: {some(missing)}.")
    return indices


def user_id(user: Any) -> str | None:
    if not isinstance(user, str | bytes) and hasattr(user, "__len__"):
        raise SettingError("user holds several values. Give one id, or pass a table of them to recommend_many.", "user")
    return None if user is None else as_id(user) or None


def one_query(
    fitted: Fitted,
    name: str | None,
    history: History | None,
    context: Mapping[str, Any] | None,
    trace: Trace,
    live: Live,
) -> Queries:
    index = -1 if name is None or live.erased else fitted.users.index(name)
    histories = fitted.histories.between(index, index + 1) if index >= 0 else fitted.histories.take(np.array([-1]))
    stored: Ints | None = np.array([index]) if index >= 0 else None
    if history is not None or live.events:
        histories, stored = _extended(fitted, histories, history, live, trace.notes), None
    situation = fitted.context.situation(None if context is None else _mapping(context, "context"), index, trace.notes)
    return Queries(Batch(histories, [None if live.erased else name], stored, trace), np.array([situation], np.int32))


def _extended(fitted: Fitted, own: Histories, history: History | None, live: Live, notes: list[str]) -> Histories:
    """A new rating replaces the stored one, and a new count adds to it."""
    feedback, catalogue = fitted.feedback, fitted.catalogue
    given = list(history.items()) if hasattr(history, "items") else listed(() if history is None else history)  # type: ignore[union-attr]
    given = [entry if isinstance(entry, tuple | list) and len(entry) == 2 else (entry, None) for entry in given]
    items = [catalogue.items.index(item) for item, _ in live.events]
    items += _noting_unknown(catalogue, [item for item, _ in given], "history", notes).tolist()
    amounts = [value for _, value in live.events] + [feedback.value_of(_rating(item, rating)) for item, rating in given]
    old = own.strengths.indices.tolist()
    values = dict(zip(old, own.values.tolist(), strict=True))
    strengths = dict(zip(old, own.strengths.values.tolist(), strict=True))
    for item, amount in zip(items, amounts, strict=True):
        if item >= 0 and not (amount != amount and item in values):
            values[item] = amount if feedback.rated else values.get(item, 0) + (amount if amount == amount else 0)
            strengths[item] = np.nan
    order = sorted(values)
    merged, kept = (np.array([part[item] for item in order], np.float32) for part in (values, strengths))
    kept = np.where(np.isnan(kept), feedback.strengths(merged), kept)
    return Histories(Sparse(np.array([0, len(order)]), np.array(order, np.uint32), kept, len(catalogue)), merged)


def _rating(item: Any, rating: Any) -> float | None:
    try:
        return None if rating is None else float(rating)
    except (TypeError, ValueError, OverflowError):
        raise SettingError(f"The history rates item {item!r} as {rating!r}. Give a number.", "history") from None


def of_users(fitted: Fitted, users: Ints, ids: Sequence[str | None], trace: Trace) -> Batch:
    """Known users with their stored histories, and users at -1 with none."""
    return Batch(fitted.histories.take(users), ids, users if users.min(initial=0) >= 0 else None, trace)


def of_names(fitted: Fitted, ids: list[str], trace: Trace, live: Mapping[str, Live]) -> Batch:
    if not live:
        return of_users(fitted, fitted.users.indices(ids), ids, trace)
    rows = [one_query(fitted, name, None, None, trace, live.get(name, UNCHANGED)).batch.histories for name in ids]
    named = [None if live.get(name, UNCHANGED).erased else name for name in ids]
    return Batch(Histories.stacked(rows), named, None, trace)


def everyone(
    fitted: Fitted, span: tuple[int, int], context: Mapping[str, Any] | None, trace: Trace
) -> Iterator[Queries]:
    """The users of a span, in chunks."""
    first = span[0]
    situations = overlaid(fitted, fitted.context.traits[slice(*span)], context, trace.notes)
    chunks = ((first + start, first + stop) for start, stop in spans(span[1] - first, CHUNK))
    return (
        Queries(
            Batch(fitted.histories.between(start, stop), fitted.users.ids[start:stop], np.arange(start, stop), trace),
            situations[start - first : stop - first],
        )
        for start, stop in chunks
    )


def overlaid(fitted: Fitted, situations: Ints, context: Mapping[str, Any] | None, notes: list[str]) -> Ints:
    """The situations with the given context laid over each."""
    given = fitted.context.codes(_mapping({} if context is None else context, "context"), notes)
    situations = situations.copy()
    situations[:, list(given)] = list(given.values())
    return situations
