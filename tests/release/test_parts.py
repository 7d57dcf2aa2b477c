"""docs/parts.md, against the code that it describes."""

import json

import pytest

from tell.common import ConfigurationError
from tell.config import resolve
from tell.config.registry import _registry
from tests.release import parts_page
from tests.release.schema import keys_of, kinds, parts_of


def test_the_page_is_current():
    assert parts_page.PAGE.read_text("utf-8") == parts_page.render(), "Run `make renew`."


def test_every_part_and_key_is_described():
    assert not parts_page.undescribed(), "Give each a summary, or an entry under Args, in its docstring."


def test_no_kind_of_part_is_left_out():
    shown = kinds()
    ours = {kind for kind in _registry if kind.__module__.startswith("tell.") and parts_of(kind)}
    # Sources have a table of their own.
    assert {kind.__name__ for kind in ours.difference(shown)} <= {"Source"}


def test_the_defaults_are_those_that_a_config_gets():
    checked = 0
    for kind in kinds():
        for name, part in parts_of(kind).items():
            section = {"type": name} if name else {}
            if any(key.is_required for key in keys_of(part)):
                with pytest.raises(ConfigurationError):
                    resolve(kind, section)
                continue
            defaults = {key.name: json.loads(key.default) for key in keys_of(part) if key.default}
            assert resolve(kind, section) == resolve(kind, section | defaults), part
            checked += len(defaults)
    assert checked > 50
