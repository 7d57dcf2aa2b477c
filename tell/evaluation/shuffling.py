"""Gives each caption another's photo. What a model then loses is what the photo was worth to it."""

from dataclasses import replace

import numpy as np

from tell.data.dataset import Dataset, Labelled


class ShuffledPhotos(Dataset):
    """Stored faces and objects go with the photo. The text, and the photo's place in it, stay."""

    def __init__(self, dataset: Dataset) -> None:
        vars(self).update(vars(dataset))
        order = np.random.default_rng(0).permutation(len(dataset))
        self._donors = np.roll(order, 1)[order.argsort()]  # one cycle, so that none keeps its own

    def __getitem__(self, index: int) -> Labelled:
        example, reference = super().__getitem__(index)
        donor = super().__getitem__(int(self._donors[index])).example
        body = list(example.article.body)
        body[example.position] = replace(example.photo, path=donor.photo.path, features=donor.photo.features)
        return Labelled(
            replace(example, article=replace(example.article, body=body), image=donor.image), reference
        )

    def fingerprint(self) -> str:
        return f"{super().fingerprint()} shuffled"
