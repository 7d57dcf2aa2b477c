"""Imports the packages that register further parts."""

import importlib
import logging
import pkgutil
import sys
from collections.abc import Iterable, Iterator
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from tell.common.errors import ConfigurationError
from tell.common.files import read_text
from tell.config.registry import PluginPart, noting_plugin_parts
from tell.config.schema import resolve
from tell.config.trust import holds_saved_model

logger = logging.getLogger(__name__)

ENTRY_POINT_GROUP = "tell.plugins"

_LOCAL_LISTING = Path(".allennlp_plugins")
_imported: set[str] = set()


def import_plugins(packages: Iterable[str] = ()) -> None:
    """Imports installed plugins, those in AllenNLP's two plugin files, and `packages`."""
    named = [(name, "--include-package") for name in packages]
    is_in_model = Path("config.json").exists() and holds_saved_model(Path())
    if is_in_model and _LOCAL_LISTING.exists():
        logger.warning("%s is ignored in a saved model's folder. Use --include-package.", _LOCAL_LISTING)
    wanted = [*_discover([] if is_in_model else [_LOCAL_LISTING]), *named]
    if (named if is_in_model else wanted) and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    for name, source in wanted:
        try:
            _import_with_submodules(name)
        except (ImportError, SyntaxError) as error:
            raise ConfigurationError(
                f"{source}: cannot import the plugin '{name}' ({error}). Give the name of a module that "
                "is installed or in the current folder."
            ) from error
        _imported.add(name)


def plugins_needed(kind: type, config: dict[str, Any]) -> list[dict[str, str]]:
    """For a saved model's meta.json: the config's parts that are not tell's, and what to import for each."""
    with noting_plugin_parts() as parts:
        resolve(kind, config)
    return [part._replace(module=_imported_as(part.module))._asdict() for part in sorted(parts)]


def plugins_listed(meta: dict[str, Any]) -> tuple[PluginPart, ...]:
    """What `plugins_needed` wrote. It only ever serves to refuse, so anything else there is passed over."""
    listed = meta.get("plugins")
    return tuple(
        PluginPart(*(str(each.get(field)) for field in PluginPart._fields))
        for each in (listed if isinstance(listed, list) else ())
        if isinstance(each, dict)
    )


def _imported_as(module: str) -> str:
    return min((each for each in _imported if f"{module}.".startswith(f"{each}.")), key=len, default=module)


def _discover(local: list[Path]) -> Iterator[tuple[str, str]]:
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        yield entry.module, f"entry point '{entry.name}'"
    for listing in (*local, Path.home() / ".allennlp" / "plugins"):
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
