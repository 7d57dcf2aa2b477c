"""The address guard, and HTTP connections that go only to the addresses that it has checked."""

import ipaddress
import re
import socket
import ssl
import threading
import urllib.request
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from fnmatch import fnmatchcase
from importlib.util import find_spec
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from typing import Any

import httpcore2
import httpx2

from tell.common.errors import TellError, summary_of

Address = IPv4Address | IPv6Address
Resolver = Callable[[str], Sequence[str]]
"""From a host name to its addresses. Raises OSError."""

_GLOBAL_UNICAST = IPv6Network("2000::/3")
_NAT64 = IPv6Network("64:ff9b::/96")
# What `is_global` lets through, in some or all versions of Python.
_SPECIAL = (
    IPv4Network("168.63.129.16/32"),  # a cloud's service for its own machines
    IPv4Network("192.0.0.0/24"),
    IPv4Network("192.88.99.0/24"),
    IPv6Network("2001::/23"),  # with Teredo, which tunnels to IPv4
    IPv6Network("2002::/16"),  # 6to4, likewise
    IPv6Network("3fff::/20"),
)
_HOST_NAME = re.compile(r"(?P<any>\*\.|)(?P<host>[\w-]+(\.[\w-]+)*)\.?")
_LOCAL_SUFFIXES = (".localhost", ".local", ".internal", ".home.arpa")
_MOST_ADDRESSES_TRIED = 4
_TIMEOUTS = {"connect": 10, "read": 20, "write": 20}
_FAILURES = (
    httpcore2.TimeoutException,
    httpcore2.NetworkError,
    httpcore2.ProtocolError,
    httpcore2.ProxyError,
)
# Connections outlive requests, so a stream finds the deadline of its present request here.
_deadline: ContextVar["Deadline"] = ContextVar("deadline")


class FetchError(TellError):
    """`status` is the HTTP status, where the server gave one. `temporary` means that a later try may work."""

    def __init__(self, message: str, status: int | None = None, temporary: bool = False) -> None:
        super().__init__(message)
        self.status, self.temporary = status, temporary


class RefusedAddressError(FetchError):
    """The host is not a public one, and nobody has allowed it."""


class RobotsError(FetchError):
    """The site's robots.txt rules the address out."""


class UnreachableError(FetchError):
    """The site gave no answer in time, so nothing is known of the address itself."""


def parse_url(text: str) -> httpx2.URL:
    """Without its fragment. Raises FetchError for anything but a whole http(s) address."""
    text = text.strip().partition("#")[0]
    try:
        url = httpx2.URL(str(httpx2.URL(text)))  # drops a default port, which a scheme in capitals keeps
        valid = url.host and b"%" not in url.raw_host and (url.port is None or 0 < url.port < 2**16)
    except (httpx2.InvalidURL, ValueError):
        raise FetchError("it is not a valid web address. Check its spelling") from None
    if url.scheme not in ("http", "https"):
        raise FetchError("only addresses that start with http:// or https:// are fetched")
    if not valid:
        raise FetchError("it is not a valid web address. Check its host and port")
    if url.userinfo:
        raise FetchError("addresses with a user name or password are not fetched. Give the saved file")
    return url


def host_of(url: httpx2.URL) -> str:
    """As it goes on the wire, so in ASCII."""
    return url.raw_host.decode("ascii")


