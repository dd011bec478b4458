"""Who may ask the server, and how much."""

import hmac
import math
import socket
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address
from urllib.parse import urlsplit

from prmkb.base.lazy import cached_property
from prmkb.errors import PrmkbError
from prmkb.inference.budget import Budget
from prmkb.serving.failures import Forbidden


@dataclass(eq=False)
class Policy:
    host: str = "127.0.0.1"
    may_write: bool = False
    token: str | None = None
    names: Sequence[str] = ()
    """The further names by which clients reach the server."""
    seconds: float = 60
    memory: str | int | None = None
    """The limits for each request."""

    def __post_init__(self) -> None:
        if not (self.token or _is_loopback(self.host)):
            raise PrmkbError(
                f"other machines can reach the address {self.host!r}, so the server needs a token",
                hint="put a long random text in the variable PRMKB_TOKEN, or give --token.",
            )
        if self.token and not all("!" <= sign <= "~" for sign in self.token):
            raise PrmkbError("the token cannot go in a header", hint="use ASCII, and no blanks.")
        if not 0 < self.seconds < math.inf:
            raise PrmkbError(f"--time-limit must be a positive number, and is {self.seconds!r}")
        Budget.parse(self.memory)

    def check_place(self, headers: Mapping[str, str]) -> None:
        """Refuse a request that is meant for another site, or that another site's page has made.

        A page elsewhere can point its own name at this machine. Only `Host` gives that away.
        """
        host, origin = headers.get("host", ""), headers.get("origin")
        if not self._is_ours(_name_in(host)):
            hint = "use the address that it printed, or give that name to `prmkb serve --allow-host`."
            raise Forbidden(f"this server is not {host!r}", hint=hint)
        if origin is not None and origin.lower() not in (f"http://{host.lower()}", f"https://{host.lower()}"):
            raise Forbidden(f"pages of {origin!r} may not ask this server", hint="use its own page.")

    def check_token(self, headers: Mapping[str, str]) -> None:
        if not self.token:
            return
        scheme, _, shown = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(shown.strip().encode(), self.token.encode()):
            raise Forbidden("the token is missing or wrong", hint="send 'Authorization: Bearer TOKEN'.")

    def _is_ours(self, name: str) -> bool:
        if _is_loopback(name) or name in self._own_names:
            return True
        return not _is_loopback(self.host) and _address(name) is not None

    @cached_property
    def _own_names(self) -> set[str]:
        machine = [] if _is_loopback(self.host) else [self.host, socket.gethostname()]
        return {name.lower() for name in [*machine, *self.names] if name}


@lru_cache(maxsize=64)
def _name_in(host: str) -> str:
    """Return a `Host` header without its port, or nothing if it is malformed."""
    try:
        parts = urlsplit(f"//{host}")
    except ValueError:
        return ""
    return (parts.hostname or "") if parts.netloc == host and "@" not in host else ""


@lru_cache(maxsize=64)
def _address(name: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(name)
    except ValueError:
        return None


def _is_loopback(name: str) -> bool:
    address = _address(name)
    return address.is_loopback if address else name.lower() == "localhost"
