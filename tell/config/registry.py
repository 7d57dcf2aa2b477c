"""Parts that a config can name."""

import importlib
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, ClassVar, NamedTuple, TypeVar

from tell.common.errors import ConfigurationError, suggest

ClassT = TypeVar("ClassT", bound=type)


class Configurable:
    """A class that a config section can build: the section's keys are its constructor's arguments."""

    supplied_arguments: ClassVar[tuple[str, ...]] = ()
    """Constructor arguments that the program passes, and a config cannot."""


class Missing(NamedTuple):
    """Data or weights that a part needs, and that are not on this machine."""

    what: str
    remedy: str
    blocks: bool = True
    """False for what downloads by itself, or may never be needed."""

    def __str__(self) -> str:
        return f"{self.what}. {self.remedy}"


class PluginPart(NamedTuple):
    kind: str
    name: str
    module: str
    """The one that registers it."""


_registry: defaultdict[type, dict[str, type]] = defaultdict(dict)
_plugin_modules: dict[tuple[type, str], str] = {}
_saved_with: ContextVar[tuple[PluginPart, ...] | None] = ContextVar("saved_with", default=None)
_used: ContextVar[set[PluginPart] | None] = ContextVar("used", default=None)


@contextmanager
def without_imports(saved_with: Iterable[PluginPart] = ()) -> Iterator[None]:
    """For configs from elsewhere: a dotted `type` then finds only modules that are already imported.

    A part among `saved_with` must come from a plugin again, even if tell has one of that name.
    """
    token = _saved_with.set(tuple(saved_with))
    try:
        yield
    finally:
        _saved_with.reset(token)


@contextmanager
def noting_plugin_parts() -> Iterator[set[PluginPart]]:
    """Collects those that are looked up in the block."""
    used: set[PluginPart] = set()
    token = _used.set(used)
    try:
        yield used
    finally:
        _used.reset(token)


def _note(kind: type, name: str, module: str | None) -> None:
    if module and not _is_ours(module) and (used := _used.get()) is not None:
        used.add(PluginPart(kind.__name__, name, module))


def _is_ours(module: str) -> bool:
    return module.partition(".")[0] == "tell"


def _needs_plugin(part: str, module: str) -> ConfigurationError:
    return ConfigurationError(
        f"the saved model needs {part} from the plugin '{module}'. If you trust that code, install it or "
        f"add --include-package {module}."
    )


class Registrable(Configurable):
    """A kind of part. A section's `type` key picks one of the subclasses registered with the kind."""

    default_implementation: ClassVar[str | None] = None

    @classmethod
    def register(cls, name: str, exist_ok: bool = False) -> Callable[[ClassT], ClassT]:
        def add(subclass: ClassT) -> ClassT:
            if not issubclass(subclass, cls):
                raise ConfigurationError(
                    f"{subclass.__name__} cannot be registered as '{name}': make it a subclass of "
                    f"{cls.__name__}."
                )
            taken = _registry[cls].get(name)
            # A notebook's cell that is run again defines its class anew.
            is_redefined = taken not in (None, subclass) and repr(taken) == repr(subclass)
            if taken is not None and not (exist_ok or is_redefined):
                raise ConfigurationError(
                    f"The {cls.__name__} '{name}' is already registered by {taken.__module__}. "
                    "Choose another name, or pass exist_ok=True to replace it."
                )
            _registry[cls][name] = subclass
            # The caller's, since a plugin may register a class that is defined elsewhere.
            if not _is_ours(module := sys._getframe(1).f_globals.get("__name__", subclass.__module__)):
                _plugin_modules[cls, name] = module
            return subclass

        return add

    @classmethod
    def list_available(cls) -> list[str]:
        return sorted(_registry[cls])

    @classmethod
    def by_name(cls, name: str) -> type[Any]:
        """The class registered as `name`, or the subclass at that dotted path."""
        saved_with = _saved_with.get()
        for part in saved_with or ():
            if part[:2] == (cls.__name__, name) and "." not in name and (cls, name) not in _plugin_modules:
                raise _needs_plugin(f"the {cls.__name__} '{name}'", part.module)
        if name in _registry[cls]:
            _note(cls, name, _plugin_modules.get((cls, name)))
            return _registry[cls][name]
        module, _, attribute = name.rpartition(".")
        if not module or name.startswith("."):
            raise ConfigurationError(
                f"no {cls.__name__} is called '{name}'. {suggest(name, _registry[cls])} "
                "A plugin's parts need --include-package."
            )
        if saved_with is not None and module not in sys.modules:
            raise _needs_plugin(f"'{name}'", module)
        try:
            found = getattr(importlib.import_module(module), attribute)
        except (ImportError, AttributeError) as error:
            raise ConfigurationError(
                f"cannot import '{name}' ({error}). {suggest(name, _registry[cls])}"
            ) from error
        if not (isinstance(found, type) and issubclass(found, cls)):
            raise ConfigurationError(f"'{name}' is not a {cls.__name__}. {suggest(name, _registry[cls])}")
        _note(cls, name, module)
        return found
