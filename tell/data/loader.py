"""Decides which examples make each global batch, from the seed and the step alone.

A global batch is one optimiser step's examples, over all processes. Here it is only their indices:
`tell.training.feed` turns those into tensors.
"""

from collections.abc import Sequence

import numpy as np

from tell.config import Configurable
from tell.config.schema import Fraction, PositiveInt


class DataLoader(Configurable):
    """Training reads an endless stream of shuffled passes over the data. An epoch is its next stretch.

    Args:
        batch_size: Examples in each optimiser step, over all processes together.
        micro_batch_size: The most that a process handles at once. Gradients accumulate to `batch_size`.
        examples_per_epoch: By default, one pass.
        bucket_size: How many examples are sorted by length together.
        length_noise: Lengths are blurred by this share, so that batches differ between epochs.
    """

    def __init__(
        self,
        batch_size: PositiveInt = 16,
        micro_batch_size: PositiveInt | None = None,
        examples_per_epoch: PositiveInt | None = None,
        bucket_size: PositiveInt = 8192,
        length_noise: Fraction = 0.1,
    ) -> None:
        self.batch_size = batch_size
        self.micro_batch_size = min(micro_batch_size or batch_size, batch_size)
        self.examples_per_epoch = examples_per_epoch
        self.bucket_size = bucket_size
        self.length_noise = length_noise

    def batches(self, lengths: np.ndarray, start: int, stop: int, seed: int) -> list[list[int]]:
        """Batches the stream's examples from `start` to `stop`.

        Args:
            lengths: (examples, 2), the length of each example's passage and caption.
        """
        indices = _stream(len(lengths), start, stop, seed)
        random = np.random.default_rng([seed, 1, start])
        # Whole batches to a bucket, so that an epoch has at most one short batch.
        bucket_size = max(1, self.bucket_size // self.batch_size) * self.batch_size
        batches = []
        for first in range(0, len(indices), bucket_size):
            bucket = indices[first : first + bucket_size]
            blurred = lengths[bucket] * random.uniform(
                1 - self.length_noise, 1 + self.length_noise, (len(bucket), 2)
            )
            batches += chunks(bucket[self._by_length(blurred)].tolist(), self.batch_size)
        return [batches[index] for index in random.permutation(len(batches))]

    def micro_batches(self, batch: Sequence[int], rank: int, processes: int) -> list[list[int]]:
        """One process's share of a global batch. It is empty when there are too few examples to go round."""
        return chunks(batch[rank::processes], self.micro_batch_size)

    def _by_length(self, lengths: np.ndarray) -> np.ndarray:
        """Sorts into bands of passage length, then by caption length, so that both pad little."""
        count = len(lengths)
        band_size = self.batch_size * max(1, round((count / self.batch_size) ** 0.5))
        bands = lengths[:, 0].argsort(kind="stable").argsort(kind="stable") // band_size
        return np.lexsort((lengths[:, 1], bands))


def chunks(indices: Sequence[int], size: int) -> list[list[int]]:
    return [list(indices[first : first + size]) for first in range(0, len(indices), size)]


def _stream(size: int, start: int, stop: int, seed: int) -> np.ndarray:
    first_pass, last_pass = start // size, (stop - 1) // size
    passes = [np.random.default_rng([seed, 0, n]).permutation(size) for n in range(first_pass, last_pass + 1)]
    return np.concatenate(passes)[start - first_pass * size : stop - first_pass * size]
