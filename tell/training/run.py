"""One run, from its config to its archive. Cheap checks always come before costly work."""

import logging
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

import torch

from tell.common.errors import TellError
from tell.common.files import write_json
from tell.common.progress import format_bytes, format_duration
from tell.config import build, resolve
from tell.config.plugins import plugins_needed
from tell.data.dataset import Dataset
from tell.encoders.extractor import networks_in
from tell.encoders.features import FeatureSource
from tell.encoders.frozen import read_weights
from tell.loading import TrainedModel
from tell.models import Model
from tell.models.archive import frozen_weights, pretrained_digests, write_archive
from tell.models.weights import load_pretrained, save_weights, serialise
from tell.training.checkpoints import newest_first
from tell.training.experiment import Experiment, Runtime
from tell.training.finetuning import build_model, start_from
from tell.training.freezing import most_mixed_bytes
from tell.training.run_folder import RunFolder
from tell.training.trainer import Trainer

logger = logging.getLogger(__name__)


class Job(NamedTuple):
    config: dict[str, Any]
    folder: Path
    inputs: Sequence[Path] = ()
    """Files that `force` must not delete."""
    start: TrainedModel | None = None
    """The model that the config's `start_from` names."""
    name: str = ""
    """Tells it from the others in the log."""


class Run:
    """Making one checks the config and the folder, and changes nothing."""

    model: Model
    sources: dict[str, FeatureSource]

    def __init__(self, job: Job, recover: bool, force: bool) -> None:
        self.config = resolve(Experiment, job.config)
        self.experiment = build(Experiment, self.config)
        self.folder, self.label = RunFolder(job.folder), job.name and f"{job.name}: "
        self._trained, self._recover, self._force = job.start, recover, force
        self._check_sizes()
        self.spare([*job.inputs, *filter(None, [self.experiment.start_from])])

    def _check_sizes(self) -> None:
        """What constructors refuse, on the meta device and so at no cost. A plugin's may load weights."""
        if not plugins_needed(Model, self.config["model"]):
            with torch.device("meta"):
                self.experiment.build_model()

    def spare(self, inputs: Sequence[Path]) -> None:
        """Raises if taking the folder would delete one of these."""
        self.folder.check(self.config, self._recover, self._force, inputs)

    def build(self) -> None:
        self.model, self._start = build_model(self.experiment, self._trained)

    def load(self, datasets: Sequence[Dataset], device: torch.device) -> None:
        """The pretrained weights, and those to start from."""
        self.model.check_parts()
        self.model.check_data(datasets)
        self.sources = self.experiment.feature_sources(self.model, device)
        self._pretrained = pretrained_digests(self.model)
        load_pretrained(self.model)
        if self._start and self.experiment.start_from:
            start_from(self._start, self.model, self.experiment.start_from)
        self._check_search()

    def _check_search(self) -> None:
        """Training may not need it, and another machine may do the captioning."""
        try:
            self.experiment.search.check_pretrained()
        except TellError as error:
            logger.warning("%sThe model cannot caption until this is mended. %s", self.label, error)
        for network in networks_in(self.experiment.search):
            network.release()

    def release(self) -> None:
        """Frees the frozen networks, which load again if they are needed."""
        for source in self.sources.values():
            source.release()

    def claim(self) -> AbstractContextManager[None]:
        return self.folder.claim(self.config, self._pretrained, self._recover, self._force)

    def give_up_if_forced(self) -> None:
        if self._force:
            self.folder.give_up()

    def save_inherited_weights(self) -> None:
        if self._start and self._start.frozen:  # which the config alone would not bring back
            save_weights(frozen_weights(self.model), self.folder.frozen_weights)

    def lasting_sources(self) -> dict[str, FeatureSource]:
        """Those that the whole run reads. Layers that only a warm-up needs would crowd the store."""
        passing = {} if self.experiment.trainer.freeze_mix_after is None else self.model.layer_mixes()
        return {name: source for name, source in self.sources.items() if name not in passing}

    def warn_if_mix_is_too_large(self, examples: int) -> None:
        """Now, since the mix is stored only after the warm-up."""
        if self.experiment.trainer.freeze_mix_after is None or newest_first(self.folder.checkpoints):
            return
        most, free = examples * most_mixed_bytes(self.model), self.experiment.store.free_bytes()
        if most > free:
            logger.warning(
                "%sThe frozen layer mix will take up to %s, and the store has room for %s. What does not "
                "fit is computed at each use, which saves no time. Raise store.max_gb, or free some disk.",
                self.label,
                *map(format_bytes, (most, free)),
            )

    def trainer(self, training: Dataset, validation: Dataset, runtime: Runtime) -> Trainer:
        parts = (self.experiment, self.model, self.sources)
        return Trainer(*parts, training, validation, self.folder, runtime, self.label)

    def finish(self, metrics: dict[str, Any]) -> None:
        best = serialise(read_weights(self.folder.best_weights))
        write_archive(self.folder.archive, self.config, self.model, self._pretrained, best)
        write_json(self.folder.metrics, metrics)
        logger.info(
            "%sTrained in %s, with %s of memory at the peak. The model is %s.",
            self.label,
            format_duration(metrics["training_seconds"]),
            format_bytes(metrics["peak_memory_bytes"]),
            self.folder.archive,
        )
