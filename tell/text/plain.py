"""Plain text, as people save it, to paragraphs."""

import re
from itertools import pairwise

from tell.common.files import composed

PHOTO_MARK = "[photo]"
"""A line that says where the photo stands."""

_ENDS = re.compile(r"""[.!?:…。！？]["”’')]*$""")
_MARKED_TITLE = re.compile(r"\A\s*(?:#+ |(?:title|headline):)(.*)", re.IGNORECASE)
_NO_TITLE_ENDS = re.compile(r"""[.,:;…。]["”’')]*$""")
_LONGEST_TITLE = 150
_LINES_PER_WRAP = 4  # in wrapped text, at least one line in so many breaks before a small letter
_FULL_LINE = 0.9  # of the longest
_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1b\x7f\ufeff]")  # with a terminal's colour codes


def one_paragraph(text: str) -> str:
    return " ".join(_INVISIBLE.sub("", composed(text)).split())


def paragraphs(text: str) -> list[str]:
    """A line ends one, unless the next goes on with its sentence, as where text was wrapped at a width."""
    lines = list(map(one_paragraph, text.splitlines()))
    pairs = [(line, following) for line, following in pairwise(lines) if line and following]
    wraps = sum(not _ENDS.search(line) and following[0].islower() for line, following in pairs)
    is_wrapped = wraps * _LINES_PER_WRAP >= max(1, len(pairs))
    width = max(map(len, lines), default=0)
    blocks: list[list[str]] = []
    for before, line in pairwise(["", *lines]):
        if not line:
            continue
        goes_on = line[0].islower() or len(before) + len(line.split()[0]) >= width * _FULL_LINE
        if is_wrapped and before and goes_on and not is_photo_mark(line):
            blocks[-1].append(line)
        else:
            blocks.append([line])
    return [" ".join(each) for each in blocks]


def marked_title(text: str) -> tuple[str | None, str]:
    """The title on a first line that starts with `#`, `Title:` or `Headline:`, and the rest of the text."""
    marked = _MARKED_TITLE.match(text)
    return (one_paragraph(marked[1]), text[marked.end() :]) if marked else (None, text)


def is_like_a_title(block: str) -> bool:
    return len(block) <= _LONGEST_TITLE and not is_photo_mark(block) and not _NO_TITLE_ENDS.search(block)


def is_photo_mark(block: str) -> bool:
    return block.lower() == PHOTO_MARK
