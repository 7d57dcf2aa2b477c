"""Renames the trained weights of the original's models to ours."""

import re
from collections.abc import Mapping

import torch
from torch import Tensor

from tell.common.errors import TellError

LAYER_MIX = "encoders.article.mix.weights"

# The frozen encoders, duplicates of tied tables, and buffers that hold nothing.
_DROPPED = re.compile(r"^(resnet|roberta)\.|\.head\.word_proj\.|\.tail\.\d+\.2\.|\.version$|\._float_tensor$")

# Applied in order, each to the result of those before.
_RENAMES = (
    (r"^bert_weight$", LAYER_MIX),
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


def translate_weights(original: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """A state dict for `Model`, whose contexts are called image, article, faces and objects."""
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
