"""Puts captions where picture desks' programs look for them: in XMP sidecars, or inside copies of the photos.

No photo is ever changed, and a person's caption is never replaced or hidden.
"""

import logging
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple, Self

from lxml import etree

from tell.common.errors import NO_ROOM, DataError
from tell.common.exiftool import ExifTool, TagValue
from tell.common.files import atomic, caseless, leftovers
from tell.common.limits import FIELD_CHARACTERS, METADATA_BYTES, read_bytes
from tell.common.output import Output
from tell.data.images import PHOTO_SUFFIXES, RAW_SUFFIXES
from tell.ingest.photos.metadata import (
    SIDECAR_SUFFIX,
    UNREAD_SUFFIXES,
    Metadata,
    MetadataReader,
    combine,
    our_mark,
    read_sidecar,
    without_mark,
)
from tell.ingest.photos.standards import (
    LANGUAGE,
    NAMESPACES,
    XMP_PROPERTIES,
    FileMetadata,
    iptc_charset,
    parse_xmp,
    qualified,
    read_file,
)

logger = logging.getLogger(__name__)

_HOLD_IPTC = ("JPEG", "MPO", "TIFF", "PNG")
_HOLD_XMP = (*_HOLD_IPTC, "WEBP", "AVIF", "HEIF", "GIF", "JPEG2000")
_IPTC_CAPTION_BYTES, _IPTC_WRITER_BYTES = 2000, 32
_OTHER_CAPTION_TAGS = (
    *("XMP-tiff:ImageDescription", "XMP-exif:UserComment", "PNG:Description"),
    *("EXIF:ImageDescription", "EXIF:UserComment", "EXIF:XPComment"),
)
_CONTENT_NAME = re.compile("[0-9a-f]{32}")
_EMPTY_XMP = b'<x:xmpmeta xmlns:x="adobe:ns:meta/"/>'
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class _Texts(NamedTuple):
    """What to write. None leaves a field as it is."""

    caption: str | None
    alt_text: str | None
    is_ours: bool
    replaces: bool
    """Whether a person's caption goes, from every field that holds one."""
    people: Sequence[str] | None

    @property
    def is_empty(self) -> bool:
        return not (self.caption or self.alt_text) and self.people is None

    def caption_writer(self, found: FileMetadata) -> str:
        """Our mark, and then whatever a person has put in that field of the file."""
        # Alt text from an earlier run stays ours, though this one writes none.
        has_ours = not combine([found], Path()).alt_text
        alt_text = self.alt_text or next(iter(found.values("alt_text") if has_ours else ()), None)
        mark = our_mark(self.caption or "", alt_text) if self.is_ours else ""
        return "; ".join(filter(None, [mark, *map(without_mark, found.values("caption_writer")[:1])]))


