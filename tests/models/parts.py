"""What a plugin might write. A config names these by their dotted paths, so no registry changes."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import nn
from transformers import AutoModel

from tell.config import Lazy
from tell.data import Context
from tell.decoders import Decoder
from tell.decoders.dynamic_conv import DynamicConvDecoder
from tell.encoders import Encoder, Extractor, FrozenNetwork
from tell.encoders.frozen import load_weights
from tell.encoders.roberta import RobertaEncoder
from tell.models import Loss, Model, TransformAndTell
from tell.text.tokenizer import Vocabulary
from tests.distributed.parts import Letters

PARTS = __name__
WIDTH = 16


def bytes_of(example):
    return torch.tensor(list(example.passage.text.encode()[:24]))


class PaddedWithItsEnd(Letters):
    vocabulary = Vocabulary(256, 0, 2, 2)


class WithSecondLoss(TransformAndTell):
    """Also keeps the article's vectors small. That loss counts positions, and not captions' tokens."""

    capturable = True

    def __init__(self, weight: float = 0.5, **shared: Any) -> None:
        super().__init__(**shared)
        self.loss_weights["size"] = weight

    def forward(self, batch):
        contexts = self.encode(batch)
        article = contexts["article"]
        sizes = (article.vectors[..., 0].float() - 1).square() * article.mask
        return {"caption": self.caption_loss(batch, contexts), "size": Loss(sizes.sum(), article.mask.sum())}


class ByteModel(Model):
    """A kind of model with no encoders."""

    def __init__(self, decoder: Lazy[Decoder]) -> None:
        super().__init__()
        self.table = nn.Embedding(256, WIDTH)
        self.decoder = decoder.construct(context_widths={"text": WIDTH})

    def prepare_inputs(self, example):
        return {"text": {"token_ids": bytes_of(example)}}

    def encode(self, batch):
        text = batch.inputs["text"]
        return {"text": Context(self.table(text.token_ids), text.mask)}


class Pretrained(Encoder):
    """A large frozen table from a file, and beside it small weights of every other sort."""

    def __init__(self, file: str, early: bool = True, dtype: str = "float32") -> None:
        super().__init__()
        self.width, self._file, self._is_early = WIDTH, file, early
        self.table = nn.Embedding(50_000, WIDTH).requires_grad_(False)
        self.random = nn.Linear(WIDTH, WIDTH).requires_grad_(False)
        self.average = nn.Parameter(torch.zeros(WIDTH), requires_grad=False)
        self.norm, self.trained = nn.BatchNorm1d(WIDTH), nn.Linear(WIDTH, WIDTH)
        self.table.to(getattr(torch, dtype))
        self.trained.to(getattr(torch, dtype))
        if early:
            self.table.load_state_dict(load_file(file))

    def load_pretrained(self):
        if not self._is_early:
            self.table.load_state_dict(load_file(self._file))

    def prepare_input(self, example):
        return {"token_ids": bytes_of(example)}

    def forward(self, examples, extracted):
        vectors = self.random(self.table(extracted.token_ids))
        if self.training:
            self.average.lerp_(vectors.float().mean(dim=(0, 1)), 0.1)
        return replace(extracted, vectors=self.trained(self.norm((vectors - self.average).mT).mT))


class FrozenTable(Extractor, FrozenNetwork):
    name = "table"

    def __init__(self, file, dtype):
        self.own_weights, self.kind = file, dtype

    def load(self):
        return load_weights(nn.Embedding(50_000, WIDTH, dtype=getattr(torch, self.kind)), self.own_weights)

    def content(self, example):
        return example.passage.text.encode()

    def extract(self, examples):
        return [{"vectors": self.network(bytes_of(each))} for each in examples]


class Extracting(Encoder):
    def __init__(self, file: str, dtype: str) -> None:
        super().__init__()
        self.width, self.extractor = WIDTH, FrozenTable(Path(file), dtype)


class FromTransformers(Encoder):
    """Loads a model as transformers' own manual says, in each place where a part may."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.width, self._name, self.first = WIDTH, name, AutoModel.from_pretrained(name)

    def load_pretrained(self):
        self.second = AutoModel.from_pretrained(self._name)


class Unbuildable(Encoder):
    def __init__(self) -> None:
        raise AssertionError("This would have loaded gigabytes.")


class Undeclared(RobertaEncoder):
    """It does not say that it can be captured."""


class Waiting(RobertaEncoder):
    capturable = True

    def forward(self, examples, extracted):
        assert extracted.mask.any()
        return super().forward(examples, extracted)


class HostData(RobertaEncoder):
    """Takes a number from the host at each step, which a graph would keep for ever."""

    capturable = True
    factor = 1.0

    def forward(self, examples, extracted):
        context = super().forward(examples, extracted)
        return replace(context, vectors=context.vectors * self.factor)


class LateParameter(RobertaEncoder):
    """Uses one of its parameters only for a batch of two."""

    capturable = True

    def __init__(self, **shared: Any) -> None:
        super().__init__(**shared)
        self.shift = nn.Parameter(torch.zeros(self.width))

    def forward(self, examples, extracted):
        context = super().forward(examples, extracted)
        return replace(context, vectors=context.vectors + self.shift) if len(context.mask) == 2 else context


class NeedsAutocast(DynamicConvDecoder):
    capturable, takes_half_weights = True, False


class UndeclaredDecoder(DynamicConvDecoder):
    pass
