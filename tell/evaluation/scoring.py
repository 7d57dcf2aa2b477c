"""From generations to their statistics, and on to a report of all scores."""

import contextlib
import logging
import math
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from tell.common.formats import NAME_COUNTERS
from tell.evaluation import coco
from tell.evaluation import statistics as bootstrap
from tell.evaluation.generations import Generation, read_generations
from tell.evaluation.meteor import Meteor, MeteorUnavailableError
from tell.evaluation.metrics import (
    ENTITY_KEYS,
    NAME_KEYS,
    PROTOCOLS,
    RARE_KEYS,
    TAG_KEYS,
    add_tags,
    entity_terms,
    unsupported_terms,
)
from tell.evaluation.statistics import (
    ENTITY_F1,
    KEYS,
    LENGTH_KEYS,
    STYLE_KEYS,
    Statistics,
    describe_repeats,
    group_rows,
    photo_key,
)
from tell.evaluation.tagging import NameCounters, read_names
from tell.text.names import DEFAULT_SPACY_MODEL, Tagger
from tell.text.readability import reading_ease, type_token_ratio

logger = logging.getLogger(__name__)

_NO_NAMES = "They need the names of the training split. Give its corpus or name counters with --names."


class Scorer:
    """Scores any number of systems alike, with one Java process. Use it as a context manager.

    A line's own tags are used, unless `spacy_model` is named. `names` may be the reason why there are
    none. Only the work that `keys` need is done.
    """

    def __init__(
        self,
        protocol: str | None = None,
        names: NameCounters | str | None = None,
        spacy_model: str | None = None,
        keys: Collection[str] = KEYS,
    ) -> None:
        self.protocol = protocol or "tell"
        self.names, self.spacy_model, self.keys = names, spacy_model, set(keys)
        self.meteor = Meteor()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.meteor.close()

    def measure_file(self, path: Path, generations: Sequence[Generation] | None = None) -> Statistics:
        """Name counters that lie beside the file serve when there are no others."""
        generations = generations or read_generations(path)
        names, beside = self.names, path.with_name(NAME_COUNTERS)
        lacks_names = self.spacy_model or not all("name_counters" in each.details for each in generations)
        if names is None and lacks_names and beside.is_file():
            logger.info("Rare names are those that %s lacks.", beside)
            names = read_names(beside)
        return self._measure(generations, str(path), names)

    def measure(self, generations: Sequence[Generation], label: str) -> Statistics:
        """Leaves the tags and rare names on the lines. `label` names the system in warnings."""
        return self._measure(generations, label, self.names)

    def add_meteor(self, statistics: Statistics, generations: Sequence[Generation]) -> None:
        try:
            statistics.terms["METEOR"] = self.meteor.terms(_pairs(generations))
            statistics.unavailable.pop("METEOR", None)
        except MeteorUnavailableError as error:
            statistics.unavailable["METEOR"] = str(error)

    def _measure(
        self, generations: Sequence[Generation], label: str, names: NameCounters | str | None
    ) -> Statistics:
        if "METEOR" in self.keys:
            self.meteor.start()
        statistics = Statistics(_text_terms(generations, self.keys), list(map(photo_key, generations)), {})
        statistics.terms |= unsupported_terms([each.details for each in generations])
        if repeats := describe_repeats(statistics.photos):
            logger.warning("%s: %s", label, repeats)
        if empty := sum(not each.text.strip() for each in generations):
            logger.warning(
                "%s: empty generations: %d of %d. Each counts, with a TTR of 0 and a reading ease of %.0f.",
                *(label, empty, len(generations), reading_ease("")),
            )
        if self.keys & {*NAME_KEYS, *ENTITY_KEYS, ENTITY_F1}:
            self._tag(generations, label)
            if isinstance(names, NameCounters):
                names.mark(generations)
            statistics.terms |= entity_terms(generations, PROTOCOLS[self.protocol])
            if not all("name_counters" in each.details for each in generations):
                for key in RARE_KEYS:
                    del statistics.terms[key]
                    statistics.unavailable[key] = names if isinstance(names, str) else _NO_NAMES
        if "METEOR" in self.keys:
            self.add_meteor(statistics, generations)
        statistics.settings = {"protocol": self.protocol} | _settings(generations)
        return statistics

    def _tag(self, generations: Sequence[Generation], label: str) -> None:
        if self.spacy_model:
            for generation in generations:
                generation.details = {k: v for k, v in generation.details.items() if k not in TAG_KEYS}
        held = [key in each.details for each in generations for key in TAG_KEYS]
        if all(held):
            return
        if any(held):
            logger.warning(
                "%s holds only some tags. The rest are made now, perhaps by another tagger. "
                "--spacy-model makes all of them anew.",
                label,
            )
        add_tags(generations, Tagger(self.spacy_model or DEFAULT_SPACY_MODEL))


