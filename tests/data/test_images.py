import json

import numpy as np
import pytest
from PIL import Image

from tell.common import DataError
from tell.data.images import load_image
from tests.support import outside_cases


def test_exif_rotation_is_applied(tmp_path):
    image, exif = Image.new("RGB", (4, 2)), Image.Exif()
    image.putpixel((0, 0), (255, 0, 0))
    exif[0x0112] = 6
    image.save(tmp_path / "a.png", exif=exif)
    upright = load_image(tmp_path / "a.png")
    assert (upright.size, upright.getpixel((1, 0))) == ((2, 4), (255, 0, 0))


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        (Image.new("RGBA", (2, 2), (0, 0, 0, 0)), (255, 255, 255)),
        (Image.new("CMYK", (2, 2), (0, 255, 255, 0)), (255, 0, 0)),
        (Image.fromarray(np.array([[100 * 257, 65535]], dtype=np.uint16)), (100, 100, 100)),
        (Image.fromarray(np.array([[1606, 4095]], dtype=np.uint16)), (100, 100, 100)),
    ],
)
def test_every_mode_looks_as_a_person_sees_it(tmp_path, image, expected):
    image.save(tmp_path / "a.tif")
    assert load_image(tmp_path / "a.tif").getpixel((0, 0)) == expected


def test_a_web_page_saved_as_jpg_is_named(tmp_path):
    (tmp_path / "a.jpg").write_text("<html>404</html>")
    with pytest.raises(DataError, match=r"a\.jpg is not an image"):
        load_image(tmp_path / "a.jpg")


@pytest.mark.parametrize("path", outside_cases("images/*", lambda path: path.suffix not in (".md", ".json")))
def test_awkward_images_load_upright(path):
    expected = json.loads(path.with_name("expected.json").read_text())[path.name]
    image = load_image(path)
    assert (image.mode, image.size) == ("RGB", (expected["width"], expected["height"]))
