"""What the service and the node share: an application with JSON errors, and a safe way to run it."""

import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from typing import Any, get_type_hints

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.supervisors import Multiprocess

from contextrec import __version__
from contextrec.core.errors import CapacityError, ContextRecError, SettingError
from contextrec.core.notes import Note
from contextrec.cross_domain.http import is_loopback
from contextrec.cross_domain.node import NotShared
from contextrec.live.records import LiveStoreError
from contextrec.server.connections import Connection
from contextrec.server.guard import REFUSALS, Guard, refusal
from contextrec.server.keys import ClientKeyRefused, Keys, has_client_key

MAX_ERROR_LENGTH = 2000
MAX_FIELD_LENGTH = 200
SHUTDOWN_SECONDS = 20
SILENT_WORKER_SECONDS = 20  # until a worker is taken for hung. On a busy host, its start alone can take Uvicorn's 5
POLL_SECONDS = 0.02
LOOPBACK_OF_WILDCARD = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class DirectRoute(APIRoute):
    """A POST route of a fixed path, whose handler takes `body` and `request` and returns a `Response`.

    `DirectDispatch` calls it, and Pydantic reads the body straight from the bytes. That spares FastAPI's routing and
    its search for dependencies, a third of a quick request. OpenAPI describes it as usual.
    """

    @cached_property
    def _schema(self) -> Any:
        return get_type_hints(self.endpoint)["body"]

    async def respond(self, request: Request) -> Response:
        """Return the answer to a request, or its refusal."""
        try:
            body = self._schema.model_validate_json(await request.body())
        except ValidationError as error:
            faults = [fault | {"loc": ("body", *fault["loc"])} for fault in error.errors()]
            return await _refuse_invalid_body(request, RequestValidationError(faults))
        try:
            response: Response = await self.endpoint(body, request)
        except ContextRecError as error:
            return await _refuse_for_error(request, error)
        return response


