"""Keeps a surface in a snapshot, and tells a break of it from an addition."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import yaml

SNAPSHOTS = Path(__file__).with_name("snapshots")
_HEADER = "# What the last release promised, and all that was added since. Written by `make renew`.\n"


class Change(NamedTuple):
    is_break: bool
    text: str


def changes(old: Any, new: Any, place: str) -> Iterator[Change]:
    """To lose an entry or a trait is a break, and so is a new demand on something that existed."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            inner = f"{place} > {key}"
            if key not in new:
                yield Change(True, f"{inner} is gone")
            elif key not in old:
                is_required = isinstance(new[key], list) and "required" in new[key]
                yield Change(is_required, f"{inner} is new{', and required' * is_required}")
            else:
                yield from changes(old[key], new[key], inner)
    elif isinstance(old, list) and isinstance(new, list):
        yield from (Change(each != "required", f"{place} lost '{each}'") for each in old if each not in new)
        yield from (Change(each == "required", f"{place} gained '{each}'") for each in new if each not in old)
    else:
        yield Change(True, f"{place} is now another kind of thing")


def read_snapshot(name: str) -> Any:
    return yaml.safe_load((SNAPSHOTS / f"{name}.yaml").read_text("utf-8"))


def write_snapshot(name: str, surface: Any) -> None:
    is_one_list = len(surface) == 1  # which reads best with an item a line
    text = yaml.safe_dump(
        surface, default_flow_style=False if is_one_list else None, sort_keys=False, width=200
    )
    (SNAPSHOTS / f"{name}.yaml").write_text(_HEADER + text, "utf-8")
