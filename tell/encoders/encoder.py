"""The base of all encoders, the learned mix of layers, and the encoder of vectors that a corpus brings."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from tell.config import Registrable
from tell.config.schema import PositiveInt
from tell.data import Context, Example
from tell.data.batch import Features, padded_size
from tell.data.dataset import Dataset
from tell.encoders.extractor import Extractor, StoredVectors

# Values widened at a time. On a CPU they stay in its cache, and a GPU wants few, large kernels.
_CPU_CHUNK, _ACCELERATOR_CHUNK = 2**18, 2**26


class LayerMix(nn.Module):
    """A learned mean of the layers (paper, equation 1): the sum over l of softmax(weights)[l] * layer[l]."""

    def __init__(self, layers: int) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.rand(layers))

    @property
    def shares(self) -> Tensor:
        return self.weights.softmax(dim=0)

    def forward(self, layers: Tensor) -> Tensor:
        return weighted_sum(self.shares, layers)


class Encoder(nn.Module, Registrable):
    """Two optional halves: a frozen `extractor`, whose output can be stored, and a trainable `forward`.

    A constructor must be cheap: it sets `width`, and loads no pretrained weights.
    """

    width: int
    """Of the vectors that `forward` returns."""
    extractor: Extractor | None = None
    capturable = False
    """Whether `forward` may be replayed as a CUDA graph. Each class must say so: it is not inherited."""
    box_kind = "objects"
    """What the context's boxes are shown as, if it has any."""

    def prepare_input(self, example: Example) -> Features | None:
        """In place of an extractor: small tensors of one example, such as token ids, made ahead of the step.

        They are fields of a Context, with positions as their first axis.
        """
        return None

    def padded_length(self, longest: int) -> int:
        """With static shapes, the positions of `extracted` for a batch whose longest row has `longest`."""
        return longest

    def forward(self, examples: Sequence[Example], extracted: Context | None) -> Context:
        """`extracted` is what the extractor or `prepare_input` gave for the examples, if there is either."""
        if extracted is None:
            raise NotImplementedError("An encoder without an extractor needs its own forward.")
        return extracted

    def load_pretrained(self) -> None:
        """Gives it pretrained weights, before training or before loading saved ones that leave those out."""

    def freezable_mix(self) -> LayerMix | None:
        """The mix of its extractor's layers, if `forward` also takes vectors that are mixed already."""
        return None


def weighted_sum(shares: Tensor, layers: Tensor) -> Tensor:
    """(layers,) and frozen (..., layers, width) to (..., width), in the type of `shares`."""
    if torch.compiler.is_compiling():  # which makes one kernel of this, and never holds the products
        return (shares[:, None] * layers).sum(dim=-2)
    mixed = _WeightedSum.apply(shares, layers.flatten(end_dim=-3))
    return mixed.unflatten(0, layers.shape[:-2])


class _WeightedSum(torch.autograd.Function):
    """Widens fp16 layers a chunk at a time. Autograd would keep them all in fp32: 52 MB an article."""

    @staticmethod
    def forward(ctx: Any, shares: Tensor, layers: Tensor) -> Tensor:
        ctx.save_for_backward(layers)
        mixed, size = shares.new_empty(len(layers), 1, layers.size(2)), _chunk_size(layers)
        for chunk, into in zip(layers.split(size), mixed.split(size), strict=True):
            torch.bmm(shares.expand(len(chunk), 1, -1), chunk.to(shares.dtype), out=into)
        return mixed.squeeze(1)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        (layers,) = ctx.saved_tensors
        by_position, size = gradient.new_empty(len(layers), 1, layers.size(1)), _chunk_size(layers)
        chunks = (each.split(size) for each in (layers, gradient, by_position))
        for chunk, part, into in zip(*chunks, strict=True):
            torch.bmm(part[:, None], chunk.to(gradient.dtype).mT, out=into)
        return by_position.sum(dim=(0, 1)), None


def _chunk_size(layers: Tensor) -> int:
    return max(1, (_CPU_CHUNK if layers.is_cpu else _ACCELERATOR_CHUNK) // layers.shape[1:].numel())


class CorpusExtractor(Extractor):
    """Computes nothing, so every photo must bring its vectors."""

    _stored: StoredVectors

    def __init__(self, stored: StoredVectors) -> None:
        self._stored = stored

    def read_stored(self, example: Example) -> Features:
        return {"vectors": self._stored.read(example)}

    def check_data(self, datasets: Sequence[Dataset]) -> None:
        for dataset in datasets:
            if lacking := self._stored.lacking(dataset):
                self.read_stored(dataset[lacking[0]].example)


@Encoder.register("precomputed")
class PrecomputedEncoder(Encoder):
    """Vectors that come with the corpus, read where they lie.

    Args:
        name: The key in each photo's `features`.
        width: Of the stored vectors.
        max_vectors: Only this many are read, from the first.
        layers: How many layers each position has. A mix of them is learned. Otherwise the last is used.
    """

    capturable = True

    def __init__(
        self,
        name: str,
        width: PositiveInt,
        max_vectors: PositiveInt | None = None,
        layers: PositiveInt | None = None,
    ) -> None:
        super().__init__()
        self.width, self.max_vectors = width, max_vectors
        self.extractor = CorpusExtractor(StoredVectors(name, width, max_vectors, layers))
        self.mix = LayerMix(layers) if layers else None

    def padded_length(self, longest: int) -> int:
        return padded_size(longest, self.max_vectors)

    def forward(self, examples: Sequence[Example], extracted: Context | None) -> Context:
        assert extracted is not None
        return replace(extracted, vectors=self.mix(extracted.vectors)) if self.mix else extracted
