"""One photo to caption, in a form in which no string is ever taken for a path or a URL."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from PIL import Image

from tell.common.files import well_formed
from tell.data import Article, Paragraph, Photo
from tell.data.hints import Hints

_BLANK_LINE = re.compile(r"\n\s*\n")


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
    """A lead photo at position 0, and then the paragraphs: between blank lines, or else one a line."""
    text = "\n".join(well_formed(text).removeprefix("\ufeff").strip().splitlines())
    blocks = _BLANK_LINE.split(text) if _BLANK_LINE.search(text) else text.split("\n")
    paragraphs = [Paragraph(" ".join(block.split())) for block in blocks if block.strip()]
    return Article([Photo(), *paragraphs], " ".join(well_formed(title or "").split()) or None)
