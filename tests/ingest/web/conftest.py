import os
import socket
from contextlib import ExitStack
from functools import partial

import pytest

from tell.ingest.web.fetcher import Fetcher
from tests.web import Clock, Site, local_fetcher, loopback_resolver


@pytest.fixture(autouse=True)
def connections(monkeypatch):
    """Every connection tried. Whatever the code does, only ports that the test has bound can be reached."""
    tried, bound = [], set()
    bind, connect = socket.socket.bind, socket.create_connection

    def recording_bind(self, address):
        bind(self, address)
        bound.add(self.getsockname())

    def fenced_connect(address, *arguments, **options):
        assert address in bound, f"{address} is not this test's server"
        tried.append(address)
        return connect(address, *arguments, **options)

    monkeypatch.setattr(socket.socket, "bind", recording_bind)
    monkeypatch.setattr(socket, "create_connection", fenced_connect)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    return tried


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def site(clock, connections):
    with Site(clock) as site:
        yield site


@pytest.fixture
def other_site(clock, connections):
    with Site(clock) as site:
        yield site


@pytest.fixture
def closed_port(connections):
    """Ours, so that nothing else can be listening on it."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.fixture
def make_fetcher(clock):
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(local_fetcher(clock, **options))


@pytest.fixture
def fetcher(make_fetcher):
    return make_fetcher()


@pytest.fixture
def ingest(tell, clock, monkeypatch):
    """`tell ingest` into `corpus`, with the test's clock and host names."""
    local = partial(Fetcher, resolver=loopback_resolver, clock=clock, sleep=clock.sleep)
    monkeypatch.setattr("tell.ingest.web.fetcher.Fetcher", local)
    return lambda *arguments, output="corpus": tell("ingest", *arguments, "-o", output, "--json")