class DirectDispatch:
    """Middleware that answers the requests for each `DirectRoute` among `routes`, and passes on all others."""

    def __init__(self, app: ASGIApp, routes: Sequence[BaseRoute]) -> None:
        self._app = app
        self._routes = {("POST", route.path): route for route in routes if isinstance(route, DirectRoute)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Handle one request."""
        route = self._routes.get((scope["method"], scope["path"])) if scope["type"] == "http" else None
        if route is None:
            return await self._app(scope, receive, send)
        scope["route"] = route
        response = await route.respond(Request(scope, receive))
        return await response(scope, receive, send)


class Problem(BaseModel):
    """The body of every error."""

    error: str
    field: str | None
    code: str


def application(
    title: str,
    max_body_bytes: int,
    public: Collection[str] = (),
    larger_bodies: Mapping[str, int] | None = None,
    **options: Any,
) -> FastAPI:
    """Return an application with no routes yet, which guards every request and gives errors as JSON.

    Args:
        title: Its name in the OpenAPI description.
        max_body_bytes: The limit of a body's size.
        public: The paths that need no key, besides `/health` and `/openapi.json`.
        larger_bodies: The limits of the paths that have their own.
        **options: For `FastAPI`.
    """
    app = FastAPI(
        title=title,
        version=__version__,
        docs_url=None,  # the interactive docs would fetch their scripts from another site
        redoc_url=None,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False},  # else each request looks for OpenTelemetry
        responses={status: {"model": Problem, "description": kind.description} for status, kind in REFUSALS.items()},
        **options,
    )
    public = {"/health", "/openapi.json", *public}
    keys = Keys.from_environment()
    app.add_middleware(DirectDispatch, routes=app.routes)  # it reads them at the start, when all have been added
    app.add_middleware(
        Guard, keys=keys, max_body_bytes=max_body_bytes, public=public, larger_bodies=larger_bodies or {}
    )
    app.exception_handler(RequestValidationError)(_refuse_invalid_body)
    app.exception_handler(ContextRecError)(_refuse_for_error)
    app.exception_handler(HTTPException)(_refuse_unrouted)
    if keys.full:
        describe = app.openapi
        app.openapi = lambda: keys.described_in(describe())  # type: ignore[method-assign]
    return app


async def _refuse_invalid_body(request: Request, error: RequestValidationError) -> Response:
    fault = error.errors()[0]
    location = [str(part) for part in fault["loc"][1:]]
    # Pydantic also puts the names of a union's members there, such as `list[str]`.
    path = [part for part in location if "[" not in part and not part.startswith("constrained-")]
    code = "invalid_json" if fault["type"] == "json_invalid" else "invalid_field"
    field = ".".join(path)[:MAX_FIELD_LENGTH] if path and code == "invalid_field" else "body"
    return refusal(422, f"{field}: {fault['msg']}.", field, code=code)


async def _refuse_for_error(request: Request, error: ContextRecError) -> Response:
    if isinstance(error, LiveStoreError):
        # The cause names the database's host, user or file.
        text = "The live store failed. Send the request again." if has_client_key(request.scope) else str(error)
        return refusal(503, text, code=error.code, Retry_After="1")
    if isinstance(error, NotShared | ClientKeyRefused):  # the remedy is an option of the server's command
        return refusal(403, error.note.for_command_line()[:MAX_ERROR_LENGTH], error.field, code=error.code)
    status = 413 if isinstance(error, CapacityError) else 422
    return refusal(status, str(error)[:MAX_ERROR_LENGTH], error.field, code=error.code)


async def _refuse_unrouted(request: Request, error: HTTPException) -> Response:
    return refusal(error.status_code, error.detail, None, **(error.headers or {}))


def bound_socket(host: str, port: int) -> socket.socket:
    """Check the address before any slow work, and hold it, so that no other program takes the port meanwhile.

    Args:
        host: The address to listen on.
        port: The port, or 0 for a free one.

    Returns:
        The socket for `run`. It refuses connections until then.

    Raises:
        SettingError: The address or the keys cannot be used, or the address would let other machines in with no key.
    """
    if not Keys.from_environment().full and not is_loopback(host):
        text = "Serving on {host!r} would let other machines in. Set CONTEXTREC_API_KEY first, or drop {--host}."
        raise SettingError(text, "host", code="key_needed", host=host)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    if os.name == "posix":  # so that a restart need not wait for the last connections to expire
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except (OSError, OverflowError) as error:
        listener.close()
        text = "Cannot listen on {host}, port {port}: {cause}. Choose another {--host} or {--port}."
        raise SettingError(text, code="cannot_listen", host=host, port=port, cause=str(error)) from None
    return listener


def run(app: FastAPI | str, listener: socket.socket, say: Callable[[str], None], workers: int = 1) -> None:
    """Serve until a signal stops the process.

    Args:
        app: An application, or the `module:name` of a function that makes one in each worker.
        listener: From `bound_socket`.
        say: Takes a line for the operator.
        workers: The number of processes that answer.
    """
    # Uvicorn finishes the open requests and then raises the signal again; that is an orderly end.
    for stop in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop, lambda *_: sys.exit(0))
    host, port, *_ = listener.getsockname()
    threading.Thread(target=_announce, args=(host, port, say), daemon=True).start()
    config = uvicorn.Config(
        app,
        http=Connection,
        workers=workers,
        factory=isinstance(app, str),
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
        timeout_worker_healthcheck=SILENT_WORKER_SECONDS,
        log_level="warning",
        access_log=False,  # paths hold user ids
        server_header=False,
        proxy_headers=False,
        ws="none",
    )
    if workers > 1:
        Multiprocess(config, sockets=[listener]).run()
    else:
        uvicorn.Server(config).run(sockets=[listener])


def _announce(host: str, port: int, say: Callable[[str], None]) -> None:
    """Only once the port listens, since a script may connect as soon as it reads the line."""
    address = (LOOPBACK_OF_WILDCARD.get(host, host), port)
    while True:
        try:
            socket.create_connection(address, timeout=1).close()
            break
        except OSError:
            time.sleep(POLL_SECONDS)
    url_host = f"[{host}]" if ":" in host else host
    say(Note("serving", "Serving on {url}", url=f"http://{url_host}:{port}"))
