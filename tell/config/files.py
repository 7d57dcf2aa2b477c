"""Reads a config file, with the files that it extends and the command line's overrides."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tell.common.errors import ConfigurationError
from tell.common.files import read_text, typed_path, well_formed
from tell.common.limits import CONFIG_BYTES, CONFIG_FILES
from tell.config.finding import SUFFIXES, YAML_SUFFIXES, find_config, match_config, or_name
from tell.config.jsonnet import parse_jsonnet
from tell.config.overrides import apply_overrides
from tell.config.slips import InvalidTextError, UnsetVariableError
from tell.config.yaml_text import parse_yaml


def load_config(path: str | Path, overrides: str = "", *, allow_unset: bool = False) -> dict[str, Any]:
    """With `allow_unset`, an environment variable that is not set reads as its own name."""
    return apply_overrides(*read_config(Path(path), overrides, allow_unset=allow_unset))


def read_config(path: Path, overrides: str, *, allow_unset: bool) -> tuple[dict[str, Any], dict[str, Any]]:
    """The config and its overrides, not yet put together."""
    variables = _environment()
    while True:
        try:
            reading = _Reading(variables)
            return reading.config(find_config(path)), reading.overrides(overrides)
        except UnsetVariableError as error:
            if not allow_unset or error.name in variables:
                raise
            variables[error.name] = f"${error.name}"


def override(config: dict[str, Any], overrides: str) -> dict[str, Any]:
    return apply_overrides(config, _Reading(_environment()).overrides(overrides))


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


class _Reading:
    """Of one config, with all that it extends and imports. Each file is read once."""

    def __init__(self, variables: dict[str, str]) -> None:
        self._variables = variables
        self._texts: dict[Path, str] = {}
        self._values: dict[Path, Any] = {}
        self._chain: list[Path] = []

    def overrides(self, text: str) -> dict[str, Any]:
        if text.strip() in ("", "{}"):
            return {}
        CONFIG_BYTES.check(len(text), "--overrides")
        form = """--overrides must be an object, such as '{"trainer.num_epochs": 1}'."""
        try:
            changes = parse_jsonnet(text, "--overrides", self._variables, self._import, is_file=False)
        except InvalidTextError as error:
            raise ConfigurationError(f"{error}\n{form}") from error
        if not isinstance(changes, dict):
            raise ConfigurationError(form)
        return changes

    def config(self, path: Path) -> dict[str, Any]:
        if path.resolve() in self._chain:
            circle = " -> ".join(each.name for each in (*self._chain, path))
            raise ConfigurationError(
                f"{path}: configs extend each other in a circle ({circle}). Remove one link."
            )
        if not isinstance(value := self._value(path), dict):
            raise ConfigurationError(f"{path}: a config must be a section of keys and values.")
        config = dict(value)
        if (parent := config.pop("extends", None)) is None:
            return config
        found = (
            match_config(parent, path.parent, path) if isinstance(parent, str) and parent.strip() else None
        )
        if found is None:
            raise ConfigurationError(
                f"{path}: extends: there is no file '{parent!s:.300}'. Give a path from this file, "
                f"{or_name(str(parent))}"
            )
        with self._inside(path):
            return merge(self.config(found), config)

    @contextmanager
    def _inside(self, path: Path) -> Iterator[None]:
        self._chain.append(path.resolve())
        yield
        self._chain.pop()

    def _text(self, path: Path) -> str:
        if (key := path.resolve()) not in self._texts:
            if len(self._texts) > CONFIG_FILES.most:
                raise CONFIG_FILES.refusal(f"{path}: the config")
            # No-break spaces come with text copied from a web page. Neither language takes them for spaces.
            self._texts[key] = read_text(path, CONFIG_BYTES).replace("\xa0", " ")
        return self._texts[key]

    def _value(self, path: Path) -> Any:
        if (key := path.resolve()) in self._values:
            return self._values[key]
        if not (text := self._text(path)).strip():
            raise ConfigurationError(f"{path}: it is empty. A config must be a section of keys and values.")
        with self._inside(path):
            if path.suffix.lower() in YAML_SUFFIXES:
                self._values[key] = parse_yaml(text, str(path), self._variables)
            else:
                self._values[key] = parse_jsonnet(text, str(path.absolute()), self._variables, self._import)
        return self._values[key]

    def _import(self, folder: str, name: str) -> tuple[str, str]:
        """Jsonnet imports a YAML file, or a config that extends another, as its finished value."""
        path = match_config(name, Path(folder)) or typed_path(name, Path(folder))
        if not os.path.isfile(path):  # noqa: PTH113 (never raises)
            raise ConfigurationError(
                f"{path}: cannot be read, since there is no such file. Import a path from the importing file."
            )
        # By its real name, so that Jsonnet knows a file that it meets again.
        return well_formed(str(path.parent.resolve() / path.name)), self._as_jsonnet(path)

    def _as_jsonnet(self, path: Path) -> str:
        text, suffix = self._text(path), path.suffix.lower()
        if suffix not in YAML_SUFFIXES:
            if "extends" not in text or suffix not in SUFFIXES or path.resolve() in self._chain:
                return text
            if not (isinstance(value := self._value(path), dict) and "extends" in value):
                return text
        return json.dumps(self.config(path), ensure_ascii=False)
