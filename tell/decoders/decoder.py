from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from tell.config import Registrable
from tell.data import Context
from tell.text import Tokenizer


class Prediction(NamedTuple):
    log_probs: Tensor
    """Natural logarithms, in fp32."""
    hidden: Tensor
    """What they were computed from, for a decoder that wraps this one."""


def of_targets(distributions: Prediction, ids: Tensor) -> Prediction:
    """From what a decoder's `distributions` gives for `ids`, what its `forward` does."""
    return distributions._replace(log_probs=distributions.log_probs.gather(-1, ids[:, 1:, None])[..., 0])


class Decoder(nn.Module, Registrable):
    """Scores given captions through `forward`, and serves a search through `start`, `step` and `reorder`.

    A constructor may take `context_widths`, which maps each context's name to its width, in order.
    """

    default_implementation = "dynamic_conv"
    supplied_arguments = ("context_widths",)

    tokenizer: Tokenizer
    vocab_size: int
    width: int
    """Of `Prediction.hidden`."""
    max_tokens: int = 512
    """The longest caption, with its start and end markers."""
    capturable = False
    """Whether `forward` may be replayed as a CUDA graph. Each class must say so: it is not inherited."""
    has_fixed_state = False
    """Whether a search's state is only tensors, of the same shapes at each token after the first."""
    takes_half_weights = False
    """Whether it works without autocast once all its weights are converted to bf16 or fp16."""
    suits_fp16 = False
    """Whether its activations stay within fp16's range."""
    captured_steps: Any = None

    def forward(self, ids: Tensor, contexts: Mapping[str, Context]) -> Prediction:
        """Teacher forcing on `ids` (batch, length), which begin with the start marker.

        Returns:
            `log_probs` (batch, length - 1) of each id but the first, and `hidden` (batch, length - 1, width).
        """
        raise NotImplementedError

    def distributions(self, ids: Tensor, contexts: Mapping[str, Context]) -> Prediction:
        """As `forward`, with `log_probs` (batch, length - 1, vocabulary) of every token, for label smoothing.

        By default it steps through the captions as a search would. A decoder may have a quicker way.
        """
        state, predictions = self.start(contexts), []
        for column in ids[:, :-1].T:
            prediction, state = self.step(column, state)
            predictions.append(prediction)
        log_probs, hidden = zip(*predictions, strict=True)
        return Prediction(torch.stack(log_probs, dim=1), torch.stack(hidden, dim=1))

    def start(self, contexts: Mapping[str, Context]) -> Any:
        """The state before any token. Only the decoder looks inside it."""
        raise NotImplementedError

    def step(self, ids: Tensor, state: Any) -> tuple[Prediction, Any]:
        """Reads `ids` (rows,). Returns `log_probs` (rows, vocabulary) for the next token, and a new state."""
        raise NotImplementedError

    def likeliest(self, ids: Tensor, state: Any, count: int) -> tuple[Tensor, Tensor, Any]:
        """`step`, for a search that needs only the best. A decoder may have a shorter way to them.

        Returns:
            The log-probabilities and the ids of the `count` likeliest next tokens, both (rows, count) with
            the best first, and a new state. A smaller vocabulary gives fewer.
        """
        (log_probs, _), state = self.step(ids, state)
        best = log_probs.topk(min(count, log_probs.size(1)))
        return best.values, best.indices, state

    def reorder(self, state: Any, rows: Tensor) -> Any:
        """The state of the given rows, which may repeat or be left out. The old state is used up."""
        raise NotImplementedError

    def attention(self, ids: Tensor, contexts: Mapping[str, Context]) -> dict[str, Tensor] | None:
        """Optional: where it looks while it predicts each of `ids` (batch, length) but the first.

        Returns:
            For each context, weights (batch, length - 1, positions) that sum to 1 at most.
        """
        return None

    def load_pretrained(self) -> None:
        """Gives it pretrained weights, before training or before loading saved ones that leave those out."""

    def check_tokenizers(self, tokenizers: Mapping[str, Tokenizer | None]) -> None:
        """Raises if it cannot read the contexts' token ids, given each one's tokeniser where it is known."""
