"""Builds a model from its saved config and weights, and makes it ready to caption.

`tell.resolver` finds those from what a user types.
"""

import logging
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from tell.common.errors import TellError
from tell.common.fingerprints import file_digest
from tell.config import build, paths_in, resolve
from tell.config.parsing import apply_overrides, override
from tell.config.registry import without_imports
from tell.data.prompt import prompt_of
from tell.encoders.extractor import networks_in
from tell.encoders.frozen import digest_of
from tell.models.archive import SavedModel, SavedRun, pretrained_digests
from tell.models.captioner import ModelCaptioner
from tell.models.model import Model, Recipe
from tell.models.transform_and_tell import TransformAndTell
from tell.models.weights import LEFT_OUT, load_pretrained, load_trained
from tell.reference.original_weights import give_resnet, is_original_checkpoint, trained_weights

logger = logging.getLogger(__name__)

_OTHER_WEIGHTS = "The model was trained with other pretrained weights (%s). Captions may suffer."
_AS_IT_IS = {
    "dataset_reader": {"type": "corpus", "path": "articles.jsonl"},  # never opened
    "window": {"type": "nearby", "max_bytes": 2000},  # given more, a small model only sums it up
    "model": {"type": "vlm", "prompt": {}},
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


@dataclass
class TrainedModel:
    """Its config is checked at once. The model is built at first use, so that data can be checked before."""

    source: Path
    """The run, the archive or the file of weights."""
    saved: SavedModel
    run: SavedRun | None = None
    reader: dict[str, Any] | None = None
    """A `dataset_reader` section, in place of the config's own."""

    def __post_init__(self) -> None:
        with without_imports(self.saved.plugins):
            self.config = resolve(
                Recipe, self.saved.config | ({"dataset_reader": self.reader} if self.reader else {})
            )
        self.changed_settings = self._compare_with_run()
        self.recipe = build(Recipe, self.config)

    @cached_property
    def model(self) -> Model:
        """With its trained weights. No frozen network is loaded until `captioner` is called."""
        model, weights = self.recipe.build_model(), self.saved.weights
        if is_original_checkpoint(weights):
            if not isinstance(model, TransformAndTell):
                raise TellError(
                    f"{self.source} holds the paper's model, and the config another kind. Give its own."
                )
            load_trained(model, trained_weights(weights, model, self.source), self.source)
            give_resnet(weights, model.extractors.get("image"), self.source)
        else:
            if LEFT_OUT in weights:
                load_pretrained(model)
            if not load_trained(model, weights, self.source):
                logger.warning(_OTHER_WEIGHTS, "those that a plugin loads")
            self.saved.give_frozen_weights(model)
            self.saved.check_tokenizers(model, self.source)
        self.saved = self.saved._replace(weights={})  # an original checkpoint is over 2 GB
        return model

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

    def identity(self) -> list[Any]:
        """All that decides its captions, once `captioner` has been called."""
        model = self.model
        weights = self.run.best_weights if self.run and self.source.is_dir() else self.source
        return [
            {key: value for key, value in self.config.items() if key != "store"},
            file_digest(weights) if weights.is_file() else None,
            list(dict.fromkeys(map(type, [self.recipe.search, *model.modules()]))),
            [each.fingerprint() for each in model.extractors.values() if not each.is_idle],
            pretrained_digests(model),
        ]

    def signature_fields(self) -> dict[str, str]:
        """For its scores' signature. Call it while the weights are as they were saved."""
        fields = {"decoding": _one_line_settings(self.config["search"])}
        if prompt := prompt_of(self.model):
            section = self.config["model"]
            name = f"{section['type']}:{section.get('name', '')}"
            if self.saved.pretrained:
                name += f"@{digest_of(self.model.state_dict().values())[:12]}"
            fields |= {"prompted_model": name, "prompt_digest": prompt.digest()}
        return fields

    def files(self) -> list[Path]:
        """What it is made from, which no output may replace."""
        run = self.run
        own = [run.meta, run.config, run.metrics, run.best_weights, run.frozen_weights] if run else []
        own += [run.archive, run.photos, run.path / "checkpoints"] if run else []
        named = paths_in([self.config[key] for key in ("window", "model", "search")])
        return [*own, *named, *([self.source] if self.source.is_file() else [])]

    def _compare_with_run(self) -> list[str]:
        if self.run is None:
            return []
        changes = self.run.compare(self.config, Recipe, ("store", "data_loader.micro_batch_size", "trainer"))
        changes = [each for each in changes if not (self.reader and each.startswith("dataset_reader"))]
        if changes:
            shown = "; ".join(changes[:3])
            logger.warning("These are not the settings that %s was trained with: %s.", self.run.path, shown)
        return changes


class UntrainedModel(TrainedModel):
    """A pretrained model as it is. `source` is its name."""

    @classmethod
    def named(cls, name: str, overrides: str) -> "UntrainedModel":
        config = override(apply_overrides(_AS_IT_IS, {"model.name": name}), overrides)
        return cls(Path(name), SavedModel(config, {}, {}))

    @cached_property
    def model(self) -> Model:
        model = self.recipe.build_model()
        load_pretrained(model)
        return model.requires_grad_(False)


def _one_line_settings(section: dict[str, Any]) -> str:
    values = {k: f"({_one_line_settings(v)})" if isinstance(v, dict) else v for k, v in section.items()}
    return ",".join(f"{key}={value}" for key, value in values.items()).removeprefix("type=")
