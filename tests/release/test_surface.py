"""What users depend on, against the snapshots of it."""

import re
import shutil

import pytest

from tests.release import __main__ as renewal
from tests.release import changes as snapshots
from tests.release import parts_page
from tests.release.changes import changes, read_snapshot
from tests.release.python_names import exported, internal_imports, listed, python_names
from tests.release.surfaces import SURFACES, environment, subparsers
from tests.support import ROOT


@pytest.fixture(scope="module", params=SURFACES)
def found(request):
    return list(changes(read_snapshot(request.param), SURFACES[request.param](), request.param))


def test_nothing_public_is_removed_or_changed(found):
    breaks = [change.text for change in found if change.is_break]
    assert not breaks, "This breaks the promise in docs/api.md. Keep the old form working beside the new."


def test_the_snapshot_has_every_addition(found):
    additions = [change.text for change in found if not change.is_break]
    assert not additions, "This breaks nothing. If it should be public for good, run `make renew`."


OLD = {"train": {"argument 1": ["required"], "--format": ["takes md", "takes csv", "default md"]}}


@pytest.mark.parametrize(
    ("train", "verdicts"),
    [
        ({}, []),
        ({"--seed": ["takes a value"]}, [False]),
        ({"--format": ["takes md", "takes csv", "takes latex", "default md"]}, [False]),
        ({"argument 1": []}, [False]),
        ({"part": {"key": ["required"]}}, [False]),
        ({"--seed": ["required"]}, [True]),
        ({"--format": ["takes md", "default md"]}, [True]),
        ({"--format": ["takes md", "takes csv", "default csv"]}, [True, False]),
        ({"--format": ["takes md", "takes csv", "default md", "required"]}, [True]),
        ({"--format": {}}, [True]),
        ({"--format": None}, [True]),
    ],
)
def test_a_break_is_told_from_an_addition(train, verdicts):
    new = {"train": {key: value for key, value in (OLD["train"] | train).items() if value is not None}}
    assert [change.is_break for change in changes(OLD, new, "commands")] == verdicts


def test_renewing_records_an_addition_and_refuses_a_break(tmp_path, monkeypatch, capsys):
    folder = shutil.copytree(snapshots.SNAPSHOTS, tmp_path / "snapshots")
    monkeypatch.setattr(snapshots, "SNAPSHOTS", folder)
    monkeypatch.setattr(parts_page, "PAGE", tmp_path / "parts.md")
    variables = read_snapshot("environment")["variables"]

    def renew(names, *flags):
        monkeypatch.setattr(renewal, "SURFACES", {"environment": lambda: {"variables": names}})
        return renewal.main(list(flags)), read_snapshot("environment")["variables"]

    assert renew([*variables, "TELL_NEW"]) == (0, [*variables, "TELL_NEW"])
    assert renew(variables) == (1, [*variables, "TELL_NEW"])
    assert "break: environment > variables lost 'TELL_NEW'" in capsys.readouterr().out
    assert renew(variables, "--allow-breaks") == (0, variables)


def test_the_manual_lists_just_what_the_packages_export():
    assert set(listed()) == exported()
    for name, entry in python_names().items():
        assert set(listed()[name].members) <= {member.removesuffix("()") for member in entry}, name


def test_the_example_plugin_imports_only_public_names():
    assert internal_imports("import tell.resolver\nfrom tell.data import Article, corpus") == [
        "tell.data.corpus",
        "tell.resolver",
    ]
    for file in (ROOT / "examples").rglob("*.py"):
        assert not internal_imports(file.read_text("utf-8")), file


def test_the_manual_has_every_command_and_variable():
    page = (ROOT / "docs/commands.md").read_text("utf-8")
    in_tables = set(re.findall(r"`(\w+)`", "".join(re.findall(r"(?m)^\|[^|]*", page))))
    assert {*subparsers(), *environment()["variables"]} <= in_tables
