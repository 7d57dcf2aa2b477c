"""The public Python names: docs/api.md lists them, and this reads their signatures from the code."""

import ast
import dataclasses
import importlib
import inspect
import re
import textwrap
from typing import Any, NamedTuple

from tell.config import Configurable
from tests.support import ROOT

_LIBRARY_BASES = ("Exception", "Module", "Optimizer", "tuple")


class Listed(NamedTuple):
    is_called: bool
    """Whether users may call or construct it, which its brackets say."""
    members: list[str]


def listed() -> dict[str, Listed]:
    names = {}
    for first, second in re.findall(
        r"(?m)^\| (`tell\..*?) \|(.*?)\|", (ROOT / "docs/api.md").read_text("utf-8")
    ):
        for name, brackets in re.findall(r"`([\w.]+)(\(\))?`", first):
            names[name] = Listed(bool(brackets), re.findall(r"`(\w+)`", second))
    return names


def exported() -> set[str]:
    """What the `__all__` of `tell` and of its packages have."""
    files = [file for file in ROOT.glob("tell/**/__init__.py") if "__all__" in file.read_text("utf-8")]
    packages = [".".join(file.parent.relative_to(ROOT).parts) for file in files]
    return {f"{package}.{name}" for package in packages for name in importlib.import_module(package).__all__}


def internal_imports(source: str) -> list[str]:
    names = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names |= {prefix + each.name for each in node.names}
    public = {*listed(), *(name.rpartition(".")[0] for name in listed())}
    return sorted(name for name in names - public if name.startswith("tell."))


def find(name: str) -> Any:
    package, _, attribute = name.rpartition(".")
    return getattr(importlib.import_module(package), attribute)


def python_names() -> dict[str, Any]:
    names = listed()
    public = [find(name) for name in names]
    surface: dict[str, Any] = {}
    for name, (is_called, members) in names.items():
        found, entry = find(name), {}
        if inspect.isclass(found):
            bases = [e.__name__ for e in found.__mro__[1:] if e in public or e.__name__ in _LIBRARY_BASES]
            entry |= {"subclass of": sorted(set(bases))} if bases else {}
            duties = _duties(found)
            entry |= {"a subclass writes": duties} if duties or issubclass(found, Configurable) else {}
        entry |= {"()": _parameters(found)} if is_called else {}
        for private in _private_fields(found, members) if is_called else ():
            del entry["()"][private]
        surface[name] = entry | dict(filter(None, (_member(found, member) for member in members)))
    return surface


def _private_fields(found: Any, members: Any) -> list[str]:
    """A dataclass's keyword-only fields that are not listed."""
    fields = dataclasses.fields(found) if dataclasses.is_dataclass(found) else ()
    return [each.name for each in fields if each.kw_only and each.name not in members]


def _member(owner: type, name: str) -> tuple[str, Any] | None:
    """None for one that is gone, which then shows as a break."""
    found = getattr(owner, name, None)
    if inspect.isfunction(found) or inspect.ismethod(found):
        return f"{name}()", _parameters(found)
    return (name, ["attribute"]) if hasattr(owner, name) or name in _instance_attributes(owner) else None


def _duties(owner: type) -> dict[str, list[str]]:
    """The program calls these on a plugin's class, so one more of them, or one more argument, is a break."""
    return {
        node.name: ["required", f"arity {len(node.args.args + node.args.kwonlyargs) - 1}"]
        for node in _source_of(owner).body
        if isinstance(node, ast.FunctionDef) and ast.unparse(node.body[-1]) == "raise NotImplementedError"
    }


def _source_of(owner: type) -> Any:
    return ast.parse(textwrap.dedent(inspect.getsource(owner))).body[0]


def _instance_attributes(owner: type) -> set[str]:
    names = set()
    for each in (each for each in owner.__mro__ if each.__module__.startswith("tell.")):
        names |= set(inspect.get_annotations(each))
        stores = (node for node in ast.walk(_source_of(each)) if isinstance(node, ast.Attribute))
        names |= {node.attr for node in stores if isinstance(node.ctx, ast.Store)}
    return names


def _parameters(function: Any) -> dict[str, list[str]]:
    """Without annotations, which no caller depends on, and which each Python prints in its own way."""
    if inspect.isclass(function) and issubclass(function, Exception):
        return {"*": ["any"]}
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    described = {}
    for position, each in enumerate(parameters, start=1):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            described["*" if each.kind is each.VAR_POSITIONAL else "**"] = ["any"]
            continue
        traits = ["required" if each.default is each.empty else f"default {_shown(each.default)}"]
        traits += [f"position {position}"] * (each.kind is not each.KEYWORD_ONLY)
        described[each.name] = traits + ["by name"] * (each.kind is not each.POSITIONAL_ONLY)
    return described


def _shown(default: Any) -> str:
    """A factory or a function would print with its address."""
    is_plain = default is None or isinstance(default, str | int | float | tuple)
    return repr(default) if is_plain else "given"
