"""One photo to caption, in a form in which no string is ever taken for a path or a URL."""

from dataclasses import dataclass, field
from pathlib import Path

from PIL import Image

from tell.common.limits import ARTICLE_CHARACTERS
from tell.data import Article, Paragraph, Photo
from tell.data.article import check_article
from tell.data.hints import Hints
from tell.text.plain import is_like_a_title, marked_title, one_paragraph, paragraphs, without_marks


@dataclass(frozen=True)
class Request:
    """
    Args:
        position: Of the photo in `article.body`. By default, the first photo's.
        image: The photo, as a file's content, a file or a picture. The article's own `path` and `url`
            are never read. It may be left out where the model's `needs_pixels` is false.
        style: For a model that `has_prompt`: `plain`, `ap` or the desk's own words. It is never a file.
        alt_text: For such a model too: also says what is visible.
        metadata: What the photo's file says. It is used where `hints` has a blank field.
        taken: The captions of the story's other photos. This one's differs if it can, and is added.
    """

    article: Article
    position: int | None = None
    image: bytes | Path | Image.Image | None = None
    hints: Hints = field(default_factory=Hints)
    attention: bool = False
    style: str | None = None
    alt_text: bool = False
    metadata: Hints = field(default_factory=Hints)
    taken: set[str] | None = field(default=None, compare=False)


def photo_of(request: Request) -> tuple[int | None, Photo]:
    """Its position and its photo, or None and an empty one."""
    body, position = request.article.body, request.position
    if position is None:
        return next(iter(request.article.photos()), (None, Photo()))
    if position in range(len(body)) and isinstance(photo := body[position], Photo):
        return position, photo
    return None, Photo()


def article_from_text(text: str, title: str | None = None) -> Article:
    """An article with one photo, which stands at the line `[photo]` if there is one, and else at the top.

    Without a `title`, a first paragraph that looks like a headline becomes it. Raises DataError past a limit.
    """
    ARTICLE_CHARACTERS.check(len(text) + len(title or ""), "the article")
    marked, rest = marked_title(text)
    blocks, title = paragraphs(rest), one_paragraph(title or marked or "")
    if len(blocks) > 1 and (blocks[0] == title if title else is_like_a_title(blocks[0])):
        title = blocks.pop(0)
    texts, places = without_marks(blocks)
    body: list[Paragraph | Photo] = [Paragraph(each) for each in texts]
    body.insert(places[0], Photo())
    return check_article(Article(body, title or None))
