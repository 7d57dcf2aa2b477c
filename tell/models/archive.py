"""A trained model on disk: its archive, and its run folder as far as a reader needs that.

The archive, model.tar.gz, holds a config and safetensors weights. It is read in memory, and never unpacked.
"""

import gzip
import hashlib
import io
import json
import logging
import re
import tarfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.torch
from safetensors import SafetensorError
from torch import Tensor

from tell import __version__
from tell.common.errors import TellError, summary_of
from tell.common.files import atomic, read_json_object
from tell.common.formats import META, check_stamp, is_stamped, stamp
from tell.common.limits import CONFIG_BYTES, Limit, parse_json
from tell.config import build, resolve
from tell.config.plugins import plugins_listed, plugins_needed
from tell.config.registry import PluginPart, without_imports
from tell.config.trust import read_run_config, vetted
from tell.encoders import Extractor, FrozenNetwork
from tell.encoders.frozen import read_weights
from tell.models import Model
from tell.models.model import Recipe
from tell.models.weights import TrainedWeights, pretrained_halves, serialise
from tell.text import Tokenizer

logger = logging.getLogger(__name__)

PHOTOS = "trained_photos.bin"
"""In a run or an archive: the start of each training photo's digest, sorted."""

_PHOTO_KEY = np.dtype("S8")
_PROBE_CHARACTERS = 20_000
_MEMBERS = (META, "config.json", "weights.safetensors", "frozen.safetensors", PHOTOS)
_DAMAGE = (OSError, EOFError, zlib.error, tarfile.TarError, SafetensorError, KeyError, TypeError, ValueError)
_MOST_MEMBERS = Limit(1000, "files", "Check that this is a model archive")
# Weights shrink by a tenth or so. Zeros shrink a thousand times, and could fill the memory.
_MOST_GROWTH, _ALWAYS_UNPACKED_BYTES = 10, 256 * 10**6
BEST_WEIGHTS = "best.safetensors"

# A run writes every default out, and one from release 0.1 has fp32 where the default is `auto`.
_DEFAULTED_TO_FP32 = re.compile(r"inference_precision|model\.encoders\.[^.]+\.precision")


class SavedModel(NamedTuple):
    """What a run or an archive holds."""

    config: dict[str, Any]
    weights: dict[str, Tensor]
    pretrained: dict[str, str]
    """The digest of each frozen network that it was trained with."""
    frozen: Mapping[str, Tensor] = {}
    """The weights of frozen networks that came from the user's own files, which others won't have."""
    plugins: tuple[PluginPart, ...] = ()
    tokenizers: Mapping[str, str] = {}
    """The digest of each tokeniser that it was trained with. Release 0.1 recorded none."""
    photos: bytes | None = None
    """Those that it was trained on, from `photo_keys`. Release 0.1 recorded none."""

    def trained_on(self, image_digest: bytes) -> bool:
        keys, key = np.frombuffer(self.photos or b"", _PHOTO_KEY), np.array([image_digest], _PHOTO_KEY)
        place = keys.searchsorted(key)[0]
        return keys[place : place + 1].tobytes() == key.tobytes()

    def check_tokenizers(self, model: Model, source: Path) -> None:
        """Raises if one has changed, since the weights would then read and write other words."""
        for part, digest in (tokenizer_digests(model) if self.tokenizers else {}).items():
            if self.tokenizers.get(part, digest) != digest:
                raise TellError(
                    f"{source}: the tokeniser of model.{part} has changed since it was trained, so its ids "
                    "stand for other words. Restore that tokeniser's files, or train again."
                )

    def give_frozen_weights(self, model: Model) -> None:
        for label, network, extractor in _frozen_networks(model):
            if extractor.is_idle:
                network.expect(self.pretrained.get(label))
            prefix = _prefix(label, network)
            held = {
                key.removeprefix(prefix): each for key, each in self.frozen.items() if key.startswith(prefix)
            }
            if held:
                network.own_weights = _HeldWeights(held, getattr(network.own_weights, "name", ""))


class _HeldWeights(dict[str, Tensor]):
    """Keeps the name of the file that they stand for, so that they are saved under the same prefix again."""

    def __init__(self, weights: Mapping[str, Tensor], name: str) -> None:
        super().__init__(weights)
        self.name = name


def pretrained_digests(model: Model) -> dict[str, str]:
    """Of each pretrained network, which this loads, unless no photo needs it or its digest is on record."""
    digests = {f"{path}: {half.name}": half.load() for path, half in pretrained_halves(model)}
    for label, network, extractor in _frozen_networks(model):
        if network.expected_digest or not extractor.is_idle:
            digests[label] = network.expected_digest or network.weights_digest()
    return digests


