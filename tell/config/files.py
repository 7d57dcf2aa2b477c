"""Reads a config file, with the files that it extends and the command line's overrides."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tell.common.errors import ConfigurationError, TellError
from tell.common.files import read_text, typed_path, well_formed
from tell.config.languages import UnsetVariableError, parse_jsonnet, parse_yaml
from tell.config.overrides import apply_overrides

YAML_SUFFIXES = (".yaml", ".yml")
SUFFIXES = (*YAML_SUFFIXES, ".jsonnet", ".json")


def find_config(path: Path) -> Path:
    """A folder stands for the `config` file in it."""
    candidates = [path / f"config{suffix}" for suffix in SUFFIXES] if path.is_dir() else [path]
    for candidate in candidates:
        if candidate.exists():
            return candidate
    raise ConfigurationError(f"{path}: there is no config here. Give a YAML or Jsonnet file.")


def load_config(path: str | Path, overrides: str = "", *, allow_unset: bool = False) -> dict[str, Any]:
    """With `allow_unset`, an environment variable that is not set reads as its own name."""
    return apply_overrides(*read_config(Path(path), overrides, allow_unset=allow_unset))


def read_config(path: Path, overrides: str, *, allow_unset: bool) -> tuple[dict[str, Any], dict[str, Any]]:
    """The config and its overrides, not yet put together."""
    variables = _environment()
    while True:
        try:
            return _load(find_config(path), variables, ()), _parse_overrides(overrides, variables)
        except UnsetVariableError as error:
            if not allow_unset or error.name in variables:
                raise
            variables[error.name] = f"${error.name}"


def override(config: dict[str, Any], overrides: str) -> dict[str, Any]:
    return apply_overrides(config, _parse_overrides(overrides, _environment()))


def _parse_overrides(overrides: str, variables: Mapping[str, str]) -> dict[str, Any]:
    form = """--overrides must be an object, such as '{"trainer.num_epochs": 1}'."""
    try:
        changes = parse_jsonnet(overrides.strip() or "{}", "--overrides", variables)
    except UnsetVariableError:
        raise
    except ConfigurationError as error:
        raise ConfigurationError(f"{error}\n{form}") from error
    if not isinstance(changes, dict):
        raise ConfigurationError(form)
    return changes


def merge(base: Any, change: Any) -> Any:
    """Sections merge key by key, unless `type` changes: the old part's keys would not fit the new one."""
    if isinstance(base, str) and isinstance(change, dict):
        base = {"type": base}
    if not (isinstance(base, dict) and isinstance(change, dict)):
        return change
    if "type" in base and change.get("type", base["type"]) != base["type"]:
        return change
    return base | {key: merge(base.get(key), value) for key, value in change.items()}


def _environment() -> dict[str, str]:
    return {well_formed(name): well_formed(value) for name, value in os.environ.items()}


def _load(path: Path, variables: Mapping[str, str], chain: tuple[Path, ...]) -> dict[str, Any]:
    if path.resolve() in chain:
        circle = " -> ".join(each.name for each in (*chain, path))
        raise ConfigurationError(
            f"{path}: configs extend each other in a circle ({circle}). Remove one link."
        )
    chain = (*chain, path.resolve())
    config = _parse(path, variables, chain)
    if not isinstance(config, dict):
        raise ConfigurationError(f"{path}: a config must be a section of keys and values.")
    parent = config.pop("extends", None)
    if parent is None:
        return config
    if not isinstance(parent, str) or not typed_path(parent, path.parent).is_file():
        raise ConfigurationError(f"{path}: extends: there is no file '{parent}'. Give a path from this file.")
    return merge(_load(typed_path(parent, path.parent), variables, chain), config)


def _config_text(path: Path) -> str:
    """No-break spaces come with text copied from a web page, and neither language takes them for spaces."""
    return read_text(path).replace("\xa0", " ")


def _parse(path: Path, variables: Mapping[str, str], chain: tuple[Path, ...]) -> Any:
    text = _config_text(path)
    if not text.strip():
        raise ConfigurationError(f"{path}: it is empty. A config must be a section of keys and values.")
    if path.suffix.lower() in YAML_SUFFIXES:
        return parse_yaml(text, str(path), variables)
    failures: list[TellError] = []

    def importer(folder: str, name: str) -> tuple[str, str]:
        imported = typed_path(name, Path(folder))
        try:
            return str(imported), _as_jsonnet(imported, variables, chain)
        except TellError as error:
            failures.append(error)  # Jsonnet would bury it in an error of its own
            raise

    try:
        return parse_jsonnet(text, str(path.absolute()), variables, importer)
    except ConfigurationError:
        if failures:
            raise failures[0] from None
        raise


def _as_jsonnet(path: Path, variables: Mapping[str, str], chain: tuple[Path, ...]) -> str:
    """Jsonnet imports a YAML file, or a config that extends another, as its finished value."""
    text = _config_text(path)
    if path.suffix.lower() not in YAML_SUFFIXES:
        if "extends" not in text or path.suffix.lower() not in SUFFIXES or path.resolve() in chain:
            return text
        value = _parse(path, variables, (*chain, path.resolve()))
        if not (isinstance(value, dict) and "extends" in value):
            return text
    return json.dumps(_load(path, variables, chain), default=str)
