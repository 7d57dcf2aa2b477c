"""Whatever a server on loopback says, the result is a page or a FetchError."""

import gzip
import itertools
import os
import socket
import struct
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from tell import __version__
from tell.ingest.web.fetcher import Fetched, FetchError, RobotsError
from tests.web import Reply, local_fetcher, redirect


def gaps(site):
    return [b.time - a.time for a, b in itertools.pairwise(site.seen)]


def test_a_page_comes_with_its_final_address_and_type(site, fetcher):
    site.routes["/old"] = redirect("new?a=1#top", **{"Set-Cookie": "visit=1"})
    headers = {"Content-Type": "Text/HTML; charset=KOI8-R", "Content-Encoding": "gzip"}
    site.routes["/new"] = Reply(gzip.compress(b"page"), headers=headers)
    assert fetcher.get(site.url("/old")) == Fetched(site.url("/new?a=1"), b"page", "text/html", "koi8-r")
    assert all(seen.headers["User-Agent"].startswith(f"tell/{__version__} ") for seen in site.seen)
    assert site.seen[-1].headers["Cookie"] == "visit=1"
    fetcher.get(site.url("/new"))
    assert "Cookie" not in site.seen[-1].headers


@pytest.mark.parametrize("url", ["file:///page.html", "ftp://news.test/a", "data:,a", "news.test/a", ""])
def test_only_http_is_fetched(site, fetcher, url):
    with pytest.raises(FetchError, match="only addresses that start with http"):
        fetcher.get(url)
    if ":" in url:
        site.routes["/"] = redirect(url)
        with pytest.raises(FetchError, match="it redirects to"):
            fetcher.get(site.url())


def test_a_password_is_neither_sent_nor_shown(site, fetcher):
    with pytest.raises(FetchError, match="password") as raised:
        fetcher.get(site.url(host="me:ses@me@127.0.0.1"))
    assert "ses" not in str(raised.value).split(": ")[0] and not site.seen


def test_redirects_end(site, fetcher):
    site.routes["/"] = redirect("/")
    with pytest.raises(FetchError, match="more than 10 times"):
        fetcher.get(site.url())
    assert len(site.paths) == 11


def test_robots_txt_is_read_once_and_obeyed_after_redirects_too(site, fetcher):
    rules = "\ufeffUser-agent: *\nDisallow: /\n\n"
    rules += "User-agent: tell\nDisallow: /*.pdf$\nDisallow: /a\nAllow: /a/open"
    site.routes = {"/robots.txt": rules, "/a/open": "open", "/b": redirect("/a/shut"), "/x.pdf": "asked for"}
    assert fetcher.get(site.url("/a/open")).content == b"open"
    for path in ("/x.pdf", "/b"):
        with pytest.raises(RobotsError, match=r"robots\.txt"):
            fetcher.get(site.url(path))
    assert [seen.target for seen in site.seen] == ["/robots.txt", "/a/open", "/b"]
    assert fetcher.get(site.url("/x.pdf"), robots=False).content == b"asked for"


def test_robots_txt_is_read_again_after_a_day(site, fetcher, clock):
    site.routes = {"/robots.txt": ["", "User-agent: *\nDisallow: /"], "/": "page"}
    fetcher.get(site.url())
    clock.now += 25 * 3600
    with pytest.raises(RobotsError):
        fetcher.get(site.url())


def test_the_start_of_a_huge_robots_txt_counts(site, fetcher):
    site.routes["/robots.txt"] = "User-agent: *\nDisallow: /\n" + f"#{'x' * 999}\n" * 600
    with pytest.raises(RobotsError):
        fetcher.get(site.url())


def test_a_missing_robots_txt_allows_all_and_a_failing_one_nothing(site, other_site, fetcher):
    site.routes = {"/robots.txt": Reply(status=403), "/": "page"}
    other_site.routes = {"/robots.txt": Reply(status=503), "/": "page"}
    assert fetcher.get(site.url()).content == b"page"
    with pytest.raises(FetchError, match=r"robots\.txt cannot be read"):
        fetcher.get(other_site.url())
    assert not other_site.paths


