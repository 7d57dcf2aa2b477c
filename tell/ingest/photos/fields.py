"""What XMP, IPTC and EXIF have in common."""

from typing import Literal

from tell.common.files import decode

Field = Literal[
    "caption",
    "headline",
    "title",
    "people",
    "keywords",
    "location",
    "city",
    "state",
    "country",
    "date",
    "camera_date",
    "credit",
    "creator",
    "camera",
]
Fields = dict[Field, list[str]]
"""One standard's values. Where a field takes only one, the best comes first."""


def field_text(raw: bytes, encoding: str | None = None) -> str:
    """Fields are padded with zeros, and cut at a number of bytes. Raises UnicodeDecodeError."""
    raw = raw.partition(b"\0")[0]
    try:
        return raw.decode(encoding) if encoding else decode(raw)
    except UnicodeDecodeError as error:
        if error.encoding == "utf-8" and error.end == len(raw):
            return field_text(raw[: error.start], encoding)
        if encoding:  # programs write their own charset under another's declaration
            return field_text(raw)
        raise
