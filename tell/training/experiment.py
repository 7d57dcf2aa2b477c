"""A whole config, which is a model's recipe and how to train it, and how one is read for training."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import torch

from tell.common.errors import ConfigurationError, DataError, TellError, suggest
from tell.common.runtime import Precision, pick_device, pick_precision
from tell.config import Configurable, Lazy, build, resolve
from tell.config.parsing import apply_overrides, merge, override, read_config, read_overrides
from tell.config.plugins import plugins_needed
from tell.config.registry import without_imports
from tell.config.schema import (
    Fraction,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    section_of,
)
from tell.encoders import Encoder
from tell.encoders.extractor import networks_in
from tell.encoders.features import FeatureSource
from tell.evaluation.metrics import known_scores
from tell.models import Model
from tell.models.archive import SavedModel, SavedRun, frozen_weights
from tell.models.loading import TrainedModel
from tell.models.model import Recipe, loss_key
from tell.reference.original_configs import is_original_config, load_any_config
from tell.resolver import load_model, model_path, reads_release
from tell.training.callbacks import TENSORBOARD, TrackerName, TrainerCallback
from tell.training.optimizers import LearningRateScheduler, Optimizer

_INHERITED = ("window", "model", "search")  # from the model that `start_from` names
_WITHOUT_DATA = """\
These run without any of it:
  tell train CONFIG --dry-run             # checks this config, and counts its parameters
  tell demo                               # trains the paper's architecture, tiny, on synthetic news
  TELL_CORPUS=DIR tell train corpus/tell  # the paper's model, small, on a corpus from `tell ingest`"""


class Runtime(NamedTuple):
    """What this process makes of the trainer's `auto` settings."""

    device: torch.device
    precision: str
    static_shapes: bool


@dataclass
class TrainerOptions(Configurable):
    """The budget, the optimiser and the hardware.

    Args:
        optimizer: Updates the weights.
        learning_rate_scheduler: Follows the share of the budget that is used.
        num_epochs: The budget. Given with `num_examples`, the smaller holds.
        num_examples: The budget, in examples seen.
        patience: Stop after this many epochs without a better validation metric.
        validation_metric: A sign, then `loss`, another of the model's losses, or any score's key. A
            list is summed. None keeps the last epoch.
        grad_norm: Clips the norm of all gradients together.
        label_smoothing: The share of each training target that is spread evenly over the vocabulary.
        gradient_checkpointing: Saves memory by computing each layer again in the backward pass.
        callbacks: Are told of each step and epoch, and may stop the run.
        trackers: Where the losses and metrics are logged.
        checkpoint_minutes: Time between checkpoints. The end of an epoch gets one too.
        sample_captions: How many captions to show at each validation.
        freeze_mix_after: The share of the budget after which the layer mix stops learning, so that its
            output can be stored. It is much faster, and is not the paper's training.
        device: `auto` takes the first that is there of `cuda`, `mps` and `cpu`.
        precision: `auto` takes `bf16` where there are instructions for it, else `fp16` on a GPU and `fp32`
            elsewhere.
        static_shapes: Pads batches to a few sizes, and uses no operation whose shape depends on the data, so
            that a GPU can replay each step as a CUDA graph. `auto` is true on a GPU.
        compile: Whether those graphs go through `torch.compile`. `auto` compiles a shape once it is clear
            that the rest of the run will repay that.
    """

    optimizer: Lazy[Optimizer]
    learning_rate_scheduler: LearningRateScheduler
    num_epochs: PositiveInt | None = None
    num_examples: PositiveInt | None = None
    patience: PositiveInt | None = None
    validation_metric: str | list[str] | None = "-loss"
    grad_norm: PositiveFloat | None = None
    label_smoothing: Fraction = 0.0
    gradient_checkpointing: bool = False
    callbacks: Sequence[Lazy[TrainerCallback]] = ()
    trackers: Sequence[TrackerName] = (TENSORBOARD,)
    checkpoint_minutes: NonNegativeFloat = 10.0
    sample_captions: NonNegativeInt = 3
    freeze_mix_after: Fraction | None = None
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    precision: Precision = "auto"
    static_shapes: bool | Literal["auto"] = "auto"
    compile: bool | Literal["auto"] = "auto"

    def __post_init__(self) -> None:
        if self.num_epochs is None and self.num_examples is None:
            raise ConfigurationError("there is no budget. Set num_epochs or num_examples.")
        metric = self.validation_metric
        if metric is None and self.patience:
            raise ConfigurationError("patience needs a validation_metric. Set one, or set patience to null.")
        self._terms = [] if metric is None else [metric] if isinstance(metric, str) else metric or [""]
        self.metric_signs = {term[1:]: 1 if term[:1] == "+" else -1 for term in self._terms}

    def score_keys(self, model: Model) -> list[str]:
        """The terms of `validation_metric` that need captions. Raises for one that is no loss or score."""
        losses = list(map(loss_key, model.loss_weights))
        signs = dict.fromkeys(losses, "-")
        signs |= {key: "-" if each.higher_is_better is False else "+" for key, each in known_scores().items()}
        for term in self._terms:
            if term[:1] not in ("+", "-") or term[1:] not in signs:
                valid = (sign + key for key, sign in signs.items())
                raise ConfigurationError(
                    f"trainer.validation_metric cannot be '{term}'. {suggest(term, valid)}"
                )
        return [key for key in self.metric_signs if key not in losses]

    def budget(self, examples_per_epoch: int) -> int:
        return min(filter(None, (self.num_examples, (self.num_epochs or 0) * examples_per_epoch)))

    def runtime(self) -> Runtime:
        device = pick_device(self.device)
        static = device.type == "cuda" if self.static_shapes == "auto" else bool(self.static_shapes)
        return Runtime(device, pick_precision(self.precision, device), static)


