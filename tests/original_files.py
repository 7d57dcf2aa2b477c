"""A tiny config and checkpoint in the original's formats, with random weights."""

from itertools import pairwise

import torch
import yaml

WIDTH, HEADS, FFN, KERNEL, BANDS = 16, 2, 8, 3, (0, 5000, 20000, 50265)
DECODERS = {
    ("article",): "flattened_no_image",
    ("image", "article"): "flattened",
    ("image", "article", "faces"): "faces_parallel",
    ("image", "article", "faces", "obj"): "faces_objects",
}


def write_config(path, contexts=("image", "article"), layer_mix=False, reader="nytimes"):
    adaptive = {"type": "adaptive", "vocab_size": BANDS[-1], "cutoff": list(BANDS[1:-1]), "output_dim": WIDTH}
    decoder = {
        "type": f"dynamic_conv_decoder_{DECODERS[contexts]}",
        "embedder": {"type": "sum", "token_embedders": {"adaptive": adaptive}},
        "decoder_layers": 1,
        "decoder_kernel_size_list": [KERNEL],
        "decoder_attention_heads": HEADS,
        "decoder_ffn_embed_dim": FFN,
    }
    config = {
        "dataset_reader": {"type": reader, "lazy": True},
        "train_data_path": "train",
        "model": {"type": "transformer_flattened", "weigh_bert": layer_mix, "decoder": decoder},
        "iterator": {
            "type": "bucket",
            "batch_size": 5,
            "instances_per_epoch": 8,
            "maximum_samples_per_batch": ["num_tokens", 16384],
        },
        "trainer": {
            "type": "callback_apex",
            "num_epochs": 1,
            "optimizer": {"type": "bert_adam", "lr": 0.001, "t_total": 2},
            "callbacks": ["validate", {"type": "track_metrics", "patience": 7}],
        },
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump(config))
    return path


def checkpoint(context_widths, layer_mix=False):
    """A context as wide as the decoder gets the packed layout, as RoBERTa's does."""
    shapes = {"embedder.token_embedder_position.weights": (513, WIDTH), "version": (1,)}
    shapes["adaptive_softmax.head.class_proj.weight"] = (2, WIDTH)
    for band, (start, stop) in enumerate(pairwise(BANDS)):
        shapes[f"embedder.token_embedder_adaptive.embeddings.{band}.0.weight"] = (stop - start, WIDTH)
        shapes[f"embedder.token_embedder_adaptive.embeddings.{band}.1.weight"] = (WIDTH, WIDTH)
        if band:
            shapes[f"adaptive_softmax.tail.{band - 1}.0.weight"] = (WIDTH, WIDTH)
    shapes |= {f"layers.0.{name}": shape for name, shape in _block(context_widths).items()}
    shapes = {f"decoder.{name}": shape for name, shape in shapes.items()}
    shapes |= {"roberta._float_tensor": (1,)} | ({"bert_weight": (25,)} if layer_mix else {})
    random = torch.Generator().manual_seed(0)
    return {name: torch.randn(shape, generator=random).half() for name, shape in shapes.items()}


def _block(context_widths):
    shapes = {"conv.weight_linear.weight": (HEADS * KERNEL, WIDTH)}
    normed = {
        "linear1": (2 * WIDTH, WIDTH),
        "linear2": (WIDTH, WIDTH),
        "fc1": (FFN, WIDTH),
        "fc2": (WIDTH, FFN),
    }
    for name, (rows, columns) in (normed | {"context_fc": (WIDTH, len(context_widths) * WIDTH)}).items():
        shapes |= {
            f"{name}.weight_g": (rows, 1),
            f"{name}.weight_v": (rows, columns),
            f"{name}.bias": (rows,),
        }
    for name in (
        "conv_layer_norm",
        "final_layer_norm",
        *(f"context_attn_lns.{each}" for each in context_widths),
    ):
        shapes |= {f"{name}.weight": (WIDTH,), f"{name}.bias": (WIDTH,)}
    for context, width in context_widths.items():
        attention = {"in_proj_bias": (3 * WIDTH,), "bias_k": (1, 1, WIDTH), "bias_v": (1, 1, WIDTH)}
        attention |= {"out_proj.weight": (WIDTH, WIDTH), "out_proj.bias": (WIDTH,)}
        if width == WIDTH:
            attention["in_proj_weight"] = (3 * WIDTH, WIDTH)
        else:
            attention |= {f"{each}_proj_weight": (WIDTH, WIDTH if each == "q" else width) for each in "qkv"}
        shapes |= {f"context_attns.{context}.{name}": shape for name, shape in attention.items()}
    return shapes
