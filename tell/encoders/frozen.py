"""Pretrained networks that training never changes: where their weights come from, and how they load."""

import hashlib
import logging
import re
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, TypeGuard

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from tell.common.errors import TellError, summary_of
from tell.common.files import atomic
from tell.common.hub import is_cached, without_hub_kernels
from tell.config import Missing
from tell.encoders.onednn import Int8Weight

logger = logging.getLogger(__name__)

_SILENCE_SECONDS = 30
_CHECKSUM_IN_NAME = re.compile(r"-([0-9a-f]{8})\.pth$")  # how torchvision publishes a SHA-256's start

_ULTRALYTICS = "https://github.com/ultralytics/yolov3/releases/download/v8"
_LETTERBOX = "Longer side to 416 by area, grey 128 to multiples of 32, RGB from 0 to 1"
_IMAGENET = "224 by 224 pixels, ImageNet's mean and deviation"
_BPE = "Byte-level BPE with no leading space, between start and end markers"
_ARTICLE = "model.encoders.article.name"
_OBJECT_DETECTOR = "model.encoders.objects.detector.weights"
_MTCNN_CHECKSUMS = {
    "pnet.pt": "a2a71925e0b9996a42f63e47efc1ca19043e69558b5c523b978d611dfae49c8f",
    "rnet.pt": "bbb937de72efc9ef83b186c49f5f558467a1d7e3453a8ece0d71a886633f6a86",
    "onet.pt": "165bfbe42940416ccfb977545cf0e976d5bf321f67083ae2aaaa5c764280118d",
}


class FrozenNetwork:
    """Loads at first use, and stays in evaluation mode.

    It is deliberately no nn.Module, so its weights reach no optimiser, checkpoint or archive.
    """

    name: str
    own_weights: Path | Mapping[str, Tensor] | None = None
    """The user's weights, for `load` to use in place of a download. They travel in model archives."""
    suits_int8: ClassVar[bool] = False
    """Whether its time goes into large linear maps, and its output bears their rounding."""
    rounding: str | None = None
    """Set by `use_int8`. It is public, and so part of the key of all that is stored."""
    _url = ""  # of its file of weights, if it downloads one
    _hub_name = ""  # or the model on the Hugging Face hub, or the folder, that it loads
    _network: nn.Module | None = None
    _digest: str | None = None
    _expected_digest: str | None = None
    _device = torch.device("cpu")

    def load(self) -> nn.Module:
        raise NotImplementedError

    def missing_inputs(self) -> list[Missing]:
        """The files that `load` needs and this machine lacks. It loads and downloads nothing."""
        if isinstance(self.own_weights, Path) and not self.own_weights.exists():
            return [Missing(f"The weights of {self.name} are not at {self.own_weights}", "Correct the path.")]
        if self.own_weights:
            return []
        if self._url and not (place := download_place(self._url)).is_file():
            remedy = f"They download at first use, from {self._url} to {place.parent}"
            return [Missing(f"The weights of {self.name} are not on this machine", remedy, blocks=False)]
        if (name := self._hub_name) and not is_cached(name):
            remedy = f"It downloads at first use, from https://huggingface.co/{name}"
            return [Missing(f"{name} is not on this machine", remedy, blocks=False)]
        if name.startswith(("/", ".", "~")) and not Path(name).expanduser().is_dir():
            return [Missing(f"There is no folder of a pretrained model at {name}", "Correct the path.")]
        return []

    def weights_type(self, device: torch.device) -> torch.dtype | None:
        """What its weights are converted to on the device, if anything."""
        return None

    @property
    def network(self) -> nn.Module:
        if self._network is None:
            # Building a network draws random numbers, which must not shift a run's dropout.
            with torch.random.fork_rng(devices=[]), torch.inference_mode(False), without_hub_kernels():
                network = self.load().eval().requires_grad_(False)
                if dtype := self.weights_type(self._device):
                    self._take_digest(network)  # of the weights as they were published
                    convert_weights(network, dtype)
                self._network = network.to(self._device)
            if self.rounding:
                Int8Weight.put_into(self._network)
        return self._network

    @property
    def device(self) -> torch.device:
        return self._device

    def move_to(self, device: torch.device) -> None:
        if self.weights_type(device) != self.weights_type(self._device):
            self.release()
        self._device = device
        if self._network is not None:
            self._network.to(device)

    def use_int8(self) -> None:
        """If that suits it. Call this before any feature is looked up."""
        if self.suits_int8:
            self.release()
            self.rounding = Int8Weight.scheme()

    def release(self) -> None:
        """Frees the weights until they are next needed."""
        self._network = None

    def weights_digest(self) -> str:
        return self._digest or self._take_digest(self.network)

    def _take_digest(self, network: nn.Module) -> str:
        if self._digest is None:
            self._digest = digest_of(network.state_dict().values())
            if self._expected_digest not in (None, self._digest):
                logger.warning(
                    "The model was trained with other pretrained weights (%s). Captions may suffer.",
                    self.name,
                )
        return self._digest

    @property
    def expected_digest(self) -> str | None:
        return self._expected_digest

    def expect(self, digest: str | None) -> None:
        """For a network that may never load: it compares its weights with these only if it does."""
        self._expected_digest = digest


