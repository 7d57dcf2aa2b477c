"""`Model`, which is all that the trainer, the archive and the searches know of one, and `Recipe`.

A recipe is the part of a config that builds a model and captions with it.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from tell.common import cuda
from tell.common.errors import ConfigurationError
from tell.common.hub import without_hub_kernels
from tell.common.runtime import HALF_TYPES, computing_in, pick_precision
from tell.config import Configurable, Lazy, Registrable
from tell.config.schema import Range
from tell.data import Context, DatasetReader, Example, Window
from tell.data.batch import Batch, Features
from tell.data.dataset import Dataset
from tell.data.loader import DataLoader
from tell.decoders import Decoder
from tell.decoders.decoder import capture_steps, of_targets, recomputed
from tell.encoders import Encoder, Extractor
from tell.encoders.encoder import LayerMix
from tell.encoders.extractor import move_networks
from tell.encoders.features import FeatureSource
from tell.encoders.frozen import convert_weights
from tell.encoders.onednn import Int8Weight, PackedWeight
from tell.encoders.store import FeatureStore
from tell.generation import Hypothesis, Search

CAPTION = "caption"
"""The name of the loss that is reported in bits a token."""


@dataclass(frozen=True)
class Loss:
    """A batch's summed loss, and how many terms it has.

    Training divides the sums by the counts of the whole global batch, so it may be split in any way.
    """

    sum: Tensor
    count: Tensor | int


class Model(nn.Module, Registrable):
    """Says how examples become a batch of tensors, gives a batch's losses, and has a decoder to search with.

    A constructor must be cheap, and loads no pretrained weights.
    """

    default_implementation = "transform_and_tell"

    decoder: Decoder
    """Scores captions, and starts, steps and reorders a search."""
    capturable = False
    """Whether a step may be replayed as a CUDA graph. It is not inherited: each class must say so itself."""
    reads_hints = False
    """Whether it reads an example's `hints` itself. Otherwise they are put at the start of its text."""
    max_caption_tokens: int | None = None
    label_smoothing = 0.0
    """Set by the trainer. It applies only in training mode."""

    def __init__(self) -> None:
        super().__init__()
        self.extractors: dict[str, Extractor] = {}
        """Frozen work that can be stored. Each one's output is in `Batch.inputs` under its name."""
        self.loss_weights: dict[str, float] = {CAPTION: 1.0}
        """Every loss that `forward` returns, with its weight in training."""
        self.context_widths: dict[str, int] = {}
        self.box_kinds: dict[str, str] = {}
        """For each context that has boxes, what they are: patches, faces or objects."""
        self._inference_type: torch.dtype | None = None

    def prepare_inputs(self, example: Example) -> dict[str, Features]:
        """Small tensors of one example, such as token ids, which training makes once and keeps.

        Each name has fields of a Context, with positions as their first axis, and comes back padded in
        `Batch.inputs`. Every example must give the same names and fields.
        """
        return {}

    def prepare_training_inputs(self, example: Example, caption: str) -> dict[str, Features]:
        """The same for an example of the training split, which alone may depend on its caption."""
        return self.prepare_inputs(example)

    def caption_ids(self, caption: str) -> list[int]:
        """Every id but the first is a target. One that is cut by `max_caption_tokens` has no end marker."""
        ids = self.decoder.tokenizer.encode(caption, self.decoder.max_tokens).ids
        return ids[: self.max_caption_tokens + 1] if self.max_caption_tokens else ids

    def padded_length(self, name: str, longest: int) -> int:
        """With static shapes, the positions of an input whose longest row has `longest`."""
        return longest

    def encode(self, batch: Batch) -> dict[str, Context]:
        """What the decoder attends over. In captioning, the batch has no captions."""
        return dict(batch.inputs)

    def forward(self, batch: Batch) -> dict[str, Loss]:
        return {CAPTION: self.caption_loss(batch, self.encode(batch))}

    def caption_loss(self, batch: Batch, contexts: Mapping[str, Context]) -> Loss:
        """In bits, over the targets. They are masked by length, since padding may be the end marker's id."""
        assert batch.caption_ids is not None and batch.caption_mask is not None
        real = batch.caption_mask[:, 1:]
        with in_own_precision(self.decoder):
            if smoothing := self.label_smoothing * self.training:
                whole = self.decoder.distributions(batch.caption_ids, contexts)
                uniform = whole.log_probs.nan_to_num(math.nan, neginf=0.0).mean(
                    dim=-1
                )  # it may forbid a token
                log_probs = of_targets(whole, batch.caption_ids).log_probs.lerp(uniform, smoothing)
            else:
                log_probs = self.decoder(batch.caption_ids, contexts).log_probs
        return Loss(-torch.where(real, log_probs.float(), 0).sum() / math.log(2), real.sum())

    def load_pretrained(self) -> None:
        """Called before training, and before loading saved weights that leave pretrained ones out."""
        self.decoder.load_pretrained()

    def check_data(self, datasets: Sequence[Dataset]) -> None:
        """Stops a command early for a bad file, or for missing weights that some photo will need."""
        for extractor in self.extractors.values():
            extractor.check_data(datasets)

    def check_parts(self) -> None:
        """Raises if the parts do not fit together. Unlike a constructor, it may load tokenisers."""
        if (size := self.decoder.tokenizer.vocabulary.size) > self.decoder.vocab_size:
            raise ConfigurationError(
                f"model.decoder.vocab_size: the tokeniser has {size} ids. Set it to that."
            )

    def layer_mixes(self) -> dict[str, LayerMix]:
        """By their extractors' names, the mixes that `trainer.freeze_mix_after` applies to."""
        return {}

    def trainable_parameters(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters() if parameter.requires_grad)

    def eager_parts(self) -> list[str]:
        """The class names of the parts that keep a step from being captured."""
        parts = [each for each in self.modules() if isinstance(each, Model | Encoder | Decoder)]
        return list(dict.fromkeys(type(each).__name__ for each in parts if not is_capturable(each)))

    def use_static_shapes(self) -> None:
        """Modules that have a `static_shapes` then use no operation whose shape depends on the data."""
        for module in self.modules():
            if hasattr(module, "static_shapes"):
                module.static_shapes = True  # type: ignore[assignment]

    def use_gradient_checkpointing(self) -> bool:
        """Has layers compute their activations again in the backward pass. Returns whether any will.

        Those are the layers of each `nn.ModuleList`, and a module with a `recomputes` sees to it itself.
        """
        own = [each for each in self.modules() if hasattr(each, "recomputes")]
        for module in own:
            module.recomputes = True  # type: ignore[assignment]
        layers = list(_stacked_layers(self))
        for layer in layers:
            layer.forward = partial(recomputed, layer.forward)
        return bool(own or layers)

    def prepare_to_train(self, dtype: torch.dtype | None) -> None:
        """Called before it moves to its device, with the type that training autocasts to."""

    def auto_precision(self, device: torch.device) -> str:
        """The precision in which it captions by default."""
        if device.type != "cuda":
            return "fp32"
        # fp16 is closer to fp32 than bf16 is, where it cannot overflow.
        return "fp16" if self.decoder.suits_fp16 else pick_precision("auto", device)

    def finalise(self, device: torch.device, precision: str = "auto") -> None:
        """Makes it quick to caption on the device. It cannot be trained, saved or moved afterwards."""
        if precision == "int8" and not Int8Weight.runs_on(device):
            raise ConfigurationError(
                "inference_precision: int8 runs only on an x86 CPU with AVX2, by torch's oneDNN kernels. "
                f"The device '{device}' lacks them. Choose such a device, or set inference_precision to fp32."
            )
        precision = self.auto_precision(device) if precision == "auto" else precision
        self._inference_type = HALF_TYPES.get(pick_precision(precision, device, "inference_precision"))
        for module in list(self.modules()):
            if hasattr(module, "merge_lora"):
                module.merge_lora()  # type: ignore[operator]
            for name in list(getattr(module, "parametrizations", ())):
                with torch.enable_grad():  # or torch would make a buffer of the weight
                    parametrize.remove_parametrizations(module, name)
        decoders = [each for each in self.decoder.modules() if isinstance(each, Decoder)]
        if self._inference_type and all(each.takes_half_weights for each in decoders):
            convert_weights(self.decoder, self._inference_type)  # or autocast would, at every token
        elif precision == "int8":
            Int8Weight.put_into(self)
        elif precision == "fp32" and PackedWeight.runs_on(device):
            PackedWeight.put_into(self.decoder)  # an encoder has many rows, and would gain little
        self.eval().to(device)
        if cuda.gpu_of(device):
            self.use_static_shapes()
            eager = [each for each in decoders if not (each.has_fixed_state and is_capturable(each))]
            capture_steps(self.decoder, device, eager)

    @torch.no_grad()
    def find_captions(
        self, batch: Batch, search: Search
    ) -> tuple[list[list[Hypothesis]], dict[str, Context]]:
        """For each example, its hypotheses, the best first. Then the contexts that they came from."""
        with parametrize.cached():  # normalises weights once, and not at each token
            with computing_in(self._inference_type, self.device):
                contexts = self.encode(batch)
            if dtype := _half_type(self.decoder):
                contexts = {
                    name: replace(each, vectors=each.vectors.to(dtype)) for name, each in contexts.items()
                }
            with self.decoding():
                return search.search(self.decoder, contexts, batch.examples), contexts

    @contextmanager
    def decoding(self) -> Iterator[None]:
        """The precision in which the decoder captions."""
        is_converted = self.decoder.takes_half_weights and _half_type(self.decoder, of_all=True)
        dtype = None if is_converted else self._inference_type or _half_type(self.decoder)
        with computing_in(dtype, self.device):
            yield

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device


