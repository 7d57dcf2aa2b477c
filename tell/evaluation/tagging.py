"""The names of a training split."""

import contextlib
import hashlib
import io
import logging
import pickle
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import tee
from pathlib import Path
from typing import Any

from tell.common.errors import DataError, summary_of
from tell.common.files import cache_dir, read_text, write_json
from tell.common.formats import NAME_COUNTERS
from tell.common.limits import parse_json
from tell.common.locks import locked
from tell.common.progress import Progress
from tell.data.article import Article, Paragraph, normal_split
from tell.data.corpus import Corpus
from tell.evaluation.generations import SIDES, Generation
from tell.evaluation.statistics import digest
from tell.text.names import Tagger

_SHAPE = (
    'Name counters are {"caption": {"Ann": 3, ...}, "context": {...}}, as JSON or the original\'s pickle.'
)


class NameCounters:
    def __init__(self, counters: Any, where: Path) -> None:
        parts = [counters.get(key) if isinstance(counters, dict) else None for key in ("caption", "context")]
        if not all(isinstance(part, dict) and all(isinstance(name, str) for name in part) for part in parts):
            raise DataError(f"{where}: these are not name counters. {_SHAPE}")
        self._in_captions, self._in_articles = (frozenset(part or ()) for part in parts)
        self.digest = digest([sorted(self._in_captions), sorted(self._in_articles)])

    def mark(self, generations: Sequence[Generation]) -> None:
        """Notes on each tagged line which of its names are rare, so that it can be scored by itself."""
        for generation in generations:
            names = {name for side in SIDES for name in generation.details[f"{side}_names"]}
            rare = sorted(names - self._in_captions)
            new = [name for name in rare if name not in self._in_articles]
            generation.details |= {"rare_names": rare, "new_names": new, "name_counters": self.digest}


def load_names(path: Path, spacy_model: str) -> NameCounters:
    """From JSON, the original's pickle, or a corpus."""
    if path.is_dir() or path.suffix.lower() == ".jsonl":
        pass  # MERGED: an import of this module stood here

        return corpus_names(Corpus(path), spacy_model)
    return read_names(path)


def read_names(path: Path) -> NameCounters:
    with path.open("rb") as stream:
        is_pickle = stream.read(1) in (pickle.PROTO, pickle.MARK, pickle.EMPTY_DICT)
    if is_pickle:
        try:
            return NameCounters(_CounterUnpickler(io.BytesIO(path.read_bytes())).load(), path)
        except DataError:
            raise
        except Exception as error:  # a damaged pickle can raise nearly anything
            raise DataError(f"{path}: this pickle is refused ({summary_of(error)}). {_SHAPE}") from error
    try:
        return NameCounters(parse_json(read_text(path), path), path)
    except ValueError as error:
        raise DataError(f"{path}: not valid JSON ({error}). {_SHAPE}") from error


class _CounterUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        # A plain dict stands in, since a pickle could set attributes on the real classes.
        if module == "collections" and name in ("Counter", "OrderedDict"):
            return dict
        raise pickle.UnpicklingError(f"it asks for {module}.{name}, which could run code")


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
