"""The immutable `Dataset`: one row an event, with everything else derived on first use."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from contextrec.core.errors import DataError
from contextrec.core.forks import check_polars_works
from contextrec.core.notes import Note, counted
from contextrec.core.stored import stored
from contextrec.data.catalogue import Catalogue
from contextrec.data.context import Context, ContextKey, Measurement
from contextrec.data.event_log import JUST_NOW, EventLog, OrderedEvents
from contextrec.data.feedback import Feedback
from contextrec.data.histories import Histories
from contextrec.data.partitioned import Partitioned, RowStep, Sum
from contextrec.data.pooling import credible, pool
from contextrec.data.query import Batch
from contextrec.data.read_options import ReadOptions
from contextrec.data.recency import latest_time
from contextrec.data.sources import Sources
from contextrec.data.timeline import Timeline
from contextrec.data.vocabulary import Vocabulary
from contextrec.kernels.codes import distinct_rows
from contextrec.kernels.jit import Flags, Floats, Ints
from contextrec.kernels.nearest import nearest
from contextrec.kernels.similarity import Measure
from contextrec.kernels.sparse import Sparse, count_pairs

if TYPE_CHECKING:
    import polars as pl

DAY = 86_400_000  # in milliseconds
YEAR = 365 * DAY
OLDEST_WEIGHT = 0.15
"""The share of its strength that an event keeps under a half-life, however old it is."""
EVENT_COLUMNS = ("user", "item", "value", "situation", "time", "type", "position", "session", "order")
"""The fields of a `Dataset` that have one entry for each event."""


@dataclass(frozen=True)
class RawContext:
    """The context as it was read. `table` holds its distinct rows of codes, and `traits` one row a user."""

    columns: list[ContextKey | Measurement]
    table: Ints
    traits: Ints
    timezone: str = "UTC"


@stored("live-sources")
@dataclass(frozen=True)
class LiveSources:
    """What a fit leaves for live state to build on: what it read from events databases, besides their events."""

    positions: dict[str, int] = field(default_factory=dict)
    """The last number that was taken from each branch."""
    paths: list[str] = field(default_factory=list)
    hidden: list[str] = field(default_factory=list)
    """The ids of the items that were hidden."""
    item_updates: dict[str, int] = field(default_factory=dict)
    """The time of the last item update that was taken from each log."""
    unidentified: Flags | None = field(default=None, compare=False)
    """For each user, whether their id is only that of a session or a browser, which somebody may yet sign in to."""


@dataclass(frozen=True, repr=False, eq=False)
class Dataset(Partitioned["Dataset"]):
    """Events in columns, with their users, items and context. `read` makes one, and `fit` and `evaluate` take it.

    Its length is the number of events. `notes` say how the tables were read.

    Example:
        >>> import contextrec as cr
        >>> data = cr.read({"customer": ["ann", "ann", None], "order": [7, 7, 8], "sku": ["tea", "jam", "tea"]})
        >>> data
        3 events, 1 user, 2 items; 1 guest
        >>> data.to_polars()["order"].to_list()
        [0, 0, 1]
    """

    users: Vocabulary
    catalogue: Catalogue
    feedback: Feedback
    raw_context: RawContext
    user: Ints
    """Each event's index in `users`."""
    item: Ints
    """Each event's index in `items`."""
    value: Floats
    """The rating or the amount. NaN is "seen, not rated"."""
    situation: Ints
    """Each event's row of `situations`."""
    time: Ints | None = None
    """Milliseconds since 1970."""
    time_problem: Note | None = None
    """Why the time column could not be read. It matters only to a job that uses time."""
    half_life: float | None = None
    """In days. With it, older events are weaker in `histories`."""
    latest: int | None = None
    """The time from which age is counted, if it is not that of the newest event here."""
    type: Ints | None = None
    """Each event's `EventType`, if any event names one."""
    position: Ints | None = None
    """The order of a user's events where there is no time, or within one time."""
    session: Ints | None = None
    """A number that the events of one visit share, or -1. No two users share one, and they sort as the ids do."""
    order: Ints | None = None
    """A number that the events of one order or basket share, or -1. They are given out like those of `session`."""
    guests: Flags | None = None
    """For each user, whether they are an unidentified visitor. None if nobody is."""
    live: LiveSources | None = None
    options: ReadOptions | None = None
    notes: list[Note] = field(default_factory=list)
    """How the tables were read."""
    sources: Sources | None = field(default=None, init=False)
    """Where `read` can find the same events again. A copy that was changed in any way does not inherit it."""

    def __len__(self) -> int:
        return len(self.user)

    def __repr__(self) -> str:
        active = np.bincount(self.user, minlength=len(self.users)) > 0
        guests = 0 if self.guests is None else np.count_nonzero(active & self.guests)
        users = np.count_nonzero(active) - guests
        items = np.count_nonzero(np.bincount(self.item))
        parts = [f"{counted(len(self), 'event')}, {counted(users, 'user')}, {counted(items, 'item')}"]
        if guests:
            parts.append(counted(guests, "guest"))
        if self.raw_context.columns:
            parts.append("context: " + ", ".join(column.name for column in self.raw_context.columns))
        if self.catalogue.labels:
            parts.append("features: " + ", ".join(dict.fromkeys(feature for feature, _ in self.catalogue.labels)))
        return "; ".join(parts)

    def _repr_pretty_(self, printer: Any, cycle: object) -> None:
        """A notebook also shows how the tables were read."""
        printer.text("\n".join([repr(self), *self.notes]))

    def take(self, events: Flags | Ints) -> "Dataset":
        """Return some of the events, over the same users and items.

        Args:
            events: A flag for each event, or the positions of those to take.
        """
        columns = {name: getattr(self, name) for name in EVENT_COLUMNS}
        return replace(self, **{name: column[events] for name, column in columns.items() if column is not None})

    def to_polars(self) -> "pl.DataFrame":
        """Return the events as a table.

        Returns:
            The columns `user` and `item`, and whichever the events have of `rating` or `count`, `timestamp`,
            `position`, `session`, `order` and the context. Sessions and orders are numbers that sort as their ids do.
        """
        import polars as pl

        check_polars_works()
        columns = {"user": self.users.series.gather(self.user), "item": self.items.series.gather(self.item)}
        if self.feedback.low < self.feedback.high:
            columns["rating" if self.feedback.rated else "count"] = pl.Series(self.value).fill_nan(None)
        if self.time is not None:
            columns["timestamp"] = pl.Series(self.time).cast(pl.Datetime("ms", "UTC"))
        if self.position is not None:
            columns["position"] = pl.Series(self.position)
        for name, numbers in (("session", self.session), ("order", self.order)):
            if numbers is not None:
                columns[name] = pl.Series(numbers).replace(-1, None)
        for column, codes in zip(self.raw_context.columns, self.raw_context.table.T, strict=True):
            values = pl.Series(column.numbers if isinstance(column, Measurement) else column.values)
            columns[column.name] = values.gather(pl.Series(codes[self.situation]).replace(-1, None))
        return pl.DataFrame(columns)

    def queries(self, users: Ints | None = None, *, context: Ints | None = None) -> Batch:
        """Return a query for each user, with all their events here.

        Args:
            users: The users' indices. The default is every user.
            context: Queries x context keys. The default is each user's own traits.
        """
        users = np.arange(len(self.users)) if users is None else users
        context = self.context.traits[users] if context is None else context
        return Batch.of_stored(users, self.users, self.histories, self.log, context)

    def queries_of_events(self, events: EventLog, users: Sequence[str | None], context: Ints | None) -> Batch:
        """Return queries with other histories than those here, pooled in the same way.

        Args:
            events: In order, with the query's row as their user.
            users: Each query's user id, or None.
            context: Queries x context keys.
        """
        pairs, pair = count_pairs(events.user, events.item, len(users), len(self.items))
        return Batch(
            histories=self._pooled(events, pairs, pair),
            users=users,
            context=context,
            event_source=OrderedEvents(events),
            event_users=np.arange(len(users)),
        )

    def without_time(self) -> "Dataset":
        """Return the same events with no times."""
        if self.time is None and not self.time_problem:
            return self
        return replace(self, time=None, time_problem=None)

    def clock(self) -> Ints | None:
        """Return the events' times, for a job that uses them.

        Raises:
            DataError: The time column could not be read.
        """
        if self.time_problem:
            raise DataError(self.time_problem)
        return self.time

    def required_times(self, job: str) -> Ints:
        """Return the events' times, for a job that cannot do without them.

        Args:
            job: Its name, as the start of a sentence.

        Raises:
            DataError: The events have no usable times.
        """
        time = self.clock()
        if time is None:
            text = "{job} needs timestamps. Name their column with {--column:timestamp=NAME}."
            raise DataError(text, code="no_timestamps", job=job)
        return time

    def recency(self, half_life: float, times: Ints | None = None) -> Floats:
        """Return 1 for the newest events, and half as much for every `half_life` days before them.

        Args:
            half_life: In days.
            times: Other moments to weigh, in place of the events'.

        Raises:
            DataError: The events have no usable times.
        """
        time = self.required_times("A half-life")
        if times is not None:
            time = np.where(times == JUST_NOW, self.latest_time, times)
        # An event a little after the end is as new as can be. One that is years after it has no believable age.
        ages = np.where(time > self.latest_time + YEAR, np.inf, np.maximum(self.latest_time - time, 0))
        return np.asarray(np.exp2(-ages / (half_life * DAY)))

    @cached_property
    def latest_time(self) -> int:
        """The moment from which age is counted. A few events that are dated long after the rest do not move it."""
        assert self.time is not None
        return latest_time(self.time) if self.latest is None else self.latest

    @cached_property
    def span_in_days(self) -> float:
        """The time that most events span. A few wrong dates at either end have no say.

        Raises:
            DataError: The events have no usable times.
        """
        first, last = np.quantile(self.required_times("A trend"), [0.02, 0.98])
        return max(float(last - first) / DAY, 1e-9)

    @property
    def is_ordered(self) -> bool:
        """Whether anything says in what order a user's events came."""
        return any(column is not None for column in (self.time, self.position, self.order))

    @cached_property
    def ordering(self) -> Ints:
        """The events' places by user, and each user's oldest first."""
        return self.log.ordering()

    @cached_property
    def ordered(self) -> OrderedEvents:
        """The events in the order of `ordering`."""
        return OrderedEvents(self.log.take(self.ordering))

    @cached_property
    def timeline(self) -> Timeline:
        """Every user's steps."""
        return Timeline.of(self.ordered.events, len(self.users), len(self.items), rated=self.feedback.rated)

    @cached_property
    def log(self) -> EventLog:
        """The events alone, as a fitted model keeps them."""
        return EventLog(
            self.user,
            self.item,
            self.value,
            type=self.type,
            time=self.time,
            position=self.position,
            session=self.session,
            order=self.order,
            situation=self.situation if self.raw_context.columns else None,
        )

    @cached_property
    def pairs(self) -> tuple[Sparse, Ints]:
        """The number of events of each user and item, and each event's entry in that matrix."""
        return count_pairs(self.user, self.item, len(self.users), len(self.items))

    @cached_property
    def histories(self) -> Histories:
        """The events, pooled by user and item."""
        return self._pooled(self.log, *self.pairs)

    def _pooled(self, events: EventLog, pairs: Sparse, pair: Ints) -> Histories:
        histories = pool(events, pairs, pair, self.feedback)
        if self.half_life is None:
            return histories
        newest = np.zeros(len(pairs.indices))
        np.maximum.at(newest, pair, self.recency(self.half_life, self._times_in_history(events)))
        faded = histories.strengths.values * (OLDEST_WEIGHT + (1 - OLDEST_WEIGHT) * newest)
        return histories._replace(strengths=pairs.with_values(faded))

    def _times_in_history(self, events: EventLog) -> Ints:
        """A user's event long after the rest, as a live one on an old export, is their newest unless it is to come."""
        times = self.required_times("A half-life") if events.time is None else events.time
        is_late = (times > self.latest_time) & (credible(times) == times)
        return np.where(is_late, self.latest_time, times)

    @cached_property
    def positive(self) -> Flags:
        """Which events are a liking."""
        return self.feedback.is_positive(self.value)

    @cached_property
    def by_item(self) -> Sparse:
        """Items x users: the strengths."""
        return self.histories.strengths.transposed()

    def total(self, term: Callable[["Dataset"], Sum]) -> Sum:
        """Return `term` of this data set, which is its own only part."""
        return term(self)

    def nearest(
        self, vectors: Callable[["Dataset"], Sparse], k: int, measure: Measure, scale: Floats | None = None
    ) -> Sparse:
        """See `Partitioned.nearest`."""
        return nearest(vectors(self), k, measure, scale)

    def update(self, step: RowStep, *, by_item: bool, fixed: Floats, rows: Floats) -> None:
        """See `Partitioned.update`."""
        step(self.by_item if by_item else self.histories.strengths, fixed, rows)

    @property
    def repeat_share(self) -> float:
        """The share of events that repeat an earlier user and item."""
        return 1 - len(self.pairs[0].indices) / max(len(self), 1)

    @property
    def context(self) -> Context:
        """The context keys, with measurements in this data set's own bins."""
        return self._binned[0]

    @property
    def situations(self) -> Ints:
        """Rows of context codes, with measurements in this data set's own bins."""
        return self._binned[1]

    @cached_property
    def _binned(self) -> tuple[Context, Ints]:
        raw = self.raw_context
        keys, table, traits = [], raw.table.copy(), raw.traits.copy()
        for place, column in enumerate(raw.columns):
            if isinstance(column, Measurement):
                events_per_row = np.bincount(self.situation, minlength=len(table))
                column, bins = column.binned(table[:, place], events_per_row)
                table[:, place] = bins[table[:, place]]
                traits[:, place] = bins[traits[:, place]]
            keys.append(column)
        return Context(keys, traits, raw.timezone), table

    def canonical_order(self) -> Ints:
        """Return an order of the events that does not depend on the order of the rows."""
        pairs, pair = self.pairs
        if len(pairs.indices) == len(self):
            order = np.empty(len(self), np.int64)
            order[pair] = np.arange(len(self))
            return order
        keys = [self.session, self.order, self.position, self.value, self.situation, self.time, pair]
        return np.lexsort([key for key in keys if key is not None])

    def with_shuffled_context(self, seed: int) -> "Dataset":
        """Return a control, in which traits change places among users, and all other context among events."""
        random = np.random.default_rng(seed)
        raw = self.raw_context

        events = self.canonical_order()
        codes = np.empty((len(self), len(raw.columns)), np.int32)
        codes[events] = raw.table[self.situation[random.permutation(events)]]

        active_users = np.flatnonzero(self.pairs[0].lengths())
        traits = raw.traits.copy()
        traits[active_users] = traits[random.permutation(active_users)]
        is_trait = (traits >= 0).any(axis=0)
        codes[:, is_trait] = traits[:, is_trait][self.user]

        table, situation = distinct_rows(codes)
        # The real rows keep their numbers, since the events of a query refer to them.
        shuffled = replace(raw, table=np.vstack([raw.table, table]), traits=traits)
        return replace(self, raw_context=shuffled, situation=situation + np.int32(len(raw.table)))
