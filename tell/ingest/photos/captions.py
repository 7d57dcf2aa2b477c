"""Tells a caption from what cameras write, from its credit, and from copies of it in other fields."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

from tell.ingest.pages.credits import bare_credit, split_credit
from tell.ingest.texts import letters

_BOILERPLATE_FORMS = (
    # Cameras and phones
    r"(?:[\w&.-]+ ){0,2}digital (?:still )?(?:camera|image|photo)(?: \w*\d\w*)?",
    r"(?:sony )?dsc|samsung(?: csc| camera pictures)?|exif_jpeg_\w+|hisilicon balong|oplus_\d+|<[^>]*>",
    r"(?-i:(?:cof|dav|mde|edf|[rs]?h?dr|r[bp]t|bt[ry]|fbt|ptr|oz\w{3}|nor|smart)(?:[_,][\w,]*)?)",
    # Their settings
    r"\w+=\S*(?: \w+=\S*)*|(?:\w+ ?[=:] ?-?[\d.]+[;,] ?){2}.*|\{.*\}",
    # Programs
    r"(?:created|made|processed|edited|optimi[sz]ed|scanned|converted) (?:with|by|using) (?:the |adobe )?"
    r"(?:gimp|vsco|snapseed|acdsee|picasa|photoshop|jpegmini|camscanner|imagemagick|lightroom).*",
    r"(?:lead technologies inc\. v|acd systems digital|creator: gd-jpeg|file written by adobe).*",
    # File names
    r"dcim[\\/].*|(?:img|imgp|dsc[fn]?|gopr|dji|pxl)[ _-]?\d{3}[\w.-]*",
    r"\S+\.(?:jpe?g|png|tiff?|webp|cr[23]|nef|arw|dng)",
    # Fields that nobody filled in
    r"(?:my beautiful )?(?:picture|image|photo|camera)(?: ?\d+)?|default|untitled(?:[- ]\d+)?|screenshot",
    r"(?:no |user |(?:enter|add|insert) (?:a |your )?)?(?:caption|description|title|comments?)(?: here)?",
    r"unknown|none|null|n/a",
)
_BOILERPLATE = re.compile("|".join(_BOILERPLATE_FORMS), re.IGNORECASE)
_LONGEST_BOILERPLATE = 2000

# What agencies add for picture editors, and no page shows.
_INSTRUCTION = re.compile(r"(?:photo )?credit should read|mandatory credit:", re.IGNORECASE)
_SECOND_CREDIT = re.compile(r" \((?:Photo by|Credit:).*")
_NOTES = re.compile(r"(\bREUTERS/[^()]{1,200}?) (?:\([A-Z]{2}|- R[A-Z\d]{7}).*| \*{3}.*")
_LAST_PART = re.compile(r"(?<=\S) (?:\(([^()]+)\)|(?<=\. )([^.][^./]*/[^.]+))$")

_COPIED_RUN, _COPIED_START, _COPIED_WHOLE = 40, 25, 20  # in letters
_ECHOED_SHARE, _COPIED_SHARE = 0.7, 0.8


def is_boilerplate(text: str, photo: Path, camera: Sequence[str]) -> bool:
    """Whether a camera or a program wrote it. `camera` is the make, the model and the like."""
    rest = letters(text)
    for name in map(letters, camera):
        rest = rest.replace(name, "")
    is_file_name = text == photo.stem and " " not in text and not text.isalpha()
    return (
        not any(map(str.isalpha, rest))
        or is_file_name
        or bool(_BOILERPLATE.fullmatch(text[:_LONGEST_BOILERPLATE]))
    )


def split_caption(text: str, makers: Sequence[str] = ()) -> tuple[str, str | None]:
    """The caption, and the credit at its end. `makers` are the photo's creator and agency, if known."""
    caption, credit = split_credit(_NOTES.sub(r"\1", _INSTRUCTION.sub("Credit:", text)))
    if credit is None and (last := _LAST_PART.search(caption)) and _names_a_maker(last[1] or last[2], makers):
        return caption[: last.start()], last[1] or last[2]
    return caption, credit and bare_credit(_SECOND_CREDIT.sub("", credit))


class Captions:
    """Finds copies of them in other texts."""

    def __init__(self, captions: Iterable[str]) -> None:
        self._captions = [_Letters(each) for each in set(map(letters, captions))]

    def are_echoed_in(self, field: str) -> bool:
        """Whether it has one in it: whole, cut short to fit, or lightly edited."""
        text = _Letters(letters(field))
        runs = _runs(text, _COPIED_RUN) if len(text) >= _COPIED_RUN else set()
        return any(
            (runs and not runs.isdisjoint(_runs(caption, _COPIED_RUN)))
            or (len(text) >= _COPIED_START and caption.startswith(text))
            or (len(caption) >= _COPIED_WHOLE and caption in text)
            or text.is_like(caption, _ECHOED_SHARE)
            for caption in self._captions
        )

    def are_copied_by(self, paragraph: str) -> bool:
        """Whether it is one and little else. A story may well share a sentence with a caption."""
        text = _Letters(letters(paragraph).removeprefix("caption"))
        return any(text.is_like(caption, _COPIED_SHARE) for caption in self._captions)


class _Letters(str):
    @cached_property
    def triples(self) -> set[str]:
        return _runs(self, 3)

    def is_like(self, other: "_Letters", share: float) -> bool:
        """By the share of their runs of three letters that both have."""
        if 2 * min(len(self), len(other)) < share * (len(self) + len(other)):
            return False
        return 2 * len(self.triples & other.triples) >= share * (len(self.triples) + len(other.triples))


def _runs(text: str, length: int) -> set[str]:
    return {text[start : start + length] for start in range(max(1, len(text) - length + 1))}


def _names_a_maker(text: str, makers: Sequence[str]) -> bool:
    """Whether it is a maker's name, alone or in a row such as `Ann Lee/The Post`."""
    return not set(map(letters, makers)).isdisjoint(filter(None, map(letters, text.split("/"))))
