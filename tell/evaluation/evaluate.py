"""`tell evaluate`: each process captions its share of a split, and the main one scores it all."""

import filecmp
import json
import logging
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from tell.common.cache import Journal
from tell.common.distributed import gather, together
from tell.common.errors import DataError, TellError
from tell.common.logs import log_usage
from tell.common.output import Output, is_stream
from tell.common.processes import is_main_process
from tell.common.runtime import explain_out_of_memory, pick_device
from tell.config import build, import_plugins, resolve
from tell.config.registry import without_imports
from tell.data import DatasetReader
from tell.data.article import normal_split
from tell.data.corpus import Corpus
from tell.data.dataset import ALL, Dataset, Scan
from tell.data.readers import CorpusReader
from tell.encoders.features import Repair, fill_store
from tell.evaluation.captioning import (
    ShuffledPhotos,
    caption_dataset,
    format_captions,
    recover_trained_photos,
    report_failures,
    spread,
)
from tell.evaluation.generations import (
    Generation,
    article_fields,
    articles_of,
    describe_photo,
    digest,
    generation_lines,
)
from tell.evaluation.scoring import NO_TAGGER, AnyPath, MetricChoice, Scorer
from tell.evaluation.statistics import (
    group_rows,
    pack_statistics,
    per_example_lines,
    statistics_file,
    summarise,
)
from tell.evaluation.tagging import NameCounters, NoTrainingSplitError, corpus_names, load_names
from tell.models.captioner import ModelCaptioner
from tell.models.card import write_card
from tell.models.extractive import ExtractiveCaptioner
from tell.models.loading import TrainedModel
from tell.resolver import ModelOptions, corpus_files, open_data, reads_release, resolve_model
from tell.text.names import DEFAULT_SPACY_MODEL, Tagger

logger = logging.getLogger(__name__)

_BATCH_SIZE = 32
_CAPTIONS_SHOWN = 4


@dataclass(kw_only=True)
class EvaluationOptions:
    """The flags of `tell evaluate`."""

    split: str | None = None
    include_trained: bool = False
    weights_file: AnyPath | None = None
    overrides: str | Mapping[str, Any] = ""
    shuffle_images: bool = False
    batch_size: int | None = None
    device: str = "auto"
    output_dir: AnyPath | None = None
    output_file: AnyPath | None = None
    predictions_output_file: AnyPath | None = None
    per_example: AnyPath | None = None
    eval_suffix: str = ""
    spacy_model: str = DEFAULT_SPACY_MODEL
    metrics: Sequence[MetricChoice] = ()
    protocol: str | None = None
    names: AnyPath | None = None
    by: Sequence[str] = ()
    intervals: bool = False
    style: AnyPath | None = None
    language: str | None = None
    examples: AnyPath | None = None
    base_url: str | None = None
    include_package: Sequence[str] = ()


class Evaluated(NamedTuple):
    scores: dict[str, Any]
    label: str
    """What to call the system beside `extractive`."""
    preface: str
    """What was scored, and a few of its captions."""


def evaluate(model: AnyPath, data: AnyPath | None = None, **options: Any) -> dict[str, Any]:
    """Captions a split and scores it, writes the command's files, and returns what `--json` prints.

    `model` and `data` are as for `tell evaluate`. `options` are its flags, such as `split="valid"`,
    `output_dir`, `intervals=True` or `metrics=["clip_score"]`. Under torchrun, only the main process
    gets the scores, and the others an empty dict.
    """
    evaluated = run_evaluation(model, data, EvaluationOptions(**options))
    return evaluated.scores if evaluated else {}


def run_evaluation(model: AnyPath, data: AnyPath | None, options: EvaluationOptions) -> Evaluated | None:
    with together("Run the command again to go on."), explain_out_of_memory("Lower --batch-size."):
        import_plugins(options.include_package)
        return _Evaluation(os.fspath(model), _path(data), options).run()


def _path(given: AnyPath | None) -> Path | None:
    return Path(given).expanduser() if given else None


