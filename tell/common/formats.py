"""The stamp that each stored format carries, which is its kind and version, and some shared files' names."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tell import __version__
from tell.common.errors import TellError
from tell.common.files import read_json_object

VERSIONS = {"corpus": 1, "store": 1, "run": 1, "archive": 1}

META = "meta.json"
"""Where a run or an archive has its stamp."""

NAME_COUNTERS = "name_counters.json"
"""Beside a corpus: the names in its training split. Written by conversion, and read by scoring."""


def stamp(kind: str) -> dict[str, Any]:
    return {"format": f"tell-{kind}", "version": VERSIONS[kind]}


def check_stamp(kind: str, found: Mapping[str, Any], where: Path) -> None:
    if found.get("format") != f"tell-{kind}" or type(found.get("version")) is not int:
        raise TellError(f"{where}: this is not a tell {kind}. Check the path.")
    if found["version"] > VERSIONS[kind]:
        raise TellError(
            f"{where}: this {kind} has format version {found['version']}, and tell {__version__} "
            f"reads up to version {VERSIONS[kind]}. Upgrade tell."
        )


def is_stamped(kind: str, manifest: Path) -> bool:
    """Whether the file is there and says that it is of this kind. Raises if its version is newer."""
    try:
        found = read_json_object(manifest) if os.path.isfile(manifest) else {}
    except TellError:
        return False
    if found.get("format") != f"tell-{kind}":
        return False
    check_stamp(kind, found, manifest)
    return True
