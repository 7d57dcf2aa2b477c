"""Reads a config of ours, or translates one of the original's into ours."""

import logging
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tell.common.errors import ConfigurationError
from tell.config.parsing import apply_overrides, merge, merge_overrides, read_config
from tell.reference.model_configs import translate_model
from tell.reference.sections import Section
from tell.reference.variants import READER_TYPES

logger = logging.getLogger(__name__)

_ORIGINAL_KEYS = ("train_data_path", "iterator", "vocabulary")
_FACES = 4


def is_original_config(config: Mapping[str, Any]) -> bool:
    return any(key in config for key in _ORIGINAL_KEYS)


def load_any_config(path: Path, overrides: str = "", *, allow_unset: bool = False) -> dict[str, Any]:
    """As `load_config`. On an original config, overrides merge, and may use its keys and ours alike."""
    config, changes = read_config(path, overrides, allow_unset=allow_unset)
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
    top = Section(original)
    reader, trainer = top.section("dataset_reader"), top.section("trainer")
    dataset, window = reader.choose("type", READER_TYPES)
    article_tokens = reader.section("token_indexers").section("roberta").count("max_len", 512)
    model = translate_model(top.section("model"), article_tokens, reader.count("n_faces", _FACES))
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


def _data_loader(iterator: Section) -> dict[str, Any]:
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


def _trainer(trainer: Section, loader: Mapping[str, Any]) -> dict[str, Any]:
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
