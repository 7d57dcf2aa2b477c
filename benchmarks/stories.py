"""Synthetic articles and photos of a real one's size, so that timing needs no data."""

from pathlib import Path
from random import Random

from tell.data.synthetic import FIRST_NAMES, LAST_NAMES, draw_scene

PHOTO_SIZE = (1024, 768)
_SENTENCES = (
    "{} opened the new bridge over the river on Monday, after four years of work.",
    "The council had feared that the cost would double, said {}, who chairs its finance committee.",
    "Shops on the north bank expect more trade, though {} doubts that it will last.",
    "{} has run the ferry since 1998, and will make a last crossing in June.",
    "Engineers led by {} sank twelve piers through the clay to reach the rock below.",
    "Schools closed for the day, and {} brought a brass band.",
)


def article_text(seed: int, paragraphs: int = 16) -> str:
    """A paragraph has about 55 tokens."""
    random = Random(seed)

    def paragraph() -> str:
        return " ".join(
            each.format(f"{random.choice(FIRST_NAMES)} {random.choice(LAST_NAMES)}")
            for each in random.sample(_SENTENCES, 3)
        )

    return "\n\n".join(paragraph() for _ in range(paragraphs))


def write_photo(seed: int, folder: Path) -> Path:
    path = folder / f"{seed}.jpg"
    draw_scene("red", "tent", Random(seed)).resize(PHOTO_SIZE).save(path, quality=90)
    return path
