"""The window for a model whose tokeniser is unknown."""

from tell.config.schema import PositiveInt
from tell.data.article import TITLE, Article
from tell.data.windows import Excerpt, Passage, Window, text_at


@Window.register("nearby")
class NearbyWindow(Window):
    """The whole article if it fits. Otherwise its title, its first paragraph and those nearest the photo.

    Args:
        max_bytes: The most in all, in UTF-8. A token is about four bytes of English, and three of Chinese.
    """

    def __init__(self, max_bytes: PositiveInt = 8000) -> None:
        self.max_bytes = max_bytes

    def select(self, article: Article, position: int) -> Passage:
        paragraphs = [place for place, text in enumerate(article.texts()) if text and text.strip()]
        # The first paragraph comes after the photo's own neighbours, so that it cannot crowd them out.
        first = paragraphs[0] if paragraphs else None
        paragraphs.sort(key=lambda place: 1.5 if place == first else abs(place - position))
        kept, room = {}, self.max_bytes
        for place in [TITLE, *paragraphs]:
            whole = text_at(article, place).strip().encode(errors="replace")
            if whole and room > 0:
                kept[place] = whole[:room].decode(errors="ignore")
                room -= len(whole) + 1
        text, excerpts = "", []
        for place in sorted(kept):
            source = text_at(article, place)
            excerpts.append(Excerpt(len(text), place, len(source) - len(source.lstrip())))
            text += f"{kept[place]}\n"
        return Passage(text[:-1], tuple(excerpts))
