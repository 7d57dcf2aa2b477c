"""What a system wrote for each photo, beside the references: our file of it, and other people's."""

import hashlib
import json
import logging
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, cast

from tell.common.errors import DataError
from tell.common.files import composed, read_text
from tell.common.limits import Limit, check_nesting
from tell.common.progress import Progress
from tell.data.article import Article, Photo
from tell.data.corpus import Corpus

logger = logging.getLogger(__name__)

Records = str | os.PathLike[str] | Iterable[Any]
"""A file of JSON, or what such a file holds."""

SIDES = ("caption", "generated")
"""How the keys of a line's tags begin: those of the references, and those of the text."""
TAG_KEYS = tuple(f"{side}_{kind}" for side in SIDES for kind in ("names", "entities"))
TAGGED_TEXTS = "tagged_texts"

_FILE_BYTES = Limit(2 * 10**9, "bytes", 'Remove keys that no score reads, such as "context"')
# What systems call the two texts, the likeliest first. In COCO's results, `caption` is the system's.
_TEXT_KEYS = (
    *("generation", "generated", "generated_caption", "gen", "prediction", "predicted_caption", "pred"),
    *("hypothesis", "candidate", "caption"),
)
_REFERENCE_KEYS = (
    *("raw_caption", "caption", "captions", "reference", "references", "ref", "refs"),
    *("ground_truth", "gt", "gts", "gt_caption", "target"),
)
# The article's text and tags are most of an original file, and no score reads them.
_DROPPED = ("caption", "raw_caption", "context", "context_names", "context_entities")
_SPACE = re.compile(r"[\s\ufeff]*")


@dataclass
class Generation:
    """One photo's caption, as a system wrote it, with what it is scored against."""

    reference: str
    text: str
    details: dict[str, Any] = field(default_factory=dict)
    """The further keys of its line, such as `id` and the tags."""
    _: KW_ONLY
    other_references: tuple[str, ...] = ()
    is_bare: bool = False
    """Whether it came with no reference at all, which is not the same as an empty one."""
    article: Article | None = field(default=None, compare=False, repr=False)
    """Without its captions. It is known only while there is a corpus at hand, and is not saved."""

    @property
    def references(self) -> tuple[str, ...]:
        return (self.reference, *self.other_references)

    @property
    def image(self) -> Path | None:
        path = self.details.get("image_path") or self.details.get("image")
        return Path(path) if isinstance(path, str) else None

    def texts_digest(self) -> str:
        """A line holds it under TAGGED_TEXTS, to show whether it has been edited since."""
        return digest(list(map(composed, (*self.references, self.text))))

    def tidied(self) -> "Generation":
        """Without spaces at the ends or no-break ones, which ROUGE and the tagger would count."""
        text, first, *others = (each.replace("\xa0", " ").strip() for each in (self.text, *self.references))
        return replace(self, reference=first, text=text, other_references=tuple(others))

    def to_json(self) -> dict[str, Any]:
        caption = list(self.references) if self.other_references else self.reference
        return {"caption": None if self.is_bare else caption, "generation": self.text} | self.details


class Reading(NamedTuple):
    """How the records of a file are understood. A key that is None is found among the usual names."""

    generation_key: str | None = None
    reference_key: str | None = None
    use_processed: bool = False
    """The original's flag: score `caption` and `processed_caption_names`, not `raw_caption`."""
    needs_references: bool = True


