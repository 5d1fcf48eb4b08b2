"""Prometheus metrics of the service, summed over its workers."""

import os
import time
from functools import cache
from typing import Any, NamedTuple

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest, multiprocess
from starlette.types import ASGIApp, Message, Receive, Scope, Send

REGISTRY = CollectorRegistry()
BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.05, 0.25, 1, 5)
REQUESTS = Counter("contextrec_requests", "Requests answered.", ["path", "status"], registry=REGISTRY)
DURATIONS = Histogram("contextrec_request_seconds", "Time to answer.", ["path"], buckets=BUCKETS, registry=REGISTRY)
EVENTS = Counter("contextrec_events", "New events stored.", registry=REGISTRY)
DEGRADED = Counter(
    "contextrec_degraded_answers", "Answers without the live store or another domain.", registry=REGISTRY
)
LISTS = Counter("contextrec_lists", "Lists given.", ["variant", "scenario"], registry=REGISTRY)
CLICKS = Counter("contextrec_clicks", "Clicks credited to a list.", ["variant", "scenario"], registry=REGISTRY)
CONVERSIONS = Counter(
    "contextrec_conversions", "Purchases credited to a list.", ["variant", "scenario"], registry=REGISTRY
)


class Outcomes(NamedTuple):
    """The counters of one variant in one scenario."""

    lists: Counter
    clicks: Counter
    conversions: Counter


@cache
def outcomes(variant: str, scenario: str) -> Outcomes:
    """Return the counters of a variant in a scenario. They appear together, so that a rate of 0 can be worked out."""
    return Outcomes(*(counter.labels(variant, scenario) for counter in (LISTS, CLICKS, CONVERSIONS)))


def exposition() -> bytes:
    """Return all metrics in Prometheus' text format."""
    if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
        return generate_latest(REGISTRY)
    registry = CollectorRegistry()
    multiprocess.MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return generate_latest(registry)


@cache
def _series(path: str, status: int) -> tuple[Any, Any]:
    return REQUESTS.labels(path, status), DURATIONS.labels(path)


class Metered:
    """Middleware that counts and times requests."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        # Workers open their files at the first series. Left to a request, that fails once the folder is cleaned.
        _series("/health", 200)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Handle one request."""
        start = time.perf_counter()

        async def send_and_record(message: Message) -> None:
            if message["type"] == "http.response.start":
                # The route's pattern, so that no id becomes a label.
                path = getattr(scope.get("route"), "path", "other")
                requests, durations = _series(path, message["status"])
                requests.inc()
                durations.observe(time.perf_counter() - start)
            await send(message)

        await self._app(scope, receive, send_and_record)