def report(
    statistics: Statistics, generations: Sequence[Generation], by: Sequence[str] = (), intervals: bool = False
) -> dict[str, Any]:
    """The scores, and those for each value of each key in `by`."""
    scores = statistics.scores()
    if intervals:
        scores["intervals"] = bootstrap.intervals([statistics])
    for key in by:
        groups = group_rows([each.details for each in generations], key)
        scores.setdefault("by", {})[key] = {
            value: report(statistics.select(rows), (), intervals=intervals) | {"examples": len(rows)}
            for value, rows in groups.items()
        }
    return scores


def _pairs(generations: Sequence[Generation]) -> list[tuple[str, str]]:
    references, texts = [each.reference for each in generations], [each.text for each in generations]
    return coco.without_punctuation(references, texts)


def _text_terms(generations: Sequence[Generation], keys: set[str]) -> dict[str, np.ndarray]:
    pairs = _pairs(generations)
    words = [(text.split(), reference.split()) for reference, text in pairs]
    lengths = np.array([[*map(len, sides), *(len(set(side)) for side in sides)] for sides in words])
    means = {"ROUGE": coco.rouge_scores(pairs), "CIDEr": coco.cider_scores(pairs)}
    means |= dict(zip(LENGTH_KEYS, lengths.T, strict=True))
    if keys.intersection(STYLE_KEYS):
        means |= dict(zip(STYLE_KEYS, np.array([_style(each) for each in generations]).T, strict=True))
    ones = np.ones(len(pairs))
    return {"BLEU": coco.bleu_terms(pairs)} | {key: np.stack([each, ones], 1) for key, each in means.items()}


def _style(generation: Generation) -> list[float]:
    """The original's lines hold these, from the versions of NLTK and textstat that the paper used."""

    def measure(holder: str, key: str, function: Callable[[str], float], text: str) -> float:
        with contextlib.suppress(KeyError, TypeError, ValueError, OverflowError):
            if math.isfinite(stored := float(generation.details[holder][key])):
                return stored
        return function(text)

    measures = (("np", "basic_ttr", type_token_ratio), ("readability", "flesch_reading_ease", reading_ease))
    sides = (("caption", generation.reference), ("gen", generation.text))
    return [
        measure(f"{side}_{holder}", key, function, text)
        for holder, key, function in measures
        for side, text in sides
    ]


def _settings(generations: Sequence[Generation]) -> dict[str, str]:
    def values(key: str, default: str) -> str:
        return "+".join(sorted({str(each.details.get(key, default)) for each in generations}))

    is_tagged = all(key in each.details for each in generations for key in TAG_KEYS)
    settings = {
        "tagger": values("tagger", "stored") if is_tagged else "none",
        "names": values("name_counters", "none"),
        "decoding": values("decoding", "unknown"),
    }
    if any("prompt_digest" in each.details for each in generations):
        settings |= {"model": values("prompted_model", "none"), "prompt": values("prompt_digest", "none")}
    return settings | ({"data": "synthetic"} if any(g.details.get("synthetic") for g in generations) else {})
