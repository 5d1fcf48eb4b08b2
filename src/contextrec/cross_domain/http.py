"""The transport to a node in another process."""

import ipaddress
import os
import re
import ssl
import time
import urllib.request
from functools import cached_property

import httpx
from pydantic import TypeAdapter, ValidationError

from contextrec.core.errors import RemoteError, SettingError
from contextrec.core.rows import printable
from contextrec.cross_domain.messages import DUMPS, MOST_PATIENCE, Answer, Question, TimedOut, time_limit

QUESTIONS, ANSWERS = TypeAdapter(Question), TypeAdapter(Answer)
LARGEST_ANSWER, LARGEST_DUMP = 64 * 2**20, 2 * 2**30
IDLE_SECONDS = 2  # servers commonly close an idle connection after 5, and a question sent just then is lost
DROPPED = (httpx.RemoteProtocolError, httpx.ReadError, httpx.WriteError)


def variable(prefix: str, domain: str) -> str:
    return f"CONTEXTREC_{prefix}_{re.sub(r'[^A-Za-z0-9]', '_', domain).upper()}"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.casefold() == "localhost"


class HttpTransport:
    def __init__(self, domain: str, url: str, timeout: float, vouched: bool) -> None:
        """`vouched` says that the user named the address. One that only a model file names gets no key."""
        self._timeout, self._key_name = timeout, variable("KEY", domain)
        try:
            self._url = httpx.URL(url.rstrip("/") + "/ask")
        except httpx.InvalidURL:
            raise SettingError(f"The address of {domain} is not a valid URL. Write it as http://HOST:PORT.") from None
        self._key = os.environ.get(self._key_name, "").strip() if vouched else ""
        self._unauthorized = (
            f"it refused the key in {self._key_name}." if self._key else f"it wants a key. Set {self._key_name}."
        )
        if not vouched:
            self._unauthorized = (
                f"it wants a key, and {self._key_name} goes only to an address that you name. "
                f"Pass --remote {domain}=URL, or set {variable('URL', domain)}."
            )
        if not (self._key.isascii() and self._key.isprintable()):
            raise SettingError(f"{self._key_name} holds characters that a header cannot carry. Use plain ASCII.")
        if self._key and self._url.scheme != "https" and not is_loopback(self._url.host):
            raise SettingError(
                f"The key for {domain} is not sent over plain HTTP beyond this machine. Use an https address."
            )

    @cached_property
    def _client(self) -> httpx.Client:
        headers = {"Content-Type": "application/json", "Accept-Encoding": "identity"}
        headers |= {"Authorization": f"Bearer {self._key}"} if self._key else {}
        verify: ssl.SSLContext | bool = False
        try:
            if self._url.scheme == "https":
                verify = httpx.create_ssl_context()
        except OSError as error:
            raise RemoteError(
                f"the certificates that SSL_CERT_FILE or SSL_CERT_DIR names cannot be read ({error.strerror}). "
                "Correct the variable, or unset it."
            ) from None
        try:
            return httpx.Client(
                headers=headers,
                timeout=self._timeout,
                verify=verify,
                limits=httpx.Limits(max_connections=100, keepalive_expiry=IDLE_SECONDS),
                trust_env=not is_loopback(self._url.host),  # a proxy must never see a key meant for this machine
            )
        except (ValueError, ImportError, httpx.InvalidURL):  # the error is not quoted, since it may hold a password
            raise RemoteError(
                "HTTP_PROXY, HTTPS_PROXY, ALL_PROXY or NO_PROXY has a value that cannot be used. Write a proxy as "
                "http://HOST:PORT, or unset the variable. A SOCKS proxy needs: pip install 'httpx[socks]'."
            ) from None

    def __del__(self) -> None:
        if "_client" in vars(self):
            self._client.close()

    def ask(self, question: Question, patient: bool = False) -> Answer:
        give_up = time.monotonic() + MOST_PATIENCE
        while (reply := self._post(question))[0] == 429 and patient and time.monotonic() < give_up:
            time.sleep(1)
        status, body = reply
        if status == 401:
            raise RemoteError(self._unauthorized)
        if status != 200:
            said = re.search(rb'"error": ?"([^"]{1,300})', body[:1000])
            if said:
                raise RemoteError(f"it answered {status}: {printable(said[1].decode(errors='replace'))}")
            raise RemoteError(f"it answered {status}.{self._proxy_advice()}")
        try:
            return ANSWERS.validate_json(body, strict=True)
        except ValidationError:
            raise RemoteError("its answer does not follow the protocol.") from None

    def _post(self, question: Question) -> tuple[int, bytes]:
        deadline = time.monotonic() + time_limit(question, self._timeout)
        try:
            try:
                return self._exchange(question, deadline)
            except DROPPED:  # the node may have closed a kept connection, and a question is safe to repeat
                return self._exchange(question, deadline)
        except httpx.TimeoutException:
            raise TimedOut(f"it did not answer within {self._timeout:g} s.{self._proxy_advice()}") from None
        except httpx.HTTPError as error:
            raise RemoteError(self._why_unreachable(error)) from None

    def _exchange(self, question: Question, deadline: float) -> tuple[int, bytes]:
        body = bytearray()
        with self._client.stream("POST", self._url, content=QUESTIONS.dump_json(question)) as response:
            for chunk in response.iter_raw():
                body += chunk
                if time.monotonic() > deadline:
                    raise httpx.ReadTimeout("")
                if len(body) > (LARGEST_DUMP if question.kind in DUMPS else LARGEST_ANSWER):
                    raise RemoteError("its answer is larger than any that the question could need.")
            return response.status_code, bytes(body)

    def _why_unreachable(self, error: BaseException) -> str:
        address = self._url.netloc.decode()
        cause: BaseException | None = error
        while cause is not None and not isinstance(cause, ssl.SSLError):
            cause = cause.__cause__ or cause.__context__
        if isinstance(cause, ssl.SSLCertVerificationError):
            return (
                f"the certificate of {address} is not trusted ({cause.verify_message.rstrip('.')}). If your own "
                "authority signed it, name that authority's certificate in SSL_CERT_FILE. If not, its owner must "
                f"replace it.{self._proxy_advice()}"
            )
        if cause is not None:
            return f"TLS with {address} failed ({cause.reason}). Check that it serves https.{self._proxy_advice()}"
        return f"it cannot be reached at {address}.{self._proxy_advice()}"

    def _proxy_advice(self) -> str:
        """A sentence for a failure that may be a proxy's, or nothing if the question went through none."""
        host, proxies = self._url.host, urllib.request.getproxies()
        schemes = [scheme for scheme in (self._url.scheme, "all") if scheme in proxies]
        if not schemes or is_loopback(host) or urllib.request.proxy_bypass(host):
            return ""
        return f" It was asked through the proxy in {schemes[0].upper()}_PROXY. Check that, or add {host} to NO_PROXY."
