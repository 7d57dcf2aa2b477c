"""Imports the packages that register further parts."""

import importlib
import pkgutil
import sys
from collections.abc import Iterable, Iterator
from importlib.metadata import entry_points
from pathlib import Path

from tell.common.errors import ConfigurationError
from tell.common.files import read_text

ENTRY_POINT_GROUP = "tell.plugins"


def import_plugins(packages: Iterable[str] = ()) -> None:
    """Imports installed plugins, those in AllenNLP's two plugin files, and `packages`."""
    wanted = [*_discover(), *((name, "--include-package") for name in packages)]
    if wanted and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    for name, source in wanted:
        try:
            _import_with_submodules(name)
        except (ImportError, SyntaxError) as error:
            raise ConfigurationError(
                f"{source}: cannot import the plugin '{name}' ({error}). Give the name of a module that "
                "is installed or in the current folder."
            ) from error


def _discover() -> Iterator[tuple[str, str]]:
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        yield entry.module, f"entry point '{entry.name}'"
    for listing in (Path(".allennlp_plugins"), Path.home() / ".allennlp" / "plugins"):
        if listing.is_file():
            for number, line in enumerate(read_text(listing).splitlines(), start=1):
                if name := line.partition("#")[0].strip():
                    yield name, f"{listing}:{number}"


def _import_with_submodules(name: str) -> None:
    if not name or name.startswith("."):
        raise ImportError("not a module's name")
    importlib.invalidate_caches()
    module = importlib.import_module(name)
    for child in pkgutil.iter_modules(getattr(module, "__path__", [])):
        if child.name != "__main__":
            _import_with_submodules(f"{name}.{child.name}")
