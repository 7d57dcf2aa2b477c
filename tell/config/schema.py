"""Builds objects from config, with constructors as the schema.

There are two passes. `resolve` checks a whole config and fills in its defaults while constructing
nothing, so that mistakes cost no time. `build` constructs what was resolved.
"""

import inspect
import json
import types
import typing
from collections import abc
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, NamedTuple, TypeVar, get_args, get_origin

from tell.common.errors import ConfigurationError, suggest
from tell.config.registry import Configurable, Registrable
from tell.config.scalars import SCALAR_NAMES, Range, convert_scalar

T = TypeVar("T")

_REQUIRED = inspect.Parameter.empty
_UNIONS = (typing.Union, types.UnionType)
_LISTS = (list, tuple, abc.Sequence)
_MAPPINGS = (dict, abc.Mapping)
_BUILT_FROM = "_config_section"


class Lazy(Generic[T]):
    """A checked section that is built later, when its `supplied_arguments` are known."""

    def __init__(self, kind: type[T], section: dict[str, Any], path: str) -> None:
        self._kind, self._section, self._path = kind, section, path

    def construct(self, **supplied: Any) -> T:
        return _construct(self._kind, self._section, self._path, supplied)


def resolve(kind: type, config: Any, path: str = "") -> dict[str, Any]:
    """Checks `config` against `kind`, and returns it with every `type` and default written out."""
    return _resolve_section(kind, config, path)


def build(kind: type[T], config: Any, path: str = "", **supplied: Any) -> T:
    return _construct(kind, resolve(kind, config, path), path, supplied)


def section_of(part: object) -> dict[str, Any] | None:
    """The resolved section that it was built from, if it was."""
    return vars(part).get(_BUILT_FROM)


def takes_key(cls: type, key: str) -> bool:
    return key in _arguments(cls)


class _Argument(NamedTuple):
    annotation: Any
    default: Any


class _LocatedError(ConfigurationError):
    def __init__(self, path: str, message: object) -> None:
        super().__init__(f"{path}: {message}" if path else str(message))


def _child(path: str, key: object) -> str:
    return f"{path}.{key}" if path else str(key)


def _expected(what: str, value: Any, path: str, *advice: str) -> ConfigurationError:
    problem = f"expected {what}, but got {json.dumps(value, default=str)[:80]}."
    return _LocatedError(path, " ".join([problem, *advice]))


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


def _section_kind(annotation: Any) -> type | None:
    if get_origin(annotation) is Lazy:
        return get_args(annotation)[0]
    is_class = get_origin(annotation) is None and isinstance(annotation, type)
    return annotation if is_class and issubclass(annotation, Configurable) else None


def _choose_class(kind: type[Registrable], given: dict[str, Any], path: str) -> tuple[str, type]:
    name = given.pop("type", kind.default_implementation)
    if not isinstance(name, str):
        raise _LocatedError(_child(path, "type"), f"must be one of: {', '.join(kind.list_available())}.")
    try:
        return name, kind.by_name(name)
    except ConfigurationError as error:
        raise _LocatedError(_child(path, "type"), error) from error


def _resolve_section(kind: type, section: Any, path: str) -> dict[str, Any]:
    if isinstance(section, str) and issubclass(kind, Registrable):
        section = {"type": section}
    if not isinstance(section, dict):
        raise _expected("a section of keys and values", section, path)
    given, resolved, cls = dict(section), dict[str, Any](), kind
    if issubclass(kind, Registrable):
        resolved["type"], cls = _choose_class(kind, given, path)

    supplied = getattr(cls, "supplied_arguments", ())
    arguments = {name: argument for name, argument in _arguments(cls).items() if name not in supplied}
    for key in given:
        if key not in arguments:
            raise _LocatedError(
                _child(path, key), f"unknown key. {suggest(str(key), [*resolved, *arguments])}"
            )
    for name, (annotation, default) in arguments.items():
        if name in given:
            resolved[name] = _resolve(annotation, given[name], _child(path, name))
        elif default is _REQUIRED and _section_kind(annotation):
            resolved[name] = _resolve(annotation, {}, _child(path, name))
        elif default is _REQUIRED:
            raise _LocatedError(_child(path, name), "this key is missing, and has no default. Add it.")
        elif default is None or isinstance(default, (*SCALAR_NAMES, list, tuple)):
            resolved[name] = None if default is None else _resolve(annotation, default, _child(path, name))
    return resolved


