"""Puts captions where picture desks' programs look for them: in XMP sidecars, or inside copies of the photos.

No photo is ever changed, and a person's caption is never replaced or hidden.
"""

import hashlib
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
from tell.common.exiftool import ExifTool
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
    IPTC_CHARSET,
    IPTC_NUMBERS,
    LANGUAGE,
    NAMESPACES,
    XMP_PROPERTIES,
    FileMetadata,
    iptc_block,
    iptc_datasets,
    iptc_in_utf8,
    parse_xmp,
    qualified,
    read_file,
)

logger = logging.getLogger(__name__)

_HOLD_IPTC = ("JPEG", "MPO", "TIFF", "PNG")
_HOLD_XMP = (*_HOLD_IPTC, "WEBP", "AVIF", "HEIF", "GIF", "JPEG2000")
_IPTC_CAPTION_BYTES, _IPTC_WRITER_BYTES = 2000, 32
_CAPTION_TAGS = ("XMP-tiff:ImageDescription", "XMP-exif:UserComment", "PNG:Description")
_EXIF_CAPTION_TAGS = ("EXIF:ImageDescription", "EXIF:UserComment", "EXIF:XPComment")
_OUR_DRAFT = re.compile(r"\..+(\.\w+)\.[0-9a-f]{8}\.tmp")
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

    def caption_writer(self, found: FileMetadata) -> str:
        """Our mark, and then whatever a person has put in that field of the file."""
        # Alt text from an earlier run stays ours, though this one writes none.
        has_ours = not combine([found], Path()).alt_text
        alt_text = self.alt_text or next(iter(found.values("alt_text") if has_ours else ()), None)
        mark = our_mark(self.caption or "", alt_text) if self.is_ours else ""
        return "; ".join(filter(None, [mark, *map(without_mark, found.values("caption_writer")[:1])]))


