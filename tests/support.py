"""What several test files share."""

import json
import os
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from PIL import Image

from tell.config import load_config
from tell.data import Article, Example, Paragraph, Photo
from tell.data.example import LeadWindow
from tell.data.images import ImageChecker
from tell.encoders.features import FeatureSource
from tell.encoders.store import FeatureStore
from tell.models import Model
from tell.models.collator import Collator, UnpaddedBatch
from tell.models.model import CAPTION

ROOT = Path(__file__).parent.parent
SAMPLE = ROOT / "expt/sample/config.yaml"
OUTSIDE = Path(os.environ.get("TELL_TEST_DATA", ROOT.parent / "shared")).absolute()
RESNET = {"type": "timm", "name": "resnet18.a1_in1k"}
ROBERTA = "distilbert/distilroberta-base"
BART, T5 = "facebook/bart-base", "google-t5/t5-small"
CPU = torch.device("cpu")


def outside_cases(pattern, keep=lambda path: True):
    """A pytest parameter for each match in the outside data, or one that skips."""
    found = [pytest.param(path, id=path.name) for path in sorted(OUTSIDE.glob(pattern)) if keep(path)]
    return found or [pytest.param(None, marks=pytest.mark.skip(reason=f"no {pattern} in $TELL_TEST_DATA"))]


def tiny_config(changes=None):
    """The sample experiment on 14 photos, with the image context alone, which loads quickest."""
    tiny = {
        "dataset_reader": {"type": "synthetic", "train": 7, "valid": 2, "test": 2},
        "model.contexts": ["image"],
        "model.decoder.width": 16,
        "model.decoder.ffn_width": 16,
        "model.decoder.band_factor": 4,
        "search.max_tokens": 4,
        "data_loader.batch_size": 4,
        "trainer.num_epochs": 2,
        "trainer.device": "cpu",
    }
    return load_config(SAMPLE, json.dumps(tiny | (changes or {})))


def make_example(path, image=None, text="Some text."):
    if image is not None or not path.exists():
        (image or Image.new("RGB", (64, 48), "red")).save(path)
    with ImageChecker() as images:
        return Example(Article([Paragraph(text), Photo(path)]), 1, images.check(path), LeadWindow())


def record(caption="A caption.", path="a.png", text="Some text.", **fields):
    photo = {"type": "image", "path": path} | ({} if caption is None else {"caption": caption})
    return {"body": [{"type": "paragraph", "text": text}, photo], **fields}


def write_corpus(folder, records):
    """A record that is a string is written as it is."""
    folder.mkdir(exist_ok=True)
    Image.new("RGB", (64, 48), "red").save(folder / "a.png")
    lines = [each if isinstance(each, str) else json.dumps(each, ensure_ascii=False) for each in records]
    (folder / "articles.jsonl").write_text("\n".join(lines) + "\n", encoding="utf-8")
    return folder


def generator_model(name, tuning=None, copy=False, image=False):
    """The `model` section for a pretrained generator."""
    part = {"type": "seq2seq", "name": name, "tuning": tuning or {}}
    return {
        "encoders": {"article": part} | ({"image": {"type": "patches", "backbone": RESNET}} if image else {}),
        "decoder": {"type": "copy", "decoder": part, "pointer_width": 8} if copy else part,
    }


def text_example(*body, title=None, date=None, window=None):
    """None in `body` is a photo, and the example is of the first. Without one, it comes last."""
    items = [
        Photo() if text is None else Paragraph(text) for text in (body if None in body else (*body, None))
    ]
    article = Article(items, title, date=date)
    return Example(article, article.photos()[0][0], None, window or LeadWindow())


def extract_all(sources, examples, device=CPU):
    """Each source's context, by name."""
    return Collator(Model(), sources, device, static=False).batch(examples).inputs


def extract(source, examples):
    return extract_all({"only": source}, examples, source.device)["only"]


def batch_of(model, examples, captions=(), static=False):
    """With no feature from a store. `captions` are lists of ids."""
    store = FeatureStore(Path("empty"), max_gb=0)
    sources = {name: FeatureSource(each, store, CPU) for name, each in model.extractors.items()}
    inputs = Collator(model, sources, CPU, static).batch(examples).inputs
    collator = Collator(model, {}, CPU, static)
    return replace(collator.load(collator.pack(UnpaddedBatch({}, captions)), examples), inputs=inputs)


def scale_loss(losses, factor):
    """What a model's `forward` gave, with the caption's loss multiplied."""
    return losses | {CAPTION: replace(losses[CAPTION], sum=losses[CAPTION].sum * factor)}
