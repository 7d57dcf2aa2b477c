"""From what a user types to a model."""

import logging
import os
import re
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import torch

from tell.common.errors import TellError, suggest
from tell.common.hub import hub_file, is_cached
from tell.config import build, resolve
from tell.config.experiments import (
    SUFFIXES,
    default_run_folder,
    experiments,
    find_config,
    match_config,
    or_name,
)
from tell.config.parsing import apply_overrides, override
from tell.config.registry import without_imports
from tell.config.schema import takes_key
from tell.config.trust import refuse_untrusted
from tell.data import Window
from tell.data.corpus import ARTICLES
from tell.data.dumps.layouts import LAYOUTS
from tell.data.prompt import prompt_of, read_style, template_fields
from tell.data.windows import LeadWindow
from tell.encoders.extractor import move_networks, networks_in
from tell.encoders.frozen import read_weights
from tell.models import Model, chat, extractive  # noqa: F401
from tell.models.archive import SavedModel, SavedRun, pretrained_digests, read_archive
from tell.models.captioner import Captioner, ModelCaptioner
from tell.models.model import Recipe
from tell.models.weights import LEFT_OUT, load_pretrained, load_trained
from tell.reference.original_configs import load_any_config
from tell.reference.original_weights import give_resnet, is_original_checkpoint, trained_weights

logger = logging.getLogger(__name__)

_ARCHIVE = "model.tar.gz"
DEFAULT_MODEL = "default"
DEFAULT_ARCHIVE = Path(__file__).parent / "models" / "default" / _ARCHIVE
"""The model that comes with the package. Its card lies beside it."""

_OTHER_WEIGHTS = "The model was trained with other pretrained weights (%s). Captions may suffer."
_USUAL_FOLDERS = ("runs", "expt")  # so that a command run in the wrong place loads no stranger's model
_HUB_NAME = re.compile(r"(?P<scheme>hf:/)?(?P<repository>\w[\w.-]*/\w[\w.-]*)(?:@(?P<revision>\S+))?")


@dataclass
class TrainedModel:
    """Its config is checked at once. The model is built at first use, so that data can be checked before."""

    source: Path
    saved: SavedModel
    run: SavedRun | None = None
    data: Path | None = None
    """Read in place of the config's own."""

    def __post_init__(self) -> None:
        with without_imports(self.saved.plugins):
            self.config = resolve(Recipe, _with_data(self.saved.config, self.data))
        self.changed_settings = self._compare_with_run()
        self.recipe = build(Recipe, self.config)

    @cached_property
    def model(self) -> Model:
        """With its trained weights. No frozen network is loaded until `captioner` is called."""
        model, weights = self.recipe.build_model(), self.saved.weights
        if is_original_checkpoint(weights):
            load_trained(model, trained_weights(weights, model, self.source), self.source)
            give_resnet(weights, model, self.source)
        else:
            if LEFT_OUT in weights:
                load_pretrained(model)
            if not load_trained(model, weights, self.source):
                logger.warning(_OTHER_WEIGHTS, "those that a plugin loads")
            self.saved.give_frozen_weights(model)
        self.saved = self.saved._replace(weights={})  # an original checkpoint is over 2 GB
        return model

    def _compare_with_run(self) -> list[str]:
        if self.run is None:
            return []
        changes = self.run.compare(self.config, Recipe, ("store", "data_loader.micro_batch_size", "trainer"))
        changes = [each for each in changes if not (self.data and each.startswith("dataset_reader"))]
        if changes:
            logger.warning(
                "These are not the settings that %s was trained with: %s.",
                self.run.path,
                "; ".join(changes[:3]),
            )
        return changes

    def captioner(self, device: torch.device) -> ModelCaptioner:
        """The model cannot be trained or saved afterwards."""
        recipe, model = self.recipe, self.model
        model.finalise(device, recipe.inference_precision)
        if recipe.inference_precision == "int8":
            # Not in the window, so that the model reads the same text.
            for network in networks_in([model.extractors, recipe.search]):
                network.use_int8()
        sources = recipe.feature_sources(model, device)
        recipe.search.check_pretrained()
        current = pretrained_digests(model)
        for name, digest in self.saved.pretrained.items():
            if digest not in current.values():  # a local copy has another name
                logger.warning(_OTHER_WEIGHTS, name)
        return ModelCaptioner(model, sources, recipe.search, device)


