"""model.tar.gz: a config and safetensors weights. It is read in memory, and never unpacked."""

import gzip
import io
import json
import logging
import tarfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.torch
from safetensors import SafetensorError
from torch import Tensor

from tell import __version__
from tell.common.errors import TellError, summary_of
from tell.common.files import atomic
from tell.common.formats import META, check_stamp, stamp
from tell.common.limits import CONFIG_BYTES, Limit, parse_json
from tell.config import build
from tell.config.plugins import plugins_listed, plugins_needed
from tell.config.registry import PluginPart
from tell.config.trust import vetted
from tell.encoders import Extractor, FrozenNetwork
from tell.models import Model
from tell.models.recipe import Recipe
from tell.models.weights import TrainedWeights, pretrained_halves, serialise

logger = logging.getLogger(__name__)

_MEMBERS = (META, "config.json", "weights.safetensors", "frozen.safetensors")
_DAMAGE = (OSError, EOFError, zlib.error, tarfile.TarError, SafetensorError, KeyError, TypeError, ValueError)
_MOST_MEMBERS = Limit(1000, "files", "Check that this is a model archive")
# Weights shrink by a tenth or so. Zeros shrink a thousand times, and could fill the memory.
_MOST_GROWTH, _ALWAYS_UNPACKED_BYTES = 10, 256 * 10**6


class SavedModel(NamedTuple):
    config: dict[str, Any]
    weights: dict[str, Tensor]
    pretrained: dict[str, str]
    """The digest of each frozen network that it was trained with."""
    frozen: Mapping[str, Tensor] = {}
    """The weights of frozen networks that came from the user's own files, which others won't have."""
    plugins: tuple[PluginPart, ...] = ()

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
    """This loads the networks, bar those of idle extractors, and those that will check themselves."""
    digests = {f"{path}: {half.name}": half.load() for path, half in pretrained_halves(model)}
    for label, network, extractor in _frozen_networks(model):
        if network.expected_digest or not extractor.is_idle:
            digests[label] = network.expected_digest or network.weights_digest()
    return digests


def frozen_weights(model: Model) -> dict[str, Tensor]:
    """Those of `SavedModel.frozen`."""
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
    kind: str, schema: type, config: dict[str, Any], pretrained: Mapping[str, str]
) -> dict[str, Any]:
    """The meta.json of a run or an archive."""
    plugins = plugins_needed(schema, config)
    return stamp(kind) | {"tell_version": __version__, "pretrained": pretrained, "plugins": plugins}


def write_archive(
    path: Path,
    config: dict[str, Any],
    model: Model,
    pretrained: Mapping[str, str],
    weights: bytes | None = None,
) -> None:
    """`weights` are trained ones in safetensors' format. By default they are the model's own."""
    meta = describe("archive", Recipe, config, pretrained)
    weights = weights or serialise(TrainedWeights(model, build(Recipe, config)).state_dict())
    contents = [json.dumps(each, indent=2).encode() for each in (meta, _portable(config))]
    contents += [weights, serialise(frozen_weights(model))]
    # Even gzip's quickest level would take most of a minute on the paper's model, to save 7%.
    with atomic(path) as temporary, tarfile.open(temporary, "w:gz", compresslevel=0) as archive:
        for name, content in zip(_MEMBERS, contents, strict=True):
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def read_archive(path: Path) -> SavedModel:
    try:
        files = _read_members(path)
        meta = _read_meta(files, path)
        config = vetted(_portable(parse_json(files["config.json"].decode(), path)), path)
        weights, frozen = (safetensors.torch.load(files[name]) for name in _MEMBERS[2:])
        return SavedModel(config, weights, dict(meta["pretrained"]), frozen, plugins_listed(meta))
    except (*_DAMAGE, RecursionError) as error:  # tarfile recurses through a chain of headers
        raise TellError(
            f"{path}: this is not a whole model archive ({summary_of(error)}). Copy it again."
        ) from error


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
    """Of its weights in an archive. An override to another file changes it."""
    return f"{label}: {getattr(network.own_weights, 'name', '')}/"