def _resolve(annotation: Any, value: Any, path: str) -> Any:
    origin, inner = get_origin(annotation) or annotation, get_args(annotation)
    if kind := _section_kind(annotation):
        return _resolve_section(kind, value, path)
    if origin is Annotated:
        value = _resolve(inner[0], value, path)
        for limit in inner[1:]:
            if isinstance(limit, Range) and not limit.accepts(value):
                raise _expected(limit.description, value, path)
        return value
    if origin in _UNIONS:
        return _resolve_union(inner, value, path)[1]
    if origin is Literal:
        if value not in inner:
            raise _LocatedError(path, f"'{value}' is not a choice. {suggest(str(value), map(str, inner))}")
        return value
    if origin in _LISTS:
        if not isinstance(value, list | tuple):
            raise _expected("a list", value, path)
        kinds = _item_kinds(annotation, len(value))
        if len(kinds) != len(value):
            raise _expected(f"a list of {len(kinds)}", value, path)
        return [_resolve(kinds[i], item, _child(path, i)) for i, item in enumerate(value)]
    if origin in _MAPPINGS:
        if not isinstance(value, dict):
            raise _expected("a section of keys and values", value, path)
        item_kind = inner[1] if inner else Any
        return {str(key): _resolve(item_kind, item, _child(path, key)) for key, item in value.items()}
    if annotation in SCALAR_NAMES:
        try:
            return convert_scalar(annotation, value)
        except (ValueError, OverflowError, RuntimeError) as error:
            advice = error.args[1:] if type(error) is ValueError else ()
            raise _expected(SCALAR_NAMES[annotation], value, path, *advice) from None
    return value


def _resolve_union(options: tuple[Any, ...], value: Any, path: str) -> tuple[Any, Any]:
    """The first option that accepts `value`, and the value resolved as that."""
    if value is None and types.NoneType in options:
        return types.NoneType, None
    errors = []
    for option in sorted(options, key=lambda option: (get_origin(option) or option) is not type(value)):
        if option is not types.NoneType:
            try:
                return option, _resolve(option, value, path)
            except ConfigurationError as error:
                errors.append(error)
    raise errors[0]


def _item_kinds(annotation: Any, length: int) -> tuple[Any, ...]:
    inner = get_args(annotation) or (Any, ...)
    return inner if get_origin(annotation) is tuple and inner[-1] is not ... else (inner[0],) * length


def _construct(kind: type[T], section: dict[str, Any], path: str, supplied: dict[str, Any]) -> T:
    whole, section = section, dict(section)
    cls = kind.by_name(section.pop("type")) if issubclass(kind, Registrable) else kind
    arguments = _arguments(cls)
    values = {
        key: _build(arguments[key].annotation, item, _child(path, key)) for key, item in section.items()
    }
    try:
        part = cls(**values, **{key: item for key, item in supplied.items() if key in arguments})
    except _LocatedError:
        raise
    except ConfigurationError as error:
        raise _LocatedError(path, error) from error
    getattr(part, "__dict__", {})[_BUILT_FROM] = whole
    return part


def _build(annotation: Any, value: Any, path: str) -> Any:
    origin, inner = get_origin(annotation) or annotation, get_args(annotation)
    if value is None:
        return None
    if kind := _section_kind(annotation):
        return Lazy(kind, value, path) if origin is Lazy else _construct(kind, value, path, {})
    if origin is Annotated:
        return _build(inner[0], value, path)
    if origin in _UNIONS:
        return _build(*_resolve_union(inner, value, path), path)
    if origin in _LISTS:
        kinds = _item_kinds(annotation, len(value))
        items = [_build(kinds[i], item, _child(path, i)) for i, item in enumerate(value)]
        return tuple(items) if origin is tuple else items
    if origin in _MAPPINGS:
        return {
            key: _build(inner[1] if inner else Any, item, _child(path, key)) for key, item in value.items()
        }
    return Path(value) if annotation is Path else value
