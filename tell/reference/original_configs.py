"""Reads a config of ours, or translates one of the original's into ours, key by key."""

import logging
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from tell.common.errors import ConfigurationError, suggest
from tell.config.parsing import apply_overrides, merge, merge_overrides, read_config
from tell.config.schema import check_value
from tell.reference.paper import CONTEXTS

logger = logging.getLogger(__name__)

# The original's `model.type`: our article encoder.
MODEL_TYPES = {
    "baseline_glove": "glove",
    "transformer_glove": "glove",
    "transformer_flattened": "roberta",
    "transformer_faces": "roberta",
    "transformer_faces_objects": "roberta",
}

# Its `model.decoder.type`: our decoder and contexts.
DECODER_TYPES = {
    "lstm_decoder_flattened": ("lstm", CONTEXTS[:2]),
    "dynamic_conv_decoder_flattened_no_image": ("dynamic_conv", ("article",)),
    "dynamic_conv_decoder_flattened": ("dynamic_conv", CONTEXTS[:2]),
    "dynamic_conv_decoder_faces_parallel": ("dynamic_conv", CONTEXTS[:3]),
    "dynamic_conv_decoder_faces_objects": ("dynamic_conv", CONTEXTS),
}

# Its `dataset_reader.type`: our reader and window.
READER_TYPES = {
    "nytimes": ("nytimes", "lead"),
    "nytimes_glove": ("nytimes", "lead"),
    "nytimes_position": ("nytimes", "location"),
    "nytimes_faces_ner_matched": ("nytimes", "location"),
    "goodnews_flattened": ("goodnews", "lead"),
    "goodnews_flattened_glove": ("goodnews", "lead"),
    "goodnews_face_ner_matched": ("goodnews", "lead"),
}

T = TypeVar("T")

_REQUIRED: Any = object()
_ORIGINAL_KEYS = ("train_data_path", "iterator", "vocabulary")
_FACES = 4
_GLOVE_FILE = "data/glove.840B.300d.zip"
_RESNET = {"type": "torchvision", "name": "resnet152"}


class OriginalSection:
    """Hands out a section's keys one at a time, so that no setting is dropped unseen."""

    def __init__(self, values: Any, path: str = "") -> None:
        if not isinstance(values, dict):
            raise ConfigurationError(f"{path}: expected a section of keys and values, but got {values!r}.")
        self._values, self._path = dict(values), path
        self._known: set[str] = set()

    def error(self, key: str, message: str) -> ConfigurationError:
        return ConfigurationError(f"{self._child(key)}: {message}")

    def peek(self, key: str) -> Any:
        return self._values.get(key)

    def take(self, key: str, default: Any = _REQUIRED, kind: type | None = None) -> Any:
        """Null counts as absent."""
        self._known.add(key)
        value = self._values.pop(key, None)
        if value is None and default is _REQUIRED:
            raise self.error(key, "this key of an original config is missing. Add it.")
        if value is None or kind is None:
            return default if value is None else value
        return check_value(kind, value, self._child(key))

    def count(self, key: str, default: Any = _REQUIRED) -> Any:
        value = self.take(key, default, int)
        if value is not None and value < 1:
            raise self.error(key, f"expected 1 or more, but got {value}.")
        return value

    def section(self, key: str) -> "OriginalSection":
        return OriginalSection(self.take(key, {}), self._child(key))

    def sections(self, key: str) -> list["OriginalSection"]:
        items = self.take(key, [])
        if not isinstance(items, list):
            raise self.error(key, f"expected a list, but got {items!r}.")
        items = [{"type": item} if isinstance(item, str) else item for item in items]
        return [OriginalSection(item, self._child(f"{key}.{index}")) for index, item in enumerate(items)]

    def choose(self, key: str, choices: Mapping[str, T]) -> T:
        name = self.take(key, kind=str)
        if name not in choices:
            raise self.error(key, f"'{name}' is in none of the paper's experiments. {suggest(name, choices)}")
        return choices[name]

    def expect(self, **only: Any) -> None:
        """For settings that all of the paper's experiments share, and that have no other value here."""
        for key, expected in only.items():
            if (value := self.take(key, expected)) != expected:
                raise self.error(key, f"{value!r} is not supported. Set it to {expected!r}.")

    def ignore(self, *keys: str) -> None:
        for key in keys:
            self.take(key, None)

    def rest(self) -> dict[str, Any]:
        """The keys that the original doesn't have. They are ours, and our schema checks them."""
        return self._values

    def finish(self) -> None:
        """For a section that our configs don't have, where any further key is a mistake."""
        for key in self._values:
            raise self.error(key, f"unknown key. {suggest(str(key), self._known)}")

    def _child(self, key: str) -> str:
        return f"{self._path}.{key}" if self._path else key


