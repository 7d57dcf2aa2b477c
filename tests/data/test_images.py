import json
import struct
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageOps

from tell.common import DataError
from tell.data.images import load_image
from tests.ingest.photos.desk import heic, raw
from tests.support import ROOT, outside_cases

SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (6, 10, 3), dtype=np.uint8))


def press_profile():
    """A CMYK profile in which bare paper is white, black ink is black, and any other ink is a middle grey."""
    header = struct.pack(
        ">I4xI4s4s4s12x4s28x3I48x", 0, 0x02100000, b"prtr", b"CMYK", b"Lab ", b"acsp", 63190, 65536, 54061
    )
    lightness = [0 if black else 128 if any(inks) else 255 for *inks, black in product((0, 1), repeat=4)]
    corners = b"".join(bytes([each, 128, 128]) for each in lightness)
    identity, ramp = struct.pack(">9I", *(np.eye(3, dtype=int).ravel() << 16)), bytes(range(256))
    table = b"mft1\0\0\0\0" + bytes([4, 3, 2, 0]) + identity + ramp * 4 + corners + ramp * 3
    profile = header + struct.pack(">I4sII", 1, b"A2B0", 144, len(table)) + table
    return struct.pack(">I", len(profile)) + profile[4:]


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "avif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_is_applied_once(tmp_path, suffix, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    NOISE.save(path := tmp_path / f"a.{suffix}", exif=exif)
    upright = load_image(path)
    assert upright.size == ((10, 6) if orientation < 5 else (6, 10))
    with Image.open(path) as stored:
        assert upright.tobytes() == ImageOps.exif_transpose(stored).tobytes()
    assert ImageOps.exif_transpose(upright).tobytes() == upright.tobytes()


def test_odd_exif_does_not_cost_the_photo(tmp_path):
    # Orientation 6, and a resolution given as text, which Pillow reads but cannot write.
    tags = struct.pack("<HHHII", 2, 0x0112, 3, 1, 6) + struct.pack("<HHI4sI", 0x011A, 2, 3, b"72", 0)
    NOISE.save(tmp_path / "odd.png", exif=b"II*\0\x08\0\0\0" + tags)
    NOISE.save(tmp_path / "damaged.png", exif=b"not EXIF")
    assert load_image(tmp_path / "odd.png").size == (6, 10)
    assert load_image(tmp_path / "damaged.png").tobytes() == NOISE.tobytes()


def test_an_rgb_profile_is_applied_beneath_the_transparency(tmp_path):
    red_for_blue = SRGB.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")
    image = Image.frombytes("RGBA", (2, 1), bytes([255, 0, 0, 255, 255, 0, 0, 0]))
    image.save(tmp_path / "a.png", icc_profile=red_for_blue)
    seen = np.asarray(load_image(tmp_path / "a.png"), int)
    assert np.abs(seen - [[(0, 0, 255), (255, 255, 255)]]).max() <= 2


@pytest.mark.parametrize("suffix", ["jpg", "tif"])
def test_a_cmyk_profile_is_applied(tmp_path, suffix):
    Image.new("CMYK", (8, 8), (255, 0, 0, 0)).save(tmp_path / f"a.{suffix}", icc_profile=press_profile())
    assert load_image(tmp_path / f"a.{suffix}").getpixel((0, 0)) == pytest.approx((119, 119, 119), abs=3)


@pytest.mark.parametrize("profile", [SRGB, b"damaged", press_profile()], ids=["srgb", "damaged", "misfit"])
def test_other_profiles_change_no_pixel(tmp_path, profile):
    NOISE.save(tmp_path / "a.png", icc_profile=profile)
    assert load_image(tmp_path / "a.png").tobytes() == NOISE.tobytes()


def test_a_deep_images_transparent_value_is_white(tmp_path):
    Image.fromarray(np.array([[0, 100 * 257, 65535]], dtype=np.uint16)).save(
        tmp_path / "a.png", transparency=0
    )
    assert np.asarray(load_image(tmp_path / "a.png"))[0, :, 0].tolist() == [255, 100, 255]


