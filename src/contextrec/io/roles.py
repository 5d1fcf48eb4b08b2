"""Which role a column's name speaks for.

A name is compared whole first, and then without the words that only say where a field lies, so that `Lineitem sku`
and `properties.sku` both count as `sku`.
"""

import re
from collections.abc import Iterable, Sequence

from contextrec.core.errors import DataError
from contextrec.core.notes import some
from contextrec.data.names import plain_name, words_of


def _names(text: str) -> set[str]:
    return set(text.split())


def _id_names(stems: str) -> set[str]:
    """Return the usual names for the ids of these things, such as `user`, `userid` and `iduser`."""
    names = set()
    for stem in stems.split():
        names |= {stem + ending for ending in ("", "id", "ids", "no", "key", "code", "idx")}
        names.add("id" + stem)
    return names


COUNTS = _names("cnt count counts quantity qty plays playcount listens listencount clicks views purchases")
OUTCOMES = _names("clicked click bought purchased ordered converted conversion watched liked")
"""Columns of yes and no that say whether the user took the item."""

CERTAIN = {
    "user": _id_names("user visitor customer client member reviewer buyer shopper listener player reader")
    | _names("uid users username custid accountid personid profileid"),
    "item": _id_names("item movie film product book song track article business game video hotel app anime recipe")
    | _names("iid items isbn stockcode sku asin contentid placeid jokeid"),
    "rating": _names("rating ratings stars score overall bookrating userrating movierating") | COUNTS,
    "timestamp": _names("timestamp ts datetime unixtime unixreviewtime eventtime invoicedate"),
    "event": _names("event eventtype eventname action actiontype interaction interactiontype"),
    "session": _id_names("session") | _names("visitid sessionnumber"),
    "order": _id_names("order invoice basket") | _names("ordernumber invoicenumber transactionid receiptid"),
    "position": _names("position"),
    "event_id": _names("eventid eventuuid"),
    "anonymous_id": _names("anonymousid anonid userpseudoid visitorid fullvisitorid clientid cookieid"),
    "status": _names("orderstatus financialstatus"),
    "cancelled": _names("cancelled canceled cancelledat canceledat iscancelled iscanceled"),
    "title": _names("title movietitle booktitle itemtitle producttitle itemname productname"),
    "text": _names("text plot overview synopsis summary"),
}
# These count only where no certain name is there.
LIKELY = {
    "user": _id_names("session person account"),
    "item": _id_names("artist restaurant course") | CERTAIN["title"],
    "rating": _names("rate grade vote weight value preference liked label starrating"),
    "timestamp": _names("time date createdat ratedat created eventdate orderdate reviewdate"),
    "event": _names("behavior behaviour behaviortype behaviourtype"),
    "session": set(),
    "order": _names("cartid transaction receipt"),
    "position": _names("sequence seq step"),
    "event_id": _names("messageid insertid"),
    "anonymous_id": set(),
    "status": _names("status paymentstatus"),
    "cancelled": set(),
    "title": _names("name"),
    "text": _names("description"),
}
# And these only where nothing else is.
_POSSIBLE = {
    "user": _names("email emailaddress distinctid"),
    "item": _names("lineitem lineitemname variantid"),
    "rating": OUTCOMES,
    "timestamp": _names("datecreated purchasedate transactiondate occurredat orderedat purchasedat"),
    "event": _names("feedbacktype activitytype"),
}
ROLES = tuple(CERTAIN)

# The words that may stand before a name without changing what it means.
_CONTAINERS = _names("properties data payload attributes context ecommerce event")
_ORDER_LINES = _names("lineitem lineitems items products")
_QUALIFIERS = {
    "user": _names("customer user billing buyer"),
    "item": _ORDER_LINES | _names("product item variant"),
    "rating": _ORDER_LINES | _names("product item my your review is has was"),
    "timestamp": _names("order purchase transaction"),
    "session": _names("user ga"),
    "title": _ORDER_LINES,
    "text": _ORDER_LINES | _names("product item"),
}
_UNITS = _names("utc gmt ms millis micros")
_ANNOTATION = re.compile(r":(token|float)(_seq)?$|\s*\(.*\)\s*$")
"""A type or a remark after the name, as in `user_id:token` and `Email (Billing)`."""
_ROLES_THAT_MUST_BE_CLEAR = ("user", "item", "rating", "event")


