"""Deciding whether a table holds ratings, counts or event types, and on what scale."""

from dataclasses import replace

import numpy as np

from contextrec.core.errors import DataError, SettingError
from contextrec.core.notes import counted, some, unknown
from contextrec.data.event_types import TYPES_BY_NAME, EventType, classify
from contextrec.data.feedback import ANY_AMOUNT, Feedback, plain_name
from contextrec.io import cells
from contextrec.io.event_table import EventTable
from contextrec.io.options import ReadOptions
from contextrec.io.roles import COUNTS
from contextrec.kernels.jit import Floats, Ints

POSITIVE_SHARE = 0.7  # of the way up the scale: 4 of 1-5 and of 0.5-5, 8 of 1-10
MOST_EVENT_NAMES = 200


def read_feedback(
    parts: list[EventTable], options: ReadOptions, notes: list[str]
) -> tuple[Feedback, Floats, Ints | None]:
    """Decide what the events' numbers mean.

    The files decide, and live events are converted to their scale.

    Returns:
        The feedback, each event's value, and each event's `EventType` if any event names one.
    """
    files = [part for part in parts if not part.log]
    live = parts[-1] if parts[-1].log else None
    names = [_event_names(part) for part in files]
    weights = _event_weights(names, live, options, notes)
    numbers = [_column(part, options) for part in files]
    if files:
        typed = any(any(found.texts) for found in names if found)
        feedback = _of_numbers(files, np.concatenate(numbers, dtype=np.float32), options, notes, typed=typed)
    else:
        feedback = _of_live_events(parts[-1], options, notes)
    feedback = replace(feedback, event_weights=weights)

    valued = [_values(feedback, *columns) for columns in zip(numbers, names, strict=True)]
    if live:
        frame = live.table.frame
        valued.append(feedback.live_values(frame["rating"].to_list(), frame["event"].to_list(), live.scales))
    values = np.concatenate([values for values, _ in valued])
    types = np.concatenate([types for _, types in valued])
    if not feedback.rated:
        feedback = _with_range(feedback, values[types != EventType.IMPRESSION], parts[0], notes)
    return feedback, values, types if types.any() else None


def values_on(feedback: Feedback, part: EventTable, options: ReadOptions) -> tuple[Floats, Ints]:
    """Return the value and the `EventType` of further events, on a scale that is already settled."""
    values, types = _values(feedback, _column(part, options), _event_names(part))
    if not feedback.rated:
        return values, types
    if "rating" not in part.roles:  # a bare list of pairs names items that their users like
        return np.where(np.isnan(values), np.float32(feedback.high), values), types
    if (outside := (values < min(feedback.low, 0)) | (values > 1.25 * feedback.high)).any():
        problem = f"is outside the events' scale of {feedback.low:g} to {feedback.high:g}. Use one scale for both."
        raise part.table.error(int(outside.argmax()), part.roles["rating"], problem)
    return values, types


def _values(feedback: Feedback, numbers: Floats, names: cells.Coded | None) -> tuple[Floats, Ints]:
    if names is None:
        return feedback.values(numbers), np.zeros(len(numbers), np.int8)
    types, weights = feedback.classified(names.texts)
    return feedback.values(numbers, weights[names.codes]), types[names.codes]


def _event_names(part: EventTable) -> cells.Coded | None:
    if "event" not in part.roles:
        return None
    names = cells.coded(part.table.frame[part.roles["event"]])
    if len(names.texts) > MOST_EVENT_NAMES:
        raise DataError(
            f"{part.table.name}: column {part.roles['event']!r} has {len(names.texts):,} values, too many for "
            "event types. Name the right column, or pass --column event= to use none."
        )
    return names


def _event_weights(
    names: list[cells.Coded | None], live: EventTable | None, options: ReadOptions, notes: list[str]
) -> dict[str, float]:
    """The weight of each event type that the files have, or that the options set."""
    in_files = {plain_name(text) for found in names if found for text in found.texts if text}
    in_live = {plain_name(text) for text in live.table.frame["event"].unique() if text} if live else set()
    for name in sorted(options.weights.keys() - in_files - in_live):
        raise SettingError(unknown("event type in --weight", name, sorted(in_files | in_live)), "weights")
    if strange := sorted(in_files - TYPES_BY_NAME.keys() - options.weights.keys()):
        notes.append(f"Event types that count as 1 until --weight TYPE=N says otherwise: {some(strange, 10)}.")
    return {name: classify(name, options.weights)[1] for name in sorted(in_files | options.weights.keys())}


def _of_numbers(
    parts: list[EventTable], numbers: Floats, options: ReadOptions, notes: list[str], *, typed: bool
) -> Feedback:
    given = numbers[~np.isnan(numbers)] if np.isnan(numbers.sum()) else numbers
    if (options.feedback or _kind(parts, numbers, given, typed)) == "ratings":
        return _ratings(numbers, options, notes)
    no_amounts = bool(len(given)) and not _named_as_counts(parts) and (typed or given.min() == given.max())
    return _counts(options, ignores_numbers=bool(no_amounts and options.feedback is None))


def _of_live_events(live: EventTable, options: ReadOptions, notes: list[str]) -> Feedback:
    """With no file to go by, the scale is that of the model that accepted the latest event."""
    scale = live.scales[-1]
    if scale is None or options.feedback not in (None, Feedback.of_scale(scale).kind):
        typed = bool(live.table.frame["event"].count())
        return _of_numbers([live], _column(live, options).astype(np.float32), options, notes, typed=typed)
    accepted = Feedback.of_scale(scale)
    if not accepted.rated:
        return _counts(options, ignores_numbers=False)
    usual = accepted.low + POSITIVE_SHARE * (accepted.high - accepted.low)
    return replace(accepted, positive=usual if options.positive is None else options.positive)


def _counts(options: ReadOptions, *, ignores_numbers: bool) -> Feedback:
    positive = ANY_AMOUNT if options.positive is None else options.positive
    return Feedback("counts", positive=positive, ignores_numbers=ignores_numbers)


def _with_range(feedback: Feedback, amounts: Floats, first: EventTable, notes: list[str]) -> Feedback:
    against = np.count_nonzero(amounts <= 0)
    if against == len(amounts):
        raise DataError(f"{first.table.name}: no event has an amount above 0. Check --column and --weight.")
    if against:
        notes.append(f"{counted(against, 'event')} of 0 or less: seen, and counted against the item.")
    return replace(feedback, low=float(amounts.min()), high=float(amounts.max()))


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


def _ratings(values: Floats, options: ReadOptions, notes: list[str]) -> Feedback:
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
    return Feedback("ratings", min(low, 1), high, positive, unrated)


def _spike_at_zero(values: Floats) -> float | None:
    zeros = np.count_nonzero(values == 0)
    if zeros < 0.1 * len(values) or np.nanmin(values) < 0:
        return None
    marks, counts = np.unique(values[values > 0], return_counts=True)
    # On a true scale, the lowest marks are about as common as 0 itself.
    return 0.0 if len(marks) >= 3 and marks[0] >= 0.5 and zeros > 4 * counts[0] and zeros > counts.max() / 2 else None
