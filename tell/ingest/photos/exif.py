"""The text in EXIF, with the tags that Windows adds."""

from typing import Any

from PIL import Image
from PIL.ExifTags import IFD
from PIL.ExifTags import Base as Tag

from tell.ingest.photos.fields import Field, Fields, field_text

_TAGS: dict[Field, tuple[Tag, ...]] = {
    "caption": (Tag.ImageDescription, Tag.XPComment, Tag.UserComment),
    "headline": (Tag.XPSubject,),
    "title": (Tag.XPTitle,),
    "keywords": (Tag.XPKeywords,),
    "camera_date": (Tag.DateTimeOriginal, Tag.DateTimeDigitized),
    "creator": (Tag.Artist, Tag.XPAuthor),
    "camera": (Tag.Make, Tag.Model, Tag.Software),
}
_COMMENT_CHARSETS = {b"ASCII\0\0\0": None, b"\0" * 8: None, b"JIS\0\0\0\0\0": "shift_jis"}


def read_exif(exif: Image.Exif) -> Fields:
    """Raises ValueError for text in an unknown charset."""
    values = exif.get_ifd(IFD.Exif) | {
        tag: exif.get(tag) for tags in _TAGS.values() for tag in tags if tag in exif
    }
    fields = {field: [_text(tag, values.get(tag)) for tag in tags] for field, tags in _TAGS.items()}
    return fields | {"keywords": fields["keywords"][0].split(";")}


def _text(tag: Tag, value: Any) -> str:
    if isinstance(value, str):
        value = value.encode("latin-1", "replace")  # as Pillow decoded it, though most programs write UTF-8
    elif isinstance(value, tuple) and all(each in range(256) for each in value):
        value = bytes(value)
    if not isinstance(value, bytes):
        return ""
    if tag.name.startswith("XP"):
        return _wide(value, "utf-16-le")
    if tag == Tag.UserComment:
        charset, comment = value[:8], value[8:]
        if charset.upper() == b"UNICODE\0":
            # Programs disagree on the byte order. In the right one, the zeros are the high bytes.
            is_big = comment.startswith(b"\xfe\xff") or comment[::2].count(0) > comment[1::2].count(0)
            return _wide(comment, "utf-16-be" if is_big else "utf-16-le")
        if charset in _COMMENT_CHARSETS:
            return field_text(comment, _COMMENT_CHARSETS[charset])
    return field_text(value)


def _wide(raw: bytes, encoding: str) -> str:
    return raw.decode(encoding, "ignore").partition("\0")[0].lstrip("\ufeff")
