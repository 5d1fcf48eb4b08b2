"""What the service and the node share: an application with JSON errors, and a safe way to run it."""

import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Collection, Coroutine
from typing import Any, get_type_hints

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException

from contextrec import __version__
from contextrec.core.errors import CapacityError, ContextRecError, SettingError
from contextrec.cross_domain.http import is_loopback
from contextrec.cross_domain.node import NotShared
from contextrec.live.reader import LiveStoreError
from contextrec.server.connections import Connection
from contextrec.server.guard import Guard, refusal

REFUSALS = {
    400: "The body is not JSON.",
    401: "The key is missing or wrong.",
    403: "Not allowed from there, or not shared.",
    404: "No such path.",
    413: "The body is too large.",
    415: "The body is not marked as JSON.",
    422: "A field has no usable value.",
}


class DirectRoute(APIRoute):
    """For a handler whose one parameter is the body. Pydantic reads it straight from the bytes, which spares
    FastAPI's search for dependencies: a quarter of a quick request. The description is made as usual.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        endpoint, shape = self.endpoint, get_type_hints(self.endpoint)["body"]

        async def handle(request: Request) -> Response:
            try:
                body = shape.model_validate_json(await request.body())
            except ValidationError as error:
                raise RequestValidationError(
                    [fault | {"loc": ("body", *fault["loc"])} for fault in error.errors()]
                ) from None
            response: Response = await endpoint(body)
            return response

        return handle


class Problem(BaseModel):
    error: str
    field: str | None


def api_key() -> str:
    return os.environ.get("CONTEXTREC_API_KEY", "").strip()


def application(title: str, largest_body: int, public: Collection[str] = (), **options: Any) -> FastAPI:
    responses: Any = {status: {"model": Problem, "description": text} for status, text in REFUSALS.items()}
    # The interactive docs would fetch their scripts from another site.
    app = FastAPI(
        title=title,
        version=__version__,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        responses=responses,
        **options,
    )
    app.add_middleware(Guard, key=api_key(), largest_body=largest_body, public={"/health", "/openapi.json", *public})

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        parts = [
            str(part) for part in first["loc"][1:] if "[" not in str(part) and not str(part).startswith("constrained-")
        ]
        field = "body" if first["type"] == "json_invalid" or not parts else ".".join(parts)[:200]
        return refusal(422, f"{field}: {first['msg']}.", field)

    @app.exception_handler(ContextRecError)
    async def mendable(request: Request, error: ContextRecError) -> Response:
        status = 403 if isinstance(error, NotShared) else 413 if isinstance(error, CapacityError) else 422
        return refusal(status, str(error)[:2000], getattr(error, "field", None))

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> Response:
        return refusal(error.status_code, error.detail, None, **(error.headers or {}))

    @app.exception_handler(LiveStoreError)
    async def unstored(request: Request, error: LiveStoreError) -> Response:
        return refusal(503, str(error), Retry_After="1")

    if api_key():
        described = app.openapi
        app.openapi = lambda: _with_bearer(described())  # type: ignore[method-assign]
    return app


def _with_bearer(description: dict[str, Any]) -> dict[str, Any]:
    description["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    description["paths"]["/health"]["get"]["security"] = []
    return description | {"security": [{"key": []}]}


def free_port(host: str, port: int) -> int:
    """Check the address before any slow work. Port 0 picks a free one."""
    if not api_key() and not is_loopback(host):
        raise SettingError(
            f"Serving on {host!r} would let other machines in. Set CONTEXTREC_API_KEY first, or drop --host."
        )
    try:
        with socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET) as trial:
            return int(trial.getsockname()[1])
    except (OSError, OverflowError) as error:
        raise SettingError(f"Cannot listen on {host}, port {port}: {error}. Choose another --host or --port.") from None


def run(app: FastAPI | str, host: str, port: int, say: Callable[[str], None], workers: int = 1) -> None:
    """`app` is an application, or the name of a function that makes one in each worker."""
    # Uvicorn finishes the open requests and then raises the signal again; that is an orderly end.
    for stop in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop, lambda *_: sys.exit(0))
    threading.Thread(target=_announce, args=(host, port, say), daemon=True).start()
    # There is no access log, since paths hold user ids.
    quiet: Any = {
        "log_level": "warning",
        "access_log": False,
        "server_header": False,
        "proxy_headers": False,
        "ws": "none",
    }
    uvicorn.run(
        app,
        host=host,
        port=port,
        http=Connection,
        workers=workers,
        factory=isinstance(app, str),
        timeout_graceful_shutdown=20,
        **quiet,
    )


def _announce(host: str, port: int, say: Callable[[str], None]) -> None:
    """Only once the port listens, since a script may connect as soon as it reads the line."""
    while True:
        try:
            socket.create_connection(({"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host), port), 1).close()
            return say(f"Serving on http://{f'[{host}]' if ':' in host else host}:{port}")
        except OSError:
            time.sleep(0.02)
