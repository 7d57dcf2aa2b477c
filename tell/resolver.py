"""From the MODEL that a user types to a captioner, for every command and for `tell.load`."""

import logging
import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import torch

from tell.common.errors import TellError
from tell.common.hub import is_cached
from tell.config import build, resolve
from tell.config.parsing import apply_overrides, override
from tell.config.schema import takes_key
from tell.data import Window
from tell.data.corpus import ARTICLES
from tell.data.prompt import prompt_of, template_fields
from tell.data.style_files import read_style
from tell.data.windows import LeadWindow
from tell.encoders.extractor import move_networks
from tell.loading import DEFAULT_MODEL, TrainedModel, load_model, model_path
from tell.models import Model, chat, extractive  # noqa: F401
from tell.models.archive import SavedModel
from tell.models.captioner import Captioner
from tell.models.weights import load_pretrained

logger = logging.getLogger(__name__)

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
