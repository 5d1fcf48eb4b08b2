"""A reason's sentence, in words for the customer who sees the list."""

from collections.abc import Collection, Sequence

from contextrec.data.names import plain_name, words_of
from contextrec.pipeline.reasons.evidence import Cause, ContextCause

NO_REASON = "Something else to try"

_BEFORE_ITEMS = {
    "liked": "because you liked ",
    "chose": "because you chose ",
    "rated": "because you rated ",
    "came_across": "because you came across ",
    "in_cart": "because your cart has ",
    "bought_together": "often bought with ",
    "similar": "similar to ",
}
# Each unit with its length, and the shortest interval that is told in it, both in days.
_UNITS = (("year", 365.25, 350), ("month", 30.44, 59), ("week", 7, 6.5), ("day", 1, 0))

_PEOPLE = {"f": "women", "female": "women", "woman": "women", "m": "men", "male": "men", "man": "men"}
# A value of these features speaks for itself: "Comedy" needs no "genre" before it.
_SELF_EXPLAINING = ("genre", "genres", "category", "categories", "tag", "tags", "brand")
_SHOP_SECTIONS = ("aisle", "department", "section", "collection")
_HOUSEHOLDS = {"single": "who live alone", "couple": "who live as a couple", "family": "with a family"}
_COMPANION_KEYS = ("companion", "companions")
_PLACE_KEYS = ("place", "location", "homework")
_TIME_KEYS = ("time", "day", "weekday", "dayofweek", "weekend", "isweekend", "daypart", "daytime", "season", "month")
_COMPANIONS = {"alone": "on their own", "partner": "with a partner"} | {
    group: f"with {group}" for group in ("kids", "children", "friends", "family", "colleagues", "parents")
}
_PLACES = {"home": "at home", "work": "at work", "school": "at school", "cinema": "at the cinema"}
_DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_MONTHS = "January February March April May June July August September October November December"
_TIMES = (
    {"weekend": "at weekends", "weekday": "on weekdays", "workday": "on workdays", "night": "at night"}
    | {part: f"in the {part}" for part in ("morning", "afternoon", "evening")}
    | {season: f"in {season}" for season in ("spring", "summer", "autumn", "winter")}
    | {day.lower(): f"on {day}s" for day in _DAYS.split()}
    | {day[:3].lower(): f"on {day}s" for day in _DAYS.split()}
    | {month.lower(): f"in {month}" for month in _MONTHS.split()}
)


def sentence(main: str, context: str, *, lesser_known: bool) -> str:
    """Join the phrases of a reason. Either may be empty."""
    text = f"{main}; {context}" if main and context else main or context
    if lesser_known:
        text = f"{text}; a lesser-known pick" if text else "a lesser-known pick"
    return text[0].upper() + text[1:] if text else NO_REASON


def main_phrase(cause: Cause, item: int, names: Sequence[str]) -> str:
    """Word what raised an item. `names` are those of all items."""
    if cause.text:
        return cause.text
    cited = names[cause.items[0]] if cause.items else ""
    if len(cause.items) > 1:
        cited = f"{cited} and {names[cause.items[1]]}"
    if cause.kind in _BEFORE_ITEMS:
        return _BEFORE_ITEMS[cause.kind] + cited
    match cause.kind:
        case "follows":
            return f"after {cited}, people often choose {names[item]}"
        case "ordered_before":
            return _repeat_phrase(cause, present="order", past="ordered")
        case "chose_before":
            return _repeat_phrase(cause, present="choose", past="chose")
        case "liked_before":
            return "you liked this before"
        case "came_across_before":
            return "you came across this before"
        case "new":
            return f"new, and of the same kind as {cited}" if cited else "new"
        case _:
            return ""


def context_phrase(cause: ContextCause, traits: Collection[str], *, rated: bool) -> str:
    """Word how the context raised an item, as in "with kids, people like Animation 2.9x as often as usual".

    Args:
        cause: The lift, with its conditions.
        traits: The context keys that describe users. The others describe the moment.
        rated: Whether the events are ratings.
    """
    lift = f"{cause.lift:.1f}x" if cause.lift < 10 else f"{cause.lift:,.0f}x"
    if cause.kind == "habit":
        when = _joined([_circumstance(key, value) for key, value in cause.conditions])
        return f"{when.replace('on their own', 'on your own')}, you choose this {lift} as often as usual"

    who, age, other_traits, circumstances = "people", "", [], []
    for key, value in cause.conditions:
        if plain_name(key) in ("gender", "sex") and value.casefold() in _PEOPLE:
            who = _PEOPLE[value.casefold()]
        elif plain_name(key) == "age" and any(map(str.isdigit, value)):
            age = f" aged {value}" if value[0].isdigit() else f" {value}"  # as in "under 18"
        elif plain_name(key) == "household" and value.casefold() in _HOUSEHOLDS:
            other_traits.append(_HOUSEHOLDS[value.casefold()])
        elif key in traits:
            other_traits.append(f"whose {_in_words(key).removeprefix('user ')} is {value}")
        else:
            circumstances.append(_circumstance(key, value))
    who += age
    if other_traits:
        who += " " + " and ".join(other_traits)
    verb = "like" if rated else "choose"
    baseline = "usual" if who == "people" else "everyone"
    claim = f"{who} {verb} {_subject(cause)} {lift} as often as {baseline}"
    return f"{_joined(circumstances)}, {claim}" if circumstances else claim


def _repeat_phrase(cause: Cause, *, present: str, past: str) -> str:
    if cause.interval_days is not None:
        return f"you {present} this about every {_interval(cause.interval_days)}"
    if cause.times is None or cause.times == 1:
        return f"you {past} this before"
    return f"you {past} this twice" if cause.times == 2 else f"you {past} this {cause.times:,} times"


def _interval(days: float) -> str:
    """Such as "week" or "5 weeks", in the largest unit that is not off by more than a sixth."""
    for unit, length, shortest in _UNITS:
        number = max(round(days / length), 1)
        if unit == "day" or (days >= shortest and abs(number * length - days) <= days / 6):
            break
    return unit if number == 1 else f"{number} {unit}s"


def _circumstance(key: str, value: str) -> str:
    """Such as "on Mondays". A key or value with no known meaning is spelt out: "when the trip type is SOLO"."""
    name, word = plain_name(key), value.casefold()
    for keys, phrases in ((_COMPANION_KEYS, _COMPANIONS), (_PLACE_KEYS, _PLACES), (_TIME_KEYS, _TIMES)):
        if name in keys and word in phrases:
            return phrases[word]
    if name == "hour" and value.isdecimal():
        return f"around {value}:00"
    if name in ("country", "city") and value.istitle():
        return f"in {value}"
    return f"when the {_in_words(key)} is {value}"


def _joined(circumstances: list[str]) -> str:
    """Short phrases come first, and then one "when" for all the clauses."""
    phrases = [text for text in circumstances if not text.startswith("when ")]
    clauses = [text.removeprefix("when ") for text in circumstances if text.startswith("when ")]
    if clauses:
        phrases.append("when " + " and ".join(clauses))
    return " ".join(phrases)


def _subject(cause: ContextCause) -> str:
    feature, value = cause.feature, cause.value
    if feature is None or value is None:
        return "this"
    if value == feature or (plain_name(feature) in _SELF_EXPLAINING and not value.isdecimal()):
        return value
    if plain_name(feature) in _SHOP_SECTIONS and not value.isdecimal():
        return f"the {value} {plain_name(feature)}"
    return f"items whose {_in_words(feature).removeprefix('item ')} is {value}"


def _in_words(column: str) -> str:
    return " ".join(words_of(column)) or column
