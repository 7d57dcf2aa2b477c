"""What a photo's metadata says, wherever it is kept, and whether a person wrote its caption.

`MetadataReader.read` decides that for all of tell: `ingest` takes `Metadata.caption` as the reference, and
nothing is written where `Metadata.is_protected`.
"""

import contextlib
import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from tell.common.errors import DataError, summary_of
from tell.common.files import caseless, letters
from tell.common.limits import IMAGE_BYTES, METADATA_BYTES, LimitError, read_bytes
from tell.data.hints import Hints, date_in_words
from tell.data.images import HEIC_SUFFIXES, PHOTO_SUFFIXES, RAW_SUFFIXES
from tell.ingest.captions import clean_caption, is_placeholder, repaired
from tell.ingest.dates import parse_date
from tell.ingest.photos.standards import Field, FileMetadata, read_any_format, read_file, read_xmp
from tell.text.words import one_paragraph

SIDECAR_SUFFIX = ".xmp"
UNREAD_SUFFIXES = (".psd", ".jxl")
ORIGINAL_SUFFIXES = (*HEIC_SUFFIXES, *RAW_SUFFIXES, *UNREAD_SUFFIXES)
"""Of files that a camera or a program keeps beside a JPEG of the same photo, under the same name."""

_PLACE: tuple[Field, ...] = ("location", "city", "state", "country")
_UNKNOWN_DAY = re.compile(r"^(\d{4})(?:0000|(\d\d)00)$")
_LONGEST_PLACEHOLDER = 6  # in words. A longer one, as with TKTK for a name, is a person's unfinished caption
_MARK = re.compile(r"\btell ([0-9a-f]{10})(?:-([0-9a-f]{10}))?\b")
# Release 0.1 did not mark its captions, but it wrote exactly this, which any photo program lays out anew.
_OF_RELEASE_0_1 = re.compile(
    rb'<rdf:Description xmlns:dc="http://purl.org/dc/elements/1.1/" rdf:about="[^"]*"><dc:description>'
    rb'<rdf:Alt><rdf:li xml:lang="x-default">[^<]*</rdf:li></rdf:Alt></dc:description></rdf:Description>'
    rb"</rdf:RDF>(?=[^\0]*>\n\Z)"
)

# What cameras and programs write: markup or JSON, or the name of a library with its version.
_SIGNATURE = re.compile(
    r"<[^>]*>|\{.*\}|.{0,40}\b(?:jpeg|inc\.) (?:library|encoder|v\d).*|file written by .*", re.I
)
_MADE_WITH = re.compile(
    r"(?:(?:photo|picture|image) )?(?:(?:taken|shot|processed|saved|edited) (?:with|using)|scanned by)"
    r"(?: \S+){1,3}",
    re.IGNORECASE,
)
_WITHOUT_SPACES = re.compile("[\u0e00-\u0eff\u3040-\u9fff]{4}")  # Thai, Lao, Japanese and Chinese
_LONGEST_LABEL = 4  # in words
_SETTING = re.compile(r"(?<!\w)[a-z]\w* ?(?:=\S*|: ?[-+(]?\d[^\s;,]*)", re.IGNORECASE)
_CODE = re.compile(r"[_\\=]|[a-z]{2}\d|\d\.\d", re.IGNORECASE)
_FEWEST_WORDS: dict[Field, int] = {"camera_caption": 2, "comment": 3}


class SidecarError(DataError):
    pass


@dataclass(frozen=True)
class Metadata:
    """Each field is from the best standard that has it."""

    caption: str | None
    """A person's, cleaned. What a camera wrote is none, and neither is ours until a person edits it."""
    credit: str | None
    headlines: tuple[str, ...]
    """The headline, and then the title."""
    people: tuple[str, ...]
    """In the photographer's order."""
    place: tuple[str, ...]
    date: str | None
    """In ISO 8601."""
    all_captions: tuple[str, ...]
    """Every one that a person wrote, cleaned and not."""
    problems: tuple[str, ...]
    """What is there, and could not be read."""
    is_protected: bool
    """Whether a new caption would replace or hide a person's, or what may be one."""
    has_our_caption: bool
    alt_text: str | None
    """A person's."""
    note: str | None
    """A credit or a note to editors that stands alone in the caption's field. A new caption must keep it."""

    @property
    def hints(self) -> Hints:
        """A whole team's names would be over the limit, and a part of them would say wrongly who is who."""
        for names in (self.people, ()):
            with contextlib.suppress(LimitError):
                return Hints(names, ", ".join(self.place[:2]), date_in_words(self.date))
        return Hints(date=date_in_words(self.date))


