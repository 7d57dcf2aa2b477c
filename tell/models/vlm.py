"""Any image-text-to-text model of transformers, as a kind of model that is prompted, and may take LoRA."""

import re
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import takewhile
from typing import Any, NamedTuple

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from tell.common.errors import ConfigurationError, DataError
from tell.common.runtime import pick_precision
from tell.config.schema import PositiveInt, Share
from tell.data import Context, Example
from tell.data.batch import Features
from tell.data.hints import Hints, hints_from_json
from tell.data.prompt import STYLES, Prompt
from tell.decoders.decoder import Decoder, Prediction, Rows, of_targets
from tell.encoders.pretrained import LanguageHalf, Tuning
from tell.encoders.vision import VisionTower, process, processor_of
from tell.models.model import Model
from tell.text import Tokenizer, Tokens, Vocabulary
from tell.text.names import DEFAULT_SPACY_MODEL, Tagger

PROMPT, IMAGE = "prompt", "image"
"""The names of its contexts."""

_LENGTH_STEP = 16  # with a new length at every training step, a CPU's freed memory would seldom fit again
_SHORTEST_AP_CAPTION = 18  # words
_MOST_HINTED_NAMES, _LONGEST_HINT = 8, 36  # so that all fit the limit on hints
_A_DAY = re.compile(r"[A-Z]|\d{4}")  # unlike "three weeks", which a tagger also takes for a date


class _Format(NamedTuple):
    """What a model's chat template puts around the question and the answer."""

    backend: Any
    before: list[int]
    question_lead: str
    after: list[int]
    """With the image's tokens, and up to the answer."""
    answer_lead: str
    vocabulary: Vocabulary
    image_id: int
    type_keys: list[str]
    """Inputs that are 1 at the image's tokens, and 0 elsewhere."""
    image_inputs: dict[str, Tensor]
    """Inputs that are the same for every photo, such as its grid."""


class ChatTokenizer(Tokenizer):
    """Its start marker is the chat template's last token, and its end marker is the one that ends a turn."""

    def __init__(self, name: str, image_size: int) -> None:
        self.name, self.image_size = name, image_size

    @property
    def format(self) -> _Format:
        return _read_format(self.name, self.image_size)

    @property
    def vocabulary(self) -> Vocabulary:
        return self.format.vocabulary

    def prompt_ids(self, text: str) -> list[int]:
        """Up to the start marker. Whatever the text says, it stays text."""
        form = self.format
        return [*form.before, *self._encode(form.question_lead + text).ids, *form.after[:-1]]

    def split(self, text: str) -> Tokens:
        lead = self.format.answer_lead
        encoding = self._encode(lead + text if text else "")
        return Tokens(
            encoding.ids, [(max(0, a - len(lead)), max(0, b - len(lead))) for a, b in encoding.offsets]
        )

    def decode(self, ids: Sequence[int]) -> str:
        return self.format.backend.decode(list(ids), skip_special_tokens=True).removeprefix(
            self.format.answer_lead
        )

    def _encode(self, text: str) -> Any:
        return self.format.backend.encode(text, add_special_tokens=False)


class _Images(tuple[Tensor, ...]):
    """Each photo's vectors. Some families join these themselves, and others expect them joined."""

    def to(self, *arguments: Any, **options: Any) -> Tensor:
        return torch.stack(self).to(*arguments, **options)


class _VlmState(NamedTuple):
    cache: Any
    rows: Rows
    visible: Tensor
    """(rows, positions in the cache)"""
    positions: Tensor
    """(rows,), of the next token."""


