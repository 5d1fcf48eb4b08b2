"""The transport to a node in another process."""

import ipaddress
import os
import re
import time
from functools import cached_property

import httpx
from pydantic import TypeAdapter, ValidationError

from contextrec.domains.messages import DUMPS, Answer, Question
from contextrec.errors import RemoteError, SettingError
from contextrec.rows import printable

QUESTIONS, ANSWERS = TypeAdapter(Question), TypeAdapter(Answer)
LARGEST_ANSWER, LARGEST_DUMP, MOST_PATIENCE = 64 * 2**20, 2 * 2**30, 180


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
        # A proxy must never see a key that was meant for this machine.
        secure = self._url.scheme == "https"
        return httpx.Client(
            headers=headers, timeout=self._timeout, verify=secure, trust_env=not is_loopback(self._url.host)
        )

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
            raise RemoteError(
                f"it answered {status}" + (f": {printable(said[1].decode(errors='replace'))}" if said else ".")
            )
        try:
            return ANSWERS.validate_json(body, strict=True)
        except ValidationError:
            raise RemoteError("its answer does not follow the protocol.") from None

    def _post(self, question: Question) -> tuple[int, bytes]:
        whole = question.kind in DUMPS
        body, deadline = bytearray(), time.monotonic() + self._timeout * (12 if whole else 1)
        try:
            with self._client.stream("POST", self._url, content=QUESTIONS.dump_json(question)) as response:
                for chunk in response.iter_raw():
                    body += chunk
                    if time.monotonic() > deadline:
                        raise httpx.ReadTimeout("")
                    if len(body) > (LARGEST_DUMP if whole else LARGEST_ANSWER):
                        raise RemoteError("its answer is larger than any that the question could need.")
                return response.status_code, bytes(body)
        except httpx.TimeoutException:
            raise RemoteError(f"it did not answer within {self._timeout:g} s.") from None
        except httpx.HTTPError:
            raise RemoteError(f"it cannot be reached at {self._url.netloc.decode()}.") from None
