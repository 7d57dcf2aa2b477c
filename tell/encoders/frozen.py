"""Pretrained networks that training never changes."""

import hashlib
import pickle
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from tell.common.errors import TellError, summary_of


class FrozenNetwork:
    """Loads at first use, and stays in evaluation mode.

    It is deliberately no nn.Module, so its weights reach no optimiser, checkpoint or archive.
    """

    name: str
    own_weights: Path | Mapping[str, Tensor] | None = None
    """The user's weights, for `load` to use in place of a download. They travel in model archives."""
    _network: nn.Module | None = None
    _digest: str | None = None
    _device = torch.device("cpu")

    def load(self) -> nn.Module:
        raise NotImplementedError

    @property
    def network(self) -> nn.Module:
        if self._network is None:
            # Building a network draws random numbers, which must not shift a run's dropout.
            with torch.random.fork_rng(devices=[]), torch.inference_mode(False):
                self._network = self.load().eval().requires_grad_(False).to(self._device)
        return self._network

    @property
    def device(self) -> torch.device:
        return self._device

    def move_to(self, device: torch.device) -> None:
        self._device = device
        if self._network is not None:
            self._network.to(device)

    def release(self) -> None:
        """Frees the weights until they are next needed."""
        self._network = None

    def weights_digest(self) -> str:
        if self._digest is None:
            self._digest = digest_of(self.network.state_dict().values())
        return self._digest


def digest_of(tensors: Iterable[Tensor]) -> str:
    """Sorted and nameless, since libraries rename and reorder their layers between versions."""
    arrays = (each.detach().cpu().contiguous().numpy() for each in tensors if each.is_floating_point())
    return hashlib.sha256(
        b"".join(sorted(hashlib.sha256(each.ravel().data).digest() for each in arrays))
    ).hexdigest()


def read_weights(source: Path | str) -> dict[str, Tensor]:
    """Reads a safetensors or torch file, or downloads one from a URL. No pickled code is run."""
    if isinstance(source, str):
        try:
            return torch.hub.load_state_dict_from_url(source, map_location="cpu", weights_only=True)
        except (OSError, RuntimeError, EOFError, pickle.UnpicklingError) as error:
            raise TellError(
                f"Cannot get the pretrained weights at {source} ({summary_of(error)}). Download the file "
                "elsewhere, and give its path as `weights` in the config."
            ) from error
    try:
        if source.suffix == ".safetensors":
            return load_file(source)
        with warnings.catch_warnings(action="ignore"):  # about old pickle protocols
            weights = torch.load(source, map_location="cpu", weights_only=True)
    except FileNotFoundError as error:
        raise TellError(f"{source}: there is no such file of weights. Correct the path.") from error
    except (PermissionError, IsADirectoryError):
        raise  # the file may be sound
    except Exception as error:  # unpickling a damaged file raises many kinds
        raise TellError(
            f"{source}: this is damaged, or holds more than plain weights. Get it again."
        ) from error
    if not isinstance(weights, dict) or not all(
        isinstance(name, str) and isinstance(each, Tensor) for name, each in weights.items()
    ):
        raise TellError(f"{source}: this is not a plain table of weights. Give a file such as best.th.")
    return weights


def load_weights(network: nn.Module, source: Path | str | Mapping[str, Tensor]) -> nn.Module:
    """Fills all of `network`. The file may hold more, such as a classifier."""
    weights, where = (
        (source, "The archive") if isinstance(source, Mapping) else (read_weights(source), source)
    )
    try:
        missing, unused = network.load_state_dict(weights, strict=False)
    except (RuntimeError, TypeError) as error:
        raise TellError(f"{where}: these weights are of another network. Correct the config.") from error
    if missing:
        raise TellError(f"{where}: it has no {missing[0]}, so it is of another network. Correct the config.")
    # A deeper ResNet has every weight of a shallower one, in the same shapes.
    stages = {name.partition(".")[0] for name in network.state_dict()}
    if deeper := [name for name in unused if name.partition(".")[0] in stages]:
        raise TellError(f"{where}: it has {deeper[0]}, so it is of a larger network. Correct the config.")
    return network
