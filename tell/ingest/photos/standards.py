"""Reads the three standards of photo metadata, XMP, IPTC (IIM) and EXIF, into the same fields.

Pillow's `getxmp` and `getiptcinfo` would miss captions, which we might then write over. The first refuses a
packet with a control character in it. The second reads no PNG, and fails on IPTC that is padded, has a long
field or fills several segments of a JPEG.
"""

import contextlib
import hashlib
import io
import re
import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from lxml import etree
from PIL import Image, JpegImagePlugin, PngImagePlugin, TiffImagePlugin
from PIL.ExifTags import IFD
from PIL.ExifTags import Base as Tag

from tell.common.errors import summary_of
from tell.common.files import decode
from tell.common.limits import FIELD_CHARACTERS, METADATA_BYTES, METADATA_NESTING, LimitError
from tell.data.images import RAW, open_image, quiet_pillow, tiff_tags

Field = Literal[
    "caption", "camera_caption", "comment", "caption_writer", "alt_text", "headline", "title", "people",
    "location", "city", "state", "country", "date", "camera_date", "credit", "creator", "camera",
]  # fmt: skip
Fields = dict[Field, list[str]]
"""One standard's values. Where a field takes only one, the best comes first.

`camera_caption` and `comment` are EXIF's places for a caption, which cameras fill as well as people.
"""

NAMESPACES = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "dc": "http://purl.org/dc/elements/1.1/",
    "xmp": "http://ns.adobe.com/xap/1.0/",
    "photoshop": "http://ns.adobe.com/photoshop/1.0/",
    "exif": "http://ns.adobe.com/exif/1.0/",
    "tiff": "http://ns.adobe.com/tiff/1.0/",
    "Iptc4xmpCore": "http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/",
    "ext": "http://iptc.org/std/Iptc4xmpExt/2008-02-29/",
    "getty": "http://xmp.gettyimages.com/gift/1.0/",
    "mediapro": "http://ns.iview-multimedia.com/mediapro/1.0/",
    "mwg": "http://www.metadataworkinggroup.com/schemas/regions/",
    "ms": "http://ns.microsoft.com/photo/1.2/",
    "msregion": "http://ns.microsoft.com/photo/1.2/t/Region#",
}
# "a/b" is the field b, anywhere inside the property a.
XMP_PROPERTIES: dict[Field, str] = {
    "caption": "dc:description tiff:ImageDescription",
    "comment": "exif:UserComment",
    "caption_writer": "photoshop:CaptionWriter",
    "alt_text": "Iptc4xmpCore:AltTextAccessibility",
    "headline": "photoshop:Headline",
    "title": "dc:title",
    "people": "ext:PersonInImage ext:PersonInImageWDetails/ext:PersonName getty:Personality mediapro:People "
    "mwg:Regions/mwg:Name ms:RegionInfo/msregion:PersonDisplayName",
    "location": "Iptc4xmpCore:Location ext:LocationShown/ext:Sublocation ext:LocationCreated/ext:Sublocation",
    "city": "photoshop:City ext:LocationShown/ext:City ext:LocationCreated/ext:City",
    "state": "photoshop:State ext:LocationShown/ext:ProvinceState ext:LocationCreated/ext:ProvinceState",
    "country": "photoshop:Country ext:LocationShown/ext:CountryName ext:LocationCreated/ext:CountryName",
    "date": "photoshop:DateCreated",
    "camera_date": "exif:DateTimeOriginal xmp:CreateDate",
    "credit": "photoshop:Credit",
    "creator": "dc:creator",
    "camera": "tiff:Make tiff:Model",
}
_IPTC_NUMBERS: dict[Field, int] = {
    "title": 5,
    "date": 55,
    "camera_date": 62,
    "creator": 80,
    "city": 90,
    "location": 92,
    "state": 95,
    "country": 101,
    "headline": 105,
    "credit": 110,
    "caption": 120,
    "caption_writer": 122,
}
_EXIF_TAGS: dict[Field, tuple[Tag, ...]] = {
    "camera_caption": (Tag.ImageDescription,),
    "caption": (Tag.XPComment,),
    "comment": (Tag.UserComment,),
    "headline": (Tag.XPSubject,),
    "title": (Tag.XPTitle,),
    "camera_date": (Tag.DateTimeOriginal, Tag.DateTimeDigitized),
    "creator": (Tag.Artist, Tag.XPAuthor),
    "camera": (Tag.Make, Tag.Model, Tag.Software),
}
_PNG_KEYS: dict[Field, str] = {"caption": "Description", "title": "Title", "creator": "Author"}

LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f]|&#(?:0*[0-8]|x0*[0-8bcef]);")
_DECLARATION = re.compile(r"<\?xml\s[^<>]*>")
_XMP_EXTENSION = b"http://ns.adobe.com/xmp/extension/\0"

_IPTC_CHARSET = (1, 90)
_IPTC_RESOURCE, _DIGEST_RESOURCE = 0x0404, 0x0425
# The escapes that declare a charset. Latin-1 is left out, since what declares it is often Windows-1252.
_ISO_8859 = {b"B": 2, b"C": 3, b"D": 4, b"L": 5, b"G": 6, b"F": 7, b"H": 8, b"M": 9, b"b": 15}
_ISO_2022 = {b"\x1b%[G/]": "utf-8"} | {b"\x1b[-./]" + end: f"iso8859-{n}" for end, n in _ISO_8859.items()}


@dataclass
class FileMetadata:
    """All that one file holds."""

    format: str | None = None
    """As Pillow names it."""
    standards: list[Fields] = field(default_factory=list)
    """The best first."""
    problems: list[str] = field(default_factory=list)
    """What is there, and could not be read."""
    may_hide_caption: bool = False
    """Whether a caption could be in what was not read."""
    iptc: bytes = b""
    is_iptc_newer: bool = False
    """Whether a program edited the IPTC and left the XMP as it was."""

    def add(self, standard: str, read: Callable[..., Fields], source: Any) -> None:
        """Damage to one standard leaves the others of use. Too long a field is left out, never cut."""
        fields: Fields = {}
        try:
            found = read(source)
        except Exception as error:  # Pillow's EXIF reader raises many kinds
            found, reason = {}, summary_of(error)
            is_limit = isinstance(error, LimitError)
            self.problems.append(reason if is_limit else f"its {standard} cannot be read ({reason})")
            self.may_hide_caption |= standard != "EXIF"  # we never write there, and it is often damaged
        for name, values in found.items():
            values = list(filter(None, map(str.strip, values)))  # cameras pad theirs with spaces
            if (size := sum(map(len, values))) <= FIELD_CHARACTERS.most:
                fields[name] = values
                continue
            self.problems.append(
                summary_of(FIELD_CHARACTERS.refusal(f"the {name} field in its {standard}", size))
            )
            self.may_hide_caption |= name in ("caption", "camera_caption")
        self.standards.append(fields)

    def values(self, *names: Field) -> list[str]:
        return [value for fields in self.standards for name in names for value in fields.get(name, ())]


def read_file(path: Path, content: bytes | None = None) -> FileMetadata:
    """Raises DataError if it is no image."""
    with open_image(path, content) as image:
        if image.format in (RAW, "GIF", "JPEG2000"):  # Pillow gives no XMP for these
            found = read_any_format(path.read_bytes() if content is None else content)
        else:
            # Asking a PNG for its text reads what follows the pixels.
            info: dict[Any, Any] = getattr(image, "text", {}) | image.info
            found = _read_blocks(_xmp_packets(image, info), _resources(image, info))
        found.format = image.format
        found.add("EXIF", lambda image: _read_exif(image.getexif()), image)
        if isinstance(image, PngImagePlugin.PngImageFile):
            found.add("PNG text", _read_png_text, image.text)
    return found


def read_any_format(content: bytes) -> FileMetadata:
    """What can be found without a decoder: XMP is plain text in any file, and most raw files are TIFFs."""
    packets, end = [], 0
    while (start := content.find(b"<x:xmpmeta", end)) >= 0:
        if (end := content.find(b"</x:xmpmeta>", start)) < 0:
            break
        packets.append(content[start:end] + b"</x:xmpmeta>")
    with quiet_pillow:
        tags = tiff_tags(io.BytesIO(content))
        found = _read_blocks(packets, _tiff_resources(tags._info) if tags else {})
        found.add("EXIF", _read_exif, tags)
    return found


