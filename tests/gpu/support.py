"""A task that every tiny model learns in a few steps: to say which of two articles it was given."""

import json
from functools import cache
from pathlib import Path

import pytest
import torch
from transformers import AutoModel, AutoModelForSeq2SeqLM

import tell
from tell.common.files import cache_dir
from tell.common.hub import from_pretrained
from tell.common.runtime import pick_precision
from tell.config.parsing import override
from tests.support import BART, RESNET, ROBERTA, generator_model, record, tiny_config, write_corpus

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
every_model = pytest.mark.parametrize("model", ["dynamic_conv", "lstm", "bart"])
# Of different lengths, so that batches are padded, and with tokens from every band of the vocabulary.
CAPTIONS = ["Rain in Leeds", "Ann Lee opens harbour"]
LETTERS = "tests.distributed.parts.Letters"
STEPS = 50
RATES = {"dynamic_conv": 0.012, "lstm": 0.015, "bart": 0.02}
_SIZES = {
    ROBERTA: {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16},
    BART: {"d_model": 16}
    | {
        f"{half}_{key}": size
        for half in ("encoder", "decoder")
        for key, size in (("layers", 2), ("attention_heads", 2), ("ffn_dim", 16))
    },
}


def allow_fp16_on_the_cpu(patch):
    """torch has fp16 there, though it is too slow for users."""
    for module in ("tell.training.experiment", "tell.models.model"):
        patch.setattr(
            f"{module}.pick_precision",
            lambda name, *rest: name if name == "fp16" else pick_precision(name, *rest),
        )


@cache
def tiny(name):
    """A folder with the real tokeniser, and random weights that are small enough to learn from."""
    folder, kind = str(cache_dir() / "tiny" / name), AutoModelForSeq2SeqLM if name == BART else AutoModel
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        kind.from_config(from_pretrained("AutoConfig", name, **_SIZES[name])).save_pretrained(folder)
    from_pretrained("AutoTokenizer", name).save_pretrained(folder)
    return folder


def article_of(caption):
    """Mostly one word, so that even an untrained attention's average tells the two apart."""
    word = ("wet", "new")[CAPTIONS.index(caption)]
    return f"{word} " * 12 + caption


def model_section(model):
    if model == "bart":
        tuning = {"lora": {"rank": 4, "alpha": 1}, "dropout": 0}
        section = generator_model(tiny(BART), tuning, copy=True, image=True)
        section["decoder"]["decoder"] = section["decoder"]["decoder"] | {"context_dropout": 0}
        return section
    sizes = {
        "dynamic_conv": {"heads": 2, "ffn_width": 16, "kernel_sizes": [3]},
        "lstm": {"hidden_width": 48, "layers": 1},
    }
    return {
        "encoders": {
            "article": {"type": "roberta", "name": tiny(ROBERTA)},
            "image": {"type": "patches", "backbone": RESNET},
        },
        # The photo's wide vectors saturate a small LSTM, which then learns only by luck.
        "contexts": ["article"] if model == "lstm" else ["article", "image"],
        "decoder": {"type": model, "width": 32, "dropout": 0} | sizes[model],
    }


def task_config(folder, model, device, precision="fp32", steps=STEPS):
    records = [
        record(caption, text=article_of(caption), split=split)
        for split in ("train", "valid", "test")
        for caption in CAPTIONS
    ]
    config = tiny_config(
        {
            "dataset_reader": {"path": str(write_corpus(folder / "corpus", records))},
            "search.max_tokens": 8,
            "data_loader.batch_size": 2,
            "data_loader.bucket_size": 2,  # so that every batch has both articles
            "data_loader.examples_per_epoch": 2 * steps,
            "trainer.num_epochs": 1,
            "trainer.sample_captions": 1,
            "trainer.device": device,
            "trainer.precision": precision,
        }
    )
    config["trainer"]["optimizer"]["lr"] = RATES[model]
    return config | {"model": model_section(model)}


def small_config(model="dynamic_conv", changes=None):
    """For comparing runs: 14 photos with texts of several lengths, in batches of 4, 4, 4 and 2."""
    section = model_section(model) | {"contexts": ["article"]}
    if model != "bart":  # bytes, since a real vocabulary would take most of the time
        section["decoder"] |= {"tokenizer": {"type": LETTERS}, "vocab_size": 256, "cutoffs": [64, 110]}
    settings = {"store": {"path": "empty", "max_gb": 0}, "trainer.sample_captions": 0}
    return override(tiny_config(settings) | {"model": section}, json.dumps(changes or {}))


def captions_of(run, device, **overrides):
    model = tell.load(run, device=device, overrides=overrides)
    results = model.caption(list(map(article_of, CAPTIONS)), Path(run).parent / "corpus/a.png")
    return [each.text for each in results]
