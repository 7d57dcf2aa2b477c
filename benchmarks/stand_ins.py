"""A synthetic corpus of NYTimes800k's shape, and pretrained networks' stand-ins with random weights.

Only the hub's config and tokeniser files are read. Nothing here is fit for more than timing.
"""

import json
import zlib
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import torchvision
import transformers
from PIL import Image
from safetensors.torch import save_file

from benchmarks.measuring import DEVICE
from benchmarks.stories import article_text
from tell.common.hub import from_pretrained, without_hub_kernels
from tell.data.corpus import ARTICLES
from tell.text.tokenizer import PretrainedTokenizer

ROBERTA, BART = "FacebookAI/roberta-large", "facebook/bart-base"
LONGEST_CAPTION = 60
"""In tokens. So batches pad to 32 or 64 targets, and a run compiles two shapes."""
_TOKENISER = "FacebookAI/roberta-base"  # whose ids both models share
_PHOTOS_AN_ARTICLE = 2
# Each has a width, a mean count and a limit. The means are assumed.
_BROUGHT = {"faces": (512, 1.5, 4), "objects": (2048, 10, 64)}


def write_corpus(folder: Path, photos: int) -> Path:
    """Any photo's window is full. Its faces and objects are rows of shared files, as in a converted dump."""
    folder.mkdir(parents=True)
    random, tokenizer, numbers = np.random.default_rng(0), PretrainedTokenizer(_TOKENISER), count()
    brought = {name: _write_vectors(folder, name, photos, random) for name in _BROUGHT}

    def photo(number: int) -> dict[str, Any]:
        noise = Image.fromarray(random.integers(256, size=(8, 8, 3), dtype=np.uint8))
        noise.resize((224, 224), Image.Resampling.BICUBIC).save(folder / f"{number}.jpg")
        # A mean of 25 tokens, which is about the paper's 19 words, and a long tail.
        length = int(np.clip(random.gamma(4, 25 / 4), 3, LONGEST_CAPTION))
        caption = tokenizer.decode(tokenizer.split(article_text(next(numbers), 1) * 2).ids[:length])
        features = {name: each[number] for name, each in brought.items()}
        return {"type": "image", "path": f"{number}.jpg", "caption": caption, "features": features}

    with (folder / ARTICLES).open("w", encoding="utf-8") as stream:
        for first in range(0, photos, _PHOTOS_AN_ARTICLE):
            paragraphs = article_text(next(numbers), 22).split("\n\n")
            body: list[dict[str, Any]] = [{"type": "paragraph", "text": text} for text in paragraphs]
            for number in range(first, min(first + _PHOTOS_AN_ARTICLE, photos)):
                body.insert(16 * (number - first), photo(number))
            print(json.dumps({"title": f"Story {first}", "split": "train", "body": body}), file=stream)
    return folder


def _write_vectors(folder: Path, name: str, photos: int, random: np.random.Generator) -> list[Any]:
    """Returns each photo's entry in its `features`."""
    width, mean, most = _BROUGHT[name]
    counts = random.negative_binomial(2, 2 / (2 + mean), photos).clip(max=most)
    vectors = random.standard_normal((counts.sum(), width), dtype=np.float32) / width**0.5
    np.save(folder / f"{name}.npy", vectors)
    return [
        {"path": f"{name}.npy", "rows": [start, stop], "crc32": zlib.crc32(vectors[start:stop])}
        if stop > start
        else None
        for start, stop in zip((counts.cumsum() - counts).tolist(), counts.cumsum().tolist(), strict=True)
    ]


def write_roberta(folder: Path, tiny: bool) -> str:
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16}
    return _write_transformer(folder / "roberta", transformers.AutoModel, ROBERTA, sizes if tiny else {})


def write_bart(folder: Path, tiny: bool) -> str:
    sizes = {"d_model": 16}
    for half in ("encoder", "decoder"):
        sizes |= {f"{half}_layers": 1, f"{half}_attention_heads": 2, f"{half}_ffn_dim": 16}
    return _write_transformer(
        folder / "bart", transformers.AutoModelForSeq2SeqLM, BART, sizes if tiny else {}
    )


def _write_transformer(folder: Path, kind: Any, name: str, sizes: dict[str, int]) -> str:
    config = from_pretrained("AutoConfig", name, **sizes)
    with DEVICE, without_hub_kernels():  # a GPU draws the weights much sooner
        kind.from_config(config).save_pretrained(folder)
    from_pretrained("AutoTokenizer", _TOKENISER).save_pretrained(folder)
    return str(folder)


def resnet(name: str) -> torch.nn.Module:
    """Without trained statistics, only blocks that start as the identity keep their output within fp16."""
    return torchvision.models.get_model(name, zero_init_residual=True)


def write_backbone(folder: Path, kind: str, name: str) -> dict[str, Any]:
    """Returns the section of a config that loads it."""
    path = folder / f"{name}.safetensors"
    save_file((timm.create_model(name) if kind == "timm" else resnet(name)).state_dict(), path)
    return {"type": kind, "name": name, "weights": str(path)}
