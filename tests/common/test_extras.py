"""Each test starts a Python that cannot find the extras' modules, as after a plain install."""

import json
import shlex
import subprocess
import sys

import pytest

from tell.common import imports as extras
from tell.common.imports import EXTRAS, install_command
from tests.support import ROOT

_PLAIN = """
import sys
from importlib.machinery import PathFinder

class Plain(PathFinder):
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        return None if name in {hidden} else super().find_spec(name, path, target)

sys.meta_path[sys.meta_path.index(PathFinder)] = Plain
"""
# huggingface_hub brings anyio to any install.
_MODULES = {module for extra in EXTRAS.values() for module in extra.modules} - {"anyio"}


def run_plain(code, hidden=_MODULES):
    script = _PLAIN.format(hidden=hidden) + code
    return subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)


def test_the_core_imports_and_builds_the_papers_model_without_any_extra():
    done = run_plain("""
import importlib, json, pkgutil, tell
needy = []
for module in pkgutil.walk_packages(tell.__path__, "tell."):
    try:
        module.name.endswith("__main__") or importlib.import_module(module.name)
    except ModuleNotFoundError:
        needy.append(module.name)
print(json.dumps(needy))
sys.exit(tell.commands.main(["train", "expt/nytimes/9_transformer_objects", "--dry-run"]))
""")
    assert done.returncode == 0, done.stderr
    needy = set(json.loads(done.stdout.splitlines()[0]))
    assert "tell.serving.app" in needy
    others = {each for each in needy if not each.startswith("tell.serving.")}
    assert others == {"tell.data.dumps.mongo_server", "tell.reporting.plots"}


def test_a_command_gives_the_exact_command_and_no_traceback():
    done = run_plain("from tell.commands import main; sys.exit(main(['serve', '--port', '0']))")
    message, command = done.stderr.splitlines()
    assert done.returncode == 1 and message.startswith("error: The web page needs tell's extra [serve]")
    assert shlex.split(command) == [sys.executable, "-m", "pip", "install", *EXTRAS["serve"].requirements]


def test_a_missing_core_library_points_to_the_doctor():
    done = run_plain("from tell.commands import main; sys.exit(main(['train', 'sample']))", {"torch"})
    assert done.returncode == 1 and "tell doctor" in done.stderr and "Traceback" not in done.stderr


def test_require(monkeypatch):
    extras.require("plots")
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(extras.MissingExtraError, match=r"extra \[plots\]"):
        extras.require("plots")


def test_an_environment_without_pip_is_told_of_uv(monkeypatch):
    monkeypatch.setattr(sys, "path", [])
    monkeypatch.setattr(extras.shutil, "which", {"uv": "/bin/uv"}.get)
    assert shlex.split(install_command(["a>=1"])) == [
        "uv",
        "pip",
        "install",
        "--python",
        sys.executable,
        "a>=1",
    ]