def is_original_config(config: Mapping[str, Any]) -> bool:
    return any(key in config for key in _ORIGINAL_KEYS)


def load_any_config(
    path: Path, overrides: str = "", *, allow_unset: bool = False, trusted: bool = True
) -> dict[str, Any]:
    """As `load_config`. On an original config, overrides merge, and may use its keys and ours alike."""
    config, changes = read_config(path, overrides, allow_unset=allow_unset, trusted=trusted)
    if not is_original_config(config):
        return apply_overrides(config, changes)
    changes = _keep_reader_type(config, changes)
    # One of our readers replaces the original's only afterwards, since that one also sets the window.
    own = merge_overrides({}, changes).get("dataset_reader")
    if not (isinstance(own, dict) and "type" in own and str(own["type"]) not in READER_TYPES):
        own = None
    kept = {key: value for key, value in changes.items() if not own or key.split(".")[0] != "dataset_reader"}
    try:
        translated = translate_config(merge_overrides(config, kept))
    except ConfigurationError as error:
        raise ConfigurationError(f"{path}: {error}") from error
    return translated | ({"dataset_reader": own} if own else {})


def _keep_reader_type(config: Mapping[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """An override that names our reader for the config's own data set changes neither reader nor window.

    The original has a `nytimes` too, which reads the article's start.
    """
    reader = config.get("dataset_reader")
    original = str(reader.get("type")) if isinstance(reader, dict) else ""
    given = merge_overrides({}, changes).get("dataset_reader")
    dataset, window = READER_TYPES.get(original, ("", ""))
    if not (dataset and isinstance(given, dict) and given.get("type") == dataset):
        return changes
    if window != "lead" and "window" not in merge_overrides({}, changes):
        logger.warning("The config's '%s' window is kept. To change it, override `window`.", window)
    others = {key: value for key, value in changes.items() if key.split(".")[0] != "dataset_reader"}
    return others | {"dataset_reader": given | {"type": original}}


def translate_config(original: Mapping[str, Any]) -> dict[str, Any]:
    top = OriginalSection(original)
    reader, trainer = top.section("dataset_reader"), top.section("trainer")
    dataset, window = reader.choose("type", READER_TYPES)
    article_tokens = reader.section("token_indexers").section("roberta").count("max_len", 512)
    model = _model(top.section("model"), article_tokens, reader.count("n_faces", _FACES))
    if reader.take("use_caption_names", False, bool):
        raise reader.error("use_caption_names", "this shows the model part of the answer. Set it to false.")
    if not reader.take("use_objects", True, bool) and "objects" in model["contexts"]:
        raise reader.error("use_objects", "this model attends to objects. Set it to true.")
    reader.ignore("tokenizer", "lazy")
    top.expect(train_data_path="train", validation_data_path="val" if dataset == "goodnews" else "valid")
    if top.take("test_data_path", "test") != "test":
        raise top.error("test_data_path", "leave it at 'test', and give `tell evaluate` another --split.")
    top.ignore("vocabulary", "validation_iterator", "numpy_seed", "pytorch_seed")

    loader = _data_loader(top.section("iterator"))
    translated = {
        "dataset_reader": {"type": dataset} | reader.rest(),
        "window": {"type": window} | ({"form": dataset} if window == "lead" else {}),
        "model": model,
        "data_loader": loader,
        "trainer": _trainer(trainer, loader),
    }
    return merge(translated, top.rest())


def _data_loader(iterator: OriginalSection) -> dict[str, Any]:
    batch_size = iterator.count("batch_size")
    if iterator.take("maximum_samples_per_batch", None):
        batch_size = max(1, batch_size - 1)  # with this cap, the original closed each batch one early
    translated = {
        "batch_size": batch_size,
        "examples_per_epoch": iterator.count("instances_per_epoch", None),
        "bucket_size": iterator.count("max_instances_in_memory", 8192),
        "length_noise": iterator.take("padding_noise", 0.1),
    }
    iterator.expect(type="bucket")
    iterator.ignore("sorting_keys", "biggest_batch_first")
    iterator.finish()
    return translated


def _trainer(trainer: OriginalSection, loader: Mapping[str, Any]) -> dict[str, Any]:
    optimizer, epochs = trainer.section("optimizer"), trainer.count("num_epochs")
    optimizer.expect(type="bert_adam", schedule="warmup_linear")
    groups = optimizer.take("parameter_groups", [])
    if not isinstance(groups, list) or any(not isinstance(each, list) or any(each[1:]) for each in groups):
        raise optimizer.error("parameter_groups", "groups cannot have settings of their own. Remove them.")
    trainer.expect(type="callback_apex", no_grad=["^resnet", "^roberta"], shuffle=True)
    trainer.ignore("apex_opt_level", "keep_batchnorm_fp32")
    schedule = {"type": "warmup_linear", "warmup": optimizer.take("warmup", 0.05)}
    schedule["length"] = _schedule_length(optimizer.count("t_total"), epochs, loader)
    settings = {
        "type": "bert_adam",
        "lr": optimizer.take("lr"),
        "betas": [optimizer.take("b1", 0.9), optimizer.take("b2", 0.999)],
        "eps": optimizer.take("e", 1e-6),
        "weight_decay": optimizer.take("weight_decay", 0.01),
        "max_grad_norm": optimizer.take("max_grad_norm", 1.0),
    }
    translated = {
        "optimizer": settings | optimizer.rest(),
        "learning_rate_scheduler": schedule,
        "num_epochs": epochs,
        "device": "cpu" if str(trainer.take("cuda_device", 0)) == "-1" else "auto",
    }
    for callback in trainer.sections("callbacks"):
        if callback.take("type") == "track_metrics":
            translated["patience"] = callback.take("patience", None)
            translated["validation_metric"] = callback.take("validation_metric", "-loss")
    return merge(translated, trainer.rest())


def _schedule_length(steps: int, epochs: int, loader: Mapping[str, Any]) -> float:
    """`t_total`, as a multiple of the original's steps, where every bucket ends in a short batch."""
    if loader["examples_per_epoch"] is None:
        return 1.0
    buckets, rest = divmod(loader["examples_per_epoch"], loader["bucket_size"])
    per_epoch = buckets * math.ceil(loader["bucket_size"] / loader["batch_size"])
    taken = epochs * (per_epoch + math.ceil(rest / loader["batch_size"]))
    if not 1 <= steps / taken <= 2:
        logger.warning(
            "trainer.optimizer.t_total spreads the learning rate over %s steps, but the budget is %s. "
            "Set it to that, unless this is meant.",
            f"{steps:,}",
            f"{taken:,}",
        )
    return steps / taken


def _model(model: OriginalSection, article_tokens: int, faces: int) -> dict[str, Any]:
    if str(model.peek("type")).startswith("transformer_pointer"):
        raise model.error(
            "type",
            "the original's copying models are not in the paper, and cannot be loaded here. To train a model "
            "that copies names, use the decoder `copy`, as corpus/best does.",
        )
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


def _decoder(decoder: OriginalSection, kind: str) -> dict[str, Any]:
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
    if kind == "lstm":
        own = {"layers": decoder.take("num_layers"), "hidden_width": decoder.take("hidden_size")}
    else:
        own = _convolution(decoder, shared["width"], shared["dropout"])
    return {"type": kind} | shared | own | decoder.rest()


def _embedder(embedder: OriginalSection) -> dict[str, Any]:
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


def _convolution(decoder: OriginalSection, width: int, dropout: float) -> dict[str, Any]:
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
