"""One photo to caption, in a form in which no string is ever taken for a path or a URL."""

import re
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from PIL import Image

from tell.data import Article, Paragraph, Photo
from tell.data.hints import Hints, plain

_ENDS = re.compile(r"""[.!?:…。！？]["”’')]*$""")
_HEADLINE_WORDS = 20
_LINES_PER_WRAP = 4  # in wrapped text, at least one line in so many breaks before a small letter
_FULL_LINE = 0.9  # of the longest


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
    blocks, title = _paragraphs(text), " ".join(_paragraphs(title or ""))
    if len(blocks) > 1 and (blocks[0] == title if title else _is_headline(blocks[0])):
        title = blocks.pop(0).removeprefix("# ")
    place = next((number for number, block in enumerate(blocks) if _is_mark(block)), 0)
    body: list[Paragraph | Photo] = [Paragraph(block) for block in blocks if not _is_mark(block)]
    body.insert(place, Photo())
    return Article(body, title or None)


def _paragraphs(text: str) -> list[str]:
    """A line ends one, unless the next goes on with its sentence, as where text was wrapped at a width."""
    lines = [" ".join(line.split()) for line in plain(text).splitlines()]
    pairs = [(line, following) for line, following in pairwise(lines) if line and following]
    wraps = sum(not _ENDS.search(line) and following[0].islower() for line, following in pairs)
    is_wrapped = wraps * _LINES_PER_WRAP >= max(1, len(pairs))
    width = max(map(len, lines), default=0)
    blocks: list[str] = []
    for before, line in pairwise(["", *lines]):
        was_full = before and line and len(before) + len(line.split()[0]) >= width * _FULL_LINE
        if is_wrapped and before and line and (was_full or line[0].islower()) and not _is_mark(line):
            blocks[-1] += f" {line}"
        elif line:
            blocks.append(line)
    return blocks


def _is_headline(block: str) -> bool:
    is_short = len(block.split()) <= _HEADLINE_WORDS
    return block.startswith("# ") or (is_short and not _ENDS.search(block) and not _is_mark(block))


def _is_mark(block: str) -> bool:
    return block.lower() == "[photo]"
