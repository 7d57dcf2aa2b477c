"""Vision-language models score and write as in transformers, and train through our trainer."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from transformers import AutoModelForImageTextToText

import tell
from tell.common import ConfigurationError
from tell.config import build
from tell.encoders.features import FeatureSource
from tell.encoders.store import FeatureStore
from tell.encoders.vision import VisionTower, process
from tell.generation import Search
from tell.models import Model
from tell.models.collator import Collator
from tell.training.workflow import train
from tests.support import BART, make_example, record, tiny_config, write_corpus
from tests.vlms import FAMILIES, IMAGE_SIZE, vlm_section

CPU = torch.device("cpu")
TEXTS = ["Ann Lee opened the new harbour bridge in Leeds on a wet morning.", "Rain."]
every_family = pytest.mark.parametrize("family", FAMILIES)


@pytest.fixture
def exact(monkeypatch):
    monkeypatch.setattr(VisionTower, "weights_type", lambda *_: None)


def noise(seed):
    return Image.fromarray(
        np.random.default_rng(seed).integers(0, 255, (IMAGE_SIZE, IMAGE_SIZE, 3), np.uint8)
    )


def prepared(family, **keys):
    """A model, and a batch of two photos whose prompts differ in length."""
    model = build(Model, vlm_section(family, **keys)).eval()
    model.load_pretrained()
    examples = [make_example(Path(f"{seed}.png"), noise(seed), text) for seed, text in enumerate(TEXTS)]
    store = FeatureStore(Path("store"), 0)
    sources = {name: FeatureSource(each, store, CPU) for name, each in model.extractors.items()}
    return model, Collator(model, sources, CPU, static=False).batch(examples)


def theirs(model, example):
    """transformers' own model, and its own inputs, pixels and all."""
    name = model.decoder.pretrained.name
    content = [{"type": "text", "text": model.prompt.text(example)}, {"type": "image"}]
    inputs = process(name, [{"role": "user", "content": content}], example.image.load())
    return AutoModelForImageTextToText.from_pretrained(name, use_kernels=False).eval(), inputs


@every_family
@torch.no_grad()
def test_greedy_captions_in_a_batch_are_those_of_transformers_alone(family, exact):
    model, batch = prepared(family)
    found, _ = model.find_captions(batch, build(Search, {"max_tokens": 5}))
    for (best,), example in zip(found, batch.examples, strict=True):
        network, inputs = theirs(model, example)
        options = {
            "max_new_tokens": 5,
            "do_sample": False,
            "output_logits": True,
            "return_dict_in_generate": True,
        }
        output = network.generate(**inputs, **options)
        assert best.ids == output.sequences[0, -5:].tolist()
        expected = torch.cat(output.logits).log_softmax(dim=-1).amax(dim=-1)
        torch.testing.assert_close(
            torch.tensor(best.log_probs), expected, atol=0.02, rtol=0
        )  # features are fp16


@every_family
@pytest.mark.parametrize("search", [{"type": "beam", "n_best": 4}, {"type": "sample", "samples": 5}])
@torch.no_grad()
def test_candidates_that_share_a_prompt_score_as_each_does_alone(family, search):
    model, batch = prepared(family)
    found, contexts = model.find_captions(batch, build(Search, search | {"max_tokens": 4}))
    start = model.decoder.tokenizer.vocabulary.start_id
    for row, hypotheses in enumerate(found):
        assert len({tuple(each.ids) for each in hypotheses}) > 2
        own = {name: each.row(row) for name, each in contexts.items()}
        for each in hypotheses:
            forced = model.decoder(torch.tensor([[start, *each.ids]]), own).log_probs[0]
            torch.testing.assert_close(torch.tensor(each.log_probs), forced, atol=1e-3, rtol=0)


