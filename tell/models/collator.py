"""Makes a `Batch` on the device from examples, for training and for captioning alike.

A row is one example's tensors for one input. `pack` pads rows into one buffer on the host, and `load` copies
that to the device. Captioning calls `batch`, which does both. In training, `tell.training.feed` gathers the
rows and calls the two ahead of the step.
"""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import nullcontext
from typing import NamedTuple

import torch

from tell.common import cuda
from tell.data import Example
from tell.data.batch import Batch, Features, Packed, padded_size, row_length
from tell.encoders.features import FeatureSource
from tell.models.model import Model

_CAPTIONS = ""  # the captions' key among the inputs, which no input has as its name
_FEWEST_TARGETS = 32


class UnpaddedBatch(NamedTuple):
    """A batch before it is padded."""

    inputs: dict[str, list[Features]]
    """An extractor's rows are its features, or the tokens that it will make them from on the device."""
    captions: Sequence[Sequence[int]] = ()


class Collator:
    """Gathers, pads and moves a model's inputs. `sources` give the frozen features, by input.

    `static` pads to a few sizes, for CUDA graphs. Otherwise each input is as long as its longest row.
    """

    def __init__(
        self, model: Model, sources: Mapping[str, FeatureSource], device: torch.device, static: bool
    ) -> None:
        self.model, self.sources, self._device, self._static = model, sources, device, static
        self.gpu = cuda.gpu_of(device)

    def embeds_tokens(self, source: FeatureSource) -> bool:
        """Whether features that the store lacks are made from a whole batch of tokens.

        A CPU otherwise takes one text at a time, which spends nothing on padding.
        """
        return source.tokens_of is not None and (self._static or self._device.type != "cpu")

    def batch(self, examples: Sequence[Example]) -> Batch:
        """Gathers, packs and loads at once, for captioning. The batch has no captions."""
        prepared = [self.model.prepare_inputs(each) for each in examples]
        inputs = {name: [each[name] for each in prepared] for name in prepared[0]}
        embedded = []
        for name, source in self.sources.items():
            if (
                source.tokens_of
                and self.embeds_tokens(source)
                and not source.holds(map(source.key, examples))
            ):
                inputs[name] = [source.tokens_of(each) for each in examples]
                embedded.append(name)
            else:
                inputs[name] = list(map(source.extractor.expand_features, source.rows(examples)))
        batch = self.load(self.pack(UnpaddedBatch(inputs)), examples)
        self.wait()
        for name in embedded:
            self.sources[name].check_finite([batch.inputs[name].vectors])
        return batch

    def pack(self, rows: UnpaddedBatch) -> Packed:
        """Pads the rows into one buffer on the host. Any thread may do this."""
        groups = dict(rows.inputs)
        lengths = {name: max(map(row_length, each)) for name, each in groups.items()}
        if self._static:
            lengths = {name: self.model.padded_length(name, each) for name, each in lengths.items()}
        if rows.captions:
            decoder, length = self.model.decoder, max(map(len, rows.captions))
            if self._static:
                length = 1 + padded_size(length - 1, decoder.max_tokens - 1, _FEWEST_TARGETS)
            groups[_CAPTIONS] = [{"token_ids": torch.as_tensor(each)} for each in rows.captions]
            lengths[_CAPTIONS] = length
        return Packed(groups, lengths, pin=bool(self.gpu and self.gpu.pins_memory))

    def load(self, packed: Packed, examples: Sequence[Example], key: Hashable = None) -> Batch:
        """Copies it to the device, and runs the frozen text encoders. Call `wait` before using the batch.

        `key` names the batch, for runs that share a source.
        """
        with self.gpu.ahead() if self.gpu else nullcontext():
            inputs = packed.to(self._device)
            for name, source in self.sources.items():
                inputs[name] = source.finish(inputs[name], self._static, key)
            if (captions := inputs.pop(_CAPTIONS, None)) is None or captions.token_ids is None:
                return Batch(inputs, examples=examples)
            pad_id = self.model.decoder.tokenizer.vocabulary.pad_id
            return Batch(
                inputs, captions.token_ids.long().where(captions.mask, pad_id), captions.mask, examples
            )

    def wait(self) -> None:
        if self.gpu:
            self.gpu.join()
