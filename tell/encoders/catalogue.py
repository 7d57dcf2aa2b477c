"""Where pretrained files come from, and their download."""

import hashlib
import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from tell.common.errors import TellError, summary_of
from tell.common.files import atomic

logger = logging.getLogger(__name__)

_SILENCE_SECONDS = 30
_CHECKSUM_IN_NAME = re.compile(r"-([0-9a-f]{8})\.pth$")  # how torchvision publishes a SHA-256's start


@dataclass(frozen=True)
class Pretrained:
    """`CATALOGUE` has one for every file that a default or a config in expt/ names."""

    name: str
    source: str
    preprocessing: str
    key: str
    """Where a local path goes: the config key as the configs in expt/ have it, or a flag."""
    licence: str | None = None
    """As its publisher states it. None is unknown."""
    sha256: str | None = None
    """Of the file of weights, computed from a copy. None is unknown."""


def _on_hub(
    name: str, preprocessing: str, key: str, licence: str | None = None, sha256: str | None = None
) -> Pretrained:
    """The checksum is of its model.safetensors."""
    return Pretrained(name, f"https://huggingface.co/{name}", preprocessing, key, licence, sha256)


_ULTRALYTICS = "https://github.com/ultralytics/yolov3/releases/download/v8"
_LETTERBOX = "Longer side to 416 by area, grey 128 to multiples of 32, RGB from 0 to 1"
_IMAGENET = "224 by 224 pixels, ImageNet's mean and deviation"
_BPE = "Byte-level BPE with no leading space, between start and end markers"
_ARTICLE = "model.encoders.article.name"
_OBJECT_DETECTOR = "model.encoders.objects.detector.weights"

YOLO = Pretrained(
    "yolov3-spp-ultralytics.pt", f"{_ULTRALYTICS}/yolov3-spp-ultralytics.pt", _LETTERBOX, _OBJECT_DETECTOR
)
FACENET = Pretrained(
    "facenet-vggface2",
    "https://github.com/timesler/facenet-pytorch/releases/download/v2.2.9/20180402-114759-vggface2.pt",
    "160 by 160 pixels, each crop by its own mean and deviation",
    "model.encoders.faces.embedder.weights",
)
GLOVE = Pretrained(
    "glove.840B.300d.zip",
    "https://nlp.stanford.edu/data/glove.840B.300d.zip",
    "Lower case, spaCy's English words, those without a vector dropped",
    "model.encoders.article.vectors",
)
_MTCNN_CHECKSUMS = {
    "pnet.pt": "a2a71925e0b9996a42f63e47efc1ca19043e69558b5c523b978d611dfae49c8f",
    "rnet.pt": "bbb937de72efc9ef83b186c49f5f558467a1d7e3453a8ece0d71a886633f6a86",
    "onet.pt": "165bfbe42940416ccfb977545cf0e976d5bf321f67083ae2aaaa5c764280118d",
}

CATALOGUE = (
    _on_hub(
        "FacebookAI/roberta-large",
        _BPE,
        _ARTICLE,
        "MIT",
        "047c85f0b96269cd62e6f732644f067004eebd95af5b5d35965ae2528f13bf38",
    ),
    _on_hub(
        "FacebookAI/roberta-base",
        "The defaults use only its tokeniser, for captions and to measure windows",
        "model.decoder.tokenizer.name",
        "MIT",
        "5bde1d28afb363d0103324efeb5afc8b2b397fe5e04beabb9b1ef355255ade81",
    ),
    _on_hub(
        "HuggingFaceTB/SmolVLM-500M-Instruct",
        "One tile of 512 by 512 pixels, and its own chat template",
        "model.name",
        "Apache-2.0",
        "d05b567eeaf534e83d375551f068ed57b5f52d37c657197f644af5ef9db091a2",
    ),
    GLOVE,
    Pretrained(
        "resnet152",
        "https://download.pytorch.org/models/resnet152-394f9c45.pth",
        _IMAGENET,
        "model.encoders.objects.embedder.weights",
    ),
    *(
        Pretrained(
            f"mtcnn/{file}",
            "Installed with facenet-pytorch 2.5.3",
            "The whole photo as a pyramid, (value - 127.5) / 128",
            "model.encoders.faces.detector.weights",
            "MIT (the package)",
            checksum,
        )
        for file, checksum in _MTCNN_CHECKSUMS.items()
    ),
    FACENET,
    YOLO,
    Pretrained("yolov3-spp.weights", f"{_ULTRALYTICS}/yolov3-spp.weights", _LETTERBOX, _OBJECT_DETECTOR),
    _on_hub(
        "distilbert/distilroberta-base",
        _BPE,
        _ARTICLE,
        "Apache-2.0",
        "2b11ca9cf3d2cbb44cc1a93ad96aedc2894231ae6e33e2d2268c3d7b1ff97663",
    ),
    _on_hub(
        "facebook/bart-base",
        _BPE,
        _ARTICLE,
        "Apache-2.0",
        "1bd3ac8e5b3ac71c77cf18fbcd8b113e0bfceced94c5cfbbb9a2b4bb4781190b",
    ),
    _on_hub("facebook/bart-large", _BPE, _ARTICLE),
    _on_hub(
        "timm/resnet18.a1_in1k",
        _IMAGENET,
        "model.encoders.image.backbone.weights",
        "Apache-2.0",
        "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    ),
    _on_hub(
        "facebook/detr-resnet-50",
        "Shorter side to the config's size, ImageNet's mean and deviation",
        "model.encoders.objects.detector.name",
        "Apache-2.0",
        "830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81",
    ),
    _on_hub(
        "google/siglip-base-patch16-224",
        "224 by 224 pixels, from -1 to 1, and text padded in full",
        "search.match.similarity.name",
        "Apache-2.0",
        "2c63cb7d1f2e95ba501893cbb8faeb4ea9a3af295498d35097126228659c2af8",
    ),
    Pretrained(
        "en_core_web_lg",
        "Installed by spacy download, or from conda-forge",
        "Text as written, for scoring names",
        "--spacy-model",
        "MIT (version 3.8.0)",
    ),
)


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