def numeric_address(host: str) -> Address | None:
    """The address that a host spells, in any form that a system takes, such as 0x7f.1. None for a name."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        try:
            return IPv4Address(socket.inet_aton(host.removesuffix(".")))
        except (OSError, ValueError):
            return None
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address


def is_public(address: Address) -> bool:
    if isinstance(address, IPv6Address):
        if address.ipv4_mapped or address in _NAT64:
            return is_public(IPv4Address(address.packed[-4:]))
        if address not in _GLOBAL_UNICAST:
            return False
    return address.is_global and not address.is_multicast and not any(address in each for each in _SPECIAL)


def system_resolver(host: str) -> list[str]:
    return [str(found[4][0]) for found in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]


class AddressGuard:
    """Looks hosts up, and gives out only public addresses and those that were allowed."""

    def __init__(self, allow: Iterable[str], resolver: Resolver) -> None:
        self._resolver = resolver
        self._names: set[str] = set()
        self._networks: set[IPv4Network | IPv6Network] = set()
        self._trusted: dict[str, bool] = {}  # whether each host has been looked up yet
        self._lock = threading.Lock()
        for entry in map(str.strip, allow):
            try:
                self._networks.add(ipaddress.ip_network(entry.strip("[]"), strict=False))
            except ValueError:
                self._names.add(_host_pattern(entry))

    def trust(self, host: str) -> None:
        """Allows the addresses that `host` has at its next lookup, but none that it moves to afterwards."""
        self._trusted.setdefault(host, False)

    def addresses(self, host: str, timeout: float) -> list[Address]:
        found = [address] if (address := numeric_address(host)) else self._look_up(host, timeout)
        with self._lock:
            if self._trusted.get(host) is False:
                self._trusted[host] = True
                self._networks.update(map(ipaddress.ip_network, found))
            usable = [each for each in found if self._allows_name(host) or self._allows(each)]
        if not usable:
            raise _refusal(host)
        return usable

    def check_for_proxy(self, host: str, timeout: float) -> None:
        """What can be checked when a proxy connects. Behind one, public names often cannot be looked up."""
        if self._allows_name(host) or host in self._trusted:
            return
        try:
            self.addresses(host, timeout)
        except UnreachableError:
            name = host.removesuffix(".")
            if "." not in name or name.endswith(_LOCAL_SUFFIXES):
                raise _refusal(host) from None

    def _allows_name(self, host: str) -> bool:
        return any(fnmatchcase(host.removesuffix("."), pattern) for pattern in self._names)

    def _allows(self, address: Address) -> bool:
        return is_public(address) or any(address in network for network in self._networks)

    def _look_up(self, host: str, timeout: float) -> list[Address]:
        with suppress(OSError, UnicodeError):
            # In a thread, since the system's resolver takes no time-out.
            answers = ThreadPoolExecutor(1).submit(self._resolver, host).result(timeout)
            if found := list(filter(None, map(numeric_address, dict.fromkeys(answers)))):
                return found
        raise UnreachableError(f"the host {host} was not found. Check the address and the network")


def _host_pattern(entry: str) -> str:
    """An allowed name as it goes on the wire, with its `*.` if it has one."""
    with suppress(httpx2.InvalidURL):
        if name := _HOST_NAME.fullmatch(entry):
            return name["any"] + host_of(httpx2.URL(scheme="http", host=name["host"]))
    raise TellError(
        f"Cannot allow '{entry}'. Give a host name, an address or a network, with no scheme or port, "
        "such as photos.example.org, *.example.org or 10.1.0.0/16."
    )


def _refusal(host: str) -> RefusedAddressError:
    # The address itself is left out: a server's visitors should not learn its network from errors.
    return RefusedAddressError(f"{host} is not a public address, and has not been allowed")


class Deadline:
    def __init__(self, seconds: float, clock: Callable[[], float]) -> None:
        self.seconds, self.clock, self.end = seconds, clock, clock() + seconds

    def limit(self, timeout: float | None) -> float:
        """`timeout`, or the time left if that is less."""
        left = self.end - self.clock()
        if left <= 0:
            raise UnreachableError(f"it took more than {self.seconds:g} s. Try again later")
        return min(timeout or left, left)


class _TimedStream(httpcore2.NetworkStream):
    """Read time-outs alone would never end an answer that comes a byte at a time."""

    def __init__(self, stream: httpcore2.NetworkStream) -> None:
        self._stream = stream

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        return self._stream.read(max_bytes, _deadline.get().limit(timeout))

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        self._stream.write(buffer, _deadline.get().limit(timeout))

    def start_tls(
        self, ssl_context: ssl.SSLContext, server_hostname: str | None = None, timeout: float | None = None
    ) -> httpcore2.NetworkStream:
        return _TimedStream(
            self._stream.start_tls(ssl_context, server_hostname, _deadline.get().limit(timeout))
        )

    def get_extra_info(self, info: str) -> Any:
        return self._stream.get_extra_info(info)

    def close(self) -> None:
        self._stream.close()


class _Connector(httpcore2.NetworkBackend):
    """The only place that opens sockets. The layers above keep the host's name, for TLS and Host."""

    def __init__(self, guard: AddressGuard | None) -> None:
        self._guard = guard

    def connect_tcp(
        self, host: str, port: int, timeout: float | None = None, *unused: Any, **options: Any
    ) -> httpcore2.NetworkStream:
        limit, connect = _deadline.get().limit, httpcore2.SyncBackend().connect_tcp
        targets = self._guard.addresses(host, limit(timeout)) if self._guard else [host]
        *first, last = targets[:_MOST_ADDRESSES_TRIED]
        for target in first:
            with suppress(httpcore2.ConnectError, httpcore2.ConnectTimeout):
                return _TimedStream(connect(str(target), port, limit(timeout)))
        return _TimedStream(connect(str(last), port, limit(timeout)))


