"""Tags the lines of a generations file: names and entities, which are rare, and their places in the story.

A line that holds these can be scored without spaCy or the corpus, for as long as its texts are unchanged.
"""

import contextlib
import hashlib
import io
import json
import logging
import pickle
import re
from collections.abc import Iterable, Iterator, Sequence
from importlib import metadata
from itertools import tee
from pathlib import Path
from typing import Any

from tell import __version__
from tell.common.cache import Cache
from tell.common.errors import DataError, summary_of
from tell.common.files import read_text
from tell.common.fingerprints import file_digest
from tell.common.formats import NAME_COUNTERS
from tell.common.limits import parse_json
from tell.common.progress import Progress
from tell.data.article import Paragraph
from tell.data.corpus import Corpus
from tell.evaluation.generations import SIDES, TAG_KEYS, TAGGED_TEXTS, Generation, articles_of, digest
from tell.resolver import open_data
from tell.text.names import DEFAULT_SPACY_MODEL, NAME_LABELS, Grounds, Tagger
from tell.text.words import WORD, capitalised_runs

logger = logging.getLogger(__name__)

_STYLE_KEYS = tuple(f"{side}_{kind}" for side in ("caption", "gen") for kind in ("np", "readability"))
# spaCy imports the package that it is given, so a file may name only one of its published pipelines.
_PUBLISHED_TAGGER = re.compile(r"([a-z]{2,3}_core_[a-z]+_(?:sm|md|lg|trf))-([\d.]+)")
_SHAPE = (
    'Name counters are {"caption": {"Ann": 3, ...}, "context": {...}}, as JSON or the original\'s pickle.'
)
_COUNTERS, _TAGS = Cache("names"), Cache("tags")


def drop_stale_tags(generations: Sequence[Generation], label: str, everywhere: bool = False) -> None:
    """Takes the tags, and the original's stored style, from lines where they may be of other texts.

    Our lines hold a digest of the texts that were tagged. Without one, tags that an installed tagger made
    are always made again. Those of any other, such as the original's, stay unless some line shows an edit,
    or the line itself has a name that they lack.
    """
    held = [each for each in generations if each.details.keys() & {*TAG_KEYS, *_STYLE_KEYS}]
    stale = [each for each in held if each.details.get(TAGGED_TEXTS) not in (None, each.texts_digest())]
    unchecked = [each for each in held if TAGGED_TEXTS not in each.details]
    if any(map(_shows_an_edit, unchecked)):
        stale += unchecked
    if stale:
        logger.info("%s has been edited, so the tags that %s lines hold are not used.", label, len(stale))
    for generation in stale:
        for key in _STYLE_KEYS:
            generation.details.pop(key, None)
    at_hand = {name for name in _taggers(unchecked) if _installed_tagger(name)}
    stale += [each for each in unchecked if str(each.details.get("tagger")) in at_hand or _has_new_name(each)]
    for generation in held if everywhere else stale:
        details = generation.details
        if "name_counters" in details:  # for `mark_rare_names`, which can still use the marks of these
            details.setdefault("marked_names", sorted(_all_names(generation)))
        for key in (*TAG_KEYS, TAGGED_TEXTS):
            details.pop(key, None)


def _shows_an_edit(generation: Generation) -> bool:
    details = generation.details
    references = " ".join([*generation.references, str(details.get("other_form", ""))])
    for side, text in zip(SIDES, (references, generation.text), strict=True):
        entities = [entity["text"] for entity in details.get(f"{side}_entities", ())]
        if not all(name in text for name in (*details.get(f"{side}_names", ()), *entities)):
            return True
    # The original's two ratios give away how many tokens it saw, and each word is at least one.
    with contextlib.suppress(KeyError, TypeError, ValueError, ArithmeticError):
        tokens = round((details["gen_np"]["root_ttr"] / details["gen_np"]["basic_ttr"]) ** 2)
        return sum(any(map(str.isalnum, word)) for word in generation.text.split()) > tokens
    return False


def _has_new_name(generation: Generation) -> bool:
    """Whether the text has capitalised words of which the stored tags know nothing."""
    details = generation.details
    if not details.keys() >= {"generated_names", "generated_entities"}:
        return False
    tags = " ".join([*details["generated_names"], *(each["text"] for each in details["generated_entities"])])
    tagged = set(WORD.findall(tags))
    # A tagger passes over a single word now and then, and the original's lines must keep their scores.
    fewest_words = 2 if "gen_np" in details else 1
    for sentence in re.split(r"[.!?:\"“]", generation.text):
        for start, end in capitalised_runs(sentence):
            words = WORD.findall(sentence[start:end])
            if len(words) >= fewest_words and tagged.isdisjoint(words):
                return True
    return False


