"""Captions a dataset with a model or a rule, shared among the processes."""

import logging
from collections import Counter
from typing import Any, NamedTuple

import torch

from tell.common.distributed import gather
from tell.common.errors import TellError
from tell.common.logs import log_usage
from tell.common.processes import process_count, process_rank
from tell.common.progress import Progress
from tell.config.schema import section_of
from tell.data.dataset import Dataset
from tell.data.loader import chunks
from tell.data.prompt import prompt_of
from tell.encoders.filling import Repair, fill_store
from tell.encoders.frozen import digest_of
from tell.evaluating.journal import Journal
from tell.evaluation.captioning import caption_batch
from tell.evaluation.generations import Generation
from tell.models.archive import pretrained_digests
from tell.models.captioner import Captioner, ModelCaptioner
from tell.resolver import System, TrainedModel

logger = logging.getLogger(__name__)

_BATCH_SIZE = 32
_FAILURES_SHOWN = 20


class Captioned(NamedTuple):
    generations: list[Generation]
    journal: Journal
    """Delete it once the captions are safe elsewhere."""
    usage: dict[str, int] | None = None


def caption_with(system: System, dataset: Dataset, device: torch.device, batch_size: int | None) -> Captioned:
    batch_size = batch_size or system.batch_size or _BATCH_SIZE
    if system.model:
        return _caption_with_model(system, system.model, dataset, device, batch_size)
    captioner = system.captioner(device)
    fields = captioner.signature_fields()
    key = [type(captioner), section_of(captioner), fields, captioner.resume_key()]
    journal = Journal([*key, dataset.identity(), batch_size, device.type])
    try:
        generations = _caption(captioner, dataset, batch_size, fields, journal)
    finally:
        log_usage(captioner.token_usage)
    _report_failures(generations)
    if captioner.token_usage is None:
        return Captioned(generations, journal)
    usage: Counter[str] = Counter()
    for each in gather(dict(captioner.token_usage)):
        usage.update(each)
    return Captioned(generations, journal, dict(usage))


def caption_baseline(captioner: Captioner, dataset: Dataset, batch_size: int | None) -> list[Generation]:
    return _caption(captioner, dataset, batch_size or _BATCH_SIZE, captioner.signature_fields())


def _caption_with_model(
    system: System, model: TrainedModel, dataset: Dataset, device: torch.device, batch_size: int
) -> Captioned:
    weights = digest_of(model.model.state_dict().values())
    classes = list(dict.fromkeys(map(type, [model.recipe.search, *model.model.modules()])))
    model.model.check_data([dataset])
    fields = {"decoding": _settings(model.config["search"])}
    if prompt := prompt_of(model.model):
        section = model.config["model"]
        name = f"{section['type']}:{section.get('name', '')}" + (
            f"@{weights[:12]}" if model.saved.pretrained else ""
        )
        fields |= {"prompted_model": name, "prompt_digest": prompt.digest()}
    captioner = system.captioner(device)
    assert isinstance(captioner, ModelCaptioner)
    fill_store(model.recipe.store, captioner.sources, [dataset])
    extractors = [each.fingerprint() for each in model.model.extractors.values() if not each.is_idle]
    extractors += pretrained_digests(model.model).values()
    key = [model.config, weights, classes, extractors, fields]
    journal = Journal([*key, dataset.identity(), batch_size, device.type])
    repair = Repair(captioner.sources, dataset)
    generations = _caption(captioner, dataset, batch_size, fields, journal)
    repair.run()
    return Captioned(generations, journal)


def _caption(
    captioner: Captioner,
    dataset: Dataset,
    batch_size: int,
    fields: dict[str, str],
    journal: Journal | None = None,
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
                if journal and not any("error" in each.details for each in done[number]):  # to try again
                    journal.add(number, done[number])
                progress.advance(len(batches[number]))
    everyones = {number: batch for each in gather(done) for number, batch in each.items()}
    generations = [each for number in range(len(batches)) for each in everyones[number]]
    for generation in generations:
        generation.details |= fields
    return generations


def _report_failures(generations: list[Generation]) -> None:
    failed = [each.details for each in generations if "error" in each.details]
    for number, line in enumerate(failed):
        logger.log(
            logging.WARNING if number < _FAILURES_SHOWN else logging.DEBUG,
            "%s: %s",
            line["id"],
            line["error"],
        )
    if len(failed) == len(generations):
        raise TellError("No photo got a caption, for the reasons above.")
    if failed:
        counts = f"{len(failed):,} of {len(generations):,}"
        logger.warning("%s photos got no caption, and are scored as empty ones.", counts)


def _settings(search: dict[str, Any]) -> str:
    values = {key: f"({_settings(each)})" if isinstance(each, dict) else each for key, each in search.items()}
    return ",".join(f"{key}={value}" for key, value in values.items()).removeprefix("type=")
