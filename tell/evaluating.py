"""What scoring needs of a model: its captions beside the baseline's, and the names that it has seen."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from tell.captioner import Captioner
from tell.common.errors import TellError
from tell.common.files import read_json_object
from tell.config import build, resolve
from tell.config.registry import without_imports
from tell.data import DatasetReader
from tell.data.corpus import Corpus
from tell.data.dataset import Dataset
from tell.encoders.filling import fill_store
from tell.encoders.precomputed import check_stored_features
from tell.evaluation.captioning import caption_dataset, describe_photo
from tell.evaluation.counting import NoTrainingSplitError, corpus_names
from tell.evaluation.entities import add_tags
from tell.evaluation.extractive import ExtractiveCaptioner
from tell.evaluation.generations import Generation
from tell.evaluation.names import NameCounters
from tell.evaluation.photos import group_rows
from tell.evaluation.unsupported import add_sources
from tell.loading import TrainedModel, reads_release
from tell.text.tagger import Tagger

_BATCH_SIZE = 32


def caption_beside_baseline(
    system: TrainedModel | Captioner,
    dataset: Dataset,
    device: torch.device,
    tagger: Tagger,
    batch_size: int | None = None,
    synthetic: bool = False,
) -> list[list[Generation]]:
    """The system's tagged captions, and then those of `extractive`, unless that is the system."""
    captioners: list[tuple[Captioner, str]]
    if isinstance(system, TrainedModel):
        check_stored_features(system.model, [dataset])
        model = system.captioner(device)
        fill_store(system.experiment.store, model.sources, [dataset])
        batch_size = batch_size or system.experiment.data_loader.micro_batch_size
        captioners = [(model, _settings(system.config["search"]))]
    else:
        captioners = [(system, "none")]
    if not isinstance(system, ExtractiveCaptioner):
        captioners.append((ExtractiveCaptioner(), "none"))
    results = []
    for captioner, decoding in captioners:
        results.append(caption_dataset(captioner, dataset, batch_size or _BATCH_SIZE))
        for generation in results[-1]:
            generation.details |= {"decoding": decoding} | ({"synthetic": True} if synthetic else {})
    add_tags([generation for each in results for generation in each], tagger)
    for generations in results:
        add_sources(generations, (example.article for example, _ in dataset))
    return results


def _settings(search: dict[str, Any]) -> str:
    values = {key: f"({_settings(each)})" if isinstance(each, dict) else each for key, each in search.items()}
    return ",".join(f"{key}={value}" for key, value in values.items()).removeprefix("type=")


def check_keys(dataset: Dataset, keys: Sequence[str]) -> None:
    """Raises now, and not after hours of captioning, if the scores can't be broken down by these keys."""
    lines = [describe_photo(example) for example, _ in dataset] if keys else []
    for key in keys:
        group_rows(lines, key)


def training_corpora(model: TrainedModel, in_use: Corpus) -> list[Callable[[], Corpus]]:
    """Where the training data may be: where the run had it, else where the config says that it is now."""

    def open_corpus(config: Any) -> Corpus:
        with without_imports():
            if resolve(DatasetReader, config) == model.config["dataset_reader"]:
                return in_use  # a reader may take long to read again
            return build(DatasetReader, config).corpus()

    configs = [*([read_json_object(model.run.config)] if model.run else []), model.saved.config]
    readers = [config.get("dataset_reader", {}) for config in configs]
    if model.data and reads_release(model.config["dataset_reader"]):
        # DATA is a dump of the model's own data set, so a server's copy need not be converted too.
        readers = [*(each for each in readers if each.get("path")), model.config["dataset_reader"]]
    return [partial(open_corpus, reader) for reader in readers]


def training_names(corpora: Sequence[Callable[[], Corpus]], spacy_model: str) -> NameCounters | str:
    """From the first of `corpora` that is still there, or the reason why there are none."""
    reason = "The corpus has no training split."
    for open_corpus in corpora:
        try:
            corpus = open_corpus()
        except (TellError, OSError) as error:
            reason = f"The training data cannot be read: {error}"
            continue
        try:
            return corpus_names(corpus, spacy_model)
        except NoTrainingSplitError as error:
            reason = str(error)
            break
    return f"{reason} Give the training corpus or its name counters with --names."
