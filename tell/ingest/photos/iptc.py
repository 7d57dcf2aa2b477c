"""IPTC's older form, IIM, and the Photoshop resources that carry it.

Pillow has a reader, but it leaves out PNG, and gives nothing where padding follows the last field.
"""

import hashlib
import struct
from collections.abc import Iterator, Mapping

from tell.common.limits import METADATA_BYTES
from tell.ingest.photos.fields import Field, Fields, field_text

IPTC_RESOURCE = 0x0404

_DIGEST_RESOURCE = 0x0425
_MARKER = 0x1C
_CHARSET = (1, 90)
_DATASETS: dict[Field, int] = {
    "title": 5,
    "keywords": 25,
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
}
# By the last byte of an ISO 2022 escape. Latin-1 is left out, since what declares it is often Windows-1252.
_ISO_8859 = {b"B": 2, b"C": 3, b"D": 4, b"L": 5, b"G": 6, b"F": 7, b"H": 8, b"M": 9, b"b": 15}


def read_iptc(block: bytes) -> Fields:
    """Raises ValueError for text in an unknown charset, and LimitError."""
    METADATA_BYTES.check(len(block), "its IPTC")
    datasets = list(_datasets(block))
    encoding = _encoding(dict(datasets).get(_CHARSET, b""))
    return {
        field: [field_text(raw, encoding) for tag, raw in datasets if tag == (2, number)]
        for field, number in _DATASETS.items()
    }


def is_newer_than_xmp(resources: Mapping[int, bytes]) -> bool:
    """A program that writes both leaves a digest of the IPTC, which one that edits only IPTC spoils."""
    block, digest = resources.get(IPTC_RESOURCE, b""), resources.get(_DIGEST_RESOURCE, b"")
    current = (hashlib.md5(each, usedforsecurity=False).digest() for each in (block, block.rstrip(b"\0")))
    return any(digest) and digest not in current


def photoshop_resources(content: bytes) -> dict[int, bytes]:
    resources, start = {}, content.find(b"8BIM")
    while content.startswith(b"8BIM", start) and len(content) >= start + 12:
        number, name_size = struct.unpack_from(">HB", content, start + 4)
        start += 6 + (name_size + 2) // 2 * 2 + 4
        size = int.from_bytes(content[start - 4 : start])
        resources[number] = content[start : start + size]
        start += size + size % 2
    return resources


def _datasets(block: bytes) -> Iterator[tuple[tuple[int, int], bytes]]:
    start = 0
    while len(block) >= start + 5 and block[start] == _MARKER:
        record, number, size = struct.unpack_from(">BBH", block, start + 1)
        start += 5
        if size & 0x8000:  # then it counts the bytes that hold the real size
            width = size & 0x7FFF
            size, start = int.from_bytes(block[start : start + width]), start + width
        yield (record, number), block[start : start + size]
        start += size


def _encoding(declared: bytes) -> str | None:
    for escape in declared.split(b"\x1b"):
        if escape.startswith((b"%G", b"%/")):
            return "utf-8"
        if escape[:1] in (b"-", b".", b"/") and escape[1:2] in _ISO_8859:
            return f"iso8859-{_ISO_8859[escape[1:2]]}"
    return None
