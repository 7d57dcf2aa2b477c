"""Writes each caption to an XMP file beside its photo, as `dc:description`, which IPTC calls the caption."""

import logging
import os
import re
from collections import defaultdict
from functools import lru_cache
from pathlib import Path
from typing import Any

from lxml import etree

from tell.api.inputs import is_image_name
from tell.api.outputs import Output
from tell.api.pipeline import identify
from tell.api.requests import Request
from tell.api.results import Result
from tell.common.errors import DataError, summary_of
from tell.common.files import atomic
from tell.common.limits import METADATA_BYTES, read_bytes
from tell.ingest.photos.metadata import read_metadata

logger = logging.getLogger(__name__)

_RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
_DC = "http://purl.org/dc/elements/1.1/"
_NAMESPACES = {"rdf": _RDF, "dc": _DC}
_DESCRIPTIONS = "rdf:Description/dc:description | rdf:Description/@dc:description"
_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"
_EMPTY = f'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="{_RDF}"/></x:xmpmeta>'.encode()
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class Sidecars(Output):
    """Adds to a sidecar that is there, and leaves alone one that has a caption.

    With `folder`, they go there, laid out as the photos are under `root`, and begin as copies of any
    sidecars that the photos have.
    """

    def __init__(self, root: Path, folder: Path | None, recover: bool) -> None:
        self._root, self._folder, self._recover = Path(os.path.abspath(root)), folder, recover  # noqa: PTH100
        self._written = self._kept = 0
        _names_by_stem.cache_clear()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        logger.info("Sidecars written: %s.", f"{self._written:,}")
        if self._kept:
            logger.warning(
                "Left as they were, since the photo or its sidecar has a caption: %s.", f"{self._kept:,}"
            )

    def has(self, request: Request) -> bool:
        try:
            return self._recover and _has_caption(self._open(identify(request)["image"])[1])
        except DataError:
            return False  # `write` will say why

    def write(self, result: Result) -> None:
        if result.error:
            return
        target, graph = self._open(result.image)
        if _has_caption(graph) or (not self._folder and _has_own_caption(Path(str(result.image)))):
            self._kept += 1
            return
        _add_caption(graph, _NOT_XML.sub(" ", result.text))
        try:
            if target.exists() and not os.access(target, os.W_OK):
                raise DataError(f"{target} is read-only. Give a folder for new sidecars with --output")
            with atomic(target) as temporary:
                temporary.write_bytes(etree.tostring(graph.getroottree(), encoding="utf-8") + b"\n")
                mode = target.stat().st_mode if target.exists() else None
            if mode:
                target.chmod(mode)
        except OSError as error:
            raise DataError(
                f"{target} cannot be written ({error.strerror}). Give another folder with --output"
            ) from error
        self._written += 1

    def _open(self, image: str | None) -> tuple[Path, Any]:
        """The file to write, and the `rdf:RDF` element of what it is to begin as."""
        if not image or not os.path.isfile(image):  # noqa: PTH113 (never raises)
            raise DataError("the photo has no file here for a sidecar to go with. Use --format jsonl or csv")
        target = beside = _sidecar_of(Path(os.path.abspath(image)))  # noqa: PTH100 (a link keeps its own)
        if beside.exists() and beside.samefile(image):
            raise DataError(f"{image} has the name that its sidecar would have. Rename it")
        if self._folder:
            target = self._folder / beside.relative_to(
                self._root if beside.is_relative_to(self._root) else beside.anchor
            )
        return target.resolve(), _read(next((each for each in (target, beside) if each.exists()), None))


def _sidecar_of(photo: Path) -> Path:
    """a.xmp, as Adobe names it. It is a.jpg.xmp where that exists, or where an a.png would share it."""
    names = _names_by_stem(photo.parent)
    long, short = (
        next((name for name in names[stem] if name.lower().endswith(".xmp")), None)
        for stem in (photo.name, photo.stem)
    )
    if long or sum(is_image_name(Path(name)) for name in names[photo.stem]) > 1:
        return photo.with_name(long or f"{photo.name}.xmp")
    return photo.with_name(short or f"{photo.stem}.xmp")


@lru_cache(maxsize=256)
def _names_by_stem(folder: Path) -> dict[str, list[str]]:
    names = defaultdict(list)
    for file in sorted(folder.iterdir()):
        names[file.stem].append(file.name)
    return names


def _read(file: Path | None) -> Any:
    try:
        content = read_bytes(file, METADATA_BYTES) if file else b""
        parser = etree.XMLParser(resolve_entities=False, strip_cdata=False)
        root = etree.fromstring(content.lstrip() or _EMPTY, parser)
        return next(root.iter(f"{{{_RDF}}}RDF"))
    except (OSError, etree.XMLSyntaxError, StopIteration) as error:
        reason = "it has no rdf:RDF" if isinstance(error, StopIteration) else summary_of(error)
        raise DataError(f"{file} cannot be read as XMP ({reason}), so it is left alone. Mend it") from error


def _has_caption(graph: Any) -> bool:
    found = graph.xpath(_DESCRIPTIONS, namespaces=_NAMESPACES)
    return any((each if isinstance(each, str) else each.xpath("string()")).strip() for each in found)


def _has_own_caption(photo: Path) -> bool:
    """Programs show a sidecar's caption in place of the one in the photo."""
    try:
        return read_metadata(photo).caption is not None
    except DataError:
        return False


def _add_caption(graph: Any, caption: str) -> None:
    for blank in graph.xpath(_DESCRIPTIONS, namespaces=_NAMESPACES):
        if isinstance(blank, str):
            del blank.getparent().attrib[blank.attrname]  # type: ignore[attr-defined]
        else:
            blank.getparent().remove(blank)
    subject = graph.xpath("string(rdf:Description/@rdf:about)", namespaces=_NAMESPACES)  # all must agree
    node = etree.SubElement(graph, f"{{{_RDF}}}Description", {f"{{{_RDF}}}about": subject}, {"dc": _DC})
    languages = etree.SubElement(etree.SubElement(node, f"{{{_DC}}}description"), f"{{{_RDF}}}Alt")
    etree.SubElement(languages, f"{{{_RDF}}}li", {_LANGUAGE: "x-default"}).text = caption
