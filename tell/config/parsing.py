"""Reads a config in YAML or Jsonnet, with the files that it extends and the command line's overrides."""

import copy
import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import rjsonnet
import yaml

from tell.common.errors import ConfigurationError, TellError, suggest
from tell.common.files import read_json_object, read_text, typed_path, well_formed
from tell.common.limits import CONFIG_BYTES, JSON_NESTING, parse_json
from tell.config.experiments import EXPERIMENTS, SUFFIXES, YAML_SUFFIXES, find_config, match_config, or_name
from tell.config.trust import holds_saved_model

_YAML_VARIABLE = re.compile(r"\$\{(\w+)\}")
_UNSET_IN_JSONNET = re.compile(r"external variable is not defined: (\w+)")
_LONGEST_QUOTED = 2000
_ADVICE = {
    r"character '\\t'": "Indent with spaces, and not with tabs.",
    r"character '`'|got \"`\"": "Remove the code fence.",
    r"escape": "In double quotes a backslash starts an escape, so write a path with / instead.",
}

_files_read: ContextVar[list[Path] | None] = ContextVar("files_read", default=None)


def load_config(path: str | Path, overrides: str = "", *, allow_unset: bool = False) -> dict[str, Any]:
    """With `allow_unset`, an environment variable that is not set reads as its own name."""
    return apply_overrides(*read_config(Path(path), overrides, allow_unset=allow_unset))


