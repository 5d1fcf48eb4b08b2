"""Tables that are read in the terms of a data set or a model that already exists."""

from dataclasses import replace

import numpy as np
import polars as pl

from contextrec.core.errors import DataError
from contextrec.core.notes import Note, counted, some
from contextrec.data.context import Context, folded
from contextrec.data.dataset import Dataset, RawContext
from contextrec.data.event_types import EventType
from contextrec.data.splits import Split
from contextrec.data.vocabulary import Vocabulary
from contextrec.io import cells
from contextrec.io.duplicates import without_duplicates
from contextrec.io.event_table import EventTable
from contextrec.io.joined import guest_ids_of
from contextrec.io.loading import load
from contextrec.io.options import ReadOptions
from contextrec.io.read_events import read_events
from contextrec.io.read_feedback import values_on
from contextrec.io.sequences import group_numbers, positions
from contextrec.io.tables import Source, Table
from contextrec.io.times import calendar
from contextrec.kernels.codes import distinct_rows
from contextrec.kernels.jit import Ints


def lay_context(context: Context, table: Table, times: pl.Series | None, situations: Ints, notes: list[Note]) -> Ints:
    """Write a table's context values over `situations`, in place.

    Args:
        context: The keys and their known values.
        table: It may have a column for any key. Its empty cells change nothing.
        times: The rows' times, for keys that derive from them. A key's own column wins over these.
        situations: Rows x keys. A value that is not known is written as -1.
        notes: Such values are named here.

    Returns:
        For each row, how many of its values are not known.
    """
    unseen_counts = np.zeros(len(situations), np.int32)
    for place, key in enumerate(context.keys):
        columns = []
        if key.from_time and times is not None:
            columns.append(calendar(times, key.name, context.timezone))
        if table.find(key.name):
            columns.append(table.frame[table.column(key.name)])
        for column in columns:
            found = cells.coded(column)
            codes = [key.code(text) for text in found.texts]
            unseen = [text for text, code in zip(found.texts, codes, strict=True) if code < 0 and folded(text)]
            if unseen:
                notes.append(context.unseen(place, sorted(unseen)))
            given = found.lookup([bool(folded(text)) for text in found.texts]) > 0
            situations[given, place] = found.lookup(codes)[given]
            unseen_counts += given & (situations[:, place] < 0)
    return unseen_counts


def own_columns(table: Table, options: ReadOptions | None) -> dict[str, str]:
    """Return the columns that were chosen for the events, as far as a further table uses the same names."""
    if options is None:
        return {}
    return {role: name for role, name in options.columns.items() if not name or table.find(name)}


def with_test(train: Dataset, source: Source | Dataset, notes: list[Note]) -> Split:
    """Return a split whose test side is a table of the user's own.

    Args:
        train: The training side. The table's new users and items join its vocabularies.
        source: The test events.
        notes: How they were read is added here.

    Raises:
        DataError: The table cannot be read, shares no item with `train`, or lacks a context key.
    """
    options = train.options or ReadOptions()
    if isinstance(source, Dataset):
        source, options = source.to_polars(), replace(options, columns={})
    table = load(source, "test events", options.expected, options.encoding)
    events = read_events(table, replace(options, columns=own_columns(table, options)))
    notes += [events.describe(), *events.table.notes]
    [events] = without_duplicates([events], notes)
    user_ids, item_ids = events.ids("user", notes), events.ids("item", notes)
    _check_comparable(train, events, item_ids.texts, notes)

    users = Vocabulary.of(train.users.ids, user_ids.texts)
    items = Vocabulary.of(train.items.ids, item_ids.texts)
    train = _widened(train, users, items, guest_ids_of(events))
    user = user_ids.lookup(users.indices(user_ids.texts))
    train, situation = _with_situations(train, events, user, notes)
    value, types = values_on(train.feedback, events, options)
    test = replace(
        train,
        user=user,
        item=item_ids.lookup(items.indices(item_ids.texts)),
        value=value,
        type=types,
        situation=situation,
        time=_times(events),
        position=positions([events]),
        session=_numbered_after(train.session, group_numbers([events], "session", user)),
        order=_numbered_after(train.order, group_numbers([events], "order", user)),
    )
    return Split(train, test.take(types != EventType.IMPRESSION))


