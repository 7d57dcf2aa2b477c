"""The frozen half of an encoder, and the description of it that names its features in the store."""

import ast
import hashlib
import inspect
import json
import sys
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cache, partial
from importlib.util import resolve_name
from pathlib import Path, PurePath
from types import CodeType, FunctionType
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from tell.common.errors import ConfigurationError, DataError
from tell.common.fingerprints import file_digest
from tell.common.graphs import Graphed
from tell.config import Missing
from tell.data import Context, Example, StoredFeature
from tell.data.batch import Features
from tell.data.dataset import Dataset, Labelled
from tell.data.passes import Watch
from tell.encoders.frozen import FrozenNetwork

_PARSING = threading.Lock()  # Python 3.11's ast.parse fails if two threads are in it

_LACKING = -1


class Extractor:
    """Computes features that depend only on `content`, on its settings and on its frozen networks.

    Its settings are its public attributes, and theirs in turn, so none can be left out of a store key. A
    plugin's code and its constructor's plain arguments count too.
    """

    version: ClassVar[int] = 1
    """Raise this when the output changes for a reason that no setting or plugin's file shows."""
    dtype: ClassVar[torch.dtype] = torch.float32
    """Of the vectors that its encoder is given. They are stored in fp16."""
    _stored: "StoredVectors | None" = None
    _is_described = False
    _plain_arguments: dict[str, Any]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        """Notes the constructor's plain arguments, which a plugin may keep in private attributes."""
        extractor, given = super().__new__(cls), dict(enumerate(args)) | kwargs
        extractor._plain_arguments = {str(key): each for key, each in given.items() if _is_setting(each)}
        return extractor

    @property
    def stored(self) -> "StoredVectors | None":
        """A photo that brings these needs no extracting."""
        return self._stored

    @property
    def is_idle(self) -> bool:
        """Whether every photo so far has brought its vectors, so that the weights need not even exist."""
        return self.stored is not None and not self._is_described

    def content(self, example: Example) -> bytes:
        """All that `extract` reads of the example, or a digest of it."""
        raise NotImplementedError

    def extract(self, examples: Sequence[Example]) -> list[Features]:
        """For each example, `vectors` (positions, ..., width) and any other fields of a Context."""
        raise NotImplementedError

    def read_stored(self, example: Example) -> Features | None:
        """What the photo brings, with the fields that `extract` gives, or None if it brings nothing."""
        return {"vectors": self.stored.read(example)} if self.stored and self.stored.are_in(example) else None

    def missing_inputs(self) -> list[Missing]:
        """The files that its networks need and this machine lacks. It loads and downloads nothing."""
        # An extractor may be a frozen network itself.
        own = FrozenNetwork.missing_inputs(self) if isinstance(self, FrozenNetwork) else []
        return own + [item for each in self.networks() if each is not self for item in each.missing_inputs()]

    def check_data(self, datasets: Sequence[Dataset]) -> None:
        """Raises now what would otherwise be raised for one of these photos, hours later."""

    def expand_features(self, features: Features) -> Features:
        """Quick work on the host between the store and the batch. Several threads may call it at once."""
        return features

    def networks(self) -> list[FrozenNetwork]:
        return list(networks_in(self))

    def describe(self) -> dict[str, Any]:
        """Settings, versions and weight digests. This loads the networks."""
        description = _describe(self)
        self._is_described = True
        return description

    def fingerprint(self) -> str:
        return hashlib.sha256(json.dumps(self.describe(), sort_keys=True).encode()).hexdigest()[:24]


class TokenExtractor(Extractor, FrozenNetwork):
    """One in two stages, so that its network can run on a padded batch, inside a CUDA graph.

    Its `content` and `extract` also take an example's `tokens` in place of the example.
    """

    _graphed: Graphed | None = None

    def tokens(self, example: Example) -> Features:
        """`token_ids` and `spans`."""
        raise NotImplementedError

    def embed(self, ids: Tensor, mask: Tensor) -> Tensor:
        """(batch, positions) to (batch, positions, ..., width)."""
        raise NotImplementedError

    def graphed_embed(self) -> Graphed:
        """`embed`, for batches of a few shapes."""
        self._graphed = self._graphed or Graphed(self.embed, "the frozen text encoder", self.device)
        return self._graphed

    def release(self) -> None:
        super().release()
        if self._graphed:
            self._graphed.forget()  # its graphs point at those weights

    def content(self, example: Example | Features) -> bytes:
        tokens = self._tokens(example)
        return json.dumps([tokens["token_ids"].tolist(), tokens["spans"].tolist()]).encode()

    def extract(self, examples: Sequence[Example | Features]) -> list[Features]:
        rows = list(map(self._tokens, examples))
        ids = Context.collate([{"vectors": row["token_ids"]} for row in rows], self.device)
        vectors = self.embed(ids.vectors, ids.mask)
        return [
            row | {"vectors": each[: len(row["token_ids"])]} for row, each in zip(rows, vectors, strict=True)
        ]

    def _tokens(self, given: Example | Features) -> Features:
        return given if isinstance(given, dict) else self.tokens(given)


class DerivedExtractor(Extractor):
    """A cheap function of another extractor's features, which may then come from the store or another run."""

    def __init__(self, origin: Extractor) -> None:
        self.origin = origin

    def content(self, example: Example) -> bytes:
        return self.origin.content(example)

    def extract(self, examples: Sequence[Example]) -> list[Features]:
        return self.from_origin(self.origin.extract(examples))

    def from_origin(self, rows: Sequence[Features]) -> list[Features]:
        return [row | {"vectors": self.derive(row["vectors"])} for row in rows]

    def derive(self, vectors: Tensor) -> Tensor:
        """Of one example, or of a batch."""
        raise NotImplementedError


