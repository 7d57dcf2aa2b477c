"""Whatever a server says, the result is a page or a FetchError."""

from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from tell.ingest.web.fetcher import FetchError
from tests.web import local_fetcher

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
