"""Changes to the catalogue that came after a fit, as the live store keeps them.

The store holds a log of texts, one for each request. Each is an `ItemUpdates` as JSON, and so is the merge of many.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import orjson

from contextrec.data.columns import Kind

TITLE, DESCRIPTION = ":title", ":description"
"""The names under which titles and descriptions are updated, whatever the items table calls them."""

MOST_REPLACED = 8  # values that a cell remembers: the first and the latest

Value = Any
"""A cell as JSON holds it: a text, a list of texts, a number, a boolean, a date in milliseconds, or None if empty."""


@dataclass(frozen=True)
class ColumnUpdates:
    """New values in one column. The lists have an entry for each cell, and an item has one cell at most."""

    kind: Kind
    items: list[str]
    values: list[Value]
    times: list[int]
    """When each was sent, in milliseconds since 1970. Within a log, a later request has a later time."""
    replaced: list[list[Value]]
    """What each cell held before, the oldest first. An items table that holds one of these is out of date."""

    def take(self, cells: Sequence[int]) -> "ColumnUpdates":
        """Return the updates in these places."""
        if len(cells) == len(self.items):
            return self
        return ColumnUpdates(
            kind=self.kind,
            items=[self.items[cell] for cell in cells],
            values=[self.values[cell] for cell in cells],
            times=[self.times[cell] for cell in cells],
            replaced=[self.replaced[cell] for cell in cells],
        )


@dataclass(frozen=True)
class ItemUpdates:
    """Items that were added, and cells that were set."""

    log: str
    """A random name that all updates of one store share, by which a model knows those that its fit took."""
    time: int
    """That of the latest update."""
    added: list[str]
    """The ids that were unknown when they were sent, in the order of arrival."""
    columns: dict[str, ColumnUpdates]
    is_whole: bool = False
    """Whether this is the merge of a whole log, and has taken its place in the store."""

    @classmethod
    def from_json(cls, text: str) -> "ItemUpdates":
        """Read what `to_json` wrote."""
        fields = orjson.loads(text)
        fields["columns"] = {name: ColumnUpdates(**column) for name, column in fields["columns"].items()}
        return cls(**fields)

    def to_json(self) -> str:
        """Return the text that the store keeps."""
        return orjson.dumps(self).decode()

    def after(self, time: int) -> "ItemUpdates":
        """Return the cells that were set after a time. All added items stay, since adding one again does nothing."""
        columns = {}
        for name, column in self.columns.items():
            later = [cell for cell, sent in enumerate(column.times) if sent > time]
            if later:
                columns[name] = column.take(later)
        return ItemUpdates(self.log, self.time, self.added, columns)


def merged(log: Sequence[ItemUpdates]) -> ItemUpdates:
    """Return one update that does what these do one after the other. There must be at least one."""
    if len(log) == 1:
        return log[0]
    parts: dict[str, list[ColumnUpdates]] = {}
    for updates in log:
        for name, column in updates.columns.items():
            if name in parts and not are_alike(parts[name][-1].kind, column.kind):
                del parts[name]  # a refit gave the column another type, which the earlier values do not have
            parts.setdefault(name, []).append(column)
    added = dict.fromkeys(item for updates in log for item in updates.added)
    columns = {name: _merged_column(of_column) for name, of_column in parts.items()}
    return ItemUpdates(log[-1].log, log[-1].time, list(added), columns)


def are_alike(first: Kind, second: Kind) -> bool:
    """Return whether values of two kinds can share a column. A text counts as a list of one."""
    return first == second or {first, second} == {"text", "list"}


def is_same(first: Value, second: Value) -> bool:
    """Return whether two cells hold the same. A text counts as a list of one."""
    return bool(first == second or [first] == second or first == [second])


def _merged_column(parts: list[ColumnUpdates]) -> ColumnUpdates:
    values: dict[str, Value] = {}
    times: dict[str, int] = {}
    replaced: dict[str, list[Value]] = {}
    for part in parts:
        for item, value, time, before in zip(part.items, part.values, part.times, part.replaced, strict=True):
            # If an update replaced anything but the last one's value, the items table had won in between.
            if item in values and is_same(before[0], values[item]):
                replaced[item] = _joined(replaced[item], before)
            else:
                replaced[item] = before
            values[item], times[item] = value, time
    kind = "list" if any(part.kind == "list" for part in parts) else parts[-1].kind
    return ColumnUpdates(kind, list(values), list(values.values()), list(times.values()), list(replaced.values()))


def _joined(earlier: list[Value], later: list[Value]) -> list[Value]:
    """The first value stays for good, since it is that of an items table that may never change."""
    first = earlier[0]
    others = [value for value in earlier[1:] if value not in later] + [value for value in later if value != first]
    return [first, *others[1 - MOST_REPLACED :]]
