"""Image networks: embedders give a vector for a crop, and backbones also give a grid of patches."""

import logging
from collections import OrderedDict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from tell.common.errors import ConfigurationError, TellError, suggest, summary_of
from tell.config import Missing, Registrable
from tell.config.schema import PositiveInt
from tell.encoders.catalogue import FACENET, find_weights, missing_download
from tell.encoders.frozen import FrozenNetwork, load_weights

logger = logging.getLogger(__name__)

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_DEVIATION = (0.229, 0.224, 0.225)

# The checksum in the name of each one's IMAGENET1K_V1 file. Asking torchvision would take seconds of imports.
_RESNETS = {
    "resnet18": "f37072fd",
    "resnet34": "b627a593",
    "resnet50": "0676ba61",
    "resnet101": "63fe2227",
    "resnet152": "394f9c45",
    "resnext50_32x4d": "7cdf4587",
    "resnext101_32x8d": "8ba56ff5",
    "resnext101_64x4d": "173b62eb",
    "wide_resnet50_2": "95faca4d",
    "wide_resnet101_2": "32ee1156",
}


def to_pixels(images: Sequence[Image.Image], device: torch.device) -> Tensor:
    """RGB images of one size, as (images, 3, height, width) from 0 to 255."""
    pixels = np.stack([np.asarray(image) for image in images])
    return torch.from_numpy(pixels).to(device).permute(0, 3, 1, 2).float()


def normalise(pixels: Tensor, mean: Sequence[float], deviation: Sequence[float]) -> Tensor:
    centre, scale = pixels.new_tensor([mean, deviation])[..., None, None]
    return (pixels / 255 - centre) / scale


def _in_fp16_on_a_gpu(network: Callable[[Tensor], Tensor], pixels: Tensor) -> Tensor:
    """As the original ran its frozen networks. One that overflows is run again in fp32."""
    if pixels.is_cuda:
        with torch.autocast("cuda", torch.float16):
            if (output := network(pixels)).isfinite().all():
                return output.float()
    return network(pixels)


class Embedder(FrozenNetwork, Registrable):
    width: int
    input_size: int
    """Crops are stretched to a square of this side."""

    def embed(self, crops: Sequence[Image.Image]) -> Tensor:
        """Returns (crops, width)."""
        raise NotImplementedError


class Backbone(Embedder):
    _mean: Sequence[float] = IMAGENET_MEAN
    _deviation: Sequence[float] = IMAGENET_DEVIATION

    def feature_map(self, images: Sequence[Image.Image]) -> Tensor:
        """The last stage before pooling: (images, width, rows, columns)."""
        pixels = normalise(to_pixels(images, self.device), self._mean, self._deviation)
        return _in_fp16_on_a_gpu(self._last_stage, pixels)

    def _last_stage(self, pixels: Tensor) -> Tensor:
        return self.network(pixels)

    def embed(self, crops: Sequence[Image.Image]) -> Tensor:
        return self.feature_map(crops).mean(dim=(2, 3))


@Embedder.register("timm")
@Backbone.register("timm")
class TimmBackbone(Backbone):
    """A convolutional network from timm.

    Args:
        name: Such as `resnet18.a1_in1k`.
        weights: A file to use in place of the download.
        input_size: The side of the square that it sees, in pixels.
    """

    def __init__(self, name: str, weights: Path | None = None, input_size: PositiveInt = 224) -> None:
        import timm

        self.name, self.input_size, self.own_weights = name.removeprefix("timm/"), input_size, weights
        try:
            with torch.device("meta"):
                skeleton = self._create()
        except RuntimeError as error:
            known = timm.list_pretrained()
            nearest = suggest(self.name, known).partition("Valid:")[0]
            raise ConfigurationError(
                f"timm has no model '{name}'. {nearest}See timm.list_pretrained()."
            ) from error
        self._source = skeleton.pretrained_cfg
        if not self._source.get("pool_size") or getattr(skeleton, "output_fmt", "NCHW") != "NCHW":
            raise ConfigurationError(f"'{name}' gives no grid of patches. Name a convolutional network.")
        self.width = skeleton.num_features
        self._mean, self._deviation = self._source["mean"], self._source["std"]

    def _create(self, **options: Any) -> Any:
        import timm

        return timm.create_model(self.name, num_classes=0, **options)

    def load(self) -> nn.Module:
        from huggingface_hub import try_to_load_from_cache

        if self.own_weights:
            return load_weights(self._create(), self.own_weights)
        try:
            cached = try_to_load_from_cache(self._source.get("hf_hub_id") or self.name, "model.safetensors")
            if isinstance(cached, str):  # timm itself would ask the hub at every start
                return self._create(pretrained=True, pretrained_cfg_overlay={"file": cached})
            logger.info("Downloading %s", self.name)
            return self._create(pretrained=True)
        except Exception as error:  # the hub's client raises many kinds
            raise TellError(
                f"Cannot get the weights of timm/{self.name} ({summary_of(error)}). Check the network, or "
                "download its model.safetensors elsewhere and give the path as `weights` in the config."
            ) from error

    def _last_stage(self, pixels: Tensor) -> Tensor:
        network: Any = self.network
        return network.forward_features(pixels)


@Embedder.register("torchvision")
@Backbone.register("torchvision")
class TorchvisionBackbone(Backbone):
    """A torchvision ResNet, with the IMAGENET1K_V1 weights that the paper used.

    Args:
        name: Such as `resnet50`.
        weights: A file to use in place of the download.
        input_size: The side of the square that it sees, in pixels.
    """

    def __init__(
        self, name: str = "resnet152", weights: Path | None = None, input_size: PositiveInt = 224
    ) -> None:
        if name not in _RESNETS:
            raise ConfigurationError(f"torchvision has no ResNet '{name}'. {suggest(name, _RESNETS)}")
        self.name, self.input_size = name, input_size
        self.own_weights = weights
        self.width = 512 if name in ("resnet18", "resnet34") else 2048  # the others have bottlenecks

    @property
    def _url(self) -> str:
        return f"https://download.pytorch.org/models/{self.name}-{_RESNETS[self.name]}.pth"

    def missing_inputs(self) -> list[Missing]:
        return missing_download(self, self._url)

    def load(self) -> nn.Module:
        from torchvision import models

        source = find_weights(self.own_weights, self._url)
        resnet = models.get_model(self.name)
        stages = OrderedDict(list(resnet.named_children())[:-2])  # all but the pooling and the classifier
        return load_weights(nn.Sequential(stages), source)


@Embedder.register("facenet")
class FaceNet(Embedder):
    """Inception-ResNet-v1 trained on VGGFace2, as in the paper.

    Args:
        weights: A file to use in place of the download.
    """

    name = FACENET.name
    width = 512
    input_size = 160

    def __init__(self, weights: Path | None = None) -> None:
        self.own_weights = weights

    def missing_inputs(self) -> list[Missing]:
        return missing_download(self, FACENET.source)

    def load(self) -> nn.Module:
        from facenet_pytorch import InceptionResnetV1

        source = find_weights(self.own_weights, FACENET.source)
        return load_weights(InceptionResnetV1(), source)

    def embed(self, crops: Sequence[Image.Image]) -> Tensor:
        # Each crop by its own statistics, as in 2019. Later facenet-pytorch uses fixed constants.
        pixels = to_pixels(crops, self.device)
        deviation, mean = torch.std_mean(pixels, dim=(1, 2, 3), keepdim=True)
        return _in_fp16_on_a_gpu(
            self.network, (pixels - mean) / deviation.clamp(min=pixels[0].numel() ** -0.5)
        )