class Neighbours:
    """One folder's files, by the photo that they belong to. Names match in any letter case."""

    def __init__(self, folder: Path) -> None:
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for path in sorted(folder / entry.name for entry in entries if entry.is_file()):
                self._by_stem[caseless(path.stem)].append(path)

    def twins(self, photo: Path) -> list[Path]:
        """The same photo in other formats, as a.nef is of a.jpg. An a.png is taken for another photo."""
        others = [each for each in self._namesakes(photo) if each.name != photo.name]
        return others if is_original(photo) else list(filter(is_original, others))

    def sidecars(self, photo: Path) -> list[Path]:
        """The best first: a.jpg.xmp, as darktable names it, then Adobe's a.xmp, then those of its twins."""
        stems = (photo.name, photo.stem, *(each.name for each in self.twins(photo)))
        files = (file for stem in stems for file in self._by_stem.get(caseless(stem), ()))
        return list(dict.fromkeys(file for file in files if file.suffix.lower() == SIDECAR_SUFFIX))

    def sidecars_to_write(self, photo: Path) -> list[Path]:
        """Those that are this photo's alone, or else the name for a new one."""
        is_shared = sum(not is_original(each) for each in self._namesakes(photo)) > 1
        stem = photo.name if is_shared else photo.stem
        own = [
            each for each in self.sidecars(photo) if not is_shared or caseless(each.stem) == caseless(stem)
        ]
        return own or [photo.with_name(stem + SIDECAR_SUFFIX)]

    def _namesakes(self, photo: Path) -> list[Path]:
        files = self._by_stem.get(caseless(photo.stem), ())
        return [each for each in files if each.suffix.lower() in (*PHOTO_SUFFIXES, *UNREAD_SUFFIXES)]


def is_original(path: Path) -> bool:
    return path.suffix.lower() in ORIGINAL_SUFFIXES


class MetadataReader:
    """Lists each folder once, so keep one for many photos. `date_order` is that of --date-order."""

    def __init__(self, date_order: str | None = None) -> None:
        self._date_order = date_order
        self._folders: dict[Path, Neighbours] = {}

    def neighbours(self, photo: Path) -> Neighbours:
        if photo.parent not in self._folders:
            self._folders[photo.parent] = Neighbours(photo.parent)
        return self._folders[photo.parent]

    def read(self, path: Path, content: bytes | None = None) -> Metadata:
        """With `content`, `path` is only a name. Raises DataError if the photo or a sidecar is unreadable."""
        files = [read_file(path, content)]
        if content is None:
            beside = self.neighbours(path)
            files = [*map(read_sidecar, beside.sidecars(path)), *files, *map(_read_twin, beside.twins(path))]
        return combine(files, path, self._date_order)


def read_metadata(path: Path, content: bytes | None = None) -> Metadata:
    """For one photo. See `MetadataReader.read`."""
    return MetadataReader().read(path, content)


def read_sidecar(path: Path) -> FileMetadata:
    found = FileMetadata()
    try:
        content, is_unmarked = _OF_RELEASE_0_1.subn(b"</rdf:RDF>", read_bytes(path, METADATA_BYTES), count=1)
        found.add("sidecar", dict, read_xmp(content, path) if content.strip() else {})
    except (OSError, ValueError, SyntaxError) as error:
        raise SidecarError(
            f"{path} cannot be read as XMP ({summary_of(error)}). Export it again, or remove it"
        ) from error
    if is_unmarked:
        found.may_hide_caption = True
        found.problems.append(
            f"{path.name} has a caption by tell 0.1, which kept no record of edits, so it is neither used "
            "nor replaced. Save it in a photo program to make it yours, or delete it to have a new one"
        )
    return found


def _read_twin(path: Path) -> FileMetadata:
    """Its caption counts even where its pixels cannot be read."""
    if path.suffix.lower() not in RAW_SUFFIXES:
        with contextlib.suppress(DataError):
            return read_file(path)
    try:
        return read_any_format(read_bytes(path, IMAGE_BYTES))
    except (OSError, LimitError) as error:
        return FileMetadata(problems=[f"{path} cannot be read ({summary_of(error)})"], may_hide_caption=True)


def combine(files: Sequence[FileMetadata], photo: Path, date_order: str | None = None) -> Metadata:
    """The metadata of a photo's files, of which the best comes first."""
    whole = FileMetadata(standards=[each for file in files for each in file.standards])
    problems = [each for file in files for each in file.problems]
    camera, makers = _tidy(whole.values("camera")), _tidy(whole.values("creator", "credit"))

    def best(name: Field) -> list[str]:
        return _tidy(next(filter(None, (each.get(name) for each in whole.standards)), []))

    # A text is ours while a mark has its digest. Any other that no machine wrote is a person's.
    marks = [mark for each in whole.values("caption_writer") for mark in _MARK.findall(each)]
    digests = {digest for mark in marks for digest in mark}
    ours = [each for each in whole.values("caption") if _digest(each) in digests]
    theirs = _tidy(each for each in _not_by_machines(whole, photo, camera) if _digest(each) not in digests)
    cleaned = {text: clean_caption(text, makers) for text in theirs}
    captions = {text: each for text, each in cleaned.items() if each.caption}
    caption, credit = next(iter(captions.values()), (None, None))
    is_unfinished = any(is_placeholder(each) and len(each.split()) > _LONGEST_PLACEHOLDER for each in theirs)

    # A note stands alone in the caption's field, or is the last line that an earlier run of ours kept.
    notes = [each for each in _tidy(whole.values("caption")) if each in theirs]
    notes += _tidy(each.rpartition("\n")[2] for each in ours if "\n" in each)
    headlines = (
        next((each for each in _tidy(whole.values(name)) if _is_headline(each, photo, camera)), None)
        for name in ("headline", "title")
    )
    dates = (_date(each, date_order, problems) for each in whole.values("date") + whole.values("camera_date"))
    return Metadata(
        caption=caption,
        credit=credit or _credit(best("creator"), best("credit")),
        headlines=tuple(filter(None, headlines)),
        people=tuple(best("people")),
        place=tuple(dict.fromkeys(value for name in _PLACE for value in best(name)[:1])),
        date=next(filter(None, dates), None),
        all_captions=tuple(text for raw, each in captions.items() for text in (raw, each.caption or "")),
        problems=tuple(problems),
        is_protected=bool(caption) or is_unfinished or any(file.may_hide_caption for file in files),
        has_our_caption=bool(ours),
        alt_text=next((each for each in whole.values("alt_text") if _digest(each) not in digests), None),
        note=next((each for each in notes if _is_note(each, makers)), None),
    )


