"""Parts that load no pretrained model, note what each process does, and fail on request."""

import os
import signal
from dataclasses import replace
from pathlib import Path

import torch

from tell.common import DataError
from tell.common.processes import process_count, process_rank
from tell.encoders import Encoder, Extractor
from tell.text.tokenizer import Tokenizer, Tokens, Vocabulary
from tell.training import TrainerCallback


class Letters(Tokenizer):
    vocabulary = Vocabulary(256, 0, 1, 2)

    def split(self, text):
        return Tokens(list(text.encode()), [(0, 0)] * len(text.encode()))

    def decode(self, ids):
        return " ".join(str(each) for each in ids if each > 2)


class Thumbnails(Extractor):
    def content(self, example):
        return example.image.digest

    def extract(self, examples):
        note("extracted", examples)
        pixels = [list(example.image.load().resize((4, 4)).tobytes()) for example in examples]
        return [{"vectors": torch.tensor(each).view(4, 12) / 32 - 4} for each in pixels]


class Pixels(Encoder):
    """With FAULT="kill 1 3", process 1 is killed at its third batch. It can also `raise`."""

    def __init__(self) -> None:
        super().__init__()
        self.width, self.extractor, self._batches = 12, Thumbnails(), 0

    def forward(self, examples, extracted):
        self._batches += 1
        fault, _, when = os.environ.get("FAULT", "").partition(" ")
        if when == f"{process_rank()} {self._batches}":
            if fault == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            raise DataError("This process met bad data.")
        note("read", examples)
        return extracted


class Sometimes(Pixels):
    """Only one article's photos use its parameter, so most batches leave that unused."""

    def __init__(self) -> None:
        super().__init__()
        self.shift = torch.nn.Parameter(torch.zeros(self.width))

    def forward(self, examples, extracted):
        chosen = torch.tensor([example.article.id.endswith("3") for example in examples])
        if not chosen.any():
            return extracted
        return replace(extracted, vectors=extracted.vectors + chosen[:, None, None] * self.shift)


class StopsInOneProcess(TrainerCallback):
    def on_batch(self, trainer, metrics, step):
        if not trainer.is_primary and step == 3:
            trainer.stop()


def note(what, examples):
    with Path(f"{what}-{process_rank()}-of-{process_count()}.txt").open("a") as stream:
        stream.writelines(f"{example.article.id}_{example.position}\n" for example in examples)
