"""Text to token ids and back."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from tell.common.errors import ConfigurationError
from tell.common.hub import from_pretrained
from tell.config import Registrable

_CHARACTERS_A_TOKEN = 8  # twice the usual
_TOKENS_TO_SPARE = 200


class Tokens(NamedTuple):
    ids: list[int]
    spans: list[tuple[int, int]]
    """Each token's characters in the text. The start and end markers have (0, 0)."""


class Vocabulary(NamedTuple):
    size: int
    start_id: int
    pad_id: int
    end_id: int


class Tokenizer(Registrable):
    default_implementation = "pretrained"

    @property
    def vocabulary(self) -> Vocabulary:
        raise NotImplementedError

    def split(self, text: str) -> Tokens:
        """The text's pieces, without markers."""
        raise NotImplementedError

    def decode(self, ids: Sequence[int]) -> str:
        """The text of `ids`, less the start, end and padding markers."""
        raise NotImplementedError

    def encode(self, text: str, max_tokens: int) -> Tokens:
        """The first pieces between a start and an end marker, `max_tokens` at most in all."""
        ids, spans = first_tokens(self, text, max_tokens - 2)
        return Tokens([self.vocabulary.start_id, *ids, self.vocabulary.end_id], [(0, 0), *spans, (0, 0)])


def first_tokens(tokenizer: Tokenizer, text: str, count: int) -> Tokens:
    """Splits only so much of a long text that the cut lies far beyond them."""
    length = _CHARACTERS_A_TOKEN * (count + _TOKENS_TO_SPARE)
    ids, spans = tokenizer.split(text[:length])
    while length < len(text) and len(ids) < count + _TOKENS_TO_SPARE:
        length *= 4
        ids, spans = tokenizer.split(text[:length])
    return Tokens(ids[:count], spans[:count])


@Tokenizer.register("pretrained")
class PretrainedTokenizer(Tokenizer):
    """A Hugging Face tokeniser, loaded at first use. All RoBERTa and BART models have the default's ids.

    Args:
        name: On the Hugging Face hub, or a folder.
        leading_space: A text's first word gets the ids that it has in the middle of a sentence.
    """

    def __init__(self, name: str = "FacebookAI/roberta-base", leading_space: bool = False) -> None:
        self.name, self.leading_space = name, leading_space
        self._vocabulary: Vocabulary | None = None

    @property
    def vocabulary(self) -> Vocabulary:
        if self._vocabulary is None:  # kept here, since torch.compile ignores `cache` and would trace `_load`
            self._vocabulary = _load(self.name)[1]
        return self._vocabulary

    def split(self, text: str) -> Tokens:
        if not (self.leading_space and text):
            encoding = _load(self.name)[0].encode(text, add_special_tokens=False)
            return Tokens(encoding.ids, encoding.offsets)
        encoding = _load(self.name)[0].encode(f" {text}", add_special_tokens=False)
        return Tokens(encoding.ids, [(max(0, start - 1), max(0, end - 1)) for start, end in encoding.offsets])

    def decode(self, ids: Sequence[int]) -> str:
        backend, (_, *markers) = _load(self.name)
        text = backend.decode([each for each in ids if each not in markers], skip_special_tokens=False)
        return text.removeprefix(" ") if self.leading_space else text


@cache
def _load(name: str) -> tuple[Any, Vocabulary]:
    loaded = from_pretrained("AutoTokenizer", name)
    start = loaded.bos_token_id if loaded.bos_token_id is not None else loaded.cls_token_id
    start = loaded.pad_token_id if start is None else start  # as T5's decoder starts
    end = loaded.eos_token_id if loaded.eos_token_id is not None else loaded.sep_token_id
    if None in (start, end):
        raise ConfigurationError(f"The tokeniser '{name}' lacks a start or an end token. Name another.")
    pad = end if loaded.pad_token_id is None else loaded.pad_token_id  # GPT-2 has none
    backend = loaded.backend_tokenizer
    backend.encode_special_tokens = True  # "</s>" in an article is ordinary text
    backend.no_truncation()
    backend.no_padding()
    return backend, Vocabulary(len(loaded), start, pad, end)
