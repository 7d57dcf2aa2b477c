"""XMP, from a sidecar file or from inside a photo."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from defusedxml import ElementTree

from tell.common.files import decode
from tell.common.limits import METADATA_BYTES, METADATA_NESTING
from tell.ingest.photos.fields import Field, Fields

_RDF = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}"
_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"
_DC = "{http://purl.org/dc/elements/1.1/}"
_PHOTOSHOP = "{http://ns.adobe.com/photoshop/1.0/}"
_EXIF = "{http://ns.adobe.com/exif/1.0/}"
_TIFF = "{http://ns.adobe.com/tiff/1.0/}"
_IPTC = "{http://iptc.org/std/Iptc4xmpExt/2008-02-29/}"
_REGIONS = "{http://www.metadataworkinggroup.com/schemas/regions/}"
_SHOWN = f"{_IPTC}LocationShown"
_CREATED = f"{_IPTC}LocationCreated"

# A property, or a property and a field anywhere inside it.
_PROPERTIES: dict[Field, list[str | tuple[str, str]]] = {
    "caption": [f"{_DC}description", f"{_TIFF}ImageDescription", f"{_EXIF}UserComment"],
    "headline": [f"{_PHOTOSHOP}Headline"],
    "title": [f"{_DC}title"],
    "people": [
        f"{_IPTC}PersonInImage",
        (f"{_IPTC}PersonInImageWDetails", f"{_IPTC}PersonName"),
        "{http://xmp.gettyimages.com/gift/1.0/}Personality",
        "{http://ns.iview-multimedia.com/mediapro/1.0/}People",
        (f"{_REGIONS}Regions", f"{_REGIONS}Name"),
        (
            "{http://ns.microsoft.com/photo/1.2/}RegionInfo",
            "{http://ns.microsoft.com/photo/1.2/t/Region#}PersonDisplayName",
        ),
    ],
    "keywords": [f"{_DC}subject"],
    "date": [f"{_PHOTOSHOP}DateCreated"],
    "camera_date": [f"{_EXIF}DateTimeOriginal", "{http://ns.adobe.com/xap/1.0/}CreateDate"],
    "credit": [f"{_PHOTOSHOP}Credit"],
    "creator": [f"{_DC}creator"],
    "camera": [f"{_TIFF}Make", f"{_TIFF}Model"],
}
_PLACES: dict[Field, tuple[str, str]] = {
    "location": ("{http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/}Location", f"{_IPTC}Sublocation"),
    "city": (f"{_PHOTOSHOP}City", f"{_IPTC}City"),
    "state": (f"{_PHOTOSHOP}State", f"{_IPTC}ProvinceState"),
    "country": (f"{_PHOTOSHOP}Country", f"{_IPTC}CountryName"),
}
_PROPERTIES |= {field: [plain, (_SHOWN, part), (_CREATED, part)] for field, (plain, part) in _PLACES.items()}

_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f]|&#(?:0*[0-8]|x0*[0-8bcef]);")
_DECLARATION = re.compile(r"<\?xml\s[^<>]*>")


def read_xmp(packet: bytes, subject: object) -> Fields:
    """Raises ValueError or SyntaxError for a damaged one, and a LimitError that begins with `subject`."""
    METADATA_BYTES.check(len(packet), subject)
    text = _DECLARATION.sub("", _CONTROL.sub(" ", decode(packet)), count=1)
    root = ElementTree.fromstring(text[: text.rfind(">") + 1].lstrip("\ufeff"))
    _check_nesting(root, subject)
    # Descriptions deeper down are of other pictures, such as those that this one was made from.
    descriptions = [each for rdf in root.iter(f"{_RDF}RDF") for each in rdf]
    return {
        field: [value for name in names for each in descriptions for value in _values(each, name)]
        for field, names in _PROPERTIES.items()
    }


def _check_nesting(root: Element, subject: object) -> None:
    level = [root]
    for _ in range(METADATA_NESTING.most):
        level = [child for element in level for child in element]
    if level:
        raise METADATA_NESTING.refusal(subject)


def _values(owner: Element, name: str | tuple[str, str]) -> Iterator[str]:
    if isinstance(name, tuple):
        for structure in owner.iterfind(name[0]):
            for part in structure.iter():
                yield from _values(part, name[1])
        return
    if name in owner.attrib:
        yield owner.attrib[name]
    for element in owner.iterfind(name):
        items = element.findall(f"*/{_RDF}li") or [element]
        if element.find(f"{_RDF}Alt") is not None:
            items = sorted(items, key=_language_rank)[:1]
        yield from map(_text, items)


def _text(item: Element) -> str:
    return item.findtext(f".//{_RDF}value") or item.text or ""


def _language_rank(item: Element) -> tuple[bool, bool, bool]:
    language = item.get(_LANGUAGE, "").lower()
    return not _text(item).strip(), language != "x-default", language.partition("-")[0] != "en"