class PhotoWriter(ExitStack):
    """With a `folder`, files go there, laid out as the photos are under `root`. No input may be in it."""

    _WRITTEN = ""

    def __init__(self, root: Path, folder: Path | None, inputs: Iterable[Path | None] = ()) -> None:
        super().__init__()
        self._root, self._folder = _absolute(root), folder
        # Sidecars that go among the inputs need only the lock.
        self.locked_folder = folder or (root if root.is_dir() and os.access(root, os.W_OK) else None)
        self._output = Output(folder=self.locked_folder, inputs=inputs if folder else ())
        self._reader = MetadataReader()
        self._swept: set[Path] = set()
        self._owners: dict[tuple[Path, str], Path] = {}
        self._written = self._kept = 0

    def __enter__(self) -> Self:
        self.enter_context(self._output)
        self.callback(self._report)
        return self

    def has(self, photo: Path, name: str | None = None) -> bool:
        """Whether its place in the output has a caption already."""
        with suppress(DataError):  # `write` will say why
            earlier = self._earlier(_absolute(photo), self._place(photo, name))
            return earlier.has_our_caption or earlier.is_protected
        return False

    def write(
        self,
        photo: Path,
        caption: str | None,
        alt_text: str | None = None,
        ours: bool = True,
        replace: bool = False,
        replace_alt_text: bool = False,
        name: str | None = None,
        people: Sequence[str] | None = None,
    ) -> bool:
        """False if a person's caption was kept instead. Raises DataError if only this photo is at fault.

        Args:
            ours: False for a caption that a person has typed or edited, which gets no mark of ours.
            replace: True if a person has seen the photo's caption, and chose this one in its place.
            replace_alt_text: The same for its alt text.
            name: The desk's own name for a photo that a corpus has named by its content. A copy gets it back.
            people: Names that an editor has corrected, in place of the photo's PersonInImage.
        """
        photo, place = _absolute(photo), self._place(photo, name)
        metadata, earlier = self._reader.read(photo), self._earlier(photo, place)
        caption, alt_text = (_NOT_XML.sub(" ", each or "").strip() or None for each in (caption, alt_text))
        FIELD_CHARACTERS.check(len(caption or ""), "the caption")
        is_protected = metadata.is_protected or earlier.is_protected
        if is_kept := is_protected and not replace:
            caption = None
        if caption and (note := metadata.note or earlier.note) and note not in caption:
            caption = f"{caption}\n{note}"
        if (metadata.alt_text or earlier.alt_text) and not replace_alt_text:
            alt_text = None
        replaces = is_protected and bool(caption)
        try:
            self._sweep(place.parent)
            if replace or not earlier.is_protected:
                self._write(photo, place, _Texts(caption, alt_text, ours, replaces, people))
        except OSError as error:
            if error.errno in NO_ROOM:
                raise
            raise DataError(
                f"{error.filename or photo}: {error.strerror}. Give another folder with --output"
            ) from error
        self._written += bool(caption)
        self._kept += is_kept
        if is_kept and metadata.caption is None and metadata.problems:
            logger.warning("%s gets no caption: %s.", photo, ", and ".join(metadata.problems))
        elif is_kept and earlier.is_protected and earlier.caption != metadata.caption:
            logger.warning("%s is not written, since %s has a person's caption.", photo, place)
        return not is_kept

    def _earlier(self, photo: Path, place: Path) -> Metadata:
        """What is where this photo's caption will go. A person may have edited it since we wrote it."""
        raise NotImplementedError

    def _write(self, photo: Path, place: Path, texts: _Texts) -> None:
        raise NotImplementedError

    def _place(self, photo: Path, name: str | None) -> Path:
        """The photo's path in the output. A second photo of the same name goes into a subfolder, `2`."""
        if not os.path.isfile(photo):
            raise DataError("the photo has no file here to put a caption with. Use --format jsonl or csv")
        if photo.suffix.lower() == SIDECAR_SUFFIX:
            raise DataError(f"{photo} has the name that its sidecar would have. Rename it")
        if not self._folder:
            return _absolute(photo)
        if photo.resolve().is_relative_to(self._folder.resolve()):
            raise DataError(f"{photo} is in the output folder. Give --output a folder apart from the photos")
        photo = _absolute(photo)
        if own := self._own_name(photo, name):
            first, owner = self._folder / own, photo
        else:
            inner = photo.relative_to(self._root) if photo.is_relative_to(self._root) else photo.name
            first, owner = self._folder / inner, photo.parent
        folders = (first.parent / str(number) if number > 1 else first.parent for number in count(1))
        stem = caseless(first.stem)
        return (
            next(each for each in folders if self._owners.setdefault((each, stem), owner) == owner)
            / first.name
        )

    def _own_name(self, photo: Path, name: str | None) -> str | None:
        """None if the photo keeps the name that it has, as it must for a sidecar to be found."""
        return None

    def _sweep(self, folder: Path) -> None:
        """Deletes the half-written files of a run that was killed."""
        for leftover in () if folder in self._swept else leftovers(folder):
            name = leftover.name.rsplit(".", 2)[0].lower()  # of the file that it was to become
            if name.endswith((SIDECAR_SUFFIX, *PHOTO_SUFFIXES, *UNREAD_SUFFIXES)):
                leftover.unlink(missing_ok=True)
        self._swept.add(folder)

    def _report(self) -> None:
        logger.info("%s: %s.", self._WRITTEN, f"{self._written:,}")
        if self._kept:
            logger.warning("Left as they were, since they have a person's caption: %s.", f"{self._kept:,}")


