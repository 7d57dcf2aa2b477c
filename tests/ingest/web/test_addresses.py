"""Pure functions: nothing here opens a socket."""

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

NOT_PUBLIC = """
    0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.1 127.0.0.1 127.255.255.254 168.63.129.16 169.254.0.1 172.16.0.1
    172.31.255.255 192.0.0.192 192.0.2.1 192.88.99.1 192.168.1.1 198.18.0.1 203.0.113.1 224.0.0.1 240.0.0.1
    255.255.255.255 :: ::1 ::127.0.0.1 ::ffff:10.0.0.1 ::ffff:0:10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 100::1
    2001::1 2001:db8::1 2002:7f00:1:: 3fff::1 fc00::1 fd00::1 fe80::1 fe80::1%eth0 fec0::1 ff02::1 ff0e::1
"""
PUBLIC = "1.2.3.4 100.128.0.1 172.32.0.1 2a00::1 2600::1 ::ffff:1.2.3.4 64:ff9b::1.2.3.4"


def guard(answers, allow=()):
    return AddressGuard(True, allow, lambda host: answers)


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
