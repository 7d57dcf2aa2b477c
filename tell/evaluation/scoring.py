"""`Scorer`, which measures generations by each metric, and `tell score`, which reports the scores."""

import logging
import os
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from tell.common.errors import ConfigurationError, TellError, suggest
from tell.common.formats import NAME_COUNTERS
from tell.common.output import Output
from tell.config import build, import_plugins
from tell.config.parsing import override
from tell.data.corpus import Corpus
from tell.data.dataset import Dataset
from tell.evaluation.generations import (
    TAG_KEYS,
    Generation,
    Reading,
    Records,
    describe_photo,
    label_of,
    read_generations,
    with_references,
)
from tell.evaluation.metrics import PROTOCOLS, Metric, Terms, known_metrics, known_scores
from tell.evaluation.statistics import (
    Statistics,
    group_rows,
    load_statistics,
    number_or_none,
    paired_test,
    per_example_lines,
    photo_key,
    summarise,
    warn_of_mismatches,
)
from tell.evaluation.tagging import (
    NameCounters,
    NoTrainingSplitError,
    add_tags,
    corpus_names,
    drop_stale_tags,
    load_names,
    mark_rare_names,
)
from tell.resolver import corpus_files, is_corpus, open_data
from tell.text.names import DEFAULT_SPACY_MODEL

logger = logging.getLogger(__name__)

AnyPath = str | os.PathLike[str]
MetricChoice = str | Mapping[str, Any]
"""A registered name, or a section such as {"type": "clip_score", "name": ...}, which may be Jsonnet."""

NO_TAGGER = "none"


