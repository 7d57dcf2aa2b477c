"""Photos with metadata, written as picture desks' programs write it."""

import hashlib
import io
import json
import os
import shutil
import struct
import subprocess
import zlib
from pathlib import Path
from xml.sax.saxutils import escape

import pytest
from PIL import Image, PngImagePlugin, TiffImagePlugin, TiffTags

NAMESPACES = {
    "dc": "http://purl.org/dc/elements/1.1/",
    "photoshop": "http://ns.adobe.com/photoshop/1.0/",
    "ext": "http://iptc.org/std/Iptc4xmpExt/2008-02-29/",
    "mm": "http://ns.adobe.com/xap/1.0/mm/",
    "mwg": "http://www.metadataworkinggroup.com/schemas/regions/",
}
IPTC = {"title": 5, "keywords": 25, "date": 55, "creator": 80, "city": 90, "country": 101, "headline": 105}
IPTC |= {"instructions": 40, "credit": 110, "caption": 120}
UTF_8 = b"\x1b%G"


def packet(elements="", attributes=""):
    declared = " ".join(f'xmlns:{prefix}="{name}"' for prefix, name in NAMESPACES.items())
    return (
        '<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?><x:xmpmeta xmlns:x="adobe:ns:meta/">'
        '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        f'<rdf:Description rdf:about="" {declared} {attributes}>{elements}</rdf:Description>'
        '</rdf:RDF></x:xmpmeta>    <?xpacket end="w"?>'
    )


def alternatives(name, texts):
    items = "".join(
        f'<rdf:li xml:lang="{language}">{escape(text)}</rdf:li>' for language, text in texts.items()
    )
    return f"<{name}><rdf:Alt>{items}</rdf:Alt></{name}>"


def xmp(caption=None, title=None, people=(), **photoshop):
    texts = {"dc:description": caption, "dc:title": title}
    elements = [alternatives(name, {"x-default": text}) for name, text in texts.items() if text]
    elements += [f"<photoshop:{name}>{escape(text)}</photoshop:{name}>" for name, text in photoshop.items()]
    names = "".join(f"<rdf:li>{name}</rdf:li>" for name in people)
    return packet("".join(elements) + f"<ext:PersonInImage><rdf:Bag>{names}</rdf:Bag></ext:PersonInImage>")


def iptc(encoding="utf-8", declared=UTF_8, **fields):
    datasets = [(1, 90, declared)] if declared else []
    for name, value in fields.items():
        for each in value if isinstance(value, list) else [value]:
            datasets.append((2, IPTC[name], each if isinstance(each, bytes) else each.encode(encoding)))
    return b"".join(struct.pack(">BBBH", 0x1C, *tag, len(raw)) + raw for *tag, raw in datasets)


def save(name, xmp=None, iptc=None, exif=None, digest_of=None):
    """Each name gets a picture of its own. `digest_of` is the IPTC as it was when the XMP was written."""
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    image = Image.frombytes("RGB", (8, 8), hashlib.shake_128(str(name).encode()).digest(192))
    tags = Image.Exif()
    for tag, value in (exif or {}).items():
        (tags.get_ifd(0x8769) if 0x9000 <= tag < 0x9C00 else tags)[tag] = value
    resources = _resource(0x0404, iptc) if iptc else b""
    if digest_of:
        resources += _resource(0x0425, hashlib.md5(digest_of).digest())

    if path.suffix == ".tif":
        directory = TiffImagePlugin.ImageFileDirectory_v2()
        directory.update(exif or {})
        for tag, value in ((700, xmp and xmp.encode()), (33723, iptc)):
            if value:
                directory.tagtype[tag] = TiffTags.UNDEFINED
                directory[tag] = value
        image.save(path, tiffinfo=directory)
    elif path.suffix == ".png":
        chunks = PngImagePlugin.PngInfo()
        if iptc:
            chunks.add_text(
                "Raw profile type iptc", f"\nIPTC profile\n{len(resources)}\n{resources.hex()}\n", True
            )
        image.save(path, pnginfo=chunks, exif=tags)
        if xmp:  # after the pixels, where some programs put it
            chunk, content = b"iTXtXML:com.adobe.xmp\0\0\0\0\0" + xmp.encode(), path.read_bytes()
            chunk = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
            path.write_bytes(content[:-12] + chunk + content[-12:])
    else:
        segment = b"Photoshop 3.0\0" + resources
        extra = b"\xff\xed" + struct.pack(">H", len(segment) + 2) + segment if iptc else b""
        image.save(path, exif=tags, xmp=(xmp or "").encode(), extra=extra)
    return path


def _resource(number, content):
    return b"8BIM" + struct.pack(">HHI", number, 0, len(content)) + content + b"\0" * (len(content) % 2)


def raw(name, xmp=None, orientation=1, caption=None):
    """A DNG that LibRaw reads: a grey thumbnail of 8 by 8, a sensor's data, and a red preview of 96 by 64."""
    preview = io.BytesIO()
    Image.new("RGB", (96, 64), "red").save(preview, "JPEG")
    content = bytearray(b"II*\0\0\0\0\0")

    def append(data):
        content.extend(data + b"\0" * (len(data) % 2))
        return len(content) - len(data) - len(data) % 2

    def directory(size, pixels, tags):
        entries = []
        tags |= {256: [size[0]], 257: [size[1]], 273: [append(pixels)], 278: [size[1]], 279: [len(pixels)]}
        for tag, value in sorted(tags.items()):
            kind, data = (
                (4, struct.pack(f"<{len(value)}I", *value)) if isinstance(value, list) else (1, value)
            )
            kind = 2 if tag in (270, 271, 272) else kind
            place = data.ljust(4, b"\0") if len(data) <= 4 else struct.pack("<I", append(data))
            entries.append(struct.pack("<HHI", tag, kind, len(value)) + place)
        return append(struct.pack("<H", len(entries)) + b"".join(entries) + bytes(4))

    colour = {254: [1], 258: [8, 8, 8], 277: [3]}
    sensor = {
        254: [0],
        258: [16],
        259: [1],
        262: [32803],
        277: [1],
        33421: [2, 2],
        33422: bytes([0, 1, 1, 2]),
    }
    inner = [
        directory((192, 128), bytes(192 * 128 * 2), sensor),
        directory((96, 64), preview.getvalue(), colour | {259: [7], 262: [6]}),
    ]
    tags = {
        259: [1],
        262: [2],
        271: b"Acme\0",
        272: b"One\0",
        274: [orientation],
        330: inner,
        50706: b"\1\4\0\0",
    }
    tags |= {700: xmp.encode()} if xmp else {}
    tags |= {270: f"{caption}\0".encode()} if caption else {}
    content[4:8] = struct.pack("<I", directory((8, 8), b"\x80" * 192, colour | tags))
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content)
    return Path(name)


def heic(name):
    """A red picture of 64 by 48, from a file, since pi-heif has no encoder."""
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copyfile(Path(__file__).with_name("red.heic"), name))


needs_exiftool = pytest.mark.skipif(
    not shutil.which("exiftool") and not os.environ.get("TELL_REQUIRE_EXIFTOOL"), reason="needs ExifTool"
)


def exiftool(*arguments):
    return subprocess.run(["exiftool", *map(str, arguments)], capture_output=True, check=True).stdout


def tags_of(*paths):
    """Each file's tags as ExifTool reads them, by group and name, such as "XMP:Description"."""
    return json.loads(exiftool("-json", "-G", "-a", "--System:all", "--Composite:all", *paths))
