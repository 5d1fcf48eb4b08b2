"""Deciding whether a table holds ratings, counts or event types, and on what scale."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from contextrec.data import cells
from contextrec.data.events import EventTable
from contextrec.data.feedback import ANY_AMOUNT, EVENT_WEIGHTS, Feedback, plain_name
from contextrec.data.options import ReadOptions
from contextrec.data.roles import COUNTS
from contextrec.errors import DataError, SettingError, counted, some, unknown
from contextrec.kernels.jit import Floats

POSITIVE_SHARE = 0.7  # of the way up the scale: 4 of 1-5 and of 0.5-5, 8 of 1-10


def read_feedback(parts: list[EventTable], options: ReadOptions, notes: list[str]) -> tuple[Feedback, Floats]:
    """Live events are taken as the server took them, on the scale of the files."""
    files, logs = [part for part in parts if not part.log], [part for part in parts if part.log]
    live = [row for part in logs for row in part.table.frame.select("rating", "event").iter_rows()]
    typed = {
        name: weight for name, weight in options.weights.items() if name in {plain_name(kind or "") for _, kind in live}
    }
    feedback, values = _settled(files or logs, options, notes, typed)
    feedback = replace(feedback, event_weights=feedback.event_weights | typed)
    taken = np.array([feedback.value_of_logged(*row) for row in live], np.float32)
    return feedback, np.append(values, taken) if files and logs else values if files else taken


def _settled(
    parts: list[EventTable], options: ReadOptions, notes: list[str], live: Mapping[str, float]
) -> tuple[Feedback, Floats]:
    values = np.concatenate([_column(part, options) for part in parts], dtype=np.float32)
    given = values if not np.isnan(values.sum()) else values[~np.isnan(values)]
    typed = any("event" in part.roles and part.table.frame[part.roles["event"]].count() for part in parts)
    kind = options.feedback or _kind(parts, values, given, typed)
    if kind == "ratings":
        return _ratings(values, options, notes)
    ignored = (
        bool(len(given))
        and options.feedback is None
        and not _named_as_counts(parts)
        and (typed or given.min() == given.max())
    )
    if ignored:
        values = np.full(len(values), np.nan, np.float32)
    weights: dict[str, float] = {}
    amounts = values if len(given) == len(values) and not ignored else np.where(np.isnan(values), 1, values)
    if typed:
        amounts = amounts * np.concatenate([_event_weights(part, options, weights) for part in parts])
        if strange := sorted(weights.keys() - EVENT_WEIGHTS.keys() - options.weights.keys()):
            notes.append(f"Event types that count as 1 until --weight TYPE=N says otherwise: {some(strange, 10)}.")
    for name in options.weights.keys() - weights.keys() - live.keys():
        raise SettingError(unknown("event type in --weight", name, weights), "weights")
    if (against := np.count_nonzero(amounts <= 0)) == len(amounts):
        raise DataError(f"{parts[0].table.name}: no event has an amount above 0. Check --column and --weight.")
    if against:
        notes.append(f"{counted(against, 'event')} of 0 or less: seen, and counted against the item.")
    positive = ANY_AMOUNT if options.positive is None else options.positive
    scale = float(amounts.min()), float(amounts.max())
    return Feedback("counts", *scale, positive, None, dict(sorted(weights.items())), bool(ignored)), amounts.astype(
        np.float32
    )


def values_on(feedback: Feedback, part: EventTable, options: ReadOptions) -> Floats:
    """The values of further events, on a scale that is already settled."""
    values = _column(part, options).astype(np.float32)
    if feedback.rated:
        if "rating" not in part.roles:  # a bare list of pairs names items that their users like
            return np.full(len(values), feedback.high, np.float32)
        values = np.where(values == feedback.unrated, np.float32(np.nan), values)
        if (outside := (values < min(feedback.low, 0)) | (values > 1.25 * feedback.high)).any():
            problem = f"is outside the events' scale of {feedback.low:g} to {feedback.high:g}. Use one scale for both."
            raise part.table.error(int(outside.argmax()), part.roles["rating"], problem)
        return values
    return np.where(np.isnan(values) | feedback.ignores_numbers, np.float32(1), values) * _event_weights(
        part, options, {}
    )


def _column(part: EventTable, options: ReadOptions) -> Floats:
    if "rating" not in part.roles:
        return np.full(part.table.frame.height, np.nan, np.float32)
    return cells.numbers(part.table, part.roles["rating"], options.decimal)


def _named_as_counts(parts: list[EventTable]) -> bool:
    return plain_name(parts[0].roles.get("rating", "")) in COUNTS


def _kind(parts: list[EventTable], values: Floats, given: Floats, typed: bool) -> str:
    if not len(given) or _named_as_counts(parts) or (typed and 2 * len(given) < len(values)):
        return "counts"
    low, high = given.min(), given.max()
    if low == high:
        return "counts"
    if high <= 10 or low < 0:
        return "ratings"
    beyond = np.unique(given[given > 10])
    if len(beyond) <= 3 and np.count_nonzero(given > 10) < max(2, 0.01 * len(given)) and np.median(given) > 2:
        part, row = parts[0], int(np.argmax(values > 10))
        for part in parts:
            if row < part.table.frame.height:
                break
            row -= part.table.frame.height
        problem = "is far outside the other ratings. Mend it, or pass --feedback ratings or --feedback counts."
        raise part.table.error(row, part.roles["rating"], problem)
    return "counts" if high > 100 or np.median(given) < 0.2 * high else "ratings"


def _ratings(values: Floats, options: ReadOptions, notes: list[str]) -> tuple[Feedback, Floats]:
    if blank := np.count_nonzero(np.isnan(values)):
        notes.append(f"{counted(blank, 'row')} with no rating: taken as seen, not rated.")
    unrated = _spike_at_zero(values) if options.unrated == "auto" else options.unrated
    assert not isinstance(unrated, str)
    if unrated is not None:
        share = np.mean(values == unrated)
        notes.append(f"{share:.0%} of the rows are {unrated:g}: taken as seen, not rated (--unrated none keeps it).")
        values = np.where(values == unrated, np.float32(np.nan), values)
    if np.isnan(values).all() or (low := float(np.nanmin(values))) == (high := float(np.nanmax(values))):
        raise DataError("The ratings have fewer than two values, so they make no scale. Pass --feedback counts.")
    positive = options.positive
    if positive is None:
        # Where nobody gave the lowest marks, the scale still starts at 1.
        bottom = min(low, 1)
        positive = float(np.nanmin(values[values >= np.float32(bottom + POSITIVE_SHARE * (high - bottom))]))
    elif positive > high:
        raise SettingError(f"--positive is {positive:g}, but the ratings end at {high:g}. Lower it.", "positive")
    return Feedback("ratings", min(low, 1), high, positive, unrated), values


def _spike_at_zero(values: Floats) -> float | None:
    zeros = np.count_nonzero(values == 0)
    if zeros < 0.1 * len(values) or np.nanmin(values) < 0:
        return None
    marks, counts = np.unique(values[values > 0], return_counts=True)
    # On a true scale, the lowest marks are about as common as 0 itself.
    return 0.0 if len(marks) >= 3 and marks[0] >= 0.5 and zeros > 4 * counts[0] and zeros > counts.max() / 2 else None


def _event_weights(part: EventTable, options: ReadOptions, found: dict[str, float]) -> Floats:
    if "event" not in part.roles:
        return np.ones(part.table.frame.height, np.float32)
    events = cells.coded(part.table.frame[part.roles["event"]])
    if len(events.texts) > 200:
        raise DataError(
            f"{part.table.name}: column {part.roles['event']!r} has {len(events.texts):,} values, too many for "
            "event types. Name the right column, or pass --column event= to use none."
        )
    known = EVENT_WEIGHTS | dict(options.weights)
    weights = [known.get(plain_name(text), 1.0) for text in events.texts]
    found.update((plain_name(text), weight) for text, weight in zip(events.texts, weights, strict=True) if text)
    return np.array(weights, np.float32).take(events.codes)
