"""A context whose vectors come with the corpus, in each photo's `features`."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from tell.common.errors import DataError
from tell.config.scalars import PositiveInt
from tell.data import Context, Example, StoredFeature
from tell.data.dataset import Dataset, Labelled
from tell.data.memo import Watch
from tell.encoders.article import LayerMix
from tell.encoders.encoder import Encoder


@Encoder.register("precomputed")
class PrecomputedEncoder(Encoder):
    """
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
        self.name, self.width, self.max_vectors, self.layers = name, width, max_vectors, layers
        self.mix = LayerMix(layers) if layers else None
        # Follows the model to its device, since there may be no parameter to ask.
        self.register_buffer("_anchor", torch.zeros(()), persistent=False)

    def forward(self, examples: Sequence[Example], extracted: Context | None) -> Context:
        rows = [{"vectors": self._vectors(self._feature(example))} for example in examples]
        context = Context.collate(rows, self._anchor.device)
        return replace(context, vectors=self.mix(context.vectors)) if self.mix else context

    def check(self, dataset: Dataset) -> None:
        """Raises now what `forward` would raise for any of the dataset's photos."""

        def count_vectors(labelled: Labelled, watch: Watch) -> int:
            if feature := self._feature(labelled.example):
                watch.add(feature.path)
            return len(self._vectors(feature))

        dataset.measure(f"Checking the stored {self.name}", [self.width, self.layers], count_vectors, "i4")

    def _feature(self, example: Example) -> StoredFeature | None:
        features = example.photo.features
        if self.name not in features:
            others = f" (it has {', '.join(features)})" if features else ""
            raise DataError(
                f"The photo {example.image.path} has no '{self.name}' in its \"features\"{others}. "
                "Give it the path of a .npy file there, or null if none were found."
            )
        return features[self.name]

    def _vectors(self, feature: StoredFeature | None) -> Tensor:
        """(positions, width), or (positions, layers, width) for a mix."""
        if feature is None or not len(values := feature.load()):
            return torch.zeros((0, self.layers, self.width) if self.layers else (0, self.width))
        self._check_shape(feature, values.shape)
        if values.ndim == 3 and not self.layers:
            values = values[:, -1]
        return torch.from_numpy(values[: self.max_vectors])

    def _check_shape(self, feature: StoredFeature, shape: tuple[int, ...]) -> None:
        expected = (self.layers, self.width) if self.layers else (self.width,)
        if (shape[1:] if self.layers else shape[-1:]) != expected or 0 in shape[1:]:
            raise DataError(
                f"{feature} has the shape {shape}, but the encoder of '{self.name}' expects "
                f"(positions, {', '.join(map(str, expected))}). Correct the file, or the encoder's "
                "width and layers."
            )


def check_stored_features(model: nn.Module, datasets: Sequence[Dataset]) -> None:
    for module in model.modules():
        if isinstance(module, PrecomputedEncoder):
            for dataset in datasets:
                module.check(dataset)
