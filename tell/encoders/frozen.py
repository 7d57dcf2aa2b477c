"""Pretrained networks that training never changes."""

import hashlib
import logging
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, ClassVar, TypeGuard

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from tell.common.errors import TellError
from tell.common.hub import is_cached, without_hub_kernels
from tell.config import Missing
from tell.encoders.catalogue import download_place
from tell.encoders.onednn import Int8Weight

logger = logging.getLogger(__name__)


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
