"""`tell train` and `tell prepare`: from configs to finished runs, or to a filled feature store.

Runs that draw the same batches train together.
"""

import json
import logging
import os
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from itertools import chain, permutations, product
from pathlib import Path
from typing import Any

import torch

from tell.common.distributed import gather, together, wait_for_all
from tell.common.errors import TellError
from tell.common.logs import LogFile, shown
from tell.common.processes import is_main_process, process_count, process_rank
from tell.common.runtime import PeakMemory, explain_out_of_memory, pick_device
from tell.config import build, files_read, import_plugins
from tell.config.experiments import default_run_folder, find_config
from tell.data.article import SPLITS
from tell.data.dataset import Dataset, Scan
from tell.encoders.features import fill_store, share_sources, worth_storing
from tell.models.collator import Collator
from tell.models.loading import TrainedModel
from tell.training.callbacks import TENSORBOARD, TrainerCallback
from tell.training.experiment import Experiment, as_json, load_training_config
from tell.training.feed import Feed
from tell.training.run import TrainingJob, TrainingRun
from tell.training.run_folder import BYTES_A_PARAMETER
from tell.training.trainer import Trainer, train_in_lockstep

logger = logging.getLogger(__name__)

_GOING_ON = "To go on, run the command again with -r, and without -f."
_ROW = "{row}"

Config = str | os.PathLike[str] | Mapping[str, Any]


def train(
    config: Config | Sequence[Config],
    folder: str | os.PathLike[str] | None = None,
    overrides: str | Mapping[str, Any] | None = None,
    *,
    recover: bool = False,
    force: bool = False,
    callbacks: Sequence[TrainerCallback] = (),
    include_package: Sequence[str] = (),
    dry_run: bool = False,
) -> dict[str, Any]:
    """Does what `tell train` does, and returns what its `--json` prints: the run's metrics.

    Args:
        config: A file, a shipped experiment's name, or a dict. A list of several files or names trains them
            all, and gives each one's metrics by its name.
        folder: The run folder. Only a dict has no default.
        overrides: Changes by dotted keys, as a dict, or as text in JSON or Jsonnet.
        recover: Goes on from the run's last checkpoint.
        force: Replaces the run that is in the folder.
        callbacks: Are called after those that the config names.
        include_package: Plugins to import.
        dry_run: Only checks the config, and gives the model's sizes.
    """
    if recover and force:
        raise TellError("recover goes on with a run, and force replaces it. Give only one of them.")
    is_one = isinstance(config, str | os.PathLike | Mapping)
    configs: Any = [config] if is_one else config
    with shown(), torch.random.fork_rng(devices=[]):  # the caller's random numbers are not ours to seed
        import_plugins([include_package] if isinstance(include_package, str) else include_package)
        jobs = [job._replace(callbacks=callbacks) for job in plan(configs, folder, overrides, dry_run)]
        results = train_all(jobs, recover=recover, force=force, dry_run=dry_run)
    return {job.name: each for job, each in zip(jobs, results, strict=True)} if len(jobs) > 1 else results[0]


def plan(
    configs: Sequence[Config],
    folder: str | os.PathLike[str] | None,
    overrides: str | Mapping[str, Any] | None,
    dry_run: bool,
) -> list[TrainingJob]:
    """Reads each config, and chooses its folder."""
    sources = [
        each if isinstance(each, Mapping) else find_config(Path(each).expanduser()) for each in configs
    ]
    text = overrides if isinstance(overrides, str) else as_json(overrides or {})
    jobs, several = [], len(configs) > 1
    for given, source, row in zip(configs, sources, _rows(sources), strict=True):
        # `row` is defined only where it is used, since it shifts the columns that an error names.
        changes = f"local row = {json.dumps(row)}; {text}" if re.search(r"\brow\b", text) else text
        with files_read() as files:
            config, start = load_training_config(source, changes, allow_unset=dry_run)
        if folder is not None:
            place = Path(os.fspath(folder).replace(_ROW, row)).expanduser()
            place = place / row if several and _ROW not in os.fspath(folder) else place
        elif not isinstance(given, Mapping):
            place = default_run_folder(Path(given).expanduser())
        elif dry_run:
            place = Path()  # never used
        else:
            raise TellError("A config that is a dict has no folder of its own. Give a run folder.")
        inputs = [*files, *([source] if isinstance(source, Path) else [])]
        jobs.append(TrainingJob(config, place, inputs, start, row if several else ""))
    return jobs


def _rows(sources: Sequence[Path | Mapping[str, Any]]) -> list[str]:
    """A config's name is its file's, or its folder's if the file is called `config`. A dict is numbered."""
    rows = [
        str(number)
        if not isinstance(each, Path)
        else (each.absolute().parent.name if each.stem == "config" else each.stem)
        for number, each in enumerate(sources)
    ]
    if not rows:
        raise TellError("The list of configs is empty. Give one or more.")
    if twice := [row for row in rows if rows.count(row) > 1]:
        raise TellError(
            f"Two of the configs are called '{twice[0]}'. Train them separately, or extend one in a file "
            "of another name."
        )
    return rows


