"""Imports that are put off: optional dependencies, and modules that take seconds to load."""

import importlib
import importlib.util
import shlex
import shutil
import sys
from collections.abc import Callable, Iterable, Mapping
from importlib.machinery import PathFinder
from typing import Any, NamedTuple

from tell.common.errors import TellError


class Extra(NamedTuple):
    purpose: str
    requirements: tuple[str, ...]
    """As in pyproject.toml."""
    modules: tuple[str, ...]


EXTRAS = {
    "serve": Extra(
        "The web page",
        (
            "anyio>=4.10",
            "fastapi>=0.115.7,<1",
            "python-multipart>=0.0.18",
            "starlette>=0.44",
            "uvicorn>=0.32,<1",
        ),
        ("anyio", "fastapi", "python_multipart", "starlette", "uvicorn"),
    ),
    "mongo": Extra("Reading a MongoDB dump or server", ("pymongo>=4.6,<5",), ("bson", "pymongo")),
    "plots": Extra("Drawing plots", ("matplotlib>=3.9",), ("matplotlib",)),
    "photos": Extra(
        "Reading HEIC and camera raw files", ("pi-heif>=1.0", "rawpy>=0.25"), ("pi_heif", "rawpy")
    ),
    "parquet": Extra("Reading Parquet", ("pyarrow>=17",), ("pyarrow",)),
}
_EXTRA_OF = {module: name for name, extra in EXTRAS.items() for module in extra.modules}


class MissingExtraError(TellError, ModuleNotFoundError):
    """The message ends with the command that installs it."""


def install_command(requirements: Iterable[str]) -> str:
    """For this very Python. It never names `tell`, which on the public index may be another project."""
    # Asked through importlib.util, setuptools would switch off the distutils that torch.compile needs.
    if PathFinder.find_spec("pip") is None and shutil.which("uv"):
        return shlex.join(["uv", "pip", "install", "--python", sys.executable, *requirements])
    return shlex.join([sys.executable, "-m", "pip", "install", *requirements])


def missing_modules(extra: str) -> list[str]:
    return [module for module in EXTRAS[extra].modules if importlib.util.find_spec(module) is None]


def require(extra: str) -> None:
    """Call it before importing an extra's modules, and before costly work that will need them."""
    if missing := missing_modules(extra):
        raise _missing(missing[0])


def explain_import(error: ModuleNotFoundError) -> TellError:
    module = (error.name or "").partition(".")[0]
    if module in _EXTRA_OF:
        return _missing(module)
    return TellError(f"{error}. Run `tell doctor`, which says what this installation lacks.")


def _missing(module: str) -> MissingExtraError:
    name = _EXTRA_OF[module]
    error = MissingExtraError(
        f"{EXTRAS[name].purpose} needs tell's extra [{name}], and {module} is not installed. Run:\n"
        f"  {install_command(EXTRAS[name].requirements)}"
    )
    error.name = module
    return error


def on_first_use(package: str, homes: Mapping[str, str]) -> Callable[[str], Any]:
    """A `__getattr__` for the package. `homes` has each name's module, relative to it."""

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module '{package}' has no attribute '{name}'")
        return getattr(importlib.import_module(homes[name], package), name)

    return find
