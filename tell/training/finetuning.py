"""Reads a config to train, which may start from a trained model and then inherits its design and weights."""

import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tell.common.errors import ConfigurationError, TellError
from tell.config import resolve
from tell.config.parsing import apply_overrides, merge, override, read_config
from tell.config.registry import without_imports
from tell.loading import TrainedModel, load_model, model_path
from tell.models import Model
from tell.models.archive import SavedModel, frozen_weights
from tell.models.weights import loadable_shapes
from tell.reference.configs import is_original_config, load_any_config
from tell.training.experiment import Experiment
from tell.training.run_folder import RunFolder

logger = logging.getLogger(__name__)

_INHERITED = ("window", "model", "search")
_WRAPPED = re.compile(r"^decoder\.decoder\.")  # by `copy`
_MOST_LISTED = 4


def load_training_config(
    path: Path, overrides: str = "", *, allow_unset: bool = False
) -> tuple[dict[str, Any], TrainedModel | None]:
    """The config, and the model that its `start_from` names."""
    run = RunFolder(path if path.is_dir() else path.parent)
    if path in (run.path, run.config) and run.is_run():
        return _load_saved(run, overrides)
    config, changes = read_config(path, overrides, allow_unset=allow_unset)
    source = changes.get("start_from", config.get("start_from"))
    start = None if source is None else _load_start(source)
    if start is None or is_original_config(config):
        return load_any_config(path, overrides, allow_unset=allow_unset), start
    config = merge({key: start.config[key] for key in _INHERITED}, config)
    # The run records a path, also for the default model's name.
    return apply_overrides(config, changes) | {"start_from": str(model_path(str(source)))}, start


def _load_saved(run: RunFolder, overrides: str) -> tuple[dict[str, Any], TrainedModel | None]:
    """A run's own config is whole, and may be someone else's."""
    config = override(run.read_config(), overrides)
    with without_imports(run.plugins()):
        resolve(Experiment, config)
        return config, None if config.get("start_from") is None else _load_start(config["start_from"])


def _load_start(source: Any) -> TrainedModel:
    if not isinstance(source, str) or not source.strip():
        raise ConfigurationError("start_from: give the path of a model archive or a run folder.")
    if source.startswith("$") and not Path(source).exists():  # how a dry run reads an unset variable
        raise ConfigurationError(f"start_from: the model's design comes from there. Set {source[1:]}.")
    with _naming_the_key():
        return load_model(model_path(source))


def build_model(experiment: Experiment, start: TrainedModel | None) -> tuple[Model, SavedModel | None]:
    """The new model, with the frozen networks of `start`. Then all the weights of that, for `start_from`."""
    if bool(experiment.start_from) != bool(start):
        raise ValueError("A config's start_from must be loaded, as load_training_config does.")
    if start is None:
        return experiment.build_model(), None
    with _naming_the_key():
        saved = SavedModel(start.config, start.model.state_dict(), {}, frozen_weights(start.model))
    saved.give_frozen_weights(model := experiment.build_model())
    return model, saved


def start_from(saved: SavedModel, model: Model, source: Path) -> None:
    """Gives a new model the weights of a trained one, wherever the two have the same part."""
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


@contextmanager
def _naming_the_key() -> Iterator[None]:
    try:
        yield
    except TellError as error:
        raise ConfigurationError(f"start_from: {error}") from error
