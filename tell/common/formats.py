"""The version that each stored format carries."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tell import __version__
from tell.common.errors import TellError

VERSIONS = {"corpus": 1, "store": 1, "run": 1, "archive": 1, "nyt-month": 1}

NAME_COUNTERS = "name_counters.json"
"""Beside a corpus: the names in its training split. Written by conversion, and read by scoring."""


def stamp(kind: str) -> dict[str, Any]:
    return {"format": f"tell-{kind}", "version": VERSIONS[kind]}


def check_stamp(kind: str, found: Mapping[str, Any], where: Path) -> None:
    if found.get("format") != f"tell-{kind}" or not isinstance(found.get("version"), int):
        raise TellError(f"{where}: this is not a tell {kind}. Check the path.")
    if found["version"] > VERSIONS[kind]:
        raise TellError(
            f"{where}: this {kind} has format version {found['version']}, and tell {__version__} "
            f"reads up to version {VERSIONS[kind]}. Upgrade tell."
        )
