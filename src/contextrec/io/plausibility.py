"""Checks that a table was understood. A reading that makes no sense is an error, and never a model.

A table that is too small to judge passes. So does a column that the user named, with a note.
"""

import numpy as np
import polars as pl

from contextrec.core.errors import DataError
from contextrec.core.notes import Note, counted
from contextrec.data.context import folded
from contextrec.data.dataset import Dataset
from contextrec.data.names import words_of
from contextrec.io import cells, roles
from contextrec.io.joined import Joined, determined
from contextrec.io.options import ReadOptions
from contextrec.io.tables import Table

FEWEST_ROWS = 100
"""Fewer rows than this are too few to judge."""
SAMPLE_ROWS = 1000
FEWEST_MATRIX_COLUMNS = 5
FEWEST_USERS = 10
LEAST_POSITIVE_SHARE = 0.02
_FLAG_WORDS = {"true", "false", "yes", "no"}
_OUTCOME_WORDS = {"rating", "rated", "score", "stars"} | roles.OUTCOMES
_SUMMARY_WORDS = {"average", "avg", "mean", "total", "count", "number", "num", "at", "date", "time", "id"}


def is_numeric_or_flag(column: pl.Series) -> bool:
    """Return whether the first cells that are filled hold numbers, or yes and no."""
    if column.dtype.is_nested():
        return False
    texts = {folded(cell) for cell in column.drop_nulls().head(SAMPLE_ROWS)} - {""}
    return bool(texts) and all(text in _FLAG_WORDS or np.isfinite(cells.as_number(text, ".")) for text in texts)


def check_not_a_matrix(table: Table) -> None:
    """Refuse a table with a row for each user and a column for each item.

    Raises:
        DataError: The columns after the first all hold numbers on one scale.
    """
    # The first row may be a header of item ids. A few columns are enough to judge by.
    sample = table.frame[1:SAMPLE_ROWS, 1:50]
    fewest_columns = 3 if table.header else FEWEST_MATRIX_COLUMNS
    if sample.width < fewest_columns or (not table.header and sample.height < FEWEST_USERS):
        return
    lows, highs = [], []
    for column in sample:
        if column.count() and not is_numeric_or_flag(column):
            return
        numbers = column.cast(pl.Float64, strict=False).drop_nulls().drop_nans().to_numpy()
        if len(numbers):
            lows.append(numbers.min())
            highs.append(numbers.max())
    if len(lows) < fewest_columns:
        return
    # In a table of events, the ids of the items or the times reach far beyond the other columns.
    widest = max(highs) - min(lows)
    reaches = np.array(highs) - min(lows)
    if np.median(reaches) >= widest / 2 and reaches[0] >= widest / 5:
        raise DataError(
            "{table} looks like a users x items matrix, with a column for each item. Reshape it to one row for each "
            "user, item and rating (`melt` in pandas, `unpivot` in Polars). If it is a list of events, name its "
            "items with {--column:item=NAME}.",
            code="matrix_layout",
            table=table.name,
        )


def check_plausible(joined: Joined, data: Dataset, options: ReadOptions) -> list[Note]:
    """Check the whole reading.

    Returns:
        Notes on what is odd but may be meant.

    Raises:
        DataError: The reading is implausible.
    """
    first = joined.events[0]
    if first.log:
        return []
    user_is_chosen = "user" in options.columns
    user_is_clear = user_is_chosen or roles.is_named(first.roles["user"], "user", roles.CERTAIN["user"])
    # Only the files are judged, since nobody can fix a live event.
    exported = slice(sum(len(part) for part in joined.events if not part.log))
    events_per_user = np.bincount(joined.user[exported])
    is_small = events_per_user.sum() < FEWEST_ROWS
    findings = [(_unused_outcome(joined, options), is_small)]
    if not is_small:
        findings += [
            (_user_for_every_row(joined, events_per_user), user_is_clear),
            (_dominant_user(joined, events_per_user), user_is_chosen),
            (_few_positives(joined, data), options.positive is not None or options.feedback is not None),
        ]
    notes = []
    for finding, may_be_meant in findings:
        if finding is None:
            continue
        if not may_be_meant:
            raise DataError(finding)
        notes.append(finding)
    return notes


def _user_for_every_row(joined: Joined, events_per_user: np.ndarray) -> Note | None:
    if np.count_nonzero(events_per_user) < 0.98 * events_per_user.sum():
        return None
    return Note(
        "user_for_every_row",
        "{table}: column {column!r} gives nearly every row a user of its own, so there are no histories to learn "
        "from. Check the separator, or name the users' column with {--column:user=NAME}.",
        table=joined.name,
        column=joined.events[0].roles["user"],
    )


def _dominant_user(joined: Joined, events_per_user: np.ndarray) -> Note | None:
    user, total = int(events_per_user.argmax()), int(events_per_user.sum())
    if 2 * events_per_user[user] <= total or np.count_nonzero(events_per_user) < FEWEST_USERS:
        return None
    # Many people under one id touch most of the catalogue. One person who repeats a few items does no harm.
    own_items = len(np.unique(joined.item[joined.user == user]))
    if own_items < max(FEWEST_USERS, len(np.unique(joined.item)) / 2):
        return None
    return Note(
        "dominant_user",
        "{table}: user {user!r} has {rows:,} of {total}, so that id may stand for all guests. If it does, leave "
        "those cells empty. If it is one user, confirm the column with {--column:user={column}}.",
        table=joined.name,
        user=joined.users.ids[user],
        rows=int(events_per_user[user]),
        total=counted(total, "row"),
        column=joined.events[0].roles["user"],
    )


def _few_positives(joined: Joined, data: Dataset) -> Note | None:
    if not data.feedback.rated:
        return None
    positives = np.count_nonzero(data.positive)
    if positives >= LEAST_POSITIVE_SHARE * len(data):
        return None
    ratings = data.value[~np.isnan(data.value)]
    is_yes_or_no = len(np.unique(ratings)) <= 2  # clicks are rare by nature
    if is_yes_or_no or positives >= LEAST_POSITIVE_SHARE * len(ratings):
        return None
    return Note(
        "few_positives",
        "{table}: only {positives:,} of {ratings} are positive ({feedback}). If the numbers are amounts, pass "
        "{--feedback:counts}. Otherwise set the threshold with {--positive}.",
        table=joined.name,
        positives=positives,
        ratings=counted(len(ratings), "rating"),
        feedback=str(data.feedback),
    )


def _unused_outcome(joined: Joined, options: ReadOptions) -> Note | None:
    """With no rating and no event type every row is a liking, which is wrong if a column says how it went."""
    events = joined.events[0]
    if "rating" in options.columns or not events.roles.keys().isdisjoint({"rating", "event"}):
        return None
    used = {*events.roles.values(), *map(events.table.find, options.expected)}
    for name in events.table.columns:
        words = set(words_of(name))
        if name in used or not words & _OUTCOME_WORDS or words & _SUMMARY_WORDS:
            continue
        column = events.table.frame[name]
        if not is_numeric_or_flag(column):
            continue
        codes, values = cells.categories(cells.coded(column))
        rows = slice(len(codes))
        if len(values) < 2 or any(determined(owner[rows], codes, rows) for owner in (joined.user, joined.item)):
            continue
        return Note(
            "unused_outcome",
            "{table}: column {column!r} looks like the outcome, but is not used, so every row would count as a "
            "liking. Use it with {--column:rating={column}}, or ignore it with {--column:rating=}",
            table=joined.name,
            column=name,
        )
    return None
