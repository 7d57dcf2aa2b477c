"""A context whose vectors come with the corpus, in each photo's `features`."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from tell.config.scalars import PositiveInt
from tell.data import Context, Example
from tell.data.dataset import Dataset
from tell.encoders.encoder import Encoder
from tell.encoders.layer_mix import LayerMix
from tell.encoders.regions import RegionEncoder
from tell.encoders.stored import StoredVectors


@Encoder.register("precomputed")
class PrecomputedEncoder(Encoder):
    """Vectors that come with the corpus, read where they lie.

    Args:
        name: The key in each photo's `features`.
        width: Of the stored vectors.
        max_vectors: Only this many are read, from the first.
        layers: How many layers each position has. A mix of them is learned. Otherwise the last is used.
    """

    _anchor: Tensor

    def __init__(
        self,
        name: str,
        width: PositiveInt,
        max_vectors: PositiveInt | None = None,
        layers: PositiveInt | None = None,
    ) -> None:
        super().__init__()
        self.width, self.stored = width, StoredVectors(name, width, max_vectors, layers)
        self.mix = LayerMix(layers) if layers else None
        # Follows the model to its device, since there may be no parameter to ask.
        self.register_buffer("_anchor", torch.zeros(()), persistent=False)

    def forward(self, examples: Sequence[Example], extracted: Context | None) -> Context:
        rows = [{"vectors": self.stored.read(example)} for example in examples]
        context = Context.collate(rows, self._anchor.device)
        return replace(context, vectors=self.mix(context.vectors)) if self.mix else context

    def check(self, dataset: Dataset) -> None:
        """Raises now what `forward` would raise for any of the dataset's photos."""

        if lacking := self.stored.lacking(dataset):
            self.stored.read(dataset[lacking[0]].example)


def check_stored_features(model: nn.Module, datasets: Sequence[Dataset]) -> None:
    """Stops a command early for a bad file, or for missing weights that some photo will need."""
    for module in model.modules():
        if isinstance(module, PrecomputedEncoder):
            for dataset in datasets:
                module.check(dataset)
        elif isinstance(module, RegionEncoder):
            module.check(datasets)
