"""What the server's tests share."""

import base64
import io
import threading
import time

import numpy as np
import torch
from PIL import ExifTags, Image, ImageDraw

from tell.encoders.regions import Detector
from tell.models.captioner import Caption, Captioner

STORY = "Nina Patel won a prize.\n\nThe rain held off, and roads were closed all day."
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