@pytest.mark.parametrize(
    ("rule", "gap"),
    [
        ("", 2),
        ("Crawl-delay: 7.5", 7.5),
        ("Crawl-delay: 1", 2),
        ("Request-rate: 2/10", 5),
        ("Crawl-delay: nan", 2),
    ],
)
def test_requests_to_a_host_are_spaced(site, make_fetcher, rule, gap):
    site.routes = {"/robots.txt": f"User-agent: *\n{rule}", "/": "page"}
    fetcher = make_fetcher(delay=2)
    for _ in range(2):
        fetcher.get(site.url())
    assert gaps(site) == [gap, gap]


def test_hosts_do_not_wait_for_each_other(site, make_fetcher, clock):
    site.routes["/"] = "page"
    fetcher = make_fetcher()
    for host in ("a.test", "b.test"):
        fetcher.get(site.url(host=host), robots=False)
    assert not clock.sleeps


def test_threads_get_their_own_answers_and_take_turns(site, make_fetcher):
    site.routes = {f"/{i}": str(i) for i in range(24)}
    waits = []
    fetcher = make_fetcher(sleep=waits.append)
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda path: fetcher.get(site.url(path)).content, site.routes))
    assert answers == [str(i).encode() for i in range(24)]
    assert sorted(waits) == list(range(1, 25))
    assert len(site.seen) == 25


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({}, [1, 2]),
        ({"Retry-After": "soon"}, [1, 2]),
        ({"Retry-After": "30"}, [30, 30]),
        ({"Retry-After": "Sat, 01 Jun 2019 10:00:45 GMT", "Date": "Sat, 01 Jun 2019 10:00:00 GMT"}, [45, 45]),
    ],
)
def test_retries_back_off_or_wait_as_told(site, fetcher, headers, expected):
    site.routes["/"] = [Reply(status=429, headers=headers), Reply(status=503, headers=headers), "page"]
    assert fetcher.get(site.url(), robots=False).content == b"page"
    assert gaps(site) == expected


@pytest.mark.parametrize(("status", "requests"), [(500, 3), (404, 1), (403, 1), (206, 1)])
def test_retries_are_few_and_only_for_passing_faults(site, fetcher, status, requests):
    site.routes["/"] = Reply(status=status)
    with pytest.raises(FetchError, match=f"{site.url()}: the server answered {status}") as raised:
        fetcher.get(site.url())
    assert (raised.value.status, len(site.paths)) == (status, requests)


def test_a_long_retry_after_is_kept_without_waiting(site, fetcher, clock):
    site.routes["/"] = Reply(status=429, headers={"Retry-After": "3000"})
    for _ in range(2):
        with pytest.raises(FetchError, match="wants no request for 50 min"):
            fetcher.get(site.url(), robots=False)
    assert len(site.seen) == 1 and not clock.sleeps


def test_half_an_answer_is_never_returned(site, fetcher):
    def cut_short(handler):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\nhalf")

    damaged = Reply(gzip.compress(b"page")[:-4], headers={"Content-Encoding": "gzip"})
    site.routes["/"] = [cut_short, damaged, "whole"]
    assert fetcher.get(site.url()).content == b"whole"


def test_size_is_capped_whether_declared_or_not(site, fetcher):
    def undeclared(handler):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n" + bytes(1001))

    site.routes = {"/fits": bytes(1000), "/declared": bytes(1001), "/undeclared": undeclared}
    assert len(fetcher.get(site.url("/fits"), max_bytes=1000).content) == 1000
    for path in ("/declared", "/undeclared"):
        with pytest.raises(FetchError, match="larger than the limit of 1 kB"):
            fetcher.get(site.url(path), max_bytes=1000)


def test_a_compressed_answer_is_not_unpacked_beyond_the_cap(site, fetcher):
    site.routes["/"] = Reply(gzip.compress(bytes(30 * 10**6)), headers={"Content-Encoding": "gzip"})
    tracemalloc.start()
    try:
        with pytest.raises(FetchError, match="larger than"):
            fetcher.get(site.url(), max_bytes=10**5)
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("path", ["/", "/robots.txt"])
@pytest.mark.parametrize("start", [b"HTTP/1.1 200 OK\r\nSlow: ", b"HTTP/1.1 200 OK\r\n\r\n"])
def test_a_trickle_ends_at_the_total_time_out(site, make_fetcher, clock, path, start):
    def trickle(handler):
        handler.wfile.write(start)
        while not site.closing.wait(0.002):
            clock.now += 10
            handler.wfile.write(b"x")

    site.routes[path] = trickle
    with pytest.raises(FetchError, match="took more than 60 s"):
        make_fetcher(total_timeout=60, retries=0).get(site.url())


