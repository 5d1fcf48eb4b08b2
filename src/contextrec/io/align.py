"""Tables that are read in the terms of a data set or a model that already exists."""

from dataclasses import replace

import numpy as np
import polars as pl

from contextrec.core.errors import DataError
from contextrec.core.notes import counted, some
from contextrec.data.context import Context, folded
from contextrec.data.dataset import Dataset, RawContext
from contextrec.data.event_types import EventType
from contextrec.data.splits import Split
from contextrec.data.vocabulary import Vocabulary
from contextrec.io import cells
from contextrec.io.event_table import event_table
from contextrec.io.loading import load
from contextrec.io.options import ReadOptions
from contextrec.io.read_feedback import values_on
from contextrec.io.tables import Source, Table
from contextrec.io.times import calendar
from contextrec.kernels.codes import distinct_rows
from contextrec.kernels.jit import Ints


def lay_context(context: Context, table: Table, times: pl.Series | None, situations: Ints, notes: list[str]) -> Ints:
    """In place: write the table's context values over `situations`. Returns how many unseen ones each row has."""
    unseen_counts = np.zeros(len(situations), np.int32)
    for place, key in enumerate(context.keys):
        sources = [calendar(times, key.name, context.timezone)] if key.from_time and times is not None else []
        for column in sources + [table.frame[name] for name in filter(None, [table.find(key.name)])]:
            found = cells.coded(column)
            codes = [key.code(text) for text in found.texts]
            if unseen := sorted(
                text for text, code in zip(found.texts, codes, strict=True) if code < 0 and folded(text)
            ):
                notes.append(context.unseen(place, unseen))
            given = found.lookup([bool(folded(text)) for text in found.texts]) > 0
            situations[given, place] = found.lookup(codes)[given]
            unseen_counts += given & (situations[:, place] < 0)
    return unseen_counts


def own_columns(table: Table, options: ReadOptions | None) -> dict[str, str]:
    """The events' --column choices, as far as a further table uses the same names."""
    return {role: name for role, name in (options.columns if options else {}).items() if not name or table.find(name)}


def with_test(train: Dataset, source: Source | Dataset, notes: list[str]) -> Split:
    """A split whose test side is a table of the user's own. Its new users and items join the vocabularies."""
    options = train.options or ReadOptions()
    if isinstance(source, Dataset):
        source, options = source.to_polars(), replace(options, columns={})
    table = load(source, "test events", options.expected, options.encoding)
    part = event_table(table, replace(options, columns=own_columns(table, options)))
    if part.time_problem and train.context.timed:
        raise DataError(part.time_problem)
    notes += [part.describe(), *part.table.notes]
    user_ids, item_ids = (cells.ids(part.table, part.roles[role], notes) for role in ("user", "item"))
    strange = int(np.count_nonzero(train.items.indices(item_ids.texts) < 0))
    if strange == len(item_ids.texts):
        raise DataError(
            f"{table.name}: none of its items ({some(item_ids.texts, 3)}) is in the events. Write the ids alike."
        )
    if strange:
        notes.append(f"{table.name}: {counted(strange, 'item')} that training lacks, and so can hardly find.")
    for key, traits in zip(train.context.keys, train.context.traits.T, strict=True):
        if not (table.find(key.name) or (traits >= 0).any() or (key.from_time and part.times is not None)):
            raise DataError(
                f"{table.name} has no column for the context {key.name!r}. Add it, or leave it out of --context."
            )
    if train.feedback.rated and "rating" not in part.roles:
        notes.append(f"{table.name} has no rating column, so every row counts as a top rating.")
    train = _widened(
        train, Vocabulary.of(train.users.ids, user_ids.texts), Vocabulary.of(train.items.ids, item_ids.texts)
    )
    user = user_ids.lookup(train.users.indices(user_ids.texts))
    item = item_ids.lookup(train.items.indices(item_ids.texts))
    context = train.context
    codes = context.traits[user]
    unseen = lay_context(context, part.table, part.times, codes, notes)
    # A value that training never saw gets a code past the known ones, which marks the case as cold.
    codes[unseen > 0] = np.where(codes[unseen > 0] < 0, [len(key.values) for key in context.keys], codes[unseen > 0])
    distinct, situation = distinct_rows(np.concatenate([train.situations, codes]))
    raw_context = RawContext(list(context.keys), distinct, context.traits, context.timezone)
    train = replace(train, raw_context=raw_context, situation=situation[train.situation])
    value, types = values_on(train.feedback, part, options)
    test = replace(train, user=user, item=item, value=value, type=types, situation=situation[-len(user) :], time=None)
    return Split(train, test.take(types != EventType.IMPRESSION))


def _widened(data: Dataset, users: Vocabulary, items: Vocabulary) -> Dataset:
    old_user, old_item = data.users.indices(users.ids), data.items.indices(items.ids)

    def spread(texts: list[str | None] | None) -> list[str | None] | None:
        return texts and [texts[item] if item >= 0 else None for item in old_item.tolist()]

    catalogue = replace(
        data.catalogue,
        items=items,
        titles=spread(data.catalogue.titles),
        features=data.catalogue.features.take(old_item),
    )
    traits = np.where(old_user[:, None] >= 0, data.raw_context.traits[old_user], -1)
    return replace(
        data,
        users=users,
        catalogue=catalogue,
        raw_context=replace(data.raw_context, traits=traits),
        user=users.indices(data.users.ids)[data.user],
        item=items.indices(data.items.ids)[data.item],
        texts=spread(data.texts),
    )
