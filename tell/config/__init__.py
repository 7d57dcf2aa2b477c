"""The registry, and the way from a config file to objects."""

from tell.common.errors import ConfigurationError
from tell.config.files import load_config
from tell.config.plugins import import_plugins
from tell.config.registry import Configurable, Registrable
from tell.config.schema import Lazy, build, resolve

__all__ = [
    "Configurable",
    "ConfigurationError",
    "Lazy",
    "Registrable",
    "build",
    "import_plugins",
    "load_config",
    "resolve",
]
