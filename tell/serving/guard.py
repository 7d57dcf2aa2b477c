"""What stands before the routes: the port, who may use it, and how much the server takes on.

This imports nothing heavy, so that a busy port or a bad flag is reported before a model loads.
"""

import errno
import ipaddress
import logging
import re
import secrets
import socket
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import anyio
from pydantic import BaseModel, ConfigDict
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tell.common.errors import DataError, TellError, summary_of
from tell.common.files import well_formed
from tell.common.limits import ARTICLE_CHARACTERS, LimitError
from tell.common.progress import format_bytes

logger = logging.getLogger(__name__)

TOKEN_VARIABLE = "TELL_TOKEN"
FORM = "multipart/form-data"

_DOWNLOAD_ROUTE = "/api/download"
_TOKEN = re.compile(r"[!-~]{12,}")
_AUTHORITY = re.compile(r"(?:\[(?P<address>[0-9a-f:.]+)\]|(?P<name>[a-z0-9_.-]+?)\.?)(?::\d{1,5})?")
_PROXY_HEADERS = ("forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-real-ip")
_STATUS_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "2"}}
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


class Refusal(HTTPException):
    """Every error leaves the server in one shape: a status, and a sentence under `error`."""

    def __init__(self, status: int, reason: object) -> None:
        super().__init__(status, f"{well_formed(str(reason)).rstrip('.')}.", _STATUS_HEADERS.get(status))


def refusal_of(error: Exception) -> HTTPException:
    """A DataError is a fault in what the client sent. Any other cause goes to the log alone, since it may
    name the server's files."""
    if isinstance(error, HTTPException):
        return error
    if isinstance(error, DataError):
        return Refusal(413 if isinstance(error, LimitError) else 422, error)
    logger.warning("A request failed: %s", error if isinstance(error, TellError) else summary_of(error))
    logger.debug("Where it failed:", exc_info=error)
    return Refusal(500, "The server failed on this one. Its log has the reason.")


def response_for(error: Exception) -> JSONResponse:
    refusal = refusal_of(error)
    return JSONResponse({"error": refusal.detail}, refusal.status_code, refusal.headers)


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
        """The rules for a server that is bound to `address`.

        There is always a token if other machines can reach it, directly or through a proxy.
        """
        if token and not _TOKEN.fullmatch(token):
            raise TellError(f"${TOKEN_VARIABLE} must be 12 or more ASCII characters, with no space.")
        proxies = frozenset(map(_given_name, hosts))
        on_loopback = ipaddress.ip_address(address).is_loopback
        names = proxies | {"localhost"} | (set() if on_loopback else {socket.gethostname().lower()})
        if not token and (proxies or not on_loopback):
            token = secrets.token_urlsafe(24)
        return cls(names, proxies, on_loopback, token or None)

    def check_site(self, headers: Headers) -> None:
        """Keeps other sites out, whose scripts a user's browser would run against this server."""
        authority = headers.get("host", "").lower()
        if not self._answers_to(_host_of(authority)):
            raise Refusal(403, "This server does not answer to that name. Start it with --server-name NAME.")
        # A proxy that rewrites Host would otherwise make everyone look like this machine's own user.
        if not self.token and any(name in headers for name in _PROXY_HEADERS):
            raise Refusal(403, "Behind a proxy, this server needs a token. Start it with --server-name NAME.")
        scheme, _, origin = headers.get("origin", f"http://{authority}").lower().partition("://")
        is_own = origin == authority or _host_of(origin) in self.proxies
        if scheme not in ("http", "https") or not is_own:
            raise Refusal(403, "Pages of other sites may not use this server.")

    def check_token(self, headers: Headers) -> None:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        is_right = secrets.compare_digest(given.strip().encode(), (self.token or "").encode())
        if self.token and not (scheme.lower() == "bearer" and is_right):
            raise Refusal(401, "This server needs its token, in the header 'Authorization: Bearer TOKEN'.")

    def _answers_to(self, host: str) -> bool:
        # Another site can point its name at this machine, but it cannot be served under our address.
        try:
            return host in self.names or ipaddress.ip_address(host).is_loopback or not self.on_loopback
        except ValueError:
            return False


