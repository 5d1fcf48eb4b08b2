"""Which items meet a condition."""

import math
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from contextrec.core.caching import cached_method
from contextrec.core.errors import SettingError
from contextrec.core.notes import Note, counted, some, unknown
from contextrec.data.catalogue import Catalogue, same_name
from contextrec.kernels.jit import Flags, Ints
from contextrec.pipeline.business.derived_columns import DerivedColumns
from contextrec.pipeline.business.rule_set import NO_VALUE, RANGE_OPERATORS, Condition
from contextrec.pipeline.business.selection import Selection
from contextrec.pipeline.business.value_index import NO_ITEMS, ValueIndex, as_number, index_of

ID, TITLE = "item", "title"
CACHED_NAMES = 256

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_BOOLEANS = dict.fromkeys(("true", "yes", "y", "t", "1"), 1) | dict.fromkeys(("false", "no", "n", "f", "0"), 0)
_TYPE_WORDING = {
    "number": ("numbers", "a number, such as 20 or 9.99"),
    "boolean": ("true and false", "true or false"),
    "date": ("dates", "a date, such as 2025-03-31 or 2025-03-31T18:00"),
}


class Attribute(NamedTuple):
    """What a name in a rule stands for: a column of the items table, a declared feature, or both."""

    name: str
    column: ValueIndex | None
    feature: ValueIndex | None
    is_id: bool = False

    @property
    def main(self) -> ValueIndex:
        """The column, unless it is plain text and has a feature, which has divided each cell into its values."""
        if self.column is not None and (self.feature is None or self.column.kind != "text"):
            return self.column
        assert self.feature is not None
        return self.feature


class Matcher:
    """Finds the items of one catalogue that meet conditions."""

    def __init__(self, catalogue: Catalogue, timezone: str, derived: DerivedColumns) -> None:
        """`timezone` is that of dates and times that name none."""
        self._catalogue = catalogue
        self._size = len(catalogue)
        self._derived = derived
        self._zone: tzinfo = UTC if timezone == "UTC" else ZoneInfo(timezone)
        self.attribute = cached_method(self._attribute, size=CACHED_NAMES)

    def matching(self, condition: Condition, field: str, notes: list[Note]) -> Selection:
        """Select the items that meet a condition.

        Args:
            condition: The condition.
            field: The option that it is a part of, for errors.
            notes: Gets a note on each text that no item has.

        Raises:
            SettingError: The column is unknown, or a value is not of its type.
        """
        attribute = self.attribute(condition.column, field)
        if condition.operator in RANGE_OPERATORS:
            return self._in_range(attribute, condition, field, notes)
        holders = []
        for value in condition.values:
            found = self._holders(attribute, value, field)
            if not found:
                notes.append(_unknown_value(attribute, value))
            holders += found
        items = holders[0] if len(holders) == 1 else np.concatenate([NO_ITEMS, *holders])
        return Selection.of(items, self._size, wanted=condition.operator == "in")

    def _holders(self, attribute: Attribute, value: str, field: str) -> list[Ints]:
        """The items with this value in the feature, and those with it in the column. Empty for an unknown text."""
        if value == NO_VALUE:
            return [np.flatnonzero(attribute.main.is_empty)]
        if attribute.is_id:  # unlike other texts, ids that differ in letter case are not the same
            item = self._catalogue.items.index(value)
            return [np.array([item])] if item >= 0 else []
        found = []
        for index in (attribute.feature, attribute.column):
            code = None if index is None else index.code_of(value)
            if index is not None and code is not None:
                found.append(index.holders(code, code + 1))
        column = attribute.column
        if column is not None and column.kind in _TYPE_WORDING:
            codes = self._equal_codes(column, value)
            if codes is not None:
                found.append(column.holders(*codes))
            elif not found:
                raise _wrong_type(attribute.name, column.kind, value, field)
        elif column is None and _is_flag(attribute) and value.casefold() in _BOOLEANS:
            is_unset = attribute.main.is_empty
            found.append(np.flatnonzero(~is_unset if _BOOLEANS[value.casefold()] else is_unset))
        return found

    def _in_range(self, attribute: Attribute, condition: Condition, field: str, notes: list[Note]) -> Selection:
        index = attribute.column or attribute.main
        if index.kind in ("text", "list"):
            return Selection(_in_range_of_texts(attribute.name, index, condition, field, notes))
        if index.kind == "boolean":
            text = "Column {column!r} holds true and false, which have no range. Ask for one of the two."
            raise SettingError(text, field, code="wrong_type", column=attribute.name)
        codes = self._equal_codes(index, condition.values[0])
        if codes is None:
            raise _wrong_type(attribute.name, index.kind, condition.values[0], field)
        first_equal, first_above = codes
        if condition.operator in ("lt", "lte"):
            return index.in_range(0, first_equal if condition.operator == "lt" else first_above)
        return index.in_range(first_above if condition.operator == "gt" else first_equal, len(index.values))

    def _equal_codes(self, index: ValueIndex, value: str) -> tuple[int, int] | None:
        """Where the codes that equal a value start and stop, or None if it is not of the column's type."""
        span = self._moments(value) if index.kind == "date" else _number_span(index, value)
        if span is None:
            return None
        first, last = span
        return int(index.values.searchsorted(first, "left")), int(index.values.searchsorted(last, "right"))

    def _moments(self, value: str) -> tuple[int, int] | None:
        """The first and the last millisecond of a date, or those of a time, which are the same."""
        with suppress(ValueError):
            day = date.fromisoformat(value)
            first, last = datetime.combine(day, time.min), datetime.combine(day, time.max)
            return self._milliseconds(first), self._milliseconds(last)
        with suppress(ValueError):
            moment = self._milliseconds(datetime.fromisoformat(value))
            return moment, moment
        return None

    def _milliseconds(self, moment: datetime) -> int:
        return (moment.replace(tzinfo=moment.tzinfo or self._zone) - _EPOCH) // timedelta(milliseconds=1)

    def _attribute(self, name: str, field: str) -> Attribute:
        """Raises a `SettingError` that names `field` if the items have nothing of this name."""
        catalogue = self._catalogue
        features = list(dict.fromkeys(feature for feature, _ in catalogue.labels))
        texts = _own_texts(catalogue, taken=[*catalogue.columns, *features])
        columns = [*catalogue.columns, *texts]
        column_name, feature_name = _find(name, columns), _find(name, features)
        if column_name is None and feature_name is None:
            message = unknown("column", name, [*columns, *features])
            if not catalogue.columns and not features and message.fields["nearest"] is None:
                text = (
                    "A rule names {column!r}, but the items have no columns and no features. "
                    "Fit with {--items}, or name a column of the events with {--features}."
                )
                raise SettingError(text, field, code="no_features", column=name, feature=name)
            raise SettingError(message, field)

        column = feature = None
        if column_name is not None:
            cells = catalogue.columns.get(column_name) or self._derived.of_texts(column_name, texts[column_name])
            column = index_of(cells, len(catalogue))
        if feature_name is not None:
            feature = index_of(self._derived.of_feature(catalogue, feature_name), len(catalogue))
        return Attribute(column_name or feature_name or name, column, feature, is_id=column_name == ID and ID in texts)