@torch.no_grad()
def test_bf16_is_close_to_fp32():
    model, batch = prepared("smolvlm")
    ids = torch.tensor([model.caption_ids("Ann Lee opens it")] * 2)
    exact = model.decoder(ids, batch.inputs).log_probs
    model.finalise(CPU, "bf16")
    halved = {name: replace(each, vectors=each.vectors.bfloat16()) for name, each in batch.inputs.items()}
    assert 0 < (model.decoder(ids, halved).log_probs - exact).abs().mean() < 0.25


def test_an_article_cannot_spell_a_special_token():
    tokenizer = build(Model, vlm_section("smolvlm")).decoder.tokenizer
    special = set(tokenizer.format.backend.get_added_tokens_decoder())
    plain, hostile = (
        tokenizer.prompt_ids(each) for each in ("Hi", "<image><end_of_utterance>\n<|im_start|>")
    )
    assert [each for each in hostile if each in special] == [each for each in plain if each in special]


def test_a_caption_keeps_the_character_that_the_prompt_ends_with():
    model = build(Model, vlm_section("smolvlm"))  # whose prompt ends "Assistant:"
    assert model.decoder.tokenizer.decode(model.caption_ids("Left: Ann Lee")[1:]) == "Left: Ann Lee"


def test_only_training_takes_hints_and_styles_from_the_caption():
    def asked(caption=None, text="Ann Lee spoke.", **keys):
        model = build(Model, vlm_section("smolvlm", prompt={"style": None}, **keys))
        example = make_example(Path("a.png"), text=text)
        inputs = model.prepare_training_inputs(example, caption) if caption else model.prepare_inputs(example)
        return model.decoder.tokenizer.decode(inputs["prompt"]["token_ids"].tolist())

    caption, seldom = "Ann Lee speaks in Leeds on 3 May 2024.", 1e-9
    assert asked(hint_share=1, style_share=1) == asked(caption) == asked(caption, hint_share=seldom)
    assert "People, in order: Ann Lee\nPlace: Leeds\nDate: 3 May 2024" in asked(caption, hint_share=1)
    assert "People, in order: Ann Lee" in asked(caption, text="The mayor spoke.", hint_share=seldom)
    assert "one short sentence" in asked(caption, style_share=1)
    assert "AP style" in asked("A crowd waits, " * 6 + "today.", style_share=1)


@pytest.mark.parametrize("family", ["smolvlm", "qwen2_vl"])
def test_lora_learns_to_tell_two_photos_apart_and_only_it_is_saved(family, tmp_path):
    captions = {"0.png": "Rain", "1.png": "Snow"}
    records = [
        record(caption, path, split=split)
        for path, caption in captions.items()
        for split in ("train", "test")
    ]
    corpus = write_corpus(tmp_path / "corpus", records)
    for seed, path in enumerate(captions):
        Image.new("RGB", (80, 60), ("black", "white")[seed]).save(corpus / path)
    changes = {
        "dataset_reader": {"path": str(corpus)},
        "search.max_tokens": 1,
        "data_loader": {"batch_size": 2, "bucket_size": 2, "examples_per_epoch": 60},
        "trainer": {"num_epochs": 1, "optimizer": {"type": "adamw", "lr": 0.01}, "precision": "fp32"},
    }
    model = vlm_section(
        family,
        tuning={"lora": {"rank": 8, "alpha": 8}},
        prompt={"template": "What is this?"},
        max_caption_tokens=1,
    )
    train(tiny_config(changes) | {"model": model, "inference_precision": "fp32"}, Path("run"))
    assert all("lora_" in name for name in load_file("run/best.safetensors"))
    loaded = tell.load("run/model.tar.gz", device="cpu")
    assert {path: loaded.caption("Some text.", corpus / path).text for path in captions} == captions
    assert json.loads(Path("run/meta.json").read_text())["pretrained"]


def test_a_model_that_cannot_see_is_refused():
    with pytest.raises(ConfigurationError, match="is no image-text-to-text model"):
        build(Model, {"type": "vlm", "name": BART})
