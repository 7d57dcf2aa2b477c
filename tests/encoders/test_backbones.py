"""Vision models of any family as the image context. All but the slow tests' have random weights."""

import json
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import transformers
from PIL import Image

from tell import load
from tell.common import ConfigurationError
from tell.config import build
from tell.encoders import Embedder, Encoder
from tests.support import make_example, tiny_config

SIZES = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
VIT = SIZES | {"image_size": 64, "patch_size": 16}
TEXT = SIZES | {"vocab_size": 8, "bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 2}
SQUARE = {"size": {"height": 64, "width": 64}}
CROP = {"size": {"shortest_edge": 80}, "crop_size": {"height": 64, "width": 64}}
SWIN = {"image_size": 64, "embed_dim": 4, "depths": [1] * 3, "num_heads": [1] * 3, "window_size": 2}
STAGES = {"num_stages": 3, "hidden_sizes": [4, 8, 16], "depths": [1] * 3}
WHOLE, CENTRE = (0, 0, 1, 1), (0.3, 0.1, 0.7, 0.9)  # of a photo twice as wide as high

# The config, the processor and its settings, and the part of the photo that it keeps.
FAMILIES = {
    "vit": (VIT, "ViT", SQUARE, WHOLE),
    "vit_mae": (VIT, "ViT", SQUARE, WHOLE),
    "deit": (VIT, "DeiT", CROP | {"size": {"height": 80, "width": 80}}, (0.1, 0.1, 0.9, 0.9)),
    "dinov2_with_registers": (VIT | {"num_register_tokens": 9}, "Bit", CROP, CENTRE),
    "clip": ({"vision_config": VIT, "text_config": TEXT}, "CLIP", CROP, CENTRE),
    "siglip": ({"vision_config": VIT, "text_config": TEXT}, "Siglip", SQUARE, WHOLE),
    "swin": (SWIN, "ViT", SQUARE, WHOLE),
    "convnext": (STAGES, "ConvNext", {"size": {"shortest_edge": 64}, "crop_pct": 0.8}, CENTRE),
}


def save(family, kind=transformers.AutoModel):
    settings, processor, steps, _ = FAMILIES[family]
    torch.manual_seed(0)
    kind.from_config(transformers.AutoConfig.for_model(family, **settings)).save_pretrained(family)
    getattr(transformers, f"{processor}ImageProcessor")(**steps).save_pretrained(family)
    return {"type": "transformers", "name": str(Path(family).absolute())}


def patches(backbone, **keys):
    return build(Encoder, {"type": "patches", "backbone": backbone} | keys)


@torch.no_grad()
def extract(encoder, *images):
    examples = [make_example(Path(f"{number}.png"), image) for number, image in enumerate(images)]
    return encoder.extractor.extract(examples)


def noise(width, height):
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (height, width, 3), dtype=np.uint8))


def assert_patches_lie_at_their_boxes(encoder, seen, count):
    """Painting one patch's box changes that patch's vector most."""
    plain = Image.new("RGB", (400, 200), "grey")
    (before,) = extract(encoder, plain)
    boxes = before["boxes"]
    assert before["vectors"].shape == (count, encoder.width)
    assert [*boxes[0, :2], *boxes[-1, 2:]] == pytest.approx(seen, abs=0.015)
    for index in (1, count - 2):
        marked = plain.copy()
        left, top, right, bottom = (boxes[index] * torch.tensor(plain.size * 2)).round().int().tolist()
        marked.paste(noise(4, 4).resize((right - left - 12, bottom - top - 12)), (left + 6, top + 6))
        (after,) = extract(encoder, marked)
        assert (after["vectors"] - before["vectors"]).norm(dim=1).argmax() == index


@pytest.mark.parametrize("family", FAMILIES)
def test_patches_of_a_transformers_model_lie_at_their_boxes(family):
    assert_patches_lie_at_their_boxes(patches(save(family)), FAMILIES[family][-1], 16)


