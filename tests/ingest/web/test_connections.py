"""The address guard: as pure functions, then on connections to the test's own server."""

import shutil
import subprocess
import threading
from ipaddress import IPv4Address, IPv6Address, ip_address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tell.common.errors import TellError
from tell.ingest.web.connections import (
    AddressGuard,
    FetchError,
    RefusedAddressError,
    host_of,
    is_public,
    numeric_address,
    parse_url,
)
from tests.web import Site, redirect

NOT_PUBLIC = """
    0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.1 127.0.0.1 127.255.255.254 168.63.129.16 169.254.0.1 172.16.0.1
    172.31.255.255 192.0.0.192 192.0.2.1 192.88.99.1 192.168.1.1 198.18.0.1 203.0.113.1 224.0.0.1 240.0.0.1
    255.255.255.255 :: ::1 ::127.0.0.1 ::ffff:10.0.0.1 ::ffff:0:10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 100::1
    2001::1 2001:db8::1 2002:7f00:1:: 3fff::1 fc00::1 fd00::1 fe80::1 fe80::1%eth0 fec0::1 ff02::1 ff0e::1
"""
PUBLIC = "1.2.3.4 100.128.0.1 172.32.0.1 2a00::1 2600::1 ::ffff:1.2.3.4 64:ff9b::1.2.3.4"


def guard(answers, allow=()):
    return AddressGuard(allow, lambda host: answers)


@pytest.mark.parametrize("text", (NOT_PUBLIC + PUBLIC).split())
def test_classification(text):
    assert is_public(ip_address(text)) == (text in PUBLIC.split())


@given(st.ip_addresses(v=4))
def test_every_spelling_is_the_same_address(address):
    a, b, c, d = address.packed
    number = int(address)
    spellings = [str(number), hex(number), f"0{a:o}.0x{b:x}.{c}.{d}", f"{a}.{number & 0xFFFFFF}"]
    assert {numeric_address(each) for each in (*spellings, f"{address}.", f"::ffff:{address}")} == {address}
    assert is_public(IPv6Address(f"64:ff9b::{address}")) == is_public(address)


@pytest.mark.parametrize("host", ["0", "0x7f.1", "2130706433", "127.1", "[::1]", "[::ffff:7f00:1]", "[::]"])
def test_numeric_hosts_are_judged_as_they_are_whatever_a_resolver_says(host):
    with pytest.raises(RefusedAddressError):
        guard(["1.2.3.4"]).addresses(host_of(parse_url(f"http://{host}/")), 5)


def test_only_the_public_addresses_of_a_name_are_given_out():
    assert guard(["10.0.0.1", "1.2.3.4", "::1"]).addresses("news.test", 5) == [IPv4Address("1.2.3.4")]


@pytest.mark.parametrize(
    ("entry", "host", "allowed"),
    [
        ("Desk.Test", "desk.test.", True),
        ("desk.test", "my-desk.test", False),
        ("desk.test", "a.desk.test", False),
        ("*.desk.test", "a.desk.test", True),
        ("*.desk.test", "adesk.test", False),
        ("büro.test", "xn--bro-hoa.test", True),
        ("10.1.0.0/16", "desk.test", True),
        ("10.1.2.3", "::ffff:10.1.2.3", True),
        ("10.2.0.0/16", "desk.test", False),
        ("[fd00::1]", "fd00::1", True),
    ],
)
def test_the_operator_allows_names_and_networks(entry, host, allowed):
    checker = guard(["10.1.2.3"], [entry])
    if allowed:
        assert len(checker.addresses(host, 5)) == 1
    else:
        with pytest.raises(RefusedAddressError):
            checker.addresses(host, 5)


@pytest.mark.parametrize("entry", ["", "*", "http://desk.test", "desk.test:80", "10.0.0.0/33", "1.2.3.400"])
def test_a_bad_allowance_is_named(entry):
    with pytest.raises(TellError, match="Cannot allow"):
        guard([], [entry])


def test_trust_stays_with_the_address_that_a_host_first_had():
    answers = ["10.0.0.1"]
    checker = guard(answers)
    checker.trust("desk.test")
    assert checker.addresses("desk.test", 5) == checker.addresses("alias.test", 5) == [ip_address("10.0.0.1")]
    answers[0] = "10.0.0.2"
    checker.trust("desk.test")
    with pytest.raises(RefusedAddressError):
        checker.addresses("desk.test", 5)