class Scorer:
    """Measures any number of systems alike.

    Args:
        protocol: How entities match. None is `tell`, or that of any stored statistics.
        names: What makes a name rare, or the reason why that is unknown. None leaves it to the lines.
        spacy_model: Makes all tags anew. None keeps those that lines hold, and "none" leaves names out.
        keys: Only the metrics that give these are measured. None stands for all the default ones.
        metrics: Further metrics, or other settings of them. A failure of these is an error.
    """

    def __init__(
        self,
        protocol: str | None = None,
        names: NameCounters | str | None = None,
        spacy_model: str | None = None,
        keys: Collection[str] | None = None,
        metrics: Sequence[MetricChoice] = (),
    ) -> None:
        if protocol and protocol not in PROTOCOLS:
            raise ConfigurationError(f"There is no protocol '{protocol}'. {suggest(protocol, PROTOCOLS)}")
        self._protocol, self._spacy_model = protocol, spacy_model
        self._names = names if isinstance(names, NameCounters) else None
        supplied = {
            "protocol": protocol or "tell",
            "without_counters": names if isinstance(names, str) else "",
        }
        self._chosen, self._wanted = metric_sections(metrics), set[str]()
        self._metrics: dict[str, Metric] = {}
        known_scores()  # which refuses two metrics that give one key
        for name, kind in known_metrics().items():
            is_usual = kind.by_default or name in self._chosen
            if is_usual if keys is None else any(score.key in keys for score in kind.scores):
                self._wanted.add(name)
            if is_usual or name in self._wanted:
                arguments = {key: value for key, value in supplied.items() if key in kind.supplied_arguments}
                self._metrics[name] = build(Metric, self._chosen.get(name, name), name, **arguments)

    @property
    def protocol(self) -> str:
        return self._protocol or "tell"

    def check(self) -> None:
        for name in self._chosen:
            self._metrics[name].check()

    def measure(
        self,
        systems: Mapping[str, Sequence[Generation]],
        files: Mapping[str, Path] | None = None,
        only: Collection[str] = (),
    ) -> dict[str, Statistics]:
        """Systems are named for warnings, or "" for none. Tags are left on the lines, which `files` held."""
        metrics = {name: each for name, each in self._metrics.items() if name in (only or self._wanted)}
        self._tag(systems, files or {}, any(metric.needs_tags for metric in metrics.values()))
        results = {}
        for label, lines in systems.items():
            settings = {"protocol": self.protocol} | _settings(lines)
            results[label] = Statistics({}, list(map(photo_key, lines)), settings, dict(metrics))
            if label:
                _warn_of_oddities(label, lines, results[label])
        for name, metric in metrics.items():
            for statistics, terms in zip(results.values(), self._terms(name, systems), strict=True):
                if isinstance(terms, str):
                    statistics.unavailable |= {score.key: terms for score in metric.scores}
                else:
                    statistics.terms |= _checked(terms, name, metric, len(statistics.photos))
                    statistics.metric_settings[name] = {k: str(v) for k, v in metric.signature().items()}
        return results

    def measure_file(
        self, file: Path, generations: Sequence[Generation] | None = None
    ) -> tuple[Statistics, str | None]:
        """Uses what `tell evaluate` stored beside it where it can, and then gives its reader's type too.

        `generations` are the file's, if they have been read.
        """
        stored, reader = load_statistics(file, self._metrics, self._chosen) or (None, None)
        if stored and self._is_as_wanted(stored.settings):
            missing = {name for name in self._wanted if self._is_worth_measuring(name, stored)}
        else:
            stored, missing = None, self._wanted
            logger.info("Scoring %s.", file)
        if stored and not missing:
            return stored, reader
        lines = generations or read_generations(file)
        (measured,) = self.measure({str(file): lines}, {str(file): file}, missing).values()
        return stored.completed_by(measured) if stored else measured, reader

    def _is_as_wanted(self, settings: Mapping[str, str]) -> bool:
        has_names = not self._names or self._names.digest == settings["names"]
        return has_names and self._protocol in (None, settings["protocol"])

    def _is_worth_measuring(self, name: str, stored: Statistics) -> bool:
        """Java or a photo may have turned up since, but tags are as they were."""
        metric = self._metrics[name]
        if metric.needs_tags:
            return name not in stored.metrics and stored.settings["tagger"] != NO_TAGGER
        return not stored.terms.keys() & metric.term_keys()

    def _tag(
        self, systems: Mapping[str, Sequence[Generation]], files: Mapping[str, Path], needs_tags: bool
    ) -> None:
        for label, lines in systems.items():
            drop_stale_tags(lines, label, everywhere=bool(self._spacy_model))
            if len({key in each.details for each in lines for key in TAG_KEYS}) > 1 and not all(
                "tagger" in each.details for each in lines
            ):
                logger.warning(
                    "%s holds only some tags. The rest are made now, perhaps by another tagger. "
                    "--spacy-model makes all of them anew.",
                    label,
                )
        if needs_tags and self._spacy_model != NO_TAGGER:
            add_tags([each for lines in systems.values() for each in lines], self._spacy_model)
            for label, lines in systems.items():
                beside = files[label].with_name(NAME_COUNTERS) if label in files else None
                mark_rare_names(lines, self._names, beside)

    def _terms(self, name: str, systems: Mapping[str, Sequence[Generation]]) -> Sequence[Terms | str]:
        """Each system's terms, or the reason why it has none."""
        metric = self._metrics[name]
        if metric.needs_tags and self._spacy_model == NO_TAGGER:
            return ["No spaCy model was used."] * len(systems)
        try:
            return metric.measure_systems(list(systems.values()))
        except TellError as error:
            if name in self._chosen:
                raise type(error)(f"--metric {name}: {error}") from error
            if len(systems) == 1:
                return [str(error)]
        # The reason may hold for one of them alone.
        return [self._terms(name, {label: lines})[0] for label, lines in systems.items()]


def metric_sections(choices: Sequence[MetricChoice]) -> dict[str, dict[str, Any]]:
    """Each choice as a config's section, by the metric's name."""
    sections = {}
    for choice in [choices] if isinstance(choices, str | Mapping) else choices:
        if isinstance(choice, str):
            try:
                choice = override({}, choice) if choice.lstrip().startswith("{") else {"type": choice}
            except ConfigurationError as error:
                raise ConfigurationError(
                    f"""--metric: {choice} is not valid. Give a name, or such as '{{type: "clip_score"}}'."""
                ) from error
        if (name := str(choice.get("type"))) not in Metric.list_available():
            raise ConfigurationError(
                f"--metric: no metric is called '{name}'. {suggest(name, Metric.list_available())} "
                "A plugin's needs --include-package."
            )
        sections[name] = dict(choice)
    return sections


