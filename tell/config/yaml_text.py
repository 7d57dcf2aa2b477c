"""Parses YAML to what JSON can hold, within the limits on a config's nesting and size."""

import re
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import yaml

from tell.common.files import well_formed
from tell.common.limits import CONFIG_EXPANDED, CONFIG_NESTING
from tell.config.slips import InvalidTextError, UnsetVariableError

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_LONGEST_NUMBER = 400  # Python refuses to print one of thousands of digits


class _Extent(NamedTuple):
    """Of a value, with its aliases written out."""

    characters: int
    levels: int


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
        return expand(_Loader(text, source).get_single_data())
    except yaml.MarkedYAMLError as error:
        line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InvalidTextError(f"{source}{line}", "YAML", f"{error.problem}.") from error
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        raise InvalidTextError(source, "YAML", str(error)) from error


class _Loader(yaml.SafeLoader):
    # A config is stored as JSON, which has no bytes, sets or dates.
    yaml_constructors: ClassVar[dict[Any, Any]] = {
        tag: construct
        for tag, construct in yaml.SafeLoader.yaml_constructors.items()
        if not str(tag).endswith((":binary", ":set", ":omap", ":pairs"))
    } | {"tag:yaml.org,2002:timestamp": yaml.SafeLoader.construct_yaml_str}

    def __init__(self, text: str, source: str) -> None:
        super().__init__(text)
        self._source, self._open_levels = source, 0
        self._extents: dict[yaml.Node, _Extent] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        """Measures each value as it is read, since building one expands its aliases."""
        is_alias, mark = self.check_event(yaml.AliasEvent), self.peek_event().start_mark
        subject = f"{self._source}:{mark.line + 1}: the value"
        if self._open_levels > CONFIG_NESTING.most:
            raise CONFIG_NESTING.refusal(subject)
        self._open_levels += 1
        node: Any = super().compose_node(parent, index)
        self._open_levels -= 1
        if not is_alias:
            self._extents[node] = extent = self._measure(node)
            CONFIG_NESTING.check(extent.levels, subject)
            CONFIG_EXPANDED.check(extent.characters, f"{subject}, with its aliases written out,")
        elif node not in self._extents:
            raise _mistake("this alias stands inside the value that it names. Remove it", mark)
        return node

    def _measure(self, node: yaml.Node) -> _Extent:
        if isinstance(node, yaml.ScalarNode):
            return _Extent(len(node.value) + 1, 0)
        is_mapping = isinstance(node, yaml.MappingNode)
        children = [each for pair in node.value for each in pair] if is_mapping else node.value
        parts = [self._extents[each] for each in children]
        return _Extent(
            1 + sum(each.characters for each in parts), 1 + max((each.levels for each in parts), default=0)
        )

    def construct_object(self, node: Any, deep: bool = False) -> Any:
        if node.tag.endswith((":int", ":float")) and len(node.value) > _LONGEST_NUMBER:
            raise _mistake("this number is too long", node.start_mark)
        try:
            value = super().construct_object(node, deep)
        except (ValueError, LookupError) as error:
            raise _mistake(f"this is no {node.tag.rpartition(':')[2]}", node.start_mark) from error
        return well_formed(value) if isinstance(value, str) else value

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise _mistake(f"'{key.value}' is set twice", key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def _mistake(problem: str, mark: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=mark)
