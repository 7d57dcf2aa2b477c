"""Every process captions its share of a split. The main one then scores it beside `extractive`."""

import hashlib
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tell.common.errors import TellError
from tell.common.processes import is_main_process
from tell.common.runtime import pick_device
from tell.data import DatasetReader
from tell.data.article import normal_split
from tell.data.dataset import ALL, Dataset, Scan
from tell.data.readers import CorpusReader
from tell.evaluating.names import seen_names
from tell.evaluating.outputs import Outputs
from tell.evaluating.systems import Captioned, caption_baseline, caption_with
from tell.evaluation.captioning import describe_photo, format_captions, spread
from tell.evaluation.generations import Generation
from tell.evaluation.metrics import ENTITY_KEYS, NAME_KEYS, add_sources, add_tags
from tell.evaluation.scoring import Scorer, report
from tell.evaluation.shuffling import ShuffledPhotos
from tell.evaluation.statistics import KEYS, group_rows, save_statistics
from tell.evaluation.tagging import load_names
from tell.models.extractive import ExtractiveCaptioner
from tell.reporting.tables import format_scores
from tell.resolver import ModelOptions, System, resolve_model
from tell.text.names import Tagger

logger = logging.getLogger(__name__)

NO_TAGGER = "none"
_CAPTIONS_SHOWN = 4


class Request(NamedTuple):
    """The arguments of `tell evaluate`."""

    model: str
    data: Path | None
    split: str | None
    weights_file: Path | None
    overrides: str
    shuffle_images: bool
    batch_size: int | None
    device: str
    output_dir: Path | None
    output_file: Path | None
    predictions_output_file: Path | None
    eval_suffix: str
    spacy_model: str
    protocol: str | None
    names: Path | None
    by: Sequence[str]
    intervals: bool
    style: str | None = None
    language: str | None = None
    examples: Path | None = None
    base_url: str | None = None