@given(
    st.sampled_from(["", "http://", "https://", "http://[", "http://xn--"]),
    st.text("a1.:/@[]%#?\\ é\n\ud800-"),
)
def test_any_text_is_a_plain_web_address_or_a_fetch_error(start, rest):
    try:
        url = parse_url(start + rest)
    except FetchError:
        return
    assert url.scheme in ("http", "https") and host_of(url) and not url.userinfo and not url.fragment
    assert parse_url(str(url)) == url


@pytest.mark.parametrize("host", ["127.0.0.1", "inside.test", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"])
def test_a_private_address_is_refused_before_any_connection(site, make_fetcher, connections, host):
    site.routes["/"] = "private"
    with pytest.raises(RefusedAddressError, match="not a public address"):
        make_fetcher(allow=[]).get(site.url(host=host))
    assert not connections
    assert make_fetcher(allow=["127.0.0.1"]).get(site.url(host=host)).content == b"private"


@pytest.mark.parametrize("path", ["/", "/robots.txt"])
def test_redirects_are_guarded_too(site, other_site, make_fetcher, path):
    site.routes[path] = redirect(other_site.url(host="inside.test"))
    with pytest.raises(RefusedAddressError, match=r"inside\.test is not"):
        make_fetcher(allow=["news.test"]).get(site.url(host="news.test"))
    assert other_site.connections == 0


def test_the_checked_address_is_the_one_connected_to(site, make_fetcher, connections):
    lookups = []
    site.routes["/"] = "page"
    fetcher = make_fetcher(resolver=lambda host: lookups.append(host) or ["127.0.0.1"])
    fetcher.get(site.url(host="news.test"), robots=False)
    assert lookups == ["news.test"]
    assert connections == [site.server_address]
    assert site.seen[0].headers["Host"] == f"news.test:{site.server_port}"


def test_a_lookup_that_hangs_times_out(site, make_fetcher):
    done = threading.Event()
    with pytest.raises(FetchError, match="was not found"):
        make_fetcher(resolver=lambda host: done.wait(), total_timeout=0.01).get(site.url(host="news.test"))
    done.set()


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_tls_is_checked_against_the_name(tmp_path, make_fetcher, monkeypatch):
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=news.test"
    )
    command += " -addext subjectAltName=DNS:news.test -keyout key.pem -out public.pem"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    both = tmp_path / "both.pem"
    both.write_text((tmp_path / "key.pem").read_text() + (tmp_path / "public.pem").read_text())
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "public.pem"))
    fetcher = make_fetcher(allow=["127.0.0.1"])
    with Site(certificate=both) as site:
        site.routes["/"] = "sealed"
        assert fetcher.get(site.url(host="news.test")).content == b"sealed"
        with pytest.raises(FetchError, match=r"certificate of other\.test is not trusted"):
            fetcher.get(site.url(host="other.test"))


@pytest.fixture
def proxy(other_site, monkeypatch):
    other_site.routes["/"] = "by proxy"
    monkeypatch.setenv("http_proxy", other_site.url())
    return other_site


def test_proxies_are_used_only_if_asked_for(site, proxy, make_fetcher, monkeypatch):
    site.routes["/"], url = "direct", site.url(host="news.test")
    assert make_fetcher(allow=["news.test"]).get(url).content == b"direct"
    assert proxy.connections == 0
    assert make_fetcher(proxies=True).get(url).content == b"by proxy"
    monkeypatch.setenv("no_proxy", "news.test")
    assert make_fetcher(proxies=True).get(url).content == b"direct"


def test_a_proxy_that_is_asked_for_is_not_sent_to_private_hosts(site, proxy, make_fetcher):
    fetcher = make_fetcher(allow=[], proxies=True)
    for host in ("127.0.0.1", "inside.test", "intranet", "printer.local"):
        with pytest.raises(RefusedAddressError):
            fetcher.get(site.url(host=host))
    assert proxy.connections == 0
    assert fetcher.get(site.url(host="only-the-proxy-knows.example")).content == b"by proxy"


def test_a_bad_proxy_is_named_without_its_password(site, make_fetcher, monkeypatch):
    monkeypatch.setenv("http_proxy", "gopher://me:sesame@proxy.test")
    with pytest.raises(TellError, match="HTTP_PROXY") as raised:
        make_fetcher(proxies=True).get(site.url())
    assert "sesame" not in str(raised.value)


def test_refusals_do_not_wait_for_a_turn(site, make_fetcher, clock):
    fetcher = make_fetcher(allow=[])
    for _ in range(3):
        with pytest.raises(RefusedAddressError):
            fetcher.get(site.url())
    assert not clock.sleeps
