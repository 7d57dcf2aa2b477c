"""A context whose vectors come with the corpus, in each photo's `features`."""

from collections.abc import Sequence
from dataclasses import replace

from tell.config.scalars import PositiveInt
from tell.data import Context, Example
from tell.data.collate import padded_size
from tell.data.context import Features
from tell.data.dataset import Dataset
from tell.encoders.encoder import Encoder
from tell.encoders.extractor import Extractor
from tell.encoders.layer_mix import LayerMix
from tell.encoders.stored import StoredVectors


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
