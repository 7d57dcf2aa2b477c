"""One run, from its config to its archive. Cheap checks always come before costly work."""

import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from tell.common.errors import DataError, TellError
from tell.common.files import atomic, cache_dir, write_json
from tell.common.output import Output
from tell.common.processes import is_main_process
from tell.common.progress import format_bytes, format_duration
from tell.config import build, paths_in, resolve
from tell.config.plugins import plugins_needed
from tell.config.schema import section_of
from tell.data.corpus import Corpus
from tell.data.dataset import Dataset
from tell.encoders.extractor import networks_in
from tell.encoders.features import FeatureSource
from tell.encoders.frozen import read_weights
from tell.evaluation.generations import Generation
from tell.evaluation.scoring import scores_for
from tell.models import Model
from tell.models.archive import describe, frozen_weights, photo_keys, pretrained_digests, write_archive
from tell.models.card import write_card
from tell.models.loading import TrainedModel
from tell.models.weights import load_pretrained, save_weights, serialise, take_weights
from tell.training.callbacks import TrainerCallback, check_trackers
from tell.training.experiment import Experiment
from tell.training.run_folder import RunFolder

logger = logging.getLogger(__name__)


class TrainingJob(NamedTuple):
    """What one run is asked to do."""

    config: dict[str, Any]
    folder: Path
    inputs: Sequence[Path] = ()
    """The files that the config was read from."""
    start: TrainedModel | None = None
    """The model that the config's `start_from` names."""
    name: str = ""
    """Tells it from the others in the log."""
    callbacks: Sequence[TrainerCallback] = ()
    """Besides those of the config."""


class TrainingRun:
    """A job on its way to an archive. Making one checks the config and the folder, and changes nothing."""

    model: Model
    sources: dict[str, FeatureSource]
    pretrained: dict[str, str]
    """The digest of each pretrained network."""

    def __init__(self, job: TrainingJob, recover: bool, force: bool) -> None:
        self.config = resolve(Experiment, job.config)
        self.experiment = experiment = build(Experiment, self.config)
        self.folder, self.label = RunFolder(job.folder), job.name and f"{job.name}: "
        self._job, self._recover, self._force = job, recover, force
        self._output = Output(folder=job.folder)
        experiment.check_release()
        if not plugins_needed(Model, self.config["model"]):  # a plugin's constructor may load weights
            experiment.sizes()
        self.runtime = experiment.trainer.runtime()
        check_trackers(experiment.trainer.trackers)
        made = (each.construct(serialization_dir=job.folder) for each in experiment.trainer.callbacks)
        self.callbacks = [*made, *job.callbacks]
        self.folder.check(self.config, recover, force)

    @property
    def replaces_a_run(self) -> bool:
        return self.folder.will_be_cleared(self._force)

    def inputs(self) -> list[Path]:
        """All that it reads, bar the files that only its reader knows."""
        start, store = self._job.start, self.experiment.store.path
        models = [start.source, *([start.run.path] if start.run else [])] if start else []
        named = paths_in([self._job.config, self.config])  # also as typed, which may be through a link
        return [*self._job.inputs, *named, next(filter(Path.exists, [store, *store.parents])), *models]

    def spare(self, runs: Sequence["TrainingRun"]) -> None:
        """Raises if replacing the run that is in the folder would delete anything that `runs` read."""
        if not self.replaces_a_run:
            return
        self._output.refuse_inputs([*_places_in_use(), *(each for run in runs for each in run.inputs())])
        # A reader may read any file in a folder that it names, and a corpus may name a photo anywhere.
        if foreign := self.folder.foreign_files():
            for reader in (run.experiment.dataset_reader for run in runs):
                Output(*foreign).refuse_inputs(paths_in(section_of(reader)))
                self._output.refuse_inputs(_files_named_in(reader.corpus()))

    @contextmanager
    def hold(self) -> Iterator[None]:
        """Keeps other commands out of the folder."""
        with self._output:
            self.folder.check(self.config, self._recover, self._force)  # a run may have come meanwhile
            yield

    def load(self, training: Dataset, validation: Dataset) -> None:
        """Builds the model with its first weights, and raises now what would stop it after an epoch."""
        experiment = self.experiment
        model, self._start = experiment.build_from(self._job.start)
        self.model, score_keys = model, experiment.trainer.score_keys(model)
        model.check_parts()
        if self.folder.is_run() and not self.replaces_a_run:
            self.folder.read_origins(self.config).check_tokenizers(model, self.folder.path)
        model.check_data([training, validation])
        self.sources = experiment.feature_sources(model, self.runtime.device)
        self.pretrained = pretrained_digests(model)
        load_pretrained(model)
        if self._start and experiment.start_from:
            take_weights(model, self._start.weights, experiment.start_from)
        try:
            experiment.search.check_pretrained()
        except TellError as error:  # training may not need it, and another machine may do the captioning
            logger.warning("%sThe model cannot caption until this is put right. %s", self.label, error)
        for network in networks_in(experiment.search):
            network.release()
        if score_keys and is_main_process():  # which shows a missing tagger, or a missing Java
            scores_for(score_keys, [Generation(text, text) for _, text in validation], validation)

    def release(self) -> None:
        """Frees the frozen networks, which load again if they are needed."""
        for source in self.sources.values():
            source.release()

    def claim(self) -> AbstractContextManager[None]:
        meta = describe("run", Experiment, self.config, self.model, self.pretrained)
        return self.folder.claim(self.config, meta, self._force)

    def save_origins(self, training: Dataset) -> None:
        """What the config would not bring back: inherited frozen weights, and the photos learned from."""
        if self._start and self._start.frozen:
            save_weights(frozen_weights(self.model), self.folder.frozen_weights)
        with atomic(self.folder.photos) as temporary:
            temporary.write_bytes(photo_keys(training.image_digests(), self._start and self._start.photos))

    def finish(self, metrics: dict[str, Any]) -> None:
        """Writes the archive, the metrics and the model card."""
        folder = self.folder
        best, photos = serialise(read_weights(folder.best_weights)), folder.photos.read_bytes()
        write_archive(folder.archive, self.config, self.model, self.pretrained, best, photos)
        write_json(folder.metrics, metrics)
        write_card(folder.path)
        took, peak = format_duration(metrics["training_seconds"]), format_bytes(metrics["peak_memory_bytes"])
        logger.info(
            "%sTrained in %s, with %s of memory at the peak. The model is %s.",
            self.label,
            took,
            peak,
            folder.archive,
        )

    def unload(self) -> None:
        """Frees the model for the runs that follow."""
        del self.model, self.sources, self._start


def _places_in_use() -> list[Path]:
    """What any command reads: the current folder, the caches, and its own code with the plugins'."""
    modules = [vars(each).get("__file__") for each in list(sys.modules.values()) if type(each) is ModuleType]
    # A package's submodules lie with it.
    folders = {Path(each).parent: Path(each) for each in modules if isinstance(each, str)}
    caches = filter(None, map(os.environ.get, ("HF_HOME", "HF_HUB_CACHE", "TORCH_HOME")))
    return [Path.cwd(), cache_dir(), *map(Path, caches), *folders.values()]


def _files_named_in(corpus: Corpus) -> Iterator[Path]:
    yield corpus.file
    for line in corpus.lines():
        with suppress(DataError):  # training passes over a malformed line too
            for _, photo in corpus.parse(line.raw).photos():
                yield from [photo.path] if photo.path else []
                yield from (each.path for each in photo.features.values() if each)
