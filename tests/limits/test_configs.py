"""Each limit on a config, in a process that could not survive without it."""

import re
from pathlib import Path

import pytest

from tell.common import ConfigurationError
from tell.config import load_config
from tell.config.overrides import merge_overrides
from tests.limits.capped import huge_file, needs_caps, refusal


def multiplying(first, later):
    return "\n".join(
        [f"a0: &a0 {first}", *(f"a{n + 1}: &a{n + 1} {later.replace('@', f'*a{n}')}" for n in range(40))]
    )


def load(name, overrides=""):
    return refusal(f"from tell.config import load_config; load_config({name!r}, {overrides})")


CASES = {
    "nested yaml": ("c.yaml", "a: " + "[" * 400_000, r"c.yaml:1: .* 100 levels of nesting"),
    "nested by aliases": ("c.yaml", multiplying("[]", "[[[[@]]]]"), r"c.yaml:26: .* limit is 100\."),
    "looping alias": ("c.yaml", "b: 1\na: &a [*a]", r"c.yaml:2: .* stands inside the value that it names"),
    "multiplying lists": ("c.yaml", multiplying("[x]", "[@, @, @]"), r"c.yaml:13: .* limit is 1,000,000\."),
    "multiplying merges": ("c.yaml", multiplying("{x: 1}", "{<<: [@, @]}"), r"limit is 1,000,000\."),
    "nested json": ("c.json", "[" * 400_000, "100 levels of nesting"),
    "nested value": ("c.jsonnet", "local f(n) = if n > 0 then [f(n - 1)] else 1; {a: f(120)}", "100 levels"),
    "recursion": ("c.jsonnet", "local f(n) = 1 + f(n); {a: f(1)}", "recurses without end"),
    "endless value": ("c.jsonnet", "{a: {b: $.a}}", "recurses without end"),
    "import of itself": ("c.jsonnet", "import 'c.jsonnet'", "in a circle"),
    "growing text": ("c.jsonnet", "{a: std.repeat('x', 2000000000)}", "500,000,000 bytes of memory"),
    "long value": ("c.jsonnet", "{a: std.range(1, 500000)}", "its value is over the limit of 1,000,000"),
}


@needs_caps
@pytest.mark.parametrize("case", CASES)
def test_a_config_past_a_limit_is_refused(case):
    name, text, message = CASES[case]
    Path(name).write_text(text)
    assert name in (said := load(name)) and re.search(message, said), said


@needs_caps
def test_a_huge_file_is_not_read():
    assert "c.yaml has 3,000,000,000 bytes, and the limit is 1,000,000." in load(huge_file("c.yaml"))
    assert "/dev/zero is over the limit of 1,000,000 bytes" in load("/dev/zero")


@needs_caps
@pytest.mark.slow
def test_jsonnet_that_would_take_for_ever_is_stopped():
    Path("c.jsonnet").write_text("local f(n) = if n > 0 then f(n - 1) + f(n - 1) else 1; {a: f(60)}")
    assert "c.jsonnet: evaluating it is over the limit of 5 CPU seconds" in load("c.jsonnet")


@needs_caps
@pytest.mark.parametrize(
    ("overrides", "message"), [("'{a:' * 200_000", "100 levels"), ("'{' * 2_000_000", "limit is 1,000,000")]
)
def test_overrides_have_the_same_limits(overrides, message):
    Path("c.yaml").write_text("a: 1")
    assert (said := load("c.yaml", overrides)).startswith("--overrides") and message in said


def test_a_dotted_key_counts_as_nesting():
    with pytest.raises(ConfigurationError, match="100 levels"):
        merge_overrides({}, {"." * 5000: 1})


def test_a_chain_may_have_a_hundred_further_files():
    Path("0.yaml").write_text("a: " + "[" * 99 + "]" * 99)
    for number in range(1, 102):
        Path(f"{number}.yaml").write_text(f"extends: {number - 1}.yaml\nb: {number}")
    assert load_config("100.yaml")["b"] == 100
    with pytest.raises(ConfigurationError, match="100 files that it extends or imports"):
        load_config("101.yaml")


def test_files_that_import_each_other_are_a_circle():
    Path("sub").mkdir()
    Path("a.jsonnet").write_text("(import 'sub/b.jsonnet') + {a: 1}")
    Path("sub/b.jsonnet").write_text("(import '../a.jsonnet') + {b: 1}")
    with pytest.raises(ConfigurationError, match="in a circle"):
        load_config("a.jsonnet")


@needs_caps
def test_a_file_that_many_import_is_read_once():
    Path("0.jsonnet").write_text("{a: 1}")
    for number in range(1, 13):
        before = f"'{number - 1}.jsonnet'"
        Path(f"{number}.jsonnet").write_text(f"{{extends: {before}, b: (import {before}).a}}")
    assert load("12.jsonnet") == ""


def test_aliases_and_imports_in_overrides_work_below_the_limits():
    Path("c.yaml").write_text("a: &a {x: 1, day: 2019-06-01}\nb: {<<: *a, x: 2}")
    assert load_config("c.yaml", "{c: (import 'c.yaml').b.x}") == {
        "a": {"x": 1, "day": "2019-06-01"},
        "b": {"x": 2, "day": "2019-06-01"},
        "c": 2,
    }
