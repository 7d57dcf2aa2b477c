"""Measures a photo before anything decodes it, and makes the copy that a browser shows."""

import base64
import io
from pathlib import Path
from typing import Any

from tell.common.errors import DataError
from tell.data.images import load_image, open_image
from tell.serving.refusals import Refusal, refusal_of

_PREVIEW_SIDE = 1400


def check_size(content: bytes, label: str, most_pixels: int) -> None:
    """Reads the file's header alone."""
    try:
        with open_image(Path(label), content) as stored:
            width, height = stored.size
    except DataError as error:
        raise refusal_of(error) from None
    if width * height > most_pixels:
        raise Refusal(
            413,
            f"{label} is {width:,} by {height:,} pixels, and the limit is {most_pixels / 1e6:g} megapixels. "
            "Save it smaller.",
        )


def make_preview(content: bytes, label: str) -> dict[str, Any]:
    """The model's own reading of the file, so that no browser can turn or crop it differently."""
    try:
        image = load_image(Path(label), content)
    except DataError as error:
        raise refusal_of(error) from None
    image.thumbnail((_PREVIEW_SIDE, _PREVIEW_SIDE))
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=88)
    url = f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"
    return {"url": url, "width": image.width, "height": image.height}
