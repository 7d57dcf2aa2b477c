"""Chooses the photos that a report embeds, and shrinks them."""

import base64
import io
import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from tell.common.errors import DataError
from tell.common.progress import Progress
from tell.data.images import load_image

logger = logging.getLogger(__name__)

_LONGEST_SIDE = 480
_JPEG_QUALITY = 72
_AT_RANDOM = 8  # for each of the highest, and of the lowest


def sampling_order(scores: Sequence[float]) -> list[int]:
    """All indices. Any first so many are a tenth the highest, a tenth the lowest, and the rest at random.

    So the first page has photos in either order of score.
    """
    ranked = np.argsort(scores, kind="stable").tolist()
    shuffled = np.random.default_rng(0).permutation(len(scores)).tolist()
    order = []
    for turn in range(len(scores)):
        order += [ranked[-1 - turn], ranked[turn], *shuffled[turn * _AT_RANDOM : (turn + 1) * _AT_RANDOM]]
    return list(dict.fromkeys(order))


def embed_photos(
    paths: Mapping[int, Path | None], order: Sequence[int], most: int | None
) -> dict[int, str | None]:
    """A data URL for the first `most` that can be read, and None for each that is missing or damaged."""
    present = {number: path for number in order if (path := paths[number]) and os.path.isfile(path)}  # noqa: PTH113
    photos: dict[int, str | None] = dict.fromkeys(number for number in order if number not in present)
    wanted = len(present) if most is None else min(most, len(present))
    lost = len(photos)
    with Progress("Embedding photos", wanted, "photos") as progress:
        for number, path in present.items():
            if len(photos) - lost == wanted:
                break
            try:
                photos[number] = _data_url(path)
                progress.advance(1)
            except DataError as error:
                logger.debug("%s.", error)
                photos[number], lost = None, lost + 1
    return photos


def _data_url(path: Path) -> str:
    image, buffer = load_image(path), io.BytesIO()
    image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    image.info.clear()  # a JPEG's comment would be written again, and may not be meant for readers
    image.save(buffer, "JPEG", quality=_JPEG_QUALITY, optimize=True)
    return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"
