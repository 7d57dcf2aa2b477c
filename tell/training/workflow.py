"""From a config to a finished run. Cheap checks always come before costly work."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch

from tell.common.errors import ConfigurationError
from tell.common.files import write_json
from tell.common.logs import LogFile
from tell.common.memory import PeakMemory
from tell.common.progress import format_bytes, format_duration
from tell.config import build, resolve
from tell.data.dataset import Scan
from tell.decoders.copying import CopyingDecoder
from tell.encoders.filling import fill_store
from tell.encoders.frozen import read_weights
from tell.encoders.precomputed import check_stored_features
from tell.model import Model
from tell.training.archive import SavedModel, frozen_weights, pretrained_digests, save_weights, write_archive
from tell.training.experiment import Experiment
from tell.training.hardware import make_accelerator
from tell.training.run_folder import RunFolder
from tell.training.start import build_model, start_from
from tell.training.trainer import Trainer

logger = logging.getLogger(__name__)


def dry_run(config: dict[str, Any]) -> dict[str, Any]:
    """Checks a config and sizes its model, with no data and no weights."""
    experiment = build(Experiment, config)
    with torch.device("meta"):
        model = experiment.build_model()
    return {
        "trainable_parameters": model.trainable_parameters(),
        "contexts": {name: encoder.width for name, encoder in model.encoders.items()},
    }


def train(
    config: dict[str, Any],
    folder: Path,
    *,
    recover: bool = False,
    force: bool = False,
    inputs: Sequence[Path] = (),
    start: SavedModel | None = None,
) -> dict[str, Any]:
    """Trains into `folder`, and returns the metrics. `force` will not delete any of `inputs`.

    `start` is the model that the config's `start_from` names.
    """
    with ExitStack() as stack:
        log, memory = stack.enter_context(LogFile().recording()), stack.enter_context(PeakMemory())
        config, run = resolve(Experiment, config), RunFolder(folder)
        experiment = build(Experiment, config)
        accelerator = make_accelerator(experiment.trainer.device, experiment.trainer.precision)
        is_main = accelerator.is_main_process
        run.check(config, recover, force, [*inputs, *filter(None, [experiment.start_from])])
        model = build_model(experiment, start)

        corpus = experiment.dataset_reader.corpus()
        run.check(config, recover, force, [corpus.file, experiment.store.path])
        scan = Scan(corpus, experiment.window, ("train", "valid"))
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
        _check_vocabulary(model)
        check_stored_features(model, [training, validation])
        sources = experiment.feature_sources(model, accelerator.device)
        pretrained = pretrained_digests(model)
        model.load_pretrained()
        if start and experiment.start_from:
            start_from(start, model, experiment.start_from)

        accelerator.wait_for_everyone()
        if is_main:
            stack.enter_context(run.claim(config, pretrained, recover, force))
            log.open(run.log)
            if start and start.frozen:  # which the config alone would not bring back
                save_weights(frozen_weights(model), run.frozen_weights)
        accelerator.wait_for_everyone()
        fill_store(experiment.store, sources, [training, validation])
        accelerator.wait_for_everyone()
        for source in sources.values():
            source.refresh()
            source.release()

        logger.info(
            "Training %s parameters on %s examples, with %s for validation (%s, %s).",
            *(f"{count:,}" for count in (model.trainable_parameters(), len(training), len(validation))),
            accelerator.device
            if accelerator.num_processes == 1
            else f"{accelerator.num_processes} processes",
            accelerator.mixed_precision.replace("no", "fp32"),
        )
        metrics = Trainer(experiment, model, sources, training, validation, run, accelerator).train()
        metrics |= {"skipped": dict(scan.skips.counts), "peak_memory_bytes": memory.bytes}
        if is_main:
            model.load_state_dict(read_weights(run.best_weights))
            write_archive(run.archive, config, model, pretrained)
            write_json(run.metrics, metrics)
            duration, peak = format_duration(metrics["training_seconds"]), format_bytes(memory.bytes)
            logger.info(
                "Trained in %s, with %s of memory at the peak. The model is %s.", duration, peak, run.archive
            )
        return metrics


def _check_vocabulary(model: Model) -> None:
    if isinstance(model.decoder, CopyingDecoder):
        model.decoder.check_source(getattr(model.encoders[model.decoder.source], "tokenizer", None))
    size = model.decoder.tokenizer.vocabulary.size
    if size > model.decoder.vocab_size:
        raise ConfigurationError(f"model.decoder.vocab_size: the tokeniser has {size} ids. Set it to that.")
