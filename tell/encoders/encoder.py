from collections.abc import Sequence

from torch import nn

from tell.config import Registrable
from tell.data import Context, Example
from tell.encoders.extractor import Extractor


class Encoder(nn.Module, Registrable):
    """Two optional halves: a frozen `extractor`, whose output can be stored, and a trainable `forward`.

    A constructor must be cheap: it sets `width`, and loads no pretrained weights.
    """

    width: int
    """Of the vectors that `forward` returns."""
    extractor: Extractor | None = None

    def forward(self, examples: Sequence[Example], extracted: Context | None) -> Context:
        """`extracted` is the extractor's output for the examples, if there is an extractor."""
        if extracted is None:
            raise NotImplementedError("An encoder without an extractor needs its own forward.")
        return extracted

    def load_pretrained(self) -> None:
        """Gives trainable parameters pretrained values. Called before training, and never for a dry run."""