@pytest.mark.parametrize(
    ("name", "keys", "count"),
    [
        ("test_vit3.r160_in1k", {}, 100),
        ("test_vit3.r160_in1k", {"input_size": 64}, 16),
        ("test_mambaout", {}, 25),
    ],
)
def test_patches_of_a_timm_model_lie_at_their_boxes(name, keys, count):
    torch.manual_seed(0)
    network = timm.create_model(name, **({"img_size": 64} if keys else {}))
    torch.save(network.state_dict(), "weights.pth")
    margin = (1 - network.pretrained_cfg["crop_pct"]) / 2
    seen = (0.25 + margin / 2, margin, 0.75 - margin / 2, 1 - margin)
    encoder = patches({"type": "timm", "name": name, "weights": "weights.pth"} | keys)
    assert_patches_lie_at_their_boxes(encoder, seen, count)


@torch.no_grad()
def assert_vectors_are_the_models_own(name, prefix):
    image = noise(300, 200)
    inputs = transformers.AutoImageProcessor.from_pretrained(name)(image, return_tensors="pt")
    expected = transformers.AutoModel.from_pretrained(name)(**inputs).last_hidden_state[0, prefix:]
    (found,) = extract(patches({"type": "transformers", "name": name}), image)
    torch.testing.assert_close(found["vectors"], expected, atol=1e-4, rtol=0)


def test_vectors_are_the_models_own_without_its_class_and_register_tokens():
    assert_vectors_are_the_models_own(save("dinov2_with_registers")["name"], 1 + 9)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["facebook/dinov2-small", "google/vit-base-patch16-224"])
def test_vectors_of_published_models_are_their_own(name):
    assert_vectors_are_the_models_own(name, 1)


def test_any_shape_of_photo_keeps_its_boxes_inside_it():
    rows = extract(patches(save("clip")), noise(1, 1), noise(2, 900), noise(4000, 20))
    assert [each["vectors"].shape for each in rows] == [(16, 16)] * 3
    assert [*rows[2]["boxes"][0, :2], *rows[2]["boxes"][-1, 2:]] == pytest.approx(
        (0.498, 0.1, 0.502, 0.9), abs=0.005
    )


def test_a_classifier_has_one_store_key_until_its_settings_are_edited():
    backbone = save("vit", transformers.AutoModelForImageClassification)
    keys = [patches(backbone).extractor.fingerprint() for _ in range(2)]
    for file, change in (
        ("preprocessor_config", {"image_mean": [0, 0, 0]}),
        ("config", {"hidden_act": "relu"}),
    ):
        path = Path(f"vit/{file}.json")
        path.write_text(json.dumps(json.loads(path.read_text()) | change))
        keys.append(patches(backbone).extractor.fingerprint())
    assert keys[0] == keys[1] and len(set(keys)) == 3


@pytest.mark.parametrize(
    ("name", "width"), [("vit_small_patch14_dinov2.lvd142m", 384), ("hiera_tiny_224.mae", 768)]
)
def test_a_dry_run_sizes_a_timm_model_without_its_weights(name, width):
    with torch.device("meta"):
        assert patches({"type": "timm", "name": name}).width == width


def test_it_embeds_crops_too():
    embedder = build(Embedder, save("swin"))
    assert embedder.embed([noise(embedder.input_size, embedder.input_size)] * 3).shape == (3, embedder.width)


def test_a_key_that_would_be_ignored_and_a_model_that_cannot_see_are_refused():
    with pytest.raises(ConfigurationError, match="Leave out resize"):
        patches(save("vit"), resize=300)
    transformers.BertConfig(**TEXT).save_pretrained("vit")
    with pytest.raises(ConfigurationError, match="gives no grid of patches"):
        patches({"type": "transformers", "name": "./vit"})


def test_a_model_trains_on_it_and_its_attention_lands_on_the_photo(tell):
    changes = {"model.encoders.image": {"type": "patches", "backbone": save("clip")}, "trainer.num_epochs": 1}
    Path("tiny.json").write_text(json.dumps(tiny_config(changes)))
    assert tell("train", "tiny.json", "--dry-run", "--json").json["contexts"] == {"image": 16}
    assert tell("train", "tiny.json", "-s", "run").code == 0
    noise(400, 200).save("photo.png")
    attention = (
        load("run", device="cpu").caption("A fair opened.", Path("photo.png"), attention=True).attention
    )
    assert [*attention.patches[0][:2], *attention.patches[-1][2:]] == pytest.approx(CENTRE, abs=0.01)
    assert {len(word.patches) for word in attention.words} <= {16}
