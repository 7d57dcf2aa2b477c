"""A made-up newsroom, whose captions need both the text and the photo.

A caption reads "<name> with the <colour> <thing>." The name stands only in the paragraph before
the photo, while the article names other people elsewhere. The colour and the thing are only drawn.
"""

import hashlib
import io
import logging
import math
from collections.abc import Iterator
from pathlib import Path
from random import Random

from PIL import Image, ImageDraw

from tell.common.files import atomic, cache_dir
from tell.config.schema import NonNegativeInt
from tell.data.article import Article, Paragraph, Photo
from tell.data.readers import DatasetReader

logger = logging.getLogger(__name__)

Outline = list[tuple[float, float]]

COLOURS = {"red": (215, 35, 35), "blue": (30, 70, 215), "green": (25, 160, 55), "yellow": (245, 210, 20)}

_CIRCLE = [(0.65 * math.cos(n * math.pi / 16), 0.65 * math.sin(n * math.pi / 16) - 0.35) for n in range(32)]

# Polygons within the square from -1 to 1. The first is painted in the colour, and the rest dark.
THINGS: dict[str, list[Outline]] = {
    "balloon": [_CIRCLE, [(-0.03, 0.3), (0.03, 0.3), (0.03, 1), (-0.03, 1)]],
    "tent": [[(0, -0.8), (1, 0.8), (-1, 0.8)], [(0, 0.1), (0.2, 0.8), (-0.2, 0.8)]],
    "flag": [
        [(-0.7, -0.9), (0.9, -0.9), (0.9, 0.1), (-0.7, 0.1)],
        [(-0.8, -1), (-0.7, -1), (-0.7, 1), (-0.8, 1)],
    ],
    "star": [
        [(r * math.sin(n * math.pi / 5), -r * math.cos(n * math.pi / 5)) for n, r in enumerate([1, 0.45] * 5)]
    ],
}

FIRST_NAMES = ("Maria", "David", "Grace", "Omar", "Helen", "Victor", "Nina", "Samuel")
LAST_NAMES = ("Novak", "Okafor", "Tanaka", "Silva", "Fischer", "Patel", "Murphy", "Larsen")
_TOWNS = ("Bristol", "Denver", "Lisbon", "Oslo", "Perth", "Toronto")
_EVENTS = ("fair", "festival", "parade", "show")
_MENTIONS = (
    "{} won a prize.",
    "The judges praised {}.",
    "This year {} came first.",
    "{} arrived at dawn.",
    "A crowd cheered for {}.",
)
_FILLERS = ("Tickets sold out early.", "The rain held off.", "Roads were closed all day.", "A band played.")
_PHOTOS_PER_ARTICLE = 2


@DatasetReader.register("synthetic")
class SyntheticReader(DatasetReader):
    """The demo's generated newsroom. Each article has two photos.

    Args:
        train: Articles to train on.
        valid: Articles to validate on.
        test: Articles to test on.
        seed: Of the names and drawings.
    """

    synthetic = True

    def __init__(
        self,
        train: NonNegativeInt = 200,
        valid: NonNegativeInt = 15,
        test: NonNegativeInt = 30,
        seed: int = 0,
    ) -> None:
        self.sizes = {"train": train, "valid": valid, "test": test}
        self.seed = seed

    def read(self) -> Iterator[Article]:
        logger.info("This data is synthetic: generated articles and drawings, with invented people.")
        for split, size in self.sizes.items():
            for number in range(size):
                yield _article(f"synthetic-{split}-{number}", split, Random(f"{self.seed} {split} {number}"))


def _article(identifier: str, split: str, random: Random) -> Article:
    town, event = random.choice(_TOWNS), random.choice(_EVENTS)
    body: list[Paragraph | Photo] = [Paragraph(f"The {event} opened today.")]
    firsts, lasts = (random.sample(names, _PHOTOS_PER_ARTICLE) for names in (FIRST_NAMES, LAST_NAMES))
    for first, last in zip(firsts, lasts, strict=True):
        colour, thing = random.choice(list(COLOURS)), random.choice(list(THINGS))
        body += [
            Paragraph(random.choice(_MENTIONS).format(f"{first} {last}")),
            Photo(_save(draw_scene(colour, thing, random)), f"{first} {last} with the {colour} {thing}."),
            Paragraph(random.choice(_FILLERS)),
        ]
    return Article(
        body, title=f"{town} holds its {event}", id=identifier, split=split, extra={"source": "synthetic"}
    )


def _save(image: Image.Image) -> Path:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=90)
    path = cache_dir() / "synthetic" / f"{hashlib.sha256(buffer.getvalue()).hexdigest()[:24]}.jpg"
    if not path.exists():
        with atomic(path) as temporary:
            temporary.write_bytes(buffer.getvalue())
    return path


def draw_scene(colour: str, thing: str, random: Random) -> Image.Image:
    width, height = 320, 240
    sky, ground = random.randint(205, 245), random.randint(130, 175)
    image = Image.new("RGB", (width, height), (sky, sky, sky))
    canvas = ImageDraw.Draw(image)
    canvas.rectangle((0, random.randint(150, 200), width, height), fill=(ground, ground, ground))

    x, y, size = random.uniform(135, 185), random.uniform(105, 135), random.uniform(60, 85)
    paint = tuple(channel + random.randint(-10, 10) for channel in COLOURS[colour])
    for number, outline in enumerate(THINGS[thing]):
        canvas.polygon(
            [(x + size * dx, y + size * dy) for dx, dy in outline], fill=(50, 50, 50) if number else paint
        )
    return image
