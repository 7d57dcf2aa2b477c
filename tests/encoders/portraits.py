"""Drawn faces, which MTCNN takes for real ones."""

from PIL import Image, ImageDraw, ImageFilter

BACKGROUND = (90, 110, 130)


def draw_face(size):
    face = Image.new("RGB", (200, 200), BACKGROUND)
    canvas = ImageDraw.Draw(face)
    canvas.ellipse((38, 10, 162, 150), fill=(50, 35, 25))
    canvas.ellipse((48, 35, 152, 180), fill=(222, 175, 145))
    for x in (78, 122):
        canvas.ellipse((x - 16, 80, x + 16, 102), fill=(185, 135, 110))
        canvas.ellipse((x - 11, 87, x + 11, 97), fill=(235, 230, 225))
        canvas.ellipse((x - 5, 86, x + 5, 97), fill=(35, 25, 20))
        canvas.line((x - 14, 77, x + 14, 77), fill=(60, 40, 30), width=4)
    canvas.ellipse((89, 118, 111, 128), fill=(170, 115, 95))
    canvas.ellipse((81, 141, 119, 152), fill=(160, 75, 75))
    return face.filter(ImageFilter.GaussianBlur(2)).resize((size, size))


def draw_group(*sizes):
    """Side by side, each lit in its own way."""
    image = Image.new("RGB", (sum(sizes), max(sizes)), BACKGROUND)
    for number, size in enumerate(sizes):
        face = draw_face(size).point(lambda value, number=number: value * (1 - 0.06 * number))
        image.paste(face, (sum(sizes[:number]), 0))
    return image
