"""Every photo with its article and its marked captions, as the data that the report's script draws."""

import base64
import io
import logging
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from tell.common.errors import DataError
from tell.common.files import composed
from tell.common.progress import Progress
from tell.data.corpus import Corpus
from tell.data.images import load_image
from tell.evaluation.generations import Generation
from tell.evaluation.metrics import PROTOCOLS
from tell.reporting.pairing import Case, Origin, ReportedRun, collect_articles, locate, pair
from tell.text.words import WORD, capitalised_runs

# By exclusion, since a file may have another tagger's labels, such as PER.
_DATES_AND_NUMBERS = {"DATE", "TIME", "PERCENT", "MONEY", "QUANTITY", "ORDINAL", "CARDINAL"}
_AROUND_A_NAME = re.compile(r"^[Tt]he\s+(?=\S)|['’]s$")

logger = logging.getLogger(__name__)
_LONGEST_SIDE = 480
_JPEG_QUALITY = 72
_SCORES = {"cider": "CIDEr", "rouge": "ROUGE"}
_REMEDY = "If the corpus has moved or changed, give the one that was evaluated with --corpus."


class NameSpan(NamedTuple):
    text: str
    start: int
    end: int

    def overlaps(self, others: Sequence["NameSpan"]) -> bool:
        return any(self.start < other.end and other.start < self.end for other in others)


class _Caption:
    """A text with the tagger's names. Two spellings match if `spelling` makes them the same."""

    def __init__(self, text: str, entities: Sequence[dict[str, str]], spelling: Callable[[str], str]) -> None:
        self.text, self._spelling = text, spelling
        self._words = list(WORD.finditer(text))
        self._keys = self._keys_of(text)
        self.names: list[NameSpan] = []
        self.numbers: list[NameSpan] = []
        cursor = 0
        for entity in entities:  # lines keep entities in order, but not their places
            words = entity["text"].strip()
            if words and (found := re.compile(rf"(?<!\w){re.escape(words)}(?!\w)").search(text, cursor)):
                is_name = entity["label"].upper() not in _DATES_AND_NUMBERS
                (self.names if is_name else self.numbers).append(NameSpan(words, *found.span()))
                cursor = found.end()

    def find(self, name: str) -> Iterator[NameSpan]:
        """Wherever the name's words stand, whole and in a row."""
        keys = self._keys_of(_AROUND_A_NAME.sub("", name))
        for first in range(len(self._keys) if keys else 0):
            if self._keys[first : first + len(keys)] == keys:
                start, end = self._words[first].start(), self._words[first + len(keys) - 1].end()
                yield NameSpan(self.text[start:end], start, end)

    def _keys_of(self, text: str) -> list[str]:
        return [self._spelling(composed(word)) for word in WORD.findall(text)]


class ReferenceNames:
    """Names are sought in the other caption's words, since a tagger often cuts the same name in two ways."""

    def __init__(self, line: Generation, spelling: Callable[[str], str] = str) -> None:
        self._spelling = spelling
        self._reference = _Caption(line.reference, line.details.get("caption_entities", ()), spelling)
        self.names = self._reference.names
        # "Lee", after "Ann Lee", must not make "Tom Lee" right.
        self._full_names = [
            name.text
            for name in self.names
            if not any(set(name.text.split()) < set(other.text.split()) for other in self.names)
        ]

    def judge(self, line: Generation) -> dict[str, Any]:
        """`names` are [start, end, is right], in characters. `missed` are indices of the reference's."""
        own = _Caption(line.text, line.details.get("generated_entities", ()), self._spelling)
        shared = [found for name in self._full_names for found in own.find(name)]
        verdicts = {
            name: any(self._reference.find(name.text))
            or any(name.start <= each.start and each.end <= name.end for each in shared)
            for name in own.names
        }
        # The tagger overlooks names, in one caption or in both.
        runs = [NameSpan(own.text[start:end], start, end) for start, end in capitalised_runs(own.text)]
        runs = [run for run in runs if any(self._reference.find(run.text)) and not run.overlaps(own.numbers)]
        for name in sorted([*shared, *runs], key=lambda each: each.start - each.end):
            if not name.overlaps(list(verdicts)):
                verdicts[name] = True
        sources = line.details.get("generated_sources", ())
        return {
            "names": sorted([name.start, name.end, int(is_right)] for name, is_right in verdicts.items()),
            "missed": [index for index, name in enumerate(self.names) if not any(own.find(name.text))],
            "unsupported": list(dict.fromkeys(str(e.get("name")) for e in sources if not e.get("place"))),
        }


