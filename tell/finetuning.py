"""Reads a config to train, which may start from a trained model and then inherits its design."""

from pathlib import Path
from typing import Any

from tell.common.errors import ConfigurationError, TellError
from tell.config import resolve
from tell.config.files import merge, override, read_config
from tell.config.overrides import apply_overrides
from tell.config.registry import without_imports
from tell.loading import load_model
from tell.reference.configs import is_original_config, load_any_config
from tell.training.archive import SavedModel, frozen_weights
from tell.training.experiment import Experiment
from tell.training.run_folder import RunFolder

_INHERITED = ("window", "model", "search")


def load_training_config(
    path: Path, overrides: str = "", *, allow_unset: bool = False
) -> tuple[dict[str, Any], SavedModel | None]:
    """The config, and the weights of the model that its `start_from` names."""
    run = RunFolder(path if path.is_dir() else path.parent)
    if path in (run.path, run.config) and run.is_run():
        return _load_saved(run, overrides)
    config, changes = read_config(path, overrides, allow_unset=allow_unset)
    source = changes.get("start_from", config.get("start_from"))
    start = None if source is None else _load_start(source)
    if start is None or is_original_config(config):
        return load_any_config(path, overrides, allow_unset=allow_unset), start
    return apply_overrides(merge({key: start.config[key] for key in _INHERITED}, config), changes), start


def _load_saved(run: RunFolder, overrides: str) -> tuple[dict[str, Any], SavedModel | None]:
    """A run's own config is whole, and may be someone else's."""
    config = override(run.read_config(), overrides)
    with without_imports(run.plugins()):
        resolve(Experiment, config)
        return config, None if config.get("start_from") is None else _load_start(config["start_from"])


def _load_start(source: Any) -> SavedModel:
    if not isinstance(source, str) or not source.strip():
        raise ConfigurationError("start_from: give the path of a model archive or a run folder.")
    if source.startswith("$") and not Path(source).exists():  # how a dry run reads an unset variable
        raise ConfigurationError(f"start_from: the model's design comes from there. Set {source[1:]}.")
    try:
        trained = load_model(Path(source).expanduser())
    except TellError as error:
        raise ConfigurationError(f"start_from: {error}") from error
    return SavedModel(trained.config, trained.model.state_dict(), {}, frozen_weights(trained.model))
