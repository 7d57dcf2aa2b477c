"""An original checkpoint, and the paper's configs, on photos with and without stored features."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import models
from transformers import AutoTokenizer, RobertaConfig, RobertaModel

from tell import load
from tell.common import TellError
from tell.config import build, load_config
from tell.data import Context
from tell.data.corpus import Corpus
from tell.data.dataset import ALL, Scan
from tell.data.example import LeadWindow
from tell.data.images import recompress
from tell.encoders import Encoder
from tell.resolver import load_model
from tests.encoders import darknet
from tests.encoders.portraits import draw_face, draw_group
from tests.original_files import WIDTH, checkpoint, write_config
from tests.support import RESNET, ROBERTA, ROOT, extract_all, record, write_corpus

pytestmark = pytest.mark.usefixtures("torch_home")

CPU = torch.device("cpu")
PAPER = ROOT / "expt/nytimes/9_transformer_objects/config.yaml"
VECTORS = np.random.default_rng(0).normal(size=(6, 512)).astype(np.float32)
STORED = {"faces": "vectors.npy", "objects": None}


@pytest.fixture(scope="module")
def roberta(tmp_path_factory):
    folder = tmp_path_factory.mktemp("roberta")
    torch.manual_seed(0)
    sizes = {"hidden_size": WIDTH, "intermediate_size": 8, "num_hidden_layers": 24, "num_attention_heads": 2}
    RobertaModel(RobertaConfig(max_position_embeddings=514, **sizes)).save_pretrained(folder)
    AutoTokenizer.from_pretrained(ROBERTA).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def stand_ins(roberta):
    """Smaller networks, and less work for YOLO. The detectors are the paper's."""
    return {
        "model.encoders.article.name": roberta,
        "model.encoders.image.backbone": RESNET,
        "model.encoders.objects.embedder": RESNET,
        "model.encoders.objects.detector.size": 96,
        "model.encoders.objects.max_objects": 3,
        "search": {"type": "greedy", "max_tokens": 3},
        "store": {"path": "store"},
    }


@pytest.fixture
def given(yolo_file, facenet_file):
    return {
        "model.encoders.objects.detector.weights": str(yolo_file),
        "model.encoders.faces.embedder.weights": str(facenet_file),
    }


@pytest.fixture
def archive(tell, stand_ins):
    assert (
        tell("convert", *original_pair(512), "-o", "old.tar.gz", "--overrides", json.dumps(stand_ins)).code
        == 0
    )
    return Path("old.tar.gz")


def original_pair(object_width, others=None):
    widths = {"image": object_width, "article": WIDTH, "faces": 512, "obj": object_width}
    torch.save(checkpoint(widths, layer_mix=True) | (others or {}), "best.th")
    return write_config(Path("config.yaml"), tuple(widths), layer_mix=True), Path("best.th")


def corpus(name, *features, splits=("test",)):
    records = [record(path="group.png", split=split) for split in splits for _ in features]
    for each, value in zip(records, features * len(splits), strict=True):
        each["body"][1]["features"] = value
    folder = write_corpus(Path(name), records)
    draw_group(120, 80).save(folder / "group.png")
    np.save(folder / "vectors.npy", VECTORS)
    return folder


def examples_in(folder):
    return [example for example, _ in Scan(Corpus(folder), LeadWindow(), [ALL]).require(ALL)]


def test_the_detectors_weights_are_needed_only_for_a_photo_without_features(archive):
    captioner = load_model(archive).captioner(CPU)
    stored, new = examples_in(corpus("corpus", STORED, {}))
    assert captioner.caption([stored])[0].text
    with pytest.raises(TellError, match=r"vggface2\.pt .*model\.encoders\.faces\.embedder\.weights"):
        captioner.caption([stored, new])


