"""Reads the public surface from the code, as trees whose leaves are lists of traits."""

import argparse
import re
from pathlib import Path
from typing import Any
from unittest.mock import Mock

from tell.commands import build_parser
from tell.config.experiments import experiments
from tell.ingest import Source
from tell.serving.app import create_app
from tell.serving.guard import Access
from tests.release.python_names import python_names
from tests.release.schema import accepted, default_type, keys_of, kinds, parts_of, section_names
from tests.support import ROOT


def subparsers() -> dict[str, argparse.ArgumentParser]:
    return next(each for each in build_parser()._actions if isinstance(each.choices, dict)).choices


def commands() -> dict[str, Any]:
    own = {flag: ["switch"] for each in build_parser()._actions for flag in each.option_strings}
    return own | {name: _arguments(parser) for name, parser in subparsers().items()}


def _arguments(parser: argparse.ArgumentParser) -> dict[str, list[str]]:
    """Each spelling of a flag has its own entry. A positional argument goes by its place."""
    positional = [each for each in parser._actions if not each.option_strings]
    described = {f"argument {place}": _traits(each) for place, each in enumerate(positional, start=1)}
    for each in parser._actions:
        main = min(each.option_strings, key=lambda flag: not flag.startswith("--"), default="")
        for flag in each.option_strings:
            described[flag] = _traits(each) if flag == main else [f"as {main}"]
    return described


def _traits(action: argparse.Action) -> list[str]:
    if action.nargs == 0:
        return ["switch"]
    # From Python 3.12, argparse itself sets `required` in another way for positional arguments.
    is_required = action.required if action.option_strings else action.nargs not in ("?", "*")
    traits = ["required"] * is_required + [f"takes {each}" for each in action.choices or ["a value"]]
    traits += ["several"] * (action.nargs in ("+", "*") or isinstance(action, argparse._AppendAction))
    default = action.default.as_posix() if isinstance(action.default, Path) else action.default
    return traits + [f"default {default}"] * (default not in (None, "", []))


def config() -> dict[str, Any]:
    names, surface = section_names(), {}
    for kind in kinds():
        parts = {
            name: {
                key.name: [form.replace("`", "") for form in accepted(key.annotation, names.__getitem__)]
                + ["required"] * key.is_required
                + [f"default {key.default}"] * (key.default is not None)
                for key in keys_of(part)
            }
            for name, part in parts_of(kind).items()
        }
        default = {"type": [f"default {default_type(kind)}"]} if default_type(kind) else {}
        surface[names[kind]] = parts[""] if "" in parts else default | parts
    return surface | {"tell ingest --type": sorted(parts_of(Source))}


def environment() -> dict[str, list[str]]:
    """Variables that other programs define, such as HF_HOME, are not ours to promise."""
    files = [*ROOT.glob("tell/**/*.py"), *ROOT.glob("expt/**/*.yaml"), *ROOT.glob("expt/**/*.jsonnet")]
    pattern = r"""["'{]((?:TELL|NYT)_[A-Z_]+|FILE_FRIENDLY_LOGGING)["'}]"""
    return {
        "variables": sorted({name for file in files for name in re.findall(pattern, file.read_text("utf-8"))})
    }


def routes() -> dict[str, Any]:
    app = create_app(Mock(), Access()).app
    description = app.openapi()
    schemas = description["components"]["schemas"]
    surface: dict[str, Any] = {}
    for route in app.routes:
        # Some versions of Starlette add HEAD by themselves. /static is the page's own.
        for method in sorted(set(getattr(route, "methods", ())) - {"HEAD"}):
            operation = description["paths"].get(route.path, {}).get(method.lower())
            entry = surface[f"{method} {route.path}"] = {}
            if operation and "requestBody" in operation:
                content = operation["requestBody"]["content"]
                entry["takes"] = sorted(content)
                entry["request"] = _fields(content["application/json"]["schema"], schemas, is_request=True)
            if operation:
                content = operation["responses"]["200"]["content"]
                entry |= {"gives": sorted(content), "statuses": sorted(operation["responses"])}
            if operation and "application/json" in content:
                entry["reply"] = _fields(content["application/json"]["schema"], schemas, is_request=False)
    return dict(sorted(surface.items()))


def _fields(schema: dict[str, Any], schemas: dict[str, Any], is_request: bool) -> Any:
    """An object's fields, wherever it lies in lists and unions, or else the JSON types."""
    if "$ref" in schema:
        return _fields(schemas[schema["$ref"].rpartition("/")[2]], schemas, is_request)
    if "properties" in schema:
        fields = {name: _fields(each, schemas, is_request) for name, each in schema["properties"].items()}
        for name in schema.get("required", ()) if is_request else ():
            fields[name] = [*fields[name], "required"]
        return fields
    options = [_fields(each, schemas, is_request) for each in schema.get("anyOf", schema.get("allOf", ()))]
    if isinstance(schema.get("items"), dict):
        inner = _fields(schema["items"], schemas, is_request)
        return inner if isinstance(inner, dict) else [f"list of {each}" for each in inner]
    if objects := [each for each in options if isinstance(each, dict)]:
        return objects[0]
    return sorted({name for each in options for name in each}) or [schema["type"]]


SURFACES = {
    "python": python_names,
    "commands": commands,
    "config": config,
    "environment": environment,
    "experiments": lambda: {"names": list(experiments())},
    "routes": routes,
}
