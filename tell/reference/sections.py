"""Reads an original config key by key, so that no setting is dropped unseen."""

from collections.abc import Mapping
from typing import Any, TypeVar

from tell.common.errors import ConfigurationError, suggest
from tell.config.schema import SCALAR_NAMES, convert_scalar

T = TypeVar("T")

_REQUIRED: Any = object()


class Section:
    def __init__(self, values: Any, path: str = "") -> None:
        if not isinstance(values, dict):
            raise ConfigurationError(f"{path}: expected a section of keys and values, but got {values!r}.")
        self._values, self._path = dict(values), path
        self._known: set[str] = set()

    def error(self, key: str, message: str) -> ConfigurationError:
        return ConfigurationError(f"{self._child(key)}: {message}")

    def take(self, key: str, default: Any = _REQUIRED, kind: type | None = None) -> Any:
        """Null counts as absent."""
        self._known.add(key)
        value = self._values.pop(key, None)
        if value is None and default is _REQUIRED:
            raise self.error(key, "this key of an original config is missing. Add it.")
        if value is None or kind is None:
            return default if value is None else value
        try:
            return convert_scalar(kind, value)
        except (ValueError, OverflowError):
            raise self.error(key, f"expected {SCALAR_NAMES[kind]}, but got {value!r}.") from None

    def count(self, key: str, default: Any = _REQUIRED) -> Any:
        value = self.take(key, default, int)
        if value is not None and value < 1:
            raise self.error(key, f"expected 1 or more, but got {value}.")
        return value

    def section(self, key: str) -> "Section":
        return Section(self.take(key, {}), self._child(key))

    def sections(self, key: str) -> list["Section"]:
        items = self.take(key, [])
        if not isinstance(items, list):
            raise self.error(key, f"expected a list, but got {items!r}.")
        items = [{"type": item} if isinstance(item, str) else item for item in items]
        return [Section(item, self._child(f"{key}.{index}")) for index, item in enumerate(items)]

    def choose(self, key: str, choices: Mapping[str, T]) -> T:
        name = self.take(key, kind=str)
        if name not in choices:
            raise self.error(key, f"'{name}' is in none of the paper's experiments. {suggest(name, choices)}")
        return choices[name]

    def expect(self, **only: Any) -> None:
        """For settings that all of the paper's experiments share, and that have no other value here."""
        for key, expected in only.items():
            if (value := self.take(key, expected)) != expected:
                raise self.error(key, f"{value!r} is not supported. Set it to {expected!r}.")

    def ignore(self, *keys: str) -> None:
        for key in keys:
            self.take(key, None)

    def rest(self) -> dict[str, Any]:
        """The keys that the original doesn't have. They are ours, and our schema checks them."""
        return self._values

    def finish(self) -> None:
        """For a section that our configs don't have, where any further key is a mistake."""
        for key in self._values:
            raise self.error(key, f"unknown key. {suggest(str(key), self._known)}")

    def _child(self, key: str) -> str:
        return f"{self._path}.{key}" if self._path else key