def read_config(
    path: Path, overrides: str, *, allow_unset: bool, trusted: bool = True
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The config and its overrides, not yet put together.

    Jsonnet is a program that can read any file and never end. So it is refused in a config that is not
    `trusted`, and in one that lies among a saved model's files.
    """
    file, variables = find_config(path), _environment()
    if (path.is_dir() or file.name == "config.json") and holds_saved_model(file.parent):
        trusted = False
    while True:
        try:
            config = _ConfigParser(variables, trusted).config(file)
            return config, _ConfigParser(variables).overrides(overrides)
        except _UnsetVariableError as error:
            if not allow_unset or error.name in variables:
                raise
            variables[error.name] = f"${error.name}"
        except RecursionError:
            raise ConfigurationError(f"{file}: it is nested too deeply. Flatten it.") from None


def override(config: dict[str, Any], overrides: str) -> dict[str, Any]:
    return apply_overrides(config, read_overrides(overrides))


def read_overrides(text: str) -> dict[str, Any]:
    return _ConfigParser(_environment()).overrides(text)


def merge(base: Any, change: Any) -> Any:
    """Sections merge key by key, unless `type` changes: the old part's keys would not fit the new one."""
    if isinstance(base, str) and isinstance(change, dict):
        base = {"type": base}
    if not (isinstance(base, dict) and isinstance(change, dict)):
        return change
    if "type" in base and change.get("type", base["type"]) != base["type"]:
        return change
    return base | {key: merge(base.get(key), value) for key, value in change.items()}


@contextmanager
def files_read() -> Iterator[list[Path]]:
    """Collects the config files that are read in the block, so that no output replaces one."""
    files: list[Path] = []
    outer, token = _files_read.get(), _files_read.set(files)
    try:
        yield files
    finally:
        _files_read.reset(token)
        if outer is not None:
            outer += files


def paths_in(config: Any, key: str = "") -> list[Path]:
    """The existing files and folders that a resolved config names, so that no output replaces one."""
    if isinstance(config, Mapping):
        return [path for name, value in config.items() for path in paths_in(value, name)]
    if isinstance(config, list):
        return [path for value in config for path in paths_in(value, key)]
    if not isinstance(config, str) or key == "type" or not any(map(str.isalnum, config)):
        return []
    # A bare word, such as a context's name, may also be what some unrelated folder here is called.
    may_be_folder = "/" in config or key in ("name", "spacy_model")
    path = os.path.expanduser(config)  # noqa: PTH111 (never raises)
    return [Path(path)] if (os.path.exists if may_be_folder else os.path.isfile)(path) else []


def _environment() -> dict[str, str]:
    return {well_formed(name): well_formed(value) for name, value in os.environ.items()}


class _UnsetVariableError(ConfigurationError):
    def __init__(self, source: object, name: str) -> None:
        super().__init__(f"{source} reads ${name}, which is not set. Put {name}=... before the command.")
        self.name = name


class _SyntaxError(ConfigurationError):
    def __init__(self, place: object, language: str, problem: str) -> None:
        advice = next((f"\n{advice}" for sign, advice in _ADVICE.items() if re.search(sign, problem)), "")
        super().__init__(f"{place}: not valid {language}: {problem[:_LONGEST_QUOTED]}{advice}")


class _ConfigParser:
    """Parses one config, with all that it extends and imports. Each file is read once."""

    def __init__(self, variables: dict[str, str], trusted: bool = True) -> None:
        self._variables, self._trusted = variables, trusted
        self._texts: dict[Path, str] = {}
        self._values: dict[Path, Any] = {}
        self._chain: list[Path] = []  # the files that are being parsed, the outermost first

    def overrides(self, text: str) -> dict[str, Any]:
        if not text.strip():
            return {}
        form = """--overrides must be an object, such as '{"trainer.num_epochs": 1}'."""
        try:
            changes = self._jsonnet(text, "--overrides")
        except _SyntaxError as error:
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
            # No-break spaces come with text copied from a web page. Neither language takes them for spaces.
            self._texts[key] = read_text(path, CONFIG_BYTES).replace("\xa0", " ")
            if (files := _files_read.get()) is not None:
                files.append(path.absolute())
        return self._texts[key]

    def _value(self, path: Path) -> Any:
        if (key := path.resolve()) in self._values:
            return self._values[key]
        if not (text := self._text(path)).strip():
            raise ConfigurationError(f"{path}: it is empty. A config must be a section of keys and values.")
        with self._inside(path):
            if path.suffix.lower() in YAML_SUFFIXES:
                self._values[key] = self._yaml(text, path)
            elif self._trusted or key.is_relative_to(EXPERIMENTS):
                # Imported, since a snippet's own imports would start from the current folder.
                source = well_formed(str(path.absolute()))
                snippet = f"import {json.dumps(source, ensure_ascii=False)}"
                self._values[key] = self._jsonnet(snippet, source, text)
            else:
                self._values[key] = _plain_json(path)
        return self._values[key]

    def _yaml(self, text: str, path: Path) -> Any:
        def variable(match: re.Match[str]) -> str:
            if match[1] not in self._variables:
                raise _UnsetVariableError(path, match[1])
            return json.dumps(self._variables[match[1]], ensure_ascii=False)[1:-1]

        try:
            # A run stores its config as JSON, so this refuses what JSON cannot hold: bytes, sets and loops.
            as_json = json.dumps(yaml.load(text, _YamlLoader), ensure_ascii=False)
        except yaml.MarkedYAMLError as error:
            line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
            raise _SyntaxError(f"{path}{line}", "YAML", f"{error.problem}.") from error
        except (yaml.YAMLError, ValueError, TypeError, OverflowError) as error:
            raise _SyntaxError(path, "YAML", f"{error}.") from error
        return parse_json(well_formed(_YAML_VARIABLE.sub(variable, as_json)), path)

    def _jsonnet(self, snippet: str, source: str, source_text: str | None = None) -> Any:
        def find(folder: str, name: str) -> tuple[str, str]:
            if name == source and source_text is not None:
                return source, source_text
            return self._import(folder, name)

        try:
            rendered = rjsonnet.evaluate_snippet(
                source,
                well_formed(snippet),
                ext_vars=self._variables,
                import_callback=find,
                preserve_order=True,
            )
        except RuntimeError as error:
            raise _explain_jsonnet(error, source) from None
        try:
            return parse_json(rendered, source)
        except ValueError as error:  # Jsonnet writes 1e999 as `inf`
            raise _SyntaxError(source, "Jsonnet", "a number is too large to be held.") from error

    def _import(self, folder: str, name: str) -> tuple[str, str]:
        """The path and text for Jsonnet's `import`."""
        path = match_config(name, Path(folder)) or typed_path(name, Path(folder))
        if not os.path.isfile(path):
            raise ConfigurationError(
                f"{path}: cannot be read, since there is no such file. Import a path from the importing file."
            )
        # By its real name, so that Jsonnet knows a file that it meets again.
        return well_formed(str(path.parent.resolve() / path.name)), self._as_jsonnet(path)

    def _as_jsonnet(self, path: Path) -> str:
        """A YAML file, or a config that extends another, is imported as its finished value."""
        text, suffix = self._text(path), path.suffix.lower()
        if suffix not in YAML_SUFFIXES:
            if "extends" not in text or suffix not in SUFFIXES or path.resolve() in self._chain:
                return text
            if not (isinstance(value := self._value(path), dict) and "extends" in value):
                return text
        return json.dumps(self.config(path), ensure_ascii=False)


def _explain_jsonnet(error: RuntimeError, source: str) -> TellError:
    problem = str(error).strip()
    if isinstance(error.__cause__, TellError):  # from an import
        return error.__cause__
    if unset := _UNSET_IN_JSONNET.search(problem):
        return _UnsetVariableError(source, unset[1])
    if problem.startswith(("stack overflow", "infinite recursion")):
        return ConfigurationError(
            f"{source}: it recurses without end, or files import each other in a circle. Remove one link.\n"
            + "\n".join(problem.splitlines()[1:4])
        )
    return _SyntaxError(source, "Jsonnet", problem)


def _plain_json(path: Path) -> dict[str, Any]:
    try:
        return read_json_object(path)
    except TellError as error:
        raise ConfigurationError(
            f"{path} is not plain JSON, and Jsonnet that comes with a saved model is never run. If you "
            "trust it, name a .jsonnet file itself."
        ) from error


class _YamlLoader(yaml.SafeLoader):
    def construct_object(self, node: Any, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError) as error:  # which PyYAML raises with no line
            problem = f"this is no {node.tag.rpartition(':')[2]}"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark) from error

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        """Refuses a key that is set twice, of which PyYAML would silently keep the last."""
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    problem = f"'{key.value}' is set twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


