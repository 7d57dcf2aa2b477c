"""What is declared and built. `make dist-check` tries the real installs."""

import ast
import shutil
import subprocess
import sys
import tarfile
import tomllib
import zipfile
from importlib import metadata
from pathlib import Path

import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tell import __version__
from tell.common.imports import EXTRAS
from tests.support import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
OPTIONAL = PROJECT["optional-dependencies"]
_TRACKERS = ("mlflow",)  # imported only once the user's own has been found


def names(requirements):
    return {canonicalize_name(Requirement(each).name) for each in requirements}


def imported_libraries():
    for file in ROOT.glob("tell/**/*.py"):
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                yield from (each.name.partition(".")[0] for each in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


def test_the_extras_are_those_that_errors_name():
    assert {name: list(extra.requirements) for name, extra in EXTRAS.items()} == {
        name: listed for name, listed in OPTIONAL.items() if name not in ("all", "dev")
    }
    assert OPTIONAL["all"] == sorted(each for extra in EXTRAS.values() for each in extra.requirements)


def test_every_import_is_declared():
    providers = metadata.packages_distributions()
    optional = {module: extra.requirements for extra in EXTRAS.values() for module in extra.modules}
    undeclared = [
        module
        for module in set(imported_libraries()) - {"tell", *_TRACKERS, *sys.stdlib_module_names}
        if not names(providers[module]) & names(optional.get(module, PROJECT["dependencies"]))
    ]
    assert not undeclared


def test_the_tested_versions_are_in_the_declared_ranges():
    declared = map(Requirement, [*PROJECT["dependencies"], *OPTIONAL["all"], *OPTIONAL["dev"]])
    assert not [each for each in declared if metadata.version(each.name) not in each.specifier]


def test_the_citation_is_of_this_version():
    assert yaml.safe_load((ROOT / "CITATION.cff").read_text("utf-8"))["version"] == __version__


def test_the_sdist_makes_a_wheel_with_every_file_and_no_run():
    junk = shutil.ignore_patterns("__pycache__", "serialization", ".*")
    for folder in ("tell", "expt"):
        shutil.copytree(ROOT / folder, Path("source", folder), ignore=junk)
    files = {file.relative_to("source").as_posix() for file in Path("source").rglob("*") if file.is_file()}
    for name in ("pyproject.toml", "setup.py", "MANIFEST.in", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, "source")
    (run := Path("source/expt/sample/serialization")).mkdir()
    for name in ("config.json", "out.log", "model.tar.gz"):
        (run / name).touch()

    command = [sys.executable, "-m", "build", "--no-isolation", "--outdir", "dist", "source"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    with zipfile.ZipFile(next(Path("dist").glob("*.whl"))) as wheel:
        held = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert held == {name if name.startswith("tell/") else f"tell/{name}" for name in files}
    with tarfile.open(next(Path("dist").glob("*.tar.gz"))) as sdist:
        assert not [name for name in sdist.getnames() if "serialization" in name]
