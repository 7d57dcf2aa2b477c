"""Loads the original's best.th into our model: checks which variant it is, and renames its weights."""

import logging
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from tell.common.errors import TellError
from tell.decoders.lstm import LstmDecoder
from tell.encoders.glove import GloveEncoder
from tell.encoders.roberta import RobertaEncoder
from tell.encoders.vision import PatchExtractor
from tell.reference.paper import CONTEXTS

logger = logging.getLogger(__name__)

_FIRST_PROJECTION = "decoder.embedder.token_embedder_adaptive.embeddings.0.1.weight"
_LSTM_ARTICLE = "decoder.article_attention.input_proj.weight_v"
_ORIGINAL_MIX = "bert_weight"
_LAYER_MIX = "encoders.article.mix.weights"

# The frozen encoders, duplicates of tied tables, and buffers that hold nothing.
_DROPPED = re.compile(r"^(resnet|roberta)\.|\.head\.word_proj\.|\.tail\.\d+\.2\.|\.version$|\._float_tensor$")

# Applied in order, each to the result of those before.
_RENAMES = (
    (r"^bert_weight$", _LAYER_MIX),
    (r"embedder\.token_embedder_adaptive\.embeddings\.(\d+)\.0\.", r"vocabulary.tables.\1."),
    (r"embedder\.token_embedder_adaptive\.embeddings\.(\d+)\.1\.", r"vocabulary.input_projections.\1."),
    (r"embedder\.token_embedder_position\.weights", "positions.table"),
    (r"adaptive_softmax\.head\.class_proj", "vocabulary.tail_selector"),
    (r"adaptive_softmax\.tail\.(\d+)\.0\.", r"vocabulary.tail_projections.\1."),
    # The LSTM decoder
    (r"\.layers\.(\d+\.(weight|bias)_[ih]h)$", r".cells.\1"),
    (r"^decoder\.h\.", "decoder.initial_hidden."),
    (r"^decoder\.c\.", "decoder.initial_memory."),
    (r"\.(image|article)_attention\.input_proj\.", r".attentions.\1.query."),
    (r"\.(image|article)_attention\.output_proj\.", r".attentions.\1.output."),
    (r"\.attn_proj\.", ".fuse."),
    (r"\.project_out_dim\.", ".output."),
    # The convolution decoder
    (r"\.layers\.", ".blocks."),
    (r"\.linear1\.", ".convolution.gate."),
    (r"\.conv\.weight_linear\.", ".convolution.kernel."),
    (r"\.linear2\.", ".convolution.output."),
    (r"\.conv_layer_norm\.", ".convolution_norm."),
    (r"\.context_attns\.", ".attentions."),
    (r"\.context_attn_lns\.", ".attention_norms."),
    (r"\.obj\.", ".objects."),
    (r"\.q_proj_weight$", ".query.weight"),
    (r"\.k_proj_weight$", ".key.weight"),
    (r"\.v_proj_weight$", ".value.weight"),
    (r"\.out_proj\.", ".output."),
    (r"\.bias_k$", ".slot_key"),
    (r"\.bias_v$", ".slot_value"),
    (r"\.context_fc\.", ".fuse."),
    (r"\.fc1\.", ".expand."),
    (r"\.fc2\.", ".contract."),
    (r"\.final_layer_norm\.", ".output_norm."),
    # Both
    (r"\.weight_g$", ".parametrizations.weight.original0"),
    (r"\.weight_v$", ".parametrizations.weight.original1"),
)


class Variant(NamedTuple):
    """All that tells one variant's weights from another's."""

    decoder: str
    article: str
    layer_mix: bool
    contexts: tuple[str, ...]

    def __str__(self) -> str:
        article = "GloVe" if self.article == "glove" else "RoBERTa" + " with the layer mix" * self.layer_mix
        parts = f"{self.decoder} decoder; {article}; contexts {', '.join(self.contexts)}"
        names = " or ".join(name for name, variant in VARIANTS.items() if variant == self)
        return f"{names or 'no variant of the paper'} ({parts})"


VARIANTS = {
    "1_lstm_glove": Variant("lstm", "glove", False, CONTEXTS[:2]),
    "2_transformer_glove": Variant("dynamic_conv", "glove", False, CONTEXTS[:2]),
    "3_lstm_roberta": Variant("lstm", "roberta", False, CONTEXTS[:2]),
    "4_no_image": Variant("dynamic_conv", "roberta", False, ("article",)),
    "5_transformer_roberta": Variant("dynamic_conv", "roberta", False, CONTEXTS[:2]),
    "6_transformer_weighted_roberta": Variant("dynamic_conv", "roberta", True, CONTEXTS[:2]),
    "7_transformer_location_aware": Variant("dynamic_conv", "roberta", True, CONTEXTS[:2]),
    "8_transformer_faces": Variant("dynamic_conv", "roberta", True, CONTEXTS[:3]),
    "9_transformer_objects": Variant("dynamic_conv", "roberta", True, CONTEXTS),
}