def _read_blocks(packets: list[bytes], resources: dict[int, bytes]) -> FileMetadata:
    found = FileMetadata(iptc=resources.get(_IPTC_RESOURCE, b""), is_iptc_newer=_is_iptc_newer(resources))
    for packet in packets:
        found.add("XMP", read_xmp, packet)
    found.add("IPTC", read_iptc, found.iptc)
    if found.is_iptc_newer and packets:
        found.standards.insert(0, _edits(found.standards[-1], found.standards[0]))
    return found


def read_xmp(packet: bytes, subject: object = "its XMP") -> Fields:
    """Raises ValueError or SyntaxError for a damaged one, and a LimitError that begins with `subject`."""
    # Descriptions deeper down are of other pictures, such as those that this one was made from.
    descriptions = list(parse_xmp(packet, subject).iterchildren(etree.Element))
    present = {name for each in descriptions for name in (*each.attrib, *(child.tag for child in each))}
    fields: Fields = {}
    for name, paths in XMP_PROPERTIES.items():
        values = fields[name] = []
        for path in (each for each in paths.split() if qualified(each.partition("/")[0]) in present):
            if name != "people" or not values:  # two lists joined would have an order that nobody gave
                values += (text for each in descriptions for text in _values(each, path, name == "caption"))
    return fields


def parse_xmp(packet: bytes, subject: object) -> Any:
    """Its `rdf:RDF` element. Programs leave control characters in packets, and padding after them."""
    METADATA_BYTES.check(len(packet), subject)
    text = _DECLARATION.sub("", _CONTROL.sub(" ", decode(packet)), count=1)
    if "<!DOCTYPE" in text:
        raise ValueError("it declares a DOCTYPE, which XMP forbids")
    parser = etree.XMLParser(strip_cdata=False, huge_tree=True)
    try:
        root = etree.fromstring(text[: text.rfind(">") + 1].lstrip("\ufeff \t\r\n"), parser)
    except etree.XMLSyntaxError as error:
        raise METADATA_NESTING.refusal(subject) if "depth" in str(error) else error from None
    if root.xpath("/".join("*" * METADATA_NESTING.most)):
        raise METADATA_NESTING.refusal(subject)
    if root.tag == "{adobe:ns:meta/}xmpmeta" and not len(root):
        etree.SubElement(root, qualified("rdf:RDF"), nsmap={"rdf": NAMESPACES["rdf"]})
    if (graph := next(root.iter(qualified("rdf:RDF")), None)) is None:
        raise ValueError("it has no rdf:RDF")
    return graph


def qualified(name: str) -> str:
    """`dc:title` as lxml spells it."""
    prefix, _, local = name.partition(":")
    return f"{{{NAMESPACES[prefix]}}}{local}"


def _xmp_packets(image: Image.Image, info: dict[Any, Any]) -> list[bytes]:
    packet = info.get("xmp") or _raw_profile(info, "xmp")
    # What does not fit one segment of a JPEG is a second packet, in parts with 40-byte headers.
    parts = sorted(_jpeg_segments(image, _XMP_EXTENSION))
    packets = (packet.encode() if isinstance(packet, str) else packet, b"".join(each[40:] for each in parts))
    return [each.rstrip(b"\0") for each in packets if each]


def _values(owner: Any, path: str, every_language: bool = False) -> Iterator[str]:
    outer, _, inner = path.partition("/")
    name = qualified(outer)
    if name in owner.attrib and not inner:
        yield owner.attrib[name]
    for element in owner.iterfind(name):
        if inner:
            yield from (value for part in element.iter(etree.Element) for value in _values(part, inner))
            continue
        items = element.findall("*/rdf:li", NAMESPACES) or [element]
        if element.find("rdf:Alt", NAMESPACES) is not None:
            items = sorted(items, key=_language_rank)[: None if every_language else 1]
        yield from map(_item_text, items)


