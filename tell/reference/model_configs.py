"""Translates the `model` section of an original config."""

from typing import Any

from tell.config.parsing import merge
from tell.reference.sections import Section
from tell.reference.variants import DECODER_TYPES, MODEL_TYPES

_GLOVE_FILE = "data/glove.840B.300d.zip"
_RESNET = {"type": "torchvision", "name": "resnet152"}


def translate_model(model: Section, article_tokens: int, faces: int) -> dict[str, Any]:
    article = model.choose("type", MODEL_TYPES)
    section = model.section("decoder")
    kind, contexts = section.choose("type", DECODER_TYPES)
    layer_mix, glove_width = model.take("weigh_bert", False), section.take("article_embed_size", 300)
    encoders = {
        "image": {"type": "patches", "backbone": _RESNET, "keep_crops": True},
        "article": {
            "glove": {"type": "glove", "vectors": _GLOVE_FILE, "width": glove_width},
            "roberta": {"type": "roberta", "max_tokens": article_tokens, "layer_mix": layer_mix},
        }[article],
        "faces": {
            "type": "faces",
            "stored": "faces",
            "detector": "mtcnn",
            "embedder": "facenet",
            "max_faces": faces,
        },
        "objects": {"type": "objects", "stored": "objects", "detector": "yolov3_spp", "embedder": _RESNET},
    }
    translated = {
        "contexts": list(contexts),
        "encoders": encoders,
        "decoder": _decoder(section, kind),
        "max_caption_tokens": model.take("max_caption_len", None),
    }
    criterion = model.section("criterion")
    criterion.expect(type="adaptive_loss", padding_idx=1)
    criterion.finish()
    model.expect(sampling_topk=1, padding_value=1)
    model.ignore("vocab_size", "hidden_size", "attention_dim", "use_context", "namespace", "index")
    model.ignore("sampling_temp", "evaluate_mode", "model_name", "dropout")
    return merge(translated, model.rest())


def _decoder(decoder: Section, kind: str) -> dict[str, Any]:
    shared = _embedder(decoder.section("embedder")) | {"dropout": decoder.take("dropout", 0.1)}
    decoder.expect(
        vocab_size=shared["vocab_size"],
        adaptive_softmax_cutoff=shared["cutoffs"],
        adaptive_softmax_dropout=0,
        tie_adaptive_proj=False,
    )
    decoder.ignore("decoder_output_dim", "max_target_positions", "padding_idx", "namespace")
    decoder.ignore("share_decoder_input_output_embed", "tie_adaptive_weights", "adaptive_softmax_factor")
    decoder.ignore("image_embed_size")  # the encoder knows its own width
    own = _lstm(decoder) if kind == "lstm" else _convolution(decoder, shared["width"], shared["dropout"])
    return {"type": kind} | shared | own | decoder.rest()


def _embedder(embedder: Section) -> dict[str, Any]:
    parts = embedder.section("token_embedders")
    adaptive, position = parts.section("adaptive"), parts.section("position")
    width = adaptive.count("output_dim")
    translated = {
        "width": width,
        "vocab_size": adaptive.take("vocab_size"),
        "cutoffs": adaptive.take("cutoff"),
        "band_factor": adaptive.take("factor", 1),
    }
    embedder.expect(type="sum")
    embedder.ignore("embedder_to_indexer_map", "allow_unmatched_keys")
    adaptive.expect(type="adaptive", initial_dim=width, scale_embeds=True, padding_idx=0)
    adaptive.ignore("namespace")
    position.expect(
        type="sinusoidal_positional", embedding_dim=width, init_size=512, padding_idx=1, left_pad=False
    )
    for section in (embedder, parts, adaptive, position):
        section.finish()
    return translated


def _lstm(decoder: Section) -> dict[str, Any]:
    return {"layers": decoder.take("num_layers"), "hidden_width": decoder.take("hidden_size")}


def _convolution(decoder: Section, width: int, dropout: float) -> dict[str, Any]:
    sizes, blocks = decoder.take("decoder_kernel_size_list"), decoder.count("decoder_layers")
    if not isinstance(sizes, list) or len(sizes) < blocks:
        raise decoder.error("decoder_kernel_size_list", f"give a size for each of the {blocks} layers.")
    decoder.expect(
        decoder_conv_dim=width,
        decoder_conv_type="dynamic",
        decoder_glu=True,
        weight_softmax=True,
        decoder_normalize_before=False,
        final_norm=False,
        input_dropout=dropout,
        weight_dropout=dropout,
        attention_dropout=dropout,
        relu_dropout=0,
    )
    return {
        "heads": decoder.take("decoder_attention_heads"),
        "ffn_width": decoder.take("decoder_ffn_embed_dim"),
        "kernel_sizes": sizes[:blocks],
    }