def digest(value: Any) -> str:
    """A short hash. Signatures and generations files hold it, so it must never change between releases."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:12]


def generation_lines(generations: Iterable[Generation]) -> Iterator[bytes]:
    return (json.dumps(each.to_json()).encode() + b"\n" for each in generations)


def describe_photo(article: Article, position: int, keys: Sequence[str] = ()) -> dict[str, Any]:
    """The keys of a line that say which photo it is.

    Generations get shared, and an article may hold a desk's notes. So of its own keys, only `source`,
    `date` and `keys` are copied.
    """
    photo, fields = cast(Photo, article.body[position]), article_fields(article)
    values = {key: look_up(fields, key) for key in ("source", "date", *keys)}
    return {
        "id": photo.id or f"{article.id}_{position}",
        "article_id": article.id,
        "web_url": article.url,
        "image_path": photo.path and str(photo.path),
        "article": {key: value for key, value in values.items() if value is not None},
    }


def article_fields(article: Article) -> dict[str, Any]:
    return article.extra | {key: getattr(article, key) for key in ("title", "id", "url", "date", "split")}


def look_up(record: Any, key: str) -> Any:
    """Dots lead into nested objects."""
    if not isinstance(record, Mapping):
        return None
    outer, dot, inner = key.partition(".")
    return record.get(key) if key in record or not dot else look_up(record.get(outer), inner)


def read_generations(source: Records, reading: Reading | None = None) -> list[Generation]:
    """A bad record is an error, since skipping it would change the scores."""
    reading = reading or Reading()
    generations = [_generation(record, where, reading) for record, where in read_records(source, reading)]
    if not generations:
        raise DataError(
            f'{label_of(source)}: it is empty. Give a line with "caption" and "generation" for each photo.'
        )
    return generations


def label_of(source: Records) -> str:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else "the rows"


def read_records(source: Records, reading: Reading | None = None) -> Iterator[tuple[Any, str]]:
    """Each photo's record, unchecked and whole, with its place.

    A file may hold JSON Lines, pretty-printed objects or lists, and any of them one after another.
    """
    if isinstance(source, str | os.PathLike):
        values = list(_json_values(Path(source)))
    else:
        values = [(source if isinstance(source, Mapping) else list(source), label_of(source))]
    named = (reading.generation_key, reading.reference_key) if reading else ()
    text_keys = {key.lower() for key in (*named, *_TEXT_KEYS, *_REFERENCE_KEYS) if key}
    for value, where in values:
        if isinstance(value, Mapping) and len(values) == 1:
            value = _unwrapped(value, text_keys)
        if isinstance(value, list):
            yield from ((record, f"{where}: item {number}") for number, record in enumerate(value, start=1))
        else:
            yield value, where


def _json_values(path: Path) -> Iterator[tuple[Any, str]]:
    text, decoder = read_text(path, _FILE_BYTES), json.JSONDecoder(strict=False)
    line, counted, end = 1, 0, 0
    while (space := _SPACE.match(text, end)) and (start := space.end()) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            opening = text[start : start + 40].partition("\n")[0]
            remedy = "Correct it." if opening[0] in "{[" else f"Give only JSON Lines, without '{opening}'."
            raise DataError(
                f"{path}:{line}: the record that starts here is not valid JSON ({error}). {remedy}"
            ) from error
        check_nesting(value, f"{path}:{line}: the JSON")
        yield value, f"{path}:{line}"


def _unwrapped(whole: Mapping[Any, Any], text_keys: set[str]) -> Any:
    """The records in a file that is a single object, unless that is itself the only record."""

    def is_record(value: Any) -> bool:
        return isinstance(value, Mapping) and any(str(key).strip().lower() in text_keys for key in value)

    def is_list_of(value: Any, kind: type) -> bool:
        return isinstance(value, list) and bool(value) and all(isinstance(each, kind) for each in value)

    lists = {key: value for key, value in whole.items() if is_list_of(value, Mapping)}
    if "annotations" in lists:  # COCO's
        names = {str(image.get("id")): image.get("file_name") for image in lists.get("images", ())}
        return [{"image": names.get(str(each.get("image_id"))), **each} for each in lists["annotations"]]
    if len(wrapped := [each for each in lists.values() if is_record(each[0])]) == 1:
        return wrapped[0]
    if is_record(whole):
        return whole
    if records := [{"id": key, **value} for key, value in whole.items() if is_record(value)]:
        if len(records) < len(whole):  # a system may write its own scores beside its captions
            others = ", ".join(str(key) for key, value in whole.items() if not is_record(value))
            logger.warning("These entries hold no caption, and are left out: %.200s.", others)
        return records
    # As pycocoevalcap takes them: a list of captions for each id.
    if whole and all(is_list_of(value, str) for value in whole.values()):
        return [{"id": key, "caption": text} for key, texts in whole.items() for text in texts]
    if whole and all(isinstance(text, str) and re.search(r"\d", str(key)) for key, text in whole.items()):
        return [{"id": key, "caption": text} for key, text in whole.items()]
    return next(iter(lists.values())) if len(lists) == 1 else whole


def _find_key(record: Any, wanted: Sequence[str], but: Any = None) -> Any:
    """The record's own spelling of the first of these keys that it has."""
    spelt = {str(key).strip().lower(): key for key in reversed(record) if record[key] is not None}
    return next((key for name in wanted if (key := spelt.get(name.lower(), but)) != but), None)