def test_waiting_for_a_turn_is_not_counted_as_slowness(site, make_fetcher):
    site.routes = {"/robots.txt": "User-agent: *\nCrawl-delay: 100", "/": "page"}
    assert make_fetcher(total_timeout=60).get(site.url()).content == b"page"


def test_a_silent_host_is_given_up(site, make_fetcher):
    site.routes["/"] = lambda handler: site.closing.wait() and None
    with pytest.raises(FetchError, match="stopped answering"):
        make_fetcher(total_timeout=0.2, retries=0).get(site.url(), robots=False)


def test_a_robots_txt_that_cannot_be_had_is_not_asked_for_at_each_address(
    closed_port, fetcher, clock, connections
):
    def tries_after(seconds):
        clock.now += seconds
        connections.clear()
        for photo in range(20):
            with pytest.raises(FetchError, match="cannot connect"):
                fetcher.get(f"http://127.0.0.1:{closed_port}/{photo}.jpg")
        return len(connections)

    assert [tries_after(seconds) for seconds in (0, 30, 61)] == [3, 0, 3]


@pytest.mark.parametrize("start", [b"", b"HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\nhalf"])
def test_a_reset_connection_is_named(site, fetcher, start):
    def reset(handler):
        handler.wfile.write(start)
        handler.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        os.close(handler.connection.detach())

    site.routes = {"/reset": reset, "/closed": lambda handler: None}
    with pytest.raises(FetchError, match="reset the connection"):
        fetcher.get(site.url("/reset"))
    with pytest.raises(FetchError, match="closed the connection without answering"):
        fetcher.get(site.url("/closed"))


def test_the_body_of_a_redirect_is_not_read(site, fetcher):
    def endless(handler):
        handler.wfile.write(b"HTTP/1.1 302 Found\r\nLocation: /new\r\n\r\nMoved")
        site.closing.wait()

    site.routes = {"/old": endless, "/new": "page"}
    assert fetcher.get(site.url("/old")).content == b"page"


NAMES = [b"Location", b"Set-Cookie", b"Content-Type", b"Content-Encoding", b"Retry-After", b"Date"]
VALUES = [
    *(
        b"",
        b"/",
        b"/caf\xe9",
        b"/caf\xc3\xa9",
        b"http://[",
        b"http://a.test:x",
        b"http:",
        b"a=\xff",
        b"a=\xc3\xa9",
    ),
    *(
        b"a=1; Max-Age=x",
        b"gzip",
        b"deflate, br",
        b"-1",
        b"nan",
        b"1e999",
        b"1 Jan 99999 00:00 GMT",
    ),
    *(b"text/html; charset=\xff", b"text/html; charset*=x''%ff", b"a; charset*0=a; charset*=b"),
]
RULES = [
    b"",
    b"\xff\0",
    b"Crawl-delay: inf",
    b"Request-rate: 0/0",
    b"Request-rate: 1/" + b"9" * 400,
    b"Allow: //[",
]


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from([200, 204, 302, 429, 999]),
    st.lists(st.tuples(st.sampled_from(NAMES), st.sampled_from(VALUES)), max_size=3),
    st.sampled_from(RULES),
)
@example(302, [(b"Set-Cookie", b"a=\xff")], b"")
@example(200, [(b"Content-Type", b"a; charset*0=a; charset*=b")], b"")
def test_odd_headers_and_rules(site, clock, status, headers, rule):
    def answer(handler):
        lines = [b"HTTP/1.1 %d X" % status, b"Connection: close", *map(b": ".join, headers)]
        usual = [] if any(name == b"Location" for name, _ in headers) else [b"Location: /end"]
        handler.wfile.write(b"\r\n".join([*lines, *usual, b"", b"page"]))

    site.routes = {"/robots.txt": b"User-agent: *\n" + rule, "/start": answer, "/end": "page"}
    with local_fetcher(clock, retries=0) as fetcher:
        try:
            assert fetcher.get(site.url("/start")).content == b"page"
        except FetchError as error:
            assert str(error).startswith(site.url("/start"))
