"""The article of some photos: their story, or else their metadata, and never a caption."""

from calendar import weekday
from collections.abc import Mapping
from itertools import filterfalse
from pathlib import Path

from dateutil.parser import parserinfo

from tell.common.files import composed
from tell.data.article import Article, Paragraph, Photo
from tell.ingest.photos.captions import Captions
from tell.ingest.photos.metadata import Metadata
from tell.ingest.texts import article_paragraphs
from tell.text.plain import is_like_a_title, marked_title, without_marks

_LONGEST_NAME = 4  # in words
_ENGLISH = parserinfo()  # the calendar module's names follow the locale


def story_article(
    name: str, story: str, photos: Mapping[Path, Metadata], split: str | None
) -> Article | None:
    """None if the story has nothing but the captions."""
    captions = Captions(caption for each in photos.values() for caption in each.all_captions)
    title, text = marked_title(story)
    text = "\n".join(line for line in text.split("\n") if not (line.strip() and captions.are_copied_by(line)))
    texts = [each for each in article_paragraphs(text) if not captions.are_copied_by(each)]
    if not texts or captions.are_copied_by(text):
        return None
    if not title or captions.are_copied_by(title):
        headlines = {headline for each in photos.values() if (headline := _headline(each))}
        title = headlines.pop() if len(headlines) == 1 else None
        if title and captions.are_echoed_in(title):
            title = None
        is_title = Captions([title]).are_copied_by if title else is_like_a_title
        if len(texts) > 1 and is_title(texts[0]):
            title = texts.pop(0)
    date = min((each.date for each in photos.values() if each.date), default=None)
    texts, (place, *_) = without_marks(texts)
    body: list[Paragraph | Photo] = [Paragraph(each) for each in texts]
    body[place:place] = [_photo(path, each) for path, each in photos.items()]
    return Article(body, title, composed(name), date=date, split=split)


def metadata_article(path: Path, metadata: Metadata, split: str | None) -> Article:
    captions = Captions(metadata.all_captions)
    title = _headline(metadata)
    # A caption is meant to repeat names and places, so only a sentence among them is taken for a copy.
    people, place = (
        ", ".join(each for each in values if not _is_sentence_of(each, captions))
        for values in (metadata.people, metadata.place)
    )
    texts = [
        each if each.endswith(".") else f"{each}."
        for each in (people, place, _in_words(metadata.date))
        if each
    ]
    body: list[Paragraph | Photo] = [_photo(path, metadata), *map(Paragraph, texts)]
    name = "-".join(filter(None, [path.stem, metadata.date]))  # cameras use each name again
    return Article(body, title, composed(name), date=metadata.date, split=split)


def _is_sentence_of(value: str, captions: Captions) -> bool:
    return len(value.split()) > _LONGEST_NAME and captions.are_echoed_in(value)


def _photo(path: Path, metadata: Metadata) -> Photo:
    return Photo(path, metadata.caption, credit=metadata.credit)


def _headline(metadata: Metadata) -> str | None:
    return next(filterfalse(Captions(metadata.all_captions).are_echoed_in, metadata.headlines), None)


def _in_words(date: str | None) -> str:
    """As captions write it."""
    match [int(part) for part in date.split("-")] if date else []:
        case [year, month, day]:
            day_name = _ENGLISH.WEEKDAYS[weekday(year, month, day)][-1]
            return f"{day_name}, {_ENGLISH.MONTHS[month - 1][-1]} {day}, {year}"
        case [year, month]:
            return f"{_ENGLISH.MONTHS[month - 1][-1]} {year}"
    return date or ""
