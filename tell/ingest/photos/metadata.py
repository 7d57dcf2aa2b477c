"""A photo's metadata, each field from the best standard that has it."""

import contextlib
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import filterfalse
from pathlib import Path
from typing import Any

from PIL import Image, PngImagePlugin, TiffImagePlugin

from tell.common.errors import DataError, summary_of
from tell.common.limits import FIELD_CHARACTERS, METADATA_BYTES, LimitError, read_bytes
from tell.data.images import open_image
from tell.ingest.dates import parse_date
from tell.ingest.photos.captions import Captions, is_boilerplate, split_caption
from tell.ingest.photos.exif import read_exif
from tell.ingest.photos.fields import Field, Fields, field_text
from tell.ingest.photos.iptc import IPTC_RESOURCE, is_newer_than_xmp, photoshop_resources, read_iptc
from tell.ingest.photos.xmp import read_xmp
from tell.text.plain import one_paragraph

_PLACE: tuple[Field, ...] = ("location", "city", "state", "country")
_UNKNOWN_DAY = re.compile(r"^(\d{4})(?:0000|(\d\d)00)$")


class SidecarError(DataError):
    pass


@dataclass(frozen=True)
class Metadata:
    caption: str | None
    credit: str | None
    headlines: tuple[str, ...]
    """The headline, and then the title."""
    people: tuple[str, ...]
    place: tuple[str, ...]
    date: str | None
    all_captions: tuple[str, ...]
    """Every standard's, with its credit and without."""
    problems: tuple[str, ...]
    """What is there, and could not be read."""


def read_metadata(path: Path, sidecar: Path | None = None, date_order: str | None = None) -> Metadata:
    """Raises DataError if the photo or its sidecar cannot be read."""
    problems: list[str] = []
    with open_image(path) as image:
        standards = _embedded(image, problems)
    if sidecar:
        standards.insert(0, _within_limits(sidecar.name, _read_sidecar(sidecar), problems))

    def each_standard(field: Field) -> Iterator[list[str]]:
        return ([*filter(None, map(one_paragraph, each.get(field, [])))] for each in standards)

    def best(field: Field) -> list[str]:
        return list(dict.fromkeys(next(filter(None, each_standard(field)), [])))

    def every(*fields: Field) -> list[str]:
        return [value for field in fields for values in each_standard(field) for value in values]

    def written(*fields: Field) -> list[str]:
        return [each for each in dict.fromkeys(every(*fields)) if not is_boilerplate(each, path, camera)]

    camera, makers = every("camera"), every("creator", "credit")
    wholes = written("caption")
    captions = [split_caption(each, makers) for each in wholes]
    caption, credit = next((each for each in captions if each[0]), (None, None))
    all_captions = tuple(dict.fromkeys(filter(None, [*wholes, *(text for text, _ in captions)])))
    keywords = filterfalse(Captions(all_captions).are_copied_by, filter(_is_like_a_name, best("keywords")))
    dates = (_date(each, date_order, problems) for each in every("date", "camera_date"))
    return Metadata(
        caption,
        credit or _credit(best("creator"), best("credit")),
        (*written("headline")[:1], *written("title")[:1]),
        tuple(best("people") or keywords),
        tuple(dict.fromkeys(value for field in _PLACE for value in best(field)[:1])),
        next(filter(None, dates), None),
        all_captions,
        tuple(problems),
    )


def _read_sidecar(path: Path) -> Fields:
    try:
        return read_xmp(read_bytes(path, METADATA_BYTES), path)
    except (OSError, ValueError, SyntaxError) as error:
        raise SidecarError(
            f"{path} is not valid XMP ({summary_of(error)}). Export it again, or remove it"
        ) from error


def _within_limits(standard: str, fields: Fields, problems: list[str]) -> Fields:
    """A field that is too long is left out, and not cut. Cameras pad theirs with spaces."""
    kept: Fields = {}
    for field, values in fields.items():
        size = sum(len(value.strip()) for value in values)
        if size > FIELD_CHARACTERS.most:
            problems.append(
                summary_of(FIELD_CHARACTERS.refusal(f"the {field} field in its {standard}", size))
            )
        else:
            kept[field] = [value for value in values if value.strip()]
    return kept


def _embedded(image: Image.Image, problems: list[str]) -> list[Fields]:
    """The best first. Damage to one standard leaves the others of use."""

    def attempt(name: str, read: Callable[[], Fields]) -> Fields:
        try:
            return _within_limits(name, read(), problems)
        except LimitError as error:
            problems.append(summary_of(error))
            return {}
        except Exception as error:  # Pillow's EXIF reader raises many kinds
            problems.append(f"its {name} cannot be read ({summary_of(error)})")
            return {}

    info: dict[Any, Any] = image.info
    if isinstance(image, PngImagePlugin.PngImageFile):
        info = image.text | image.info  # asking for the text reads what follows the pixels
    packet = info.get("xmp") or _raw_profile(info, "xmp")
    resources = _resources(image, info)
    xmp = attempt("XMP", lambda: read_xmp(_as_bytes(packet), "its XMP")) if packet else {}
    iptc = attempt("IPTC", lambda: read_iptc(resources.get(IPTC_RESOURCE, b"")))
    exif = attempt("EXIF", lambda: read_exif(image.getexif()))
    png = attempt("PNG text", lambda: _png_text(info))
    return [_edits(iptc, xmp) if is_newer_than_xmp(resources) else {}, xmp, iptc, exif, png]


def _as_bytes(packet: bytes | str) -> bytes:
    return packet.encode() if isinstance(packet, str) else packet


def _edits(iptc: Fields, xmp: Fields) -> Fields:
    """IPTC limits its fields' lengths, so the mere start of XMP's value is no edit."""
    return {
        field: values
        for field, values in iptc.items()
        if not all(any(whole.startswith(value) for whole in xmp.get(field, [])) for value in values)
    }


def _resources(image: Image.Image, info: dict[Any, Any]) -> dict[int, bytes]:
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        tags = image.tag.tagdata  # raw, since Photoshop declares IPTC's bytes to be numbers
        resources = photoshop_resources(tags.get(TiffImagePlugin.PHOTOSHOP_CHUNK, b""))
        block = tags.get(TiffImagePlugin.IPTC_NAA_CHUNK)
        return resources | ({IPTC_RESOURCE: block} if block else {})
    if content := _raw_profile(info, "iptc") or _raw_profile(info, "8bim"):
        return photoshop_resources(content) or {IPTC_RESOURCE: content}
    return info.get("photoshop", {})


def _raw_profile(info: dict[Any, Any], name: str) -> bytes:
    """As ExifTool keeps one in a PNG: a line for its name, one for its size, and then hexadecimal."""
    with contextlib.suppress(ValueError):
        return bytes.fromhex("".join(info.get(f"Raw profile type {name}", "").strip().split("\n")[2:]))
    return b""


def _png_text(info: dict[Any, Any]) -> Fields:
    def text(key: str) -> list[str]:
        value = info.get(key, "")
        return [value if isinstance(value, PngImagePlugin.iTXt) else field_text(value.encode("latin-1"))]

    return {"caption": text("Description"), "title": text("Title"), "creator": text("Author")}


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


def _is_like_a_name(keyword: str) -> bool:
    """IPTC had no field for people until 2008, so archives keep them among the keywords."""
    words = keyword.split()
    return 2 <= len(words) <= 4 and words[0][0].isupper() and words[-1][0].isupper()