@dataclass(frozen=True)
class StoredVectors:
    """Reads the vectors that come with a corpus, under one name in each photo's `features`."""

    name: str
    width: int
    limit: int | None = None
    layers: int | None = None

    def are_in(self, example: Example) -> bool:
        """A photo that says that none were found has them."""
        return self.name in example.photo.features

    def read(self, example: Example) -> Tensor:
        """(positions, width), or (positions, layers, width) if `layers` is set."""
        features = example.photo.features
        if self.name not in features:
            others = f" (it has {', '.join(features)})" if features else ""
            raise DataError(
                f"The photo {example.image.path} has no '{self.name}' in its \"features\"{others}. "
                "Give it the path of a .npy file there, or null if none were found."
            )
        return self.load(features[self.name])

    def load(self, feature: StoredFeature | None) -> Tensor:
        if feature is None or not len(values := feature.load()):
            return torch.zeros((0, self.layers, self.width) if self.layers else (0, self.width))
        self._check_shape(feature, values.shape)
        if values.ndim == 3 and not self.layers:
            values = values[:, -1]
        return torch.from_numpy(values[: self.limit])

    def lacking(self, dataset: Dataset) -> list[int]:
        """The indices of the photos without them. Raises now what `read` would raise for any other."""

        def count(labelled: Labelled, watch: Watch) -> int:
            if not self.are_in(labelled.example):
                return _LACKING
            if feature := labelled.example.photo.features[self.name]:
                watch.add(feature.path)
            return len(self.read(labelled.example))

        counts = dataset.measure(f"Checking the stored {self.name}", [self.width, self.layers], count, "i4")
        return np.flatnonzero(counts == _LACKING).tolist()

    def _check_shape(self, feature: StoredFeature, shape: tuple[int, ...]) -> None:
        expected = (self.layers, self.width) if self.layers else (self.width,)
        if (shape[1:] if self.layers else shape[-1:]) != expected or 0 in shape[1:]:
            raise DataError(
                f"{feature} has the shape {shape}, but the encoder of '{self.name}' expects "
                f"(positions, {', '.join(map(str, expected))}). Correct the file, or the encoder's "
                "width and layers."
            )


def networks_in(part: object) -> Iterator[FrozenNetwork]:
    if isinstance(part, FrozenNetwork):
        yield part
    for value in _settings(part).values():
        yield from networks_in(value)


def move_networks(part: object, device: torch.device) -> None:
    for network in networks_in(part):
        network.move_to(device)


def _is_setting(value: object) -> bool:
    if isinstance(value, dict | list | tuple):
        return all(map(_is_setting, _settings(value).values()))
    return value is None or isinstance(value, str | int | float | PurePath)


def _settings(part: object) -> dict[str, Any]:
    if isinstance(part, dict):
        return {str(key): value for key, value in part.items()}
    if isinstance(part, list | tuple):
        return {str(index): value for index, value in enumerate(part)}
    if isinstance(part, type):
        return {}
    # Weights count by their digest, wherever they came from.
    attributes = getattr(part, "__dict__", {}).items()
    return {name: value for name, value in attributes if not name.startswith("_") and name != "own_weights"}


def _describe(part: object) -> Any:
    if part is None or isinstance(part, str | int | float):
        return part
    if isinstance(part, PurePath):
        return [str(part), file_digest(Path(part)).hex()] if Path(part).is_file() else str(part)
    if isinstance(part, Enum):
        return repr(part)
    if isinstance(part, partial):
        return _describe([part.func, part.args, part.keywords])
    if isinstance(part, FunctionType | type):
        return [part.__qualname__, plugin_digest(part, is_part=False)]
    if isinstance(part, Tensor | np.ndarray | nn.Module) or not (
        isinstance(part, dict | list | tuple) or hasattr(part, "__dict__")
    ):
        raise ConfigurationError(
            f"An extractor's attribute of type {type(part).__name__} cannot be part of a store key. Keep "
            "weights in a FrozenNetwork, and start other such attributes' names with an underscore."
        )
    description = {name: _describe(value) for name, value in _settings(part).items()}
    description["class"] = f"{type(part).__name__} {getattr(part, 'version', 1)}"
    if code := plugin_digest(type(part), isinstance(part, Extractor | FrozenNetwork)):
        description["code"] = code
        description["arguments"] = _describe(getattr(part, "_plain_arguments", None))
    if isinstance(part, FrozenNetwork):
        description["weights_digest"] = part.weights_digest()
    return description


def plugin_digest(definition: type | FunctionType, is_part: bool) -> str | None:
    """Of a plugin's code, so that an edited extractor does not get the old one's stored features.

    None for tell's own code, whose parts have a `version` instead, and for that of libraries.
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
        yield code.co_code, code.co_names, [each for each in code.co_consts if _has_stable_repr(each)]
        for name in code.co_names:
            value = function.__globals__.get(name)
            if getattr(value, "__module__", None) == function.__module__:
                yield from _running_code(value, seen)
            elif name.isupper() and _has_stable_repr(value) and _file_of(function) is None:
                yield value


def _has_stable_repr(value: object) -> bool:
    """Whether its repr is the same in every process."""
    return (
        all(map(_has_stable_repr, value))
        if isinstance(value, tuple)
        else isinstance(value, str | bytes | int | float)
    )
