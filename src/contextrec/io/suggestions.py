"""Which unused columns could serve as context, as features or as the rating."""

import re
import shlex
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl

from contextrec.core.notes import Note, Option, counted, some
from contextrec.data.catalogue import PLACEHOLDERS
from contextrec.data.context import folded
from contextrec.data.dataset import DAY, Dataset
from contextrec.data.names import plain_name
from contextrec.data.recency import EARLIEST_DATE
from contextrec.io import cells
from contextrec.io.joined import Joined, determined
from contextrec.io.options import ReadOptions
from contextrec.io.read_columns import as_texts, is_list, split_values
from contextrec.io.read_titles import text_column
from contextrec.io.unfit_columns import holds_contacts, is_unfit_as_context, singles_users_out
from contextrec.kernels.jit import Ints

MOST_CONTEXT_VALUES = 300
MOST_FEATURE_VALUES = 2000
LONGEST_VALUE = 60  # characters, on average

_RATING_HEADER = re.compile(r"rating|rated|(?<![a-z])rate|score|star(?!t)")
_AVAILABILITY_HEADER = re.compile(r"(is)?((in|outof)?stock(status)?|availab(le|ility)|active|enabled|visible)")
_AMOUNT = re.compile(r"\W{0,2}\d+[.,]\d+\W{0,2}")


class Candidate(NamedTuple):
    """An unused column, what it could be, and some of its values."""

    use: Literal["context", "a feature", "the rating"]
    name: str
    summary: str


class Arguments(Note):
    """Options that take lists of names, ready to paste: as keywords in Python, and as quoted flags in a shell."""

    @classmethod
    def of(cls, options: dict[str, list[str]]) -> Note:
        """Return the note whose fields are `options`."""
        keywords = ", ".join(f"{option}={names!r}" for option, names in options.items())
        return cls.of_parts("suggested_options", options, [keywords])

    def __reduce__(self) -> tuple[Any, ...]:
        return Arguments.of, (self.fields,)

    def for_command_line(self) -> str:
        """Return the options as they are typed in a shell."""
        flags = [_QuotedOption(option, ",".join(names)) for option, names in self.fields.items()]
        return " ".join(flag.for_command_line() for flag in flags)


class _QuotedOption(Option):
    """An option whose value holds a user's column name, which may have any character."""

    def for_command_line(self) -> str:
        return Option(self.name, shlex.quote(self.value)).for_command_line()


def candidates(joined: Joined, data: Dataset, options: ReadOptions) -> Iterator[Candidate]:
    """Yield each unused column that could be of use, and then the context that the times could give."""
    in_use = {folded(key.name) for key in data.context.keys} | {folded(name) for name, _ in data.catalogue.labels}
    # A column that was named as context but left out may still make a feature.
    taken = [name for name in [*options.context, *options.features] if folded(name) in in_use]
    taken += [*options.columns.values(), text_column(joined, "title", options) or ""]

    events = joined.events[0]
    tables = [("event", events.table, list(events.roles.values()))]
    tables += [(role, side.table, [side.key]) for role, side in joined.sides.items()]
    for role, table, keys in tables:
        used = {*keys, *(table.find(name) for name in taken if name)}
        for column in table.frame:
            candidate = None if column.name in used else _candidate(joined, data, role, column)
            if candidate:
                yield candidate
    for name in _calendar_keys(data):
        if not any(table.find(name) for _, table, _ in tables):
            yield Candidate("context", name, "from the time")


def suggested_options(found: list[Candidate], data: Dataset, options: ReadOptions) -> Note | None:
    """Return the options that use the candidates beside what is used already, or None if they add nothing."""
    context = [candidate.name for candidate in found if candidate.use == "context"]
    features = [candidate.name for candidate in found if candidate.use == "a feature"]
    if not context and not features:
        return None
    names = {"context": [key.name for key in data.context.keys] + context, "features": options.features + features}
    return Arguments.of({option: names[option] for option in names if names[option]})


def _candidate(joined: Joined, data: Dataset, role: str, column: pl.Series) -> Candidate | None:
    """`role` says what a row of the column's table is: an event, a user or an item."""
    codes, values = cells.categories(cells.coded(column))
    has_no_rating = data.feedback.low == data.feedback.high
    if role == "event" and has_no_rating and _RATING_HEADER.search(folded(column.name)):
        option = _QuotedOption("column", f"rating={column.name}")
        hint = Note("possible_rating", "{values}; pass {option}", values=some(values), option=option)
        return Candidate("the rating", column.name, hint)
    if len(values) < 2 or np.mean([len(value) for value in values]) > LONGEST_VALUE or holds_contacts(values):
        return None

    # A value has to recur to be of any use.
    most_values = max(len(codes) / 3 if role == "event" else 0.7 * len(codes), 2)
    if role == "item" or (role == "event" and _item_decides(joined, codes)):
        if _AVAILABILITY_HEADER.fullmatch(plain_name(column.name)):  # a matter for rules, and not of taste
            return None
        values = _feature_values(column, values)
        if _are_amounts(values) or not 0 < len(values) <= min(most_values, MOST_FEATURE_VALUES):
            return None
        return Candidate("a feature", column.name, _summary(values))

    if is_unfit_as_context(column.name, values):
        return None
    if not _is_measurement(column.name, values):  # a measurement is put into a few bins
        users = joined.user[: len(codes)] if role == "event" else joined.sides["user"].index
        if len(values) > min(most_values, MOST_CONTEXT_VALUES) or singles_users_out(codes, users):
            return None
    return Candidate("context", column.name, _summary(values))


def _item_decides(joined: Joined, codes: Ints) -> bool:
    in_first_table = joined.one_per_pair < len(codes)
    return determined(joined.item, codes, joined.one_per_pair[in_first_table])


def _feature_values(column: pl.Series, distinct_cells: list[str]) -> list[str]:
    if is_list(column):
        values = set(as_texts(column.explode(empty_as_null=False)).drop_nulls())
    else:
        values = {value for parts in split_values(distinct_cells) for value in parts}
    return sorted(value for value in values if folded(value) not in PLACEHOLDERS)


def _are_amounts(values: list[str]) -> bool:
    """Prices and mean ratings are no categories. A dozen values may be, as shoe sizes are."""
    amounts = sum(1 for value in values if _AMOUNT.fullmatch(value))
    return amounts > max(12, len(values) / 2)


def _is_measurement(name: str, values: list[str]) -> bool:
    are_decimals = all("." in value and np.isfinite(cells.as_number(value, ".")) for value in values[-3:])
    return are_decimals or folded(name) == "age"


def _summary(values: list[str]) -> str:
    return f"{counted(len(values), 'value')}: {some(values)}"


def _calendar_keys(data: Dataset) -> list[str]:
    if data.time is None or data.time.max() <= EARLIEST_DATE or data.context.timed:
        return []
    # Bare dates show two times of day at most, one in summer and one in winter.
    has_time_of_day = len(np.unique(data.time[:10_000] % DAY)) > 2
    return ["weekday", "daypart"] if has_time_of_day else ["weekday"]