def convert_weights(network: nn.Module, dtype: torch.dtype) -> None:
    """Unlike `to`, it leaves buffers alone: rotary frequencies, for one, need all their digits."""
    for weight in network.parameters():
        if weight.is_floating_point():
            weight.data = weight.data.to(dtype)


def digest_of(tensors: Iterable[Tensor]) -> str:
    """Sorted and nameless, since libraries rename and reorder their layers between versions."""
    digests = sorted(tensor_digest(each) for each in tensors if each.is_floating_point())
    return hashlib.sha256(b"".join(digests)).hexdigest()


def tensor_digest(tensor: Tensor) -> bytes:
    """Of its bytes, so any type will do: NumPy has no bf16."""
    return hashlib.sha256(tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data).digest()


def read_tensors(path: Path) -> Any:
    """What a safetensors or torch file holds. No pickled code is run."""
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        with warnings.catch_warnings(action="ignore"):  # about old pickle protocols
            return torch.load(path, map_location="cpu", weights_only=True)
    except FileNotFoundError as error:
        raise TellError(f"{path}: there is no such file of weights. Correct the path.") from error
    except (PermissionError, IsADirectoryError):
        raise  # the file may be sound
    except Exception as error:  # unpickling a damaged file raises many kinds
        raise TellError(
            f"{path}: this is damaged, or holds more than plain weights. Get it again."
        ) from error


def is_table_of_weights(content: object) -> TypeGuard[dict[str, Tensor]]:
    return isinstance(content, dict) and all(
        isinstance(name, str) and isinstance(each, Tensor) for name, each in content.items()
    )


def read_weights(path: Path) -> dict[str, Tensor]:
    weights = read_tensors(path)
    if not is_table_of_weights(weights):
        raise TellError(f"{path}: this is not a plain table of weights. Give a file such as best.th.")
    return weights


def load_weights(
    network: nn.Module,
    source: Path | Mapping[str, Tensor],
    origin: str = "The archive",
    unused: str | tuple[str, ...] = (),
) -> nn.Module:
    """Fills all of `network`. `origin` is what errors call a mapping.

    The source may hold more: whole stages, such as a classifier, and weights whose names start with `unused`.
    """
    weights, where = (source, origin) if isinstance(source, Mapping) else (read_weights(source), str(source))
    try:
        missing, extra = network.load_state_dict(weights, strict=False)
    except (RuntimeError, TypeError) as error:
        raise TellError(f"{where}: these weights are of another network. Correct the config.") from error
    if missing:
        raise TellError(f"{where}: it has no {missing[0]}, so it is of another network. Correct the config.")
    # A deeper ResNet has every weight of a shallower one, in the same shapes.
    stages = {name.partition(".")[0] for name in network.state_dict()}
    if deeper := [name for name in extra if name.partition(".")[0] in stages and not name.startswith(unused)]:
        raise TellError(f"{where}: it has {deeper[0]}, so it is of a larger network. Correct the config.")
    return network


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


@dataclass(frozen=True)
class Pretrained:
    """A pretrained file's origin. `CATALOGUE` has one for each that a default or a config in expt/ names."""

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