def model_path(typed: str) -> Path:
    """A folder of the user's that has the default model's name is given as ./default."""
    return DEFAULT_ARCHIVE if typed == DEFAULT_MODEL else Path(os.path.expanduser(typed))  # noqa: PTH111 (never raises)


def load_model(
    source: Path, weights: Path | None = None, overrides: str = "", data: Path | None = None
) -> TrainedModel:
    """`source` may also name a shipped experiment, or a model on the Hugging Face hub.

    `weights` and `data` replace the model's own.
    """
    given = source
    if not source.exists():
        source = match_config(source) or _from_hub(source)
    if source.is_file() and source.suffix.lower() in (".th", ".pt", ".pth", ".safetensors"):
        raise TellError(f"{source} holds only weights. Give the config that trained them, with -m {source}.")
    if weights and (weights.is_dir() or weights.name.endswith(".tar.gz")):
        raise TellError(
            f"{weights} is no file of weights. Give one such as best.th or best.safetensors, or give a run "
            "folder or an archive as MODEL."
        )
    if source == SavedRun(source.parent).config and SavedRun(source.parent).is_run():
        source = source.parent  # a run's config may be someone else's too
    run = None
    if SavedRun(source).is_run():
        run = SavedRun(source)
        saved = _from_run(run, override(run.read_config(), overrides), weights)
    elif (source.is_dir() and not (source / _ARCHIVE).is_file()) or source.suffix.lower() in SUFFIXES:
        path = _config_in(source)
        config = load_any_config(path, overrides, allow_unset=data is not None)
        if source.is_dir():  # which could pass for a run folder
            refuse_untrusted(load_any_config(path, allow_unset=True) if overrides else config, path)
        else:
            resolve(Recipe, _with_data(config, data))  # the user's own config may import what it names
        weights = weights or _original_weights(path.parent)
        if weights:
            saved = SavedModel(config, read_weights(weights), {})
        else:
            run = SavedRun(path.parent if SavedRun(path.parent).is_run() else default_run_folder(given))
            saved = _from_run(run, config)
    else:
        saved = read_archive(source / _ARCHIVE if source.is_dir() else source)
        saved = saved._replace(config=override(saved.config, overrides))
        if weights:
            saved = saved._replace(weights=read_weights(weights))
    return TrainedModel(weights or source, saved, run, data)


def _from_hub(source: Path) -> Path:
    """A name whose owner is a folder here is a mistyped path, and is not sent anywhere."""
    missing = f"{source}: there is no such run folder, model archive or config"
    name = _HUB_NAME.fullmatch(source.as_posix())
    if source.parts[:1] in {Path(each).parts[:1] for each in experiments()}:
        raise TellError(f"{missing}. Give a path, {or_name(source)}")
    is_folder = name and (source.parts[0] in _USUAL_FOLDERS or Path(source.parts[0]).exists())
    looks_local = is_folder or source.suffix.lower() in (*SUFFIXES, ".gz", ".th")
    if not name or (looks_local and not name["scheme"]):
        built_in = {*Captioner.list_available(), DEFAULT_MODEL} - {"chat"}
        names = suggest(str(source), built_in).replace("Valid:", "Built-in names:")
        raise TellError(f"{missing}. {names} A language model is chat:NAME or vlm:NAME.")
    try:
        return hub_file(name["repository"], _ARCHIVE, name["revision"])
    except TellError as error:
        raise TellError(f"{missing} here. {error}") from error


def _config_in(source: Path) -> Path:
    try:
        return find_config(source)
    except TellError:
        raise TellError(f"{source} is not a run folder. Give the one that `tell train -s` wrote.") from None