class Sidecars(PhotoWriter):
    """Adds to a photo's sidecars, or makes one. In a `folder`, they begin as copies of the photo's own."""

    _WRITTEN = "Sidecars written"

    def _earlier(self, photo: Path, place: Path) -> Metadata:
        if not self._folder:
            return self._reader.read(photo)
        targets = (
            place.with_name(each.name) for each in self._reader.neighbours(photo).sidecars_to_write(photo)
        )
        return combine([read_sidecar(each) for each in targets if each.exists()], photo)

    def _write(self, photo: Path, place: Path, texts: _Texts) -> None:
        for sidecar in self._reader.neighbours(photo).sidecars_to_write(photo) if texts.caption else ():
            target = place.with_name(sidecar.name).resolve()
            mode = target.stat().st_mode if target.exists() else None
            if mode and not os.access(target, os.W_OK):
                raise DataError(f"{target} is read-only. Give a folder for new sidecars with --output")
            # The earlier file is not set aside, since the new one has all that it had.
            with atomic(target) as temporary:
                temporary.write_bytes(_captioned_sidecar(target if mode else sidecar, texts))
            if mode:
                target.chmod(mode)


class CaptionedCopies(PhotoWriter):
    """Copies each photo with its sidecars and twins. A raw file gets its caption in a sidecar.

    Twins are the same shot in other formats, such as the raw file beside a JPEG.
    A photo that has a person's caption is copied too, so that the folder is complete.
    """

    _WRITTEN = "Copies written with a new caption"

    def __init__(self, root: Path, folder: Path, inputs: Iterable[Path | None] = ()) -> None:
        super().__init__(root, folder, inputs)
        self._exiftool = ExifTool()

    def __enter__(self) -> Self:
        super().__enter__().enter_context(self._exiftool)
        return self

    def _own_name(self, photo: Path, name: str | None) -> str | None:
        own = PureWindowsPath(name or "").name.replace("\0", "").lstrip(".")  # splits at / and \
        if not (own and _CONTENT_NAME.fullmatch(photo.stem)):
            return None
        return own if Path(own).suffix.lower() in PHOTO_SUFFIXES else own + photo.suffix

    def _earlier(self, photo: Path, place: Path) -> Metadata:
        sidecars = [read_sidecar(each) for each in self._reader.neighbours(place).sidecars(place)]
        with suppress(DataError):  # what is there under this name is no photo, and will be set aside
            return self._reader.read(place)
        found = combine(sidecars, place)
        return found if found.is_protected else combine([], place)

    def _write(self, photo: Path, place: Path, texts: _Texts) -> None:
        beside = self._reader.neighbours(photo)
        embedded = {file: self._embedded(file, texts) for file in (*beside.twins(photo), photo)}
        sidecars = {file: file.read_bytes() for file in beside.sidecars(photo)}
        for file in beside.sidecars_to_write(photo) if not texts.is_empty else ():
            if file in sidecars or not all(embedded.values()):
                sidecars[file] = _captioned_sidecar(file, texts)
        # The photo comes last, so that after a stop it is never there without the rest.
        for file, content in (sidecars | embedded).items():
            content = content or file.read_bytes()
            target = place if file == photo else place.with_name(file.name.replace(photo.stem, place.stem, 1))
            if self._differs_only_by_our_texts(target, content, texts):
                with atomic(target) as temporary:
                    temporary.write_bytes(content)
            else:
                self._output.write(target, content)

    def _differs_only_by_our_texts(self, target: Path, content: bytes, texts: _Texts) -> bool:
        """Then an earlier copy need not be kept. One that a person has cropped or rated must be."""
        if not target.is_file() or target.is_symlink() or not texts.caption or texts.replaces:
            return False
        with_texts = _captioned_sidecar if target.suffix.lower() == SIDECAR_SUFFIX else self._embedded
        with suppress(DataError):
            return with_texts(target, texts) == content
        return False

    def _embedded(self, file: Path, texts: _Texts) -> bytes | None:
        """None if the caption cannot go inside this file. Makers' programs may refuse an edited raw file."""
        if file.suffix.lower() in (*RAW_SUFFIXES, *UNREAD_SUFFIXES) or texts.is_empty:
            return None
        try:
            found = read_file(file, content := file.read_bytes())
        except DataError:  # a twin that needs the extra; the photo itself has been read
            return None
        try:
            return self._exiftool.edit(content, _tags(found, texts)) if found.format in _HOLD_XMP else None
        except DataError as error:
            raise DataError(f"{file} cannot take a caption ({error}). Use --format xmp for it") from error


