"""Checks the installed libraries against what tell declares, without importing them."""

import platform
import sys
from collections.abc import Iterable, Iterator
from importlib import metadata
from pathlib import Path

import tell
from tell.common.imports import EXTRAS, install_command
from tell.diagnosis.findings import Finding


def dependencies() -> Iterator[Finding]:
    yield Finding("packages", "tell", "ok", f"{tell.__version__}, in {Path(tell.__file__).parent}")
    yield Finding("packages", "Python", "ok", f"{platform.python_version()}, at {sys.executable}")
    try:
        declared = [each for each in metadata.requires("tell") or () if "extra ==" not in each]
    except metadata.PackageNotFoundError:
        mend = f"In the checkout, run: {install_command(['--editable', '.'])}"
        yield Finding("packages", "dependencies", "missing", "Unknown, since tell is not installed", mend)
        return
    if unmet := _unmet(declared):
        found = _in_words(unmet)
        yield Finding("packages", "dependencies", "problem", found, f"Run: {install_command(unmet)}")
    else:
        yield Finding("packages", "dependencies", "ok", f"All {len(declared)} are in range")


def extras() -> Iterator[Finding]:
    for name, extra in EXTRAS.items():
        if unmet := _unmet(extra.requirements):
            found = f"{extra.purpose}: {_in_words(unmet)}"
            yield Finding("extras", name, "missing", found, f"Run: {install_command(extra.requirements)}")
        else:
            yield Finding("extras", name, "ok", extra.purpose)


def reinstall_torch() -> str:
    return f"Run: {install_command(['--force-reinstall', 'torch', 'torchvision'])}"


def _in_words(unmet: dict[str, str]) -> str:
    return "; ".join(dict.fromkeys(unmet.values()))


def _unmet(requirements: Iterable[str]) -> dict[str, str]:
    """Each requirement that is not met, and what is there instead."""
    try:
        from packaging.requirements import Requirement
    except ImportError:
        return dict.fromkeys(requirements, "packaging, which compares versions, is not installed")

    unmet = {}
    for text in requirements:
        needed = Requirement(text)
        try:
            version = metadata.version(needed.name)
        except metadata.PackageNotFoundError:
            unmet[text] = f"{needed.name} is not installed"
            continue
        if not needed.specifier.contains(version, prereleases=True):
            unmet[text] = f"{needed.name} is {version}, and not {needed.specifier}"
    return unmet