def _texts(record: Mapping[Any, Any], key: Any, where: str) -> list[str]:
    texts = record[key] if isinstance(record[key], list | tuple) else [record[key]]
    if not texts or not all(isinstance(text, str) for text in texts):
        raise DataError(f'{where}: "{key}" is not text. An empty one is "".')
    return list(map(composed, texts))


def _missing(name: str, record: Mapping[Any, Any], where: str, remedy: str) -> DataError:
    found = ", ".join(f'"{key}"' for key, value in record.items() if value is not None)
    return DataError(f'{where}: "{name}" is missing. The keys here are: {found[:300] or "none"}. {remedy}')


def _generation(record: Any, where: str, reading: Reading) -> Generation:
    if not isinstance(record, Mapping):
        raise DataError(f'{where}: expected an object with "caption" and "generation".')
    record = dict(record)
    text_names = [reading.generation_key] if reading.generation_key else _TEXT_KEYS
    text_key = _find_key(record, text_names, but=reading.reference_key)
    # The original scores raw_caption, which differs from caption in converted outputs of earlier systems.
    names = [reading.reference_key] if reading.reference_key else _REFERENCE_KEYS[reading.use_processed :]
    reference_key = _find_key(record, names, but=text_key)
    # A line that has lost its generation must not have its reference scored in that place.
    is_lost = (
        text_key == "caption" and text_names[0] != "caption" and record.keys() & {"generation", "raw_caption"}
    )
    if text_key is None or is_lost:
        raise _missing(text_names[0], record, where, "Name that of the system's text with --generation-key.")
    if reference_key is None and reading.needs_references:
        name = "generation" if text_key == "caption" else reading.reference_key or "caption"
        remedy = "Name the two with --generation-key and --reference-key, or give --references."
        raise _missing(name, record, where, remedy)
    text, *more = _texts(record, text_key, where)
    if more:
        raise DataError(f'{where}: "{text_key}" holds several texts. Give one for each photo.')
    reference, *others = _texts(record, reference_key, where) if reference_key else [""]

    dropped = (text_key, reference_key, *_DROPPED)
    details = {key: value for key, value in record.items() if key not in dropped and value is not None}
    if record.get("raw_caption") not in (None, record.get("caption")):  # tags may be of either form
        details["other_form"] = composed(
            str(record.get("raw_caption" if reading.use_processed else "caption"))
        )
    if reading.use_processed:
        if "processed_caption_names" not in details:
            raise DataError(f'{where}: there is no "processed_caption_names". Leave out --use_processed.')
        details["caption_names"] = details["processed_caption_names"]
    _check_tags(details, where)
    found = Generation(
        reference, text, details, other_references=tuple(others), is_bare=reference_key is None
    )
    # The original's lines and our own were scored once as they stand, and must give the same figures again.
    was_scored = "raw_caption" in record or "decoding" in record
    is_edited = TAGGED_TEXTS in details and details[TAGGED_TEXTS] != found.texts_digest()
    return found if was_scored and not is_edited else found.tidied()


def _check_tags(details: dict[str, Any], where: str) -> None:
    def held(key: str, kind: type, shape: str, fields: Sequence[str] = ()) -> list[Any]:
        items = details[key]
        if not isinstance(items, list) or not all(
            isinstance(each, kind) and all(isinstance(each.get(name), str) for name in fields)  # type: ignore[attr-defined]
            for each in items
        ):
            raise DataError(f'{where}: each of "{key}" {shape}. Correct it, or remove the key.')
        return items

    for key in details.keys() & {"caption_names", "generated_names", "rare_names", "new_names"}:
        details[key] = list(map(composed, held(key, str, "must be text")))
    for key in details.keys() & {f"{side}_entities" for side in SIDES}:
        entities = held(key, dict, 'needs a "text" and a "label"', ("text", "label"))
        details[key] = [{"text": composed(each["text"]), "label": each["label"]} for each in entities]
    for key in details.keys() & {f"{side}_sources" for side in SIDES}:
        sources = held(key, dict, 'needs a "name" and a "place"', ("name",))
        details[key] = [each | {"name": composed(each["name"])} for each in sources]


