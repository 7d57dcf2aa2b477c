"""Every photo with its article and its marked captions, as the data that the report's script draws."""

import base64
import io
import logging
import math
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, islice
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from tell.common.errors import DataError
from tell.common.files import composed
from tell.common.progress import Progress
from tell.data.corpus import Corpus
from tell.data.images import load_image
from tell.evaluation.generations import Generation, look_up
from tell.evaluation.metrics import PROTOCOLS
from tell.reporting.pairing import Origin, PairedPhoto, find_origins, pair
from tell.reporting.runs import EvaluatedRun
from tell.text.words import WORD, capitalised_runs

logger = logging.getLogger(__name__)

WHOLE_CHARACTERS = 8_000_000
"""Room for about 1,300 articles of NYTimes800k's length."""
_EXCERPT_CHARACTERS = 200  # on each side of the photo
# By exclusion, since a file may have another tagger's labels, such as PER.
_DATES_AND_NUMBERS = {"DATE", "TIME", "PERCENT", "MONEY", "QUANTITY", "ORDINAL", "CARDINAL"}
_AROUND_A_NAME = re.compile(r"^[Tt]he\s+(?=\S)|['’]s$")
_LONGEST_SIDE = 480
_JPEG_QUALITY = 72
_SCORES = {"cider": "CIDEr", "rouge": "ROUGE"}
_REMEDY = "If the corpus has moved or changed, give the one that was evaluated with --corpus."


def gather_examples(
    runs: Sequence[EvaluatedRun], corpora: Sequence[Corpus], most_photos: int | None, protocol: str
) -> dict[str, list[dict[str, Any]]]:
    """`examples`, and the `articles` that they point to. What is absent is said in warnings."""
    photos = pair(runs)
    examples = [_example(photo, runs, protocol) for photo in photos]
    order = sampling_order([[each["cider"] for each in e["captions"] if each] for e in examples])
    ranked = [(photos[number], examples[number]) for number in order]

    problems = find_origins(photos, runs, corpora)
    placed = [(photo.origin, example) for photo, example in ranked if photo.origin]
    articles = _embed_articles(placed, math.inf if most_photos is None else WHOLE_CHARACTERS)
    _embed_photos([(photo.image, example) for photo, example in ranked], most_photos)
    _warn_of_lost("article", len(photos) - len(placed), len(photos), problems)
    _warn_of_lost("readable image", sum(each.get("photo", "") is None for each in examples), len(photos))
    return {"examples": examples, "articles": articles}


def _warn_of_lost(thing: str, lost: int, total: int, problems: Sequence[str] = ()) -> None:
    if lost:
        share = "any photo" if lost == total else f"{lost:,} of the {total:,} photos"
        logger.warning("No %s was found for %s. %s", thing, share, " ".join([*problems, _REMEDY]))


def _example(photo: PairedPhoto, runs: Sequence[EvaluatedRun], protocol: str) -> dict[str, Any]:
    first = photo.lines[0]
    reference = ReferenceNames(first, PROTOCOLS[protocol].spelling)
    captions: list[dict[str, Any] | None] = [None] * len(runs)
    for (number, row), line in zip(photo.rows.items(), photo.lines, strict=True):
        terms = runs[number].statistics.terms
        scores = {name: round(100 * float(terms[key][row, 0]), 1) for name, key in _SCORES.items()}
        marks = {kind: found for kind, found in reference.judge(line).items() if found}
        captions[number] = {"text": line.text} | scores | marks
    return {
        "id": next((key.id for key in photo.keys if key.id), ""),
        "title": str(look_up(first.details, "article.title") or ""),  # for when no article is found
        "reference": first.reference,
        "names": [[name.start, name.end] for name in reference.names],
        "captions": captions,
    }


class NameSpan(NamedTuple):
    text: str
    start: int
    end: int

    def overlaps(self, others: Sequence["NameSpan"]) -> bool:
        return any(self.start < other.end and other.start < self.end for other in others)


class _TaggedCaption:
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
        self._reference = _TaggedCaption(line.reference, line.details.get("caption_entities", ()), spelling)
        self.names = self._reference.names
        # "Lee", after "Ann Lee", must not make "Tom Lee" right.
        self._full_names = [
            name.text
            for name in self.names
            if not any(set(name.text.split()) < set(other.text.split()) for other in self.names)
        ]

    def judge(self, line: Generation) -> dict[str, Any]:
        """`names` are [start, end, is right], in characters. `missed` are indices of the reference's."""
        own = _TaggedCaption(line.text, line.details.get("generated_entities", ()), self._spelling)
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


def _embed_articles(placed: Sequence[tuple[Origin, dict[str, Any]]], room: float) -> list[dict[str, Any]]:
    """The page's articles. Each example gets the number of its own, and its `place` among the paragraphs.

    Articles are whole until they fill `room` characters. Later examples get the text around their photo.
    """
    by_article = defaultdict(list)
    for origin, example in placed:
        by_article[id(origin.article)].append((origin, example))
    records: list[dict[str, Any]] = []
    for group in by_article.values():
        article = group[0][0].article
        # GoodNews has a whole article in one paragraph, with line breaks.
        parts = [list(filter(None, map(str.strip, (text or "").split("\n")))) for text in article.texts()]
        paragraphs, counts = [each for part in parts for each in part], [0, *accumulate(map(len, parts))]
        record = {"title": article.title, "date": article.date, "url": article.url}
        if is_whole := room > 0:
            records.append(record | {"paragraphs": paragraphs})
            room -= sum(map(len, paragraphs))
        for origin, example in group:
            place = counts[origin.position or 0]
            if not is_whole:
                before, after = _excerpt(paragraphs, place)
                records.append(record | {"paragraphs": before + after, "excerpt": True})
                place = len(before)
            example |= {"article": len(records) - 1, "place": None if origin.position is None else place}
    return records


def _excerpt(paragraphs: Sequence[str], place: int) -> tuple[list[str], list[str]]:
    """The end of the paragraph before this place, and the start of the one after it, where there are such."""
    room = _EXCERPT_CHARACTERS * (1 if 0 < place < len(paragraphs) else 2)
    before, after = paragraphs[max(place - 1, 0) : place], paragraphs[place : place + 1]
    return (
        [text if len(text) <= room else f"… {text[-room:].split(' ', 1)[-1]}" for text in before],
        [text if len(text) <= room else f"{text[:room].rsplit(' ', 1)[0]} …" for text in after],
    )


def _embed_photos(ranked: Sequence[tuple[Path | None, dict[str, Any]]], most: int | None) -> None:
    """Sets `photo` to a data URL for the first `most` that can be read, and to None if one cannot be."""
    left = len(ranked) if most is None else min(most, len(ranked))
    with Progress("Embedding photos", left, "photos") as progress:
        for path, example in ranked:
            if not (path and os.path.isfile(path)):
                example["photo"] = None
            elif left:
                example["photo"] = _data_url(path)
                if example["photo"]:
                    left -= 1
                    progress.advance(1)


def _data_url(path: Path) -> str | None:
    try:
        image = load_image(path)
    except DataError as error:
        logger.debug("%s.", error)
        return None
    image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    image.info.clear()  # a JPEG's comment would be written again, and may not be meant for readers
    image.save(buffer := io.BytesIO(), "JPEG", quality=_JPEG_QUALITY, optimize=True)
    return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"