def _original_weights(folder: Path) -> Path | None:
    """Where the original keeps its best epoch: under a config.yaml, and beside a run's config.json."""
    places = (folder / "serialization" / "best.th", folder / "best.th")
    has_our_run = SavedRun(folder / "serialization").is_run() or SavedRun(folder).is_run()
    return None if has_our_run else next((place for place in places if place.is_file()), None)


def _from_run(run: SavedRun, config: dict[str, Any], weights: Path | None = None) -> SavedModel:
    if weights is None and not run.best_weights.is_file():
        raise TellError(
            f"{run.path} has no trained weights. Train for an epoch first, or give a file with -m."
        )
    if weights is None and not run.archive.exists():
        logger.warning("%s has not finished training. This is its best epoch so far.", run.path)
    frozen = read_weights(run.frozen_weights) if run.frozen_weights.is_file() else {}
    trained = read_weights(weights or run.best_weights)
    return SavedModel(config, trained, run.read_meta().get("pretrained", {}), frozen, run.plugins())


def reads_release(reader: Any) -> bool:
    """Whether this `dataset_reader` section is for one of the paper's data sets."""
    return isinstance(reader, dict) and any(reader.get("type") == layout.name for layout in LAYOUTS)


def _with_data(config: dict[str, Any], data: Path | None) -> dict[str, Any]:
    """A corpus is read as one. Anything else goes to the model's own reader, if that takes a `path`."""
    if data is None:
        return config
    reader = config.get("dataset_reader")
    if reads_release(reader):
        is_own = data.suffix.lower() != ".jsonl"
    else:
        is_own = isinstance(reader, dict) and "path" in reader and data.name != ARTICLES
    if not is_own or not isinstance(reader, dict) or (data / ARTICLES).exists():
        reader = {"type": "corpus"}
    return config | {"dataset_reader": reader | {"path": str(data)}}


_DOWNLOAD = (
    "The default model is built on %s, which is now downloaded from the Hugging Face hub, once (1 GB). The "
    "model `extractive` needs no download, but only quotes the article."
)
_VLM = "vlm"
_AS_IT_IS = {
    "window": {"type": "nearby", "max_bytes": 2000},  # from more, a small model only sums up the article
    "model": {"type": _VLM, "prompt": {}},
    "search": {
        "type": "beam",
        "beam_size": 3,
        "n_best": 3,
        "max_tokens": 80,
        "no_repeat_ngram": 4,
        "grounded": True,
    },
    "data_loader": {"batch_size": 4},
}


class ModelOptions(NamedTuple):
    overrides: str = ""
    weights: Path | None = None
    style: str | os.PathLike[str] | None = None
    language: str | None = None
    examples: str | os.PathLike[str] | None = None
    base_url: str | None = None


@dataclass
class System:
    """What a MODEL stands for. Its config has been checked, and a model's weights are not yet loaded."""

    writer: TrainedModel | Captioner
    window: Window

    @property
    def model(self) -> TrainedModel | None:
        return self.writer if isinstance(self.writer, TrainedModel) else None

    @property
    def trained(self) -> TrainedModel | None:
        """The model, if it has a corpus and a reader of its own."""
        model = self.model
        return (
            None
            if isinstance(model, _UntrainedModel) or (model and model.source == model_path(DEFAULT_MODEL))
            else model
        )

    @property
    def batch_size(self) -> int | None:
        if isinstance(self.writer, TrainedModel):
            return self.writer.recipe.data_loader.micro_batch_size
        return self.writer.photos_at_once

    def captioner(self, device: torch.device) -> Captioner:
        writer = self.writer
        if prompt := prompt_of(writer.model if isinstance(writer, TrainedModel) else writer):
            prompt.digest()  # which reads the examples, so that a bad corpus is no photo's error
        if isinstance(writer, TrainedModel):
            return writer.captioner(device)
        move_networks([writer, self.window], device)
        return writer


