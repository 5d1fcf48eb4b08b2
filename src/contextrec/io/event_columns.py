"""Finding the roles of an events table's columns. A name proposes a role, and the cells must bear it out."""

from collections.abc import Callable, Sequence

import polars as pl

from contextrec.core.errors import DataError
from contextrec.data.event_types import usual_type
from contextrec.data.names import plain_name
from contextrec.io import roles
from contextrec.io.event_table import BY_POSITION, chosen_columns
from contextrec.io.options import ReadOptions
from contextrec.io.plausibility import check_not_a_matrix, is_numeric_or_flag
from contextrec.io.tables import Table

EVENT_ROLES = tuple(role for role in roles.ROLES if role not in ("title", "text"))
SAMPLE_ROWS = 1000
# Names that say too little, so that only the cells can show these roles.
_VAGUE_NAMES = {"event": {"type", "kind", "activity", "feedback"}, "order": {"name", "id", "number", "reference"}}
_TIME_PATTERN = r"^\s*(\d{9,}|\d+[-/.]\d+[-/.]\d+)"


def event_columns(table: Table, options: ReadOptions) -> dict[str, str]:
    """Return the column of each role that has one.

    Raises:
        DataError: There is no column of users or of items, or a role could be any of several.
    """
    found = chosen_columns(table, EVENT_ROLES, options.columns)
    open_roles = [role for role in EVENT_ROLES if role not in options.columns]
    reserved = {table.find(name) for name in [*options.context, *options.features]}
    usable = [name for name, dtype in table.frame.schema.items() if name not in reserved and not dtype.is_nested()]
    if table.header:
        _match_by_name(table, usable, open_roles, found)
    else:
        _match_by_position(table, usable, open_roles, found)

    stand_in = found.get("session") or found.get("order")
    if "user" not in found and stand_in:
        found["user"] = stand_in
    if "item" not in found or not (table.header or "item" in options.columns):
        check_not_a_matrix(table)
    for role in ("user", "item"):
        if role not in found:
            raise roles.not_found(role, table.columns, table.name)
    _check_not_nested(table, found)
    return {role: found[role] for role in EVENT_ROLES if role in found}


def _check_not_nested(table: Table, found: dict[str, str]) -> None:
    for role, column in found.items():
        if table.frame[column].dtype.is_nested():
            text = (
                "{table}: column {column!r} holds lists or objects, so it cannot be the {role}. "
                "Name a field inside it, as in {--column:{role}={column}.id}."
            )
            raise DataError(text, code="nested_column", table=table.name, column=column, role=role)


def _match_by_position(table: Table, usable: list[str], open_roles: list[str], found: dict[str, str]) -> None:
    free = [column for column in usable if column not in found.values()]
    positional = [role for role in BY_POSITION if role in open_roles]
    if "user" in positional and ("session" in found or "order" in found) and table.columns[0] not in free:
        positional.remove("user")  # the first column was named as the session or the order
    found.update(zip(positional, free, strict=False))
    if "rating" in positional and "rating" in found and "timestamp" not in found:
        third = table.frame[found["rating"]].head(100).cast(pl.String)
        if third.str.contains(_TIME_PATTERN).all():
            found["timestamp"] = found.pop("rating")


def _match_by_name(table: Table, usable: list[str], open_roles: list[str], found: dict[str, str]) -> None:
    """Add to `found` a column for each open role that has one."""
    # Each role is settled after those that its test needs.
    first = ["session", "order", "user", "item", "timestamp", "event"]
    for role in dict.fromkeys([*first, *EVENT_ROLES]):
        if role not in open_roles:
            continue
        taken = set(found.values())
        if role in ("session", "order"):
            taken.discard(found.get("user", ""))
        free = [column for column in usable if column not in taken]
        candidates = _user_candidates(free) if role == "user" else roles.candidates(role, free)
        if role in _TESTS:
            candidates = [column for column in candidates if _TESTS[role](table.frame, column, found)]
        if role == "item" and len(candidates) > 1:
            candidates = [column for column in candidates if not _numbers_lines(table.frame, column, found)]
        column = roles.choose(role, _one_per_field(candidates), table.name)
        if column is not None:
            found[role] = column

    for role, test in (("event", _names_event_types), ("order", _groups_lines)):
        if role in open_roles and role not in found:
            free = [column for column in usable if column not in found.values()]
            vague = [column for column in free if plain_name(column) in _VAGUE_NAMES[role]]
            fitting = [column for column in vague if test(table.frame, column, found)]
            if fitting:
                found[role] = fitting[0]