def tokenizer_digests(model: Model) -> dict[str, str]:
    """Of what each tokeniser does, so that the place and the layout of its files do not count."""
    digests = {}
    for name, part in model.named_modules():
        if isinstance(tokenizer := getattr(part, "tokenizer", None), Tokenizer):
            pieces = tokenizer.decode(list(range(tokenizer.vocabulary.size)))
            behaviour = [tokenizer.vocabulary, pieces, list(tokenizer.split(pieces[:_PROBE_CHARACTERS]).ids)]
            digests[name] = hashlib.sha256(json.dumps(behaviour).encode()).hexdigest()
    return digests


def photo_keys(image_digests: Iterable[bytes], earlier: bytes | None = None) -> bytes:
    """For `SavedModel.photos`. `earlier` are those of the model that training started from."""
    keys = np.array(list(image_digests), _PHOTO_KEY)
    if len(keys) > 1 and len(np.unique(keys)) == 1:
        keys = keys[:0]  # one image for every example is a placeholder, as in a corpus of text alone
    return np.union1d(keys, np.frombuffer(earlier or b"", _PHOTO_KEY)).tobytes()


def frozen_weights(model: Model) -> dict[str, Tensor]:
    """Those that came from the user's own files, for `SavedModel.frozen`."""
    weights: dict[str, Tensor] = {}
    for label, network, extractor in _frozen_networks(model):
        try:
            state = network.network.state_dict() if network.own_weights else {}
        except (TellError, OSError) as error:
            if not extractor.is_idle:
                raise
            logger.warning("No photo has needed %s, so the model is saved without it. %s", label, error)
            continue
        weights |= {_prefix(label, network) + name: tensor for name, tensor in state.items()}
    return weights


def describe(
    kind: str, schema: type, config: dict[str, Any], model: Model, pretrained: Mapping[str, str]
) -> dict[str, Any]:
    """The meta.json of a run or an archive."""
    return stamp(kind) | {
        "tell_version": __version__,
        "pretrained": pretrained,
        "tokenizers": tokenizer_digests(model),
        "plugins": plugins_needed(schema, config),
    }


def write_archive(
    path: Path,
    config: dict[str, Any],
    model: Model,
    pretrained: Mapping[str, str],
    weights: bytes | None = None,
    photos: bytes | None = None,
) -> None:
    """`weights` are trained ones in safetensors' format. By default they are the model's own."""
    meta = describe("archive", Recipe, config, model, pretrained)
    weights = weights or serialise(TrainedWeights(model, build(Recipe, config)).state_dict())
    contents = [json.dumps(each, indent=2).encode() for each in (meta, _portable(config))]
    contents += [weights, serialise(frozen_weights(model)), *([photos] if photos else [])]
    # Even gzip's quickest level would take most of a minute on the paper's model, to save 7%.
    with atomic(path) as temporary, tarfile.open(temporary, "w:gz", compresslevel=0) as archive:
        for name, content in zip(_MEMBERS, contents, strict=False):
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def read_archive(path: Path) -> SavedModel:
    try:
        files = _read_members(path)
        meta = _read_meta(files, path)
        config = vetted(_portable(parse_json(files["config.json"].decode(), path)), path)
        weights, frozen = (safetensors.torch.load(files[name]) for name in _MEMBERS[2:4])
        return saved_model(config, weights, frozen, meta, files.get(PHOTOS), path)
    except (*_DAMAGE, RecursionError) as error:  # tarfile recurses through a chain of headers
        raise TellError(
            f"{path}: this is not a whole model archive ({summary_of(error)}). Copy it again."
        ) from error


def saved_model(
    config: dict[str, Any],
    weights: dict[str, Tensor],
    frozen: Mapping[str, Tensor],
    meta: dict[str, Any],
    photos: bytes | None,
    source: Path,
) -> SavedModel:
    """From the contents of a run or an archive."""
    pretrained, tokenizers = meta.get("pretrained", {}), meta.get("tokenizers", {})
    is_whole = isinstance(pretrained, dict) and isinstance(tokenizers, dict)
    if not is_whole or len(photos or b"") % _PHOTO_KEY.itemsize:
        raise TellError(f"{source}: its {META} or its {PHOTOS} is damaged. Copy it again.")
    return SavedModel(config, weights, pretrained, frozen, plugins_listed(meta), tokenizers, photos)


def _read_meta(files: Mapping[str, bytes], path: Path) -> dict[str, Any]:
    meta = dict(parse_json(files.get(META, b"{}").decode(), path))
    check_stamp("archive", meta, path)
    return meta


