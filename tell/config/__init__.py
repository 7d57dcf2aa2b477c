"""The registry, and the way from a config file to objects."""

from tell.common.errors import ConfigurationError as ConfigurationError
from tell.config.parsing import files_read as files_read
from tell.config.parsing import load_config
from tell.config.parsing import paths_in as paths_in
from tell.config.plugins import import_plugins as import_plugins
from tell.config.registry import Configurable, Registrable
from tell.config.registry import Missing as Missing
from tell.config.schema import Lazy, build
from tell.config.schema import resolve as resolve

__all__ = ["Configurable", "Lazy", "Registrable", "build", "load_config"]
