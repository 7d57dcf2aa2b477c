"""Builds objects from config, with constructors as the schema and pydantic to check the values.

A whole config is checked, and given its defaults, before anything is constructed, so mistakes cost no time.
"""

import inspect
import json
import types
import typing
from collections import abc
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, NamedTuple, TypeVar, get_args, get_origin

from pydantic import AfterValidator, BeforeValidator, ConfigDict, PlainValidator, TypeAdapter, ValidationError

from tell.common.errors import ConfigurationError, suggest
from tell.common.files import typed_path
from tell.common.fingerprints import BUILT_FROM
from tell.config.registry import Configurable, Registrable


@dataclass(frozen=True)
class Range:
    """In `Annotated`, the values that a key takes, and the words for them in errors and docs."""

    accepts: abc.Callable[[Any], bool]
    description: str


PositiveInt = Annotated[int, Range(lambda value: value > 0, "1 or more")]
NonNegativeInt = Annotated[int, Range(lambda value: value >= 0, "0 or more")]
PositiveFloat = Annotated[float, Range(lambda value: value > 0, "above 0")]
NonNegativeFloat = Annotated[float, Range(lambda value: value >= 0, "0 or more")]
Fraction = Annotated[float, Range(lambda value: 0 <= value < 1, "at least 0 and below 1")]
Share = Annotated[float, Range(lambda value: 0 <= value <= 1, "from 0 to 1")]

T = TypeVar("T")

_REQUIRED = inspect.Parameter.empty
_SECTION = "a section of keys and values"
# By the first word of the type of pydantic's error.
_EXPECTED = {
    "bool": "true or false",
    "int": "a whole number",
    "float": "a number",
    "finite": "a number",
    "string": "text",
    "list": "a list",
    "tuple": "a list",
    "dict": _SECTION,
}


class _Section(NamedTuple):
    """A checked section, whose values may hold further sections."""

    cls: type
    type_name: str | None
    values: dict[str, Any]
    is_lazy: bool


class Lazy(Generic[T]):
    """A checked section that is built later, when its `supplied_arguments` are known."""

    def __init__(self, section: _Section, path: str) -> None:
        self._section, self._path = section, path

    def construct(self, **supplied: Any) -> T:
        return _construct(self._section, self._path, supplied)


def resolve(kind: type, config: Any, path: str = "") -> dict[str, Any]:
    """Checks `config` against `kind`, and returns it with every `type` and default written out."""
    return _as_json(_check_top(kind, config, path))


def build(kind: type[T], config: Any, path: str = "", **supplied: Any) -> T:
    return _construct(_check_top(kind, config, path), path, supplied)


def check_value(annotation: Any, value: Any, path: str) -> Any:
    """One value as JSON holds it, such as 5 for `int` and "5". An error names it by `path`."""
    try:
        return _as_json(_check(_adapter(annotation), value))
    except _ValueError as error:
        raise _LocatedError(_child(path, *error.keys), error) from None


def section_of(part: object) -> dict[str, Any] | None:
    """The resolved section that it was built from, if it was."""
    return vars(part).get(BUILT_FROM)


def takes_key(cls: type, key: str) -> bool:
    return key in _arguments(cls)


class _LocatedError(ConfigurationError):
    def __init__(self, path: str, message: object) -> None:
        super().__init__(f"{path}: {message}" if path else str(message))


class _ValueError(ValueError):
    """`keys` lead to the wrong value. Each enclosing section puts its own in front."""

    def __init__(self, message: object, *keys: object) -> None:
        super().__init__(str(message))
        self.keys = keys


def _child(path: str, *keys: object) -> str:
    return ".".join(map(str, [path, *keys] if path else keys))


def _expected(what: str, value: Any) -> str:
    return f"expected {what}, but got {json.dumps(value, default=str)[:80]}."


class _Argument(NamedTuple):
    annotation: Any
    default: Any


