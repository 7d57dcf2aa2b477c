"""Which network addresses may be connected to."""

import ipaddress
import re
import socket
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network

import httpx2

from tell.common.errors import TellError
from tell.ingest.web.errors import RefusedAddressError, UnreachableError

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
_HOST_NAME = re.compile(r"(\*\.)?[\w-]+(\.[\w-]+)*\.?")
_LOCAL_SUFFIXES = (".localhost", ".local", ".internal", ".home.arpa")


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


class Guard:
    """Looks hosts up, and gives out only addresses that may be connected to."""

    def __init__(self, public_only: bool, allow: Iterable[str], resolver: Resolver) -> None:
        self._public_only, self._resolver = public_only, resolver
        self._names: set[str] = set()
        self._networks: list[IPv4Network | IPv6Network] = []
        self._trusted_hosts: dict[str, bool] = {}
        """Whether each has been looked up yet."""
        self._trusted: set[Address] = set()
        self._lock = threading.Lock()
        for entry in allow:
            self._allow(entry.strip())

    def trust(self, host: str) -> None:
        """Allows the addresses that `host` has at its next lookup, but none that it moves to afterwards."""
        with self._lock:
            self._trusted_hosts.setdefault(host, False)

    def addresses(self, host: str, timeout: float) -> list[Address]:
        found = self._look_up(host, timeout)
        with self._lock:
            if self._trusted_hosts.get(host) is False:
                self._trusted_hosts[host] = True
                self._trusted.update(found)
        usable = [address for address in found if self._admits_name(host) or self._admits(address)]
        if not usable:
            raise _refusal(host)
        return usable

    def check_for_proxy(self, host: str, timeout: float) -> None:
        """What can be checked when a proxy connects. Behind one, public names often cannot be looked up."""
        if self._admits_name(host) or host in self._trusted_hosts:
            return
        try:
            self.addresses(host, timeout)
        except UnreachableError:
            name = host.removesuffix(".")
            if "." not in name or name.endswith(_LOCAL_SUFFIXES):
                raise _refusal(host) from None

    def _allow(self, entry: str) -> None:
        try:
            self._networks.append(ipaddress.ip_network(entry.strip("[]"), strict=False))
        except ValueError:
            if not _HOST_NAME.fullmatch(entry):
                raise TellError(
                    f"Cannot allow '{entry}'. Give a host name, an address or a network, with no scheme or "
                    "port, such as photos.example.org, *.example.org or 10.1.0.0/16."
                ) from None
            name = entry.removeprefix("*.").removesuffix(".")
            try:
                name = httpx2.URL(scheme="http", host=name).raw_host.decode()
            except httpx2.InvalidURL:
                raise TellError(
                    f"Cannot allow '{entry}', which is no host name. Check its spelling."
                ) from None
            self._names.add(f".{name}" if entry.startswith("*.") else name)

    def _admits_name(self, host: str) -> bool:
        host = host.removesuffix(".")
        return not self._public_only or any(
            host.endswith(name) if name.startswith(".") else host == name for name in self._names
        )

    def _admits(self, address: Address) -> bool:
        return is_public(address) or address in self._trusted or any(address in n for n in self._networks)

    def _look_up(self, host: str, timeout: float) -> list[Address]:
        if address := numeric_address(host):
            return [address]
        answer: Future[Sequence[str]] = Future()

        def ask() -> None:
            try:
                answer.set_result(self._resolver(host))
            except Exception as error:
                answer.set_exception(error)

        # The system's resolver takes no time-out.
        threading.Thread(target=ask, daemon=True).start()
        try:
            found = [address for text in answer.result(timeout) if (address := numeric_address(text))]
        except (OSError, UnicodeError):
            found = []
        if not found:
            raise UnreachableError(f"the host {host} was not found. Check the address and the network")
        return list(dict.fromkeys(found))


def _refusal(host: str) -> RefusedAddressError:
    # The address itself is left out: a server's visitors should not learn its network from errors.
    return RefusedAddressError(f"{host} is not a public address, and has not been allowed")
