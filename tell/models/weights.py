"""Which of a model's weights are saved: all but the frozen ones that building it gives again."""

import hashlib
import logging
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from tell.common.errors import ConfigurationError, TellError
from tell.common.files import atomic
from tell.common.hub import without_hub_kernels
from tell.encoders.frozen import tensor_digest
from tell.encoders.pretrained import PretrainedHalf
from tell.models.model import Model, Recipe

logger = logging.getLogger(__name__)

LEFT_OUT = "left_out_digest"
"""Among saved weights, a digest of the frozen ones that were left out, if there are any."""

_WRAPPED = re.compile(r"^decoder\.decoder\.")  # the `copy` decoder holds another under this name
_MOST_LISTED = 4
_SMALL_BUFFER_BYTES = 4 * 2**20  # these are always saved: a computed table's last bits vary between machines


class TrainedWeights:
    """Gives a model's state to save. Call `load_pretrained` on the model first.

    It builds the model a second time, under another seed. A frozen tensor that comes out the same is
    pretrained, and is left out for as long as it stays so. One that is random, or has changed, is saved.
    """

    def __init__(self, model: Model, recipe: Recipe) -> None:
        self._model, self._rebuilt = model, {}
        if _frozen(model):
            with torch.random.fork_rng(devices=[]):
                twin = recipe.build_model(recipe.random_seed + 1)
                load_pretrained(twin)
            self._rebuilt = {name: tensor_digest(each) for name, each in _frozen(twin).items()}

    def state_dict(self) -> dict[str, Tensor]:
        frozen = _frozen(self._model) if self._rebuilt else {}
        left_out = {name for name, each in frozen.items() if tensor_digest(each) == self._rebuilt.get(name)}
        state = {name: each for name, each in self._model.state_dict().items() if name not in left_out}
        return state | ({LEFT_OUT: _joined(self._rebuilt[name] for name in left_out)} if left_out else {})


def load_pretrained(model: Model) -> None:
    with without_hub_kernels():
        model.load_pretrained()


def load_trained(model: Model, weights: Mapping[str, Tensor], source: Path) -> bool:
    """Returns whether the frozen weights that they leave out are still those that they were trained with.

    If `LEFT_OUT` is among them, call `load_pretrained` first.
    """
    weights = dict(weights)
    digest = weights.pop(LEFT_OUT, None)
    left_out = {
        name: each for name, each in _frozen(model).items() if digest is not None and name not in weights
    }
    weights |= left_out
    shapes, found = loadable_shapes(model), {name: tuple(each.shape) for name, each in weights.items()}
    for name in [*model.state_dict(), *found]:
        if shapes.get(name) != found.get(name):
            raise TellError(
                f"{source}: the weights are of another model: {name} is "
                f"{found.get(name, 'absent')} in them, and {shapes.get(name, 'absent')} by the config. "
                "Give the config and overrides that trained them, or their run folder."
            )
    model.load_state_dict(weights)
    return digest is None or digest.tolist() == _joined(map(tensor_digest, left_out.values())).tolist()


def take_weights(model: Model, weights: Mapping[str, Tensor], source: Path) -> None:
    """Gives a new model the weights of a trained one, wherever the two have the same part."""
    shapes = loadable_shapes(model)
    places = {_WRAPPED.sub("decoder.", name): name for name in shapes}
    taken, unused = {}, []
    for name, tensor in weights.items():
        place = name if name in shapes else places.get(_WRAPPED.sub("decoder.", name), "")
        if shapes.get(place) == tuple(tensor.shape):
            taken[place] = tensor
        else:
            unused.append(name)
    if sum(weights[name].numel() for name in unused) > sum(each.numel() for each in taken.values()):
        raise ConfigurationError(
            f"start_from: most weights of {source} have no place in this model ({_parts(unused)}). "
            "Leave those parts out of the config, and they are taken from it."
        )
    model.load_state_dict(taken, strict=False)
    logger.info("Starting from the weights of %s.", source)
    if unused:
        logger.warning("These parts of %s have no place in this model: %s.", source, _parts(unused))
    if fresh := [name for name in model.state_dict() if name not in taken]:
        logger.warning(
            "These parts are not taken from %s, and start untrained or as pretrained: %s.",
            source,
            _parts(fresh),
        )


def _parts(names: Iterable[str]) -> str:
    parts = list(dict.fromkeys(re.sub(r"\.\d+\b", ".*", name).rpartition(".")[0] or name for name in names))
    more = f" and {len(parts) - _MOST_LISTED} more" if len(parts) > _MOST_LISTED else ""
    return ", ".join(parts[:_MOST_LISTED]) + more


def loadable_shapes(model: Model) -> dict[str, tuple[int, ...]]:
    """Of the model's state, and of the pretrained weights that it leaves out while they are unchanged."""
    tensors = dict(model.state_dict())
    for path, half in pretrained_halves(model):
        tensors |= half.all_weights(f"{path}.")
    return {name: tuple(tensor.shape) for name, tensor in tensors.items()}


def pretrained_halves(model: Model) -> list[tuple[str, PretrainedHalf]]:
    return [(path, each) for path, each in model.named_modules() if isinstance(each, PretrainedHalf)]


def save_weights(weights: Mapping[str, Tensor], path: Path) -> None:
    with atomic(path) as temporary:
        temporary.write_bytes(serialise(weights))


def serialise(weights: Mapping[str, Tensor]) -> bytes:
    # Copies, since safetensors refuses tensors that share memory, as tied weights do.
    return safetensors.torch.save(
        {name: each.to("cpu", copy=True).contiguous() for name, each in weights.items()}
    )


def _frozen(model: Model) -> dict[str, Tensor]:
    """Those of its state that no optimiser changes, and that are worth leaving out."""
    declared = tuple(f"{path}." for path, _ in pretrained_halves(model))  # whose state is only what changed
    return {
        name: each
        for name, each in model.state_dict(keep_vars=True).items()
        if not each.requires_grad
        and not name.startswith(declared)
        and (isinstance(each, torch.nn.Parameter) or each.nbytes > _SMALL_BUFFER_BYTES)
    }


def _joined(digests: Iterable[bytes]) -> Tensor:
    return torch.tensor(list(hashlib.sha256(b"".join(sorted(digests))).digest()), dtype=torch.uint8)
