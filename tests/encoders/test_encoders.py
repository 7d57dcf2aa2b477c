"""The built-in encoders, with real pretrained weights."""

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import models, transforms

from tell.common import TellError
from tell.common.hub import pretrained_network
from tell.config import build
from tell.data import Context
from tell.encoders import Backbone, Detector, Encoder
from tell.encoders.roberta import KNOWN_SIZES, read_sizes
from tests.encoders.portraits import draw_face
from tests.support import RESNET, ROBERTA, make_example

FACES = {"type": "faces", "detector": "mtcnn", "embedder": RESNET}
OBJECTS = {"type": "objects", "detector": {"type": "detr", "size": 160}, "embedder": RESNET}


def extract(encoder, *examples):
    with torch.no_grad():
        return encoder.extractor.extract(examples)


def test_article_layers_are_robertas_whatever_the_batch(tmp_path):
    encoder = build(Encoder, {"type": "roberta", "name": ROBERTA, "max_tokens": 8})
    short, long = (make_example(tmp_path / "a.png", text=text) for text in ("Hello world", "word " * 20))
    rows = extract(encoder, short, long)
    assert rows[0]["token_ids"].tolist() == [0, 31414, 232, 2]
    assert short.passage.text[slice(*rows[0]["spans"][2])] == "world"
    assert rows[1]["vectors"].shape == (8, 7, 768)

    layers = pretrained_network("AutoModel", ROBERTA)(rows[0]["token_ids"][None], output_hidden_states=True)
    expected = sum(
        share * layer
        for share, layer in zip(encoder.mix.weights.softmax(0), layers.hidden_states, strict=True)
    )
    torch.testing.assert_close(
        encoder([], Context.collate(rows)).vectors[:1, :4], expected, atol=1e-4, rtol=0
    )
    assert list(encoder.state_dict()) == ["mix.weights"]
    assert not encoder.train().extractor.network.training

    last = build(Encoder, {"type": "roberta", "name": ROBERTA, "layer_mix": False})
    context = last([], Context.collate(extract(last, short)))
    torch.testing.assert_close(context.vectors, layers.last_hidden_state, atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", KNOWN_SIZES)
def test_known_sizes_are_the_hubs(name):
    assert KNOWN_SIZES[name] == read_sizes(name)


@pytest.mark.parametrize("size", [(400, 267), (301, 500), (90, 60)])
def test_the_crop_is_a_resize_and_a_centre_crop(size):
    # Clear of black and white, where clipping makes the order of Pillow's two passes matter.
    image = Image.fromarray(np.random.default_rng(0).integers(64, 192, (*size[::-1], 3), dtype=np.uint8))
    extractor = build(Encoder, {"type": "patches", "backbone": RESNET, "jpeg_quality": None}).extractor
    expected = transforms.CenterCrop(224)(transforms.Resize(256, transforms.InterpolationMode.LANCZOS)(image))
    assert np.abs(np.asarray(extractor.crop(image)[0], int) - np.asarray(expected, int)).max() <= 2


def test_patches_run_row_by_row_and_know_their_place(tmp_path):
    encoder = build(Encoder, {"type": "patches", "backbone": RESNET})
    plain = Image.new("RGB", (512, 256), "grey")
    marked = plain.copy()
    marked.paste(draw_face(32), (336, 16))
    before, after = extract(
        encoder, make_example(tmp_path / "a.png", plain), make_example(tmp_path / "b.png", marked)
    )
    assert after["vectors"].shape == (49, 512)
    row, column = divmod(int((after["vectors"] - before["vectors"]).norm(dim=1).argmax()), 7)
    assert row <= 1 and column >= 5
    torch.testing.assert_close(after["boxes"][6], torch.tensor([336 / 512, 16 / 256, 368 / 512, 48 / 256]))


def test_the_four_largest_faces_are_kept(tmp_path):
    image = Image.new("RGB", (1000, 200), (90, 110, 130))
    for number, size in enumerate((100, 200, 60, 160, 130)):
        image.paste(draw_face(size), (200 * number, 0))
    (faces,) = extract(build(Encoder, FACES), make_example(tmp_path / "a.png", image))
    assert faces["vectors"].shape == (4, 512)
    assert (faces["boxes"][:, 0] * 5).int().tolist() == [1, 3, 4, 0]


def test_objects_follow_the_confidence_and_the_limit(tmp_path):
    example = make_example(tmp_path / "a.png", draw_face(200))
    encoder = build(Encoder, OBJECTS | {"max_objects": 3})
    found = {}
    for confidence in (0, 0.001, 0.99999):
        encoder.extractor.detector.confidence = confidence
        (found[confidence],) = extract(encoder, example)
    assert found[0]["vectors"].shape == (3, 512) and found[0.99999]["vectors"].shape == (0, 512)
    assert torch.equal(found[0.001]["boxes"][0], found[0]["boxes"][0])
    assert found[0]["boxes"].min() >= 0 and found[0]["boxes"].max() <= 1


@pytest.mark.parametrize(
    "config", [FACES, OBJECTS, {"type": "patches", "backbone": RESNET}], ids=lambda each: each["type"]
)
def test_no_shape_of_photo_breaks_an_encoder(tmp_path, config):
    sizes = [(1, 1), (2, 900), (4000, 20), (64, 48)]
    examples = [make_example(tmp_path / f"{size}.png", Image.new("RGB", size, "grey")) for size in sizes]
    context = Context.collate(extract(build(Encoder, config), *examples))
    assert context.vectors.shape[::2] == (4, 512) and context.vectors.isfinite().all()
    assert config is not FACES or not context.mask.any()


def test_a_torchvision_file_gives_torchvisions_pooled_features(tmp_path):
    resnet, crop = models.resnet18().eval(), draw_face(224)
    torch.save(resnet.state_dict(), tmp_path / "resnet.pth")
    backbone = build(Backbone, {"type": "torchvision", "name": "resnet18", "weights": "resnet.pth"})
    resnet.fc = torch.nn.Identity()
    pixels = transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))(transforms.ToTensor()(crop))
    torch.testing.assert_close(backbone.embed([crop]), resnet(pixels[None]), atol=1e-4, rtol=1e-4)