class _UntrainedModel(TrainedModel):
    @cached_property
    def model(self) -> Model:
        model = self.recipe.build_model()
        load_pretrained(model)
        return model.requires_grad_(False)


def resolve_model(typed: str, options: ModelOptions, data: Path | None = None) -> System:
    """`data` replaces a trained model's own corpus."""
    kind, name = _kind_and_name(typed)
    if kind and options.weights:
        raise TellError(f"{typed} has no weights. Leave out -m, --weights-file or weights=.")
    is_served = kind not in (None, _VLM) and "base_url" in Captioner.by_name(str(kind)).supplied_arguments
    if options.base_url and not is_served:
        raise TellError(
            f"{typed} is not behind a server. Leave out --base-url, or give the model as chat:NAME."
        )
    if kind and kind != _VLM:
        return _registered(typed, {"type": kind} | ({"name": name} if name else {}), options)
    if kind:
        model: TrainedModel = _untrained(name, options.overrides)
    else:
        model = load_model(model_path(typed), options.weights, options.overrides, data)
    if typed == DEFAULT_MODEL and not is_cached(base := model.config["model"].get("name", "")):
        logger.warning(_DOWNLOAD, base)
    if prompt := _changed_prompt(typed, model.config["model"], options):
        config = apply_overrides(model.saved.config, {"model.prompt": prompt})
        model = replace(model, saved=model.saved._replace(config=config))
    return System(model, model.recipe.window)


def _kind_and_name(typed: str) -> tuple[str | None, str]:
    """The kind is None for a saved model. A folder may be called `chat`, since that kind needs a name."""
    kind, colon, name = typed.partition(":")
    if colon and kind in (_VLM, "chat"):
        return kind, name
    is_registered = typed in Captioner.list_available() and not (typed == "chat" and Path(typed).exists())
    return typed if is_registered else None, ""


def _registered(typed: str, section: dict[str, Any], options: ModelOptions) -> System:
    """Every captioner takes a `window`, bar one whose constructor has its own use for that key."""
    kind = Captioner.by_name(section["type"])
    has_own_key = takes_key(kind, "window")
    defaults = {
        key: each for key, each in kind.default_sections.items() if key != "window" or not has_own_key
    }
    section = override(defaults | section, options.overrides)
    window = LeadWindow() if has_own_key else build(Window, section.pop("window", "lead"), "window")
    if prompt := _changed_prompt(typed, resolve(Captioner, section), options):
        section["prompt"] = prompt
    supplied = {"base_url": options.base_url} if "base_url" in kind.supplied_arguments else {}
    return System(build(Captioner, section, "", **supplied), window)


def _untrained(name: str, overrides: str) -> _UntrainedModel:
    if not name.strip():
        raise TellError("vlm needs a model on the Hugging Face hub, or its folder. Write vlm:NAME.")
    config = override(apply_overrides(_AS_IT_IS, {"model.name": name}), overrides)
    return _UntrainedModel(Path(name), SavedModel(config, {}, {}), data=Path(ARTICLES))  # never opened


def _changed_prompt(typed: str, resolved: dict[str, Any], options: ModelOptions) -> dict[str, Any] | None:
    """The `prompt` of a resolved section, with what the options ask for. None if they ask for nothing."""
    given = {"style": options.style, "language": options.language, "examples": options.examples}
    changes, prompt = {key: each for key, each in given.items() if each is not None}, resolved.get("prompt")
    for key in changes:
        if not isinstance(prompt, dict) or "template" not in prompt:
            raise TellError(
                f"{typed} has no prompt, so --{key} would change nothing. Leave it out, or use chat:NAME, "
                "vlm:NAME or a fine-tuned vision-language model."
            )
        if key not in template_fields(prompt["template"]):
            raise TellError(f"The prompt's template has no ${key}. Add that to it, or leave out --{key}.")
    if options.style is not None:
        changes["style"] = read_style(options.style)
    return {**prompt, **changes} if changes and prompt else None
