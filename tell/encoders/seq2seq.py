"""The article's context from a pretrained sequence-to-sequence model's own encoder, which can be trained."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

from tell.common.errors import ConfigurationError
from tell.config.scalars import Range
from tell.data import Context, Example
from tell.data.collate import padded_size
from tell.data.context import Features, token_features
from tell.encoders.encoder import Encoder
from tell.encoders.pretrained import Seq2SeqHalf, Tuning
from tell.text.tokenizer import PretrainedTokenizer


@Encoder.register("seq2seq")
class Seq2SeqEncoder(Encoder):
    """A pretrained generator's own encoder, for each token. It is trained, so nothing is stored.

    Args:
        tuning: Which of its weights are trained.
        name: A model like BART or T5 on the Hugging Face hub, or a folder.
        max_tokens: How much of the window is read, with the start and end markers.
    """

    capturable = True

    def __init__(
        self,
        tuning: Tuning,
        name: str = "facebook/bart-base",
        max_tokens: Annotated[int, Range(lambda tokens: tokens >= 3, "3 or more")] = 512,
    ) -> None:
        super().__init__()
        self.pretrained = Seq2SeqHalf(name, tuning, is_encoder=True)
        positions = getattr(self.pretrained.config, "max_position_embeddings", max_tokens)
        if max_tokens > positions:
            raise ConfigurationError(f"max_tokens is {max_tokens}, but {name} reads {positions} at most.")
        self.width, self.max_tokens = self.pretrained.config.hidden_size, max_tokens
        self.tokenizer, self.capturable = PretrainedTokenizer(name), self.pretrained.capturable

    def load_pretrained(self) -> None:
        self.pretrained.load()

    def prepare_input(self, example: Example) -> Features:
        vocabulary = self.tokenizer.vocabulary
        first = int(vocabulary.start_id == vocabulary.pad_id)  # T5 starts only its decoder, and with padding
        tokens = token_features(self.tokenizer, example.passage.text, self.max_tokens)
        return {field: each[first:] for field, each in tokens.items()}

    def padded_length(self, longest: int) -> int:
        return padded_size(longest, self.max_tokens)

    def forward(self, examples: Sequence[Example], extracted: Context | None) -> Context:
        assert extracted is not None
        output = self.pretrained.network(input_ids=extracted.token_ids, attention_mask=extracted.mask)
        return replace(extracted, vectors=output.last_hidden_state)
