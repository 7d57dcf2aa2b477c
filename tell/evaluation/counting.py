"""Counts the proper nouns of a corpus's training split, once."""

import contextlib
import hashlib
import logging
from collections import Counter
from collections.abc import Iterator
from itertools import tee

from tell.common.errors import DataError
from tell.common.files import cache_dir, write_json
from tell.common.formats import NAME_COUNTERS
from tell.common.locks import locked
from tell.common.progress import Progress
from tell.data.article import Article, Paragraph, normal_split
from tell.data.corpus import Corpus
from tell.evaluation.names import NameCounters, read_names
from tell.text.tagger import Tagger

logger = logging.getLogger(__name__)

_VERSION = 1


class NoTrainingSplitError(DataError):
    pass


def corpus_names(corpus: Corpus, spacy_model: str) -> NameCounters:
    """The corpus's own counters if it has them. Otherwise they are counted, and cached by content."""
    if (own := corpus.folder / NAME_COUNTERS).is_file():
        return read_names(own)
    tagger = Tagger(spacy_model)
    key, lines = hashlib.sha256(f"{_VERSION} {tagger.name}".encode()), 0
    for line in corpus.lines():
        key.update(line.raw)
        lines += 1
    file = cache_dir() / "names" / f"{key.hexdigest()[:24]}.json"
    with locked(file.with_suffix(".lock"), "counting the corpus's names"):
        with contextlib.suppress(OSError, DataError):
            return read_names(file)
        logger.info("Counting the names in the training split of %s. This is done once.", corpus.file)
        counters = _count(corpus, tagger, lines)
        write_json(file, counters)
    return NameCounters(counters, file)


def _count(corpus: Corpus, tagger: Tagger, lines: int) -> dict[str, Counter[str]]:
    counters: dict[str, Counter[str]] = {}
    with Progress("Counting names", lines, "articles") as progress:
        kinds, texts = tee(_training_texts(corpus, progress))
        for (kind, _), names in zip(kinds, tagger.names(text for _, text in texts), strict=True):
            counters.setdefault(kind, Counter()).update(names)
    if not counters:
        raise NoTrainingSplitError(f"{corpus.file} has no training split.")
    return {kind: counters.get(kind, Counter()) for kind in ("caption", "context")}


def _training_texts(corpus: Corpus, progress: Progress) -> Iterator[tuple[str, str]]:
    for line in corpus.lines():
        progress.advance(1)
        try:
            article = corpus.parse(line.raw)
        except DataError:
            continue  # training skipped it too, and said so
        if _is_trained_on(article):
            yield "context", (article.title or "").strip()
            for item in article.body:
                if isinstance(item, Paragraph):
                    yield "context", item.text.strip()
                else:
                    yield "caption", (item.caption or "").strip()


def _is_trained_on(article: Article) -> bool:
    """Where photos have their own splits, one training photo makes all of it count, as in the original."""
    splits = [photo.split for _, photo in article.photos()] or [None]
    return any(normal_split(split or article.split or "train") == "train" for split in splits)
