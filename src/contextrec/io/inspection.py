"""`inspect`: what was read and how, and which unused columns could be of use."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from contextrec.core.notes import counted, some
from contextrec.core.rows import Rows
from contextrec.data.dataset import Dataset
from contextrec.io.reader import assemble, gather
from contextrec.io.suggestions import candidates, suggested_options
from contextrec.io.tables import Source

VALUES_SHOWN = 8


class _Fact(NamedTuple):
    topic: str
    name: str | None
    value: str


def inspect(events: Source | Sequence[Source], **options: Any) -> Rows:
    """Show how tables are read, and which unused columns could be context or features.

    Args:
        events: The ratings or events, as for `read`.
        **options: The other arguments of `read`.

    Returns:
        Rows of `topic`, `name` and `value`. If an unused column could help, the last row has the topic `suggestion`.
        Its value is a `Note` that spells out the arguments to pass, and whose `fields` hold them.

    Raises:
        DataError: A table cannot be read.
        SettingError: An option is unknown or has no usable value.

    Example:
        >>> import contextrec as cr
        >>> cr.datasets.write_demo("demo")
        >>> rows = cr.inspect("demo/ratings.csv", items="demo/films.csv")
        >>> print(rows[-1].value)
        context=['companion'], features=['genre']
    """
    joined, read_options, notes = gather(events, **options)
    data = assemble(joined, read_options, notes)
    facts = [*_size(data), *_visits(data), *_feedback(data), *_time(data), *_context(data), *_catalogue(data)]
    facts += [_Fact("note", None, note) for note in data.notes if note.code != "feedback"]  # it has its own row
    unused = list(candidates(joined, data, read_options))
    facts += [_Fact(f"could be {column.use}", column.name, column.summary) for column in unused]
    suggestion = suggested_options(unused, data, read_options)
    if suggestion:
        facts.append(_Fact("suggestion", "options", suggestion))
    return Rows({field: [getattr(fact, field) for fact in facts] for field in _Fact._fields})


def _size(data: Dataset) -> Iterator[_Fact]:
    lengths = data.pairs[0].lengths()
    identified = lengths if data.guests is None else lengths[~data.guests]
    items = int(np.count_nonzero(data.item_events))
    head_items = int(data.head.sum())
    head_share = data.item_events[data.head].sum() / len(data)
    yield _Fact("size", "events", f"{len(data):,}")
    yield _Fact("size", "users", f"{np.count_nonzero(identified):,}")
    yield _Fact("size", "items", f"{items:,}")
    yield _Fact("size", "items a user", f"median {np.median(lengths[lengths > 0]):g}, most {lengths.max():,}")
    yield _Fact("size", "head", f"{counted(head_items, 'item')}, with {head_share:.0%} of the events")
    yield _Fact("size", "tail", counted(items - head_items, "item"))


def _visits(data: Dataset) -> Iterator[_Fact]:
    if data.guests is not None:
        guests = data.user[data.guests[data.user]]
        yield _Fact("size", "guests", f"{len(np.unique(guests)):,}, with {counted(len(guests), 'event')}")
    for name, numbers in (("sessions", data.session), ("orders", data.order)):
        if numbers is None:
            continue
        _, sizes = np.unique(numbers[numbers >= 0], return_counts=True)
        if len(sizes):
            yield _Fact(
                "size", name, f"{len(sizes):,}; events in each: median {np.median(sizes):g}, most {sizes.max():,}"
            )


def _feedback(data: Dataset) -> Iterator[_Fact]:
    yield _Fact("feedback", "taken as", str(data.feedback))
    yield _Fact("feedback", "positive", f"{counted(data.positive.sum(), 'event')} ({data.positive.mean():.0%})")
    repeats = len(data) - len(data.histories.values)
    pooling = "their ratings are averaged" if data.feedback.rated else "they add up"
    described = f"{counted(repeats, 'event')} ({data.repeat_share:.0%}) repeat a user and item; {pooling}"
    yield _Fact("feedback", "repeats", described if repeats else "none")


def _time(data: Dataset) -> Iterator[_Fact]:
    if data.time is not None:
        first, last = np.array([data.time.min(), data.time.max()], "datetime64[ms]").astype("datetime64[m]")
        yield _Fact("time", "span", f"{first} to {last} UTC")
    if data.time_problem:
        yield _Fact("time", "problem", data.time_problem)


def _context(data: Dataset) -> Iterator[_Fact]:
    for key, traits in zip(data.context.keys, data.context.traits.T, strict=True):
        origin = "from the time" if key.from_time else "of the event"
        if (traits >= 0).any():
            origin = "of the user"
        count = counted(len(key.values), "value" if key.edges is None else "bin")
        yield _Fact("context", key.name, f"{origin}, {count}: {some(key.values, VALUES_SHOWN)}")


def _catalogue(data: Dataset) -> Iterator[_Fact]:
    catalogue = data.catalogue
    for feature in dict.fromkeys(name for name, _ in catalogue.labels):
        values = [value for name, value in catalogue.labels if name == feature]
        yield _Fact("feature", feature, f"{counted(len(values), 'value')}: {some(values, VALUES_SHOWN)}")
    if catalogue.titles:
        titles = [title for title in catalogue.titles if title]
        yield _Fact("catalogue", "titles", f"{counted(len(titles), 'item')}: {some(titles, most=3)}")
    if catalogue.descriptions:
        described = sum(1 for text in catalogue.descriptions if text)
        yield _Fact("catalogue", "descriptions", counted(described, "item"))
    for name, column in catalogue.columns.items():
        yield _Fact("item column", name, f"{column.kind}, for {counted(len(np.unique(column.items)), 'item')}")