class _Writer(ExitStack):
    """With a `folder`, files go there, laid out as the photos are under `root`. No input may be in it."""

    _WRITTEN, _RENAMES = "", False

    def __init__(self, root: Path, folder: Path | None, inputs: Iterable[Path | None] = ()) -> None:
        super().__init__()
        self._root, self._folder = _absolute(root), folder
        # Sidecars go among the inputs, so then only the lock is of use.
        self._output = Output(folder=folder, inputs=inputs) if folder else Output(folder=_writable(root))
        self._reader = MetadataReader()
        self._names: dict[Path, Path] = {}
        self._swept: set[Path] = set()
        self._owners: dict[tuple[Path, str], Path] = {}
        self._written = self._kept = 0

    def __enter__(self) -> Self:
        self.enter_context(self._output)
        self.callback(self._report)
        return self

    def has(self, photo: Path, name: str | None = None) -> bool:
        """Whether a run that goes on can skip it."""
        try:
            earlier = self._earlier(self._checked(photo, name))
        except DataError:
            return False  # `write` will say why
        return earlier is not None and (earlier.has_our_caption or earlier.is_protected)

    def write(
        self,
        photo: Path,
        caption: str | None,
        alt_text: str | None = None,
        ours: bool = True,
        replace: bool = False,
        replace_alt_text: bool = False,
        name: str | None = None,
    ) -> bool:
        """False if a person's caption was kept instead. Raises DataError if only this photo is at fault.

        Args:
            ours: False for a caption that a person has typed or edited, which gets no mark of ours.
            replace: True if a person has seen the photo's caption, and chose this one in its place.
            replace_alt_text: The same for its alt text.
            name: The desk's own name for a photo that a corpus has named by its content. A copy gets it back.
        """
        photo = self._checked(photo, name)
        metadata, earlier = self._reader.read(photo), self._earlier(photo)
        caption, alt_text = (_NOT_XML.sub(" ", each or "").strip() or None for each in (caption, alt_text))
        FIELD_CHARACTERS.check(len(caption or ""), "the caption")
        found = [each for each in (metadata, earlier) if each]
        is_protected = any(each.is_protected for each in found)
        is_kept = is_protected and not replace
        note = next((each.note for each in found if each.note), None)
        if caption and note and note not in caption:
            caption = f"{caption}\n{note}"
        alt_text = None if any(each.alt_text for each in found) and not replace_alt_text else alt_text
        texts = _Texts(
            None if is_kept else caption, alt_text, ours, is_protected and replace and bool(caption)
        )
        try:
            self._sweep(self._target(photo, photo).parent)
            if replace or not (earlier and earlier.is_protected):
                self._write(photo, texts)
        except OSError as error:
            if error.errno in NO_ROOM:
                raise
            raise DataError(
                f"{error.filename or photo}: {error.strerror}. Give another folder with --output"
            ) from error
        self._written += bool(texts.caption)
        self._kept += is_kept
        if is_kept and metadata.caption is None and metadata.problems:
            logger.warning("%s gets no caption: %s.", photo, ", and ".join(metadata.problems))
        elif is_kept and earlier and earlier.caption != metadata.caption:
            logger.warning(
                "%s is not written: %s has a person's caption under its name.", photo, self._folder
            )
        return not is_kept

    def _earlier(self, photo: Path) -> Metadata | None:
        """What is where this photo's caption will go. A person may have edited it since we wrote it."""
        raise NotImplementedError

    def _write(self, photo: Path, texts: _Texts) -> None:
        raise NotImplementedError

    def _checked(self, photo: Path, name: str | None) -> Path:
        if not os.path.isfile(photo):  # noqa: PTH113 (never raises)
            raise DataError("the photo has no file here to put a caption with. Use --format jsonl or csv")
        if photo.suffix.lower() == SIDECAR_SUFFIX:
            raise DataError(f"{photo} has the name that its sidecar would have. Rename it")
        if self._folder and photo.resolve().is_relative_to(self._folder.resolve()):
            raise DataError(f"{photo} is in the output folder. Give --output a folder apart from the photos")
        own = Path(PureWindowsPath(name or "").name.replace("\0", "").lstrip("."))  # splits at / and \
        if own.name and self._RENAMES and _CONTENT_NAME.fullmatch(photo.stem):
            self._names[_absolute(photo)] = (
                own if own.suffix.lower() in PHOTO_SUFFIXES else Path(f"{own}{photo.suffix}")
            )
        return _absolute(photo)

    def _target(self, photo: Path, file: Path) -> Path:
        """Where one of a photo's files goes. A second photo of the same name goes into a subfolder, `2`."""
        if not self._folder:
            return file
        if own := self._names.get(photo):
            first, owner, stem = self._folder, photo, own.stem
            name = own.name if file == photo else stem + file.name[len(photo.stem) :]
        else:
            owner, stem, name = photo.parent, photo.stem, file.name
            first = self._folder / (owner.relative_to(self._root) if owner.is_relative_to(self._root) else "")
        folders = (first / str(number) if number > 1 else first for number in count(1))
        return (
            next(each for each in folders if self._owners.setdefault((each, caseless(stem)), owner) == owner)
            / name
        )

    def _sweep(self, folder: Path) -> None:
        """Deletes the half-written files of a run that was killed."""
        for leftover in () if folder in self._swept else leftovers(folder):
            draft = _OUR_DRAFT.fullmatch(leftover.name)
            if draft and draft[1].lower() in (SIDECAR_SUFFIX, *PHOTO_SUFFIXES, *UNREAD_SUFFIXES):
                leftover.unlink(missing_ok=True)
        self._swept.add(folder)

    def _report(self) -> None:
        logger.info("%s: %s.", self._WRITTEN, f"{self._written:,}")
        if self._kept:
            logger.warning("Left as they were, since they have a person's caption: %s.", f"{self._kept:,}")


