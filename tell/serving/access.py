"""Who may use the server: the checks of Host, Origin and token, and the headers that confine the page."""

import ipaddress
import re
import secrets
import socket
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tell.common.errors import TellError
from tell.serving.refusals import Refusal, response_for

TOKEN_VARIABLE = "TELL_TOKEN"
_TOKEN = re.compile(r"[!-~]{12,}")
_AUTHORITY = re.compile(r"(?:\[(?P<address>[0-9a-f:.]+)\]|(?P<name>[a-z0-9_.-]+?)\.?)(?::\d{1,5})?")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data: blob:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "Cache-Control": "no-cache",  # so that an upgrade never mixes old scripts with new
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


@dataclass(frozen=True)
class Access:
    names: frozenset[str] = frozenset({"localhost"})
    """The host names that the server answers to."""
    proxies: frozenset[str] = frozenset()
    """Those that the operator gave. A proxy may rewrite Host, so their pages pass under any other."""
    on_loopback: bool = True
    token: str | None = None

    @classmethod
    def for_address(cls, address: str, hosts: Iterable[str] = (), token: str | None = None) -> Self:
        """The rules for a server that is bound to `address`. Off loopback, there is always a token."""
        if token and not _TOKEN.fullmatch(token):
            raise TellError(f"${TOKEN_VARIABLE} must be 12 or more ASCII characters, with no space.")
        proxies = frozenset(map(_given_name, hosts))
        if is_loopback(address):
            return cls(proxies | {"localhost"}, proxies, True, token or None)
        names = proxies | {"localhost", socket.gethostname().lower()}
        return cls(names, proxies, False, token or secrets.token_urlsafe(24))

    def check_site(self, headers: Headers) -> None:
        """Keeps other sites out, whose scripts a user's browser would run against this server."""
        authority = headers.get("host", "").lower()
        if not self._answers_to(_host_of(authority)):
            raise Refusal(
                403, "This server does not answer to that host name. Start it with --server-name NAME."
            )
        if "origin" in headers:
            scheme, _, origin = headers["origin"].lower().partition("://")
            if scheme not in ("http", "https") or (
                origin != authority and _host_of(origin) not in self.proxies
            ):
                raise Refusal(403, "Pages of other sites may not use this server.")

    def check_token(self, headers: Headers) -> None:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if self.token and not (
            scheme.lower() == "bearer" and secrets.compare_digest(given.strip().encode(), self.token.encode())
        ):
            raise Refusal(401, "This server needs its token, in the header 'Authorization: Bearer TOKEN'.")

    def _answers_to(self, host: str) -> bool:
        # Another site can point its name at this machine, but it cannot be served under our address.
        return host in self.names or is_loopback(host) or (not self.on_loopback and bool(_address(host)))


class Gate:
    """Applies `access` before any of a request's body is read. Only /api/ needs the token."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self.app, self.access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)

        async def send_confined(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        try:
            self.access.check_site(Headers(scope=scope))
            if scope["path"].startswith("/api/"):
                self.access.check_token(Headers(scope=scope))
        except Refusal as refusal:
            return await response_for(refusal)(scope, receive, send_confined)
        await self.app(scope, receive, send_confined)


def is_loopback(host: str) -> bool:
    address = _address(host)
    return bool(address and address.is_loopback)


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _host_of(authority: str) -> str:
    """Without its port. Empty for anything but a plain host."""
    found = _AUTHORITY.fullmatch(authority)
    return (found["address"] or found["name"]) if found else ""


def _given_name(text: str) -> str:
    if not (name := _host_of(text.lower())):
        raise TellError(f"--server-name takes a host name, such as captions.example.org, but got '{text}'.")
    return name
