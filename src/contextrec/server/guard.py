"""What every request passes before a handler sees it: the key, the origin, and the size."""

import hmac
from collections.abc import Collection
from urllib.parse import urlsplit

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from contextrec.cross_domain.http import is_loopback

# Headers that proxies, load balancers and tunnels add, and that no direct client sends.
_FORWARDING_HEADERS = frozenset(
    b"forwarded forwarded-for via max-forwards cdn-loop x-real-ip x-client-ip client-ip true-client-ip "
    b"x-cluster-client-ip fastly-client-ip fly-client-ip x-host x-scheme x-url-scheme front-end-https x-varnish "
    b"x-arr-log-id x-nginx-proxy proxy-connection".split()
)
_FORWARDING_PREFIXES = (b"x-forwarded", b"x-original-", b"x-envoy-", b"x-azure-", b"cf-", b"cloudfront-", b"tailscale-")


def refusal(status: int, error: str, field: str | None = None, **headers: str) -> JSONResponse:
    # An error may quote what the client sent, which need not be valid Unicode.
    error, field = (text and text.encode(errors="replace").decode() for text in (error, field))  # type: ignore[assignment]
    return JSONResponse(
        {"error": error, "field": field}, status, {name.replace("_", "-"): value for name, value in headers.items()}
    )


class Guard:
    def __init__(self, app: ASGIApp, key: str, largest_body: int, public: Collection[str]) -> None:
        self._app, self._key, self._largest, self._public = app, key.encode(), largest_body, public

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        if refused := self._refused(scope, dict(scope["headers"])):
            return await refused(scope, receive, send)
        body, more = bytearray(), True
        while more:
            message = await receive()
            if message["type"] == "http.disconnect":  # half a request must not be acted on
                return None
            body += message.get("body", b"")
            more = message.get("more_body", False)
            if len(body) > self._largest:
                return await self._too_large()(scope, receive, send)
        waiting: list[Message] = [{"type": "http.request", "body": bytes(body)}]

        async def replay() -> Message:
            return waiting.pop() if waiting else await receive()

        return await self._app(scope, replay, send)

    def _too_large(self) -> JSONResponse:
        return refusal(413, f"The body is over {self._largest:,} bytes. Send it in parts.", "body")

    def _refused(self, scope: Scope, headers: dict[bytes, bytes]) -> JSONResponse | None:
        if self._key:
            scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
            if scope["path"] not in self._public and not (
                scheme.lower() == b"bearer" and hmac.compare_digest(token.strip(), self._key)
            ):
                return refusal(401, "Send the server's key as: Authorization: Bearer KEY", WWW_Authenticate="Bearer")
        elif sign := _sign_of_forwarding(scope["http_version"], headers):
            return refusal(
                403,
                f"This request seems to come through a proxy, since it {sign}. With no key, this server answers "
                "only direct requests from this machine. Set CONTEXTREC_API_KEY.",
            )
        elif not _from_here(headers):
            return refusal(
                403,
                "With no key, this server answers only its own page and programs on this machine. "
                "Set CONTEXTREC_API_KEY.",
            )
        if int(headers.get(b"content-length", 0)) > self._largest:
            return self._too_large()
        if scope["method"] == "POST" and not headers.get(b"content-type", b"").lower().startswith(b"application/json"):
            return refusal(415, "Send JSON, with the header Content-Type: application/json", "body")
        return None


def _sign_of_forwarding(http_version: str, headers: dict[bytes, bytes]) -> str | None:
    """A proxy on this machine makes every caller look local, so its own traces are all there is to go by."""
    for name in headers:
        if name in _FORWARDING_HEADERS or name.startswith(_FORWARDING_PREFIXES):
            return f"has the header {name.decode('latin-1')}"
    if http_version == "1.0":  # nginx's bare proxy_pass adds no header, and rewrites the Host to ours
        return "uses HTTP/1.0"
    return None


def _from_here(headers: dict[bytes, bytes]) -> bool:
    """Another site's page shows in the Origin; one that points its own name at this machine, in the Host."""
    host, origin = headers.get(b"host", b"localhost").decode("latin-1"), headers.get(b"origin")
    try:
        local = host.rpartition(":")[0] == "127.0.0.1" or is_loopback(urlsplit(f"//{host}").hostname or "")
    except ValueError:
        return False
    return local and (origin is None or origin.decode("latin-1") == f"http://{host}")
