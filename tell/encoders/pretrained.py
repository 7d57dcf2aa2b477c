"""A trainable module around part of a Hugging Face model, which may be frozen in part or take LoRA."""

import inspect
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from tell.common.errors import ConfigurationError, suggest
from tell.common.hub import from_pretrained, pretrained_network
from tell.config import Configurable
from tell.config.scalars import Fraction, NonNegativeInt, PositiveFloat, PositiveInt
from tell.encoders.frozen import digest_of
from tell.encoders.shared_attention import shared_attention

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
                mend = suggest(kind, set(linear.values()))
                raise ConfigurationError(f"tuning.lora.modules: '{self.name}' has no '{kind}'. {mend}")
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
