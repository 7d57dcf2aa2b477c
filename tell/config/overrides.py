"""Overrides, as AllenNLP 2.10 has them: a dotted key sets one value, and a section replaces a section."""

import copy
from collections.abc import Mapping
from typing import Any

from tell.common.errors import ConfigurationError, suggest
from tell.common.limits import JSON_NESTING


def apply_overrides(config: dict[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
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