def train_all(
    jobs: Sequence[TrainingJob], *, recover: bool = False, force: bool = False, dry_run: bool = False
) -> list[dict[str, Any]]:
    """Each job's metrics, or with `dry_run` its sizes. On a CPU, each ends just as it would alone."""
    if dry_run:
        return [build(Experiment, job.config).sizes() for job in jobs]
    for one, other in permutations([job.folder for job in jobs], 2):
        if one.resolve().is_relative_to(other.resolve()):
            raise TellError(f"Two runs would both be in {other}. Give a folder for them with -s.")
    fewer = ", or train fewer at once" * (len(jobs) > 1)
    remedy = f"Lower data_loader.micro_batch_size{fewer}, or set trainer.gradient_checkpointing. Then use -r."
    with together(_GOING_ON), explain_out_of_memory(remedy), ExitStack() as held:
        runs = [TrainingRun(job, recover, force) for job in jobs]
        streams: dict[str, list[TrainingRun]] = {}
        for run in runs:
            run.spare(runs)
            streams.setdefault(_stream_of(run), []).append(run)
            if is_main_process():
                held.enter_context(run.hold())
        metrics: dict[TrainingRun, dict[str, Any]] = {}
        for stream in list(streams):
            metrics |= _train_together(streams.pop(stream), later=list(chain(*streams.values())))
        return [metrics[run] for run in runs]


def _stream_of(run: TrainingRun) -> str:
    """All that decides the batches, and where their features are. Runs with the same train side by side."""
    config, trainer = run.config, run.config["trainer"]
    parts = [config[key] for key in ("dataset_reader", "window", "data_loader", "store", "random_seed")]
    # The clients of W&B, MLflow and the like have one current run in a process.
    alone = str(run.folder.path) if set(trainer["trackers"]) - {TENSORBOARD} else None
    return json.dumps([*parts, trainer["device"], trainer["precision"], alone], sort_keys=True)


def _train_together(
    runs: Sequence[TrainingRun], later: Sequence[TrainingRun]
) -> dict[TrainingRun, dict[str, Any]]:
    shared, metrics = runs[0].experiment, {}
    with ExitStack() as stack:
        logs = [stack.enter_context(LogFile().recording()) for _ in runs]
        memory = stack.enter_context(PeakMemory())
        scan, training, validation = _read(shared)
        for run in runs:
            run.load(training, validation)
            stack.callback(run.unload)
            if run is not runs[0]:
                run.release()
        share_sources([run.sources for run in runs], shared.data_loader.batch_size)
        # A store that filled its disk would leave no room for checkpoints.
        counts = {run: run.model.trainable_parameters() for run in runs}
        counts |= {run: run.experiment.sizes()["trainable_parameters"] for run in later}
        for run, other in product(runs, counts):
            run.experiment.store.leave_room(other.folder.path, counts[other] * BYTES_A_PARAMETER)

        wait_for_all()
        if is_main_process():
            for run, log in zip(runs, logs, strict=True):
                stack.enter_context(run.claim())
                log.open(run.folder.log)
            for run in later:
                if run.replaces_a_run:  # or, after a stop, -r would take the old run there for the new one
                    run.folder.give_up()
        wait_for_all()
        trainers = [Trainer(run, training, validation) for run in runs]
        for run in runs if is_main_process() else ():
            run.save_origins(training)
        # Validation comes first: where not all fit, its examples are the ones read most often.
        lasting = worth_storing([run.experiment.lasting_sources(run.model, run.sources) for run in runs])
        fill_store(shared.store, lasting, [validation, training])
        for trainer in trainers:
            trainer.run.release()
            stack.enter_context(trainer)

        def finish(trainer: Trainer) -> None:
            more = {"skipped": dict(scan.skips.counts), "peak_memory_bytes": memory.bytes}
            final = metrics[trainer.run] = trainer.state.metrics() | more
            if is_main_process():
                trainer.run.finish(final)
            for callback in trainer.run.callbacks:
                callback.on_end(trainer, dict(final))

        train_in_lockstep(trainers, finish)
    return metrics


def _read(experiment: Experiment) -> tuple[Scan, Dataset, Dataset]:
    scan = Scan(experiment.dataset_reader.corpus(), experiment.window, ("train", "valid"))
    training, validation = scan.require("train"), scan.dataset("valid")
    if not validation:
        logger.warning(
            "No photo is in the split 'valid', so nothing is validated and the last epoch is kept."
        )
    if not scan.has_split("test"):
        logger.warning(
            "No photo is in the split 'test', so `tell evaluate` will need other data. To hold articles "
            'out, give them "split": "test" before training.'
        )
    return scan, training, validation


def prepare(config: dict[str, Any], start: TrainedModel | None = None) -> dict[str, Any]:
    """Checks what the store has, and fills it for every split."""
    started = time.monotonic()
    with PeakMemory() as memory:
        experiment = build(Experiment, config)
        experiment.check_release()
        device = pick_device(experiment.trainer.device)
        scan = Scan(experiment.dataset_reader.corpus(), experiment.window, SPLITS)
        datasets = {split: scan.dataset(split) for split in SPLITS}
        if not any(datasets.values()):
            scan.require("train")
        model, _ = experiment.build_from(start)
        model.check_data(list(datasets.values()))
        experiment.store.leave_room(Path.cwd(), model.trainable_parameters() * BYTES_A_PARAMETER)
        sources = experiment.lasting_sources(model, experiment.feature_sources(model, device))
        collator = Collator(model, sources, device, static=False)
        for split in ("train", "valid"):  # what a feed indexes is remembered, so training starts at once
            Feed(datasets[split], collator, is_training=split == "train")
        for source in sources.values():
            if not source.extractor.is_idle:
                source.folder.verify(process_rank(), process_count())
        wait_for_all()
        # Where not all fit, validation's examples are the ones read most often.
        left_out = fill_store(experiment.store, sources, [datasets[s] for s in ("valid", "train", "test")])
    peak = max(gather(memory.bytes))
    return {
        "examples": {split: len(dataset) for split, dataset in datasets.items()},
        "skipped": dict(scan.skips.counts),
        "not_stored": left_out,
        "store": str(experiment.store.path),
        "store_bytes": experiment.store.used_bytes(),
        "seconds": round(time.monotonic() - started, 1),
        "peak_memory_bytes": peak,
    }
