"""Trainable parts of Hugging Face models, which may be frozen in part or take LoRA, and their attention."""

import inspect
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Annotated, Any, NamedTuple, Protocol

import torch
from torch import Tensor, nn

from tell.common.errors import ConfigurationError, suggest
from tell.common.hub import from_pretrained, pretrained_network
from tell.config import Configurable
from tell.config.schema import Fraction, NonNegativeInt, PositiveFloat, PositiveInt, Range
from tell.data import Context, Example
from tell.data.batch import Features, padded_size, token_features
from tell.encoders.encoder import Encoder
from tell.encoders.frozen import digest_of
from tell.text.tokenizer import PretrainedTokenizer

VLM_CLASS = "AutoModelForImageTextToText"

_LAYER = re.compile(r"\.(?:layers|block)\.(\d+)\.")
_DROPOUTS = ("dropout", "dropout_rate")
_INNER_DROPOUTS = ("attention_dropout", "activation_dropout")


@dataclass
class Lora(Configurable):
    """Low-rank matrices that are trained beside frozen linear layers.

    Args:
        rank: Of the matrices.
        alpha: Their output is scaled by this over `rank`.
        modules: The linear layers to adapt, such as `q_proj`. By default, all.
    """

    rank: PositiveInt = 16
    alpha: PositiveFloat = 32.0
    modules: Sequence[str] | None = None


@dataclass
class Tuning(Configurable):
    """Which weights of one half of a pretrained model are trained.

    Args:
        freeze_embeddings: Of tokens and of positions, and with them the output layer.
        freeze_layers: How many layers, from the bottom, stay as they are. They get no LoRA either.
        lora: Trains small matrices beside the other layers, and no pretrained weight at all.
        dropout: Replaces the model's own, and turns off the costly kinds inside a sublayer.
    """

    freeze_embeddings: bool = True
    freeze_layers: NonNegativeInt = 0
    lora: Lora | None = None
    dropout: Fraction | None = None


class PretrainedHalf(nn.Module):
    """The part of a Hugging Face model that a subclass cuts out. It has no weights until `load`.

    Its state leaves out weights that are still the pretrained ones, so runs and archives only name them.
    Its keys are the same with and without LoRA, so that either can go on from the other.
    """

    def __init__(self, name: str, tuning: Tuning, auto_class: str, config: Any) -> None:
        import transformers

        super().__init__()
        self.name, self._tuning, self._auto_class, self.config = name, tuning, auto_class, config
        if tuning.dropout is not None:
            rates = dict.fromkeys(_DROPOUTS, tuning.dropout) | dict.fromkeys(_INNER_DROPOUTS, 0.0)
            config.update({key: rate for key, rate in rates.items() if hasattr(config, key)})
        with torch.device("meta"):
            self.network = self._adapt(getattr(transformers, auto_class).from_config(config))
        self._digest = ""
        self._changed: set[str] = set()
        self.register_state_dict_post_hook(_leave_out_unchanged)
        self.register_load_state_dict_pre_hook(_put_back_unchanged)

    def _own_stack(self, whole: Any) -> nn.Module:
        """The layers whose weights identify it."""
        return whole.get_decoder()

    def _cut(self, whole: Any) -> Any:
        raise NotImplementedError

    def load(self) -> str:
        """Gets the pretrained weights, once. Returns their digest."""
        if not self._digest:
            with torch.random.fork_rng(devices=[]):  # so that loading shifts no later random number
                whole = pretrained_network(self._auto_class, self.name, config=self.config)
                self._digest = digest_of(self._own_stack(whole).parameters())
                self.network = self._adapt(whole)
            self.train(self.training)
        return self._digest

    def train(self, mode: bool = True) -> "PretrainedHalf":
        """Dropout in a frozen layer would only cost time."""
        super().train(mode)
        for name, module in self.network.named_modules():
            if self._is_frozen_layer(f".{name}."):
                module.training = False
        return self

    def merge_lora(self) -> None:
        """Adds each adapter to the weight that it adapts, and drops it."""
        self.load()
        for name, layer in list(self.network.named_modules()):
            if hasattr(layer, "base_layer"):
                layer.merge()
                self.network.set_submodule(name, layer.base_layer)
                self._changed.add(f"{name}.weight")

    def all_weights(self, prefix: str) -> dict[str, Tensor]:
        """Changed or not, by the names that they are saved under."""
        return {_saved_name(prefix, name): each for name, each in self.network.state_dict().items()}

    def unchanged(self) -> set[str]:
        """The network's keys that need no saving. A tied weight is saved under its first name."""
        trainable = {name for name, each in self.network.named_parameters() if each.requires_grad}
        return set(self.network.state_dict()) - trainable - self._changed

    def _adapt(self, whole: Any) -> Any:
        network, tuning = self._cut(whole), self._tuning
        layers = {
            int(found[1]) for name, _ in network.named_parameters() if (found := _LAYER.search(f".{name}"))
        }
        if tuning.freeze_layers > len(layers):
            raise ConfigurationError(
                f"tuning.freeze_layers: this half of '{self.name}' has {len(layers)} layers."
            )
        for name, parameter in network.named_parameters():
            is_embedding = not _LAYER.search(f".{name}") and ("embed" in name or parameter.dim() > 1)
            is_frozen = tuning.freeze_embeddings if is_embedding else self._is_frozen_layer(f".{name}")
            parameter.requires_grad_(parameter.requires_grad and not is_frozen)
        return self._add_lora(network, tuning.lora) if tuning.lora else network

    def _is_frozen_layer(self, name: str) -> bool:
        found = _LAYER.search(name)
        return bool(found and int(found[1]) < self._tuning.freeze_layers)

    def _add_lora(self, network: Any, lora: Lora) -> Any:
        import peft

        linear = {
            name: name.rpartition(".")[2]
            for name, module in network.named_modules()
            if isinstance(module, nn.Linear)
            and _LAYER.search(f".{name}")
            and not self._is_frozen_layer(f".{name}")
        }
        if not linear:
            raise ConfigurationError(
                "tuning: every layer is frozen, so lora has none to adapt. Leave one out."
            )
        for kind in lora.modules or ():
            if kind not in linear.values():
                valid = suggest(kind, set(linear.values()))
                raise ConfigurationError(f"tuning.lora.modules: '{self.name}' has no '{kind}'. {valid}")
        targets = [name for name, kind in linear.items() if not lora.modules or kind in lora.modules]
        settings = peft.LoraConfig(r=lora.rank, lora_alpha=lora.alpha, target_modules=targets)
        return peft.inject_adapter_in_model(settings, network)


