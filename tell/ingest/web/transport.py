"""One HTTP exchange, over a connection to an address that the guard gave, within a deadline."""

import importlib.util
import ssl
import threading
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import httpcore2
import httpx2

from tell.common.errors import TellError, summary_of
from tell.ingest.web.addresses import Guard
from tell.ingest.web.errors import FetchError, UnreachableError
from tell.ingest.web.urls import host_of

_MOST_ADDRESSES_TRIED = 4


@dataclass
class Deadline:
    seconds: float
    clock: Callable[[], float]

    def __post_init__(self) -> None:
        self.end = self.clock() + self.seconds

    def limit(self, timeout: float | None) -> float:
        """`timeout`, or the time left if that is less."""
        left = self.end - self.clock()
        if left <= 0:
            raise FetchError(f"it took more than {self.seconds:g} s. Try again later")
        return min(timeout or left, left)


# Connections outlive requests, so a stream finds its present request's deadline here.
_deadline: ContextVar[Deadline] = ContextVar("deadline")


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
        limit = _deadline.get().limit(timeout)
        return _TimedStream(self._stream.start_tls(ssl_context, server_hostname, limit))

    def get_extra_info(self, info: str) -> Any:
        return self._stream.get_extra_info(info)

    def close(self) -> None:
        self._stream.close()


class _Connector(httpcore2.NetworkBackend):
    """The only place that opens sockets. The layers above keep the host's name, for TLS and Host."""

    def __init__(self, guard: Guard | None) -> None:
        self._guard = guard

    def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Any = None,
    ) -> httpcore2.NetworkStream:
        deadline = _deadline.get()
        targets = self._guard.addresses(host, deadline.limit(timeout)) if self._guard else [host]
        *first, last = [str(target) for target in targets[:_MOST_ADDRESSES_TRIED]]
        for target in first:
            try:
                return _TimedStream(
                    httpcore2.SyncBackend().connect_tcp(target, port, deadline.limit(timeout))
                )
            except (httpcore2.ConnectError, httpcore2.ConnectTimeout):
                continue
        return _TimedStream(httpcore2.SyncBackend().connect_tcp(last, port, deadline.limit(timeout)))


class Transport:
    def __init__(self, guard: Guard, proxies: bool, connect_timeout: float, read_timeout: float) -> None:
        self._guard = guard
        self._proxies = urllib.request.getproxies() if proxies else {}
        self._timeouts = {"connect": connect_timeout, "read": read_timeout, "write": read_timeout}
        self._pools: dict[tuple[str, str | None], httpcore2.ConnectionPool] = {}
        self._lock = threading.Lock()

    @contextmanager
    def exchange(self, request: httpx2.Request, deadline: Deadline) -> Iterator[httpx2.Response]:
        """Yields the response before its body is read. Failures, in the block too, become FetchError."""
        url, proxy = request.url, self._proxy_for(request.url)
        if proxy:
            self._guard.check_for_proxy(host_of(url), deadline.limit(self._timeouts["connect"]))
        target = httpcore2.URL(scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=url.raw_path)
        token = _deadline.set(deadline)
        try:
            with self._pool(url.scheme, proxy).stream(
                "GET", target, headers=request.headers.raw, extensions={"timeout": self._timeouts}
            ) as answer:
                body = _Body(answer.iter_stream())
                yield httpx2.Response(answer.status, headers=answer.headers, stream=body, request=request)
        except _FAILURES as error:
            # Not chained: a library's error can quote the request, and so a key.
            raise _explain(error, f"the proxy for {host_of(url)}" if proxy else host_of(url)) from None
        finally:
            _deadline.reset(token)

    def close(self) -> None:
        with self._lock:
            for pool in self._pools.values():
                pool.close()

    def _proxy_for(self, url: httpx2.URL) -> str | None:
        proxy = self._proxies.get(url.scheme) or self._proxies.get("all")
        return proxy if proxy and not urllib.request.proxy_bypass(url.netloc.decode("ascii")) else None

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


class _Body(httpx2.SyncByteStream):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks

    def __iter__(self) -> Iterator[bytes]:
        return self._chunks


def _parse_proxy(text: str) -> httpcore2.Proxy:
    try:
        proxy = httpx2.Proxy(text if "://" in text else f"http://{text}")
    except (httpx2.InvalidURL, ValueError):
        raise TellError("The proxy's address is not valid. Check $HTTPS_PROXY and $HTTP_PROXY.") from None
    if proxy.url.scheme.startswith("socks") and not importlib.util.find_spec("socksio"):
        raise TellError("A SOCKS proxy is set, which needs a library. Run `pip install socksio`.")
    return httpcore2.Proxy(str(proxy.url), auth=proxy.raw_auth)


_FAILURES = (
    httpcore2.TimeoutException,
    httpcore2.NetworkError,
    httpcore2.ProtocolError,
    httpcore2.ProxyError,
    httpx2.DecodingError,
)


def _explain(error: Exception, peer: str) -> FetchError:
    if isinstance(error, httpcore2.ConnectTimeout):
        return UnreachableError(f"connecting to {peer} timed out. Check the network", temporary=True)
    if isinstance(error, httpcore2.ConnectError | httpcore2.ProxyError):
        cause = error.args[0] if error.args else error
        if isinstance(cause, ssl.SSLCertVerificationError):
            return UnreachableError(
                f"the certificate of {peer} is not trusted ({cause.verify_message.rstrip('.')}). "
                "To trust another authority, set $SSL_CERT_FILE"
            )
        detail = getattr(cause, "strerror", None) or summary_of(error)
        return UnreachableError(f"cannot connect to {peer} ({detail}). Check the network", temporary=True)
    if isinstance(error, httpcore2.TimeoutException):
        return FetchError(f"{peer} stopped answering. Try again later", temporary=True)
    return FetchError(f"the answer from {peer} was cut short or damaged. Try again later", temporary=True)
