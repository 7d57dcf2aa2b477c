"""Forms of a text that several kinds of source need."""

import html
import re

from tell.common.files import composed
from tell.common.limits import ARTICLE_CHARACTERS, ARTICLE_PARAGRAPHS
from tell.text.plain import paragraphs

_NO_LETTERS = re.compile(r"[\W_]+")
_NO_CHARACTER = re.compile(r"&#\d{20,};?")  # html.unescape raises for a very long number


def caseless(name: str) -> str:
    """For comparing names as the file systems of Windows and macOS do."""
    return composed(name).casefold()


def letters(text: str) -> str:
    """For comparing texts whatever their case, spacing and punctuation."""
    return _NO_LETTERS.sub("", caseless(text))


def article_paragraphs(text: str) -> list[str]:
    """Raises LimitError, before anything is built from a text that is too long."""
    ARTICLE_CHARACTERS.check(len(text), "the article")
    found = paragraphs(text)
    ARTICLE_PARAGRAPHS.check(len(found), "the article")
    return found


def unescaped(markup: str) -> str:
    """With characters in place of HTML's references to them."""
    return html.unescape(_NO_CHARACTER.sub("\ufffd", markup))
