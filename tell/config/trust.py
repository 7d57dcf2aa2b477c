"""A saved model may be someone else's, so its config chooses no place to write, server or code by itself.

Such a setting holds only if the user gives it with -o, or names a config file of their own.
"""

import json
import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tell.common.errors import ConfigurationError
from tell.common.files import read_json_object
from tell.common.formats import META, is_stamped

logger = logging.getLogger(__name__)

_PUBLISHED_PIPELINE = re.compile(r"[a-z]{2,3}_(core|dep|ent|sent)_[a-z]+_(sm|md|lg|trf)")
_MODEL_FILES = (META, "best.safetensors", "weights.safetensors", "best.th", "weights.th")


def holds_saved_model(folder: Path) -> bool:
    """Whether it looks like a run or an unpacked archive, ours or AllenNLP's. A stamp would prove nothing."""
    return any(os.path.exists(folder / name) for name in _MODEL_FILES)


def read_run_config(folder: Path) -> dict[str, Any]:
    """A run's config.json, through `vetted`. It is plain JSON, and never evaluated as Jsonnet."""
    is_stamped("run", folder / META)
    return vetted(read_json_object(folder / "config.json"), folder)


def vetted(config: dict[str, Any], source: Path) -> dict[str, Any]:
    """A copy in which each guarded setting has its default. Apply overrides to the result."""
    config = json.loads(json.dumps(config))
    for section, (*parents, key) in list(_guarded(config)):
        logger.warning(
            "%s sets %s to %.200r. A saved model's choice of that holds only if you also give it with -o.",
            source,
            ".".join([*parents, key]),
            section.pop(key),
        )
    return config


def refuse_untrusted(config: dict[str, Any], file: Path) -> None:
    """For a config that was found in a folder, which could pass for a run's."""
    for section, path in _guarded(config):
        raise ConfigurationError(
            f"{file} sets {'.'.join(path)} to {section[path[-1]]!r:.200}. "
            "If you trust it, name the file itself."
        )


def _guarded(section: Any, parents: tuple[str, ...] = ()) -> Iterator[tuple[dict[str, Any], tuple[str, ...]]]:
    """Each guarded setting's section, and its path from the top."""
    if isinstance(section, list):
        section = dict(enumerate(section))
    for key, value in section.items() if isinstance(section, dict) else ():
        path = (*parents, str(key))
        if value is not None and _is_guarded(path, value, section):
            yield section, path
        else:
            yield from _guarded(value, path)


def _is_guarded(path: tuple[str, ...], value: Any, section: dict[Any, Any]) -> bool:
    match path:
        case ("store", "path") | (*_, "corpus_dir") | (*_, "prompt", "examples"):
            return True
        case (*_, "mongo_host"):
            return value != "localhost"
        case (*_, "mongo_port"):
            return value != 27017
        case (*_, "spacy_model") if section.get("type") != "glove":  # which reads only a model's vectors
            # spaCy imports a package of that name, or builds what a folder's own config asks for.
            return not _PUBLISHED_PIPELINE.fullmatch(str(value)) or Path(value).exists()
    return False