class NotATensor:
    pass


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "no such file"),
        ({"a": torch.zeros(1)}, "another network"),
        (NotATensor(), "more than plain weights"),
    ],
)
def test_bad_weights_are_an_error_and_never_random(tmp_path, content, message):
    if content is not None:
        torch.save(content, tmp_path / "w.pth")
    with pytest.raises(TellError, match=message):
        build(Backbone, RESNET | {"weights": "w.pth"}).weights_digest()


@pytest.mark.parametrize("name", ["resnet18", "resnet34", "resnet152", "resnext50_32x4d", "wide_resnet50_2"])
def test_a_resnets_width_is_known_without_building_it(name):
    with torch.device("meta"):
        assert (
            build(Backbone, {"type": "torchvision", "name": name}).width
            == models.get_model(name).fc.in_features
        )


def test_a_misspelt_network_gets_a_suggestion():
    with pytest.raises(TellError, match=r"Did you mean 'resnet18\.a1_in1k'"):
        build(Backbone, {"type": "timm", "name": "resnt18.a1_in1k"})
    with pytest.raises(TellError, match="Did you mean 'mtcnn'"):
        build(Detector, "mtcn")


def test_roberta_in_bf16_comes_close_and_is_stored_apart(tmp_path):
    exact, narrow = (
        build(Encoder, {"type": "roberta", "name": ROBERTA, "precision": each}) for each in ("fp32", "bf16")
    )
    example = make_example(tmp_path / "a.png", text="The mayor opened the bridge.")
    one, other = (extract(each, example)[0]["vectors"] for each in (exact, narrow))
    assert 0 < (one - other).norm() / one.norm() < 0.02
    assert exact.extractor.fingerprint() != narrow.extractor.fingerprint()