class Evaluation:
    """Making one finds the model and its corpus, and writes nothing."""

    def __init__(self, request: Request) -> None:
        self._request, self._device = request, pick_device(request.device)
        self._system, self._reader = _load(request)
        self._model = self._system.trained
        self._corpus = self._reader.corpus()
        # Never by default for a model's own corpus, where photos without a split were trained on.
        is_whole = (request.data or not self._model) and not self._corpus.has_splits()
        self._split = normal_split(request.split or (ALL if is_whole else "test"))
        self._captioned: Captioned
        folder = request.output_dir or self._folder_in_run()
        self.outputs = Outputs(
            request.predictions_output_file or Path(folder or "", f"generations{request.eval_suffix}.jsonl"),
            request.output_file or Path(folder or "", f"scores{request.eval_suffix}.json"),
            keep_old=not folder and not (request.predictions_output_file and request.output_file),
        )

    def run(self) -> tuple[dict[str, Any], str] | None:
        """The scores, and a text that shows them. Only the main process has these."""
        request, model, split = self._request, self._system.model, self._split
        scan = Scan(self._corpus, self._system.window, [split])
        dataset = ShuffledPhotos(scan.require(split)) if request.shuffle_images else scan.require(split)
        if model:
            model.model  # noqa: B018 (weights that do not fit are named before the scorers start)
        if not is_main_process():
            self._caption(dataset)
            return None
        captions, reports = self._score(dataset)
        (_, own), *baseline = reports.items()
        scores = own | dict(baseline) | {"split": split, "skipped": dict(scan.skips.counts)}
        if usage := self._captioned.usage:
            scores |= {"usage": usage, "failed": sum("error" in each.details for each in captions)}
        self.outputs.write_scores(scores)
        self._captioned.journal.delete()
        logger.info("Wrote %s and %s.\n", self.outputs.captions, self.outputs.scores)

        samples = [captions[index] for index in spread(len(dataset), _CAPTIONS_SHOWN)]
        heading = f"{len(dataset):,} photo{'s' * (len(dataset) != 1)} of the split '{split}'"
        heading += ", synthetic data" * self._reader.synthetic
        heading += ", each with another's image" * request.shuffle_images
        heading += ", without the scores of names" * (request.spacy_model == NO_TAGGER)
        return scores, f"{heading}\n\n{format_captions(samples)}\n\n{format_scores(reports)}"

    def _caption(self, dataset: Dataset) -> dict[str, list[Generation]]:
        """The system's captions, and then those of `extractive`, unless that is the system."""
        system, batch_size = self._system, self._request.batch_size
        self._captioned = caption_with(system, dataset, self._device, batch_size)
        captions = {"model" if self._model else self._request.model: self._captioned.generations}
        if not isinstance(system.writer, ExtractiveCaptioner):
            captions["extractive"] = caption_baseline(ExtractiveCaptioner(), dataset, batch_size)
        return captions

    def _score(self, dataset: Dataset) -> tuple[list[Generation], dict[str, dict[str, Any]]]:
        """All that can fail comes before the captioning, which may take hours."""
        request = self._request
        lines = [describe_photo(example) for example, _ in dataset] if request.by else []
        for key in request.by:
            group_rows(lines, key)
        is_tagged = request.spacy_model != NO_TAGGER
        keys = KEYS if is_tagged else {*KEYS} - {*NAME_KEYS, *ENTITY_KEYS}
        with Scorer(request.protocol, keys=keys) as scorer:
            scorer.meteor.start()
            tagger = Tagger(request.spacy_model) if is_tagged else None
            if not is_tagged:
                scorer.names = "No spaCy model was used."
            elif request.names:
                scorer.names = load_names(request.names, request.spacy_model)
            else:
                scorer.names = seen_names(self._model, self._corpus, request.spacy_model)
            captions = self._caption(dataset)
            self._annotate(list(captions.values()), dataset, tagger)
            own = next(iter(captions))
            if not isinstance(scorer.names, str):
                scorer.names.mark(captions[own])
            self.outputs.write_captions(captions[own])
            statistics = {label: scorer.measure(each, label) for label, each in captions.items()}
        reader = self._model.config["dataset_reader"]["type"] if self._model else "corpus"
        save_statistics(self.outputs.captions, statistics[own], reader)
        return captions[own], {
            label: report(statistics[label], each, request.by, request.intervals)
            for label, each in captions.items()
        }

    def _annotate(self, systems: Sequence[list[Generation]], dataset: Dataset, tagger: Tagger | None) -> None:
        lines = [generation for each in systems for generation in each]
        for line in lines if self._reader.synthetic else ():
            line.details["synthetic"] = True
        if tagger is None:
            return
        add_tags(lines, tagger)
        for generations in systems:
            add_sources(generations, (example.article for example, _ in dataset))

    def _folder_in_run(self) -> Path | None:
        """A run's own generations.jsonl is kept for its own weights and settings, on its own test split."""
        request, model = self._request, self._model
        if model is None or model.run is None:
            return None
        if request.eval_suffix:
            return model.run.path
        settings = "\n".join(model.changed_settings)
        changes = [
            request.data.resolve().stem if request.data else "",
            request.weights_file.stem if request.weights_file else "",
            "unfinished" * (not request.weights_file and not model.run.archive.exists()),
            settings and hashlib.sha256(os.fsencode(settings)).hexdigest()[:8],
            "shuffled" * request.shuffle_images,
        ]
        name = "-".join(filter(None, [*changes, self._split]))
        return model.run.path if name == "test" else model.run.path / "evaluations" / name


def _load(request: Request) -> tuple[System, DatasetReader]:
    options = ModelOptions(
        request.overrides,
        request.weights_file,
        request.style,
        request.language,
        request.examples,
        request.base_url,
    )
    system = resolve_model(request.model, options, request.data)
    if not (model := system.trained):
        return system, CorpusReader(_corpus_for_builtin(request))
    reader = model.recipe.dataset_reader
    if isinstance(reader, CorpusReader) and not request.data and not reader.path.exists():
        raise TellError(
            f"{reader.path}: the model's corpus is not here. If it has moved, add "
            """-o '{"dataset_reader.path": "NEW/PLACE"}'. To score another, give it as DATA."""
        )
    return system, reader


def _corpus_for_builtin(request: Request) -> Path:
    corpus = request.data or os.environ.get("TELL_CORPUS")
    if not corpus:
        raise TellError(f"{request.model} needs a corpus: tell evaluate {request.model} DATA")
    return Path(corpus)
