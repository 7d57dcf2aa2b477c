"""A trainable encoder: tells the decoder which section an article is in, since each has its own style."""

from collections.abc import Sequence

import torch
from torch import nn

from tell.common import ConfigurationError
from tell.data import Context, Example
from tell.encoders import Encoder


@Encoder.register("category")
class CategoryEncoder(Encoder):
    """A learned vector for each of `values` that the article's `key` holds. Others are left out."""

    def __init__(self, values: list[str], key: str = "section", width: int = 64) -> None:
        super().__init__()
        if not values or width < 1:
            raise ConfigurationError("values needs one category or more, and width must be 1 or more.")
        self.values, self.key, self.width = values, key, width
        self.embedding = nn.Embedding(len(values), width)

    def forward(self, examples: Sequence[Example], extracted: Context | None) -> Context:
        """Vectors (batch, values, width), masked to each article's own categories."""
        held = [example.article.extra.get(self.key) for example in examples]
        categories = [set(map(str, each if isinstance(each, list) else [each])) for each in held]
        mask = [[value in each for value in self.values] for each in categories]
        vectors = self.embedding.weight.expand(len(examples), -1, -1)
        return Context(vectors, torch.tensor(mask, device=vectors.device))