def _user_candidates(names: Sequence[str]) -> list[str]:
    """An identified user wins over an anonymous id, which is the user where there is no other."""
    anonymous = roles.candidates("anonymous_id", names)
    identified = roles.candidates("user", [name for name in names if name not in anonymous])
    if any(roles.is_named(name, "user", roles.CERTAIN["user"]) for name in identified):
        return identified
    return roles.candidates("user", names) or anonymous


def same_field(column: str, names: Sequence[str]) -> list[str]:
    """Return the nested columns that end as `column` does, such as `cart.product_id` and `cart.lines.product_id`."""
    parent, _, field = column.rpartition(".")
    if not parent:
        return []
    return [name for name in names if name != column and name.startswith(parent + ".") and name.endswith("." + field)]


def _one_per_field(candidates: list[str]) -> list[str]:
    """Trackers put a field deeper in events with several items. The outermost column stands for all of them."""
    deeper = {name for column in candidates for name in same_field(column, candidates)}
    return [column for column in candidates if column not in deeper]


def _distinct(frame: pl.DataFrame, *columns: str | None) -> int:
    return frame.select(name for name in dict.fromkeys(columns) if name is not None).n_unique()


def _is_rating(frame: pl.DataFrame, column: str, found: dict[str, str]) -> bool:
    if plain_name(column) in roles.CERTAIN["rating"] | roles.LIKELY["rating"]:
        return True
    if not is_numeric_or_flag(frame[column]):
        return False
    if roles.is_named(column, "rating", roles.COUNTS):
        return True
    if roles.is_named(column, "rating", roles.OUTCOMES):
        return "event" not in found
    if roles.is_named(column, "rating", {"weight", "value", "label", "grade"}):
        return plain_name(column.partition(":")[0]) in roles.LIKELY["rating"]  # an item's weight is in grams
    items = _distinct(frame, found.get("item", column))
    is_items_mean = frame.height > 2 * items and _distinct(frame, found.get("item"), column) == items
    return not is_items_mean


def _is_event(frame: pl.DataFrame, column: str, found: dict[str, str]) -> bool:
    """A column of 0 and 1 that is called Action is a genre."""
    return not {str(cell) for cell in frame[column].head(SAMPLE_ROWS)} <= {"0", "1"}


def _is_position(frame: pl.DataFrame, column: str, found: dict[str, str]) -> bool:
    filled = frame[column].head(SAMPLE_ROWS).drop_nulls().cast(pl.String)
    return bool(filled.str.contains(r"^\s*-?\d+(\.0*)?\s*$").all())


def _is_event_id(frame: pl.DataFrame, column: str, found: dict[str, str]) -> bool:
    """An event has one user and one time. An id that many share is that of a type, or of a concert."""
    filled = frame.filter(pl.col(column).is_not_null())
    events = _distinct(filled, column, found.get("user"), found.get("timestamp"))
    return _distinct(filled, column) >= 0.9 * events


def _numbers_lines(frame: pl.DataFrame, column: str, found: dict[str, str]) -> bool:
    """Whether the column counts 1, 2, 3 within each order, as a column `Item #` may."""
    if "order" not in found:
        return False
    number = pl.col(column).cast(pl.Int64, strict=False)
    place = number.rank("ordinal").over(found["order"])
    return bool(frame.select(number.eq_missing(place).all() & number.is_not_null().all()).item())


def _names_event_types(frame: pl.DataFrame, column: str, found: dict[str, str]) -> bool:
    names = frame[column].head(SAMPLE_ROWS).drop_nulls().cast(pl.String).unique()
    types = [usual_type(name) for name in names]
    return len(set(types) - {None}) >= 2 and types.count(None) < len(types) / 2


def _groups_lines(frame: pl.DataFrame, column: str, found: dict[str, str]) -> bool:
    """Whether the rows of each value are the lines of one order: those of one user at one time."""
    if "user" not in found or "timestamp" not in found or frame[column].null_count():
        return False
    # A customer's name also has one user, but it is no code.
    if not frame[column].head(SAMPLE_ROWS).cast(pl.String).str.contains(r"^\S*\d\S*$").all():
        return False
    if frame[column].n_unique() == frame.height:
        return False
    fields = pl.col(found["user"], found["timestamp"]).drop_nulls().n_unique()
    values_per_group = frame.group_by(column).agg(fields).drop(column)
    return bool(values_per_group.to_numpy().max() <= 1)


_TESTS: dict[str, Callable[[pl.DataFrame, str, dict[str, str]], bool]] = {
    "rating": _is_rating,
    "event": _is_event,
    "position": _is_position,
    "event_id": _is_event_id,
}