def _item_text(item: Any) -> str:
    return item.findtext(".//rdf:value", None, NAMESPACES) or "".join(item.xpath("text()"))


def _language_rank(item: Any) -> tuple[bool, bool, bool]:
    language = item.get(LANGUAGE, "").lower()
    return not _item_text(item).strip(), language != "x-default", language.partition("-")[0] != "en"


def read_iptc(block: bytes) -> Fields:
    METADATA_BYTES.check(len(block), "its IPTC")
    numbers, values, declared = _iptc_texts(block)
    texts = list(zip(numbers, _decode_fields(values, declared), strict=True))
    return {name: [text for each, text in texts if each == number] for name, number in _IPTC_NUMBERS.items()}


def iptc_charset(block: bytes, caption: str) -> str | None:
    """The charset in which a caption can replace this block's, with no other field's bytes changed.

    An older one that is not declared cannot be known, and most programs take it for Windows-1252.
    None if that lacks one of the caption's letters, or if we would not read the caption back.
    """
    numbers, values, declared = _iptc_texts(block)
    others = [value for each, value in zip(numbers, values, strict=True) if each != _IPTC_NUMBERS["caption"]]
    is_utf8 = all(each.decode(errors="ignore").encode() == each for each in others)
    charset = declared or ("utf-8" if is_utf8 else "cp1252")
    with contextlib.suppress(UnicodeError):
        if _decode_fields([*others, caption.encode(charset)], declared)[-1] == caption:
            return charset
    return None


def _iptc_texts(block: bytes) -> tuple[list[int], list[bytes], str | None]:
    """The numbers and values of its fields of text, and the charset that it declares."""
    numbers, values, declared, start = [], [], None, 0
    while len(block) >= start + 5 and block[start] == 0x1C:
        record, number, size = struct.unpack_from(">BBH", block, start + 1)
        start += 5
        if size & 0x8000:  # then it counts the bytes that hold the real size
            width = size & 0x7FFF
            size, start = int.from_bytes(block[start : start + width]), start + width
        value, start = block[start : start + size], start + size
        if (record, number) == _IPTC_CHARSET:
            declared = next((name for escape, name in _ISO_2022.items() if re.search(escape, value)), None)
        elif record == 2 and 0 < number < 200 and number != 125:  # the rest are binary, as a preview is
            numbers.append(number)
            values.append(value)
    return numbers, values, declared


def _is_iptc_newer(resources: dict[int, bytes]) -> bool:
    """A program that writes both leaves a digest of the IPTC, which one that edits only IPTC spoils."""
    block, digest = resources.get(_IPTC_RESOURCE, b""), resources.get(_DIGEST_RESOURCE, b"")
    current = (hashlib.md5(each, usedforsecurity=False).digest() for each in (block, block.rstrip(b"\0")))
    return any(digest) and digest not in current


def _edits(iptc: Fields, xmp: Fields) -> Fields:
    """IPTC limits its fields' lengths, so the mere start of XMP's value is no edit."""
    return {
        name: values
        for name, values in iptc.items()
        if not all(any(whole.startswith(value) for whole in xmp.get(name, [])) for value in values)
    }


def _resources(image: Image.Image, info: dict[Any, Any]) -> dict[int, bytes]:
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        return _tiff_resources(image.tag_v2)
    if content := _raw_profile(info, "iptc") or _raw_profile(info, "8bim"):
        return photoshop_resources(content) or {_IPTC_RESOURCE: content}
    # Pillow's own reading loses a resource that runs on into the next segment.
    return photoshop_resources(b"".join(_jpeg_segments(image, b"Photoshop 3.0\0")))


def _jpeg_segments(image: Image.Image, label: bytes) -> list[bytes]:
    segments = image.applist if isinstance(image, JpegImagePlugin.JpegImageFile) else []
    return [content.removeprefix(label) for _, content in segments if content.startswith(label)]


def _tiff_resources(directory: Any) -> dict[int, bytes]:
    tags = directory._tagdata  # raw, since Photoshop declares IPTC's bytes to be numbers
    block = tags.get(TiffImagePlugin.IPTC_NAA_CHUNK)
    resources = photoshop_resources(tags.get(TiffImagePlugin.PHOTOSHOP_CHUNK, b""))
    return resources | ({_IPTC_RESOURCE: block} if block else {})