@dataclass(kw_only=True)
class Experiment(Recipe):
    """The top level of a config."""

    trainer: TrainerOptions = field()  # type: ignore[assignment]

    def check_release(self) -> None:
        """For the paper's data sets, whose parts come from several places: names all that is missing at once.

        It comes before the model is built, since the libraries for that take seconds to import.
        """
        config = section_of(self) or {}
        if not reads_release(config["dataset_reader"]):
            return
        model = config["model"]
        parts: list[Any] = [self.dataset_reader, *networks_in([self.window, self.search])]
        # A model to start from may bring its own weights, and a plugin's constructor may load some.
        if not self.start_from and not plugins_needed(Model, model):
            with torch.device("meta"):
                for name, section in model.get("encoders", {}).items():
                    if name in (model["contexts"] or [name]):
                        parts.append(build(Encoder, section, f"model.encoders.{name}").extractor)
        missing = dict.fromkeys(each for part in filter(None, parts) for each in part.missing_inputs())
        if any(each.blocks for each in missing):
            lines = ["This config needs what is not on this machine:"]
            lines += (f"- {each}" for each in missing if each.blocks)
            if others := [f"- {each}" for each in missing if not each.blocks]:
                lines += ["These may not be needed, or download by themselves:", *others]
            raise DataError("\n".join([*lines, _WITHOUT_DATA]))

    def sizes(self) -> dict[str, Any]:
        """Also raises what constructors would. The model is built on the meta device, and so at no cost."""
        with torch.device("meta"):
            model = self.build_model()
        self.trainer.score_keys(model)
        if (section_of(self) or {})["trainer"]["optimizer"].get("parameter_groups"):
            trainable = [(name, each) for name, each in model.named_parameters() if each.requires_grad]
            self.trainer.optimizer.construct(model_parameters=trainable)
        return {"trainable_parameters": model.trainable_parameters(), "contexts": model.context_widths}

    def lasting_sources(self, model: Model, sources: dict[str, FeatureSource]) -> dict[str, FeatureSource]:
        """Those worth storing. The layers of a mix that will freeze would only crowd the store."""
        passing = {} if self.trainer.freeze_mix_after is None else model.layer_mixes()
        return {name: source for name, source in sources.items() if name not in passing}

    def build_from(self, start: TrainedModel | None) -> tuple[Model, SavedModel | None]:
        """The new model, with the frozen networks of `start`. Then all that `start` holds, to train from."""
        if start is None:
            return self.build_model(), None
        with _naming_start_from():
            start.saved.check_tokenizers(start.model, start.source)
            weights, frozen = start.model.state_dict(), frozen_weights(start.model)
        saved = SavedModel(start.config, weights, {}, frozen, photos=start.saved.photos)
        saved.give_frozen_weights(model := self.build_model())
        return model, saved


def load_training_config(
    source: Path | Mapping[str, Any], overrides: str = "", *, allow_unset: bool = False
) -> tuple[dict[str, Any], TrainedModel | None]:
    """The config, and the model that its `start_from` names, whose design it inherits."""
    if isinstance(source, Path):
        run = SavedRun(source if source.is_dir() else source.parent)
        if source in (run.path, run.config) and run.is_run():
            return _load_saved(run, overrides)
        config, changes = read_config(source, overrides, allow_unset=allow_unset)
    else:
        config, changes = _read_mapping(source, overrides, allow_unset)
    named = changes.get("start_from", config.get("start_from"))
    start = None if named is None else _load_start(named)
    if isinstance(source, Path) and is_original_config(config):
        return load_any_config(source, overrides, allow_unset=allow_unset), start
    if start is None:
        return apply_overrides(config, changes), None
    config = merge({key: start.config[key] for key in _INHERITED}, config)
    # The run records a path, also for the default model's name.
    return apply_overrides(config, changes) | {"start_from": str(model_path(str(named)))}, start


def as_json(values: Mapping[str, Any]) -> str:
    """A config or overrides from Python, which may hold paths and NumPy's numbers."""

    def plain(value: Any) -> Any:
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if hasattr(value, "tolist"):
            return value.tolist()
        raise ConfigurationError(
            f"A config cannot hold {value!r:.80}. Give text, a number, a list or a dict, and name a part by "
            "its `type`."
        )

    return json.dumps(dict(values), default=plain)


def _read_mapping(
    source: Mapping[str, Any], overrides: str, allow_unset: bool
) -> tuple[dict[str, Any], dict[str, Any]]:
    config = json.loads(as_json(source))
    if (parent := config.pop("extends", None)) is None:
        return config, read_overrides(overrides)
    base, changes = read_config(Path(str(parent)), overrides, allow_unset=allow_unset)
    return merge(base, config), changes


def _load_saved(run: SavedRun, overrides: str) -> tuple[dict[str, Any], TrainedModel | None]:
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
    with _naming_start_from():
        return load_model(model_path(source))


@contextmanager
def _naming_start_from() -> Iterator[None]:
    try:
        yield
    except TellError as error:
        raise ConfigurationError(f"start_from: {error}") from error
