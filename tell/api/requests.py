"""One photo to caption, in a form in which no string is ever taken for a path or a URL."""

from dataclasses import dataclass, field
from pathlib import Path

from PIL import Image

from tell.data import Article, Paragraph, Photo
from tell.data.hints import Hints
from tell.text.plain import is_like_a_title, marked_title, one_paragraph, paragraphs, without_marks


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
    marked, rest = marked_title(text)
    blocks, title = paragraphs(rest), one_paragraph(title or marked or "")
    if len(blocks) > 1 and (blocks[0] == title if title else is_like_a_title(blocks[0])):
        title = blocks.pop(0)
    texts, places = without_marks(blocks)
    body: list[Paragraph | Photo] = [Paragraph(each) for each in texts]
    body.insert(places[0], Photo())
    return Article(body, title or None)
