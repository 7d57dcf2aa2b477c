"""Tells a caption from what cameras write, from its credit, and from copies of it in other fields."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path

from tell.ingest.pages.credits import bare_credit, split_credit
from tell.text.words import fold

_BOILERPLATE_FORMS = (
    # Cameras and phones
    r"(?:[\w&.-]+ ){0,2}digital (?:still )?(?:camera|image|photo)(?: \w*\d\w*)?",
    r"(?:sony )?dsc|samsung(?: csc| camera pictures)?|exif_jpeg_\w+|hisilicon balong|oplus_\d+|<[^>]*>",
    r"(?-i:(?:cof|dav|mde|edf|[rs]?h?dr|r[bp]t|bt[ry]|fbt|ptr|oz\w{3}|nor|smart)(?:[_,]\w+)*)",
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
_NOTES = re.compile(r"(\bREUTERS/[^()]+?) (?:\([A-Z]{2}|- R[A-Z\d]{7}).*| \*{3}.*")
_LAST_PART = re.compile(r"(?<=\S) (?:\(([^()]+)\)|(?<=\. )([^.]+/[^.]+))$")

_COPIED_RUN, _COPIED_START, _COPIED_WHOLE = 40, 25, 20  # in letters
_ECHOED_SHARE, _COPIED_SHARE = 0.7, 0.8
_REMEMBERED = 4096  # each line of a story is compared with each caption of its photos


def is_boilerplate(text: str, photo: Path, camera: Sequence[str]) -> bool:
    """Whether a camera or a program wrote it. `camera` is the make, the model and the like."""
    rest = _letters(text)
    for name in map(_letters, camera):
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


def echoes(text: str, captions: Iterable[str]) -> bool:
    """Whether a field has a caption in it: whole, cut short to fit, or lightly edited."""
    letters = _letters(text)
    for caption in map(_letters, captions):
        runs = (caption[start : start + _COPIED_RUN] for start in range(len(caption) - _COPIED_RUN + 1))
        if (
            any(run in letters for run in runs)
            or (len(letters) >= _COPIED_START and caption.startswith(letters))
            or (len(caption) >= _COPIED_WHOLE and caption in letters)
            or _are_alike(letters, caption, _ECHOED_SHARE)
        ):
            return True
    return False


def is_copy(text: str, captions: Iterable[str]) -> bool:
    """Whether it is a caption and little else. A story may well share a sentence with one."""
    letters = _letters(text).removeprefix("caption")
    return any(_are_alike(letters, caption, _COPIED_SHARE) for caption in map(_letters, captions))


def _are_alike(one: str, other: str, share: float) -> bool:
    """By the share of their runs of three letters that both have."""
    if 2 * min(len(one), len(other)) < share * (len(one) + len(other)):
        return False
    ours, theirs = _triples(one), _triples(other)
    return 2 * len(ours & theirs) >= share * (len(ours) + len(theirs))


@lru_cache(maxsize=_REMEMBERED)
def _triples(letters: str) -> frozenset[str]:
    return frozenset(letters[start : start + 3] for start in range(max(1, len(letters) - 2)))


def _names_a_maker(text: str, makers: Sequence[str]) -> bool:
    """Whether it is a maker's name, alone or in a row such as `Ann Lee/The Post`."""
    return any(_letters(part) in map(_letters, makers) for part in text.split("/") if _letters(part))


@lru_cache(maxsize=_REMEMBERED)
def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, fold(text)))
