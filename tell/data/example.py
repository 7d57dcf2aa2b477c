"""All that a captioner may see of one photo, and the windows that pick its text by position."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from typing import Literal, NamedTuple, cast

from tell.config import Registrable
from tell.config.schema import PositiveInt
from tell.data.article import TITLE, Article, Paragraph, Photo
from tell.data.hints import HINTS, Hints
from tell.data.images import ImageFile
from tell.text.names import Grounds
from tell.text.tokenizer import Tokenizer, first_tokens


class Excerpt(NamedTuple):
    """The part of a passage that came from one paragraph, or from the title."""

    start: int
    """Where it begins in the passage."""
    position: int
    """The paragraph's position in the body, or TITLE."""
    offset: int
    """Where it begins in that paragraph."""


@dataclass(frozen=True)
class Passage:
    """A window's text, and where in the article each part of it came from."""

    text: str
    excerpts: tuple[Excerpt, ...] = ()

    @classmethod
    def join(
        cls, article: Article, positions: Iterable[int], after_title: str = "\n", strip_each: bool = True
    ) -> "Passage":
        """The texts at `positions`, a line each. The title and the whole are always stripped."""
        text, excerpts, separator = "", [], ""
        for position in positions:
            source = text_at(article, position)
            strip = strip_each or position == TITLE
            offset = len(source) - len(source.lstrip()) if strip or not text else 0
            if text or source.strip():
                text += separator
                excerpts.append(Excerpt(len(text), position, offset))
                text += source.strip() if strip else source[offset:]
                separator = after_title if position == TITLE else "\n"
        return cls(text.rstrip(), tuple(excerpts))

    def locate(self, character: int) -> tuple[int, int]:
        """The position in the body, and the offset in that paragraph, of one of the passage's characters."""
        excerpt = next(each for each in reversed(self.excerpts) if each.start <= character)
        return excerpt.position, excerpt.offset + character - excerpt.start


def _paragraph_positions(article: Article) -> list[int]:
    return [position for position, item in enumerate(article.body) if isinstance(item, Paragraph)]


def text_at(article: Article, position: int) -> str:
    if position == TITLE:
        return article.title or ""
    item = article.body[position]
    return item.text if isinstance(item, Paragraph) else ""


class Window(Registrable):
    default_implementation = "location"

    def select(self, article: Article, position: int) -> Passage:
        """The text for the photo at `article.body[position]`. The article comes without its captions."""
        raise NotImplementedError


@Window.register("lead")
class LeadWindow(Window):
    """The start of the article, wherever the photo stands.

    Args:
        max_words: How much is read.
        form: `nytimes` keeps whole paragraphs until it is past `max_words`. `goodnews` cuts at exactly that
            many fields between single spaces.
    """

    needs_pixels = False

    def __init__(
        self, max_words: PositiveInt = 500, form: Literal["nytimes", "goodnews"] = "nytimes"
    ) -> None:
        self.max_words, self.form = max_words, form

    def select(self, article: Article, position: int) -> Passage:
        positions = [TITLE, *_paragraph_positions(article)]
        if self.form == "goodnews":
            whole = Passage.join(article, positions, after_title="\n\n")
            text = " ".join(whole.text.split(" ")[: self.max_words])
            return Passage(text, tuple(each for each in whole.excerpts if each.start < len(text)))
        kept, words = [], 0
        for candidate in positions:
            kept.append(candidate)
            words += len(text_at(article, candidate).split())
            if words > self.max_words:
                break
        return Passage.join(article, kept)


@Window.register("location")
class LocationWindow(Window):
    """The title, the first paragraph, and the paragraphs around the photo, outwards until `max_tokens`.

    As in the original, the first paragraph is not counted and the last round is kept whole, so the
    passage overshoots. The encoder then cuts its end.

    Args:
        tokenizer: Measures the text.
        max_tokens: No further paragraphs are taken once there are this many.
    """

    needs_pixels = False

    def __init__(self, tokenizer: Tokenizer, max_tokens: PositiveInt = 510) -> None:
        self.tokenizer, self.max_tokens = tokenizer, max_tokens

    def select(self, article: Article, position: int) -> Passage:
        paragraphs = _paragraph_positions(article)
        if not paragraphs:
            return Passage.join(article, [TITLE])
        first, others = paragraphs[0], set(paragraphs[1:])
        taken, tokens = [], self._count(text_at(article, TITLE).strip())
        for distance in count(1):
            for neighbour in (position - distance, position + distance):
                if neighbour in others:
                    taken.append(neighbour)
                    tokens += self._count(text_at(article, neighbour))
            if tokens >= self.max_tokens or len(taken) == len(others):
                break
        return Passage.join(article, [TITLE, first, *sorted(taken)], strip_each=False)

    def _count(self, text: str) -> int:
        return len(first_tokens(self.tokenizer, text, self.max_tokens).ids)


@Window.register("nearby")
class NearbyWindow(Window):
    """The whole article if it fits. Otherwise its title, its first paragraph and those nearest the photo.

    Args:
        max_bytes: The most in all, in UTF-8. A token is about four bytes of English, and three of Chinese.
    """

    needs_pixels = False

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


@dataclass
class Example:
    """One photo in its article, with the window that picks its text.

    The article's captions are removed on the way in, so no window, encoder or plugin can leak them.
    """

    article: Article
    position: int
    """Of the photo in `article.body`."""
    image: ImageFile
    window: Window
    hints: Hints = field(default_factory=Hints)
    """The names, place and date that an editor gave. A dataset's examples have none."""
    style: str | None = None
    """For a model with a prompt, in place of the prompt's own."""
    alt_text: bool = False
    """For such a model too: it is asked what is visible, and not for a caption."""
    avoid: frozenset[str] = frozenset()
    """For a captioner that quotes: the other photos' captions, if its first try gave only those."""

    def __post_init__(self) -> None:
        self.article = self.article.without_captions()

    @property
    def photo(self) -> Photo:
        return cast(Photo, self.article.body[self.position])

    @cached_property
    def passage(self) -> Passage:
        return self.window.select(self.article, self.position)

    def strangers(self) -> list[str]:
        """The hinted people whom the article does not mention."""
        return [name for name in self.hints.names if not Grounds(self.article).find(name)]

    def without_story(self) -> "Example":
        """For a caption from the pixels and the hints alone."""
        article = replace(self.article, body=[self.photo], title=None, date=None)
        return replace(self, article=article, position=0)


class Labelled(NamedTuple):
    """An example with its published caption."""

    example: Example
    reference: str


def with_hints_in_text(example: Example) -> Example:
    """For a model with no prompt: the hints begin its passage, and become the paragraph before the photo.

    There they also support a caption's names. The passage's excerpts still point into the given article.
    """
    if not example.hints:
        return example
    body = list(example.article.body)
    body.insert(example.position, Paragraph(example.hints.line))
    window = _HintsFirst(example.window, example.hints.line)
    return replace(
        example, article=replace(example.article, body=body), position=example.position + 1, window=window
    )


class _HintsFirst(Window):
    """A window may not reach the photo, and an encoder cuts a passage's end. The start is always read."""

    def __init__(self, window: Window, line: str) -> None:
        self.window, self.line = window, line

    def select(self, article: Article, position: int) -> Passage:
        passage, added = self.window.select(article, position), position - 1
        lead = "" if passage.text.startswith(self.line) else f"{self.line} "
        excerpts = [
            Excerpt(start + len(lead), HINTS if place == added else place - (place > added), offset)
            for start, place, offset in passage.excerpts
        ]
        return Passage(lead + passage.text, (Excerpt(0, HINTS, 0), *excerpts))
