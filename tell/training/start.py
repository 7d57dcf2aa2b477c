"""Gives a new model the weights of a trained one, wherever the two have the same part."""

import logging
import re
from collections.abc import Iterable
from pathlib import Path

from tell.common.errors import ConfigurationError
from tell.model import Model
from tell.training.archive import SavedModel, loadable_shapes
from tell.training.experiment import Experiment

logger = logging.getLogger(__name__)

_WRAPPED = re.compile(r"^decoder\.decoder\.")  # by `copy`
_MOST_LISTED = 4


def start_from(saved: SavedModel, model: Model, source: Path) -> None:
    shapes = loadable_shapes(model)
    places = {_WRAPPED.sub("decoder.", name): name for name in shapes}
    taken, unused = {}, []
    for name, tensor in saved.weights.items():
        place = name if name in shapes else places.get(_WRAPPED.sub("decoder.", name), "")
        if shapes.get(place) == tuple(tensor.shape):
            taken[place] = tensor
        else:
            unused.append(name)
    if sum(saved.weights[name].numel() for name in unused) > sum(each.numel() for each in taken.values()):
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


def build_model(experiment: Experiment, start: SavedModel | None) -> Model:
    if bool(experiment.start_from) != bool(start):
        raise ValueError("A config's start_from must be loaded, as load_training_config does.")
    model = experiment.build_model()
    if start:
        start.give_frozen_weights(model)
    return model
