"""The other domains as a target sees them: all asked at once, and every answer checked."""

import os
import re
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import numpy as np

from contextrec.core.errors import ContextRecError, DataError, RemoteError, SettingError
from contextrec.core.notes import Note
from contextrec.cross_domain.messages import (
    MOST_DIMENSIONS,
    MOST_PAIRS,
    MOST_PATIENCE,
    MOST_USERS,
    Answer,
    Question,
    TimedOut,
    Transport,
    time_limit,
)
from contextrec.cross_domain.node import Node
from contextrec.data.dataset import Dataset
from contextrec.data.feedback import Feedback
from contextrec.data.query import Trace
from contextrec.data.vocabulary import Vocabulary
from contextrec.kernels.jit import Flags
from contextrec.kernels.sparse import Sparse, offsets, stacked

REST_SECONDS = 10
"""For how long lists skip a node that has timed out."""


class Reply(NamedTuple):
    """An answer in arrays. The columns of `table` are `ids`."""

    known: Flags
    table: Sparse
    ids: list[str]
    rows: list[str]
    shares: list[str]
    domain: str
    scale: list[float]

    def on_scale(self, feedback: Feedback) -> "Reply":
        """With its ratings moved to our scale, if that is another."""
        (low, high), span = self.scale or (feedback.low, feedback.high), feedback.high - feedback.low
        if not feedback.rated or max(abs(low - feedback.low), abs(high - feedback.high)) <= 0.1 * span:
            return self
        return self._replace(
            table=self.table.with_values(feedback.low + (self.table.values - low) * span / (high - low))
        )

    def over(self, vocabulary: Vocabulary) -> Sparse:
        """The table with the vocabulary's columns, and without the ids that it lacks."""
        columns = vocabulary.indices(self.ids).take(self.table.indices)
        return self.table._replace(indices=columns.view(np.uint32), width=len(vocabulary)).where(columns >= 0)


def is_url(source: Any) -> bool:
    return isinstance(source, str) and source.lower().startswith(("http://", "https://"))


def checked_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.hostname and parts.port != 0 and not ("@" in parts.netloc or parts.query or parts.fragment):
            return url
    except ValueError:
        pass
    # The address is not quoted, since it may hold a password.
    raise SettingError(
        "Write a node's address as http://HOST:PORT, and put any key in CONTEXTREC_KEY_<NAME>.", "remote"
    )


def address_of(source: Any) -> str:
    """What a model file may keep of a source: a URL, a full path, or nothing."""
    if isinstance(source, str) and re.fullmatch(r"[\w.-]+:\d+/?", source):
        raise SettingError(f"{source} is no file. For a node, write http://{source}", "remote")
    if is_url(source):
        return checked_url(source)
    return str(Path(source).expanduser().resolve()) if isinstance(source, str | os.PathLike) else ""