def loss_key(name: str) -> str:
    """What a loss is logged as. The caption's is plain `loss`."""
    return "loss" if name == CAPTION else f"{name}_loss"


def _stacked_layers(module: nn.Module) -> Iterator[nn.Module]:
    """The outermost members of lists that have parts of their own, unlike a list of embeddings."""
    for child in module.children():
        if isinstance(module, nn.ModuleList) and list(child.children()):
            yield child
        else:
            yield from _stacked_layers(child)


def is_capturable(part: Any) -> bool:
    """A subclass may read the host or wait for the GPU, so only the class that declared it counts."""
    return "capturable" in vars(type(part)) and part.capturable


def in_own_precision(part: nn.Module) -> AbstractContextManager[Any]:
    """A part that holds bf16 or fp16 weights runs under autocast, even where the rest is in fp32."""
    weight = next(part.parameters(), None)
    if weight is None or weight.is_meta or torch.is_autocast_enabled(weight.device.type):
        return nullcontext()
    return torch.autocast(weight.device.type, dtype) if (dtype := _half_type(part)) else nullcontext()


def _half_type(part: nn.Module, of_all: bool = False) -> torch.dtype | None:
    """bf16 or fp16 if any of its weights has that type, or with `of_all` if they all have."""
    types = {each.dtype for each in part.parameters()}
    return next(
        (each for each in HALF_TYPES.values() if each in types and not (of_all and types - {each})), None
    )


