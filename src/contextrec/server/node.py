"""A domain's node over HTTP."""

import math
import threading
import time

from fastapi import FastAPI, Response

from contextrec.cross_domain.http import ANSWERS
from contextrec.cross_domain.messages import DUMPS, Answer, Question
from contextrec.cross_domain.node import Node
from contextrec.server.application import Problem, application
from contextrec.server.guard import refusal

LARGEST_BODY = 16 * 2**20
# The rate limit counts users asked about. Other work is priced in that unit.
LEAST_COST = 10
DUMP_COST = 1000
ITEMS_PER_USER = 20


class TokenBucket:
    """A rate limit that holds one minute's worth. It may be overdrawn once, so that no question is too large for it."""

    def __init__(self, per_minute: float) -> None:
        self._capacity = per_minute
        self._per_second = per_minute / 60
        self._tokens = per_minute
        self._filled_at = time.monotonic()
        self._lock = threading.Lock()

    def take(self, cost: float) -> float:
        """Pay the cost and return 0, or else return the seconds until it can be paid."""
        with self._lock:
            now = time.monotonic()
            self._tokens = min(self._capacity, self._tokens + (now - self._filled_at) * self._per_second)
            self._filled_at = now
            missing = min(cost, self._capacity) - self._tokens
            if missing > 0:
                return missing / self._per_second
            self._tokens -= cost
            return 0


def node_app(node: Node, rate: float) -> FastAPI:
    """Return the application that serves a node, and answers about `rate` users a minute at most."""
    app = application(f"contextrec node: {node.domain}", LARGEST_BODY)
    bucket = TokenBucket(rate)
    _warm_up(node)

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.post("/ask", response_model=Answer, responses={429: {"model": Problem, "description": "Over the rate limit."}})
    def ask(question: Question) -> Response:
        seconds = math.ceil(bucket.take(_cost(question)))
        if seconds:
            return refusal(429, f"Over this node's rate limit. Ask again in {seconds} s.", Retry_After=str(seconds))
        return Response(ANSWERS.dump_json(node.ask(question)), media_type="application/json")

    return app


def _cost(question: Question) -> float:
    least = DUMP_COST if question.kind in DUMPS else LEAST_COST
    return max(len(question.users) + question.pair_count() / ITEMS_PER_USER, least)


def _warm_up(node: Node) -> None:
    """Compile the kernels now, and not within a caller's time limit."""
    users, items = node.users.ids[:1], node.items.ids[:1]
    for question in (
        Question("peers", users),
        Question("similarities", users),
        Question("predictions", users),
        Question("predictions", users, [items]),
    ):
        if question.kind in node.shares:
            node.ask(question)
