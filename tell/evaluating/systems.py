"""Captions a dataset with a model or a rule, shared among the processes."""

import logging
from typing import Any

import torch

from tell.common.distributed import gather
from tell.common.processes import process_count, process_rank
from tell.common.progress import Progress
from tell.data.batching import chunks
from tell.data.dataset import Dataset
from tell.encoders.filling import Repair, fill_store
from tell.encoders.frozen import digest_of
from tell.evaluating.journal import Journal
from tell.evaluation.captioning import caption_batch
from tell.evaluation.generations import Generation
from tell.loading import TrainedModel
from tell.models.archive import pretrained_digests
from tell.models.captioner import Captioner

logger = logging.getLogger(__name__)

_BATCH_SIZE = 32


def caption_with_model(
    model: TrainedModel, dataset: Dataset, device: torch.device, batch_size: int | None
) -> tuple[list[Generation], Journal]:
    """Delete the journal once the captions are safe elsewhere."""
    batch_size = batch_size or model.recipe.data_loader.micro_batch_size
    weights = digest_of(model.model.state_dict().values())
    classes = list(dict.fromkeys(map(type, [model.recipe.search, *model.model.modules()])))
    model.model.check_data([dataset])
    captioner = model.captioner(device)
    fill_store(model.recipe.store, captioner.sources, [dataset])
    extractors = [each.fingerprint() for each in model.model.extractors.values() if not each.is_idle]
    extractors += pretrained_digests(model.model).values()
    journal = Journal(
        [model.config, weights, classes, extractors, dataset.identity(), batch_size, device.type]
    )
    repair = Repair(captioner.sources, dataset)
    generations = _caption(captioner, dataset, batch_size, _settings(model.config["search"]), journal)
    repair.run()
    return generations, journal


def caption_with_rule(captioner: Captioner, dataset: Dataset, batch_size: int | None) -> list[Generation]:
    return _caption(captioner, dataset, batch_size or _BATCH_SIZE, "none")


def _caption(
    captioner: Captioner, dataset: Dataset, batch_size: int, decoding: str, journal: Journal | None = None
) -> list[Generation]:
    """Processes take whole batches in turn, so each photo has the neighbours that one process gives it."""
    batches = chunks(range(len(dataset)), batch_size)
    share = range(process_rank(), len(batches), process_count())
    kept = journal.read() if journal else {}
    if kept:
        logger.info("Going on after the %s photos captioned before.", f"{sum(map(len, kept.values())):,}")
    done = {number: kept[number] for number in share if number in kept}
    total = sum(len(batches[number]) for number in share)
    with Progress("Captioning", total, done=sum(map(len, done.values()))) as progress:
        for number in share:
            if number not in done:
                done[number] = caption_batch(captioner, dataset, batches[number])
                if journal:
                    journal.add(number, done[number])
                progress.advance(len(batches[number]))
    everyones = {number: batch for each in gather(done) for number, batch in each.items()}
    generations = [each for number in range(len(batches)) for each in everyones[number]]
    for generation in generations:
        generation.details["decoding"] = decoding
    return generations


def _settings(search: dict[str, Any]) -> str:
    values = {key: f"({_settings(each)})" if isinstance(each, dict) else each for key, each in search.items()}
    return ",".join(f"{key}={value}" for key, value in values.items()).removeprefix("type=")
