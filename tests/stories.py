"""A short story and photos for it, for the tests of captioning."""

import json

from PIL import Image, ImageDraw

TITLE = "Leeds opens a new bridge"
MAYOR = "Mayor Ann Lee opened the Aire Footbridge in Leeds on Monday."
RAIN = "It rained for much of the day there."
ENGINEER = "The work took two years, said Priya Nair."
STORY = "\n\n".join([TITLE, MAYOR, RAIN, ENGINEER])


def draw(colour="red", size=(96, 64)):
    image = Image.new("RGB", size, "white")
    ImageDraw.Draw(image).ellipse((0, 0, size[0] // 2, size[1] // 2), colour)
    return image


def save_photo(path, colour="red", size=(96, 64)):
    path.parent.mkdir(parents=True, exist_ok=True)
    draw(colour, size).save(path)
    return path


def story(*photos, texts=(MAYOR, RAIN, ENGINEER), **fields):
    """A corpus's record, with the photos at the top. Each is a path, or its own keys."""
    images = [{"type": "image"} | ({"path": each} if isinstance(each, str) else each) for each in photos]
    return {"title": TITLE, "body": [*images, *({"type": "paragraph", "text": t} for t in texts)], **fields}


def read_lines(text):
    return [json.loads(line) for line in text.splitlines()]
