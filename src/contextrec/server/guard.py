"""What every request passes before a handler sees it: the key, the origin, and the size."""

from collections.abc import Collection, Mapping
from typing import NamedTuple
from urllib.parse import urlsplit

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from contextrec.cross_domain.http import is_loopback
from contextrec.server.keys import CLIENT_ROUTES, KEY_KIND, Keys


class Refusal(NamedTuple):
    """What an HTTP status means here."""

    code: str
    """For an error that has no more specific code."""
    description: str


REFUSALS = {
    400: Refusal("invalid_json", "The body is not JSON."),
    401: Refusal("wrong_key", "The key is missing or wrong."),
    403: Refusal("forbidden", "Not allowed from there or with this key, or not shared."),
    404: Refusal("unknown_path", "No such path."),
    405: Refusal("wrong_method", "The path does not take this method."),
    413: Refusal("body_too_large", "The body is too large."),
    415: Refusal("not_json", "The body is not marked as JSON."),
    422: Refusal("invalid_field", "A field has no usable value."),
    429: Refusal("rate_limited", "Over the rate limit."),
}

# Headers that proxies, load balancers and tunnels add, and that no direct client sends.
_FORWARDING_HEADERS = frozenset(
    b"forwarded forwarded-for via max-forwards cdn-loop x-real-ip x-client-ip client-ip true-client-ip "
    b"x-cluster-client-ip fastly-client-ip fly-client-ip x-host x-scheme x-url-scheme front-end-https x-varnish "
    b"x-arr-log-id x-nginx-proxy proxy-connection".split()
)
_FORWARDING_PREFIXES = (b"x-forwarded", b"x-original-", b"x-envoy-", b"x-azure-", b"cf-", b"cloudfront-", b"tailscale-")


def refusal(
    status: int, error: str, field: str | None = None, *, code: str | None = None, **headers: str
) -> JSONResponse:
    """Return the response for an error.

    Args:
        status: The HTTP status.
        error: The message, for people.
        field: The part of the request that is at fault.
        code: The kind of error, for programs. The default is that of the status.
        **headers: More headers, with `_` for `-` in their names.
    """
    body = {
        "error": _valid_unicode(error),
        "field": field and _valid_unicode(field),
        "code": code or REFUSALS[status].code,
    }
    return JSONResponse(body, status, headers={name.replace("_", "-"): value for name, value in headers.items()})


def _valid_unicode(text: str) -> str:
    """An error may quote what the client sent, which can hold lone surrogates."""
    return text.encode(errors="replace").decode()


class Guard:
    """Middleware that refuses a request, or else passes it on with its whole body.

    Args:
        app: The application behind it.
        keys: Clients must send one of them. If none is set, only direct requests from this machine pass.
        max_body_bytes: The limit of a body's size.
        public: The paths that need no key.
        larger_bodies: The limits of the paths that have their own.
    """

    def __init__(
        self, app: ASGIApp, keys: Keys, max_body_bytes: int, public: Collection[str], larger_bodies: Mapping[str, int]
    ) -> None:
        self._app = app
        self._keys = keys
        self._max_body_bytes = max_body_bytes
        self._larger_bodies = larger_bodies
        self._public = public

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Handle one request."""
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers = dict(scope["headers"])
        refused = self._check_client(scope, headers) or self._check_body_headers(scope, headers)
        if refused:
            return await refused(scope, receive, send)

        body = bytearray()
        more_body = True
        while more_body:
            message = await receive()
            if message["type"] == "http.disconnect":  # half a request must not be acted on
                return None
            body += message.get("body", b"")
            more_body = message.get("more_body", False)
            if len(body) > self._limit(scope):
                return await self._too_large(scope)(scope, receive, send)
        unread: list[Message] = [{"type": "http.request", "body": bytes(body)}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        return await self._app(scope, replay, send)

    def _check_client(self, scope: Scope, headers: dict[bytes, bytes]) -> JSONResponse | None:
        if self._keys.full:
            return None if scope["path"] in self._public else self._check_key(scope, headers)
        if sign := _sign_of_forwarding(scope["http_version"], headers):
            text = (
                f"This request seems to come through a proxy, since it {sign}. With no key, this server answers "
                "only direct requests from this machine. Set CONTEXTREC_API_KEY."
            )
            return refusal(403, text, code="forwarded_without_key")
        if not _is_local(headers):
            text = (
                "With no key, this server answers only its own page and programs on this machine. "
                "Set CONTEXTREC_API_KEY."
            )
            return refusal(403, text)
        return None

    def _check_key(self, scope: Scope, headers: dict[bytes, bytes]) -> JSONResponse | None:
        kind = self._keys.kind_of(headers.get(b"authorization", b""))
        if kind is None:
            return refusal(401, "Send the server's key as: Authorization: Bearer KEY", WWW_Authenticate="Bearer")
        if kind == "client" and (scope["method"], scope["path"]) not in CLIENT_ROUTES:
            routes = ", ".join(f"{method} {path}" for method, path in CLIENT_ROUTES)
            text = f"The client key opens only {routes}. Send the key of CONTEXTREC_API_KEY."
            return refusal(403, text, code="client_key_refused")
        scope[KEY_KIND] = kind
        return None

    def _check_body_headers(self, scope: Scope, headers: dict[bytes, bytes]) -> JSONResponse | None:
        if int(headers.get(b"content-length", 0)) > self._limit(scope):
            return self._too_large(scope)
        is_json = headers.get(b"content-type", b"").lower().startswith(b"application/json")
        if scope["method"] == "POST" and not is_json:
            return refusal(415, "Send JSON, with the header Content-Type: application/json", "body")
        return None

    def _limit(self, scope: Scope) -> int:
        return self._larger_bodies.get(scope["path"], self._max_body_bytes)

    def _too_large(self, scope: Scope) -> JSONResponse:
        return refusal(413, f"The body is over {self._limit(scope):,} bytes. Send it in parts.", "body")


def _sign_of_forwarding(http_version: str, headers: dict[bytes, bytes]) -> str | None:
    """A proxy on this machine makes every caller look local, so its own traces are all there is to go by."""
    for name in headers:
        if name in _FORWARDING_HEADERS or name.startswith(_FORWARDING_PREFIXES):
            return f"has the header {name.decode('latin-1')}"
    if http_version == "1.0":  # nginx's bare proxy_pass adds no header, and rewrites the Host to ours
        return "uses HTTP/1.0"
    return None


def _is_local(headers: dict[bytes, bytes]) -> bool:
    """Another site's page shows in the Origin; one that points its own name at this machine, in the Host."""
    host = headers.get(b"host", b"localhost").decode("latin-1")
    origin = headers.get(b"origin")
    try:
        local = host.rpartition(":")[0] == "127.0.0.1" or is_loopback(urlsplit(f"//{host}").hostname or "")
    except ValueError:
        return False
    return local and (origin is None or origin.decode("latin-1") == f"http://{host}")