class Sidecars(_Writer):
    """Adds to a photo's sidecars, or makes one. In a `folder`, they begin as copies of the photo's own."""

    _WRITTEN = "Sidecars written"

    def _earlier(self, photo: Path) -> Metadata | None:
        if not self._folder:
            return self._reader.read(photo)
        targets = [
            self._target(photo, each) for each in self._reader.neighbours(photo).sidecars_to_write(photo)
        ]
        return combine([read_sidecar(each) for each in targets if each.exists()], photo)

    def _write(self, photo: Path, texts: _Texts) -> None:
        for sidecar in self._reader.neighbours(photo).sidecars_to_write(photo) if texts.caption else ():
            target = self._target(photo, sidecar).resolve()
            exists = target.exists()
            if exists and not os.access(target, os.W_OK):
                raise DataError(f"{target} is read-only. Give a folder for new sidecars with --output")
            # The earlier file is not set aside, since the new one has all that it had.
            mode = target.stat().st_mode if exists else None
            with atomic(target) as draft:
                draft.write_bytes(_captioned_sidecar(target if exists else sidecar, texts))
            if mode:
                target.chmod(mode)


class CaptionedCopies(_Writer):
    """Copies each photo with its sidecars and twins. A raw file gets its caption in a sidecar.

    A photo that has a person's caption is copied too, so that the folder is complete.
    """

    _WRITTEN, _RENAMES = "Copies written with a new caption", True

    def __init__(self, root: Path, folder: Path, inputs: Iterable[Path | None] = ()) -> None:
        super().__init__(root, folder, inputs)
        self._exiftool, self._outputs = ExifTool(), MetadataReader()

    def __enter__(self) -> Self:
        super().__enter__().enter_context(self._exiftool)
        return self

    def _earlier(self, photo: Path) -> Metadata | None:
        target = self._target(photo, photo)
        sidecars = [read_sidecar(each) for each in self._outputs.neighbours(target).sidecars(target)]
        with suppress(DataError):  # what is there under this name is no photo, and will be set aside
            return self._outputs.read(target)
        found = combine(sidecars, target)
        return found if found.is_protected else None

    def _write(self, photo: Path, texts: _Texts) -> None:
        beside, contents = self._reader.neighbours(photo), {}
        needs_sidecar = False
        for file in (*beside.twins(photo), photo):
            contents[file] = file.read_bytes()
            if embedded := self._embed(file, contents[file], texts):
                contents[file] = embedded
            needs_sidecar |= not embedded
        sidecars = {file: file.read_bytes() for file in beside.sidecars(photo)}
        for file in beside.sidecars_to_write(photo) if texts.caption or texts.alt_text else ():
            if needs_sidecar or file in sidecars:
                sidecars[file] = _captioned_sidecar(file, texts)
        # The photo comes last, so that after a stop it is never there without the rest.
        for file, content in (sidecars | contents).items():
            target = self._target(photo, file)
            if self._differs_only_by_our_texts(target, content, texts):
                with atomic(target) as draft:
                    draft.write_bytes(content)
            else:
                self._output.write(target, content)

    def _differs_only_by_our_texts(self, target: Path, content: bytes, texts: _Texts) -> bool:
        """Then an earlier copy need not be kept. One that a person has cropped or rated must be."""
        if not target.is_file() or target.is_symlink() or not texts.caption or texts.replaces:
            return False
        with suppress(DataError):
            if target.suffix.lower() == SIDECAR_SUFFIX:
                return _captioned_sidecar(target, texts) == content
            return self._embed(target, target.read_bytes(), texts) == content
        return False

    def _embed(self, file: Path, content: bytes, texts: _Texts) -> bytes | None:
        """None if the caption cannot go inside this file. Makers' programs may refuse an edited raw file."""
        if file.suffix.lower() in (*RAW_SUFFIXES, *UNREAD_SUFFIXES):
            return None
        try:
            found = read_file(file, content)
        except DataError:  # a twin that needs the extra; the photo itself has been read
            return None
        if found.format not in _HOLD_XMP:
            return None
        if not (texts.caption or texts.alt_text):
            return content
        try:
            return self._exiftool.edit(content, _changes(found, texts))
        except DataError as error:
            raise DataError(f"{file} cannot take a caption ({error}). Use --format xmp for it") from error


