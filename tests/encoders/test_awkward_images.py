"""Every encoder sees an awkward file as it sees a plain picture of the same scene."""

from functools import cache

import numpy as np
import pytest
import torch
from PIL import Image

from tell.config import build
from tell.data import Photo
from tell.data.images import load_image
from tell.encoders import Detector, Encoder
from tell.encoders.vision import ImageTextSimilarity
from tests.encoders.test_encoders import draw_face
from tests.support import RESNET, ROBERTA, make_example, outside_cases

SMALL = RESNET | {"input_size": 64}
DETR = {"type": "detr", "size": 64, "confidence": 0}
ENCODERS = {
    "patches": {"backbone": SMALL},
    "faces": {"detector": {"type": "mtcnn", "min_face_size": 40}, "embedder": SMALL},
    "objects": {"detector": DETR, "embedder": SMALL, "max_objects": 2},
}


@cache
def extractor(kind):
    return build(Encoder, {"type": kind} | ENCODERS[kind]).extractor


def features(kind, path):
    with torch.no_grad():
        return extractor(kind).extract([make_example(path)])[0]


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    """A tiny CLIP with random weights, which takes photos as the real one does."""
    from transformers import AutoTokenizer, CLIPConfig, CLIPImageProcessor, CLIPModel, CLIPProcessor

    folder = tmp_path_factory.mktemp("clip")
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    torch.manual_seed(0)
    config = CLIPConfig(text_config=sizes | {"vocab_size": 50265, "eos_token_id": 2}, vision_config=sizes)
    CLIPModel(config).save_pretrained(folder)
    tokenizer = AutoTokenizer.from_pretrained(ROBERTA, model_max_length=8)
    CLIPProcessor(CLIPImageProcessor(), tokenizer).save_pretrained(folder)
    return ImageTextSimilarity(str(folder))


def assert_seen_alike(path, picture, plain, clip):
    picture.save(plain, compress_level=0)
    for kind in ENCODERS:
        found = features(kind, path)
        assert found["vectors"].isfinite().all()
        torch.testing.assert_close(found, features(kind, plain))
    assert clip.scores(Photo(path), ["A face."]) == pytest.approx(clip.scores(Photo(plain), ["A face."]))


@pytest.mark.parametrize("form", ["turned", "cmyk", "deep", "transparent"])
def test_a_face_is_found_however_it_is_stored(tmp_path, clip, form):
    picture = Image.new("RGB", (160, 100), "white")
    picture.paste(draw_face(100).convert("L"))
    exif, stored = Image.Exif(), picture.convert("RGBA" if form == "transparent" else "CMYK")
    if form == "turned":
        exif[0x0112], stored = 6, picture.transpose(Image.Transpose.ROTATE_90)
    elif form == "deep":
        stored = Image.fromarray(np.asarray(picture.convert("L"), np.uint16) * 257)
    elif form == "transparent":
        stored.paste((0, 0, 0, 0), (100, 0, 160, 100))
    stored.save(path := tmp_path / "a.tif", exif=exif)
    assert len(features("faces", path)["boxes"]) == 1
    assert_seen_alike(path, picture, tmp_path / "plain.png", clip)


@pytest.mark.parametrize("size", [(1, 1), (3, 3), (1, 30_000), (30_000, 3)])
def test_a_thin_photo_is_not_blown_up_for_the_similarity(tmp_path, clip, size):
    """Scaled whole, the thinnest would take 4.5 GB."""
    Image.new("RGB", size, "red").save(tmp_path / "thin.png")
    Image.new("RGB", (224, 224), "red").save(tmp_path / "square.png")
    thin, square = (clip.scores(Photo(tmp_path / name), ["Red."]) for name in ("thin.png", "square.png"))
    assert thin == pytest.approx(square)


def test_faces_in_a_huge_panorama_are_sought_in_a_smaller_copy(monkeypatch):
    panorama = Image.new("RGB", (12_000, 800), (90, 110, 130))
    panorama.paste(draw_face(800), (9000, 0))
    detector, sizes = build(Detector, {"type": "mtcnn", "min_face_size": 100}), []
    detect = detector.network.detect
    monkeypatch.setattr(detector.network, "detect", lambda image: sizes.append(image.size) or detect(image))
    ((left, top, right, bottom),) = detector.detect(panorama).tolist()
    assert sizes == [(6000, 400)]
    assert 9000 < left < 9300 and 9500 < right < 9800 and top < 300 and bottom > 600


@pytest.mark.slow
@pytest.mark.parametrize("path", outside_cases("images/*", lambda path: path.suffix not in (".md", ".json")))
def test_outside_images_reach_every_encoder(tmp_path, clip, path):
    assert_seen_alike(path, load_image(path), tmp_path / "plain.png", clip)