def photoshop_resources(content: bytes) -> dict[int, bytes]:
    resources, start = {}, content.find(b"8BIM")
    while content.startswith(b"8BIM", start) and len(content) >= start + 12:
        number, name_size = struct.unpack_from(">HB", content, start + 4)
        start += 6 + (name_size + 2) // 2 * 2 + 4
        size = int.from_bytes(content[start - 4 : start])
        resources[number] = content[start : start + size]
        start += size + size % 2
    return resources


def _read_exif(exif: Image.Exif) -> Fields:
    inner = exif.get_ifd(IFD.Exif)
    return {
        name: [_exif_text(tag, exif.get(tag) or inner.get(tag)) for tag in tags]
        for name, tags in _EXIF_TAGS.items()
    }


def _exif_text(tag: Tag, value: Any) -> str:
    if isinstance(value, str):
        value = value.encode("latin-1", "replace")  # as Pillow decoded it, though most programs write UTF-8
    elif isinstance(value, tuple) and all(each in range(256) for each in value):
        value = bytes(value)
    if not isinstance(value, bytes):
        return ""
    encoding = "utf-16-le" if tag.name.startswith("XP") else None
    if tag == Tag.UserComment and value[:8].rstrip(b"\0").upper() in (b"", b"ASCII", b"JIS", b"UNICODE"):
        charset, value = value[:8].rstrip(b"\0").upper(), value[8:]
        encoding = _unicode_form(value) if charset == b"UNICODE" else {b"JIS": "shift_jis"}.get(charset)
    if encoding and encoding.startswith("utf-16"):
        return value.decode(encoding, "ignore").partition("\0")[0].lstrip("\ufeff")
    with contextlib.suppress(UnicodeDecodeError):  # cameras keep binary data in the comment
        return "" if _CONTROL.search(text := _decode_fields([value], encoding)[0]) else text
    return ""


def _unicode_form(comment: bytes) -> str:
    """EXIF 3 means UTF-8 by "UNICODE". Before it, programs wrote UTF-16 in either byte order."""
    with contextlib.suppress(UnicodeDecodeError):
        if " ".join(comment.rstrip(b"\0").decode().split()).isprintable():
            return "utf-8"
    is_big = comment.startswith(b"\xfe\xff") or comment[::2].count(0) > comment[1::2].count(0)
    return "utf-16-be" if is_big else "utf-16-le"


def _read_png_text(info: dict[Any, Any]) -> Fields:
    values = {name: info[key] for name, key in _PNG_KEYS.items() if key in info}
    return {
        name: [text] if isinstance(text, PngImagePlugin.iTXt) else _decode_fields([text.encode("latin-1")])
        for name, text in values.items()
    }


def _raw_profile(info: dict[Any, Any], name: str) -> bytes:
    """As ExifTool keeps one in a PNG: a line for its name, one for its size, and then hexadecimal."""
    with contextlib.suppress(ValueError):
        return bytes.fromhex("".join(info.get(f"Raw profile type {name}", "").strip().split("\n")[2:]))
    return b""


def _decode_fields(values: Sequence[bytes], declared: str | None = None) -> list[str]:
    """Those that are not in the declared charset, or else in UTF-8, are decoded together.

    One field is too short to tell a charset by. Fields are padded with zeros, and cut at a number of bytes.
    """
    values = [each.partition(b"\0")[0] for each in values]
    texts: dict[bytes, str] = {}
    for value in values:
        try:
            texts[value] = value.decode(declared or "utf-8")
        except UnicodeDecodeError as error:
            is_utf8 = declared == "utf-8" or not value[: error.start].isascii()
            if is_utf8 and error.reason == "unexpected end of data":
                texts[value] = value[: error.start].decode()
    if unknown := [each for each in dict.fromkeys(values) if each not in texts]:
        lines = iter(decode(b"\n".join(unknown)).split("\n"))
        texts |= {each: "\n".join(next(lines, "") for _ in each.split(b"\n")) for each in unknown}
    return [texts[each] for each in values]
