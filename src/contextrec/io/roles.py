"""Which column plays which role, by its name."""

from collections.abc import Iterable, Mapping, Sequence

from contextrec.core.errors import DataError, SettingError
from contextrec.core.notes import some, unknown
from contextrec.data.feedback import plain_name


def _ids(stems: str) -> set[str]:
    return {stem + end for stem in stems.split() for end in ("", "id", "ids", "no", "key", "code", "idx")} | {
        "id" + stem for stem in stems.split()
    }


COUNTS = {*"cnt count counts quantity qty plays playcount listens listencount clicks views purchases".split()}
CERTAIN = {
    "user": _ids("user visitor customer client member reviewer buyer shopper listener player reader")
    | {"uid", "users", "username", "custid", "accountid", "personid", "profileid"},
    "item": _ids("item movie film product book song track article business game video hotel app anime recipe")
    | {"iid", "items", "isbn", "stockcode", "sku", "asin", "contentid", "placeid", "jokeid"},
    "rating": {"rating", "ratings", "stars", "score", "overall", "bookrating", "userrating", "movierating"} | COUNTS,
    "timestamp": {"timestamp", "ts", "datetime", "unixtime", "unixreviewtime", "eventtime", "invoicedate"},
    "event": {"event", "eventtype", "eventname", "action", "actiontype", "interaction", "interactiontype"},
    "title": {"title", "movietitle", "booktitle", "itemtitle", "producttitle", "itemname", "productname"},
    "text": {"text", "plot", "overview", "synopsis", "summary"},
}
# Names that count only where no certain one is there.
LIKELY = {
    "user": _ids("session person account"),
    "item": _ids("artist restaurant course") | CERTAIN["title"],
    "rating": {"rate", "grade", "vote", "weight", "value", "preference", "liked", "label", "starrating"},
    "timestamp": {"time", "date", "createdat", "ratedat", "created", "eventdate", "orderdate", "reviewdate"},
    "event": {"behavior", "behaviour", "behaviortype", "behaviourtype"},
    "title": {"name"},
    "text": {"description"},
}
ROLES = tuple(CERTAIN)
_KNOWN = {"id"}.union(*CERTAIN.values(), *LIKELY.values()) - CERTAIN["event"] | {"event", "eventtype"}


def known_names(cells: Iterable[str], also: Iterable[str] = ()) -> int:
    """How many cells look like the name of a column that we know."""
    expected = {plain_name(name) for name in also if not name.isdecimal()}
    return sum(name in _KNOWN or name in expected for name in {plain_name(cell) for cell in cells})


def checked_roles(columns: Mapping[str, str] | None) -> dict[str, str]:
    for role in columns or {}:
        if role not in ROLES:
            raise SettingError(unknown("role in --column", role, ROLES), "columns")
    return {role: str(name) for role, name in (columns or {}).items()}


def match(role: str, names: Sequence[str], place: str) -> str | None:
    """The one column that is named for the role, if any."""
    for aliases in (CERTAIN[role], LIKELY[role]):
        found = [name for name in names if plain_name(name) in aliases]
        if len(found) > 1:
            raise DataError(
                f"{place}: {some(map(repr, found))} could each be the {role}. Choose with --column {role}=NAME."
            )
        if found:
            return found[0]
    return None


def not_found(role: str, names: Sequence[str], place: str) -> DataError:
    return DataError(
        f"{place}: found no {role} column among {some(map(repr, names), 20)}. Name it with --column {role}=NAME."
    )
