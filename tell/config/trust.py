"""A saved model may be someone else's, so its config chooses no place to write, server or code by itself.

Such a setting holds only if this user has trained with it, which the cache remembers, or gives it with -o.
"""

import contextlib
import hashlib
import json
import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from tell.common.errors import ConfigurationError
from tell.common.files import cache_dir, read_json_object
from tell.common.formats import META, is_stamped

logger = logging.getLogger(__name__)

_PUBLISHED_PIPELINE = re.compile(r"[a-z]{2,3}_(core|dep|ent|sent)_[a-z]+_(sm|md|lg|trf)")


class _Setting(NamedTuple):
    path: tuple[str, ...]
    value: Any

    @property
    def record(self) -> Path:
        digest = hashlib.sha256(json.dumps([self.path[-1], self.value], default=str).encode()).hexdigest()
        return cache_dir() / "trusted" / digest[:32]


def trust(config: dict[str, Any]) -> None:
    """Remembers a config as the user's own."""
    for setting in _guarded(config):
        with contextlib.suppress(OSError):  # then it takes an override
            setting.record.parent.mkdir(parents=True, exist_ok=True)
            setting.record.touch()


def refuse_untrusted(config: dict[str, Any], file: Path) -> None:
    """For a config that was found in a folder, which could pass for a run's."""
    for path, value in _untrusted(config):
        raise ConfigurationError(
            f"{file} sets {'.'.join(path)} to {value!r:.200}. If you trust it, name the file itself."
        )


def vetted(config: dict[str, Any], source: Path) -> dict[str, Any]:
    """A copy in which each untrusted setting has its default. Apply overrides to the result."""
    config = json.loads(json.dumps(config))
    for (*parents, key), value in _untrusted(config):
        section: Any = config
        for parent in parents:
            section = section[int(parent) if isinstance(section, list) else parent]
        del section[key]
        logger.warning(
            "%s sets %s to %.200r. A saved model's choice of that holds only if you also give it with -o.",
            source,
            ".".join([*parents, key]),
            value,
        )
    return config


def read_run_config(folder: Path) -> dict[str, Any]:
    """A run's config.json, vetted. It is plain JSON, and never evaluated as Jsonnet."""
    is_stamped("run", folder / META)
    return vetted(read_json_object(folder / "config.json"), folder)


def _untrusted(config: dict[str, Any]) -> list[_Setting]:
    return [each for each in _guarded(config) if not os.path.exists(each.record)]  # noqa: PTH110 (never raises)


def _guarded(section: Any, parents: tuple[str, ...] = ()) -> Iterator[_Setting]:
    if isinstance(section, list):
        section = dict(enumerate(section))
    for key, value in section.items() if isinstance(section, dict) else ():
        path = (*parents, str(key))
        if value is not None and _reaches_out(path, value, section):
            yield _Setting(path, value)
        else:
            yield from _guarded(value, path)


def _reaches_out(path: tuple[str, ...], value: Any, section: dict[Any, Any]) -> bool:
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