# JSON has no dates.
_YamlLoader.add_constructor("tag:yaml.org,2002:timestamp", lambda loader, node: node.value)


def apply_overrides(config: dict[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """As in AllenNLP 2.10: a dotted key sets one value, and a section replaces a section."""
    config = copy.deepcopy(config)
    # Shallow keys first, so that "a.b" can refine an "a" given beside it.
    for dotted in sorted(changes, key=lambda key: key.count(".")):
        *parents, leaf = dotted.split(".")
        node: Any = config
        for depth, key in enumerate(parents):
            place = _place(node, key, dotted)
            if isinstance(node, dict) and key not in node:
                section = ".".join(parents[: depth + 1])
                raise ConfigurationError(
                    f"--overrides: {dotted}: the config has no section '{section}'. "
                    f"{suggest(key, map(str, node))} "
                    f'To add the section, give it whole: {{"{section}": {{...}}}}.'
                )
            if isinstance(node[place], str):
                node[place] = {"type": node[place]}
            node = node[place]
        node[_place(node, leaf, dotted)] = copy.deepcopy(changes[dotted])
    return config


def merge_overrides(config: Any, changes: Any, path: str = "") -> Any:
    """As AllenNLP 0.9 had them, for the original's configs: sections merge, and missing ones are added."""
    if not isinstance(changes, dict):
        return changes
    if path.count(".") >= JSON_NESTING.most:
        raise JSON_NESTING.refusal(f"--overrides: {path:.40}")
    merged: Any = copy.copy(config) if isinstance(config, dict | list) else {}
    for dotted, value in changes.items():
        key, nested, rest = dotted.partition(".")
        where = f"{path}.{key}" if path else key or "''"
        place = _place(merged, key, where)
        old = merged.get(place) if isinstance(merged, dict) else merged[place]
        merged[place] = merge_overrides(old, {rest: value} if nested else value, where)
    return merged


def _place(node: Any, key: str, dotted: str) -> str | int:
    if isinstance(node, dict):
        return key
    if not isinstance(node, list):
        raise ConfigurationError(
            f"--overrides: {dotted}: what should hold '{key}' is not a section. Set it whole."
        )
    if key not in map(str, range(len(node))):
        raise ConfigurationError(
            f"--overrides: {dotted}: '{key}' is no index of a list of {len(node)}. Count from 0."
        )
    return int(key)