def _checked(terms: Terms, name: str, metric: Metric, photos: int) -> dict[str, np.ndarray]:
    """Each as [photos, terms]. A single number becomes itself and its weight in the mean."""
    checked, keys = {}, metric.term_keys()
    try:
        for key, entries in terms.items():
            array = np.array(entries, float)
            if key not in keys or array.shape[:1] != (photos,) or array.ndim > 2:
                raise ValueError(f"it gives '{key}' with the shape {array.shape}")
            if array.ndim == 1:
                array = np.stack([np.where(np.isnan(array), 0, array), ~np.isnan(array)], axis=1)
            checked[key] = array
    except (AttributeError, TypeError, ValueError) as error:
        raise ConfigurationError(
            f"The metric '{name}' must give a dict from {', '.join(keys)} to an entry for each of the "
            f"{photos} photos ({error})."
        ) from error
    return checked


def _settings(generations: Sequence[Generation]) -> dict[str, str]:
    """For the signature."""

    def values(key: str, default: str) -> str:
        return "+".join(sorted({str(each.details.get(key, default)) for each in generations}))

    is_tagged = all(key in each.details for each in generations for key in TAG_KEYS)
    settings = {
        "tagger": values("tagger", "stored") if is_tagged else NO_TAGGER,
        "names": values("name_counters", "none"),
        "decoding": values("decoding", "unknown"),
    }
    if any("prompt_digest" in each.details for each in generations):
        settings |= {"model": values("prompted_model", "none"), "prompt": values("prompt_digest", "none")}
    return settings | ({"data": "synthetic"} if any(g.details.get("synthetic") for g in generations) else {})


def _warn_of_oddities(label: str, generations: Sequence[Generation], statistics: Statistics) -> None:
    photos = statistics.photos
    counts = Counter((each.article, each.id or each.image) for each in photos if each.id or each.image)
    advice = "Every line is scored. If two runs were appended, split the file."
    if repeated := [name for (_, name), count in counts.items() if count > 1]:
        found = f"{len(repeated):,} of the photos occur twice or more, such as {repeated[0]}"
        logger.warning("%s: %s. %s", label, found, advice)
    elif not counts and 2 * len({each.reference for each in photos}) <= len(photos):
        found = "the references occur twice or more, on average, so the photos may too"
        logger.warning("%s: %s. %s", label, found, advice)
    if empty := sum(not each.text.strip() for each in generations):
        logger.warning(
            "%s: empty generations: %d of %d. Each counts, with a TTR of 0 and a reading ease of 207.",
            *(label, empty, len(generations)),
        )


def scores_for(
    keys: Collection[str], generations: Sequence[Generation], dataset: Dataset
) -> dict[str, float]:
    """These scores of the captions of a whole data set, to choose an epoch by. A share of nothing is 0."""
    if not generations or not keys:
        return {}
    owners = [kind for kind in known_metrics().values() if any(score.key in keys for score in kind.scores)]
    needs_counters = any("without_counters" in kind.supplied_arguments for kind in owners)
    for generation, (example, _) in zip(generations, dataset, strict=True):
        generation.article = example.article
        generation.details = describe_photo(example.article, example.position) | generation.details
    scorer = Scorer(names=corpus_names(dataset.corpus) if needs_counters else None, keys=keys)
    (statistics,) = scorer.measure({"": generations}).values()
    values = statistics.values()
    for key in set(keys) - values.keys():
        raise TellError(f"{key} cannot be scored. {statistics.unavailable.get(key, '')}".strip())
    return {key: number_or_none(values[key]) or 0.0 for key in keys}


