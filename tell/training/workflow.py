"""From configs to finished runs. Those that draw the same batches train together."""

import json
import logging
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import chain, permutations
from pathlib import Path
from typing import Any

import torch

from tell.common.distributed import wait_for_all
from tell.common.errors import TellError
from tell.common.logs import LogFile
from tell.common.memory import PeakMemory
from tell.common.processes import is_main_process, process_count
from tell.config import build
from tell.data.dataset import Dataset, Scan
from tell.encoders.features import share_sources, worth_storing
from tell.encoders.filling import fill_store
from tell.training.checkpoints import BYTES_A_PARAMETER
from tell.training.experiment import Experiment, Runtime
from tell.training.lockstep import train_in_lockstep
from tell.training.run import Job, Run
from tell.training.trainer import Trainer

logger = logging.getLogger(__name__)


def dry_run(config: dict[str, Any]) -> dict[str, Any]:
    """Checks a config and sizes its model, with no data and no weights."""
    experiment = build(Experiment, config)
    with torch.device("meta"):
        model = experiment.build_model()
    return {
        "trainable_parameters": model.trainable_parameters(),
        "contexts": model.context_widths,
    }


def train(
    config: dict[str, Any], folder: Path, *, recover: bool = False, force: bool = False
) -> dict[str, Any]:
    """Trains into `folder`, and returns the metrics."""
    return train_all([Job(config, folder)], recover=recover, force=force)[0]


def train_all(jobs: Sequence[Job], *, recover: bool = False, force: bool = False) -> list[dict[str, Any]]:
    """Each job's metrics. On a CPU, its weights are the very ones that it would get alone."""
    _check_apart([job.folder for job in jobs])
    streams: dict[str, list[Run]] = {}
    for job in jobs:
        run = Run(job, recover, force)
        streams.setdefault(_stream_of(run.config), []).append(run)
    metrics: dict[Path, dict[str, Any]] = {}
    for stream in list(streams):
        runs = streams.pop(stream)  # so that their models are freed
        metrics |= _train_together(runs, later=list(chain(*streams.values())))
    return [metrics[job.folder] for job in jobs]


def _check_apart(folders: Sequence[Path]) -> None:
    for one, other in permutations(folders, 2):
        if one.resolve().is_relative_to(other.resolve()):
            raise TellError(f"Two runs would both be in {other}. Give a folder for them with -s.")


def _stream_of(config: dict[str, Any]) -> str:
    """All that decides the batches, and where their features are."""
    parts = [config[key] for key in ("dataset_reader", "window", "data_loader", "store", "random_seed")]
    return json.dumps([*parts, config["trainer"]["device"], config["trainer"]["precision"]], sort_keys=True)


def _train_together(runs: Sequence[Run], later: Sequence[Run]) -> dict[Path, dict[str, Any]]:
    shared = runs[0].experiment
    with ExitStack() as stack:
        logs = [stack.enter_context(LogFile().recording()) for _ in runs]
        memory = stack.enter_context(PeakMemory())
        runtimes = {run: run.experiment.trainer.runtime() for run in runs}
        scan, training, validation = _read(runs)
        for run in runs:
            run.build()
            run.load([training, validation], runtimes[run].device)
            if run is not runs[0]:
                run.release()
        share_sources([run.sources for run in runs], shared.data_loader.batch_size)
        _leave_room(runs, later)

        wait_for_all()
        if is_main_process():
            for run, log in zip(runs, logs, strict=True):
                stack.enter_context(run.claim())
                log.open(run.folder.log)
                run.save_inherited_weights()
            for run in later:  # or, after a stop, -r would take the old run there for the new one
                run.give_up_if_forced()
        wait_for_all()
        run_of = {run.trainer(training, validation, runtimes[run]): run for run in runs}
        for trainer in run_of:
            trainer.restore()
        # Validation comes first: where not all fit, its examples are the ones read most often.
        lasting = worth_storing([run.lasting_sources() for run in runs])
        fill_store(shared.store, lasting, [validation, training])
        for trainer, run in run_of.items():
            run.release()
            run.warn_if_mix_is_too_large(len(training) + len(validation))
            _announce(run, training, validation, runtimes[run])
            stack.enter_context(trainer)
        metrics = {}

        def finish(trainer: Trainer) -> None:
            run, more = (
                run_of[trainer],
                {"skipped": dict(scan.skips.counts), "peak_memory_bytes": memory.bytes},
            )
            metrics[run.folder.path] = trainer.state.metrics() | more
            if is_main_process():
                run.finish(metrics[run.folder.path])

        train_in_lockstep(list(run_of), finish)
        return metrics


def _leave_room(runs: Sequence[Run], later: Sequence[Run]) -> None:
    """Or a store that fills its disk would leave none for checkpoints."""
    counts = {run: run.model.trainable_parameters() for run in runs}
    counts |= {run: dry_run(run.config)["trainable_parameters"] for run in later}
    for run in runs:
        for other, count in counts.items():
            run.experiment.store.leave_room(other.folder.path, count * BYTES_A_PARAMETER)


def _read(runs: Sequence[Run]) -> tuple[Scan, Dataset, Dataset]:
    shared = runs[0].experiment
    corpus = shared.dataset_reader.corpus()
    for run in runs:
        run.spare([corpus.file, shared.store.path])
    scan = Scan(corpus, shared.window, ("train", "valid"))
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


def _announce(run: Run, training: Dataset, validation: Dataset, runtime: Runtime) -> None:
    logger.info(
        "%sTraining %s parameters on %s examples, with %s for validation (%s, %s%s).",
        run.label,
        *(f"{count:,}" for count in (run.model.trainable_parameters(), len(training), len(validation))),
        runtime.device if process_count() == 1 else f"{process_count()} processes",
        runtime.precision,
        ", static shapes" * runtime.static_shapes,
    )