class _Evaluation:
    """Making one finds the model and its corpus, and writes nothing."""

    def __init__(self, typed: str, data: Path | None, options: EvaluationOptions) -> None:
        if "/" in options.eval_suffix or os.sep in options.eval_suffix:
            raise TellError("--eval-suffix is part of a file's name. Give a folder with --output-dir.")
        if options.batch_size is not None and options.batch_size < 1:
            raise TellError(f"batch_size is {options.batch_size}. Give a whole number above 0.")
        self._typed, self._data, self._options = typed, data, options
        self._by = [options.by] if isinstance(options.by, str) else list(options.by)
        self._device, self._weights = pick_device(options.device), _path(options.weights_file)
        changes = options.overrides
        changes = changes if isinstance(changes, str) else json.dumps(dict(changes), default=os.fspath)
        prompt = options.style, options.language, _path(options.examples), options.base_url
        self._system = resolve_model(typed, ModelOptions(changes, self._weights, *prompt), data)
        self._trained = self._system.trained  # None unless the model has a corpus of its own
        self._label = "model" if self._trained else typed
        self._corpus, self._is_synthetic = self._open_corpus()
        # Never by default for a model's own corpus, where photos without a split were trained on.
        is_whole = (data or not self._trained) and not self._corpus.has_splits()
        self._split = normal_split(options.split or (ALL if is_whole else "test"))
        self._skipped: dict[str, int] = {}
        self._usage: dict[str, int] = {}

        folder, suffix = _path(options.output_dir) or self._folder_in_run() or Path(), options.eval_suffix
        self._captions_file = _path(options.predictions_output_file) or folder / f"generations{suffix}.jsonl"
        self._scores_file = _path(options.output_file) or folder / f"scores{suffix}.json"
        self._examples_file = _path(options.per_example)

    def run(self) -> Evaluated | None:
        with self._output() if is_main_process() else nullcontext() as output:
            dataset = self._dataset()
            if self._system.model:
                self._system.model.model  # noqa: B018 (weights that do not fit are named before spaCy loads)
            scorer = self._scorer(dataset) if output else None
            captions, journal = self._caption(dataset)
            if output is None or scorer is None:
                return None
            scores = self._score(captions, scorer, output)
            journal.delete()
        if self._trained and self._trained.run and self._scores_file.is_relative_to(self._trained.run.path):
            write_card(self._trained.run.path)
        logger.info("Wrote %s and %s.\n", self._captions_file, self._scores_file)

        heading = f"{len(dataset):,} photo{'s' * (len(dataset) != 1)} of the split '{self._split}'"
        heading += ", synthetic data" * self._is_synthetic
        heading += ", each with another's image" * self._options.shuffle_images
        heading += ", without the scores of names" * (self._options.spacy_model == NO_TAGGER)
        samples = [captions[self._label][index] for index in spread(len(dataset), _CAPTIONS_SHOWN)]
        return Evaluated(scores, self._label, f"{heading}\n\n{format_captions(samples)}")

    def _open_corpus(self) -> tuple[Corpus, bool]:
        """And whether it is synthetic."""
        if not self._trained:
            if not (given := self._data or _path(os.environ.get("TELL_CORPUS"))):
                raise TellError(f"{self._typed} needs a corpus: tell evaluate {self._typed} DATA")
            opened = open_data(given)
            return opened.corpus, opened.is_synthetic
        reader = self._trained.recipe.dataset_reader
        if isinstance(reader, CorpusReader) and not self._data and not reader.path.exists():
            raise TellError(
                f"{reader.path}: the model's corpus is not here. If it has moved, add "
                """-o '{"dataset_reader.path": "NEW/PLACE"}'. To score another, give it as DATA."""
            )
        return reader.corpus(), reader.synthetic

    def _folder_in_run(self) -> Path | None:
        """A run's own generations.jsonl is kept for its own weights and settings, on its own test split."""
        options, model = self._options, self._trained
        if model is None or model.run is None:
            return None
        if options.eval_suffix:
            return model.run.path
        given = [path.resolve() for path in (self._data, self._weights) if path]
        changes = [
            *(path.name[-60:] for path in given),
            "unfinished" * (not self._weights and not model.run.archive.exists()),
            # Names alone would not do: two corpora, or two files of weights, are often called the same.
            digest([*map(str, given), *model.changed_settings])[:8] * bool(given or model.changed_settings),
            "shuffled" * options.shuffle_images,
            "with-trained" * options.include_trained,
        ]
        name = re.sub(r"[/\\]", "_", "-".join(filter(None, [*changes, self._split])))
        return model.run.path if name == "test" else model.run.path / "evaluations" / name

    def _output(self) -> Output:
        captions, scores = self._captions_file, self._scores_file
        statistics = None if is_stream(captions) else statistics_file(captions)
        files = [captions, scores, self._examples_file, statistics]
        # Their usual partners are locked too, since writing may set them aside.
        named = {file.resolve() for file in files if file}
        partners = [each for each in map(_partner, (captions, scores)) if each]
        partners = [each for each in partners if each.resolve() not in named]
        inputs = [*self._system.files, *corpus_files(self._corpus), _path(self._options.names), self._data]
        inputs = [each for each in inputs if each and (each != self._data or each.is_file())]
        if any(file and file.suffix not in (".json", ".jsonl", ".npz") and file.is_file() for file in files):
            inputs += [photo.path for article in articles_of(self._corpus) for _, photo in article.photos()]
        return Output(*files, *partners, inputs=inputs)

    def _dataset(self) -> Dataset:
        scan = Scan(self._corpus, self._system.window, [self._split])
        dataset = self._without_trained(scan.require(self._split))
        self._skipped |= scan.skips.counts
        return ShuffledPhotos(dataset) if self._options.shuffle_images else dataset

    def _without_trained(self, dataset: Dataset) -> Dataset:
        """A photo is known by its bytes, wherever it has moved and whatever its caption has become."""
        model, options = self._system.model, self._options
        if model is None:
            return dataset
        # The paper's splits repeat some photos, and its figures are for all of them.
        is_release = reads_release(model.config["dataset_reader"])
        if self._trained and not model.saved.tokenizers and not is_release:
            self._check_unrecorded(model)
        unseen = [row for row, each in enumerate(dataset.image_digests()) if not model.saved.trained_on(each)]
        if not (seen := len(dataset) - len(unseen)):
            return dataset
        found = (
            f"The model was trained on {seen:,} of the {len(dataset):,} photos of the split '{self._split}'"
        )
        is_asked = options.include_trained or (options.split and self._split in ("train", ALL))
        if is_asked or is_release:
            logger.warning("%s. They are scored too.", found)
            return dataset
        if not unseen:
            raise DataError(f"{found}, so none is left to score. Give other data, or --include-trained.")
        logger.warning("%s. They are left out, unless you give --include-trained.", found)
        self._skipped["trained on"] = seen
        return dataset.select(unseen)

    def _check_unrecorded(self, model: TrainedModel) -> None:
        """Bare weights, and models of release 0.1, list no photos and have no digest of the tokeniser."""
        if model.saved.photos is None and (corpus := next(self._training_corpora(model, []), None)):
            model.saved = model.saved._replace(photos=recover_trained_photos(model, corpus))
        if model.saved.photos is None:
            logger.warning(
                "%s has no list of the photos that it was trained on, and they cannot be worked out from its "
                "corpus. Any that are in this split are scored too, and make the scores too high.",
                model.source,
            )
        if os.path.exists(name := getattr(model.model.decoder.tokenizer, "name", "")):
            logger.warning(
                "%s has no digest of its tokeniser. If %s has been edited since, its words are wrong.",
                *(model.source, name),
            )

    def _scorer(self, dataset: Dataset) -> Scorer:
        """All that can fail comes before the captioning, which may take hours."""
        options = self._options
        for key in self._by:
            photos = (example for example, _ in dataset)
            lines = (
                describe_photo(e.article, e.position) | {"article": article_fields(e.article)} for e in photos
            )
            group_rows(lines, key)
        names = None
        if options.spacy_model != NO_TAGGER:
            Tagger(options.spacy_model)
            given = _path(options.names)
            names = load_names(given, options.spacy_model) if given else self._training_names()
        if isinstance(names, NameCounters):
            names.cache()
        scorer = Scorer(options.protocol, names, options.spacy_model, metrics=options.metrics)
        scorer.check()
        return scorer

    def _training_names(self) -> NameCounters | str:
        """Those that the model has seen, or the reason why they are unknown.

        Without a trained model, they are those of the corpus's training split.
        """
        problems = ["The corpus has no training split."]
        if self._trained:
            corpus = next(self._training_corpora(self._trained, problems), None)
        else:
            corpus = self._corpus if self._corpus.has_splits() else None
        try:
            return corpus_names(corpus, self._options.spacy_model) if corpus else problems[-1]
        except NoTrainingSplitError as error:
            return str(error)

    def _training_corpora(self, model: TrainedModel, problems: list[str]) -> Iterator[Corpus]:
        """Where the run had its data, then where the config has it now. Failures go in `problems`."""
        configs = [*([model.run.read_config()] if model.run else []), model.saved.config]
        readers = [config.get("dataset_reader", {}) for config in configs]
        if model.reader and reads_release(model.reader):
            # DATA is a dump of the model's own data set, so a server's copy need not be converted too.
            readers = [*(each for each in readers if each.get("path")), model.config["dataset_reader"]]
        for section in readers:
            try:
                with without_imports():
                    # A reader may take long to read again.
                    is_open = resolve(DatasetReader, section) == model.config["dataset_reader"]
                    corpus = self._corpus if is_open else build(DatasetReader, section).corpus()
            except (TellError, OSError) as error:
                problems.append(f"The training data cannot be read: {error}")
            else:
                yield corpus

    def _caption(self, dataset: Dataset) -> tuple[dict[str, list[Generation]], Journal]:
        """The system's captions, then those of `extractive`, and the journal to delete once they are safe."""
        system, model = self._system, self._system.model
        batch_size = self._options.batch_size or system.batch_size or _BATCH_SIZE
        fields = {}
        if model:
            model.model.check_data([dataset])
            fields = model.signature_fields()
        captioner = system.captioner(self._device)
        repair = None
        if model and isinstance(captioner, ModelCaptioner):
            fill_store(model.recipe.store, captioner.sources, [dataset])
            repair = Repair(captioner.sources, dataset)
        journal = Journal([system.identity(), dataset.identity(), batch_size, self._device.type])
        try:
            generations = caption_dataset(captioner, dataset, batch_size, journal=journal)
        finally:
            log_usage(captioner.token_usage)
        if repair:
            repair.run()
        if captioner.token_usage is not None:
            usage: Counter[str] = Counter()
            for each in gather(dict(captioner.token_usage)):
                usage.update(each)
            self._usage = dict(usage)

        systems = {self._label: (generations, fields or captioner.signature_fields())}
        if not isinstance(captioner, ExtractiveCaptioner):
            baseline = ExtractiveCaptioner()
            quotes = caption_dataset(baseline, dataset, _BATCH_SIZE)
            systems["extractive"] = quotes, baseline.signature_fields()
        for row, (example, _) in enumerate(dataset if is_main_process() else ()):
            photo = describe_photo(example.article, example.position, self._by)
            photo |= {"synthetic": True} if self._is_synthetic else {}
            for lines, own in systems.values():
                lines[row].details, lines[row].article = photo | lines[row].details | own, example.article
        return {label: lines for label, (lines, _) in systems.items()}, journal

    def _score(self, captions: dict[str, list[Generation]], scorer: Scorer, output: Output) -> dict[str, Any]:
        """Wherever this is killed, no scores are left beside other captions."""
        own, file, scores_file = captions[self._label], self._captions_file, self._scores_file
        failed = report_failures(own)
        statistics = scorer.measure(captions)
        scores, *baseline = (
            summarise(statistics[label], lines, self._by, self._options.intervals)
            for label, lines in captions.items()
        )
        scores |= {"extractive": baseline[0]} if baseline else {}
        scores |= {"split": self._split, "skipped": self._skipped}
        scores |= {"usage": self._usage, "failed": failed} if self._usage else {}

        # The captions may go elsewhere, while the scores replace those of the captions that lie beside them.
        beside = _partner(scores_file)
        others = beside if beside and beside.is_file() and beside.resolve() != file.resolve() else None
        described = [_partner(file), self._examples_file, statistics_file(file)]
        described = described if others else [scores_file, *described]
        output.write(file, generation_lines(own), outdates=list(filter(None, described)))
        if not is_stream(file):
            reader = self._trained.config["dataset_reader"]["type"] if self._trained else "corpus"
            output.write(statistics_file(file), pack_statistics(statistics[self._label], file, reader))
        if self._examples_file:
            output.write(self._examples_file, per_example_lines(statistics[self._label], own))
        is_same = others and file.is_file() and filecmp.cmp(others, file, shallow=False)
        outdated = [others, statistics_file(others)] if others and not is_same else []
        output.write(scores_file, json.dumps(scores, indent=2, ensure_ascii=False) + "\n", outdates=outdated)
        return scores


def _partner(file: Path) -> Path | None:
    """The scores<X>.json beside a generations<X>.jsonl, or the other way round."""
    if found := re.fullmatch(r"generations(.*)\.jsonl", file.name):
        return file.with_name(f"scores{found[1]}.json")
    found = re.fullmatch(r"scores(.*)\.json", file.name)
    return file.with_name(f"generations{found[1]}.jsonl") if found else None
