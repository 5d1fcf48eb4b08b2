"""The transport to a node in another process."""

import ipaddress
import os
import re
import ssl
import time
import urllib.request
import weakref
from functools import cached_property

import httpx
from pydantic import TypeAdapter, ValidationError

from contextrec.core.errors import RemoteError, SettingError
from contextrec.core.notes import Note
from contextrec.core.rows import printable
from contextrec.cross_domain.messages import (
    DUMPS,
    MOST_PATIENCE,
    Answer,
    Question,
    TimedOut,
    protocol_error,
    time_limit,
)

QUESTIONS = TypeAdapter(Question)
ANSWERS = TypeAdapter(Answer)
LARGEST_ANSWER = 64 * 2**20
LARGEST_DUMP = 2 * 2**30
IDLE_SECONDS = 2  # servers commonly close an idle connection after 5, and a question sent just then is lost
DROPPED = (httpx.RemoteProtocolError, httpx.ReadError, httpx.WriteError)
_ERROR_IN_BODY = re.compile(rb'"error": ?"([^"]{1,300})')


def environment_variable(prefix: str, domain: str) -> str:
    """Return the name of a domain's variable, such as `CONTEXTREC_KEY_BOOKS`."""
    return f"CONTEXTREC_{prefix}_{re.sub(r'[^A-Za-z0-9]', '_', domain).upper()}"


def is_loopback(host: str) -> bool:
    """Return whether a host name or address means this machine."""
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.casefold() == "localhost"


