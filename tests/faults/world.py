"""A synthetic archive and networks with random weights, so small that a whole run takes a second or two."""

import csv
import json
import random
from pathlib import Path

import timm
import torch
from PIL import Image
from safetensors.torch import save_file
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import RobertaConfig, RobertaModel
from transformers.utils import logging

_MARKERS = {"bos_token": "<s>", "pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}
_NAMES = ("Maria", "David", "Grace", "Omar", "Oslo", "Perth", "Lisbon", "Denver")
_WORDS = ("the", "a", "in", "with", "fair", "prize", "rain", "band", "crowd", "opens", "wins", "waits")
_BACKBONE = "test_resnet"


def write_tokenizer(folder, words):
    """One token for each word. Returns the vocabulary's size."""
    vocabulary = {word: number for number, word in enumerate([*_MARKERS.values(), *words])}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, unk_token=_MARKERS["unk_token"]))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", **_MARKERS}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings) + "\n")
    return len(vocabulary)


class World:
    """Read-only inputs in `folder`: `table`, `corpus` with its first `articles` rows, and the networks."""

    def __init__(self, folder: Path, articles: int = 24) -> None:
        self.folder, self.table, self.corpus = folder, folder / "table.csv", folder / "corpus"
        self._vocabulary_size = write_tokenizer(folder / "roberta", [*_NAMES, *_WORDS])
        self._write_networks()
        rows = [self._row(number) for number in range(4 * articles)]
        self._write_corpus(rows[:articles])
        # Ingesting then has a photo in two splits to list, and a row to reject.
        rows += [rows[2] | {"article_id": "twin", "split": "test"}, self._row(-1) | {"image": "gone.png"}]
        with self.table.open("w", newline="") as stream:
            writer = csv.DictWriter(stream, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)

    def config(self, name: str = "config", **trainer) -> Path:
        """`trainer` has further keys of that section."""
        roberta, weights = str(self.folder / "roberta"), str(self.folder / "resnet.safetensors")
        backbone = {"type": "timm", "name": _BACKBONE, "weights": weights, "input_size": 64}
        sizes = {"width": 16, "heads": 2, "ffn_width": 16, "kernel_sizes": [3], "cutoffs": [12]}
        words = {"tokenizer": {"name": roberta}, "vocab_size": self._vocabulary_size}
        config = {
            "dataset_reader": {"path": str(self.corpus)},
            "window": "lead",
            "model": {
                "encoders": {
                    "article": {"type": "roberta", "name": roberta, "max_tokens": 32},
                    "image": {"type": "patches", "backbone": backbone, "resize": 64},
                },
                "decoder": {"type": "dynamic_conv", "dropout": 0.2, **sizes, **words},
            },
            "search": {"type": "greedy", "max_tokens": 6},
            "data_loader": {"batch_size": 3},
            "trainer": {
                "optimizer": {"type": "bert_adam", "lr": 0.02},
                "num_epochs": 3,
                "sample_captions": 1,
                "device": "cpu",
                "precision": "fp32",
                **trainer,
            },
        }
        path = self.folder / f"{name}.json"
        path.write_text(json.dumps(config))
        return path

    def _write_networks(self) -> None:
        sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2}
        torch.manual_seed(0)
        logging.disable_progress_bar()
        config = RobertaConfig(vocab_size=self._vocabulary_size, max_position_embeddings=40, **sizes)
        RobertaModel(config).save_pretrained(self.folder / "roberta")
        save_file(timm.create_model(_BACKBONE).state_dict(), self.folder / "resnet.safetensors")

    def _row(self, number: int) -> dict[str, str]:
        chance, image = random.Random(number), f"corpus/images/{number}.png"
        (self.folder / image).parent.mkdir(parents=True, exist_ok=True)
        coarse = Image.frombytes("RGB", (6, 4), chance.randbytes(72))
        coarse.resize((48, 32), Image.Resampling.BICUBIC).save(self.folder / image)
        split = ("train", "valid", "train", "test")[number % 4]
        # Validation has words that training lacks, so that its loss soon rises and the best epoch is early.
        words = chance.choices(_WORDS[6:] if split == "valid" else _WORDS[:3], k=chance.randint(5, 8))
        return {
            "article_id": f"a{number}",
            "split": split,
            "article": " ".join(chance.choices([*_NAMES, *_WORDS], k=chance.randint(8, 24))),
            "image": image,
            "caption": " ".join([chance.choice(_NAMES), *words]),
        }

    def _write_corpus(self, rows: list[dict[str, str]]) -> None:
        with (self.corpus / "articles.jsonl").open("w") as stream:
            for row in rows:
                photo = {"type": "image", "path": row["image"].removeprefix("corpus/")}
                body = [{"type": "paragraph", "text": row["article"]}, photo | {"caption": row["caption"]}]
                print(json.dumps({"id": row["article_id"], "split": row["split"], "body": body}), file=stream)