class Remotes:
    def __init__(self, addresses: Mapping[str, str], given: Mapping[str, Any], timeout: float) -> None:
        """`addresses` come from a model file. What the user has `given`, or set in the environment, wins."""
        self.names = list(addresses)
        self._addresses = addresses
        self._given = given
        self._timeout = timeout
        self._open: dict[str, Transport] = {}
        self._resting_until: dict[str, float] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy opens its own connections."""
        return Remotes, (self._addresses, self._given, self._timeout)

    def transports(self) -> dict[str, Transport]:
        return {name: self._transport(name) for name in self.names}

    def _transport(self, name: str) -> Transport:
        with self._lock:
            if name not in self._open:
                self._open[name] = self._opened(name)
            return self._open[name]

    def _opened(self, name: str) -> Transport:
        source = self._given.get(name)
        if hasattr(source, "ask"):
            return source  # type: ignore[return-value]
        from contextrec.cross_domain.http import HttpTransport, variable
        from contextrec.io.reader import read

        source = os.environ.get(variable("URL", name)) or None if source is None else source
        vouched, source = source is not None, self._addresses[name] if source is None else source
        if is_url(source):
            return HttpTransport(name, checked_url(source), self._timeout, vouched)
        if not vouched and not (source and (Path(source).is_file() or Path(source).is_dir())):
            raise RemoteError(f"its data is not where it was. Name it with --remote {name}=FILE_OR_URL.")
        try:
            return Node.of(name, source if isinstance(source, Dataset) else read(source))
        except DataError as error:
            raise DataError(f"{error} Data options reach a remote only through its own contextrec node.") from None

    def ask(self, question: Question, trace: Trace | None, names: Sequence[str] | None = None) -> dict[str, Reply]:
        """With a `trace`, a domain that fails is named there and left out. Without one, it is an error."""
        return self.begin(question, trace, names)()

    def begin(
        self, question: Question, trace: Trace | None, names: Sequence[str] | None = None
    ) -> Callable[[], dict[str, Reply]]:
        """Send a question as `ask` does, and return a function that waits for the replies."""
        waiting: dict[str, Callable[[], Reply]] = {}
        for name in self.names if names is None else names:
            if trace is not None and ("down", name) in trace.memory:
                continue
            if trace is not None and self._is_resting(name):
                reason = f"it did not answer within {self._timeout:g} s a moment ago, and will be asked again soon."
                leave_out(name, reason, trace)
            else:
                waiting[name] = self._send(name, question, trace)
        return lambda: self._collect(waiting, trace)

    def _collect(self, waiting: dict[str, Callable[[], Reply]], trace: Trace | None) -> dict[str, Reply]:
        replies = {}
        for name, result in waiting.items():
            try:
                replies[name] = result()
            except TimedOut as error:
                self._resting_until[name] = time.monotonic() + REST_SECONDS
                leave_out(name, str(error), trace)
            except ContextRecError as error:
                self._resting_until.pop(name, None)
                leave_out(name, str(error), trace)
            else:
                self._resting_until.pop(name, None)
        return replies

    def _is_resting(self, name: str) -> bool:
        """Once the rest is over, one caller tries the node, and the others skip it until that one is back."""
        until, now = self._resting_until.get(name), time.monotonic()
        if until is None:
            return False
        if now < until:
            return True
        self._resting_until[name] = now + self._timeout
        return False

    def _send(self, name: str, question: Question, trace: Trace | None) -> Callable[[], Reply]:
        parts = _parts(question)
        patient = trace is None or len(question.users) > 1
        future = Future[Reply]()

        def work() -> None:
            try:
                future.set_result(_joined([_checked(transport.ask(part, patient), part) for part in parts]))
            except Exception as error:
                future.set_exception(error)

        try:
            transport = self._transport(name)
        except ContextRecError as error:
            future.set_exception(error)
            return future.result
        if isinstance(transport, Node):  # it needs the kernels' pool, which its caller may be a part of
            return lambda: work() or future.result()  # type: ignore[func-returns-value]
        threading.Thread(target=work, daemon=True).start()
        # The transport's own limits miss a node that trickles its headers. All nodes' limits run at the same time.
        seconds = time_limit(question, self._timeout) + (MOST_PATIENCE if patient else 0)
        deadline = time.monotonic() + len(parts) * seconds

        def result() -> Reply:
            try:
                return future.result(deadline - time.monotonic())
            except TimeoutError:
                raise TimedOut(f"it did not answer within {self._timeout:g} s.") from None

        return result


def leave_out(name: str, reason: str, trace: Trace | None) -> None:
    """Note once that a request goes on without a domain.

    Raises:
        RemoteError: If there is no `trace`. A fit or an evaluation must not go on without it.
    """
    if trace is None:
        raise RemoteError(f"The domain {name} failed: {reason}") from None
    marker = object()  # the blocks of a batch share the trace, and may fail at the same time
    if trace.memory.setdefault(("down", name), marker) is marker:
        trace.notes.append(
            Note("domain_left_out", "The domain {domain} was left out: {reason}", domain=name, reason=reason)
        )


def _parts(question: Question) -> list[Question]:
    """The question in pieces that are within the protocol's limits."""
    longest = max(map(len, question.items or ()), default=1)
    size = max(1, min(MOST_USERS, MOST_PAIRS // max(longest, 1)))
    cuts = (slice(start, start + size) for start in range(0, max(len(question.users), 1), size))
    return [replace(question, users=question.users[cut], items=question.items and question.items[cut]) for cut in cuts]


def _checked(answer: Answer, question: Question) -> Reply:
    try:
        counts, entries = np.array(answer.counts, np.int64), np.array(answer.entries, np.int64)
    except OverflowError:
        raise RemoteError("its answer does not follow the protocol.") from None
    values = np.ones(len(entries)) if question.kind == "peers" else np.array(answer.values, np.float64)
    height = {"about": 0, "ratings": len(answer.rows), "sums": 1, "terms": 2}.get(question.kind, len(question.users))
    shares = question.kind == "similarities" or (question.kind == "predictions" and question.items is None)
    if not (
        (len(answer.known), len(counts)) == (len(question.users), height)
        and ((counts >= 0) & (counts <= len(entries))).all()
        and (not answer.scale or (len(answer.scale) == 2 and -1e15 < answer.scale[0] < answer.scale[1] < 1e15))
        and answer.version == question.version
        and (question.kind != "tastes" or 0 < len(set(answer.ids) - {""}) == len(answer.ids) <= MOST_DIMENSIONS)
        and counts.sum() == len(entries) == len(values)
        and ((entries >= 0) & (entries < len(answer.ids))).all()
        and ((values >= 0) & (values <= 1.001) if shares else np.abs(values) < 1e15).all()
    ):
        raise RemoteError("its answer does not follow the protocol.")
    table = Sparse(offsets(counts), entries.astype(np.uint32), values.astype(np.float32), len(answer.ids))
    return Reply(
        np.array(answer.known, np.bool_), table, answer.ids, answer.rows, answer.shares, answer.domain, answer.scale
    )


def _joined(parts: list[Reply]) -> Reply:
    if len(parts) == 1:
        return parts[0]
    ids = Vocabulary.of(*(part.ids for part in parts))
    known = np.concatenate([part.known for part in parts])
    return parts[0]._replace(known=known, table=stacked([part.over(ids) for part in parts]), ids=ids.ids)
