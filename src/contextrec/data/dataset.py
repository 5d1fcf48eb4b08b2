"""The immutable `Dataset`: one row an event, with everything else derived on first use."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from contextrec.core.errors import DataError
from contextrec.core.forks import check_polars_works
from contextrec.core.notes import counted
from contextrec.core.stored import stored
from contextrec.data.catalogue import Catalogue
from contextrec.data.context import Context, ContextKey, Measurement
from contextrec.data.event_log import EventLog, OrderedEvents
from contextrec.data.timeline import Timeline
from contextrec.data.feedback import Feedback
from contextrec.data.histories import Histories
from contextrec.data.pooling import pool
from contextrec.data.query import Batch
from contextrec.data.recency import latest_time
from contextrec.data.training_data import RowStep, Sum, TrainingData
from contextrec.data.vocabulary import Vocabulary
from contextrec.kernels.codes import distinct_rows
from contextrec.kernels.jit import Flags, Floats, Ints
from contextrec.kernels.nearest import nearest
from contextrec.kernels.similarity import Measure
from contextrec.kernels.sparse import Sparse, count_pairs

if TYPE_CHECKING:
    import polars as pl

    from contextrec.io.options import ReadOptions

DAY = 86_400_000
YEAR = 365 * DAY
OLDEST_WEIGHT = 0.15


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
    """What was read from events databases, besides their events."""

    positions: dict[str, int] = field(default_factory=dict)
    """The last number that was taken from each branch."""
    paths: list[str] = field(default_factory=list)
    hidden: list[str] = field(default_factory=list)
    """The ids of the items that were hidden."""


@dataclass(frozen=True, repr=False, eq=False)
class Dataset(TrainingData):
    users: Vocabulary
    catalogue: Catalogue
    feedback: Feedback
    raw_context: RawContext
    user: Ints
    item: Ints
    value: Floats
    situation: Ints
    """Each event's row of `situations`."""
    time: Ints | None = None
    """Milliseconds since 1970."""
    time_problem: str | None = None
    """Why the time column could not be read. It matters only to a job that uses time."""
    texts: list[str | None] | None = None
    half_life: float | None = None
    """In days. With it, older events are weaker in `histories`."""
    latest: int | None = None
    """The time from which age is counted, if it is not that of the newest event here."""
    type: Ints | None = None
    """Each event's `EventType`, if any event names one."""
    position: Ints | None = None
    order: Ints | None = None
    guests: Ints | None = None
    live: LiveSources | None = None
    options: "ReadOptions | None" = None
    notes: list[str] = field(default_factory=list)
    """How the tables were read."""

    def __len__(self) -> int:
        return len(self.user)

    def __repr__(self) -> str:
        users, items = (int(np.count_nonzero(np.bincount(part))) for part in (self.user, self.item))
        text = f"{counted(len(self), 'event')}, {counted(users, 'user')}, {counted(items, 'item')}"
        keys = ", ".join(column.name for column in self.raw_context.columns)
        features = ", ".join(dict.fromkeys(feature for feature, _ in self.catalogue.labels))
        return text + f"; context: {keys}" * bool(keys) + f"; features: {features}" * bool(features)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """A notebook also shows how the tables were read."""
        printer.text("\n".join([repr(self), *self.notes]))

    def take(self, events: Flags | Ints) -> "Dataset":
        """Some events, over the same users and items."""
        columns: dict[str, Any] = {
            name: part[events]
            for name in ("user", "item", "value", "situation", "time", "type", "position", "order")
            if (part := getattr(self, name)) is not None
        }
        return replace(self, **columns)

    def to_polars(self) -> "pl.DataFrame":
        """The events: user, item, and whichever of rating or count, timestamp and context they have."""
        import polars as pl

        check_polars_works()
        columns = {"user": self.users.series.gather(self.user), "item": self.items.series.gather(self.item)}
        if self.feedback.low < self.feedback.high:
            columns["rating" if self.feedback.rated else "count"] = pl.Series(self.value).fill_nan(None)
        if self.time is not None:
            columns["timestamp"] = pl.Series(self.time).cast(pl.Datetime("ms", "UTC"))
        for column, codes in zip(self.raw_context.columns, self.raw_context.table.T, strict=True):
            values = pl.Series(column.numbers if isinstance(column, Measurement) else column.values)
            columns[column.name] = values.gather(pl.Series(codes[self.situation]).replace(-1, None))
        return pl.DataFrame(columns)

    @cached_property
    def ordered(self) -> OrderedEvents:
        """The events by user, and each user's oldest first."""
        return OrderedEvents(self.log.in_order())

    @cached_property
    def timeline(self) -> Timeline:
        """Every user's steps."""
        return Timeline.of(self.ordered.events, len(self.users), len(self.items), rated=self.feedback.rated)

    def queries(self, users: Ints | None = None, *, context: Ints | None = None) -> Batch:
        """Return a query for each user, with all their events here.

        Args:
            users: The users' indices. The default is every user.
            context: Queries x context keys. The default is each user's own traits.
        """
        users = np.arange(len(self.users)) if users is None else users
        context = self.context.traits[users] if context is None else context
        return Batch.of_stored(users, self.users, self.histories, self.log, context)

    def without_time(self) -> "Dataset":
        return self if self.time is None and not self.time_problem else replace(self, time=None, time_problem=None)

    def clock(self) -> Ints | None:
        """The events' times, for a job that uses them."""
        if self.time_problem:
            raise DataError(self.time_problem)
        return self.time

    def recency(self, half_life: float) -> Floats:
        """1 for the newest events, and half as much for every `half_life` days before it."""
        time = self.clock()
        if time is None:
            raise DataError("A half-life needs timestamps. Name their column with --column timestamp=NAME.")
        # An event a little after the end is as new as can be. One that is years after it has no believable age.
        ages = np.where(time > self.latest_time + YEAR, np.inf, np.maximum(self.latest_time - time, 0))
        return np.asarray(np.exp2(-ages / (half_life * DAY)))

    @cached_property
    def latest_time(self) -> int:
        """The moment from which age is counted. A few events that are dated long after the rest do not move it."""
        assert self.time is not None
        return latest_time(self.time) if self.latest is None else self.latest

    @cached_property
    def log(self) -> EventLog:
        """The events alone, as a fitted model keeps them."""
        return EventLog(self.user, self.item, self.value, self.type, self.time, situation=self.situation, position=self.position, order=self.order)

    @cached_property
    def pairs(self) -> tuple[Sparse, Ints]:
        """The number of events of each user and item, and each event's entry in that matrix."""
        return count_pairs(self.user, self.item, len(self.users), len(self.items))

    @cached_property
    def histories(self) -> Histories:
        pairs, pair = self.pairs
        histories = pool(self.log, pairs, pair, self.feedback)
        if self.half_life is None:
            return histories
        newest = np.zeros(len(pairs.indices))
        np.maximum.at(newest, pair, self.recency(self.half_life))
        faded = histories.strengths.values * (OLDEST_WEIGHT + (1 - OLDEST_WEIGHT) * newest)
        return histories._replace(strengths=pairs.with_values(faded))

    @cached_property
    def positive(self) -> Flags:
        return self.feedback.is_positive(self.value)

    @cached_property
    def by_item(self) -> Sparse:
        """Items x users: the strengths."""
        return self.histories.strengths.transposed()

    def total(self, term: Callable[["Dataset"], Sum]) -> Sum:
        return term(self)

    def nearest(
        self, vectors: Callable[["Dataset"], Sparse], k: int, measure: Measure, scale: Floats | None = None
    ) -> Sparse:
        return nearest(vectors(self), k, measure, scale)

    def update(self, step: RowStep, by_item: bool, fixed: Floats, rows: Floats) -> None:
        step(self.by_item if by_item else self.histories.strengths, fixed, rows)

    @property
    def repeat_share(self) -> float:
        """The share of events that repeat an earlier user and item."""
        return 1 - len(self.pairs[0].indices) / max(len(self), 1)

    @property
    def context(self) -> Context:
        return self._binned[0]

    @property
    def situations(self) -> Ints:
        """Rows of context codes, with measurements in this data set's own bins."""
        return self._binned[1]

    @cached_property
    def _binned(self) -> tuple[Context, Ints]:
        read = self.raw_context
        keys, table, traits = [], read.table.copy(), read.traits.copy()
        for place, column in enumerate(read.columns):
            if isinstance(column, Measurement):
                column, bins = column.binned(table[:, place], np.bincount(self.situation, minlength=len(table)))
                table[:, place], traits[:, place] = bins[table[:, place]], bins[traits[:, place]]
            keys.append(column)
        return Context(keys, traits, read.timezone), table

    def canonical_order(self) -> Ints:
        """An order of the events that does not depend on the order of the rows."""
        pairs, pair = self.pairs
        if len(pairs.indices) == len(self):
            order = np.empty(len(self), np.int64)
            order[pair] = np.arange(len(self))
            return order
        return np.lexsort((self.value, self.situation, *([] if self.time is None else [self.time]), pair))

    def with_shuffled_context(self, seed: int) -> "Dataset":
        """A control: traits change places among users, and all other context among events."""
        random, read = np.random.default_rng(seed), self.raw_context
        order, active = self.canonical_order(), np.flatnonzero(self.pairs[0].lengths())
        codes, traits = np.empty((len(self), len(read.columns)), np.int32), read.traits.copy()
        codes[order] = read.table[self.situation[random.permutation(order)]]
        traits[active] = traits[random.permutation(active)]
        personal = (traits >= 0).any(axis=0)
        codes[:, personal] = traits[:, personal][self.user]
        table, situation = distinct_rows(codes)
        return replace(self, raw_context=replace(read, table=table, traits=traits), situation=situation)
