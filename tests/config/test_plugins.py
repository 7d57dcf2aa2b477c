from pathlib import Path

import pytest

from tell.common import ConfigurationError
from tell.config import import_plugins
from tell.data import Window

PART = """
from tell.data import Window
Window.register(__name__.partition(".")[0])(type("Mine", (Window,), {}))
"""


@pytest.mark.parametrize("route", ["flag", "local", "home", "entry_point"])
def test_a_plugin_and_its_submodules_are_imported(route, tmp_path, monkeypatch):
    name = f"plugin_by_{route}"
    Path(name).mkdir()
    Path(name, "__init__.py").touch()
    Path(name, "windows.py").write_text(PART)
    monkeypatch.setattr(Path, "home", lambda: tmp_path)
    if route == "local":
        Path(".allennlp_plugins").write_text(f"\ufeff# mine\r\n{name}\r\n\r\n")
    elif route == "home":
        Path(".allennlp").mkdir()
        Path(".allennlp/plugins").write_text(name)
    elif route == "entry_point":
        Path("mine-1.dist-info").mkdir()
        Path("mine-1.dist-info/METADATA").write_text("Name: mine\nVersion: 1\n")
        Path("mine-1.dist-info/entry_points.txt").write_text(f"[tell.plugins]\nmine = {name}\n")
        monkeypatch.syspath_prepend(tmp_path)
    import_plugins([name] if route == "flag" else [])
    assert name in Window.list_available()


def test_a_missing_plugin_is_named_with_its_line():
    Path(".allennlp_plugins").write_text("\nnot_there\n")
    with pytest.raises(
        ConfigurationError, match=r"\.allennlp_plugins:2: cannot import the plugin 'not_there'"
    ):
        import_plugins()
