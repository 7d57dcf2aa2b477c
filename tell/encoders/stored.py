"""Reads the vectors that come with a corpus, under one name in each photo's `features`."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from tell.common.errors import DataError
from tell.data import Example, StoredFeature
from tell.data.dataset import Dataset, Labelled
from tell.data.memo import Watch

_LACKING = -1


@dataclass(frozen=True)
class StoredVectors:
    name: str
    width: int
    limit: int | None = None
    layers: int | None = None

    def are_in(self, example: Example) -> bool:
        """A photo that says that none were found has them."""
        return self.name in example.photo.features

    def read(self, example: Example) -> Tensor:
        """(positions, width), or (positions, layers, width) if `layers` is set."""
        features = example.photo.features
        if self.name not in features:
            others = f" (it has {', '.join(features)})" if features else ""
            raise DataError(
                f"The photo {example.image.path} has no '{self.name}' in its \"features\"{others}. "
                "Give it the path of a .npy file there, or null if none were found."
            )
        return self.load(features[self.name])

    def load(self, feature: StoredFeature | None) -> Tensor:
        if feature is None or not len(values := feature.load()):
            return torch.zeros((0, self.layers, self.width) if self.layers else (0, self.width))
        self._check_shape(feature, values.shape)
        if values.ndim == 3 and not self.layers:
            values = values[:, -1]
        return torch.from_numpy(values[: self.limit])

    def lacking(self, dataset: Dataset) -> list[int]:
        """The indices of the photos without them. Raises now what `read` would raise for any other."""

        def count(labelled: Labelled, watch: Watch) -> int:
            if not self.are_in(labelled.example):
                return _LACKING
            if feature := labelled.example.photo.features[self.name]:
                watch.add(feature.path)
            return len(self.read(labelled.example))

        counts = dataset.measure(f"Checking the stored {self.name}", [self.width, self.layers], count, "i4")
        return np.flatnonzero(counts == _LACKING).tolist()

    def _check_shape(self, feature: StoredFeature, shape: tuple[int, ...]) -> None:
        expected = (self.layers, self.width) if self.layers else (self.width,)
        if (shape[1:] if self.layers else shape[-1:]) != expected or 0 in shape[1:]:
            raise DataError(
                f"{feature} has the shape {shape}, but the encoder of '{self.name}' expects "
                f"(positions, {', '.join(map(str, expected))}). Correct the file, or the encoder's "
                "width and layers."
            )
