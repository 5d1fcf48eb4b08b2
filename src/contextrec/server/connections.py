"""A server's connections: keeping stalled clients from using them up, and sending each answer in one piece.

Uvicorn times out only the pause between two requests, so the rest is added to its protocol here.
"""

import asyncio
import sys
from collections import OrderedDict
from functools import cache
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

STALL_SECONDS = 10
MIN_BYTES = 10_000  # in that time, so that a trickle counts as a stall
MAX_CONNECTIONS = 10_000
SPARE_FILES = 128  # for the database, the model, and questions to other domains

_open: OrderedDict["Connection", None] = OrderedDict()  # the one that was answered longest ago comes first


@cache
def _capacity() -> int:
    if sys.platform == "win32":
        return MAX_CONNECTIONS
    import resource

    files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if files == resource.RLIM_INFINITY:
        return MAX_CONNECTIONS
    return min(MAX_CONNECTIONS, max(files - SPARE_FILES, files // 2))


class _JoinedWrites:
    """A transport that sends what is written to it in one piece: at `flush`, or else at the loop's next turn.

    Uvicorn writes an answer's head and body apart. Each write is a system call, a packet and a wake-up of the client.
    """

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport = transport
        self._loop = loop
        self._unsent: list[bytes] = []
        self.is_closing = transport.is_closing  # each request asks, and `__getattr__` is slow

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if not self._unsent:
            self._loop.call_soon(self.flush)
        self._unsent.append(data)

    def flush(self) -> None:
        if self._unsent and not self.is_closing():
            self._transport.write(b"".join(self._unsent))
        self._unsent.clear()

    def close(self) -> None:
        self.flush()
        self._transport.close()


class Connection(HttpToolsProtocol):
    """A connection that is dropped when its client stalls, or when it is idle and a new client needs its place."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        """Start timing the client, and make room for it if the server is full."""
        super().connection_made(transport)
        self._writes = _JoinedWrites(transport, self.loop)
        self.transport = cast(asyncio.Transport, self._writes)
        _open[self] = None
        self._start_period()
        if len(_open) > _capacity():
            # There always is one, since this connection has sent nothing yet.
            longest_idle = next(connection for connection in _open if connection._waits_for_client())
            longest_idle._drop()

    def connection_lost(self, exc: Exception | None) -> None:
        """Stop timing the client."""
        _open.pop(self, None)
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        """Count the bytes as progress."""
        self._received += len(data)
        super().data_received(data)

    def on_response_complete(self) -> None:
        """Send the answer, count it as progress, and make this connection the last to be dropped."""
        self._writes.flush()
        self._answered = True
        if self in _open:
            _open.move_to_end(self)
        super().on_response_complete()

    def _waits_for_client(self) -> bool:
        """False while the server itself works on a request, which may take as long as it needs."""
        if self.cycle is None or self.flow.write_paused:
            return True
        return not self.pipeline and (self.cycle.more_body or self.cycle.response_complete)

    def _start_period(self) -> None:
        # One timer for each period and not for each request, which would slow quick requests down.
        self._received = 0
        self._answered = False
        self._unsent = self.transport.get_write_buffer_size()
        self._timer = self.loop.call_later(STALL_SECONDS, self._end_period)

    def _end_period(self) -> None:
        sent = max(0, self._unsent - self.transport.get_write_buffer_size())
        progressed = self._answered or self._received + sent >= MIN_BYTES
        if self._waits_for_client() and not progressed:
            self._drop()
        else:
            self._start_period()

    def _drop(self) -> None:
        _open.pop(self, None)
        self.transport.abort()  # closing would wait for a client that does not read