@dataclass(kw_only=True)
class Recipe(Configurable):
    """The top level of a config, as far as a trained model needs it.

    Args:
        dataset_reader: Where articles come from.
        window: Which text goes with a photo.
        model: What is trained.
        search: How captions are chosen.
        data_loader: Batches and epochs.
        trainer: The budget and the optimiser.
        store: Where features are kept.
        random_seed: Of the first weights, the batches and dropout.
        inference_precision: Of a trained model, once it is loaded to caption. `auto` is half precision on a
            GPU, and fp32 elsewhere.
        start_from: A trained model, whose weights training begins with. `default` comes with tell.
    """

    dataset_reader: DatasetReader
    window: Window
    model: Lazy[Model]
    search: Search
    data_loader: DataLoader
    trainer: Mapping[str, Any] | None = None
    store: FeatureStore
    random_seed: Annotated[int, Range(lambda seed: 0 <= seed < 2**32, "0 to 4294967295")] = 0
    inference_precision: Literal["auto", "fp32", "bf16", "fp16", "int8"] = "auto"
    start_from: Path | None = None

    def build_model(self, seed: int | None = None) -> Model:
        """With seeded random weights. The pretrained ones load later, when they are first needed."""
        # Not a GPU's generator, which may be a caller's.
        torch.default_generator.manual_seed(self.random_seed if seed is None else seed)
        with without_hub_kernels():
            return self.model.construct()

    def feature_sources(self, model: Model, device: torch.device) -> dict[str, FeatureSource]:
        """The window's and the search's networks go to the device too."""
        move_networks([self.window, self.search], device)
        return {
            name: FeatureSource(extractor, self.store, device) for name, extractor in model.extractors.items()
        }