class Seq2SeqHalf(PretrainedHalf):
    """A sequence-to-sequence model's encoder, or all but its encoder."""

    def __init__(self, name: str, tuning: Tuning, is_encoder: bool) -> None:
        import transformers

        config = from_pretrained("AutoConfig", name)
        kind = transformers.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING.get(type(config), None)
        if kind is None or not kind._supports_sdpa:
            raise ConfigurationError(
                f"'{name}' is no sequence-to-sequence model with standard attention. Try BART or T5."
            )
        config._attn_implementation, self._is_encoder = shared_attention(), is_encoder
        super().__init__(name, tuning, "AutoModelForSeq2SeqLM", config)

    @property
    def capturable(self) -> bool:
        """LayerDrop picks layers on the host, so a graph would drop the same ones for ever."""
        return not any(getattr(self.config, f"{half}_layerdrop", 0) for half in ("encoder", "decoder"))

    def _own_stack(self, whole: Any) -> nn.Module:
        return whole.get_encoder() if self._is_encoder else whole.get_decoder()

    def _cut(self, whole: Any) -> Any:
        return whole.get_encoder() if self._is_encoder else drop_module(whole, whole.get_encoder())


class LanguageHalf(PretrainedHalf):
    """A vision-language model without what turns pixels into vectors, whatever its family calls that."""

    def __init__(self, name: str, tuning: Tuning) -> None:
        import transformers

        config = from_pretrained("AutoConfig", name)
        kind = transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING.get(type(config), None)
        if (
            kind is None
            or not kind._supports_sdpa
            or config.is_encoder_decoder
            or "mm_encoder_outputs" not in inspect.signature(kind.forward).parameters
        ):
            raise ConfigurationError(
                f"'{name}' is no image-text-to-text model that reads a photo as tokens of its prompt. Try "
                "SmolVLM, Qwen-VL, Gemma or LLaVA, or serve it and use chat:NAME."
            )
        config._attn_implementation = shared_attention(True)
        super().__init__(name, tuning, VLM_CLASS, config)

    def _cut(self, whole: Any) -> Any:
        for part in list(whole.base_model.children()):
            if part is not whole.get_decoder():
                drop_module(whole, part)
        return whole


def drop_module(whole: Any, part: nn.Module) -> Any:
    for owner in list(whole.modules()):
        for name, child in list(owner.named_children()):
            if child is part:
                setattr(owner, name, None)
    return whole


def _saved_name(prefix: str, name: str) -> str:
    return f"{prefix}network.{name.replace('.base_layer.', '.')}"


def _leave_out_unchanged(half: PretrainedHalf, state: dict[str, Tensor], prefix: str, _: Any) -> None:
    unchanged = half.unchanged()
    for name in half.network.state_dict():
        tensor = state.pop(f"{prefix}network.{name}")
        if name not in unchanged:
            state[_saved_name(prefix, name)] = tensor