def _taggers(generations: Iterable[Generation]) -> list[str]:
    return sorted({str(each.details.get("tagger")) for each in generations})


def _installed_tagger(name: str) -> str | None:
    """The spaCy model of a line's `tagger`, if that very version is installed."""
    if found := _PUBLISHED_TAGGER.fullmatch(name):
        with contextlib.suppress(metadata.PackageNotFoundError):
            return found[1] if metadata.version(found[1]) == found[2] else None
    return None


def add_tags(generations: Sequence[Generation], spacy_model: str | None) -> None:
    """Gives each line the tags that it lacks: by `spacy_model`, else by the lines' own tagger."""
    lacking = [each for each in generations if not all(key in each.details for key in TAG_KEYS)]
    if lacking:
        own = next(filter(None, map(_installed_tagger, _taggers(generations))), DEFAULT_SPACY_MODEL)
        texts = [text for each in lacking for text in (*each.references, each.text)]
        tagger, tags = _tag(texts, spacy_model or own)
    for generation in lacking:
        details = generation.details
        details["tagger"] = f"{tagger}+stored" if details.keys() & TAG_KEYS else tagger
        if "name_counters" in details:
            details.setdefault("marked_names", [])
        for side, own_texts in zip(SIDES, (generation.references, [generation.text]), strict=True):
            details.setdefault(f"{side}_names", [name for text in own_texts for name in tags[text][0]])
            entities = [{"text": name, "label": label} for text in own_texts for name, label in tags[text][1]]
            details.setdefault(f"{side}_entities", entities)
        details[TAGGED_TEXTS] = generation.texts_digest()
    retagged = set(map(id, lacking))
    for generation in generations:
        if generation.article or id(generation) in retagged:
            _add_sources(generation)


def _tag(texts: Iterable[str], spacy_model: str) -> tuple[str, dict[str, Any]]:
    """The tagger's name, and each text's names and entities.

    Loading spaCy takes seconds, so those of a published pipeline are cached. A folder's may change.
    """
    try:
        name = f"{spacy_model}-{metadata.version(spacy_model)}"
    except (metadata.PackageNotFoundError, ValueError):
        name = ""
    label = f"{name} {metadata.version('spacy')} {__version__}"
    keys = {text: hashlib.sha256(json.dumps([label, text]).encode()).digest() for text in texts}
    is_cached = bool(_installed_tagger(name))
    found = _TAGS.get(keys.values()) if is_cached else {}
    if missing := [text for text, key in keys.items() if key not in found]:
        tagger, made = Tagger(spacy_model), {}
        with Progress("Finding names", len(missing), "captions") as progress:
            for text, tags in zip(missing, tagger.tag(missing), strict=True):
                made[keys[text]] = json.dumps(tags).encode()
                progress.advance(1)
        _TAGS.put(made if is_cached else {})
        name, found = tagger.name, found | made
    return name, {text: json.loads(found[key]) for text, key in keys.items()}


def _add_sources(generation: Generation) -> None:
    """Where each name stands in the article. Without the article, only the places noted before are known."""
    details = generation.details
    if not generation.article and not any(f"{side}_sources" in details for side in SIDES):
        return
    places = {
        each["name"]: each.get("place") for side in SIDES for each in details.get(f"{side}_sources", ())
    }
    for side in SIDES:
        names = [entity["text"] for entity in details[f"{side}_entities"] if entity["label"] in NAME_LABELS]
        if generation.article:
            grounds = Grounds(generation.article)
            places = {name: (place := grounds.find(name)) and place._asdict() for name in names}
        if places.keys() >= set(names):
            details[f"{side}_sources"] = [{"name": name, "place": places[name]} for name in names]
        else:
            details.pop(f"{side}_sources", None)


class NameCounters:
    """The proper nouns of a training split. A name is rare if no caption has it, and new if no text has."""

    def __init__(self, in_captions: Iterable[str], in_articles: Iterable[str]) -> None:
        self._in_captions, self._in_articles = frozenset(in_captions), frozenset(in_articles)
        self.digest = digest(self._lists())

    @classmethod
    def from_cache(cls, key: str) -> "NameCounters | None":
        found = _COUNTERS.get([key.encode(errors="replace")])
        return cls(*json.loads(found.popitem()[1])) if found else None

    def cache(self, key: str | None = None) -> None:
        """By default under its digest, where lines that it marked find it again after an edit."""
        _COUNTERS.put({(key or self.digest).encode(): json.dumps(self._lists()).encode()})

    def mark(self, generation: Generation) -> None:
        rare = sorted(_all_names(generation) - self._in_captions)
        new = [name for name in rare if name not in self._in_articles]
        generation.details |= {"rare_names": rare, "new_names": new, "name_counters": self.digest}

    def _lists(self) -> list[list[str]]:
        return [sorted(self._in_captions), sorted(self._in_articles)]


