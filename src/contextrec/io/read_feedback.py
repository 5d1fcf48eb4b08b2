"""Deciding whether a table holds ratings, counts or event types, and on what scale."""

import math
from dataclasses import replace

import numpy as np
import polars as pl

from contextrec.core.errors import DataError, SettingError
from contextrec.core.notes import Note, counted, some, unknown
from contextrec.data.event_types import EventType, classify, usual_type
from contextrec.data.feedback import ANY_AMOUNT, Feedback
from contextrec.data.names import plain_name
from contextrec.io import cells
from contextrec.io.event_table import EventTable
from contextrec.io.options import ReadOptions
from contextrec.io.roles import COUNTS, is_named
from contextrec.kernels.jit import Floats, Ints

POSITIVE_SHARE = 0.7  # of the way up the scale: 4 of 1-5 and of 0.5-5, 8 of 1-10
MOST_EVENT_NAMES = 200
HIGHEST_STARS = 10
HIGHEST_RATING = 100
SKEWED_MEDIAN = 0.2
"""Numbers whose median is below this share of their maximum are spread as counts are."""
FEWEST_SCALED_COUNTS = 30


def read_feedback(
    parts: list[EventTable], options: ReadOptions, notes: list[Note]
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
    numbers = [_numbers(part, options) for part in files]
    if files:
        typed = any(any(found.texts) for found in names if found)
        feedback = _of_numbers(files, np.concatenate(numbers, dtype=np.float32), options, notes, typed=typed)
    else:
        feedback = _of_live_events(parts[-1], options, notes)
    feedback = replace(feedback, event_weights=weights)

    valued = [_values(feedback, *columns) for columns in zip(numbers, names, strict=True)]
    if live is not None:
        frame = live.table.frame
        valued.append(feedback.live_values(frame["rating"].to_list(), frame["event"].to_list(), live.scales))
    values = np.concatenate([values for values, _ in valued])
    types = np.concatenate([types for _, types in valued])
    if not feedback.rated:
        feedback = _with_range(feedback, values[types != EventType.IMPRESSION], parts[0], notes)
    return feedback, values, types if types.any() else None


def values_on(feedback: Feedback, part: EventTable, options: ReadOptions) -> tuple[Floats, Ints]:
    """Return the value and the `EventType` of further events, on a scale that is already settled."""
    values, types = _values(feedback, _numbers(part, options), _event_names(part))
    if not feedback.rated:
        return values, types
    if "rating" not in part.roles:  # a bare list of pairs names items that their users like
        return np.where(np.isnan(values), np.float32(feedback.high), values), types
    outside = (values < min(feedback.low, 0)) | (values > 1.25 * feedback.high)
    if outside.any():
        text = "is outside the events' scale of {low:g} to {high:g}. Use one scale for both."
        problem = Note("rating_outside_scale", text, low=feedback.low, high=feedback.high)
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
    names = part.coded("event")
    if len(names.texts) > MOST_EVENT_NAMES:
        raise DataError(
            "{table}: column {column!r} has {count:,} values, too many for event types. Name the right column, or "
            "pass {--column:event=} to use none.",
            code="too_many_event_types",
            table=part.table.name,
            column=part.roles["event"],
            count=len(names.texts),
        )
    return names


def _event_weights(
    names: list[cells.Coded | None], live: EventTable | None, options: ReadOptions, notes: list[Note]
) -> dict[str, float]:
    """The weight of each event type that the files have, or that the options set."""
    spellings: dict[str, str] = {}
    for text in sorted(text for found in names if found for text in found.texts if text):
        if plain_name(text) not in spellings or usual_type(text) is not None:
            spellings[plain_name(text)] = text
    occurring = set(spellings)
    if live is not None:
        occurring |= {plain_name(text) for text in live.column("event").unique() if text}
    for name in sorted(options.weights):
        if name not in occurring:
            raise SettingError(unknown("event type", name, sorted(occurring)).within("{--weight}: {note}"), "weights")

    unweighted = [name for name in sorted(spellings) if name not in options.weights]
    unknown_types = [name for name in unweighted if usual_type(spellings[name]) is None]
    if unknown_types:
        text = "Event types that count as 1 until {--weight:TYPE=N} says otherwise: {names}."
        notes.append(Note("unknown_event_types", text, names=some(unknown_types, 10)))
    weighted = sorted(spellings.keys() | options.weights.keys())
    return {name: classify(spellings.get(name, name), options.weights)[1] for name in weighted}


def _of_numbers(
    parts: list[EventTable], numbers: Floats, options: ReadOptions, notes: list[Note], *, typed: bool
) -> Feedback:
    """Decide by the rating column. `typed` says whether the events have types too."""
    has_blanks = np.isnan(numbers.sum())
    given = numbers[~np.isnan(numbers)] if has_blanks else numbers
    if options.feedback == "ratings":
        return _ratings(numbers, options, notes)
    if options.feedback == "counts" or not len(given) or _named_as_counts(parts):
        return _counts(options, ignores_numbers=False)
    mostly_blank = typed and 2 * len(given) < len(numbers)
    if mostly_blank or given.min() == given.max():
        return _counts(options, ignores_numbers=True)
    if _spread_like_ratings(parts, numbers, given):
        return _ratings(numbers, options, notes)
    return _counts(options, ignores_numbers=typed)


def _of_live_events(live: EventTable, options: ReadOptions, notes: list[Note]) -> Feedback:
    """With no file to go by, the scale is that of the model that accepted the latest event."""
    scale = live.scales[-1]
    if scale is None or options.feedback not in (None, Feedback.of_scale(scale).kind):
        typed = bool(live.table.frame["event"].count())
        return _of_numbers([live], _numbers(live, options).astype(np.float32), options, notes, typed=typed)
    accepted = Feedback.of_scale(scale)
    if not accepted.rated:
        return _counts(options, ignores_numbers=False)
    usual = accepted.low + POSITIVE_SHARE * (accepted.high - accepted.low)
    return replace(accepted, positive=usual if options.positive is None else options.positive)


def _counts(options: ReadOptions, *, ignores_numbers: bool) -> Feedback:
    positive = ANY_AMOUNT if options.positive is None else options.positive
    return Feedback("counts", positive=positive, ignores_numbers=ignores_numbers)


def _with_range(feedback: Feedback, amounts: Floats, first: EventTable, notes: list[Note]) -> Feedback:
    against = np.count_nonzero(amounts <= 0)
    if against == len(amounts):
        text = "{table}: no event has an amount above 0. Check {--column} and {--weight}."
        raise DataError(text, code="nothing_positive", table=first.table.name)
    if against:
        text = "{events} of 0 or less: seen, and counted against the item."
        notes.append(Note("negative_events", text, events=counted(against, "event")))
    return replace(feedback, low=float(amounts.min()), high=float(amounts.max()))


def _numbers(part: EventTable, options: ReadOptions) -> Floats:
    if "rating" not in part.roles:
        return np.full(len(part), np.nan, np.float32)
    column = part.column("rating")
    if column.dtype == pl.String and column.head(20).str.contains("^(?i:yes|no)$").any():
        answers = column.str.to_lowercase().replace({"yes": "1", "no": "0"})
        table = replace(part.table, frame=part.table.frame.with_columns(answers))
        return cells.numbers(table, column.name, options.decimal)
    return cells.numbers(part.table, column.name, options.decimal)


def _named_as_counts(parts: list[EventTable]) -> bool:
    return is_named(parts[0].roles.get("rating", ""), "rating", COUNTS)


def _spread_like_ratings(parts: list[EventTable], numbers: Floats, given: Floats) -> bool:
    """Ratings keep to a short scale or fill a longer one, while counts have a long tail."""
    low, high = given.min(), given.max()
    if low < 0:
        return True
    if high <= 1:
        amounts = given[given > 0]
        are_scaled_counts = len(amounts) >= FEWEST_SCALED_COUNTS and np.median(amounts) < SKEWED_MEDIAN * high
        return not are_scaled_counts
    if high <= HIGHEST_STARS:
        return True
    median = np.median(given)
    beyond = given[given > HIGHEST_STARS]
    if len(beyond) < max(2, 0.01 * len(given)) and len(np.unique(beyond)) <= 3 and median > 2:
        raise _outlier_error(parts, int(np.argmax(numbers > HIGHEST_STARS)))
    return bool(high <= HIGHEST_RATING and median >= SKEWED_MEDIAN * high)


def _outlier_error(parts: list[EventTable], row: int) -> DataError:
    """The error for a mistyped rating, in a row that is counted over all tables."""
    for part in parts:
        if row < len(part):
            break
        row -= len(part)
    text = "is far outside the other ratings. Fix it, or pass {--feedback:ratings} or {--feedback:counts}."
    return part.table.error(row, part.roles["rating"], Note("outlying_rating", text))


def _ratings(values: Floats, options: ReadOptions, notes: list[Note]) -> Feedback:
    blank = np.count_nonzero(np.isnan(values))
    if blank:
        text = "{rows} with no rating: taken as seen, not rated."
        notes.append(Note("blank_ratings", text, rows=counted(blank, "row")))
    unrated = _spike_at_zero(values) if options.unrated == "auto" else options.unrated
    if unrated is not None:
        text = "{share:.0%} of the rows are {mark:g}: taken as seen, not rated ({--unrated:none} keeps it)."
        notes.append(Note("unrated_mark", text, share=float(np.mean(values == unrated)), mark=unrated))
        values = values[values != unrated]
    ratings = values[~np.isnan(values)] if blank else values
    if not len(ratings) or ratings.min() == ratings.max():
        text = "The ratings have fewer than two values, so they make no scale. Pass {--feedback:counts}."
        raise DataError(text, code="no_scale")

    low = min(float(ratings.min()), 1)  # where nobody gave the lowest marks, the scale still starts at 1
    high = float(ratings.max())
    positive = _usual_threshold(ratings, low, high) if options.positive is None else options.positive
    if positive > high:
        text = "{--positive} is {positive:g}, but the ratings end at {high:g}. Lower it."
        raise SettingError(text, "positive", code="threshold_above_scale", positive=positive, high=high)
    return Feedback("ratings", low=low, high=high, positive=positive, unrated=unrated)


def _usual_threshold(ratings: Floats, low: float, high: float) -> float:
    """The first mark of the scale that is far enough up, whether or not anybody gave that mark."""
    threshold = round(low + POSITIVE_SHARE * (high - low), 6)
    for marks_per_point in (1, 2):
        marks = ratings * marks_per_point
        if (marks == np.rint(marks)).all():
            return math.ceil(threshold * marks_per_point) / marks_per_point
    return min(threshold, high)


def _spike_at_zero(values: Floats) -> float | None:
    """Return 0 if it stands apart from the scale. On a true scale, the lowest mark is about as common as 0."""
    zeros = np.count_nonzero(values == 0)
    if zeros < 0.1 * len(values) or np.nanmin(values) < 0:
        return None
    marks, counts = np.unique(values[values > 0], return_counts=True)
    if len(marks) < 3 or marks[0] < 0.5 or zeros <= counts.max() / 2:
        return None
    lowest = counts[0]
    if zeros > 4 * lowest:
        return 0.0
    # Five stars seldom start at 0, so there it is enough that the excess is no chance and the marks rise after it.
    five_stars = marks.tolist() == [1, 2, 3, 4, 5]
    significant = zeros - lowest > max(3 * math.sqrt(zeros + lowest), lowest / 2)
    return 0.0 if five_stars and significant and lowest < counts.max() else None
