"""Parts that a config can name."""

import importlib
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, ClassVar, TypeVar

from tell.common.errors import ConfigurationError, suggest

ClassT = TypeVar("ClassT", bound=type)


class Configurable:
    """A class that a config section can build: the section's keys are its constructor's arguments."""

    supplied_arguments: ClassVar[tuple[str, ...]] = ()
    """Constructor arguments that the program passes, and a config cannot."""


_registry: defaultdict[type, dict[str, type]] = defaultdict(dict)
_may_import = ContextVar("may_import", default=True)


@contextmanager
def without_imports() -> Iterator[None]:
    """For configs from elsewhere: a dotted `type` then finds only modules that are already imported."""
    token = _may_import.set(False)
    try:
        yield
    finally:
        _may_import.reset(token)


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
            if taken is not None and not exist_ok:
                raise ConfigurationError(
                    f"The {cls.__name__} '{name}' is already registered by {taken.__module__}. "
                    "Choose another name, or pass exist_ok=True to replace it."
                )
            _registry[cls][name] = subclass
            return subclass

        return add

    @classmethod
    def list_available(cls) -> list[str]:
        return sorted(_registry[cls])

    @classmethod
    def by_name(cls, name: str) -> type[Any]:
        """The class registered as `name`, or the subclass at that dotted path."""
        if name in _registry[cls]:
            return _registry[cls][name]
        module, _, attribute = name.rpartition(".")
        if not module or name.startswith("."):
            raise ConfigurationError(
                f"no {cls.__name__} is called '{name}'. {suggest(name, _registry[cls])} "
                "A plugin's parts need --include-package."
            )
        if not _may_import.get() and module not in sys.modules:
            raise ConfigurationError(
                f"a saved model names '{name}'. If you trust that code, add --include-package {module}."
            )
        try:
            found = getattr(importlib.import_module(module), attribute)
        except (ImportError, AttributeError) as error:
            raise ConfigurationError(
                f"cannot import '{name}' ({error}). {suggest(name, _registry[cls])}"
            ) from error
        if not (isinstance(found, type) and issubclass(found, cls)):
            raise ConfigurationError(f"'{name}' is not a {cls.__name__}. {suggest(name, _registry[cls])}")
        return found
