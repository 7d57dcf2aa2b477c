"""Opens the port. This imports nothing heavy, so that a busy port is reported before a model loads."""

import errno
import ipaddress
import socket

from tell.common.errors import TellError


def listen(host: str, port: int) -> socket.socket:
    try:
        found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
        family, *_, address = min(found, key=lambda each: each[0] != socket.AF_INET)
        return socket.create_server(address, family=family, backlog=512)
    except (OSError, UnicodeError) as error:
        code = getattr(error, "errno", None)
        if code == errno.EADDRINUSE:
            raise TellError(
                f"Port {port} is in use. Stop what uses it, or give another --port (0 picks a free one)."
            ) from error
        if code == errno.EACCES:
            raise TellError(f"This user may not listen on port {port}. Give a --port above 1023.") from error
        raise TellError(
            f"Cannot listen on '{host}'. Give --host an address of this machine, such as 127.0.0.1."
        ) from error


def url_of(address: str, port: int) -> str:
    """One that a browser can open."""
    parsed = ipaddress.ip_address(address)
    host = (
        socket.gethostname() if parsed.is_unspecified else f"[{address}]" if parsed.version == 6 else address
    )
    return f"http://{host}:{port}/"
