"""The synthetic newsroom's photos: one coloured thing in a plain landscape."""

import math
from random import Random

from PIL import Image, ImageDraw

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