class Connections:
    """Pools of connections, direct or through the environment's proxies."""

    def __init__(self, guard: AddressGuard, proxies: bool) -> None:
        self._guard = guard
        self._proxies = urllib.request.getproxies() if proxies else {}
        self._pools: dict[tuple[str, str | None], httpcore2.ConnectionPool] = {}
        self._lock = threading.Lock()

    @contextmanager
    def exchange(
        self, url: httpx2.URL, headers: httpx2.Headers, until: Deadline
    ) -> Iterator[httpx2.Response]:
        """Yields the response before its body is read. Failures, in the block too, become FetchError."""
        proxy = self._proxies.get(url.scheme) or self._proxies.get("all")
        if proxy and urllib.request.proxy_bypass(url.netloc.decode("ascii")):
            proxy = None
        if proxy:
            self._guard.check_for_proxy(host_of(url), until.limit(_TIMEOUTS["connect"]))
        target = httpcore2.URL(scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=url.raw_path)
        pool = self._pool(url.scheme, proxy)
        _deadline.set(until)
        try:
            with pool.stream("GET", target, headers=headers.raw, extensions={"timeout": _TIMEOUTS}) as answer:
                yield httpx2.Response(answer.status, headers=answer.headers, content=answer.iter_stream())
        except (*_FAILURES, httpx2.DecodingError) as error:
            # Not chained: a library's error can quote the request, and so a key.
            raise _explain(error, f"the proxy for {host_of(url)}" if proxy else host_of(url)) from None

    def close(self) -> None:
        with self._lock:
            for pool in self._pools.values():
                pool.close()

    def _pool(self, scheme: str, proxy: str | None) -> httpcore2.ConnectionPool:
        with self._lock:
            if (scheme, proxy) not in self._pools:
                self._pools[scheme, proxy] = httpcore2.ConnectionPool(
                    ssl_context=httpx2.create_ssl_context() if scheme == "https" else None,
                    proxy=_parse_proxy(proxy) if proxy else None,
                    max_connections=None,
                    max_keepalive_connections=20,
                    keepalive_expiry=5,
                    network_backend=_Connector(None if proxy else self._guard),
                )
            return self._pools[scheme, proxy]


def _parse_proxy(text: str) -> httpcore2.Proxy:
    try:
        proxy = httpx2.Proxy(text if "://" in text else f"http://{text}")
    except (httpx2.InvalidURL, ValueError):
        raise TellError("The proxy's address is not valid. Check $HTTPS_PROXY and $HTTP_PROXY.") from None
    if proxy.url.scheme.startswith("socks") and not find_spec("socksio"):
        raise TellError("A SOCKS proxy is set, which needs a library. Run `pip install socksio`.")
    return httpcore2.Proxy(str(proxy.url), auth=proxy.raw_auth)


def _explain(error: Exception, peer: str) -> FetchError:
    cause = error.args[0] if error.args else error
    if isinstance(cause, ssl.SSLCertVerificationError):
        return UnreachableError(
            f"the certificate of {peer} is not trusted ({cause.verify_message.rstrip('.')}). "
            "To trust another authority, set $SSL_CERT_FILE"
        )
    if isinstance(cause, ConnectionResetError | BrokenPipeError):
        problem = f"{peer} reset the connection"
    elif isinstance(error, httpcore2.ConnectError | httpcore2.ConnectTimeout | httpcore2.ProxyError):
        detail = getattr(cause, "strerror", None) or summary_of(error)
        return UnreachableError(f"cannot connect to {peer} ({detail}). Check the network", temporary=True)
    elif isinstance(error, httpcore2.TimeoutException):
        problem = f"{peer} stopped answering"
    elif "without sending a response" in str(error):
        problem = f"{peer} closed the connection without answering"
    else:
        problem = f"the answer from {peer} was cut short or damaged"
    return FetchError(f"{problem}. Try again later", temporary=True)
