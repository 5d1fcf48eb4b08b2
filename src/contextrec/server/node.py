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
LEAST_COST, ITEMS_PER_USER, DUMP_COST = 10, 20, 1000


class Allowance:
    """A bucket that holds one minute's worth. It may be overdrawn once, so that no question is too large for it."""

    def __init__(self, per_minute: float) -> None:
        self._most = self._left = per_minute
        self._time, self._lock = time.monotonic(), threading.Lock()

    def wait_for(self, cost: float) -> float:
        """0 if the cost was paid, and else the seconds until it can be."""
        with self._lock:
            now = time.monotonic()
            self._left = min(self._most, self._left + (now - self._time) * self._most / 60)
            self._time = now
            if (lack := min(cost, self._most) - self._left) > 0:
                return lack * 60 / self._most
            self._left -= cost
            return 0


def node_app(node: Node, rate: float) -> FastAPI:
    app, allowance = application(f"contextrec node: {node.domain}", LARGEST_BODY), Allowance(rate)
    # Compile the kernels now, and not within a caller's time limit.
    for kind in {"peers", "similarities", "predictions"} & set(node.shares):
        for items in (None, [node.items.ids[:1]]) if kind == "predictions" else (None,):
            node.ask(Question(kind, node.users.ids[:1], items))  # type: ignore[arg-type]

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.post("/ask", response_model=Answer, responses={429: {"model": Problem, "description": "Over the rate limit."}})
    def ask(question: Question) -> Response:
        cost = len(question.users) + sum(map(len, question.items or ())) / ITEMS_PER_USER
        if wait := allowance.wait_for(max(cost, DUMP_COST if question.kind in DUMPS else LEAST_COST)):
            return refusal(
                429, f"Over this node's rate limit. Ask again in {math.ceil(wait)} s.", Retry_After=str(math.ceil(wait))
            )
        return Response(ANSWERS.dump_json(node.ask(question)), media_type="application/json")

    return app