class VlmDecoder(Decoder):
    """The model's language half, as a decoder whose contexts are a prompt and a photo.

    A search's hypotheses share one reading of the prompt. All of an example's are written into one sequence,
    in which a mask lets each see only the prompt and its own tokens. So no key or value is copied for a row.
    """

    takes_half_weights = True

    def __init__(self, name: str, tuning: Tuning, image_size: int) -> None:
        super().__init__()
        self.pretrained = LanguageHalf(name, tuning)
        config = self.pretrained.config.get_text_config()
        self.tokenizer: ChatTokenizer = ChatTokenizer(name, image_size)
        self.width, self.vocab_size = config.hidden_size, config.vocab_size
        # A sliding window or a recurrent layer goes by the order of the cache, so each row needs its own.
        windowed = "sliding_attention" if getattr(config, "sliding_window", None) else "full_attention"
        self._shares_prompt = set(getattr(config, "layer_types", None) or [windowed]) == {"full_attention"}

    def load_pretrained(self) -> None:
        self.pretrained.load()

    def forward(self, ids: Tensor, contexts: Mapping[str, Context]) -> Prediction:
        return of_targets(self.distributions(ids, contexts), ids)

    def distributions(self, ids: Tensor, contexts: Mapping[str, Context]) -> Prediction:
        prompt = contexts[PROMPT]
        assert prompt.token_ids is not None
        extra = (0, -(prompt.mask.size(1) + ids.size(1) - 1) % _LENGTH_STEP)
        padded = replace(
            prompt, token_ids=functional.pad(prompt.token_ids, extra), mask=functional.pad(prompt.mask, extra)
        )
        logits = self._read_prompt({**contexts, PROMPT: padded}, ids[:, :-1], use_cache=False).logits
        return Prediction(logits.float().log_softmax(dim=-1), logits)

    def start(self, contexts: Mapping[str, Context]) -> _VlmState:
        mask = contexts[PROMPT].mask
        cache = self._read_prompt(
            contexts, mask.new_zeros(len(mask), 0, dtype=torch.long), use_cache=True
        ).cache
        positions = torch.full((len(mask),), mask.size(1), device=mask.device)
        # Qwen-VL numbers an image's tokens by their place in it, and leaves padding out.
        if (shifts := getattr(self.pretrained.network.base_model, "rope_deltas", None)) is not None:
            positions = mask.sum(dim=1) + shifts.flatten()
        return _VlmState(cache, Rows.of(contexts), mask.flip(1), positions)

    def step(self, ids: Tensor, state: _VlmState) -> tuple[Prediction, _VlmState]:
        cache, rows, visible, positions = state
        own = torch.eye(rows.most, dtype=torch.bool, device=ids.device).expand(rows.held, -1, -1)
        mask = torch.cat([rows.group(visible[:, None]), own], dim=2)  # (examples, their rows, positions)
        output = self.pretrained.network(
            input_ids=rows.group(ids[:, None, None])[..., 0],
            position_ids=rows.group(positions[:, None, None])[..., 0],
            attention_mask=mask[:, None] if self._shares_prompt else mask[:, 0],
            cache=cache,
            use_cache=True,
        )
        logits = rows.ungroup(output.logits)[:, 0]
        log_probs = logits.float().log_softmax(dim=-1)
        log_probs[:, self.tokenizer.format.image_id] = -torch.inf  # which would call for another photo
        prediction = Prediction(log_probs, logits)
        return prediction, _VlmState(cache, rows, rows.ungroup(mask)[:, 0], positions + 1)

    def reorder(self, state: _VlmState, rows: Tensor) -> _VlmState:
        reordered, kept = state.rows.reorder(rows) if self._shares_prompt else (Rows((), len(rows)), rows)
        if kept is not None:
            state.cache.reorder_cache(kept)
        return _VlmState(state.cache, reordered, state.visible[rows], state.positions[rows])

    def _read_prompt(self, contexts: Mapping[str, Context], following: Tensor, use_cache: bool) -> Any:
        """The prompt, padded on the left so that all end together, and then `following` (batch, length)."""
        from transformers.modeling_outputs import BaseModelOutputWithPooling

        prompt, form, network = contexts[PROMPT], self.tokenizer.format, self.pretrained.network
        assert prompt.token_ids is not None
        size = prompt.mask.size(1)
        places = (torch.arange(size, device=following.device) + prompt.mask.sum(dim=1, keepdim=True)) % size
        ids = torch.cat([prompt.token_ids.gather(1, places), following], dim=1)
        first, *deeper = (tuple(each) for each in contexts[IMAGE].vectors.unbind(dim=2))
        image = BaseModelOutputWithPooling(pooler_output=_Images(first))
        image.deepstack_features = deeper
        return network(
            input_ids=ids,
            attention_mask=functional.pad(prompt.mask.flip(1), (0, following.size(1)), value=True),
            mm_encoder_outputs={"image": image},
            # As indices, since a slice would make torch copy the output matrix for each example.
            logits_to_keep=torch.arange(-max(1, following.size(1)), 0, device=ids.device),
            use_cache=use_cache,
            **dict.fromkeys(form.type_keys, (ids == form.image_id).long()),
            **{key: each.to(ids.device).expand(len(ids), -1) for key, each in form.image_inputs.items()},
        )


@cache
def _read_format(name: str, image_size: int) -> _Format:
    """From how the model's own processor treats two questions that differ in one word, and an answer."""
    import tokenizers

    processor, blank = processor_of(name), Image.new("RGB", (image_size, image_size))
    if not getattr(processor, "chat_template", None):
        raise ConfigurationError(f"'{name}' has no chat template. Name an instruction-tuned model.")

    def question(text: str) -> list[dict[str, Any]]:
        return [{"role": "user", "content": [{"type": "text", "text": text}, {"type": "image"}]}]

    inputs = process(name, question("A"), blank)
    ids, other = inputs["input_ids"][0].tolist(), process(name, question("I"), blank)["input_ids"][0].tolist()
    word = len(list(takewhile(lambda pair: pair[0] == pair[1], zip(ids, other, strict=True))))
    tokenizer = processor.tokenizer
    backend = tokenizers.Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
    backend.encode_special_tokens = True
    backend.no_truncation()
    backend.no_padding()

    answer = {"role": "assistant", "content": [{"type": "text", "text": "\ue000"}]}
    opening, _, closing = processor.apply_chat_template([*question("A"), answer], tokenize=False).partition(
        "\ue000"
    )
    asked = processor.apply_chat_template(question("A"), add_generation_prompt=True, tokenize=False)
    ends = (
        each
        for each in tokenizer.encode(closing, add_special_tokens=False)
        if each in tokenizer.added_tokens_decoder
    )
    end = next(ends, tokenizer.eos_token_id)
    return _Format(
        backend,
        before=ids[:word],
        question_lead=tokenizer.decode(ids[word]).removesuffix("A"),
        after=ids[word + 1 :],
        answer_lead=opening.removeprefix(asked) if opening.startswith(asked) else "",
        vocabulary=Vocabulary(len(tokenizer), start_id=ids[-1], pad_id=end, end_id=end),
        image_id=max(set(ids), key=ids.count),
        type_keys=[key for key in inputs if key.endswith("token_type_ids")],
        image_inputs={key: inputs[key] for key in ("image_grid_thw", "image_sizes") if key in inputs},
    )


