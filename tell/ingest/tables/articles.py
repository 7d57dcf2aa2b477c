"""An article from its rows."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from tell.common.errors import DataError, TellError, suggest
from tell.common.files import composed
from tell.common.limits import ARTICLE_PHOTOS, LimitError
from tell.data.article import SPLITS, UNUSED, Article, Paragraph, Photo, normal_split
from tell.ingest.dates import DateColumn
from tell.ingest.lines import read_story
from tell.ingest.pages.tree import find_blocks, parse
from tell.ingest.source import Found, Rejection
from tell.ingest.tables.columns import ROW_ID
from tell.ingest.tables.finding import AmbiguousFileError
from tell.ingest.tables.grid import MALFORMED, Row
from tell.ingest.texts import article_paragraphs
from tell.text import plain

URL = re.compile(r"(https?:)?//[^\s/]+/.*", re.I)

_TEXT_FILE = re.compile(r'"?[^\n]{1,300}\.(txt|text|md|(?P<other>docx?|rtf|pdf|odt|html?))"?', re.I)
_MOST_WORDS_IN_A_NAME = 8
_NO_ARTICLE = "the article is empty. Repeat its text, or its id, URL or title, in each of its rows"

Find = Callable[[str], Path | None]


class RowError(DataError):
    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


def names_text_file(cell: str) -> bool:
    return len(cell) < 320 and bool(_TEXT_FILE.fullmatch(cell))


def article_text(cell: str, find: Find) -> str:
    """The cell, or the text file that it names. Raises RowError, or LimitError."""
    if URL.fullmatch(cell) and len(cell.split()) == 1:
        raise RowError("no article", f"'{cell}' is a URL, and not a text. Give URLs in a list of their own")
    if not names_text_file(cell):
        return cell
    try:
        file = find(cell)
        if file and file.suffix.lower() not in (".txt", ".text", ".md"):
            raise DataError(f"{file} is not plain text. Save it as a .txt file")
        if file:
            return composed(read_story(file)).strip()
    except LimitError:
        raise
    except TellError as error:
        raise RowError("unreadable article", str(error)) from error
    if len(cell.split()) > _MOST_WORDS_IN_A_NAME:
        return cell
    raise RowError("missing article", f"the file '{cell}' was not found. Restore it, or correct its path")


class Assembler:
    def __init__(self, find: Find, dates: DateColumn, keeps_uncaptioned: bool, ids_are_of_rows: bool) -> None:
        self._find, self._dates = find, dates
        self._keeps_uncaptioned, self._ids_are_of_rows = keeps_uncaptioned, ids_are_of_rows

    def items(self, text: str, rows: list[Row]) -> Iterator[Found | Rejection]:
        def first(role: str) -> str | None:
            return next((row.fields[role] for row in rows if role in row.fields), None)

        try:
            ARTICLE_PHOTOS.check(len(rows), "the article of this row")
            paragraphs, marks = plain.without_marks(_paragraphs(text))
        except DataError as error:
            yield Rejection.of(error, rows[0].where, "unreadable article")
            return
        kept: list[tuple[Row, Photo]] = []
        seen: dict[tuple[object, ...], str] = {}
        for row in rows:
            try:
                if not paragraphs:
                    raise RowError("no article", _NO_ARTICLE)
                photo = self._photo(row)
                if (other := seen.setdefault((photo.path, photo.url, photo.caption), row.where)) != row.where:
                    raise RowError("repeated row", f"{other} has the same article, image and caption")
                kept.append((row, photo))
            except RowError as error:
                yield Rejection.of(error, row.where, error.reason)
        if not kept:
            return

        date = None
        if dated := next((row for row in rows if "date" in row.fields), None):
            try:
                date = self._dates.parse(dated.fields["date"])
            except DataError as error:
                yield Rejection(dated.where, "unreadable date", f"{error}. The article is kept without one")
        splits = {photo.split for _, photo in kept} - {None}
        split = splits.pop() if len(splits) == 1 else None
        # What all its rows agree on, or only one of them says, is taken to be about the article.
        extra = {key: value for row, _ in reversed(kept) for key, value in row.extra.items()}
        extra = {key: value for key, value in extra.items() if _agree(kept, key, value)}

        items: list[tuple[float, str, Paragraph | Photo]] = [
            (number + 0.5, "", Paragraph(each)) for number, each in _without_captions(paragraphs, rows)
        ]
        places = {row.where: marks[min(number, len(marks) - 1)] for number, row in enumerate(rows)}
        for row, photo in kept:
            own = {key: value for key, value in row.extra.items() if key not in extra}
            photo = replace(photo, split=None if split else photo.split, extra=own)
            items.append((int(row.fields.get("position", places[row.where])), row.where, photo))
        items.sort(key=lambda each: each[0])
        title, key = _one_line(first("title")), first("id") or first(ROW_ID)
        article = Article([item for *_, item in items], title, key, first("url"), date, split, extra)
        yield Found(article, rows[0].where, {i: where for i, (_, where, _) in enumerate(items) if where})

    def _photo(self, row: Row) -> Photo:
        get = row.fields.get
        names = [cell for cell in (get("image"), get("image_url")) if cell]
        if not names:
            raise RowError("no image", "its image cell is empty")
        if not get("caption") and not self._keeps_uncaptioned:
            raise RowError("no caption", "its caption cell is empty. Add --uncaptioned to keep such photos")
        split = normal_split(get("split", "")) or None
        if split not in (None, UNUSED, *SPLITS):
            raise RowError("unknown split", f"the split is '{get('split')}'. {suggest(str(split), SPLITS)}")
        if not re.fullmatch(r"\d{1,9}", get("position", "0")):
            raise RowError(MALFORMED, f"'{get('position')}' is not a number of paragraphs")

        url = next((re.sub("^//", "https://", name) for name in names if URL.fullmatch(name)), None)
        name = next((name for name in names if not URL.fullmatch(name)), None)
        try:
            path = self._find(name) if name else None
        except AmbiguousFileError as error:
            raise RowError("ambiguous image", str(error)) from error
        if not (path or url):
            detail = f"'{name}' was not found. Correct it, or give the folder of photos with --images"
            raise RowError("missing image", detail)
        key = get("image_id") or (get(ROW_ID) if self._ids_are_of_rows else None)
        return Photo(path, _one_line(get("caption")), key, url, _one_line(get("credit")), split)


def _agree(kept: list[tuple[Row, Photo]], key: str, value: object) -> bool:
    return all(row.extra.get(key, value) == value for row, _ in kept)


def _without_captions(paragraphs: list[str], rows: list[Row]) -> list[tuple[int, str]]:
    """Numbered. Text that was copied from a page has its captions in it, which would give the answer away."""
    captions = {_one_line(row.fields.get("caption", "").casefold()) for row in rows}
    numbered = list(enumerate(paragraphs))
    return [each for each in numbered if each[1].casefold() not in captions] or numbered


def _one_line(text: str | None) -> str | None:
    return plain.one_paragraph(text or "") or None


def _paragraphs(text: str) -> list[str]:
    """Of plain text, or of the HTML that a publishing system exports."""
    if text.startswith("<") and "</p>" in text.lower():
        nodes = parse(text)
        # A caption in the article would give the answer away.
        figures = {node for node in nodes if node.tag in ("figure", "figcaption")}
        return [block.text for block in find_blocks(nodes, figures)]
    return article_paragraphs(text)