def test_each_photo_of_a_batch_gets_its_stored_features_or_else_the_detectors(archive, given):
    loaded = load_model(archive, overrides=json.dumps(given))
    captioner = loaded.captioner(CPU)
    examples = examples_in(corpus("corpus", STORED, {}, {"faces": None}))
    contexts = extract_all(captioner.sources, examples)
    faces, objects = contexts["faces"], contexts["objects"]
    assert faces.mask.sum(1).tolist() == [4, 2, 0] and objects.mask.sum(1).tolist() == [0, 3, 3]
    assert faces.vectors[0].tolist() == VECTORS[:4].tolist() and not faces.boxes[0].any()
    for name in ("faces", "objects"):
        plain = build(Encoder, loaded.config["model"]["encoders"][name] | {"stored": None})
        (expected,) = plain.extractor.extract(examples[1:2])
        found = contexts[name]
        assert found.vectors[1][found.mask[1]].equal(expected["vectors"].half().float())
        assert found.boxes[1][found.mask[1]].equal(expected["boxes"])
    assert captioner.caption(examples[:2]) == [captioner.caption([each])[0] for each in examples[:2]]


@pytest.mark.slow
def test_a_converted_checkpoint_captions_a_new_photo_and_shows_what_it_found(archive, given):
    model = load(archive, overrides=json.dumps(given), device="cpu")
    result = model.caption("Ann Lee met Tom Ray.", draw_group(120, 80), attention=True)
    assert result.text and (len(result.attention.faces), len(result.attention.objects)) == (2, 3)
    assert result.attention.faces[0][2] < 0.6 < result.attention.faces[1][0]


@pytest.mark.slow
def test_evaluate_stores_what_it_computes_and_stops_early_without_weights(tell, archive, given):
    folder = corpus("corpus", STORED, {"faces": None})
    outcome = tell("evaluate", archive, folder)
    assert outcome.code == 1 and "Photos without stored objects: 1 of 2" in outcome.err
    assert "yolov3-spp-ultralytics.pt" in outcome.err and not Path("store").exists()
    outcome = tell("evaluate", archive, folder, "-o", json.dumps(given))
    assert outcome.code == 0 and "Stored 1 objects features" in outcome.err and "faces" not in outcome.err
    assert len(Path("generations.jsonl").read_text().splitlines()) == 2


def training(stand_ins, folder):
    sizes = {"width": 8, "heads": 2, "ffn_width": 8, "kernel_sizes": [3]}
    changes = {"dataset_reader": {"type": "corpus", "path": str(folder)}, "data_loader": {"batch_size": 2}}
    changes |= {f"model.decoder.{key}": value for key, value in sizes.items()}
    return stand_ins | changes | {"trainer.num_epochs": 1, "trainer.device": "cpu"}


def test_training_on_stored_features_needs_no_weights_even_if_they_are_named(tell, stand_ins):
    changes = training(stand_ins, corpus("corpus", STORED, splits=("train", "valid")))
    changes["model.encoders.objects.detector.weights"] = "absent.pt"
    outcome = tell("train", PAPER, "-s", "run", "-o", json.dumps(changes))
    assert outcome.code == 0 and "saved without it" in outcome.err and "absent.pt" in outcome.err
    assert [name.split(":")[0] for name in load_model(Path("run/model.tar.gz")).saved.pretrained] == [
        "image",
        "article",
    ]


@pytest.mark.slow
def test_prepare_and_train_compute_what_is_lacking_and_other_weights_are_noticed_at_first_use(
    tell, stand_ins, torch_home, yolo_file, facenet_file
):
    kept = torch_home / "hub/checkpoints"
    kept.mkdir(parents=True)
    (kept / "yolov3-spp-ultralytics.pt").symlink_to(yolo_file)
    (kept / facenet_file.name).symlink_to(facenet_file)
    folder = corpus("corpus", STORED, {}, splits=("train", "valid"))
    changes = json.dumps(training(stand_ins, folder))
    assert "Stored 1 faces features" in tell("prepare", PAPER, "-o", changes).err
    outcome = tell("train", PAPER, "-s", "run", "-o", changes)
    assert outcome.code == 0 and "All features are in the store" in outcome.err
    assert tell("train", PAPER, "-s", "run", "-o", changes, "-r").code == 0
    assert "other pretrained" not in tell("evaluate", "run/model.tar.gz", "--split", "valid").err

    shutil.rmtree(kept)
    outcome = tell("evaluate", "run/model.tar.gz", corpus("stored", STORED), "--include-trained")
    assert outcome.code == 0 and "other pretrained" not in outcome.err
    weights = torch.load(facenet_file)
    torch.save(weights | {"last_bn.bias": weights["last_bn.bias"] + 1}, "other.pt")
    other = json.dumps({"model.encoders.faces.embedder.weights": "other.pt"})
    outcome = tell(
        "evaluate", "run/model.tar.gz", corpus("new", {"objects": None}), "--include-trained", "-o", other
    )
    assert outcome.code == 0 and outcome.err.count("other pretrained weights (facenet-vggface2)") == 1
    Path("other.pt").unlink()