class Limits(BaseModel):
    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    requests: int
    """Taken at once, whether they are arriving, waiting or being captioned."""
    bytes: int
    """Of a request's body, and of each photo that is fetched."""
    pixels: int
    """Of each photo."""
    photos: int = 24
    """In a request for captions."""
    characters: int = ARTICLE_CHARACTERS.most
    """Of an article."""
    upload_seconds: float = 120
    """For a request to arrive, for each `bytes` of it."""
    download_bytes: int = 2 * 10**9
    """Of a request for approved photos, which waits on disk and not in memory."""
    download_files: int = 200
    """In such a request. Each is held open, and macOS allows a process 256."""


class Gate:
    """Applies `access` and `limits` before any of a request's body is read. It then cuts off a body that is
    too long or too slow, and cancels the work for a client that has hung up."""

    def __init__(self, app: ASGIApp, access: Access, limits: Limits) -> None:
        self.app, self.access, self.limits = app, access, limits
        self._paths: list[str] = []  # of the POST requests in hand

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        headers, path = Headers(scope=scope), scope["path"]
        # A form's files wait on disk, so only they may reach a download's limit.
        is_on_disk = path == _DOWNLOAD_ROUTE and media_type(headers) == FORM
        most = self.limits.download_bytes if is_on_disk else self.limits.bytes
        try:
            self.access.check_site(headers)
            if path.startswith("/api/"):
                self.access.check_token(headers)
            if scope["method"] != "POST":
                return await self.app(scope, receive, send_with_policy)
            check_body_size(int(headers.get("content-length", 0)), most)
            is_second_download = path == _DOWNLOAD_ROUTE and path in self._paths
            if is_second_download or len(self._paths) >= self.limits.requests:
                raise Refusal(503, "The server is busy with other requests. Try again in a few seconds.")
        except Refusal as refusal:
            return await response_for(refusal)(scope, receive, send_with_policy)
        self._paths.append(path)
        try:
            await self._serve(scope, receive, send_with_policy, most)
        finally:
            self._paths.remove(path)

    async def _serve(self, scope: Scope, receive: Receive, send: Send, most: int) -> None:
        size, start, has_arrived = 0, anyio.current_time(), anyio.Event()

        async def receive_body() -> Message:
            nonlocal size
            if has_arrived.is_set():
                await anyio.sleep_forever()  # all that can follow is the hang-up, which is awaited below
            deadline = start + self.limits.upload_seconds * (1 + size // self.limits.bytes)
            with anyio.CancelScope(deadline=deadline):
                message = await receive()
                size += len(message.get("body", b""))
                check_body_size(size, most)
                if not message.get("more_body"):
                    has_arrived.set()
                return message
            raise Refusal(408, "The upload took too long. Try again, or send a smaller photo.")

        async def cancel_on_hang_up() -> None:
            await has_arrived.wait()
            await receive()
            tasks.cancel_scope.cancel()

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(cancel_on_hang_up)
            await self.app(scope, receive_body, send)
            tasks.cancel_scope.cancel()


def media_type(headers: Headers) -> str:
    return headers.get("content-type", "").partition(";")[0].strip().lower()


def check_body_size(size: int, most: int) -> None:
    if size > most:
        limit = format_bytes(most)
        raise Refusal(413, f"The request is over the limit of {limit}. Send fewer or smaller photos.")


def listen(host: str, port: int) -> socket.socket:
    try:
        found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
        family, *_, address = min(found, key=lambda each: each[0] != socket.AF_INET)
        return socket.create_server(address, family=family, backlog=512)
    except (OSError, UnicodeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise TellError(f"Port {port} is in use. Give another --port (0 picks a free one).") from error
        raise TellError(
            f"Cannot listen on '{host}', port {port} ({summary_of(error)}). Give --host an address of this "
            "machine, such as 127.0.0.1, and a --port above 1023."
        ) from error


def url_of(address: str, port: int) -> str:
    """One that a browser can open."""
    if ipaddress.ip_address(address).is_unspecified:
        address = socket.gethostname()
    return f"http://[{address}]:{port}/" if ":" in address else f"http://{address}:{port}/"


def _host_of(authority: str) -> str:
    """Without its port. Empty for anything but a plain host."""
    found = _AUTHORITY.fullmatch(authority)
    return (found["address"] or found["name"]) if found else ""


def _given_name(text: str) -> str:
    if not (name := _host_of(text.lower())):
        raise TellError(f"--server-name takes a host name, such as captions.example.org, but got '{text}'.")
    return name