def score(
    rows_or_path: Records,
    *,
    references: Records | None = None,
    against: Records | None = None,
    metrics: Sequence[MetricChoice] = (),
    protocol: str | None = None,
    names: AnyPath | None = None,
    by: Sequence[str] = (),
    intervals: bool = False,
    per_example: AnyPath | None = None,
    images: AnyPath | None = None,
    generation_key: str | None = None,
    reference_key: str | None = None,
    spacy_model: str | None = None,
    use_processed: bool = False,
    include_package: Sequence[str] = (),
) -> dict[str, Any]:
    """Scores any system's captions, and returns what `tell score --json` prints.

    `rows_or_path`, `references` and `against` are each a file, or what one holds, such as a list of dicts
    with "caption" and "generation". `references` may also be a corpus. The rest are the command's flags.
    """
    import_plugins(include_package)
    by = [by] if isinstance(by, str) else by
    own_lines = _generations_in(rows_or_path)
    sources = {label_of(own_lines): own_lines}
    if against is not None:
        sources[f"against {label_of(against)}"] = _generations_in(against)
    files = {label: Path(each) for label, each in sources.items() if isinstance(each, str | os.PathLike)}
    known = _opened(references)
    # Captions without references can still be scored by a metric that was asked for and needs none.
    kinds = [Metric.by_name(name) for name in metric_sections(metrics)]
    free_keys = [each.key for kind in kinds if not kind.needs_references for each in kind.scores]
    own_key = reference_key if known is None else None
    reading = Reading(generation_key, own_key, use_processed, known is None and not free_keys)

    systems = {}
    for label, source in sources.items():
        lines = read_generations(source, reading)
        if known is not None:
            lines = with_references(lines, known, reference_key, by, label)
        systems[label] = lines
        _find_images(lines, Path(images) if images else None, files.get(label))
        for key in by:  # a wrong key fails before the slow part
            group_rows([each.details for each in lines], key)
    everything = [each for lines in systems.values() for each in lines]
    inputs = [*files.values(), *(file.with_name(NAME_COUNTERS) for file in files.values())]
    inputs += [file for each in (known, _opened(names)) for file in _files_of(each)]
    written = Path(per_example) if per_example else None
    with Output(written, inputs=chain(inputs, (each.image for each in everything))) as output:
        keys = free_keys if any(each.is_bare for each in everything) else None
        scorer = Scorer(protocol, _counters(names, known, spacy_model), spacy_model, keys, metrics)
        measured = scorer.measure(systems, files)
        own, *other = systems
        if written:
            output.write(written, per_example_lines(measured[own], systems[own]))

    scores = summarise(measured[own], systems[own], by, intervals)
    for label in other:
        warn_of_mismatches(measured)
        tests = paired_test([measured[own]], [measured[label]], (own, label.removeprefix("against ")))
        scores["against"] = summarise(measured[label], systems[label], by, intervals)
        scores["differences"] = {
            key: test._asdict() | {"interval": test.interval and list(test.interval)}
            for key, test in tests.items()
        }
    return scores


def _generations_in(source: Records) -> Records:
    """A folder, such as a run, stands for the generations in it."""
    is_folder = isinstance(source, str | os.PathLike) and Path(source).is_dir()
    return Path(label_of(source), "generations.jsonl") if is_folder else source


def _opened(source: Records | None) -> Any:
    """A corpus, a file, or records that can be read more than once."""
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        return open_data(path).corpus if path.is_dir() or is_corpus(path) else path
    return source if source is None or isinstance(source, Mapping) else list(source)


def _files_of(opened: object) -> list[Path]:
    if isinstance(opened, Corpus):
        return corpus_files(opened)
    return [opened] if isinstance(opened, Path) else []


def _counters(
    names: AnyPath | None, references: object, spacy_model: str | None
) -> NameCounters | str | None:
    if spacy_model == NO_TAGGER:
        return None
    if names:
        return load_names(Path(names), spacy_model or DEFAULT_SPACY_MODEL)
    try:
        if isinstance(references, Corpus) and references.has_splits():
            return corpus_names(references, spacy_model or DEFAULT_SPACY_MODEL)
    except NoTrainingSplitError as error:
        return str(error)
    return None


def _find_images(generations: Sequence[Generation], folder: Path | None, file: Path | None) -> None:
    """A line's photo is in `folder`, else where the line says, else at that place beside its file."""
    for generation in generations:
        if image := generation.image:
            places = [folder / image, folder / image.name] if folder else []
            places += [image, file.parent / image] if file else []
            if found := next(filter(os.path.isfile, places), None):
                generation.details["image_path"] = str(found)
