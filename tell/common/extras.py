"""The optional parts. An import of tell's that fails for want of one says how to install it."""

import importlib.util
import shlex
import shutil
import sys
from collections.abc import Iterable
from types import FrameType
from typing import NamedTuple

from tell.common.errors import TellError


class Extra(NamedTuple):
    purpose: str
    requirements: tuple[str, ...]
    """As in pyproject.toml."""
    modules: tuple[str, ...]


EXTRAS = {
    "serve": Extra(
        "The web page",
        ("anyio>=4", "fastapi>=0.115,<1", "python-multipart>=0.0.18", "starlette>=0.40", "uvicorn>=0.32,<1"),
        ("anyio", "fastapi", "python_multipart", "starlette", "uvicorn"),
    ),
    "mongo": Extra("Reading a MongoDB dump or server", ("pymongo>=4.6,<5",), ("bson", "pymongo")),
    "plots": Extra("Drawing plots", ("matplotlib>=3.9",), ("matplotlib",)),
}
_EXTRA_OF = {module: name for name, extra in EXTRAS.items() for module in extra.modules}


class MissingExtraError(TellError, ModuleNotFoundError):
    """The message ends with the command that installs it."""


def install_command(requirements: Iterable[str]) -> str:
    """For this very Python. It never names `tell`, which on the public index may be another project."""
    if importlib.util.find_spec("pip") is None and shutil.which("uv"):
        return shlex.join(["uv", "pip", "install", "--python", sys.executable, *requirements])
    return shlex.join([sys.executable, "-m", "pip", "install", *requirements])


def missing_modules(extra: str) -> list[str]:
    return [module for module in EXTRAS[extra].modules if importlib.util.find_spec(module) is None]


def require(extra: str) -> None:
    """For failing before costly work, where the import itself would come after it."""
    if missing := missing_modules(extra):
        raise _missing(missing[0])


def explain_import(error: ModuleNotFoundError) -> TellError:
    module = (error.name or "").partition(".")[0]
    if module in _EXTRA_OF:
        return _missing(module)
    return TellError(f"{error}. Run `tell doctor`, which says what this installation lacks.")


def explain_missing_extras() -> None:
    """From now on, in the Python API as in commands."""
    if not any(isinstance(finder, _LastFinder) for finder in sys.meta_path):
        sys.meta_path.append(_LastFinder())


class _LastFinder:
    """Python asks it only for a module that no other finder has. It speaks only to tell's own imports:
    other libraries probe for these modules, and expect None or the usual error."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name in _EXTRA_OF and _importer(sys._getframe(1)).startswith("tell."):
            raise _missing(name)


def _importer(frame: FrameType | None) -> str:
    while frame and frame.f_code.co_filename.startswith("<frozen importlib._bootstrap"):
        frame = frame.f_back
    return frame.f_globals.get("__name__", "") if frame else ""


def _missing(module: str) -> MissingExtraError:
    name = _EXTRA_OF[module]
    error = MissingExtraError(
        f"{EXTRAS[name].purpose} needs tell's extra [{name}], and {module} is not installed. Run:\n"
        f"  {install_command(EXTRAS[name].requirements)}"
    )
    error.name = module
    return error