def _changes(found: FileMetadata, texts: _Texts) -> dict[str, str | bytes]:
    """ExifTool's tags with their new values."""
    tags: dict[str, str | bytes] = (
        {"XMP-iptcCore:AltTextAccessibility": texts.alt_text} if texts.alt_text else {}
    )
    if not texts.caption:
        return tags
    writer = texts.caption_writer(found)
    tags |= {"XMP-dc:Description": texts.caption, "XMP-photoshop:CaptionWriter": writer}
    if texts.replaces:
        tags |= dict.fromkeys((*_CAPTION_TAGS, *_EXIF_CAPTION_TAGS), "")
    if found.format not in _HOLD_IPTC:
        return tags
    if (short := _cut(texts.caption, _IPTC_CAPTION_BYTES)) != texts.caption:
        writer = texts._replace(caption=short).caption_writer(found)
    new = {
        (2, IPTC_NUMBERS["caption"]): short.encode(),
        (2, IPTC_NUMBERS["caption_writer"]): _cut(writer, _IPTC_WRITER_BYTES).encode(),
    }
    # IPTC has one charset for all its fields. An older one has to be guessed, so we leave it if we can.
    datasets, in_utf8 = list(iptc_datasets(found.iptc)), iptc_in_utf8(found.iptc)
    if datasets == in_utf8 or not (short + writer).isascii():
        datasets, new[IPTC_CHARSET] = in_utf8, b"\x1b%G"
    kept = [each for each in datasets if each[0] not in new]
    versions = [(tag, b"\0\4") for tag in ((1, 0), (2, 0)) if tag not in dict(kept)]
    block = iptc_block([*versions, *kept, *(each for each in new.items() if each[1])])
    if found.format == "TIFF":  # which stores it as 32-bit numbers, and digests it so
        block += bytes(-len(block) % 4)
    tags["IPTC"] = block
    if not found.is_iptc_newer:  # else a new digest would hide the edits that only the IPTC has
        tags["Photoshop:IPTCDigest"] = hashlib.md5(block, usedforsecurity=False).hexdigest()
    return tags


def _cut(text: str, size: int) -> str:
    return text.encode()[:size].decode(errors="ignore")


def _captioned_sidecar(file: Path, texts: _Texts) -> bytes:
    """The sidecar with `texts` in it, and all else that it has. It need not exist."""
    found = read_sidecar(file) if file.exists() else FileMetadata()
    content = read_bytes(file, METADATA_BYTES) if file.exists() else b""
    graph = parse_xmp(content if content.strip() else _EMPTY_XMP, file)
    alternatives = {"dc:description": texts.caption, XMP_PROPERTIES["alt_text"]: texts.alt_text}
    values = {name: text for name, text in alternatives.items() if text}
    if texts.caption:
        values[XMP_PROPERTIES["caption_writer"]] = texts.caption_writer(found)
    others = f"{XMP_PROPERTIES['caption']} {XMP_PROPERTIES['comment']}".split() if texts.replaces else []
    _remove_properties(graph, [*values, *others])
    subject = graph.xpath("string(*/@rdf:about)", namespaces=NAMESPACES)  # all descriptions must agree on it
    prefixes = {prefix: NAMESPACES[prefix] for prefix in (name.partition(":")[0] for name in values)}
    node = etree.SubElement(graph, qualified("rdf:Description"), {qualified("rdf:about"): subject}, prefixes)
    for name, text in values.items():
        element = etree.SubElement(node, qualified(name))
        if name in alternatives:
            languages = etree.SubElement(element, qualified("rdf:Alt"))
            element = etree.SubElement(languages, qualified("rdf:li"), {LANGUAGE: "x-default"})
        element.text = text
    return etree.tostring(graph.getroottree(), encoding="utf-8") + b"\n"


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


def _writable(folder: Path) -> Path | None:
    return folder if folder.is_dir() and os.access(folder, os.W_OK) else None


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 (a link keeps its own name and sidecar)
