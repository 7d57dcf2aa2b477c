"""Image networks: embedders give a vector for a crop, and backbones also give a grid of patches."""

import inspect
import json
import logging
import math
from collections import OrderedDict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from tell.common.errors import ConfigurationError, TellError, suggest, summary_of
from tell.common.hub import from_pretrained, pretrained_network
from tell.config import Registrable
from tell.config.schema import PositiveInt
from tell.encoders.frozen import FACENET, FrozenNetwork, find_weights, load_weights

logger = logging.getLogger(__name__)

USUAL_SIZE = 224
MOST_CROPPED_PIXELS = 89 * 10**6  # Pillow takes a larger crop for a decompression bomb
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


def reduced(image: Image.Image, most_pixels: int) -> tuple[Image.Image, int]:
    """The image within so many pixels, and the whole number that its sides were divided by."""
    factor = math.ceil(math.sqrt(image.width * image.height / most_pixels))
    return image.reduce(factor) if factor > 1 else image, factor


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
    """Gives a vector for the crop of a face or an object."""

    width: int
    input_size: int
    """Crops are stretched to a square of this side."""

    def embed(self, crops: Sequence[Image.Image]) -> Tensor:
        """Returns (crops, width)."""
        raise NotImplementedError


class Backbone(Embedder):
    """An embedder that also gives a vector for each patch of an image."""

    own_preprocessing: str | None = None
    """The settings of a model that scales and crops a photo by its own `preprocess`, for the store's key."""
    _mean: Sequence[float] = IMAGENET_MEAN
    _deviation: Sequence[float] = IMAGENET_DEVIATION

    def preprocess(self, image: Image.Image) -> Tensor:
        """The network's input (3, height, width). It scales and crops only with `own_preprocessing`."""
        return normalise(to_pixels([image], self.device), self._mean, self._deviation)[0]

    def feature_map(self, images: Sequence[Image.Image]) -> Tensor:
        """The last stage before pooling, for images of one size: (images, width, rows, columns)."""
        if self.own_preprocessing:
            return self.encode_pixels(torch.stack([self.preprocess(image) for image in images]))
        return self.encode_pixels(normalise(to_pixels(images, self.device), self._mean, self._deviation))

    def encode_pixels(self, pixels: Tensor) -> Tensor:
        return _in_fp16_on_a_gpu(lambda each: self._last_stage(self.network, each), pixels.to(self.device))

    def embed(self, crops: Sequence[Image.Image]) -> Tensor:
        return self.feature_map(crops).mean(dim=(2, 3))

    def _last_stage(self, network: Any, pixels: Tensor) -> Tensor:
        return network(pixels)

    def _measure(self, create: Callable[[], nn.Module]) -> None:
        """Sets `input_size` and `width`, by running the network without its pretrained weights."""
        for device in ("meta", "cpu"):  # meta costs nothing, but a few architectures need real values
            try:
                with torch.device("cpu"):  # even in a dry run
                    pixels = self.preprocess(Image.new("RGB", (USUAL_SIZE, USUAL_SIZE)))
                with torch.device(device), torch.no_grad(), torch.random.fork_rng(devices=[]):
                    _, self.width, _, _ = self._last_stage(create().eval(), pixels[None].to(device)).shape
                self.input_size = max(pixels.shape[1:])
                return
            except Exception as error:  # each architecture fails in its own way
                problem = summary_of(error)
        raise ConfigurationError(
            f"'{self.name}' gives no grid of patches for an image alone ({problem}). Name another model."
        )