def _tags(found: FileMetadata, texts: _Texts) -> dict[str, TagValue]:
    """ExifTool's tags with their new values."""
    tags: dict[str, TagValue] = dict.fromkeys(_OTHER_CAPTION_TAGS if texts.replaces else (), "")
    if texts.alt_text:
        tags["XMP-iptcCore:AltTextAccessibility"] = texts.alt_text
    if texts.people is not None:
        tags["XMP-iptcExt:PersonInImage"] = list(texts.people)
    if not texts.caption:
        return tags
    tags |= {"XMP-dc:Description": texts.caption, "XMP-photoshop:CaptionWriter": texts.caption_writer(found)}
    if found.format not in _HOLD_IPTC:
        return tags
    short = _cut(texts.caption, _IPTC_CAPTION_BYTES)
    writer = _cut(texts._replace(caption=short).caption_writer(found), _IPTC_WRITER_BYTES)
    # IPTC has one charset for all its fields. A caption that does not fit theirs is left to XMP.
    charset = iptc_charset(found.iptc, short)
    tags["IPTC:Caption-Abstract"] = short.encode(charset) if charset else ""
    tags["IPTC:Writer-Editor"] = writer.encode(charset or "ascii", "replace")
    if charset == "utf-8":
        tags["IPTC:CodedCharacterSet"] = "UTF8"
    if not found.is_iptc_newer:  # else a new digest would hide the edits that only the IPTC has
        tags["Photoshop:IPTCDigest"] = "new"
    return tags


def _cut(text: str, size: int) -> str:
    return text.encode()[:size].decode(errors="ignore")


def _captioned_sidecar(file: Path, texts: _Texts) -> bytes:
    """The sidecar with `texts` in it, and all else that it has. It need not exist."""
    found = read_sidecar(file) if file.exists() else FileMetadata()
    content = read_bytes(file, METADATA_BYTES) if file.exists() else b""
    graph = parse_xmp(content if content.strip() else _EMPTY_XMP, file)
    values = {
        "dc:description": texts.caption,
        XMP_PROPERTIES["alt_text"]: texts.alt_text,
        XMP_PROPERTIES["caption_writer"]: texts.caption and texts.caption_writer(found),
        "ext:PersonInImage": texts.people,
    }
    values = {name: value for name, value in values.items() if value is not None}
    others = f"{XMP_PROPERTIES['caption']} {XMP_PROPERTIES['comment']}".split() if texts.replaces else []
    _remove_properties(graph, [*values, *others])
    subject = graph.xpath("string(*/@rdf:about)", namespaces=NAMESPACES)  # all descriptions must agree on it
    prefixes = {prefix: NAMESPACES[prefix] for prefix in (name.partition(":")[0] for name in values)}
    node = _add(graph, "rdf:Description", {qualified("rdf:about"): subject}, prefixes)
    for name, value in values.items():
        if name == XMP_PROPERTIES["caption_writer"]:
            _add(node, name).text = value
        elif isinstance(value, str):
            _add(_add(_add(node, name), "rdf:Alt"), "rdf:li", {LANGUAGE: "x-default"}).text = value
        elif value:
            bag = _add(_add(node, name), "rdf:Bag")
            for each in value:
                _add(bag, "rdf:li").text = _NOT_XML.sub(" ", each)
    return etree.tostring(graph.getroottree(), encoding="utf-8") + b"\n"


def _add(parent: Any, name: str, *attributes_and_prefixes: dict[str, str]) -> Any:
    return etree.SubElement(parent, qualified(name), *attributes_and_prefixes)


def _remove_properties(graph: Any, names: Sequence[str]) -> None:
    """A description that this empties goes too, so that writing the same again gives the same file."""
    for node in graph.findall("*"):
        size = len(node) + len(node.attrib)
        for name in map(qualified, names):
            node.attrib.pop(name, None)
            for element in node.findall(name):
                node.remove(element)
        if size > len(node) + len(node.attrib) <= 1 and not len(node):
            graph.remove(node)


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))
