"""Finds a file of pretrained weights: the user's own, one that was downloaded before, or a new download."""

import hashlib
import logging
import re
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor

from tell.common.errors import TellError, summary_of
from tell.common.files import atomic
from tell.config import Missing
from tell.encoders.catalogue import CATALOGUE
from tell.encoders.frozen import FrozenNetwork

logger = logging.getLogger(__name__)

_SILENCE_SECONDS = 30
_CHECKSUM_IN_NAME = re.compile(r"-([0-9a-f]{8})\.pth$")  # how torchvision publishes a SHA-256's start


def find_weights(own: Path | Mapping[str, Tensor] | None, url: str) -> Path | Mapping[str, Tensor]:
    """`own` if it is given, else the file at `url`, which is kept where torch keeps its downloads."""
    if isinstance(own, Path) and not own.exists():
        raise TellError(f"{own}: there is no such file of weights. Correct the path, or get it from {url}")
    if own:
        return own
    if (kept := download_place(url)).is_file():
        return kept
    logger.info("Downloading %s to %s", url, kept)
    try:
        _download(url, kept)
    except OSError as error:
        key = next((f" (the paper's configs: {each.key})" for each in CATALOGUE if each.source == url), "")
        raise TellError(
            f"Cannot get the pretrained weights at {url} ({summary_of(error)}). Download the file "
            f"elsewhere. Then save it as {kept}, or give its path as `weights` in the config{key}."
        ) from error
    return kept


def missing_download(network: FrozenNetwork, url: str) -> list[Missing]:
    if network.own_weights or download_place(url).is_file():
        return FrozenNetwork.missing_inputs(network)
    remedy = f"They download at first use, from {url} to {download_place(url).parent}"
    return [Missing(f"The weights of {network.name} are not on this machine", remedy, blocks=False)]


def download_place(url: str) -> Path:
    """Where the file is, or else where it would go."""
    hub, name = Path(torch.hub.get_dir()), url.rpartition("/")[2]
    kept, kept_by_facenet_pytorch = hub / "checkpoints" / name, hub.parent / "checkpoints" / name
    return next(filter(Path.is_file, (kept, kept_by_facenet_pytorch)), kept)


def _download(url: str, path: Path) -> None:
    """Raises OSError. torch.hub's own would wait for ever, and keep a file that was cut short."""
    import httpx2

    digest, expected = hashlib.sha256(), _CHECKSUM_IN_NAME.search(url)
    with atomic(path) as temporary, temporary.open("wb") as file:
        try:
            with httpx2.stream("GET", url, follow_redirects=True, timeout=_SILENCE_SECONDS) as response:
                if response.status_code != 200:
                    raise OSError(f"the server answered {response.status_code}")
                if response.headers.get("content-type", "").startswith("text/html"):
                    raise OSError("the server sent a web page")
                for chunk in response.iter_bytes():
                    file.write(chunk)
                    digest.update(chunk)
        except httpx2.HTTPError as error:
            raise OSError(summary_of(error)) from error
        if expected and not digest.hexdigest().startswith(expected[1]):
            raise OSError("what came has the wrong checksum")
