"""Writes docs/parts.md."""

import inspect
import json
from pathlib import Path

from tell.ingest import Source
from tests.release.schema import (
    Key,
    accepted,
    default_type,
    keys_of,
    kinds,
    parts_of,
    section_names,
    summary_of,
)
from tests.support import ROOT

PAGE = ROOT / "docs/parts.md"

_OPENING = """\
<!-- Generated from the docstrings by `make renew`. Edit those, and not this page. -->

# Parts and their keys

Every section of a [config](model.md#writing-a-config), and every part that its `type` can name. A section
that is left out takes its default `type` and that part's defaults.
[Plugins](plugins.md) add further parts.
"""


def render() -> str:
    names = section_names()
    contents = ["| Section | Types |", "|---|---|"]
    sections = []
    for kind, name in names.items():
        links = [f"[`{each}`](#{_anchor(f'{name} {each}')})" for each in parts_of(kind) if each]
        contents.append(f"| {_link(kind)} | {', '.join(links)} |")
        sections.append(f"## {name.capitalize() if ' ' in name else name}")
        if name == "captioner":
            sections.append("These stand wherever a MODEL does, and `-o` sets their keys.")
        for each, part in parts_of(kind).items():
            sections += [f"### {name}: {each}"] * bool(each)
            sections += _part(part, bool(each) and each == default_type(kind))
    return "\n\n".join([_OPENING.strip(), "\n".join(contents), *sections, *_sources()]) + "\n"


def undescribed() -> list[str]:
    """The parts and keys that would have a blank on the page."""
    parts = dict.fromkeys(part for kind in kinds() for part in parts_of(kind).values())
    keys = [f"{part.__name__}.{key.name}" for part in parts for key in keys_of(part) if not key.meaning]
    return [part.__name__ for part in parts if not summary_of(part)] + keys


def _part(part: type, is_default: bool) -> list[str]:
    paragraph = " ".join([summary_of(part), *["This is the default."] * is_default, _code(part)])
    rows = [f"| `{key.name}` | {_type(key)} | {_default(key)} | {key.meaning} |" for key in keys_of(part)]
    table = "\n".join(["| Key | Type | Default | Meaning |", "|---|---|---|---|", *rows])
    return [paragraph.strip(), *[table] * bool(rows)]


def _sources() -> list[str]:
    rows = [
        f"| `{name}` | {part.description or summary_of(part)} | {_code(part)} |"
        for name, part in parts_of(Source).items()
    ]
    opening = "The kinds that [`tell ingest --type`](ingest.md) takes. They have flags, and no keys."
    return ["## Sources", opening, "\n".join(["| Type | Reads | Code |", "|---|---|---|", *rows])]


def _type(key: Key) -> str:
    *others, last = accepted(key.annotation, _link)
    return f"{', '.join(others)} or {last}" if others else last


def _default(key: Key) -> str:
    if key.default is None:
        return "**required**" * key.is_required
    value = json.loads(key.default)
    return f"`{value if value and isinstance(value, str) else key.default}`"


def _link(kind: type) -> str:
    return f"[{section_names()[kind]}](#{_anchor(section_names()[kind])})"


def _code(part: type) -> str:
    file = Path(inspect.getfile(part)).relative_to(ROOT).as_posix()
    return f"[`{part.__name__}`](../{file})"


def _anchor(heading: str) -> str:
    return heading.replace(" ", "-").replace(".", "")