def _put_back_unchanged(half: PretrainedHalf, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    half.load()
    unchanged = half.unchanged()
    for name, current in half.network.state_dict().items():
        if (given := state.pop(_saved_name(prefix, name), None)) is not None:
            state[f"{prefix}network.{name}"] = given
            half._changed.add(name)
        elif name in unchanged:
            state[f"{prefix}network.{name}"] = current


@Encoder.register("seq2seq")
class Seq2SeqEncoder(Encoder):
    """A pretrained generator's own encoder, for each token. It is trained, so nothing is stored.

    Args:
        tuning: Which of its weights are trained.
        name: A model like BART or T5 on the Hugging Face hub, or a folder.
        max_tokens: How much of the window is read, with the start and end markers.
    """

    capturable, needs_pixels = True, False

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


class Grouping(Protocol):
    """Between (rows, length, width) and (examples, their rows * length, width)."""

    def group(self, x: Tensor) -> Tensor: ...

    def ungroup(self, x: Tensor) -> Tensor: ...


class SharedRows(NamedTuple):
    mask: Tensor
    """(examples, 1, 1, positions). An attention that is given this very tensor is over the contexts."""
    rows: Grouping
    seen: list[Tensor] | None = None
    """If given, each layer adds its heads' mean weights: (rows, length, positions)."""


@cache
def shared_attention(long_prompts: bool = False) -> str:
    """Registers an attention in which a search's rows share their example's keys and values. Gives its name.

    transformers itself copies those for each beam, and again at each token. Its masks also wait for the GPU,
    to see whether a batch has any padding, and these never do. With `long_prompts`, a CPU in bf16 takes
    `_attend_by_products`.
    """
    from transformers import AttentionInterface, AttentionMaskInterface
    from transformers.integrations.sdpa_attention import sdpa_attention_forward
    from transformers.masking_utils import bidirectional_mask_function, sdpa_mask

    def attend(
        module: nn.Module,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        attention_mask: Tensor | None,
        shared_rows: SharedRows | None = None,
        **options: Any,
    ) -> tuple[Tensor, None]:
        """`query` is (rows, heads, length, head width), and the result (rows, length, heads, head width)."""
        is_plain = not any(options.get(key) is not None for key in ("position_bias", "softcap", "s_aux"))
        if (
            long_prompts
            and query.is_cpu
            and value.dtype == torch.bfloat16
            and is_plain
            and not options.get("dropout")
        ):
            return _attend_by_products(query, key, value, attention_mask, options.get("scaling")), None
        if shared_rows is None or attention_mask is not shared_rows.mask:
            return sdpa_attention_forward(module, query, key, value, attention_mask, **options)
        (mask, rows, seen), heads = shared_rows, query.size(1)
        queries = rows.group(query.transpose(1, 2).flatten(2)).unflatten(2, (heads, -1)).transpose(1, 2)
        if seen is not None:
            scores = queries @ key.mT * (options.get("scaling") or query.size(-1) ** -0.5)
            seen.append(rows.ungroup(scores.masked_fill(~mask, -torch.inf).softmax(dim=-1).mean(dim=1)))
        options.pop("position_bias", None)  # T5's is zero over a context
        output, _ = sdpa_attention_forward(module, queries, key, value, mask, **options)
        return rows.ungroup(output.flatten(2)).unflatten(2, (heads, -1)), None

    def make_mask(**options: Any) -> Tensor | None:
        if options.get("mask_function") is bidirectional_mask_function:
            padding = options.get("attention_mask")
            return None if padding is None else padding[:, None, None]
        return sdpa_mask(**options | {"allow_is_causal_skip": False, "allow_is_bidirectional_skip": False})

    name = "tell_long" if long_prompts else "tell_shared"
    AttentionInterface.register(name, attend)
    AttentionMaskInterface.register(name, make_mask)
    return name


def _attend_by_products(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scale: float | None
) -> Tensor:
    """torch's fused kernel uses none of a CPU's bf16 instructions, and takes twice as long as this.

    The query heads that share a key head are read together, so that its keys are not repeated.
    """
    rows, heads, length, width = query.shape
    queries = (query * (scale or width**-0.5)).reshape(rows, key.size(1), -1, width)
    scores = (queries @ key.mT).view(rows, heads, length, -1)
    if mask is not None:
        scores += torch.zeros_like(mask, dtype=scores.dtype).masked_fill_(~mask, -1e30)
    weights = scores.softmax(dim=-1).view(rows, key.size(1), -1, key.size(2))
    return (weights @ value).view(rows, heads, length, -1).transpose(1, 2).contiguous()
