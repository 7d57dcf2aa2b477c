"""Parses the text of a config: YAML, or Jsonnet, which includes JSON."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

import rjsonnet
import yaml

from tell.common.errors import ConfigurationError

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_UNSET_IN_JSONNET = re.compile(r"external variable is not defined: (\w+)")
_ADVICE = {
    r"character '\\t'": "Indent with spaces, and not with tabs.",
    r"character '`'|got \"`\"": "Remove the code fence.",
    r"escape": "In double quotes a backslash starts an escape, so write a path with / instead.",
}


class UnsetVariableError(ConfigurationError):
    def __init__(self, source: str, name: str) -> None:
        super().__init__(f"{source} reads ${name}, which is not set. Put {name}=... before the command.")
        self.name = name


class _YamlLoader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f"'{key.value}' is set twice", problem_mark=key.start_mark
                    )
                seen.add(key.value)
        return super().construct_mapping(node, deep)


# A config is stored as JSON, which has no dates.
_YamlLoader.add_constructor("tag:yaml.org,2002:timestamp", lambda loader, node: node.value)


def parse_yaml(text: str, source: str, variables: Mapping[str, str]) -> Any:
    """`${NAME}` in a value stands for an environment variable."""

    def look_up(match: re.Match[str]) -> str:
        if match[1] not in variables:
            raise UnsetVariableError(source, match[1])
        return variables[match[1]]

    def expand(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: expand(item) for key, item in value.items()}
        if isinstance(value, list):
            return [expand(item) for item in value]
        return _VARIABLE.sub(look_up, value) if isinstance(value, str) else value

    try:
        return expand(yaml.load(text, _YamlLoader))
    except yaml.MarkedYAMLError as error:
        line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ConfigurationError(
            f"{source}{line}: not valid YAML: {error.problem}.{_advice(str(error.problem))}"
        ) from error
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise ConfigurationError(f"{source}: not valid YAML: {error}") from error


def parse_jsonnet(
    text: str,
    source: str,
    variables: Mapping[str, str],
    importer: Callable[[str, str], tuple[str, str]] | None = None,
) -> Any:
    """`importer` maps an importing folder and a relative name to a path and its text."""

    def find(folder: str, name: str) -> tuple[str, str]:
        assert importer is not None
        return (source, text) if name == source else importer(folder, name)

    # A snippet's imports start from the current folder, and an imported file's from its own.
    snippet, callback = (f"import {json.dumps(source)}", find) if importer else (text, None)
    try:
        rendered = rjsonnet.evaluate_snippet(
            source, snippet, ext_vars=dict(variables), import_callback=callback, preserve_order=True
        )
    except RuntimeError as error:
        if unset := _UNSET_IN_JSONNET.search(str(error)):
            raise UnsetVariableError(source, unset[1]) from error
        raise ConfigurationError(
            f"{source}: not valid Jsonnet: {str(error).strip()}{_advice(str(error))}"
        ) from error
    return json.loads(rendered)


def _advice(problem: str) -> str:
    return next((f"\n{advice}" for sign, advice in _ADVICE.items() if re.search(sign, problem)), "")
