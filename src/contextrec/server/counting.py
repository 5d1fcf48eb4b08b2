"""Counting the lists that a worker gives. A request only adds to a tally in memory, which a thread writes out."""

import threading
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from sqlalchemy import Connection

from contextrec.core.errors import ContextRecError
from contextrec.experiment import list_ids
from contextrec.experiment.design import Design
from contextrec.live import counts
from contextrec.live.counts import CATCH_UP_SECONDS, FLUSH_SECONDS, Experiment, ListKey
from contextrec.live.names import Address, is_postgresql
from contextrec.live.opening import open_source
from contextrec.live.writer import EventsDatabase
from contextrec.server import metrics

WAIT_SECONDS = 10.0  # the longest wait for another worker's lists
CLOSE_SECONDS = 3.0  # the longest wait for a thread to end
POLL_SECONDS = 0.01
PRUNE_SECONDS = 3600
MAX_UNWRITTEN = 100_000  # users, while the store is down. The lists of any more are counted without their user.


class ListCounter:
    """Gives each list its id and counts it, and follows the experiment that is running.

    Args:
        design: The variants that this server has.
        events: The live store.
        address: Where that store is.
        shared: The folder that several workers share, or None in a server of one process.
        has_begun: Whether the server's start has begun an experiment with that design. If not, this does.

    Attributes:
        design: As given.
        experiment: The one that lists are counted in now, or None before `join_experiment`. Read it once a request.
    """

    def __init__(
        self, design: Design, events: EventsDatabase, address: str, shared: Path | None, *, has_begun: bool
    ) -> None:
        self.design = design
        self.experiment: Experiment | None = None
        self._events = events
        self._address = address
        self._shared = shared
        self._has_begun = has_begun
        self._unwritten: Counter[ListKey] = Counter()
        self._marker: Path | None = None
        self._lock = threading.Lock()
        self._flush_lock = threading.Lock()
        self._stop = threading.Event()
        self._threads = [threading.Thread(target=job, daemon=True) for job in (self._keep_flushing, self._keep_pruning)]
        for thread in self._threads:
            thread.start()

    def join_experiment(self) -> Experiment:
        """Return the experiment that lists are counted in. The first call finds or begins it.

        Raises:
            LiveStoreError: The store failed.
        """
        if self.experiment is None:
            with self._events.transaction() as connection:
                # Another host may have begun another experiment since, which a worker that starts late must not end.
                own = counts.successor(connection, self.design.shares, after=0) if self._has_begun else None
                experiment = own or counts.begin(connection, self.design.shares)
            self.experiment = experiment
        return self.experiment

    def count(self, experiment: Experiment, user: str | None, variant: str, scenario: str) -> str:
        """Count a list, and return its id.

        Args:
            experiment: The one under which the variant was chosen.
            user: The user or the session. None keeps the list out of the comparison of the variants.
            variant: The one that gave the list.
            scenario: The list's.
        """
        unit = None if user is None or len(self._unwritten) >= MAX_UNWRITTEN else experiment.unit_of(user)
        key = ListKey(experiment.number, counts.today(), unit, variant, scenario)
        with self._lock:
            self._unwritten[key] += 1
            if self._shared is not None and self._marker is None:
                self._marker = _new_marker(self._shared)
        metrics.outcomes(variant, scenario).lists.inc()
        return list_ids.issue(experiment, key)

    def settle(self) -> None:
        """Return once the lists that any worker has given so far are in the store.

        Raises:
            LiveStoreError: The store failed.
        """
        self._flush()
        if is_postgresql(self._address):  # other hosts leave no marker here
            time.sleep(CATCH_UP_SECONDS)
        deadline = time.monotonic() + WAIT_SECONDS
        for marker in list(self._shared.glob("*.unwritten")) if self._shared else []:
            while marker.exists() and time.monotonic() < deadline:
                time.sleep(POLL_SECONDS)
            marker.unlink(missing_ok=True)  # if it is still there, its worker was most likely killed

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """Return a view of the counts with all lists so far. Its connection is its own, so no list waits for it."""
        self._events.reader.check_available()
        self.settle()
        with closing(open_source(self._address)) as source, source.snapshot() as connection:
            yield connection

    def begin_afresh(self) -> Experiment:
        """End the experiment and begin another with the same design. Return the one that ended."""
        ended = self.join_experiment()
        with self._events.transaction() as connection:
            self.experiment = counts.begin(connection, self.design.shares, afresh=True)
        time.sleep(CATCH_UP_SECONDS)
        return ended

    def close(self) -> None:
        """Write the last lists, and stop."""
        self._stop.set()
        for thread in self._threads:
            thread.join(CLOSE_SECONDS)
        with suppress(ContextRecError):
            self._flush()

    def _flush(self) -> None:
        with self._flush_lock:
            with self._lock:
                batch, self._unwritten = self._unwritten, Counter()
                marker, self._marker = self._marker, None
            if not batch:
                return
            try:
                with self._events.transaction() as connection:
                    counts.add(connection, "lists", batch)
            except ContextRecError:
                with self._lock:
                    batch.update(self._unwritten)
                    self._unwritten = batch
                raise
            finally:
                if marker is not None:  # nobody should wait for a store that is down
                    marker.unlink(missing_ok=True)

    def _keep_flushing(self) -> None:
        source = None
        while not self._stop.wait(FLUSH_SECONDS):
            if self.experiment is None:
                continue
            with suppress(ContextRecError):  # the lists stay in memory until the store is back
                self._flush()
                self._events.reader.check_available()
                source = source or open_source(self._address, short_timeouts=True)
                with source.snapshot() as connection:
                    later = counts.successor(connection, self.design.shares, after=self.experiment.number)
                if later is not None:
                    self.experiment = later
        if source is not None:
            source.close()

    def _keep_pruning(self) -> None:
        pause = FLUSH_SECONDS
        while not self._stop.wait(pause):
            if self.experiment is not None:
                with suppress(ContextRecError):
                    prune(self._events, self._address)
                pause = PRUNE_SECONDS


def prune(events: EventsDatabase, address: Address) -> None:
    """Delete the counts by user that are no longer needed, in short transactions, since events wait for them."""
    with closing(open_source(address)) as source:
        with source.snapshot() as connection:
            summaries = [(old, counts.user_groups(connection, old)) for old in counts.to_summarize(connection)]
        for experiment, groups in summaries:
            with events.transaction() as connection:
                counts.summarize(connection, experiment, groups)
        with source.snapshot() as connection:
            expired = counts.expired_days(connection)
    for number, day in expired:
        with events.transaction() as connection:
            counts.forget_users(connection, number, day)
    with events.transaction() as connection:
        counts.forget_old_credit(connection)


def _new_marker(folder: Path) -> Path:
    """Make a file that shows the other workers that this one holds lists that the store lacks."""
    marker = folder / f"{uuid.uuid4().hex}.unwritten"
    with suppress(OSError):  # a cleaner may have taken the folder, and no list must fail for that
        marker.touch()
    return marker
