"""`inspect`: what was read and how, and which unused columns could be of use."""

import re
import shlex
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from contextrec.core.notes import counted, some
from contextrec.core.rows import Rows
from contextrec.data.context import ContextKey, folded
from contextrec.data.dataset import DAY, Dataset
from contextrec.io import cells
from contextrec.io.joined import Joined
from contextrec.io.read_columns import split_values
from contextrec.io.read_features import PLACEHOLDERS
from contextrec.io.read_context import determined
from contextrec.io.reader import assemble, gather
from contextrec.io.tables import Source

MOST_CONTEXT_VALUES, MOST_FEATURE_VALUES, LONGEST_VALUE = 300, 2000, 60
_AMOUNT = re.compile(r"\W{0,2}\d+[.,]\d+\W{0,2}")


def inspect(events: Source | Sequence[Source], **options: Any) -> Rows:
    """Rows of `topic`, `name` and `value`. The options are those of `read`."""
    joined, chosen, notes = gather(events, **options)
    data = assemble(joined, chosen, notes)
    rows = [*_facts(data), *(("note", None, note) for note in notes if not note.startswith("Feedback"))]
    unused = list(_unused(joined, data, chosen.expected))
    rows += [(f"could be {use}", name, example) for use, name, example in unused]
    if any(use != "the rating" for use, _, _ in unused):
        context, features = ([name for use, name, _ in unused if use == wanted] for wanted in ("context", "a feature"))
        kept = [key.name for key in data.context.keys]
        arguments = [
            f"--{option} {shlex.quote(','.join(names))}"
            for option, names in {"context": kept + context, "features": chosen.features + features}.items()
            if names
        ]
        rows.append(("suggestion", "options", " ".join(arguments)))
    return Rows(dict(zip(("topic", "name", "value"), map(list, zip(*rows, strict=True)), strict=True)))


def _facts(data: Dataset) -> Iterator[tuple[str, str | None, str]]:
    lengths = data.pairs[0].lengths()
    items, head = int(np.count_nonzero(data.item_events)), int(data.head.sum())
    for name, count in {"events": len(data), "users": np.count_nonzero(lengths), "items": items}.items():
        yield "size", name, f"{count:,}"
    yield "size", "items a user", f"median {np.median(lengths[lengths > 0]):g}, most {lengths.max():,}"
    yield (
        "size",
        "head",
        f"{counted(head, 'item')}, with {data.item_events[data.head].sum() / len(data):.0%} of the events",
    )
    yield "size", "tail", counted(items - head, "item")
    yield "feedback", "taken as", str(data.feedback)
    yield "feedback", "positive", f"{counted(int(data.positive.sum()), 'event')} ({data.positive.mean():.0%})"
    pooled = "their ratings are averaged" if data.feedback.rated else "they add up"
    repeats = len(data) - len(data.histories.values)
    yield (
        "feedback",
        "repeats",
        f"{counted(repeats, 'event')} ({data.repeat_share:.0%}) repeat a user and item; {pooled}"
        if repeats
        else "none",
    )
    if data.time is not None:
        yield (
            "time",
            "span",
            " to ".join(
                str(np.datetime64(int(end), "ms").astype("M8[m]")) for end in (data.time.min(), data.time.max())
            )
            + " UTC",
        )
    if data.time_problem:
        yield "time", "problem", data.time_problem
    for place, key in enumerate(data.context.keys):
        yield "context", key.name, _described(key, bool((data.context.traits[:, place] >= 0).any()))
    for feature in dict.fromkeys(name for name, _ in data.catalogue.labels):
        values = [value for name, value in data.catalogue.labels if name == feature]
        yield "feature", feature, f"{counted(len(values), 'value')}: {some(values, 8)}"


def _described(key: ContextKey, personal: bool) -> str:
    origin = "of the user" if personal else "from the time" if key.from_time else "of the event"
    return f"{origin}, {counted(len(key.values), 'value' if key.edges is None else 'bin')}: {some(key.values, 8)}"


def _unused(joined: Joined, data: Dataset, named: list[str]) -> Iterator[tuple[str, str, str]]:
    """Each unused column with few enough values: its use, its name, and some values."""
    tables = [("event", joined.events[0].table, list(joined.events[0].roles.values()))]
    tables += [(role, side.table, [side.key]) for role, side in joined.sides.items()]
    dropped = (
        set(map(folded, named))
        - {folded(key.name) for key in data.context.keys}
        - {folded(name) for name, _ in data.catalogue.labels}
    )
    for role, table, keys in tables:
        used = {*keys, *(table.find(name) for name in named if folded(name) not in dropped)}
        for name in (column for column in table.columns if column not in used):
            codes, values = cells.categories(cells.coded(table.frame[name]))
            if (
                role == "event"
                and data.feedback.low == data.feedback.high
                and any(word in folded(name) for word in ("rat", "score", "star"))
            ):
                yield "the rating", name, f"{some(values)}; pass --column rating={shlex.quote(name)}"
                continue
            if len(values) < 2 or np.mean([len(value) for value in values]) > LONGEST_VALUE:
                continue
            pairs = joined.one_per_pair[joined.one_per_pair < len(codes)] if role == "event" else slice(0)
            of_items = role == "item" or determined(joined.item, codes, pairs)
            if of_items:
                values = sorted(
                    {value for parts in split_values(values) for value in parts if folded(value) not in PLACEHOLDERS}
                )
            if of_items and sum(map(bool, map(_AMOUNT.fullmatch, values))) > max(12, len(values) / 2):
                continue  # a price or a mean rating is no category
            measured = folded(name) == "age" or (
                not of_items and all(np.isfinite(cells.as_number(value, ".")) and "." in value for value in values[-3:])
            )
            if measured or len(values) <= min(
                MOST_FEATURE_VALUES if of_items else MOST_CONTEXT_VALUES,
                max(0.7 * len(codes), 2) if role != "event" else max(len(codes) / 3, 2),
            ):
                yield ("a feature" if of_items else "context", name, f"{counted(len(values), 'value')}: {some(values)}")
    if data.time is not None and data.time.max() > 10**11 and not data.context.timed:
        yield from (
            ("context", name, "from the time")
            for name in ("weekday", "daypart")[: 1 + (len(np.unique(data.time[:10_000] % DAY)) > 2)]
            if not any(table.find(name) for _, table, _ in tables)
        )