def _own_texts(catalogue: Catalogue, taken: list[str]) -> dict[str, Sequence[str | None]]:
    """The titles and the ids, which the catalogue keeps apart from its columns, under each name that is not taken."""
    texts: dict[str, Sequence[str | None]] = {}
    if catalogue.titles:
        texts = dict.fromkeys([TITLE, catalogue.title_header or TITLE], catalogue.titles)
    if _find(ID, taken) is None:
        texts[ID] = catalogue.items.ids
    return {name: values for name, values in texts.items() if name not in catalogue.columns}


def _find(name: str, names: list[str]) -> str | None:
    if name in names:
        return name
    return next((known for known in names if same_name(known, name)), None)


def _is_flag(attribute: Attribute) -> bool:
    """A feature that was read from true and false has one value, its own name, which the true items have."""
    return len(attribute.main.values) == 1 and attribute.main.values[0] == attribute.name


def _number_span(index: ValueIndex, value: str) -> tuple[float, float] | None:
    """A column of 0 and 1 also takes true and false."""
    flag = _BOOLEANS.get(value.casefold())
    if index.kind == "boolean":
        return None if flag is None else (flag, flag)
    number = as_number(value)
    if not math.isnan(number):
        return number, number
    if flag is not None and np.isin(index.values, (0, 1)).all():
        return flag, flag
    return None


def _in_range_of_texts(name: str, index: ValueIndex, condition: Condition, field: str, notes: list[Note]) -> Flags:
    """Texts have no range, but a column of numbers with a few stray words is still of use, as is a list of sizes."""
    numbers, codes = index.as_numbers, index.by_item.indices
    is_stray = np.isnan(numbers)
    stray_cells = np.count_nonzero(is_stray[codes])
    strays = some(map(repr, index.values[is_stray][:3]))
    if 2 * stray_cells > len(codes):
        text = (
            "Column {column!r} holds text, such as {strays}, so it has no range. "
            "Ask for values, or make every cell a number or a date."
        )
        raise SettingError(text, field, code="wrong_type", column=name, strays=strays)
    bound = as_number(condition.values[0])
    if math.isnan(bound):
        raise _wrong_type(name, "number", condition.values[0], field)
    if stray_cells:
        text = "The range on {column!r} leaves out {cells} with no number, such as {strays}."
        notes.append(Note("stray_cells", text, column=name, cells=counted(stray_cells, "cell"), strays=strays))
    compare = {"lt": np.less, "lte": np.less_equal, "gte": np.greater_equal, "gt": np.greater}[condition.operator]
    return index.by_item.row_sums(compare(numbers, bound)[codes]) > 0


def _wrong_type(name: str, kind: str, value: str, field: str) -> SettingError:
    holds, wanted = _TYPE_WORDING[kind]
    text = "Column {column!r} holds {holds}, but got {value!r}. Give {wanted}."
    return SettingError(text, field, code="wrong_type", column=name, kind=kind, holds=holds, value=value, wanted=wanted)


def _unknown_value(attribute: Attribute, value: str) -> Note:
    shown = 20
    values = attribute.main.values
    known = ", ".join(values[:shown])
    if len(values) > shown:
        known = f"{known} and {len(values) - shown:,} more"
    text = "No item has {feature} {value!r}. Known values: {known}."
    return Note("unknown_feature_value", text, feature=attribute.name, value=value, known=known)
