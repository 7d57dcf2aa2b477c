"""The baselines' article context: a fixed vector for each lower-cased word that has one."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch

from tell.common.errors import ConfigurationError, TellError
from tell.config import Missing
from tell.config.scalars import PositiveInt
from tell.data import Example
from tell.data.collate import padded_size
from tell.data.context import Features
from tell.encoders.encoder import Encoder
from tell.encoders.extractor import Extractor
from tell.encoders.frozen import FrozenNetwork
from tell.encoders.word_vectors import WordTable, from_spacy, from_text, missing_vectors
from tell.text.words import break_long_words


class WordExtractor(Extractor, FrozenNetwork):
    """Gives each word's row of the table as `token_ids`, and no vectors.

    Splitting text is worth storing. The vectors would be 40 times the size, and no quicker to read.
    """

    name = "word vectors"

    def __init__(self, source: Path | str, width: int, max_tokens: int | None) -> None:
        # The table counts by its digest, wherever it came from.
        self._source, self._width, self.max_tokens = source, width, max_tokens

    def missing_inputs(self) -> list[Missing]:
        return missing_vectors(self._source)

    def load(self) -> WordTable:
        for missing in self.missing_inputs():
            raise TellError(str(missing))
        if isinstance(self._source, Path):
            return from_text(self._source, self._width)
        return from_spacy(self._source, self._width)

    @property
    def table(self) -> WordTable:
        return cast(WordTable, self.network)

    def weights_digest(self) -> str:
        return self.table.digest

    def release(self) -> None:
        """The table is only mapped, and stays open for the threads that look words up."""

    def expand_features(self, features: Features) -> Features:
        """Rows of the table are no decoder's token ids, so they are not passed on."""
        vectors = np.asarray(self.table.vectors[features["token_ids"].numpy()])
        return {"vectors": torch.from_numpy(vectors), "spans": features["spans"]}

    def content(self, example: Example) -> bytes:
        return example.passage.text.encode()

    def extract(self, examples: Sequence[Example]) -> list[Features]:
        return [self._words(example.passage.text) for example in examples]

    def _words(self, text: str) -> Features:
        words = _tokenizer()(break_long_words(text.lower())).to_array(["ORTH", "IDX", "LENGTH"])
        rows = self.table.find(words[:, 0])
        kept = np.flatnonzero(rows >= 0)[: self.max_tokens]
        starts, lengths = words[kept, 1:].astype(np.int64).T
        # Lower-casing can lengthen a text: İ becomes two characters.
        origin = np.repeat(np.arange(len(text)), [len(character.lower()) for character in text] or 0)
        spans = np.stack([origin[starts], origin[starts + lengths - 1] + 1], axis=1)
        return {
            "vectors": torch.zeros(len(kept), 1),
            "token_ids": torch.tensor(rows[kept], dtype=torch.int32),
            "spans": torch.tensor(spans, dtype=torch.int32),
        }


@Encoder.register("glove")
class GloveEncoder(Encoder):
    """A fixed vector for each word that has one.

    Args:
        vectors: A GloVe or word2vec text file, which may be zipped or gzipped.
        spacy_model: In place of `vectors`, a spaCy model's name or folder.
        width: Of the vectors.
        max_tokens: Keeps only the first so many words that have a vector.
    """

    extractor: WordExtractor
    capturable = True

    def __init__(
        self,
        vectors: Path | None = None,
        spacy_model: str | None = None,
        width: PositiveInt = 300,
        max_tokens: PositiveInt | None = None,
    ) -> None:
        super().__init__()
        source = vectors or spacy_model
        if not source or (vectors and spacy_model):
            raise ConfigurationError("give one of vectors and spacy_model, and leave the other null.")
        self.width = width
        self.extractor = WordExtractor(source, width, max_tokens)

    def padded_length(self, longest: int) -> int:
        return padded_size(longest, self.extractor.max_tokens)


@cache
def _tokenizer() -> Any:
    """The rules by which spaCy's English models split text."""
    import spacy

    return spacy.blank("en").tokenizer