def _tidy(values: Iterable[str]) -> list[str]:
    """Each once, on one line."""
    return list(dict.fromkeys(filter(None, (one_paragraph(repaired(each)) for each in values))))


def _date(text: str, order: str | None, problems: list[str]) -> str | None:
    if not re.search("[1-9]", text):  # a camera whose clock was never set
        return None
    try:
        return parse_date(_UNKNOWN_DAY.sub(r"\1 \2", text), order)
    except DataError as error:
        problems.append(str(error))
        return None


def _credit(creators: list[str], agencies: list[str]) -> str | None:
    agency = "".join(agencies[:1])
    names = ", ".join(name for name in creators if name.casefold() not in agency.casefold())
    return "/".join(filter(None, [names, agency])) or None


def _is_note(text: str, makers: Sequence[str]) -> bool:
    return not is_placeholder(text) and clean_caption(text, makers).caption is None


def _is_headline(text: str, photo: Path, camera: Sequence[str]) -> bool:
    return not is_placeholder(text) and not _is_automatic(text, photo, camera)


def our_mark(caption: str, alt_text: str | None = None) -> str:
    """For CaptionWriter, whose 32 bytes it fits. Any edit to a text makes its digest wrong."""
    return f"tell {'-'.join(map(_digest, filter(None, (caption, alt_text))))}"


def without_mark(caption_writer: str) -> str:
    return _MARK.sub("", caption_writer).strip("; ")


def _digest(text: str) -> str:
    return hashlib.sha256(one_paragraph(text).encode()).hexdigest()[:10]


def _not_by_machines(metadata: FileMetadata, photo: Path, camera: Sequence[str]) -> list[str]:
    """The texts of every field that can hold a caption, the best first, less cameras' and programs'."""
    by_camera = {
        text
        for name, fewest in _FEWEST_WORDS.items()
        for text in metadata.values(name)
        if not _is_phrase(text, fewest, camera)
    }
    # Programs copy a camera's text into the other standards. But they also copy a person's "David" into EXIF.
    in_words = (each for each in metadata.values("caption") if each.replace(" ", "").isalpha())
    typed = {each for each in in_words if each.istitle() or " " in each}
    return [
        text
        for text in metadata.values("caption", "camera_caption", "comment")
        if text not in by_camera - typed and not _is_automatic(one_paragraph(text), photo, camera)
    ]


def _is_phrase(text: str, fewest_words: int, camera: Sequence[str]) -> bool:
    """Whether text in a field that cameras fill is a person's.

    Firmware leaves a few words: a mode ("hdrpl", "AUTO HDR"), or its maker's name. An app names itself.
    """
    words = text.split()
    if _MADE_WITH.fullmatch(text):
        return False
    if len(words) > _LONGEST_LABEL or _WITHOUT_SPACES.search(text):
        return True
    makes = {letters(name.split()[0]) for name in camera}
    is_label = (text.isupper() and len(words) <= 2) or (
        letters(words[0]) in makes and not words[-1].islower()
    )
    return len(words) >= fewest_words and not is_label


def _is_automatic(text: str, photo: Path, camera: Sequence[str]) -> bool:
    """Whether a machine wrote it, in whichever field: it has more codes and settings than words."""
    if _SIGNATURE.fullmatch(text):
        return True
    rest = letters(text)
    for name in sorted(map(letters, camera), key=len, reverse=True):
        rest = rest.replace(name, "")
    if not any(map(str.isalpha, rest)) or (text == photo.stem and " " not in text and not text.isalpha()):
        return True
    remainder, settings = _SETTING.subn(" ", text)
    tokens = remainder.split()
    is_code = [token.isascii() and bool(_CODE.search(token)) for token in tokens]
    words = [
        each for each, code in zip(tokens, is_code, strict=True) if not code and any(map(str.isalpha, each))
    ]
    codes = settings + sum(is_code)
    # A person's few words about a code, as in "Covid19 ward", are in sentence case.
    is_sentence = text[0].isupper() and settings < 2 and any(each.islower() for each in words)
    return codes > 0 and codes >= len(words) and not is_sentence
