"""A made-up newsroom, whose captions need both the text and the photo.

A caption reads "<name> with the <colour> <thing>." The name stands only in the paragraph before
the photo, while the article names other people elsewhere. The colour and the thing are only drawn.
"""

import hashlib
import io
import logging
from collections.abc import Iterator
from pathlib import Path
from random import Random

from PIL import Image

from tell.common.files import atomic, cache_dir
from tell.config.scalars import NonNegativeInt
from tell.data.article import Article, Paragraph, Photo
from tell.data.readers.drawings import COLOURS, THINGS, draw_scene
from tell.data.readers.reader import DatasetReader

logger = logging.getLogger(__name__)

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
