"""A synthetic corpus of NYTimes800k's shape, and small synthetic features for it."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from tell.common.files import atomic
from tell.data import Example
from tell.data.batch import Features
from tell.data.corpus import ARTICLES
from tell.data.dataset import Dataset
from tell.encoders import Encoder, Extractor
from tell.encoders.features import FeatureSource, key_measure
from tell.encoders.store import KEY

# The paper's table 1 has 974 words an article, 18 a caption, and 1.8 photos an article.
PARAGRAPHS, PARAGRAPH_WORDS, CAPTION_WORDS, PHOTOS = 20, 49, 18, 2
IMAGE_FILES = 500
POSITIONS, WIDTH = 16, 8

_POOL = 20_000  # paragraphs and captions to draw from
_SHARD_SIZE = 2000
_WORDS = (
    "the of a to in and on at for was said he she it that with by from as new city year last vote team plan "
    "court police school market people state York Maria Novak Okafor Tuesday minister company season"
)


def write_corpus(folder: Path, examples: int) -> None:
    """The photos share a few image files. Every article has a title of its own, so no two windows agree."""
    random, words = np.random.default_rng(0), np.array(_WORDS.split())

    def texts(length: int) -> list[str]:
        sizes = random.integers(length // 2, length * 3 // 2 + 1, _POOL)
        return [" ".join(random.choice(words, size).tolist()).capitalize() + "." for size in sizes]

    (folder / "images").mkdir(parents=True, exist_ok=True)
    for number in range(IMAGE_FILES):
        Image.new("RGB", (32, 32), (number % 256, number // 256, 0)).save(folder / f"images/{number}.png")
    paragraphs = [json.dumps({"type": "paragraph", "text": text}) for text in texts(PARAGRAPH_WORDS)]
    captions = texts(CAPTION_WORDS)
    with atomic(folder / ARTICLES) as temporary, temporary.open("w", encoding="utf-8") as stream:
        for first in range(0, examples, PHOTOS):
            body = [paragraphs[each] for each in random.integers(_POOL, size=PARAGRAPHS).tolist()]
            for number in range(first, min(first + PHOTOS, examples)):
                photo = {"path": f"images/{number % IMAGE_FILES}.png", "caption": captions[number % _POOL]}
                body.insert(number % PARAGRAPHS, json.dumps({"type": "image", "id": str(number)} | photo))
            stream.write(
                f'{{"id": "{first}", "title": "Synthetic story {first}", "body": [{", ".join(body)}]}}\n'
            )


def write_features(source: FeatureSource, dataset: Dataset, row: Features | None = None) -> None:
    """Straight onto the folder, since filling is not what is measured. Every example gets a copy of `row`."""
    (column,) = dataset.columns("Finding keys", [key_measure(source)])
    keys = np.unique(column.data.view(KEY))
    keys = keys[~source.folder.holds(keys)].view(f"V{KEY.itemsize}")
    rows = [row or {"vectors": torch.randn(POSITIONS, WIDTH).half()}] * _SHARD_SIZE
    for first in range(0, len(keys), _SHARD_SIZE):
        source.folder.add(dict(zip(keys[first : first + _SHARD_SIZE].tolist(), rows, strict=False)))
    source.refresh()


class _StoredOnly(Extractor):
    def __init__(self, of_photo: bool) -> None:
        self.of_photo = of_photo

    def content(self, example: Example) -> bytes:
        """Photos that share a file still get features of their own."""
        return (str(example.photo.id) if self.of_photo else example.passage.text).encode()

    def extract(self, examples: Sequence[Example]) -> list[Features]:
        raise RuntimeError("The benchmark's store lacks a feature. Is the disk full?")


class SmallEncoder(Encoder):
    def __init__(self, of_photo: bool) -> None:
        super().__init__()
        self.width, self.extractor = WIDTH, _StoredOnly(of_photo)
