"""Every figure of a corpus, in the form that `--json` prints."""

from itertools import tee
from typing import Any

import numpy as np

from tell.common.progress import Progress
from tell.reporting.stats.captions import CaptionCounts
from tell.reporting.stats.census import Census, sample
from tell.reporting.stats.coverage import Coverage, readings_for
from tell.reporting.stats.faces import count_faces, histogram
from tell.reporting.stats.subject import Subject
from tell.text.tagger import Tagger


def measure(
    subject: Subject, most_captions: int | None, most_photos: int | None, spacy_model: str
) -> dict[str, Any]:
    """A limit of None takes all. What was not measured is None, with the reason under `unavailable`."""
    coverage = Coverage(readings_for(subject) if most_captions != 0 else {})
    census = Census(subject.corpus)
    captioned = census.photos[census.photos["captioned"] == 1]
    # The paper's plots are of the training split.
    by_split = "train" in census.splits and (captioned if len(captioned) else census.photos)["training"].any()
    unavailable: dict[str, str] = {}

    tagged = sample(captioned, most_captions)
    whole, plotted = CaptionCounts(), CaptionCounts()
    tagger = Tagger(spacy_model) if len(tagged) else None
    if tagger:
        _tag(census, tagged, tagger, whole, plotted if by_split else None, coverage)
        unavailable |= coverage.unavailable
    else:
        unavailable["tags"] = "--sample is 0." if len(captioned) else "The corpus has no captions."
    plotted = plotted if by_split else whole

    photos = census.photos[census.photos["training"] == 1] if by_split else census.photos
    faces = count_faces(census, photos, most_photos, subject.config.get("store", {}))
    if not faces["photos"]:
        is_skipped = faces["of"] and most_photos == 0
        unavailable["faces"] = (
            "--faces is 0." if is_skipped else "No photo has stored faces or a readable file."
        )
    return {
        **census.whole.figures(),
        "splits": {name: tally.figures() for name, tally in census.splits.items()},
        "tagged_captions": whole.captions,
        "tagger": tagger and tagger.name,
        **whole.figures(),
        "caption_names": tagger and coverage.figures(),
        "distributions": {
            "split": "train" if by_split else "all",
            "captions": plotted.captions,
            "entity_types": dict(plotted.entity_types.most_common()),
            "people": histogram(plotted.people),
            "faces": faces if faces["photos"] else None,
        },
        "synthetic": subject.is_synthetic,
        "skipped": dict(census.skips.counts),
        "unavailable": unavailable,
    }


def _tag(
    census: Census,
    entries: np.ndarray,
    tagger: Tagger,
    whole: CaptionCounts,
    training: CaptionCounts | None,
    coverage: Coverage,
) -> None:
    photos, ahead = tee(census.read(entries))
    captions = ((dict(article.photos())[position].caption or "").strip() for article, position, _ in ahead)
    with Progress("Finding names", len(entries), "captions") as progress:
        for (article, position, entry), (words, entities) in zip(photos, tagger.words(captions), strict=True):
            whole.add(words, entities)
            if training and entry["training"]:
                training.add(words, entities)
            coverage.add(article, position, entities)
            progress.advance(1)