@Model.register("vlm")
class VisionLanguageModel(Model):
    """A pretrained vision-language model. Its vision tower is frozen, so that its output can be stored.

    Args:
        tuning: Which weights of its language model are trained.
        prompt: What it is asked.
        name: An image-text-to-text model on the Hugging Face hub, or a folder.
        image_size: Photos are scaled to a square of this side, and are not cut into tiles.
        max_caption_tokens: The loss covers only a caption's first so many targets. Search is not limited.
        hint_share: Of training examples, which get their caption's people, place and date as hints. Above 0,
            any whose text lacks one of those people gets them too, as it would otherwise teach invention.
        style_share: Of training examples, which are asked for `plain` or `ap`, whichever their caption is.
        spacy_model: Finds the names for those hints.
    """

    reads_hints = True
    decoder: VlmDecoder

    def __init__(
        self,
        tuning: Tuning,
        prompt: Prompt,
        name: str = "HuggingFaceTB/SmolVLM-500M-Instruct",
        image_size: PositiveInt = 512,
        max_caption_tokens: PositiveInt | None = None,
        hint_share: Share = 0.0,
        style_share: Share = 0.0,
        spacy_model: str = DEFAULT_SPACY_MODEL,
    ) -> None:
        super().__init__()
        self.prompt, self.max_caption_tokens = prompt, max_caption_tokens
        self.hint_share, self.style_share, self.spacy_model = hint_share, style_share, spacy_model
        self.decoder = VlmDecoder(name, tuning, image_size)
        self.extractors[IMAGE] = VisionTower(name, image_size)
        self.context_widths = dict.fromkeys((PROMPT, IMAGE), self.decoder.width)

    def prepare_inputs(self, example: Example) -> dict[str, Features]:
        ids = self.decoder.tokenizer.prompt_ids(self.prompt.text(example))
        return {PROMPT: {"token_ids": torch.tensor(ids)}}

    def prepare_training_inputs(self, example: Example, caption: str) -> dict[str, Features]:
        """A photo's own `hints` and `style`, if the corpus gives them, are always used."""
        given, is_ap = (
            example.photo.extra,
            len(caption.split()) >= _SHORTEST_AP_CAPTION and caption.endswith("."),
        )
        style = given.get("style") if given.get("style") in list(STYLES) else None
        if style is None and _draw("style", caption) < self.style_share:
            style = "ap" if is_ap else "plain"
        try:
            hints = hints_from_json(given.get("hints") or {}, Hints()) or self._hints_for(example, caption)
        except DataError as error:
            raise DataError(f"{example.image.path}: {error}") from error
        return self.prepare_inputs(replace(example, hints=hints, style=style))

    def prepare_to_train(self, dtype: torch.dtype | None) -> None:
        """Autocast would otherwise convert every frozen weight at every step, and keep both."""
        for weight in self.parameters() if dtype else ():
            if not weight.requires_grad:
                weight.data = weight.data.to(dtype)

    def auto_precision(self, device: torch.device) -> str:
        """Such models are published in bf16, so a CPU that has it loses nothing by it."""
        return pick_precision("auto", device)

    def _hints_for(self, example: Example, caption: str) -> Hints:
        if not self.hint_share:
            return Hints()
        (tags,) = Tagger(self.spacy_model).tag([caption])

        def found(*labels: str) -> list[str]:
            texts = (re.sub("['’]s$", "", each.text) for each in tags.entities if each.label in labels)
            return [each for each in texts if len(each) <= _LONGEST_HINT]

        people = Hints(found("PERSON")[:_MOST_HINTED_NAMES])
        if _draw("hints", caption) < self.hint_share:
            days = [each for each in found("DATE") if _A_DAY.search(each)]
            return Hints(people.names, next(iter(found("GPE", "FAC", "LOC")), None), next(iter(days), None))
        return people if people.missing_from(example.passage.text) else Hints()


def _draw(purpose: str, caption: str) -> float:
    """From 0 to 1, and the same whenever the example is indexed."""
    return zlib.crc32(f"{purpose} {caption}".encode(errors="replace")) / 2**32
