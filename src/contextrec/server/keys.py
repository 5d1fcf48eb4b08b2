"""The keys that a server demands, and what each of them opens."""

import hmac
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from contextrec.core.errors import SettingError

CLIENT_ROUTES = (("POST", "/recommend"), ("POST", "/similar"), ("POST", "/events"))
"""All that the client key opens. Any other route, and so any new one, needs the full key."""
KEY_KIND = "contextrec.key"
"""The entry of a request's scope that says which key it came with, if the server has keys."""


class ClientKeyRefused(SettingError):
    """The request needs the full key."""


def has_client_key(scope: Mapping[str, Any]) -> bool:
    """Return whether a request came with the client key."""
    return scope.get(KEY_KIND) == "client"


@dataclass(frozen=True)
class Keys:
    """A key that is not set is empty.

    Attributes:
        full: Opens every route.
        client: Opens only `CLIENT_ROUTES`.
    """

    full: bytes = field(repr=False)
    client: bytes = field(repr=False)

    @classmethod
    def from_environment(cls) -> "Keys":
        """Return the keys that the environment sets.

        Raises:
            SettingError: The client key would not limit its holder.
        """
        full = os.fsencode(os.environ.get("CONTEXTREC_API_KEY", "").strip())
        client = os.fsencode(os.environ.get("CONTEXTREC_CLIENT_KEY", "").strip())
        if client and not full:
            text = "CONTEXTREC_CLIENT_KEY is set, but nothing guards the other routes. Set CONTEXTREC_API_KEY too."
            raise SettingError(text, code="key_needed")
        if client and client == full:
            text = "CONTEXTREC_CLIENT_KEY equals CONTEXTREC_API_KEY, and so opens everything. Make it another key."
            raise SettingError(text, code="same_keys")
        return cls(full, client)

    def kind_of(self, authorization: bytes) -> Literal["full", "client"] | None:
        """Return which key an `Authorization` header holds, if any."""
        scheme, _, token = authorization.partition(b" ")
        token = token.strip()
        if scheme.lower() != b"bearer" or not token:
            return None
        if hmac.compare_digest(token, self.full):
            return "full"
        if hmac.compare_digest(token, self.client):
            return "client"
        return None

    def described_in(self, description: dict[str, Any]) -> dict[str, Any]:
        """Return an OpenAPI description with the keys that each operation takes."""
        bearer = {"type": "http", "scheme": "bearer"}
        schemes = {"key": bearer | {"description": "CONTEXTREC_API_KEY, which opens every route."}}
        paths = description["paths"]
        paths["/health"]["get"]["security"] = []
        for method, path in CLIENT_ROUTES:
            if self.client and path in paths:
                schemes["client_key"] = bearer | {"description": "CONTEXTREC_CLIENT_KEY, for lists and events only."}
                paths[path][method.lower()]["security"] = [{"key": []}, {"client_key": []}]
        description["components"]["securitySchemes"] = schemes
        return description | {"security": [{"key": []}]}