def _as_grid(output: Tensor, pixels: Tensor, patch_size: object) -> Tensor:
    """Tokens (images, tokens, width) to (images, width, rows, columns). Other outputs are that already."""
    if output.dim() == 4:
        return output
    count, (height, width) = output.size(1), pixels.shape[2:]
    # Plain ViTs keep every patch, after their class and register tokens. Others merge patches as they go.
    if isinstance(patch_size, int) and (height // patch_size) * (width // patch_size) <= count:
        rows, columns = height // patch_size, width // patch_size
    else:
        rows = math.isqrt(count * height // width)
        columns = rows * width // height
    return output[:, -rows * columns :].mT.unflatten(2, (rows, columns))


@Embedder.register("timm")
@Backbone.register("timm")
class TimmBackbone(Backbone):
    """Any model from timm. A convolutional one sees the paper's crop, and others their own preprocessing.

    Args:
        name: Such as `resnet18.a1_in1k` or `vit_small_patch14_dinov2.lvd142m`.
        weights: A file to use in place of the download.
        input_size: The side of the square that it sees, in pixels. While this is 224, a model with its own
            preprocessing takes the size that it was trained at.
    """

    def __init__(self, name: str, weights: Path | None = None, input_size: PositiveInt = USUAL_SIZE) -> None:
        import timm

        self.name, self.input_size, self.own_weights = name.removeprefix("timm/"), input_size, weights
        self._options: dict[str, Any] = {}
        try:
            with torch.device("meta"):
                skeleton = self._create()
        except RuntimeError as error:
            known = timm.list_pretrained()
            nearest = suggest(self.name, known).partition("Valid:")[0]
            raise ConfigurationError(
                f"timm has no model '{name}'. {nearest}See timm.list_pretrained()."
            ) from error
        source = skeleton.pretrained_cfg
        self._hub_name, self._classifier = source.get("hf_hub_id", ""), source.get("classifier", ())
        size = (3, input_size, input_size)
        takes_size = not source.get("fixed_input_size") or tuple(source["input_size"]) == size
        if source.get("pool_size") and getattr(skeleton, "output_fmt", "NCHW") == "NCHW" and takes_size:
            self.width, self._mean, self._deviation = skeleton.num_features, source["mean"], source["std"]
            return
        settings = timm.data.resolve_model_data_config(skeleton)
        if input_size != USUAL_SIZE:
            settings["input_size"], self._options = size, {} if takes_size else {"img_size": input_size}
        self.own_preprocessing = json.dumps(settings, sort_keys=True)
        with torch.device("cpu"):  # even in a dry run
            self._transform = timm.data.create_transform(**settings)
        self._measure(self._create)

    def _create(self, **options: Any) -> Any:
        import timm

        return timm.create_model(self.name, num_classes=0, **self._options, **options)

    def load(self) -> nn.Module:
        from huggingface_hub import try_to_load_from_cache

        if self.own_weights:
            return load_weights(self._create(), self.own_weights, unused=self._classifier)
        try:
            cached = try_to_load_from_cache(self._hub_name or self.name, "model.safetensors")
            if isinstance(cached, str):  # timm itself would ask the hub at every start
                return self._create(pretrained=True, pretrained_cfg_overlay={"file": cached})
            logger.info("Downloading %s", self.name)
            return self._create(pretrained=True)
        except Exception as error:  # the hub's client raises many kinds
            raise TellError(
                f"Cannot get the weights of timm/{self.name} ({summary_of(error)}). Check the network, or "
                "download its model.safetensors elsewhere and give the path as `weights` in the config."
            ) from error

    def preprocess(self, image: Image.Image) -> Tensor:
        return self._transform(image)

    def _last_stage(self, network: Any, pixels: Tensor) -> Tensor:
        if self.own_preprocessing and hasattr(network, "forward_intermediates"):
            norm = not type(network).__name__.startswith("Hiera")  # which normalises only after pooling
            return network.forward_intermediates(pixels, indices=1, norm=norm, intermediates_only=True)[-1]
        return _as_grid(network.forward_features(pixels), pixels, None)


@Embedder.register("transformers")
@Backbone.register("transformers")
class TransformersBackbone(Backbone):
    """Any vision model from transformers, or the vision half of one such as CLIP, with its own preprocessing.

    Args:
        name: On the Hugging Face hub, such as `facebook/dinov2-small`, or a folder.
    """

    def __init__(self, name: str) -> None:
        from transformers import AutoModel

        self.name = self._hub_name = name
        self._config = from_pretrained("AutoConfig", name)
        self._processor = from_pretrained("AutoImageProcessor", name)
        if hasattr(self._config, "mask_ratio"):  # an MAE would hide most patches
            self._config.mask_ratio = 0.0
        vision = getattr(self._config, "vision_config", self._config)
        self._patch_size = getattr(vision, "patch_size", None)
        self.own_preprocessing = self._processor.to_json_string()
        # A folder's config can be edited while its weights stay the same.
        settings = vision.to_diff_dict()
        for key in ("transformers_version", "id2label", "label2id"):
            settings.pop(key, None)
        self.architecture = json.dumps(settings, sort_keys=True, default=str)
        self._measure(lambda: _vision_half(AutoModel.from_config(self._config, trust_remote_code=False)))

    def load(self) -> nn.Module:
        network = pretrained_network("AutoModel", self.name, unused=("pooler.",), config=self._config)
        for name, weight in network.named_parameters():
            if name.startswith("pooler."):  # a classifier has none, and random ones would change the digest
                nn.init.zeros_(weight)
        return _vision_half(network)

    def preprocess(self, image: Image.Image) -> Tensor:
        return self._processor(images=[image], return_tensors="pt")["pixel_values"][0].float()

    def _last_stage(self, network: Any, pixels: Tensor) -> Tensor:
        options = {}
        if "noise" in inspect.signature(network.forward).parameters:  # by which an MAE shuffles its patches
            count = pixels.shape[2:].numel() // network.config.patch_size**2
            options["noise"] = torch.arange(count, device=pixels.device).expand(len(pixels), -1)
        return _as_grid(network(pixel_values=pixels, **options).last_hidden_state, pixels, self._patch_size)


def _vision_half(network: nn.Module) -> nn.Module:
    return getattr(network, "vision_model", network)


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
        self, name: str = "resnet152", weights: Path | None = None, input_size: PositiveInt = USUAL_SIZE
    ) -> None:
        if name not in _RESNETS:
            raise ConfigurationError(f"torchvision has no ResNet '{name}'. {suggest(name, _RESNETS)}")
        self.name, self.input_size, self.own_weights = name, input_size, weights
        self._url = f"https://download.pytorch.org/models/{name}-{_RESNETS[name]}.pth"
        self.width = 512 if name in ("resnet18", "resnet34") else 2048  # the others have bottlenecks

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

    name, _url = FACENET.name, FACENET.source
    width = 512
    input_size = 160

    def __init__(self, weights: Path | None = None) -> None:
        self.own_weights = weights

    def load(self) -> nn.Module:
        from facenet_pytorch import InceptionResnetV1

        return load_weights(InceptionResnetV1(), find_weights(self.own_weights, self._url))

    def embed(self, crops: Sequence[Image.Image]) -> Tensor:
        # Each crop by its own statistics, as in 2019. Later facenet-pytorch uses fixed constants.
        pixels = to_pixels(crops, self.device)
        deviation, mean = torch.std_mean(pixels, dim=(1, 2, 3), keepdim=True)
        return _in_fp16_on_a_gpu(
            self.network, (pixels - mean) / deviation.clamp(min=pixels[0].numel() ** -0.5)
        )
