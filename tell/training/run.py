"""One run, from its config to its archive. Cheap checks always come before costly work."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import torch

from tell.common.errors import DataError, TellError
from tell.common.files import atomic, write_json
from tell.common.output import Output
from tell.common.processes import is_main_process
from tell.common.progress import format_bytes, format_duration
from tell.config import build, paths_in, resolve
from tell.config.plugins import plugins_needed
from tell.config.schema import section_of
from tell.data import DatasetReader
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
from tell.training.checkpoints import newest_first
from tell.training.experiment import Experiment, Runtime
from tell.training.feed import most_mixed_bytes
from tell.training.run_folder import RunFolder
from tell.training.trainer import Trainer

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


def check_experiment(experiment: Experiment) -> Model:
    """Raises what constructors would. The model is built on the meta device, and so at no cost."""
    with torch.device("meta"):
        model = experiment.build_model()
    experiment.trainer.score_keys(model)
    trainable = [(name, each) for name, each in model.named_parameters() if each.requires_grad]
    if (section_of(experiment) or {})["trainer"]["optimizer"].get("parameter_groups"):
        experiment.trainer.optimizer.construct(model_parameters=trainable)
    return model


class TrainingRun:
    """Making one checks the config and the folder, and changes nothing."""

    model: Model
    sources: dict[str, FeatureSource]

    def __init__(self, job: TrainingJob, recover: bool, force: bool) -> None:
        self.config = resolve(Experiment, job.config)
        self.experiment = build(Experiment, self.config)
        self.folder, self.label = RunFolder(job.folder), job.name and f"{job.name}: "
        self._job, self._recover, self._force = job, recover, force
        self._output = Output(folder=job.folder)
        self.experiment.check_release()
        if not plugins_needed(Model, self.config["model"]):  # a plugin's constructor may load weights
            check_experiment(self.experiment)
        check_trackers(self.experiment.trainer.trackers)
        made = (each.construct(serialization_dir=job.folder) for each in self.experiment.trainer.callbacks)
        self.callbacks = [*made, *job.callbacks]
        self.folder.check(self.config, recover, force)

    def inputs(self) -> list[Path]:
        """All that it reads, bar the corpus's photos."""
        start = self._job.start
        models = [start.source, *([start.run.path] if start.run else [])] if start else []
        store = self.experiment.store.path
        named = paths_in([self._job.config, self.config])  # as they were typed, which may be through a link
        return [*self._job.inputs, *named, next(filter(Path.exists, [store, *store.parents])), *models]

    @contextmanager
    def hold(self) -> Iterator[None]:
        """Keeps other commands out of the folder."""
        with self._output:
            self.folder.check(self.config, self._recover, self._force)  # one may have come and gone
            yield

    def spare(self, inputs: Iterable[Path]) -> None:
        """Raises if replacing the run that is in the folder would delete one of these."""
        if self.folder.will_be_cleared(self._recover, self._force):
            self._output.refuse_inputs(inputs)

    def spare_data(self, readers: Iterable[DatasetReader]) -> None:
        """The same for what these read, which may be any file in a folder that they name, or any photo."""
        if self.folder.will_be_cleared(self._recover, self._force) and (
            foreign := self.folder.foreign_files()
        ):
            for reader in readers:
                Output(*foreign).refuse_inputs(paths_in(section_of(reader)))
                self.spare(_files_named_in(reader.corpus()))

    def build(self) -> None:
        self.model, self._start = self.experiment.build_from(self._job.start)
        self._score_keys = self.experiment.trainer.score_keys(self.model)

    def load(self, datasets: Sequence[Dataset], device: torch.device) -> None:
        """The pretrained weights, and those to start from."""
        self.model.check_parts()
        if self._recover and self.folder.is_run() and not self.folder.will_be_cleared(True, False):
            self.folder.read_origins(self.config).check_tokenizers(self.model, self.folder.path)
        self.model.check_data(datasets)
        self.sources = self.experiment.feature_sources(self.model, device)
        self._pretrained = pretrained_digests(self.model)
        load_pretrained(self.model)
        if self._start and self.experiment.start_from:
            take_weights(self.model, self._start.weights, self.experiment.start_from)
        self._check_search()

    def check_scores(self, validation: Dataset) -> None:
        """Scores the references against themselves, so that a missing tagger or Java costs no epoch."""
        if self._score_keys and is_main_process():
            scores_for(self._score_keys, [Generation(text, text) for _, text in validation], validation)

    def _check_search(self) -> None:
        """Training may not need it, and another machine may do the captioning."""
        try:
            self.experiment.search.check_pretrained()
        except TellError as error:
            logger.warning("%sThe model cannot caption until this is put right. %s", self.label, error)
        for network in networks_in(self.experiment.search):
            network.release()

    def release(self) -> None:
        """Frees the frozen networks, which load again if they are needed."""
        for source in self.sources.values():
            source.release()

    def forget_model(self) -> None:
        """Frees it for the runs that follow."""
        del self.model, self.sources, self._start

    def claim(self) -> AbstractContextManager[None]:
        meta = describe("run", Experiment, self.config, self.model, self._pretrained)
        return self.folder.claim(self.config, meta, self._force and not self._recover)

    def give_up_if_forced(self) -> None:
        if self._force:
            self.folder.give_up()

    def save_origins(self, training: Dataset) -> None:
        """What the config would not bring back: inherited frozen weights, and the photos learned from."""
        if self._start and self._start.frozen:
            save_weights(frozen_weights(self.model), self.folder.frozen_weights)
        with atomic(self.folder.photos) as temporary:
            temporary.write_bytes(photo_keys(training.image_digests(), self._start and self._start.photos))

    def lasting_sources(self) -> dict[str, FeatureSource]:
        """The sources worth storing. The layers of a mix that will freeze would only crowd the store."""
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
        return Trainer(*parts, training, validation, self.folder, runtime, self.label, self.callbacks)

    def finish(self, metrics: dict[str, Any]) -> None:
        folder = self.folder
        best, photos = serialise(read_weights(folder.best_weights)), folder.photos.read_bytes()
        write_archive(folder.archive, self.config, self.model, self._pretrained, best, photos)
        write_json(folder.metrics, metrics)
        write_card(folder.path)
        logger.info(
            "%sTrained in %s, with %s of memory at the peak. The model is %s.",
            self.label,
            format_duration(metrics["training_seconds"]),
            format_bytes(metrics["peak_memory_bytes"]),
            self.folder.archive,
        )


def _files_named_in(corpus: Corpus) -> Iterator[Path]:
    yield corpus.file
    for line in corpus.lines():
        with suppress(DataError):  # training passes over a malformed line too
            for _, photo in corpus.parse(line.raw).photos():
                yield from filter(
                    None, [photo.path, *(each and each.path for each in photo.features.values())]
                )
