"""A digest of a plugin's code, so that an edited extractor does not get the features of the old one."""

import ast
import hashlib
import inspect
import sys
import threading
from collections.abc import Iterator
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from types import CodeType, FunctionType

_PARSING = threading.Lock()  # Python 3.11's ast.parse fails if two threads are in it


def plugin_digest(definition: type | FunctionType, is_part: bool) -> str | None:
    """None for tell's own code, whose parts have a `version` instead, and for that of libraries.

    An installed package counts as a plugin only if the definition `is_part`, such as an extractor.
    """
    digest, is_plugins = hashlib.sha256(), False
    for each in definition.__mro__ if isinstance(definition, type) else [definition]:
        package = each.__module__.partition(".")[0]
        is_installed = _is_installed(_file_of(each))
        if package == "tell" or package in sys.stdlib_module_names or (is_installed and not is_part):
            continue
        is_plugins = True
        with _PARSING:
            digest.update(_source_digest(each))
        # A notebook has no file, and a file may have been edited since it was imported.
        for member in vars(each).values() if isinstance(each, type) else [each]:
            digest.update(repr(list(_running_code(member, set()))).encode())
    return digest.hexdigest()[:24] if is_plugins else None


def _file_of(definition: type | FunctionType) -> Path | None:
    file = getattr(sys.modules.get(definition.__module__), "__file__", None)
    return Path(file) if file and file.endswith(".py") and Path(file).is_file() else None


def _is_installed(file: Path | None) -> bool:
    return file is not None and not {"site-packages", "dist-packages"}.isdisjoint(file.parts)


@cache  # so that an edit during a run does not change its key
def _source_digest(definition: type | FunctionType) -> bytes:
    """Of its file and of the plugin's other files that this imports, without comments or layout."""
    if (file := _file_of(definition)) is None:
        return b""
    own_package = definition.__module__.partition(".")[0]
    root = file.parents[definition.__module__.count(".") + (file.stem == "__init__")]
    sources: dict[Path, str] = {}
    waiting = [file]
    while waiting:
        if (file := waiting.pop()) in sources or not file.is_file():
            continue
        try:
            tree = ast.parse(file.read_bytes())
        except SyntaxError:  # it is being edited, or is never imported
            tree = ast.parse(repr(file.read_bytes()))
        sources[file] = ast.unparse(tree)
        for name in _imported(tree, ".".join(file.parent.relative_to(root).parts)):
            package = name.partition(".")[0]
            if package == own_package or not (package == "tell" or _is_installed(root)):
                path = root.joinpath(*name.split("."))
                waiting += [path.with_suffix(".py"), path / "__init__.py"]
    return hashlib.sha256(repr(sorted(sources.values())).encode()).digest()


def _imported(tree: ast.AST, package: str) -> Iterator[str]:
    """All names that may be modules, since `from a import b` does not say what `b` is."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= len(package.split(".")) * bool(package):
            yield (module := resolve_name("." * node.level + (node.module or ""), package))
            yield from (f"{module}.{each.name}" for each in node.names)


def _running_code(member: object, seen: set[FunctionType]) -> Iterator[object]:
    """A function's bytecode, and that of the functions beside it that it calls."""
    function = inspect.unwrap(member) if callable(member) else getattr(member, "fget", None)
    if not isinstance(function, FunctionType) or function in seen:
        return
    seen.add(function)
    codes = [function.__code__]
    for code in codes:  # which grows by nested functions and comprehensions
        codes += [each for each in code.co_consts if isinstance(each, CodeType)]
        yield code.co_code, code.co_names, [each for each in code.co_consts if _is_plain(each)]
        for name in code.co_names:
            value = function.__globals__.get(name)
            if getattr(value, "__module__", None) == function.__module__:
                yield from _running_code(value, seen)
            elif name.isupper() and _is_plain(value) and _file_of(function) is None:
                yield value


def _is_plain(value: object) -> bool:
    """Whether its repr is the same in every process."""
    return (
        all(map(_is_plain, value))
        if isinstance(value, tuple)
        else isinstance(value, str | bytes | int | float)
    )