@pytest.mark.slow
def test_an_archive_converted_with_the_papers_networks_needs_none_of_their_files(
    tell, roberta, facenet_file, torch_home, monkeypatch
):
    monkeypatch.setattr("tell.models.archive._MOST_GROWTH", 1000)

    def hollow(weights):  # so that the archive is quick to compress
        return {name: each * (each.numel() < 50_000) + 0 for name, each in weights.items()}

    torch.manual_seed(0)
    stock = hollow(models.resnet152().state_dict())
    (torch_home / "hub/checkpoints").mkdir(parents=True)
    torch.save(stock, torch_home / "hub/checkpoints/resnet152-394f9c45.pth")
    own = {f"resnet.{name}": each + 0.25 * (name == "bn1.running_mean") for name, each in stock.items()}
    darknet.write_checkpoint(Path("yolo.pt"), hollow(darknet.seeded_tensors(darknet.describe_network())))
    torch.save(hollow(torch.load(facenet_file)), "facenet.pt")
    changes = {
        "model.encoders.article.name": roberta,
        "model.encoders.objects": {"detector": {"weights": "yolo.pt", "size": 64, "confidence": 0.1}},
        "model.encoders.objects.max_objects": 2,
        "model.encoders.faces.embedder.weights": "facenet.pt",
        "search.max_tokens": 3,
    }
    (config, best), examples = original_pair(2048, own), examples_in(corpus("corpus", {}))
    expected = extract_all(load_model(config, best, json.dumps(changes)).captioner(CPU).sources, examples)
    assert tell("convert", config, best, "-o", "old.tar.gz", "--overrides", json.dumps(changes)).code == 0
    for file in ("yolo.pt", "facenet.pt", best):
        Path(file).unlink()

    loaded = load_model(Path("old.tar.gz"))
    found = extract_all(loaded.captioner(CPU).sources, examples)
    assert found["objects"].vectors.shape == (1, 2, 2048) and found["faces"].vectors.shape == (1, 2, 512)
    assert all(found[name].vectors.equal(expected[name].vectors) for name in expected)
    image, objects = (loaded.model.extractors[name] for name in ("image", "objects"))
    assert image.backbone.network.bn1.running_mean.eq(0.25).all()
    assert objects.embedder.network.bn1.running_mean.eq(0).all()
    shutil.rmtree(torch_home)
    Path("old.tar.gz").unlink()


def test_the_papers_config_cuts_a_new_photo_as_the_release_was_cut_and_keeps_the_releases():
    extractor = build(Encoder, load_config(PAPER)["model"]["encoders"]["image"]).extractor
    photo = draw_face(200).resize((384, 256))
    released = recompress(photo.crop((80, 16, 304, 240)), 75)
    assert extractor.crop(photo)[0].tobytes() == released.tobytes()
    assert extractor.crop(released) == (released, (0, 0, 1, 1))


def test_looking_for_faces_in_the_releases_crops_is_warned_of(caplog):
    folder = corpus("corpus", {})
    encoder = build(Encoder, {"type": "faces", "stored": "faces", "detector": "mtcnn", "embedder": RESNET})
    for size, is_warned in (((224, 225), False), ((224, 224), True)):
        Image.new("RGB", size).save(folder / "group.png")
        encoder.extractor.check_data([Scan(Corpus(folder), LeadWindow(), [ALL]).require(ALL)])
        assert ("full-size photos" in caplog.text) == is_warned


def test_the_best_recipe_never_sees_boxes_since_the_release_has_none():
    encoders = load_config(ROOT / "expt/nytimes/best.jsonnet")["model"]["encoders"]
    found = Context.collate([{"vectors": torch.ones(1, 2), "boxes": torch.ones(1, 4)}])
    assert all(build(Encoder, encoders[name])([], found).boxes is None for name in ("faces", "objects"))
    assert build(Encoder, encoders["faces"] | {"boxes": True})([], found).boxes is found.boxes
