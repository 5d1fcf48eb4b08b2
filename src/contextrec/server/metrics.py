"""Prometheus figures of the service, summed over its workers."""

import os
import time
from functools import cache
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest, multiprocess
from starlette.types import ASGIApp, Message, Receive, Scope, Send

REGISTRY = CollectorRegistry()
SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.05, 0.25, 1, 5)
REQUESTS = Counter("contextrec_requests", "Requests answered.", ["path", "status"], registry=REGISTRY)
DURATIONS = Histogram("contextrec_request_seconds", "Time to answer.", ["path"], buckets=SECONDS, registry=REGISTRY)
EVENTS = Counter("contextrec_events", "New events stored.", registry=REGISTRY)
DEGRADED = Counter("contextrec_degraded_answers", "Answers for which another domain failed.", registry=REGISTRY)


def exposition() -> bytes:
    if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
        return generate_latest(REGISTRY)
    multiprocess.MultiProcessCollector(registry := CollectorRegistry())  # type: ignore[no-untyped-call]
    return generate_latest(registry)


@cache
def _series(path: str, status: int) -> tuple[Any, Any]:
    return REQUESTS.labels(path, status), DURATIONS.labels(path)


class Metered:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        # Workers open their files at the first series. Left to a request, that fails once the folder is cleaned.
        _series("/health", 200)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = time.perf_counter()

        async def sending(message: Message) -> None:
            if message["type"] == "http.response.start":
                # The route's pattern, so that no id becomes a label.
                requests, durations = _series(getattr(scope.get("route"), "path", "other"), message["status"])
                requests.inc()
                durations.observe(time.perf_counter() - start)
            await send(message)

        await self._app(scope, receive, sending)