def sampling_order(scores: Sequence[Sequence[float]]) -> list[int]:
    """The order in which examples get their photos, from each one's scores by the runs.

    Of every ten, one has the highest mean and one the lowest, five have the widest gaps between runs, and the
    rest are random. So the first page has photos in each of those orders.
    """
    ranked = np.argsort([fmean(each) for each in scores], kind="stable").tolist()
    gaps = [max(each) - min(each) for each in scores]
    widest = [number for number in sorted(range(len(gaps)), key=lambda each: -gaps[each]) if gaps[number]]
    shuffled = iter(np.random.default_rng(0).permutation(len(scores)).tolist())
    order = []
    for turn in range(len(scores)):
        first, *others = widest[5 * turn : 5 * turn + 5] or [ranked[-1 - turn]]
        chosen = dict.fromkeys([first, ranked[-1 - turn], ranked[turn], *others])
        order += [*chosen, *islice(shuffled, 10 - len(chosen))]
    return list(dict.fromkeys(order))


def embed_photos(
    paths: Mapping[int, Path | None], order: Sequence[int], most: int | None
) -> dict[int, str | None]:
    """A data URL for the first `most` that can be read, and None for each that is missing or damaged."""
    present = {number: path for number in order if (path := paths[number]) and os.path.isfile(path)}  # noqa: PTH113
    photos: dict[int, str | None] = dict.fromkeys(number for number in order if number not in present)
    wanted = len(present) if most is None else min(most, len(present))
    lost = len(photos)
    with Progress("Embedding photos", wanted, "photos") as progress:
        for number, path in present.items():
            if len(photos) - lost == wanted:
                break
            try:
                photos[number] = _data_url(path)
                progress.advance(1)
            except DataError as error:
                logger.debug("%s.", error)
                photos[number], lost = None, lost + 1
    return photos


def _data_url(path: Path) -> str:
    image, buffer = load_image(path), io.BytesIO()
    image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    image.info.clear()  # a JPEG's comment would be written again, and may not be meant for readers
    image.save(buffer, "JPEG", quality=_JPEG_QUALITY, optimize=True)
    return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def gather_examples(
    systems: Sequence[ReportedRun], corpora: Sequence[Corpus], most_photos: int | None, protocol: str
) -> dict[str, list[dict[str, Any]]]:
    """`examples`, and the `articles` that they point to. What is absent is said in warnings."""
    cases = pair(systems)
    examples = [_example(case, systems, protocol) for case in cases]
    order = sampling_order([[each["cider"] for each in e["captions"] if each] for e in examples])

    origins, problems = locate(cases, systems, corpora)
    articles = collect_articles(cases, order, origins, systems, all_whole=most_photos is None)
    for number, placing in articles.placings.items():
        examples[number] |= {"article": placing.article, "place": placing.paragraph}
    if lost := len(cases) - len(articles.placings):
        reasons = " ".join([*problems, _REMEDY])
        logger.warning("No article was found for %s. %s", _share(lost, len(cases)), reasons)
    for number, case in enumerate(cases):
        if number not in articles.placings:
            examples[number]["title"] = case.detail("article", "title")

    paths = {number: _image(case, origins.get(number)) for number, case in enumerate(cases)}
    photos = embed_photos(paths, order, most_photos)
    for number, photo in photos.items():
        examples[number]["photo"] = photo
    if lost := sum(photo is None for photo in photos.values()):
        logger.warning("No readable image was found for %s. %s", _share(lost, len(cases)), _REMEDY)
    return {"examples": examples, "articles": articles.records}


def _example(case: Case, systems: Sequence[ReportedRun], protocol: str) -> dict[str, Any]:
    reference = ReferenceNames(case.lines[0], PROTOCOLS[protocol].spelling)
    captions: list[dict[str, Any] | None] = [None] * len(systems)
    for (number, row), line in zip(case.rows.items(), case.lines, strict=True):
        terms = systems[number].run.statistics.terms
        scores = {name: round(100 * float(terms[key][row, 0]), 1) for name, key in _SCORES.items()}
        marks = {kind: found for kind, found in reference.judge(line).items() if found}
        captions[number] = {"text": line.text} | scores | marks
    return {
        "id": next((key.id for key in case.keys if key.id), ""),
        "reference": case.reference,
        "names": [[name.start, name.end] for name in reference.names],
        "captions": captions,
    }


def _image(case: Case, origin: Origin | None) -> Path | None:
    """The corpus knows best: it may have moved, and `--shuffle-images` writes another photo's path."""
    if origin:
        return origin.image
    return Path(path) if (path := case.detail("image_path") or case.detail("image")) else None


def _share(some: int, total: int) -> str:
    return "any photo" if some == total else f"{some:,} of the {total:,} photos"
