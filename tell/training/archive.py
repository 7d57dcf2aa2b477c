"""model.tar.gz: a config and safetensors weights. It is read in memory, and never unpacked."""

import gzip
import io
import json
import tarfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.torch
from safetensors import SafetensorError
from torch import Tensor

from tell import __version__
from tell.common.errors import TellError, summary_of
from tell.common.files import atomic
from tell.common.formats import check_stamp, stamp
from tell.model import Model


class SavedModel(NamedTuple):
    config: dict[str, Any]
    weights: dict[str, Tensor]
    pretrained: dict[str, str]
    """The digest of each frozen network that it was trained with, by name."""


def pretrained_digests(model: Model) -> dict[str, str]:
    return {
        f"{context}: {network.name}": network.weights_digest()
        for context, extractor in model.extractors.items()
        for network in extractor.networks()
    }


def save_weights(model: Model, path: Path) -> None:
    # Copies, since safetensors refuses tensors that share memory, as a plugin's tied weights do.
    weights = {name: tensor.to("cpu", copy=True).contiguous() for name, tensor in model.state_dict().items()}
    with atomic(path) as temporary:
        temporary.write_bytes(safetensors.torch.save(weights))


def write_archive(path: Path, config: dict[str, Any], weights: Path, pretrained: dict[str, str]) -> None:
    meta = stamp("archive") | {"tell_version": __version__, "pretrained": pretrained}
    # Weights hardly compress, so the quickest level does.
    with atomic(path) as temporary, tarfile.open(temporary, "w:gz", compresslevel=1) as archive:
        for name, content in (("meta.json", meta), ("config.json", _portable(config))):
            encoded = json.dumps(content, indent=2).encode()
            archive.addfile(_member(name, len(encoded)), io.BytesIO(encoded))
        with weights.open("rb") as stream:
            archive.addfile(_member("weights.safetensors", weights.stat().st_size), stream)


def read_archive(path: Path) -> SavedModel:
    names = ("meta.json", "config.json", "weights.safetensors")
    try:
        with gzip.open(path) as unzipped, tarfile.open(fileobj=unzipped, mode="r:") as archive:
            files = {
                member.name.removeprefix("./"): stream.read()
                for member in archive
                if member.isfile()
                and member.name.removeprefix("./") in names
                and (stream := archive.extractfile(member))
            }
            while unzipped.read(1 << 20):  # gzip verifies its checksum only at the end
                pass
        meta = dict(json.loads(files.get("meta.json", "{}")))
        check_stamp("archive", meta, path)
        config = _portable(json.loads(files["config.json"]))
        return SavedModel(
            config, safetensors.torch.load(files["weights.safetensors"]), dict(meta["pretrained"])
        )
    except (
        OSError,
        EOFError,
        zlib.error,
        tarfile.TarError,
        SafetensorError,
        KeyError,
        TypeError,
        ValueError,
    ) as error:
        raise TellError(
            f"{path}: this is not a whole model archive ({summary_of(error)}). Copy it again."
        ) from error


def _portable(config: dict[str, Any]) -> dict[str, Any]:
    """Where features are stored is for the machine that loads an archive to say."""
    return config | {"store": {}}


def _member(name: str, size: int) -> tarfile.TarInfo:
    member = tarfile.TarInfo(name)
    member.size = size
    return member
