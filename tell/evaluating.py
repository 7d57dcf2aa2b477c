"""Captions a split with a model and with `extractive`, and scores both."""

from dataclasses import dataclass
from typing import Any

import torch

from tell.captioner import Captioner
from tell.data import DatasetReader, Window
from tell.data.dataset import Scan
from tell.data.windows import LeadWindow
from tell.encoders.filling import fill_store
from tell.evaluation.captioning import caption_dataset
from tell.evaluation.extractive import ExtractiveCaptioner
from tell.evaluation.generations import Generation, add_tags
from tell.evaluation.scoring import score
from tell.loading import TrainedModel
from tell.text.tagger import Tagger

_BATCH_SIZE = 32


@dataclass
class Evaluation:
    generations: list[Generation]
    scores: dict[str, Any]
    baseline: dict[str, Any] | None
    """The scores of `extractive`, unless that is the system."""
    skipped: dict[str, int]


def evaluate(
    system: TrainedModel | Captioner,
    reader: DatasetReader,
    split: str,
    device: torch.device,
    spacy_model: str,
    batch_size: int | None = None,
) -> Evaluation:
    window: Window = system.experiment.window if isinstance(system, TrainedModel) else LeadWindow()
    scan = Scan(reader.corpus(), window, [split])
    dataset, tagger = scan.require(split), Tagger(spacy_model)

    def run(captioner: Captioner, decoding: str = "none") -> list[Generation]:
        generations = caption_dataset(captioner, dataset, batch_size or _BATCH_SIZE)
        for generation in generations:
            generation.details |= {"decoding": decoding} | ({"synthetic": True} if reader.synthetic else {})
        add_tags(generations, tagger)
        return generations

    if isinstance(system, TrainedModel):
        captioner = system.captioner(device)
        fill_store(system.experiment.store, captioner.sources, [dataset])
        batch_size = batch_size or system.experiment.data_loader.micro_batch_size
        settings = ",".join(f"{key}={value}" for key, value in system.config["search"].items())
        generations = run(captioner, decoding=settings.removeprefix("type="))
    else:
        generations = run(system)
    baseline = None if isinstance(system, ExtractiveCaptioner) else score(run(ExtractiveCaptioner()))
    return Evaluation(generations, score(generations), baseline, dict(scan.skips.counts))
