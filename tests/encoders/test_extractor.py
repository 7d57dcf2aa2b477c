"""An edited plugin gets a new key in the store, and an unedited one keeps its own."""

import importlib
import sys
from copy import deepcopy
from functools import partial
from pathlib import Path
from threading import Lock

import pytest
from PIL import Image

from tell.encoders import Extractor

FILES = {
    "mine/__init__.py": "",
    "mine/colours.py": """
from tell.encoders import Extractor, FrozenNetwork
from .settings import SCALE

def shade(value):
    import sibling
    return value * SCALE + sibling.OFFSET + 10

class Base(Extractor):
    def extract(self, examples):
        return [shade(20)]

class Colours(Base):
    pass
""",
    "mine/settings.py": "SCALE = 30",
    "mine/unrelated.py": "OTHER = 50",
    "sibling.py": "OFFSET = 40",
}


@pytest.fixture
def fingerprint(tmp_path, monkeypatch):
    """Of the plugin as a new process would import it, with one text replaced."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def after(old="", new="", folder="here"):
        for name, text in FILES.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_text(text.replace(old, new))
        monkeypatch.syspath_prepend(tmp_path / folder)
        try:
            return importlib.import_module("mine.colours").Colours().fingerprint()
        finally:
            for name in [each for each in sys.modules if each.partition(".")[0] == "mine"]:
                del sys.modules[name]

    return after


@pytest.mark.parametrize("number", ["10", "20", "30", "40"])
def test_an_edit_to_any_code_that_it_uses_changes_the_key(fingerprint, number):
    assert fingerprint() != fingerprint(number, "7")


def test_comments_other_files_and_its_place_do_not(fingerprint):
    same = [fingerprint("50", "7"), fingerprint("+ 10", "+10  # lighter"), fingerprint(folder="moved")]
    assert set(same) == {fingerprint()}


def test_an_installed_plugin_counts_by_its_own_package(fingerprint):
    installed = partial(fingerprint, folder="site-packages")
    assert installed() == installed("40", "7") != installed("30", "7")


def test_a_notebooks_cell_counts_too():
    cell = """
SCALE = 30
def shade(value): return [each * SCALE + 10 for each in value]
class Colours(Extractor):
    def extract(self, examples): return shade([20])
"""

    def run(text):
        exec(text, names := {"Extractor": Extractor, "__name__": "notebook"})
        return names["Colours"]().fingerprint()

    assert run(cell) == run(cell)
    assert len({run(cell), *(run(cell.replace(number, "7")) for number in ("10", "20", "30"))}) == 4


class Holding(Extractor):
    def __init__(self, setting):
        self.setting = setting


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (lambda x: x + 1, lambda x: x + 2),
        (partial(Image.new, size=1), partial(Image.new, size=2)),
        (Image.Palette, Image.Dither),
    ],
    ids=["function", "partial", "class"],
)
def test_a_setting_that_is_code_counts(one, other):
    assert Holding(one).fingerprint() == Holding(one).fingerprint() != Holding(other).fingerprint()


def test_an_argument_counts_even_if_it_is_kept_privately():
    class Private(Extractor):
        def __init__(self, cells, lock=None):
            self._cells, self._lock = cells, lock

    assert Private([2], Lock()).fingerprint() == Private([2], Lock()).fingerprint()
    assert len({each.fingerprint() for each in (Private([2]), Private([3]), deepcopy(Private([2])))}) == 2


def test_a_setting_that_is_a_file_counts_by_its_content():
    keys = []
    for text in ("red", "red", "tan"):
        Path("words.txt").write_text(text)
        keys.append(Holding(Path("words.txt")).fingerprint())
    assert keys[0] == keys[1] != keys[2]
