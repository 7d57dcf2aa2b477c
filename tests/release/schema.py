"""Reads every built-in part and its config keys from the code, for the snapshot and for docs/parts.md."""

import importlib
import inspect
import json
import types
import typing
from collections import abc
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin

import docstring_parser
from docstring_parser import DocstringStyle

from tell.api import Captioner
from tell.config import Configurable, Lazy, Registrable
from tell.config.registry import _registry
from tell.config.schema import Range, _arguments
from tell.evaluation import Metric
from tell.training.experiment import Experiment
from tests.support import ROOT

_SCALARS = {bool: "boolean", int: "integer", float: "number", str: "text", Path: "path", Any: "anything"}


class Key(NamedTuple):
    name: str
    annotation: Any
    default: str | None
    """In JSON. None if it has none."""
    meaning: str

    @property
    def is_required(self) -> bool:
        """A section that is left out is read as an empty one."""
        if self.default is not None:
            return False
        kind = section_of(self.annotation)
        if kind is None or (issubclass(kind, Registrable) and not kind.default_implementation):
            return True
        return any(key.is_required for key in keys_of(parts_of(kind)[default_type(kind)]))


@cache
def kinds() -> list[type]:
    """Every class that a config section stands for, in the order that a reader of a config meets them."""
    for file in sorted((ROOT / "tell").rglob("*.py")):
        if ".register(" in file.read_text("utf-8"):
            importlib.import_module(".".join(file.relative_to(ROOT).with_suffix("").parts))
    found: list[type] = []

    def visit(kind: type) -> None:
        if kind not in found:
            found.append(kind)
            for part in parts_of(kind).values():
                for key in keys_of(part):
                    for inner in _sections_in(key.annotation):
                        visit(inner)

    visit(Experiment)
    visit(Captioner)
    visit(Metric)
    return found


def parts_of(kind: type) -> dict[str, type]:
    """By `type`, without those of plugins and tests. A section that has no `type` is its own only part."""
    if not issubclass(kind, Registrable):
        return {"": kind}
    parts = sorted(_registry[kind].items(), key=lambda each: (each[0] != default_type(kind), each[0]))
    return {name: part for name, part in parts if part.__module__.startswith("tell.")}


def default_type(kind: type) -> str:
    return getattr(kind, "default_implementation", None) or ""


@cache
def section_names() -> dict[type, str]:
    """A kind goes by the first key that takes it, so that no internal class's name is pinned."""
    names = {Experiment: "top level", Captioner: "captioner", Metric: "metric"}
    for kind in kinds():
        for key in (key for part in parts_of(kind).values() for key in keys_of(part)):
            for inner in _sections_in(key.annotation):
                is_many = get_origin(key.annotation) in (dict, abc.Mapping)
                name = key.name.removesuffix("s") if is_many else key.name
                names.setdefault(inner, f"{names[kind]}.{name}" if name in names.values() else name)
    return {kind: names[kind] for kind in kinds()}


@cache
def keys_of(part: type) -> list[Key]:
    meanings = {}
    for owner in reversed(part.__mro__):
        if owner.__module__.startswith("tell."):
            meanings |= {each.arg_name: _one_line(each.description) for each in _docstring(owner).params}
    return [
        Key(name, annotation, _as_json(default), meanings.get(name, ""))
        for name, (annotation, default) in _arguments(part).items()
        if name not in part.supplied_arguments
    ]


def summary_of(part: type) -> str:
    """The first paragraph of its own docstring."""
    return _one_line((_docstring(part).description or "").strip().partition("\n\n")[0])


def section_of(annotation: Any) -> type | None:
    if get_origin(annotation) is Lazy:
        return get_args(annotation)[0]
    is_class = get_origin(annotation) is None and isinstance(annotation, type)
    return annotation if is_class and issubclass(annotation, Configurable) else None


def accepted(annotation: Any, name_section: abc.Callable[[type], str]) -> list[str]:
    """Each form that a value may take, in words that depend on no version of Python."""
    origin, inner = get_origin(annotation), get_args(annotation)

    def either(item: Any) -> str:
        return " or ".join(accepted(item, name_section))

    if kind := section_of(annotation):
        return [name_section(kind)]
    if origin is Annotated:
        ranges = [each.description for each in inner[1:] if isinstance(each, Range)]
        return [f"{either(inner[0])} ({'; '.join(ranges)})"] if ranges else accepted(inner[0], name_section)
    if origin in (typing.Union, types.UnionType):
        return [form for option in inner for form in accepted(option, name_section)]
    if origin is Literal:
        return [f"`{choice}`" for choice in inner]
    if origin is tuple and inner[-1] is not ...:
        return [f"list of {len(inner)}: {', '.join(dict.fromkeys(map(either, inner)))}"]
    if origin in (list, tuple, abc.Sequence):
        return [f"list of {either(inner[0])}"]
    if origin in (dict, abc.Mapping):
        return [f"{either(inner[1])} by name"]
    return ["null" if annotation is types.NoneType else _SCALARS[annotation]]


def _sections_in(annotation: Any) -> list[type]:
    if kind := section_of(annotation):
        return [kind]
    return [kind for each in get_args(annotation) for kind in _sections_in(each)]


def _as_json(default: Any) -> str | None:
    if default is inspect.Parameter.empty:
        return None
    return json.dumps(default, default=Path.as_posix)


@cache
def _docstring(owner: type) -> docstring_parser.Docstring:
    """With the docstrings of its attributes, and without the one that a dataclass makes up."""
    own = vars(owner).get("__doc__") or ""
    parsed = docstring_parser.parse(
        "" if own.startswith(f"{owner.__name__}(") else own, DocstringStyle.GOOGLE
    )
    attributes = docstring_parser.parse_from_object(owner, DocstringStyle.GOOGLE).params
    parsed.meta += attributes
    return parsed


def _one_line(text: str | None) -> str:
    return " ".join((text or "").split())