@cache
def _arguments(cls: type) -> dict[str, _Argument]:
    """The constructor's arguments. One that takes **kwargs has its parent's too."""
    arguments: dict[str, _Argument] = {}
    for owner in cls.__mro__:
        constructor = vars(owner).get("__init__")
        if not inspect.isfunction(constructor):
            continue
        hints = typing.get_type_hints(constructor, include_extras=True)
        parameters = list(inspect.signature(constructor).parameters.values())[1:]
        for each in parameters:
            if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
                arguments.setdefault(each.name, _Argument(hints.get(each.name, Any), each.default))
        if all(each.kind is not each.VAR_KEYWORD for each in parameters):
            break
    return arguments


def _check_top(kind: type, config: Any, path: str) -> _Section:
    try:
        return _check_section(kind, False, config)
    except _ValueError as error:
        raise _LocatedError(_child(path, *error.keys), error) from None


def _check_section(kind: type, is_lazy: bool, section: Any) -> _Section:
    if isinstance(section, str) and issubclass(kind, Registrable):
        section = {"type": section}
    if not isinstance(section, dict):
        raise _ValueError(_expected(_SECTION, section))
    given = dict(section)
    name, cls = _choose_class(kind, given) if issubclass(kind, Registrable) else (None, kind)
    adapters = _adapters(cls)
    for key in given:
        if key not in adapters:
            raise _ValueError(f"unknown key. {suggest(str(key), [*adapters, *['type'] * bool(name)])}", key)
    values = {}
    for key, adapter in adapters.items():
        annotation, default = _arguments(cls)[key]
        if key in given:
            values[key] = _check(adapter, given[key], key)
        elif default is _REQUIRED and _section_kind(annotation):
            values[key] = _check(adapter, {}, key)
        elif default is _REQUIRED:
            raise _ValueError("this key is missing, and has no default. Add it.", key)
        elif default is None or isinstance(default, int | float | str | Path | list | tuple):
            values[key] = None if default is None else _check(adapter, default, key)
    return _Section(cls, name, values, is_lazy)


def _choose_class(kind: type[Registrable], given: dict[str, Any]) -> tuple[str, type]:
    name = given.pop("type", kind.default_implementation)
    if not isinstance(name, str):
        raise _ValueError(f"must be one of: {', '.join(kind.list_available())}.", "type")
    try:
        return name, kind.by_name(name)
    except ConfigurationError as error:
        raise _ValueError(error, "type") from error


def _check(adapter: TypeAdapter[Any], value: Any, *keys: str) -> Any:
    try:
        return adapter.validate_python(value)
    except ValidationError as error:
        # A union has an error for each option. The one that got furthest is of the option that was meant.
        furthest = max((_reword(each, value) for each in error.errors()), key=lambda each: len(each.keys))
        raise _ValueError(furthest, *keys, *furthest.keys) from None