@pytest.mark.parametrize("suffix", ["gif", "png", "webp"])
def test_an_animation_shows_its_first_frame(tmp_path, suffix):
    first, second = (Image.new("RGB", (4, 4), colour) for colour in ("red", "blue"))
    first.save(tmp_path / f"a.{suffix}", save_all=True, append_images=[second], lossless=True)
    assert load_image(tmp_path / f"a.{suffix}").getpixel((0, 0)) == (255, 0, 0)


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        (Image.new("RGBA", (2, 2), (0, 0, 0, 0)), (255, 255, 255)),
        (Image.new("LA", (2, 2), (0, 128)), (127, 127, 127)),
        (Image.new("1", (2, 2), 1), (255, 255, 255)),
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


@pytest.mark.parametrize(("orientation", "size"), [(1, (96, 64)), (6, (64, 96))])
def test_a_raw_file_shows_its_largest_preview_upright(orientation, size):
    path = raw("a.dng", orientation=orientation)
    for image in (load_image(path), load_image(Path("upload"), path.read_bytes())):
        assert image.size == size and image.getpixel((5, 5)) == pytest.approx((255, 0, 0), abs=5)


def test_a_raw_file_that_libraw_does_not_know_shows_its_first_picture():
    NOISE.save("a.nef", "TIFF")
    assert load_image(Path("a.nef")).tobytes() == NOISE.tobytes()


@pytest.mark.parametrize("compression", ["raw", "tiff_lzw"])
@pytest.mark.parametrize("orientation", [1, 6])
def test_our_pixel_limit_counts_for_a_tiff_and_not_pillows(monkeypatch, compression, orientation):
    NOISE.crop((0, 0, 12, 7)).save("a.tif", compression=compression, tiffinfo={274: orientation})
    with Image.open("a.tif") as opened:
        expected = opened.convert("RGB")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    assert np.array_equal(load_image(Path("a.tif")), expected)


def test_heic_is_known_by_its_content():
    image = load_image(heic("a.jpg"))
    assert image.size == (64, 48) and image.getpixel((5, 5)) == pytest.approx((255, 0, 0), abs=5)


@pytest.mark.parametrize("make", [heic, raw])
def test_without_the_extra_the_error_says_how_to_install_it(make, monkeypatch):
    for module in ("pi_heif", "rawpy"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(DataError, match=r"photo: .*\[photos\].*install.*pi-heif"):
        load_image(make("photo"))


@pytest.mark.parametrize("make", [heic, raw])
@pytest.mark.parametrize("size", [6, 20, 200])
def test_a_heic_or_raw_file_that_is_cut_short_is_named(make, size):
    with pytest.raises(DataError, match="cut"):
        load_image(Path("cut"), make("photo").read_bytes()[:size])


def test_reading_in_threads_leaves_the_warning_filters_as_they_were():
    NOISE.save("a.png", exif=b"not EXIF")
    load_image(Path("a.png"))
    before = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(load_image, [Path("a.png")] * 200))
    assert warnings.filters == before


@pytest.mark.slow
def test_importing_tell_changes_nothing_for_the_whole_process():
    script = """
import csv, importlib, logging, mimetypes, pkgutil, signal, socket, sys
from PIL import Image, ImageFile
import torch, transformers

def settings():
    return (
        Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES, ".heic" in Image.registered_extensions(),
        csv.field_size_limit(), sys.getrecursionlimit(), sys.get_int_max_str_digits(), sys.excepthook,
        socket.getdefaulttimeout(), signal.getsignal(signal.SIGTERM), logging.root.level,
        logging.root.handlers[:],
        transformers.logging.get_verbosity(), torch.get_num_threads(), torch.get_float32_matmul_precision(),
    )

before = settings()
import tell
for module in pkgutil.walk_packages(tell.__path__, "tell."):
    if module.name != "tell.__main__":
        importlib.import_module(module.name)
        assert settings() == before, module.name
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == 0, done.stderr