def is_original_checkpoint(weights: Mapping[str, Tensor]) -> bool:
    return _FIRST_PROJECTION in weights


def trained_weights(checkpoint: Mapping[str, Tensor], model: Any, source: Path) -> dict[str, Tensor]:
    """The checkpoint's trained weights, named for a `TransformAndTell`. Another variant's are refused."""
    try:
        weights = translate_weights(checkpoint)
    except TellError as error:
        raise TellError(f"{source}: {error}") from error
    held = _variant_in(checkpoint)
    wanted = _variant_of(model, held)
    if held != wanted:
        raise TellError(
            f"{source} holds the weights of {held}, but the config describes {wanted}. "
            "Give the config that trained them."
        )
    # Variant 1 stores a layer mix that it never uses.
    return {name: tensor for name, tensor in weights.items() if name != _LAYER_MIX or held.layer_mix}


def give_resnet(checkpoint: Mapping[str, Tensor], extractor: object, source: Path) -> None:
    """The original's ResNet kept updating its batch statistics, so the stock one gives other patches."""
    if not isinstance(extractor, PatchExtractor):
        return
    backbone = extractor.backbone
    resnet = {
        name.removeprefix("resnet."): each for name, each in checkpoint.items() if name.startswith("resnet.")
    }
    if backbone.own_weights:
        reason = "the config names other `weights`"
    elif not resnet:
        reason = "it holds none"
    else:
        backbone.own_weights = resnet
        try:
            backbone.weights_digest()
            return
        except TellError:
            backbone.own_weights, reason = None, f"it does not fit the config's {backbone.name}"
    logger.warning(
        "The ResNet of %s is not used, since %s. Captions will differ from its own.", source, reason
    )


def _variant_in(checkpoint: Mapping[str, Tensor]) -> Variant:
    # RoBERTa's vectors are as wide as the decoder, and GloVe's are not.
    contexts: tuple[str, ...]
    if _LSTM_ARTICLE in checkpoint:
        is_roberta = len(checkpoint[_LSTM_ARTICLE]) == len(checkpoint[_FIRST_PROJECTION])
        decoder, contexts = "lstm", CONTEXTS[:2]
    else:
        attentions = "decoder.layers.0.context_attns"
        is_roberta = f"{attentions}.article.in_proj_weight" in checkpoint
        present = (
            name for name in CONTEXTS if f"{attentions}.{name.replace('objects', 'obj')}.bias_k" in checkpoint
        )
        decoder, contexts = "dynamic_conv", tuple(present)
    return Variant(
        decoder, "roberta" if is_roberta else "glove", is_roberta and _ORIGINAL_MIX in checkpoint, contexts
    )


def _variant_of(model: Any, held: Variant) -> Variant:
    encoder = dict(model.encoders.items()).get("article")
    # A stand-in, such as `precomputed`, may hold either kind of vectors.
    article = {GloveEncoder: "glove", RobertaEncoder: "roberta"}.get(type(encoder), held.article)
    decoder = "lstm" if isinstance(model.decoder, LstmDecoder) else "dynamic_conv"
    return Variant(decoder, article, getattr(encoder, "mix", None) is not None, tuple(model.encoders))


def translate_weights(original: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """A state dict for a model whose contexts are called image, article, faces and objects."""
    weights = {}
    for key, tensor in original.items():
        if _DROPPED.search(key):
            continue
        name = key
        for pattern, replacement in _RENAMES:
            name = re.sub(pattern, replacement, name)
        if name == key:
            raise TellError(f"'{key}' is no weight of the original's models. Check the file.")
        attention, packed, kind = name.partition(".in_proj_")
        if not _is_sound(tensor) or (packed and len(tensor) % 3):
            raise TellError(f"'{key}' has an impossible shape, type or value. Get the file again.")
        if packed:
            for part, third in zip(("query", "key", "value"), tensor.chunk(3), strict=True):
                weights[f"{attention}.{part}.{kind}"] = third
        else:
            weights[name] = tensor.flatten() if ".slot_" in name else tensor
    return weights


def _is_sound(tensor: Tensor) -> bool:
    is_plain = tensor.layout == torch.strided and not tensor.is_meta and tensor.is_floating_point()
    return is_plain and tensor.dim() > 0 and tensor.numel() > 0 and bool(tensor.float().isfinite().all())
