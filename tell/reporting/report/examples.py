"""Every photo with its article and its captions, as the data that the page's script draws."""

import logging
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from tell.data.corpus import Corpus
from tell.reporting.report.articles import collect_articles
from tell.reporting.report.locating import Origin, locate
from tell.reporting.report.marks import Reference
from tell.reporting.report.pairing import Case, pair
from tell.reporting.report.systems import System
from tell.reporting.report.thumbnails import embed_photos, sampling_order

logger = logging.getLogger(__name__)

_SCORES = {"cider": "CIDEr", "rouge": "ROUGE"}
_MEND = "If the corpus has moved or changed, give the one that was evaluated with --corpus."


def gather_examples(
    systems: Sequence[System], corpora: Sequence[Corpus], most_photos: int | None
) -> dict[str, list[dict[str, Any]]]:
    """`examples`, and the `articles` that they point to. What is absent is said in warnings."""
    cases = pair(systems)
    examples = [_example(case, systems) for case in cases]
    order = sampling_order([fmean(each["cider"] for each in e["captions"] if each) for e in examples])

    origins, problems = locate(cases, systems, corpora)
    articles = collect_articles(cases, order, origins, systems, all_whole=most_photos is None)
    for number, placing in articles.placings.items():
        examples[number] |= {"article": placing.article, "place": placing.paragraph}
    if lost := len(cases) - len(articles.placings):
        reasons = " ".join([*problems, _MEND])
        logger.warning("No article was found for %s. %s", _share(lost, len(cases)), reasons)
    for number, case in enumerate(cases):
        if number not in articles.placings:
            examples[number]["title"] = case.detail("article", "title")

    paths = {number: _image(case, origins.get(number)) for number, case in enumerate(cases)}
    photos = embed_photos(paths, order, most_photos)
    for number, photo in photos.items():
        examples[number]["photo"] = photo
    if lost := sum(photo is None for photo in photos.values()):
        logger.warning("No readable image was found for %s. %s", _share(lost, len(cases)), _MEND)
    return {"examples": examples, "articles": articles.records}


def _example(case: Case, systems: Sequence[System]) -> dict[str, Any]:
    reference = Reference(case.lines[0])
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