def with_references(
    results: Sequence[Generation],
    references: Records | Corpus,
    key: str | None,
    by: Sequence[str],
    label: str,
) -> list[Generation]:
    """Each result with the references of its id. `key` names their text, and `by` is for `--by`."""
    is_corpus, ids = isinstance(references, Corpus), [_pairing_id(each.details) for each in results]
    if not all(ids):
        raise DataError(f'{label}: item {ids.index("") + 1} has no "image_id" or "id" to pair it by.')
    if isinstance(references, Corpus):
        known, place = _corpus_references(references, set(ids), by), str(references.file)
    else:
        known, place = _listed_references(references, key), label_of(references)
    paired = []
    for result, name in zip(results, ids, strict=True):
        found = known.get(name, [])
        if len(found) > 1 and is_corpus:  # whose ids may start again in each article
            found = [each for each in found if each.details["article_id"] == result.details.get("article_id")]
            if len(found) != 1:
                raise DataError(f'{place}: several photos have the id {name}. Give results an "article_id".')
        if not found:
            raise DataError(
                f"{label}: {sum(not known.get(each) for each in ids):,} of the ids, such as {name}, have no "
                f"reference in {place}. Its ids are such as: {', '.join(list(known)[:3]) or 'none'}."
            )
        first, *others = (text for each in found for text in each.references)
        photo = {key: value for key, value in found[0].details.items() if value}
        details = result.details | photo | {"id": name}
        if result.references != (first, *others):  # so what it says of its references is of others
            details = {key: value for key, value in details.items() if not key.startswith("caption_")}
        article = found[0].article
        paired.append(
            Generation(first, result.text, details, other_references=tuple(others), article=article)
        )
    return paired


def _pairing_id(record: Mapping[str, Any]) -> str:
    """In COCO's files, `id` numbers the captions."""
    return next((str(record[key]) for key in ("image_id", "id") if record.get(key) not in (None, "")), "")


def _listed_references(source: Records, key: str | None) -> dict[str, list[Generation]]:
    known: dict[str, list[Generation]] = {}
    for record, where in read_records(source, Reading(reference_key=key)):
        if not isinstance(record, Mapping) or not (name := _pairing_id(record)):
            raise DataError(f'{where}: expected an object with an "image_id" or an "id", and a "caption".')
        if (found := _find_key(record, [key] if key else _REFERENCE_KEYS)) is None:
            raise _missing(key or "caption", record, where, "Name the references' with --reference-key.")
        kept = ("article_id", "web_url", "image_path", "image", "article")
        details = {each: record[each] for each in kept if record.get(each) is not None}
        known.setdefault(name, []).extend(
            Generation(text, "", details).tidied() for text in _texts(record, found, where)
        )
    return known


def _corpus_references(corpus: Corpus, wanted: set[str], by: Sequence[str]) -> dict[str, list[Generation]]:
    """The first few ids are kept too, with no references, to show what they look like."""
    known: dict[str, list[Generation]] = {}
    for article in articles_of(corpus):
        for position, photo in article.photos():
            name = photo.id or f"{article.id}_{position}"
            if name in wanted and photo.caption is not None:
                details, bare = describe_photo(article, position, by), article.without_captions()
                known.setdefault(name, []).append(
                    Generation(photo.caption.strip(), "", details, article=bare)
                )
            elif len(known) < 3 and photo.caption is not None:
                known.setdefault(name, [])
    return known


def articles_of(corpus: Corpus, title: str = "Reading the corpus") -> Iterator[Article]:
    """With the ids that a data set gives them. A bad line is passed over, as it is in training."""
    with Progress(title, sum(1 for _ in corpus.lines()), "articles") as progress:
        for line in corpus.lines():
            progress.advance(1)
            try:
                article = corpus.parse(line.raw)
            except DataError:
                continue
            yield article if article.id else replace(article, id=f"line-{line.number}")
