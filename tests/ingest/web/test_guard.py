"""The guard on real connections. Every name resolves to the test's own server."""

import shutil
import subprocess
import threading

import pytest

from tell.common.errors import TellError
from tell.ingest.web.fetcher import FetchError, RefusedAddressError
from tests.web import Site, redirect


@pytest.mark.parametrize("host", ["127.0.0.1", "inside.test", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"])
def test_a_private_address_is_refused_before_any_connection(site, make_fetcher, connections, host):
    site.routes["/"] = "private"
    with pytest.raises(RefusedAddressError, match="not a public address"):
        make_fetcher(public_only=True).get(site.url(host=host))
    assert not connections
    assert make_fetcher(public_only=True, allow=["127.0.0.1"]).get(site.url(host=host)).content == b"private"


@pytest.mark.parametrize("path", ["/", "/robots.txt"])
def test_redirects_are_guarded_too(site, other_site, make_fetcher, path):
    site.routes[path] = redirect(other_site.url(host="inside.test"))
    with pytest.raises(RefusedAddressError, match=r"inside\.test is not"):
        make_fetcher(public_only=True, allow=["news.test"]).get(site.url(host="news.test"))
    assert other_site.connections == 0


def test_the_checked_address_is_the_one_connected_to(site, make_fetcher, connections):
    lookups = []
    site.routes["/"] = "page"
    fetcher = make_fetcher(
        public_only=True,
        allow=["127.0.0.1"],
        robots=False,
        resolver=lambda host: lookups.append(host) or ["127.0.0.1"],
    )
    fetcher.get(site.url(host="news.test"))
    assert lookups == ["news.test"]
    assert connections == [site.server_address]
    assert site.seen[0].headers["Host"] == f"news.test:{site.server_port}"


def test_a_lookup_that_hangs_times_out(site, make_fetcher):
    done = threading.Event()
    with pytest.raises(FetchError, match="was not found"):
        make_fetcher(resolver=lambda host: done.wait(), connect_timeout=0.01).get(site.url(host="news.test"))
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
    fetcher = make_fetcher(public_only=True, allow=["127.0.0.1"])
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


def test_proxies_are_used_only_without_the_guard(site, proxy, make_fetcher, monkeypatch):
    site.routes["/"], url = "direct", site.url(host="news.test")
    assert make_fetcher(public_only=True, allow=["news.test"], proxies=None).get(url).content == b"direct"
    assert proxy.connections == 0
    assert make_fetcher(proxies=None).get(url).content == b"by proxy"
    monkeypatch.setenv("no_proxy", "news.test")
    assert make_fetcher(proxies=None).get(url).content == b"direct"


def test_a_proxy_that_is_asked_for_is_not_sent_to_private_hosts(site, proxy, make_fetcher):
    fetcher = make_fetcher(public_only=True, proxies=True)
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
    fetcher = make_fetcher(public_only=True)
    for _ in range(3):
        with pytest.raises(RefusedAddressError):
            fetcher.get(site.url())
    assert not clock.sleeps