def _header_names() -> set[str]:
    """The names that are unlikely to be a cell's value, as `action` or `order` can be."""
    names = _names("id event eventtype orderid invoiceno position")
    for role in ("user", "item", "rating", "timestamp", "title", "text"):
        names |= CERTAIN[role] | LIKELY[role]
    return names | LIKELY["event"]


_HEADER_NAMES = _header_names()


def short_forms(name: str, role: str) -> set[str]:
    """Return a column's plain name, and what is left of it as each qualifying word is taken away."""
    bare = _ANNOTATION.sub("", name)
    words = " ".join(words_of(bare)).replace("line item", "lineitem").split()
    if words and words[-1] in _UNITS:
        words.pop()
    forms = {plain_name(name), "".join(words)}
    qualifiers = _CONTAINERS | _QUALIFIERS.get(role, set())
    while len(words) > 1 and words[0] in qualifiers:
        if words in (["items", "id"], ["products", "id"]):
            forms.add("itemid")
        words = words[1:]
        forms.add("".join(words))
    # A nested field with a name of several words says enough, whatever holds it.
    field = bare.rpartition(".")[2]
    if len(words_of(field)) > 1:
        forms.add(plain_name(field))
    return forms


def is_named(name: str, role: str, aliases: set[str]) -> bool:
    """Return whether some form of a column's name is among `aliases`."""
    return not aliases.isdisjoint(short_forms(name, role))


def known_names(cells: Iterable[str], also: Iterable[str] = ()) -> int:
    """Count the cells that look like the name of a column that we know, or that are among `also`."""
    known = _HEADER_NAMES | {plain_name(name) for name in also if not name.isdecimal()}
    found = set()
    for cell in cells:
        if plain_name(cell) in known:
            found.add(plain_name(cell))
        elif cell.endswith((":token", ":float", ":token_seq")):
            found.add(cell)
    return len(found)


def candidates(role: str, names: Sequence[str]) -> list[str]:
    """Return the columns whose names speak most strongly for the role."""
    for aliases in (CERTAIN[role], LIKELY[role], _POSSIBLE.get(role, set())):
        whole = [name for name in names if plain_name(name) in aliases]
        if whole:
            return whole
        by_words = [name for name in names if is_named(name, role, aliases)]
        if by_words:
            ids = [name for name in by_words if words_of(name)[-1] == "id"]
            return ids or by_words
    return []


def choose(role: str, found: Sequence[str], place: str) -> str | None:
    """Return the one of the candidates that has the role, if there is any.

    Args:
        role: The role.
        found: Its `candidates`.
        place: The table's name.

    Raises:
        DataError: There are several, and the choice matters. Of `order_id` and `order_number`, either will do.
    """
    if len(found) < 2:
        return found[0] if found else None
    named_whole = plain_name(found[0]) in CERTAIN[role] | LIKELY[role]
    if role in _ROLES_THAT_MUST_BE_CLEAR or (role in ("timestamp", "title", "text") and named_whole):
        text = "{table}: {columns} could each be the {role}. Choose with {--column:{role}=NAME}."
        raise DataError(text, code="ambiguous_column", table=place, columns=some(map(repr, found)), role=role)
    return min(found, key=lambda name: (not plain_name(name).endswith("id"), name))


def match(role: str, names: Sequence[str], place: str) -> str | None:
    """Return the column that is named for the role, if any. See `choose`."""
    return choose(role, candidates(role, names), place)


def not_found(role: str, names: Sequence[str], place: str) -> DataError:
    """Return the error for a table in which no column has a role that is needed."""
    text = "{table}: found no {role} column among {columns}. Name it with {--column:{role}=NAME}."
    return DataError(text, code="missing_column", table=place, role=role, columns=some(map(repr, names), 80))
