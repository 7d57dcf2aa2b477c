"""A web site on loopback, and a clock that nobody has to wait for."""

import io
import socket
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import urlsplit

from PIL import Image

from tell.ingest.web.fetcher import Fetcher


class Clock:
    def __init__(self):
        self.now, self.sleeps = 0.0, []

    def __call__(self):
        return self.now

    def sleep(self, seconds):
        self.sleeps.append(seconds)
        self.now += seconds


class Reply(NamedTuple):
    body: bytes | str = b""
    status: int = 200
    headers: dict | None = None


class Seen(NamedTuple):
    target: str
    headers: dict
    time: float


def redirect(location, **headers):
    return Reply(status=302, headers={"Location": location, **headers})


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        site = self.server
        site.seen.append(Seen(self.path, dict(self.headers), site.clock()))
        reply = site.routes.get(urlsplit(self.path).path, Reply(status=404))
        if isinstance(reply, list):
            reply = reply.pop(0) if len(reply) > 1 else reply[0]
        if callable(reply) and (reply := reply(self)) is None:
            self.close_connection = True
            return
        body, status, headers = reply if isinstance(reply, Reply) else Reply(reply)
        usual = {"Content-Type": "text/html; charset=utf-8"} if isinstance(body, str) else {}
        body = body.encode() if isinstance(body, str) else body
        self.send_response_only(status)
        for name, value in (usual | {"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


class Site(ThreadingHTTPServer):
    """`routes` maps a path to a body, a Reply, a list to give in turn, or a function of the handler."""

    def __init__(self, clock=None, certificate=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.routes, self.seen, self.connections = {}, [], 0
        self.clock, self.scheme = clock or Clock(), "https" if certificate else "http"
        self.closing = threading.Event()
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *error):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def verify_request(self, request, client_address):
        self.connections += 1
        return True

    def handle_error(self, request, client_address):
        """Clients hang up on purpose."""

    def url(self, path="/", host="127.0.0.1"):
        return f"{self.scheme}://{host}:{self.server_port}{path}"

    @property
    def paths(self):
        """What was asked for, bar robots.txt."""
        return [seen.target for seen in self.seen if seen.target != "/robots.txt"]


def loopback_resolver(host):
    """Names under .test are this machine, and no others exist."""
    if not host.removesuffix(".").endswith(".test"):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
    return ["127.0.0.1"]


def local_fetcher(clock, **options):
    usual = {"allow": ["127.0.0.1"], "resolver": loopback_resolver, "clock": clock, "sleep": clock.sleep}
    return Fetcher(**usual | options)


ENGLISH = [
    "The harbour at Port Ansel reopened on Monday, three weeks after a storm tore away its outer wall.",
    "Fishing crews had been landing their catch forty miles up the coast, at a cost that few could bear.",
    "The council said that the repairs were paid for from its reserves, and that more work would follow.",
    "Engineers expect the new wall to stand for fifty years, but they warned that the sea is rising.",
]


def news_page(title="The harbour reopens", photos=("/a.png",), paragraphs=ENGLISH, head=""):
    figures = "".join(
        f'<figure><img src="{src}" width="800" height="600">'
        f"<figcaption>Boats at the quay in photo {number} of {title}.</figcaption></figure>"
        for number, src in enumerate(photos, start=1)
    )
    first, *rest = [f"<p>{text}</p>" for text in paragraphs]
    body = f"<article><h1>{title}</h1>{first}{figures}{''.join(rest)}<p>{title}.</p></article>"
    return f"<!DOCTYPE html><html><head><title>{title}</title>{head}</head><body>{body}</body></html>"


def png(colour="red"):
    buffer = io.BytesIO()
    Image.new("RGB", (320, 240), colour).save(buffer, "PNG")
    return buffer.getvalue()
