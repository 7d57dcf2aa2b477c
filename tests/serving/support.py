"""What the server's tests share."""

import base64
import io
import json
import subprocess
import threading
import time

import numpy as np
import torch
from PIL import ExifTags, Image, ImageDraw

from tell.encoders.regions import Detector
from tell.models.captioner import Caption, Captioner

STORY = "Nina Patel won a prize.\n\nThe rain held off, and roads were closed all day."
SCENES = [
    "Mayor Ann Lee cuts the ribbon on the new bridge in Leeds.",
    "Captain Tom Okafor steers the last ferry across the river Aire.",
    "Engineer Priya Nair stands beside the steel cables at Hunslet.",
]
THREE_MARKS = "\n\n".join(
    f"[photo]\n\n{scene}\n\nIt was, they said, a long time in coming." for scene in SCENES
)
WORDS_READ = 50  # by the model of the fixture `echo`
RED, BLUE = (220, 20, 20), (20, 20, 220)


@Detector.register("test_colour")
class ColourDetector(Detector):
    """Boxes the pixels of one colour, so that a test knows where a face or an object must be drawn."""

    name = "test_colour"

    def __init__(self, channel: int) -> None:
        self.channel = channel

    def load(self):
        return torch.nn.Identity()

    def detect(self, image):
        box = box_of_colour(image, self.channel)
        return torch.tensor([box] if box else [], dtype=torch.float32).view(-1, 4)


class Echo(Captioner):
    """Repeats the first paragraph. Each batch waits until `go` is set. The text `crash` crashes it."""

    def __init__(self) -> None:
        self.batches, self.started, self.go = [], threading.Event(), threading.Event()
        self.go.set()

    def caption(self, examples):
        texts = [example.passage.text.split("\n")[0] for example in examples]
        self.batches.append(texts)
        self.started.set()
        assert self.go.wait(120)
        if "crash" in texts:
            raise RuntimeError("a fault in /secret/folder")
        return [Caption(text) for text in texts]


def box_of_colour(image, channel):
    """Around the pixels in which this channel far outshines the others, if there are any."""
    pixels = np.asarray(image.convert("RGB"), dtype=int)
    others = np.delete(pixels, channel, axis=2).max(axis=2)
    return Image.fromarray(pixels[..., channel] - others > 120).getbbox()


def marked_photo(size=(320, 240), kind="JPEG", orientation=1):
    """Upright, it has `size`, a red mark at the upper left and a blue one at the lower right."""
    image = Image.new("RGB", size, (235, 235, 235))
    for colour, box in ((RED, (0.1, 0.15, 0.3, 0.45)), (BLUE, (0.6, 0.55, 0.95, 0.85))):
        ImageDraw.Draw(image).rectangle(
            [share * side for share, side in zip(box, size * 2, strict=True)], colour
        )
    undo = {5: Image.Transpose.TRANSPOSE, 6: Image.Transpose.ROTATE_90, 8: Image.Transpose.ROTATE_270}
    exif, buffer = Image.Exif(), io.BytesIO()
    exif[ExifTags.Base.Orientation] = orientation
    (image if orientation == 1 else image.transpose(undo[orientation])).save(buffer, kind, exif=exif)
    return buffer.getvalue()


def xmp(people=(), city="", date="", caption="", alt_text="", extra=""):
    """A packet, as a photo or a sidecar holds it."""

    def listed(tag, kind, values):
        language = ' xml:lang="x-default"' * (kind == "Alt")
        items = "".join(f"<rdf:li{language}>{each}</rdf:li>" for each in values if each)
        return items and f"<{tag}><rdf:{kind}>{items}</rdf:{kind}></{tag}>"

    return (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        '<rdf:Description rdf:about="" xmlns:dc="http://purl.org/dc/elements/1.1/" '
        'xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmlns:photoshop="http://ns.adobe.com/photoshop/1.0/" '
        'xmlns:Iptc4xmpCore="http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/" '
        'xmlns:Iptc4xmpExt="http://iptc.org/std/Iptc4xmpExt/2008-02-29/">'
        + listed("Iptc4xmpExt:PersonInImage", "Bag", people)
        + listed("dc:description", "Alt", [caption])
        + listed("Iptc4xmpCore:AltTextAccessibility", "Alt", [alt_text])
        + (city and f"<photoshop:City>{city}</photoshop:City>")
        + (date and f"<photoshop:DateCreated>{date}</photoshop:DateCreated>")
        + f"{extra}</rdf:Description></rdf:RDF></x:xmpmeta>"
    ).encode()


def tagged(content, **fields):
    """A JPEG of that picture, with the fields of `xmp`."""
    Image.open(io.BytesIO(content)).save(buffer := io.BytesIO(), "JPEG", xmp=xmp(**fields))
    return buffer.getvalue()


def tags_in(folder):
    """What ExifTool finds in each file under a folder, by the file's path there."""
    found = json.loads(subprocess.check_output(["exiftool", "-json", "-r", "."], cwd=folder))
    return {each["SourceFile"].removeprefix("./"): each for each in found}


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def encoded(content):
    return base64.b64encode(content).decode()


def news_page(*photos, words="Nina Patel"):
    """An article with a figure for each address in `photos`."""
    filler = "The fair has been held in the town for many years, and it draws people from the whole county. "
    figures = "".join(
        f'<p>{words} won prize number {number} on Saturday. {filler}</p><figure><img src="{url}" width="800" '
        f'height="600"><figcaption>The published caption of photo {number}.</figcaption></figure>'
        for number, url in enumerate(photos, 1)
    )
    return (
        "<!doctype html><html><head><title>Oslo holds its fair</title></head><body><article>"
        f"<h1>Oslo holds its fair</h1><p>{filler * 2}</p>{figures}<p>{filler * 3}</p></article></body></html>"
    )
