"""The other domains as a target sees them: all are asked at once, and one that fails is left out."""

import os
import re
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from typing import Any, cast
from urllib.parse import urlsplit

from contextrec.core.errors import ContextRecError, DataError, RemoteError, SettingError
from contextrec.core.notes import Note
from contextrec.core.urls import is_url, redact
from contextrec.cross_domain.messages import (
    MOST_PAIRS,
    MOST_PATIENCE,
    MOST_USERS,
    Question,
    TimedOut,
    Transport,
    time_limit,
)
from contextrec.cross_domain.node import Node
from contextrec.cross_domain.replies import Reply
from contextrec.data.dataset import Dataset
from contextrec.data.query import Trace

REST_SECONDS = 10
"""For how long lists skip a node that has timed out."""
_HOST_AND_PORT = re.compile(r"[\w.-]+:\d+/?")


class RemoteNotGiven(RemoteError):
    """Nothing says where a domain is. That is no outage, so lists do not go on without the domain."""


def address_of(source: Any) -> str:
    """Return what a model file may keep of a source: a URL with no password, a full path, or nothing.

    Raises:
        SettingError: The source looks like a node's address, and is not a valid one.
    """
    if isinstance(source, str) and _HOST_AND_PORT.fullmatch(source):
        text = "{source} is no file. For a node, write http://{source}"
        raise SettingError(text, "remote", code="bad_address", source=source)
    if _is_url(source):
        return _checked_url(source)
    if is_url(source):  # a database's table
        return redact(source)
    if isinstance(source, str | os.PathLike):
        return str(Path(source).expanduser().resolve())
    return ""


def _is_url(source: Any) -> bool:
    return isinstance(source, str) and source.lower().startswith(("http://", "https://"))


def _checked_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        may_hold_secret = "@" in parts.netloc or parts.query or parts.fragment
        if parts.hostname and parts.port != 0 and not may_hold_secret:
            return url
    except ValueError:
        pass
    # The address is not quoted, since it may hold a password.
    text = "Write a node's address as http://HOST:PORT, and put any key in CONTEXTREC_KEY_<NAME>."
    raise SettingError(text, "remote", code="bad_address")