def _reword(error: Any, value: Any) -> _ValueError:
    """pydantic's error, as what was expected and what to do."""
    keys = []
    for step in error["loc"]:  # which also has the names of a union's options
        with suppress(LookupError, TypeError):
            value = value[step]
            keys.append(step)
    kind, found, details = error["type"], error["input"], error.get("ctx", {})
    if isinstance(ours := details.get("error"), _ValueError):
        return _ValueError(ours, *keys, *ours.keys)
    if kind == "literal_error":
        choices = details["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        return _ValueError(f"'{found}' is not a choice. {suggest(str(found), choices)}", *keys)
    if what := _EXPECTED.get(kind.partition("_")[0]):
        return _ValueError(_expected(what, found), *keys)
    return _ValueError("this list is too short." if kind == "missing" else f"{error['msg']}.", *keys)


@cache
def _adapters(cls: type) -> dict[str, TypeAdapter[Any]]:
    """For each key that the class takes."""
    supplied = getattr(cls, "supplied_arguments", ())
    return {key: _adapter(each.annotation) for key, each in _arguments(cls).items() if key not in supplied}


def _adapter(annotation: Any) -> TypeAdapter[Any]:
    return TypeAdapter(_for_pydantic(annotation), config=ConfigDict(allow_inf_nan=False))


def _for_pydantic(annotation: Any) -> Any:
    """The annotation, with our rules for sections, ranges, numbers and paths. Others take any value."""
    origin, inner = get_origin(annotation) or annotation, get_args(annotation)
    if kind := _section_kind(annotation):
        return Annotated[Any, PlainValidator(partial(_check_section, kind, origin is Lazy))]
    if origin is Annotated:
        rules = [AfterValidator(partial(_in_range, e)) if isinstance(e, Range) else e for e in inner[1:]]
        return Annotated[_for_pydantic(inner[0]), *rules]
    if origin in (typing.Union, types.UnionType):
        return typing.Union[*map(_for_pydantic, inner)]
    if origin is tuple and inner:
        return types.GenericAlias(tuple, tuple(e if e is ... else _for_pydantic(e) for e in inner))
    if origin in (list, abc.Sequence):
        return types.GenericAlias(list, _for_pydantic(inner[0]) if inner else Any)
    if origin in (dict, abc.Mapping):
        key = Annotated[str, BeforeValidator(str)]
        return types.GenericAlias(dict, (key, _for_pydantic(inner[1]) if inner else Any))
    if origin in (int, float):
        return Annotated[origin, BeforeValidator(_as_number)]
    if origin is Path:
        return Annotated[Any, PlainValidator(_as_path)]
    return annotation if origin in (bool, str, tuple, Literal, types.NoneType) else Any


def _section_kind(annotation: Any) -> type | None:
    if get_origin(annotation) is Lazy:
        return get_args(annotation)[0]
    is_class = get_origin(annotation) is None and isinstance(annotation, type)
    return annotation if is_class and issubclass(annotation, Configurable) else None


def _in_range(limit: Range, value: Any) -> Any:
    if not limit.accepts(value):
        raise _ValueError(_expected(limit.description, value))
    return value


def _as_number(value: Any) -> Any:
    """YAML reads 1e4 as text, which pydantic takes for no whole number. It would take `true` for one."""
    if isinstance(value, bool):
        return json.dumps(value)
    with suppress(ValueError):
        return float(value) if isinstance(value, str) and "e" in value.lower() else value
    return value


def _as_path(value: Any) -> Path:
    """Absolute, so that a run's stored config means the same from any folder."""
    if isinstance(value, str | Path) and value:
        if any(character < " " for character in str(value)):
            advice = "In double quotes a backslash starts an escape, so write / instead."
            raise _ValueError(f"{_expected('a path', value)} {advice}")
        with suppress(RuntimeError, ValueError):  # an unknown user's home, or links in a circle
            return typed_path(str(value)).expanduser().resolve()
    raise _ValueError(_expected("a path", value))


def _as_json(value: Any) -> Any:
    if isinstance(value, _Section):
        return ({"type": value.type_name} if value.type_name else {}) | _as_json(value.values)
    if isinstance(value, dict):
        return {key: _as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_as_json, value))
    return str(value) if isinstance(value, Path) else value


def _construct(section: _Section, path: str, supplied: dict[str, Any]) -> Any:
    values = _build(section.values, path)
    taken = {key: item for key, item in supplied.items() if key in _arguments(section.cls)}
    try:
        part = section.cls(**values, **taken)
    except _LocatedError:
        raise
    except ConfigurationError as error:
        raise _LocatedError(path, error) from error
    getattr(part, "__dict__", {})[BUILT_FROM] = _as_json(section)
    return part


def _build(value: Any, path: str) -> Any:
    if isinstance(value, _Section):
        return Lazy(value, path) if value.is_lazy else _construct(value, path, {})
    if isinstance(value, dict):
        return {key: _build(item, _child(path, key)) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_build(item, _child(path, index)) for index, item in enumerate(value))
    return value