def _times(test: EventTable) -> Ints | None:
    """An event with no time counts as the table's oldest, as it does in training."""
    if test.times is None or test.time_problem or not test.times.count():
        return None
    return np.asarray(test.times.fill_null(test.times.min()))


def _check_comparable(train: Dataset, test: EventTable, item_ids: list[str], notes: list[Note]) -> None:
    table = test.table
    if test.time_problem and train.context.timed:
        raise DataError(test.time_problem)
    new_items = np.count_nonzero(train.items.indices(item_ids) < 0)
    if new_items == len(item_ids):
        text = "{table}: none of its items ({ids}) is in the events. Write the ids alike."
        raise DataError(text, code="no_matching_ids", table=table.name, ids=some(item_ids, 3))
    if new_items:
        text = "{table}: {items} that training lacks, and so can hardly find."
        notes.append(Note("new_test_items", text, table=table.name, items=counted(new_items, "item")))
    for key, traits in zip(train.context.keys, train.context.traits.T, strict=True):
        is_trait = (traits >= 0).any()
        from_time = key.from_time and test.times is not None
        if not (table.find(key.name) or is_trait or from_time):
            text = "{table} has no column for the context {key!r}. Add it, or leave it out of {--context}."
            raise DataError(text, code="missing_column", table=table.name, key=key.name)
    if train.feedback.rated and "rating" not in test.roles:
        text = "{table} has no rating column, so every row counts as a top rating."
        notes.append(Note("unrated_test", text, table=table.name))


def _with_situations(train: Dataset, test: EventTable, user: Ints, notes: list[Note]) -> tuple[Dataset, Ints]:
    """Add the test events' contexts to those of `train`. Also returns each test event's row among them."""
    context = train.context
    codes = context.traits[user]
    has_unseen = lay_context(context, test.table, test.times, codes, notes) > 0
    # A value that training never saw gets a code past the known ones, which marks the case as cold.
    cold_codes = [len(key.values) for key in context.keys]
    codes[has_unseen] = np.where(codes[has_unseen] < 0, cold_codes, codes[has_unseen])
    distinct, situation = distinct_rows(np.concatenate([train.situations, codes]))
    raw_context = RawContext(list(context.keys), distinct, context.traits, context.timezone)
    return replace(train, raw_context=raw_context, situation=situation[train.situation]), situation[-len(user) :]


def _numbered_after(earlier: Ints | None, numbers: Ints | None) -> Ints | None:
    """Move the test side's sessions or orders past those of training, so that no two share a number."""
    if earlier is None or numbers is None:
        return numbers
    return np.where(numbers < 0, numbers, numbers + earlier.max(initial=-1) + 1)


def _widened(data: Dataset, users: Vocabulary, items: Vocabulary, guest_ids: list[str]) -> Dataset:
    """Return the same events over larger vocabularies, in which `guest_ids` are guests too."""
    old_user = data.users.indices(users.ids)
    new_user, new_item = users.indices(data.users.ids), items.indices(data.items.ids)
    guests = np.zeros(len(users), np.bool_)
    guests[users.indices(guest_ids)] = True
    guests[new_user] = False if data.guests is None else data.guests
    traits = np.where(old_user[:, None] >= 0, data.raw_context.traits[old_user], -1)
    return replace(
        data,
        users=users,
        catalogue=data.catalogue.take(items),
        raw_context=replace(data.raw_context, traits=traits),
        user=new_user[data.user],
        item=new_item[data.item],
        guests=guests if guests.any() else None,
        live=data.live and replace(data.live, unidentified=None),  # those flags follow the old vocabulary
    )
