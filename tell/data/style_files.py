"""Reads what `--style` names."""

import os
from pathlib import Path

from tell.common.errors import TellError
from tell.common.files import read_text
from tell.common.limits import ARTICLE_BYTES, FIELD_CHARACTERS
from tell.data.prompt import STYLES
from tell.text.plain import one_paragraph


def read_style(given: str | os.PathLike[str]) -> str:
    """A built-in style's name, or the words of a file."""
    if isinstance(given, str) and given.lower() in STYLES:
        return given.lower()
    path = Path(os.path.expanduser(given))  # noqa: PTH111 (never raises)
    if not os.path.exists(path):  # noqa: PTH110 (the same)
        raise TellError(
            f"There is no style or file '{os.fspath(given):.200}'. Give {', '.join(STYLES)}, or a text file "
            "of the desk's own words."
        )
    text = read_text(path, ARTICLE_BYTES)
    if text.startswith(("%PDF", "{\\rtf")) or "\0" in text:
        raise TellError(f"{path} is not plain text. Save the style as a .txt file.")
    style = "\n".join(filter(None, map(one_paragraph, text.splitlines())))
    if not style:
        raise TellError(f"{path} is empty. Write in it how captions should read.")
    FIELD_CHARACTERS.check(len(style), path)
    return style
