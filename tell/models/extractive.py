"""The captioner that needs no training, and that every model is shown beside."""

import re
from collections.abc import Sequence
from functools import partial
from itertools import islice

from tell.data import Example, Passage
from tell.data.article import TITLE
from tell.data.retrieval import FOR_A_CAPTION, PhotoMatch, rank_sentences
from tell.models.captioner import Caption, Captioner
from tell.text.names import Place
from tell.text.words import MONTHS, NAME_WORD, WEEKDAYS

NO_STORY = (
    "there is no story to quote, and this model cannot see the photo. Give the story, or use a model that "
    "sees, such as `default`"
)

_ALTERNATIVES = 2
_ROLES = "writer|reporter|correspondent|editor|columnist|contributor|photographer|staff"
_OPENS_A_BYLINE = re.compile(
    r"\W*(?:additional )?(?:(?:reporting|writing|written|words|story|photo\w*|pictures?|posted) )?by\b"
    r"|\W*(?:author|byline|credit|photos?|source):",
    re.IGNORECASE,
)
_ENDS_A_BYLINE = re.compile(rf"[,|/–—-] ?(?:\w+ ){{0,3}}(?:{_ROLES})s?$", re.IGNORECASE)
_IN_A_BYLINE = re.compile(
    rf"(?:{_ROLES})s?|by|and|for|in|of|on|at|to|the|with|de|da|la|van|von|der|bin|al|reporting|writing|editing"
    r"|senior|chief|special|news|sports?|political|business|words|story|photo\w*"
)
_DAYS = "|".join(f"{name}|{name[:3]}" for name in (*MONTHS, *WEEKDAYS))
_IN_A_TIMESTAMP = re.compile(
    rf"[\d-]+(?:st|nd|rd|th|am|pm)?|{_DAYS}|sept|first|last|published|updated|posted|on|at|[ap]\.?m\.?|[apm]"
    r"|gmt|utc|bst|[cemp][ds]?t",
    re.IGNORECASE,
)


@Captioner.register("extractive")
class ExtractiveCaptioner(Captioner):
    """Quotes the sentence, or the title, that is likeliest to say what the photo's caption would.

    Args:
        match: Compares sentences with the photo. Without it, nothing is downloaded and no pixel is read.
    """

    def __init__(self, match: PhotoMatch | None = None) -> None:
        self.match, self.needs_pixels = match, match is not None

    def caption(self, examples: Sequence[Example]) -> list[Caption]:
        return [self._quote(example) for example in examples]

    def _quote(self, example: Example) -> Caption:
        article = example.article
        ranked = [each for _, each in rank_sentences(article, example.position, FOR_A_CAPTION, self.match)]
        if hints := example.hints:
            ranked.sort(key=lambda each: (not hints.are_subject_of(each.text), hints.shortfall(each.text)))
        usable = (each for each in ranked if each.text not in example.avoid and not _is_byline(each.text))
        if not (best := next(usable, None)):
            return Caption("", error=NO_STORY)
        return Caption(
            best.text,
            tuple(each.text for each in islice(usable, _ALTERNATIVES)),
            quote=Place(best.position, best.offset, best.offset + len(best.text)),
            read=partial(Passage.join, article, range(TITLE, len(article.body))),
        )


def _is_byline(text: str) -> bool:
    """Whether it says only who wrote the story, or when. "By Monday it had sunk" has other words too."""
    if all(map(_IN_A_TIMESTAMP.fullmatch, NAME_WORD.findall(text))):
        return True
    opening = _OPENS_A_BYLINE.match(text)
    rest = text[opening.end() :] if opening else text
    small = (word for word in NAME_WORD.findall(re.sub(r"\S*@\S+", "", rest)) if word.islower())
    return bool(opening or _ENDS_A_BYLINE.search(text)) and all(map(_IN_A_BYLINE.fullmatch, small))