class Remotes:
    """The connections to other domains. Each is opened when it is first needed.

    Args:
        addresses: Each domain's address, as a model file keeps it.
        given: The sources that the user named in this process. They win over the environment and `addresses`.
        timeout: The seconds to wait for a node.
    """

    def __init__(self, addresses: Mapping[str, str], given: Mapping[str, Any], timeout: float) -> None:
        self.names = list(addresses)
        self._addresses = addresses
        self._given = given
        self._timeout = timeout
        self._transports: dict[str, Transport] = {}
        self._resting_until: dict[str, float] = {}
        self._lock = threading.Lock()

    @classmethod
    def of(cls, transports: Mapping[str, Transport], timeout: float) -> "Remotes":
        """Return the remotes of transports that are open already."""
        return cls(dict.fromkeys(transports, ""), transports, timeout)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy opens its own connections."""
        return Remotes, (self._addresses, self._given, self._timeout)

    def transports(self) -> dict[str, Transport]:
        """Open every connection, and return them by name."""
        return {name: self._transport(name) for name in self.names}

    def _transport(self, name: str) -> Transport:
        with self._lock:
            if name not in self._transports:
                self._transports[name] = self._open(name)
            return self._transports[name]

    def _open(self, name: str) -> Transport:
        source = self._given.get(name)
        if hasattr(source, "ask"):
            return cast(Transport, source)
        # These are slow to import, and the parts of one catalogue need neither.
        from contextrec.cross_domain.http import HttpTransport, environment_variable
        from contextrec.io.reader import read

        if source is None:
            source = os.environ.get(environment_variable("URL", name)) or None
        trusted = source is not None
        if source is None:
            source = self._addresses[name]
        if not trusted and not source:
            text = (
                "The domain {domain} was fitted from data in memory, which a model file does not hold. "
                "Name it again with {--remote:{domain}=FILE_OR_URL}, or with the `remotes` of `load`."
            )
            raise RemoteNotGiven(text, code="remote_not_given", domain=name)
        if _is_url(source):
            return HttpTransport(name, _checked_url(source), self._timeout, trusted=trusted)
        if not trusted and not _is_file_or_folder(source):
            text = "its data is not where it was. Name it with {--remote:{domain}=FILE_OR_URL}."
            raise RemoteError(text, code="remote_data_missing", domain=name)
        try:
            return Node.of(name, source if isinstance(source, Dataset) else read(source))
        except DataError as error:
            text = "{note} Data options reach a remote only through its own contextrec node."
            raise DataError(error.note.within(text)) from None

    def ask(self, question: Question, trace: Trace | None, names: Sequence[str] | None = None) -> dict[str, Reply]:
        """Ask several domains at once.

        Args:
            question: What to ask. It may be larger than the protocol's limits.
            trace: The request's trace, in which a domain that fails is named. None for a fit or an evaluation.
            names: The domains to ask. The default is all.

        Returns:
            The reply of each domain that answers.

        Raises:
            RemoteError: A domain has no address, or it fails and there is no `trace`.
        """
        wait = self.begin(question, trace, names)
        return wait()

    def begin(
        self, question: Question, trace: Trace | None, names: Sequence[str] | None = None
    ) -> Callable[[], dict[str, Reply]]:
        """Send a question as `ask` does, and return a function that waits for the replies."""
        waiting: dict[str, Callable[[], Reply]] = {}
        for name in self.names if names is None else names:
            if trace is not None and ("down", name) in trace.memory:
                continue
            if trace is not None and self._is_resting(name):
                text = "it did not answer within {seconds:g} s a moment ago, and will be asked again soon."
                leave_out(name, Note("node_resting", text, seconds=self._timeout), trace)
            else:
                waiting[name] = self._send(name, question, trace)
        return lambda: self._collect(waiting, trace)

    def _collect(self, waiting: dict[str, Callable[[], Reply]], trace: Trace | None) -> dict[str, Reply]:
        replies = {}
        for name, wait in waiting.items():
            try:
                replies[name] = wait()
            except TimedOut as error:
                self._resting_until[name] = time.monotonic() + REST_SECONDS
                leave_out(name, error.note, trace)
            except ContextRecError as error:
                self._resting_until.pop(name, None)
                leave_out(name, error.note, trace)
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
        """Start asking one domain, and return a function that waits for its reply or raises its error."""
        future = Future[Reply]()
        try:
            transport = self._transport(name)
        except RemoteNotGiven:
            raise
        except ContextRecError as error:
            future.set_exception(error)
            return future.result
        parts = _split(question)
        patient = trace is None or len(question.users) > 1

        def ask() -> Reply:
            return Reply.joined([Reply.of(transport.ask(part, patient=patient), part) for part in parts])

        # A node in this process needs the kernels' pool, which its caller may be a part of. So it gets no thread.
        if isinstance(transport, Node):
            return ask

        def ask_in_background() -> None:
            try:
                future.set_result(ask())
            except Exception as error:
                future.set_exception(error)

        threading.Thread(target=ask_in_background, daemon=True).start()
        # The transport's own limits miss a node that trickles its headers. All nodes' limits run at the same time.
        seconds = time_limit(question, self._timeout) + (MOST_PATIENCE if patient else 0)
        deadline = time.monotonic() + len(parts) * seconds

        def wait() -> Reply:
            try:
                return future.result(deadline - time.monotonic())
            except TimeoutError:
                raise TimedOut.after(self._timeout) from None

        return wait


def leave_out(name: str, reason: Note, trace: Trace | None) -> None:
    """Note once that a request goes on without a domain.

    Raises:
        RemoteError: There is no `trace`. A fit or an evaluation must not go on without the domain.
    """
    if trace is None:
        text = "The domain {domain} failed: {reason}"
        raise RemoteError(text, code="domain_failed", domain=name, reason=reason) from None
    marker = object()  # the blocks of a batch share the trace, and may fail at the same time
    if trace.memory.setdefault(("down", name), marker) is marker:
        text = "The domain {domain} was left out: {reason}"
        trace.notes.append(Note("domain_left_out", text, domain=name, reason=reason))


def _is_file_or_folder(path: str) -> bool:
    return Path(path).is_file() or Path(path).is_dir()


def _split(question: Question) -> list[Question]:
    """The question in parts that are within the protocol's limits."""
    if not question.users:
        return [question]
    longest_list = max(map(len, question.items or ()), default=1)
    size = max(1, min(MOST_USERS, MOST_PAIRS // max(longest_list, 1)))
    parts = []
    for start in range(0, len(question.users), size):
        rows = slice(start, start + size)
        items = None if question.items is None else question.items[rows]
        parts.append(replace(question, users=question.users[rows], items=items))
    return parts
