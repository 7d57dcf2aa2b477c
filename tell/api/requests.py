"""One photo to caption, in a form in which no string is ever taken for a path or a URL."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from PIL import Image

from tell.data import Article, Paragraph, Photo
from tell.data.hints import Hints
from tell.text.plain import PHOTO_MARK, one_paragraph, paragraphs

_ENDS = re.compile(r"""[.!?:…。！？]["”’')]*$""")
_HEADLINE_WORDS = 20


@dataclass(frozen=True)
class Request:
    """
    Args:
        position: Of the photo in `article.body`. By default, the first photo's.
        image: The photo, as a file's content, a file or a picture. The article's own `path` and `url`
            are never read. It may be left out where the model's `needs_pixels` is false.
    """

    article: Article
    position: int | None = None
    image: bytes | Path | Image.Image | None = None
    hints: Hints = field(default_factory=Hints)
    attention: bool = False


def article_from_text(text: str, title: str | None = None) -> Article:
    """An article with one photo, which stands at the line `[photo]` if there is one, and else at the top.

    Without a `title`, a first paragraph that looks like a headline becomes it.
    """
    blocks, title = paragraphs(text), one_paragraph(title or "")
    if len(blocks) > 1 and (blocks[0] == title if title else _is_headline(blocks[0])):
        title = blocks.pop(0).removeprefix("# ")
    place = next((number for number, block in enumerate(blocks) if _is_mark(block)), 0)
    body: list[Paragraph | Photo] = [Paragraph(block) for block in blocks if not _is_mark(block)]
    body.insert(place, Photo())
    return Article(body, title or None)


def _is_headline(block: str) -> bool:
    is_short = len(block.split()) <= _HEADLINE_WORDS
    return block.startswith("# ") or (is_short and not _ENDS.search(block) and not _is_mark(block))


def _is_mark(block: str) -> bool:
    return block.lower() == PHOTO_MARK
