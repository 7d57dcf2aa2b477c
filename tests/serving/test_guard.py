import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st
from starlette.datastructures import Headers

from tell.common.errors import TellError
from tell.serving.guard import Access, Refusal, url_of
from tests.serving.support import STORY

LOCAL = Access.for_address("127.0.0.1")
PROXIED = Access.for_address("::1", ["Desk.test:443"])
OPEN = Access.for_address("0.0.0.0", ["desk.test"])  # the rules alone: nothing listens there


def passes(access, **headers):
    try:
        access.check_site(Headers(headers))
    except Refusal:
        return False
    return True


@pytest.mark.parametrize(
    ("host", "expected"),
    [
        ("localhost:8000", [True, True, True]),
        ("LOCALHOST.", [True, True, True]),
        ("127.0.0.1:1", [True, True, True]),
        ("[::1]:8000", [True, True, True]),
        ("desk.test", [False, True, True]),
        ("192.0.2.7:8000", [False, False, True]),
        ("other.test", [False, False, False]),
        ("localhost.other.test", [False, False, False]),
        ("127.0.0.1.other.test", [False, False, False]),
        ("other.test@localhost", [False, False, False]),
        ("localhost/x", [False, False, False]),
        ("", [False, False, False]),
    ],
)
def test_hosts(host, expected):
    assert [passes(access, host=host) for access in (LOCAL, PROXIED, OPEN)] == expected


@pytest.mark.parametrize(
    ("origin", "expected"),
    [
        ("http://localhost:8000", [True, True]),
        ("https://desk.test", [False, True]),
        ("http://localhost:8001", [False, False]),
        ("http://other.test", [False, False]),
        ("null", [False, False]),
        ("", [False, False]),
    ],
)
def test_origins(origin, expected):
    assert [passes(access, host="localhost:8000", origin=origin) for access in (LOCAL, PROXIED)] == expected


@given(st.text("localhst127.0:[]@/ ", max_size=20), st.sampled_from(["", ":8000"]))
def test_no_name_under_another_domain_passes(start, port):
    assert not passes(OPEN, host=f"{start}.other.test{port}")


def test_there_is_always_a_token_off_loopback_or_behind_a_proxy():
    assert LOCAL.token is None and len(PROXIED.token) >= 32
    tokens = {Access.for_address(address, token="").token for address in ("0.0.0.0", "::", "192.0.2.7")}
    assert len(tokens) == 3 and all(len(token) >= 32 for token in tokens)
    assert Access.for_address("127.0.0.1", token="a-chosen-token").token == "a-chosen-token"
    with pytest.raises(TellError, match="12 or more"):
        Access.for_address("0.0.0.0", token="short")


def test_the_printed_address_is_one_that_the_server_answers_to():
    assert url_of("::1", 80) == "http://[::1]:80/"
    assert url_of("0.0.0.0", 80) == f"http://{socket.gethostname()}:80/"
    assert passes(OPEN, host=f"{socket.gethostname()}:80")


@pytest.mark.parametrize("header", ["X-Forwarded-For", "Forwarded", "X-Real-IP", "Via"])
def test_a_proxy_that_was_not_declared_does_not_pass_for_the_machines_own_user(header):
    headers = {"host": "127.0.0.1:8000", header.lower(): "192.0.2.7"}
    assert [passes(access, **headers) for access in (LOCAL, PROXIED, OPEN)] == [False, True, True]


@pytest.mark.parametrize("access", [OPEN, PROXIED], ids=["off loopback", "behind a proxy"])
def test_the_api_asks_for_the_token_and_health_does_not(serve, extractive, access):
    client = serve(extractive, access)
    for route in set(client.get("/openapi.json").json()["paths"]) - {"/health"}:
        assert client.post(route, json={}).status_code == 401

    def status(authorization):
        return client.post("/api/caption", json={"article": STORY}, headers={"Authorization": authorization})

    for wrong in (b"Bearer", b"Bearer wrong", "Bearer ü".encode(), f"Basic {access.token}".encode()):
        assert status(wrong).status_code == 401
    assert client.post("/api/caption", json={"article": STORY}).headers["WWW-Authenticate"] == "Bearer"
    assert status(f"Bearer {access.token}").status_code == 200
    for path in ("/", "/docs", "/health", "/openapi.json"):
        assert client.get(path).status_code == 200 and access.token not in client.get(path).text


def test_every_route_checks_the_site_and_sends_the_policy(serve, extractive):
    client = serve(extractive)
    for path in ("/", "/docs", "/health", "/static/main.js", "/api/caption", "/absent"):
        replies = [
            client.get(path, headers=each) for each in ({}, {"Host": "x.test"}, {"Origin": "http://x.test"})
        ]
        assert [reply.status_code == 403 for reply in replies] == [False, True, True]
        for reply in replies:
            policy = reply.headers["Content-Security-Policy"]
            assert policy.startswith("default-src 'none'") and "unsafe" not in policy
