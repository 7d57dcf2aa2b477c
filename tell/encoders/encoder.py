from collections.abc import Sequence

from torch import nn

from tell.config import Registrable
from tell.data import Context, Example
from tell.data.context import Features
from tell.encoders.extractor import Extractor
from tell.encoders.layer_mix import LayerMix


class Encoder(nn.Module, Registrable):
    """Two optional halves: a frozen `extractor`, whose output can be stored, and a trainable `forward`.

    A constructor must be cheap: it sets `width`, and loads no pretrained weights.
    """

    width: int
    """Of the vectors that `forward` returns."""
    extractor: Extractor | None = None
    capturable = False
    """Whether `forward` may be replayed as a CUDA graph. Each class must say so: it is not inherited."""
    box_kind = "objects"
    """What the context's boxes are shown as, if it has any."""

    def prepare_input(self, example: Example) -> Features | None:
        """In place of an extractor: small tensors of one example, such as token ids, made ahead of the step.

        They are fields of a Context, with positions as their first axis.
        """
        return None

    def padded_length(self, longest: int) -> int:
        """With static shapes, the positions of `extracted` for a batch whose longest row has `longest`."""
        return longest

    def forward(self, examples: Sequence[Example], extracted: Context | None) -> Context:
        """`extracted` is what the extractor or `prepare_input` gave for the examples, if there is either."""
        if extracted is None:
            raise NotImplementedError("An encoder without an extractor needs its own forward.")
        return extracted

    def load_pretrained(self) -> None:
        """Gives it pretrained weights, before training or before loading saved ones that leave those out."""

    def freezable_mix(self) -> LayerMix | None:
        """The mix of its extractor's layers, if `forward` also takes vectors that are mixed already."""
        return None