def _read_members(path: Path) -> dict[str, bytes]:
    """Only plain files of the known names. Links, devices and all else are passed over."""
    files = {}
    with _BoundedGzip(path) as unzipped, tarfile.open(fileobj=unzipped, mode="r:") as archive:
        for count, member in enumerate(archive):
            if count == _MOST_MEMBERS.most:
                raise _MOST_MEMBERS.refusal(path)
            name = member.name.removeprefix("./")
            if name == "weights.th":
                raise TellError(
                    f"{path} is AllenNLP's archive. Use `tell convert` on its config and weights."
                )
            is_plain = member.isfile() and not member.issparse()
            if name in _MEMBERS and is_plain and (stream := archive.extractfile(member)):
                limit = CONFIG_BYTES if name.endswith(".json") else unzipped.limit
                limit.check(member.size, f"{path}: {name}")
                files[name] = stream.read()
                if name == META:  # at once, since a newer archive may break the other rules
                    _read_meta(files, path)
        while unzipped.read(1 << 20):  # gzip verifies its checksum only at the end
            pass
    return files


class _BoundedGzip(gzip.GzipFile):
    """Refuses before it unpacks more than a file of weights could hold."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, "rb")
        most = _ALWAYS_UNPACKED_BYTES + _MOST_GROWTH * path.stat().st_size
        self.limit = Limit(most, "bytes when unpacked", "No real weights shrink so much, so do not trust it")

    def read(self, size: int | None = -1) -> bytes:
        if size is None or size < 0 or super().seek(0, io.SEEK_CUR) + size > self.limit.most:
            raise self.limit.refusal(self.name)
        return super().read(size)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self.limit.check(offset, self.name)
        return super().seek(offset, whence)


def _portable(config: dict[str, Any]) -> dict[str, Any]:
    """Where features are stored is for the machine that loads an archive to say. It needs no other model."""
    return config | {"store": {}, "start_from": None}


def _frozen_networks(model: Model) -> Iterator[tuple[str, FrozenNetwork, Extractor]]:
    for context, extractor in model.extractors.items():
        for network in extractor.networks():
            yield f"{context}: {network.name}", network, extractor


def _prefix(label: str, network: FrozenNetwork) -> str:
    """What its weights' names begin with in an archive. An override to another file changes it."""
    return f"{label}: {getattr(network.own_weights, 'name', '')}/"


class SavedRun:
    """The files of a run folder. `tell.training` has what writes them."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.meta = path / META
        self.config = path / "config.json"
        self.metrics = path / "metrics.json"
        self.best_weights = path / BEST_WEIGHTS
        self.frozen_weights = path / "frozen.safetensors"
        self.photos = path / PHOTOS
        self.archive = path / "model.tar.gz"
        self.card = path / "README.md"

    def is_run(self) -> bool:
        """Raises if it is a newer release's."""
        return is_stamped("run", self.meta)

    def read_meta(self) -> dict[str, Any]:
        meta = read_json_object(self.meta)
        check_stamp("run", meta, self.meta)
        return meta

    def plugins(self) -> tuple[PluginPart, ...]:
        return plugins_listed(self.read_meta())

    def read_config(self) -> dict[str, Any]:
        """For using the run's model, which may be someone else's."""
        evaluations = self.path / "evaluations"
        self._refuse_links([evaluations, *evaluations.glob("*")])
        return read_run_config(self.path)

    def read_model(self, config: dict[str, Any], weights: Path | None = None) -> SavedModel:
        """With the best epoch's weights, unless a file of others is given."""
        frozen = read_weights(self.frozen_weights) if self.frozen_weights.is_file() else {}
        trained = read_weights(weights or self.best_weights)
        return self.read_origins(config)._replace(weights=trained, frozen=frozen)

    def read_origins(self, config: dict[str, Any]) -> SavedModel:
        """What it was trained with and on, without any weights."""
        photos = self.photos.read_bytes() if self.photos.is_file() else None
        return saved_model(config, {}, {}, self.read_meta(), photos, self.path)

    def compare(self, config: dict[str, Any], schema: type, ignored: Iterable[str]) -> list[str]:
        """How a config that `schema` resolved differs from the run's, in words."""
        if not self.config.exists():
            return []
        stored = read_json_object(self.config)
        # A run from before a key was added counts as having its default.
        with suppress(TellError), without_imports():
            stored = resolve(schema, stored)
        return list(_differences(stored, config, "", set(ignored)))

    def _refuse_links(self, written: Iterable[Path]) -> None:
        for path in written:
            if path.is_symlink():
                raise TellError(
                    f"{path} is a link, so writing there could change files outside the run. Delete the "
                    "link, or put the real thing in its place. The run folder itself may be a link."
                )


def _differences(stored: Any, given: Any, path: str, ignored: set[str]) -> Iterator[str]:
    if path in ignored or ((stored, given) == ("fp32", "auto") and _DEFAULTED_TO_FP32.fullmatch(path)):
        return
    if isinstance(stored, dict) and isinstance(given, dict):
        for key in stored | given:
            yield from _differences(stored.get(key), given.get(key), f"{path}.{key}".lstrip("."), ignored)
    elif stored != given:
        yield f"{path} was {stored!r} and is now {given!r}"