class HttpTransport:
    """Asks a node over HTTP. The text of a `RemoteError` from here follows the domain's name, and so says "it".

    Args:
        domain: The node's name, which also names the variable that holds its key.
        url: Its address.
        timeout: The seconds to wait for an answer.
        trusted: Whether the user named the address. One that only a model file names gets no key.

    Raises:
        SettingError: The address is not valid, or the key cannot be sent to it safely.
    """

    def __init__(self, domain: str, url: str, timeout: float, *, trusted: bool) -> None:
        self._domain = domain
        self._timeout = timeout
        self._trusted = trusted
        self._key_variable = environment_variable("KEY", domain)
        self._key = os.environ.get(self._key_variable, "").strip() if trusted else ""
        try:
            self._url = httpx.URL(url.rstrip("/") + "/ask")
        except httpx.InvalidURL:
            text = "The address of {domain} is not a valid URL. Write it as http://HOST:PORT."
            raise SettingError(text, code="bad_address", domain=domain) from None
        if not (self._key.isascii() and self._key.isprintable()):
            text = "{variable} holds characters that a header cannot carry. Use plain ASCII."
            raise SettingError(text, code="bad_key", variable=self._key_variable)
        if self._key and self._url.scheme != "https" and not is_loopback(self._url.host):
            text = "The key for {domain} is not sent over plain HTTP beyond this machine. Use an https address."
            raise SettingError(text, code="key_needs_https", domain=domain)

    @cached_property
    def _client(self) -> httpx.Client:
        headers = {"Content-Type": "application/json", "Accept-Encoding": "identity"}
        if self._key:
            headers["Authorization"] = f"Bearer {self._key}"
        verify: ssl.SSLContext | bool = False  # plain HTTP need not load the certificates
        try:
            if self._url.scheme == "https":
                verify = httpx.create_ssl_context()
        except OSError as error:
            raise RemoteError(
                "the certificates that SSL_CERT_FILE or SSL_CERT_DIR names cannot be read ({reason}). "
                "Correct the variable, or unset it.",
                code="unreadable_certificates",
                reason=error.strerror,
            ) from None
        try:
            client = httpx.Client(
                headers=headers,
                timeout=self._timeout,
                verify=verify,
                limits=httpx.Limits(max_connections=100, keepalive_expiry=IDLE_SECONDS),
                trust_env=not is_loopback(self._url.host),  # a proxy must never see a key meant for this machine
            )
        except (ValueError, ImportError, httpx.InvalidURL):  # the error is not quoted, since it may hold a password
            raise RemoteError(
                "HTTP_PROXY, HTTPS_PROXY, ALL_PROXY or NO_PROXY has a value that cannot be used. Write a proxy as "
                "http://HOST:PORT, or unset the variable. A SOCKS proxy needs: pip install 'httpx[socks]'.",
                code="bad_proxy",
            ) from None
        # Not `__del__`: within a cycle, the collector may reach an open socket first, which then warns.
        weakref.finalize(self, client.close)
        return client

    def ask(self, question: Question, *, patient: bool = False) -> Answer:
        """Send a question, as `Transport.ask` describes."""
        give_up_at = time.monotonic() + MOST_PATIENCE
        status, body = self._post(question)
        while status == httpx.codes.TOO_MANY_REQUESTS and patient and time.monotonic() < give_up_at:
            time.sleep(1)
            status, body = self._post(question)
        if status == httpx.codes.UNAUTHORIZED:
            raise RemoteError(self._why_unauthorized())
        if status != httpx.codes.OK:
            raise RemoteError(self._why_refused(status, body))
        try:
            return ANSWERS.validate_json(body, strict=True)
        except ValidationError:
            raise protocol_error() from None

    def _post(self, question: Question) -> tuple[int, bytes]:
        deadline = time.monotonic() + time_limit(question, self._timeout)
        try:
            try:
                return self._exchange(question, deadline)
            except DROPPED:  # the node may have closed a kept connection, and a question is safe to repeat
                return self._exchange(question, deadline)
        except httpx.TimeoutException:
            raise TimedOut(self._with_proxy_advice(TimedOut.after(self._timeout).note)) from None
        except httpx.HTTPError as error:
            raise RemoteError(self._with_proxy_advice(self._why_unreachable(error))) from None

    def _exchange(self, question: Question, deadline: float) -> tuple[int, bytes]:
        largest = LARGEST_DUMP if question.kind in DUMPS else LARGEST_ANSWER
        body = bytearray()
        with self._client.stream("POST", self._url, content=QUESTIONS.dump_json(question)) as response:
            for chunk in response.iter_raw():
                body += chunk
                if time.monotonic() > deadline:
                    raise httpx.ReadTimeout("")
                if len(body) > largest:
                    raise RemoteError("its answer is larger than any that the question could need.", code="bad_answer")
            return response.status_code, bytes(body)

    def _why_unauthorized(self) -> Note:
        if self._key:
            return Note("key_refused", "it refused the key in {variable}.", variable=self._key_variable)
        if self._trusted:
            return Note("key_missing", "it wants a key. Set {variable}.", variable=self._key_variable)
        return Note(
            "key_withheld",
            "it wants a key, and {variable} goes only to an address that you name. "
            "Pass {--remote:{domain}=URL}, or set {url_variable}.",
            variable=self._key_variable,
            domain=self._domain,
            url_variable=environment_variable("URL", self._domain),
        )

    def _why_refused(self, status: int, body: bytes) -> Note:
        match = _ERROR_IN_BODY.search(body[:1000])
        if match is None:
            return self._with_proxy_advice(Note("node_refused", "it answered {status}.", status=status))
        reason = printable(match[1].decode(errors="replace"))
        return Note("node_refused", "it answered {status}: {reason}", status=status, reason=reason)

    def _why_unreachable(self, error: BaseException) -> Note:
        address = self._url.netloc.decode()
        cause: BaseException | None = error
        while cause is not None and not isinstance(cause, ssl.SSLError):
            cause = cause.__cause__ or cause.__context__
        if isinstance(cause, ssl.SSLCertVerificationError):
            return Note(
                "untrusted_certificate",
                "the certificate of {address} is not trusted ({reason}). If your own authority signed it, name that "
                "authority's certificate in SSL_CERT_FILE. If not, its owner must replace it.",
                address=address,
                reason=cause.verify_message.rstrip("."),
            )
        if cause is not None:
            text = "TLS with {address} failed ({reason}). Check that it serves https."
            return Note("tls_failed", text, address=address, reason=cause.reason)
        return Note("node_unreachable", "it cannot be reached at {address}.", address=address)

    def _with_proxy_advice(self, failure: Note) -> Note:
        """The failure, with a word on the proxy if the question went through one."""
        host, proxies = self._url.host, urllib.request.getproxies()
        schemes = [scheme for scheme in (self._url.scheme, "all") if scheme in proxies]
        if not schemes or is_loopback(host) or urllib.request.proxy_bypass(host):
            return failure
        text = "{note} It was asked through the proxy in {variable}. Check that, or add {host} to NO_PROXY."
        return failure.within(text, variable=f"{schemes[0].upper()}_PROXY", host=host)