def mark_rare_names(
    generations: Sequence[Generation], names: NameCounters | None, beside: Path | None
) -> None:
    """Without `names`, a line keeps its marks if they cover its names.

    Otherwise the counters are those that marked it, if the cache has them, else those `beside` its file.
    """
    cached: dict[str, NameCounters | None] = {}
    for generation in generations:
        marked = generation.details.pop("marked_names", None)
        counters = names
        if not names and marked is not None and not _all_names(generation) <= set(marked):
            key = str(generation.details.pop("name_counters", ""))
            counters = cached[key] = cached[key] if key in cached else NameCounters.from_cache(key)
        if counters:
            counters.mark(generation)
    if beside and beside.is_file() and not all("name_counters" in each.details for each in generations):
        logger.info("Rare names are those that %s lacks.", beside)
        mark_rare_names(generations, _read_names(beside), None)


def _all_names(generation: Generation) -> set[str]:
    return {name for side in SIDES for name in generation.details.get(f"{side}_names", ())}


class NoTrainingSplitError(DataError):
    pass


def load_names(path: Path, spacy_model: str = DEFAULT_SPACY_MODEL) -> NameCounters:
    """From JSON, the original's pickle, a corpus, or a run's corpus."""
    if path.is_dir() or path.suffix.lower() == ".jsonl":
        return corpus_names(open_data(path).corpus, spacy_model)
    return _read_names(path)


def corpus_names(corpus: Corpus, spacy_model: str = DEFAULT_SPACY_MODEL) -> NameCounters:
    """The corpus's own counters if it has them. Otherwise they are counted, and cached by content."""
    if (own := corpus.folder / NAME_COUNTERS).is_file():
        return _read_names(own)
    tagger = Tagger(spacy_model)
    key = f"{tagger.name} {file_digest(corpus.file).hex()}"
    if cached := NameCounters.from_cache(key):
        return cached
    logger.info("Counting the names in the training split of %s. This is done once.", corpus.file)
    found: dict[str, set[str]] = {}
    kinds, texts = tee(_training_texts(corpus))
    for (kind, _), names in zip(kinds, tagger.names(text for _, text in texts), strict=True):
        found.setdefault(kind, set()).update(names)
    if not found:
        raise NoTrainingSplitError(f"{corpus.file} has no training split.")
    counters = NameCounters(found.get("caption", ()), found["context"])
    counters.cache(key)
    return counters


def _training_texts(corpus: Corpus) -> Iterator[tuple[str, str]]:
    for article in articles_of(corpus, "Counting names"):
        if "train" in article.splits():  # one training photo makes all of it count, as in the original
            yield "context", (article.title or "").strip()
            for item in article.body:
                if isinstance(item, Paragraph):
                    yield "context", item.text.strip()
                else:
                    yield "caption", (item.caption or "").strip()


def _read_names(path: Path) -> NameCounters:
    with path.open("rb") as stream:
        is_pickle = stream.read(1) in (pickle.PROTO, pickle.MARK, pickle.EMPTY_DICT)
    counters: Any
    if is_pickle:
        try:
            counters = _CounterUnpickler(io.BytesIO(path.read_bytes())).load()
        except Exception as error:  # a damaged pickle can raise nearly anything
            raise DataError(f"{path}: this pickle is refused ({summary_of(error)}). {_SHAPE}") from error
    else:
        try:
            counters = parse_json(read_text(path), path)
        except ValueError as error:
            raise DataError(f"{path}: not valid JSON ({error}). {_SHAPE}") from error
    parts: Any = [counters.get(key) if isinstance(counters, dict) else None for key in ("caption", "context")]
    if not all(isinstance(part, dict) and all(isinstance(name, str) for name in part) for part in parts):
        raise DataError(f"{path}: these are not name counters. {_SHAPE}")
    return NameCounters(*parts)


class _CounterUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        # A plain dict stands in, since a pickle could set attributes on the real classes.
        if module == "collections" and name in ("Counter", "OrderedDict"):
            return dict
        raise pickle.UnpicklingError(f"it asks for {module}.{name}, which could run code")
