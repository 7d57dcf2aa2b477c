"""A run's folder, as those who only read it need it. `tell.training` has what writes to it."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from tell.common.errors import TellError
from tell.common.files import read_json_object
from tell.common.formats import META, check_stamp, is_stamped
from tell.config import resolve
from tell.config.plugins import plugins_listed
from tell.config.registry import PluginPart, without_imports
from tell.config.trust import read_run_config
from tell.encoders.frozen import read_weights
from tell.models.archive import PHOTOS, SavedModel, saved_model

BEST_WEIGHTS = "best.safetensors"

# A run writes every default out, and one from release 0.1 has fp32 where the default is `auto`.
_DEFAULTED_TO_FP32 = re.compile(r"inference_precision|model\.encoders\.[^.]+\.precision")


class SavedRun:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.meta = path / META
        self.config = path / "config.json"
        self.metrics = path / "metrics.json"
        self.best_weights = path / BEST_WEIGHTS
        self.frozen_weights = path / "frozen.safetensors"
        self.photos = path / PHOTOS
        self.archive = path / "model.tar.gz"
        self.card = path / "README.md"

    def is_run(self) -> bool:
        """Raises if it is a newer release's."""
        return is_stamped("run", self.meta)

    def read_meta(self) -> dict[str, Any]:
        meta = read_json_object(self.meta)
        check_stamp("run", meta, self.meta)
        return meta

    def plugins(self) -> tuple[PluginPart, ...]:
        return plugins_listed(self.read_meta())

    def read_config(self) -> dict[str, Any]:
        """For using the run's model, which may be someone else's."""
        evaluations = self.path / "evaluations"
        self._refuse_links([evaluations, *evaluations.glob("*")])
        return read_run_config(self.path)

    def read_model(self, config: dict[str, Any], weights: Path | None = None) -> SavedModel:
        """With the best epoch's weights, unless a file of others is given."""
        frozen = read_weights(self.frozen_weights) if self.frozen_weights.is_file() else {}
        trained = read_weights(weights or self.best_weights)
        return self.read_origins(config)._replace(weights=trained, frozen=frozen)

    def read_origins(self, config: dict[str, Any]) -> SavedModel:
        """What it was trained with and on, without any weights."""
        photos = self.photos.read_bytes() if self.photos.is_file() else None
        return saved_model(config, {}, {}, self.read_meta(), photos, self.path)

    def compare(self, config: dict[str, Any], schema: type, ignored: Iterable[str]) -> list[str]:
        """How a config that `schema` resolved differs from the run's, in words."""
        if not self.config.exists():
            return []
        stored = read_json_object(self.config)
        # A run from before a key was added counts as having its default.
        with suppress(TellError), without_imports():
            stored = resolve(schema, stored)
        return list(_differences(stored, config, "", set(ignored)))

    def _refuse_links(self, written: Iterable[Path]) -> None:
        for path in written:
            if path.is_symlink():
                raise TellError(
                    f"{path} is a link, so writing there could change files outside the run. Delete the "
                    "link, or put the real thing in its place. The run folder itself may be a link."
                )


def _differences(stored: Any, given: Any, path: str, ignored: set[str]) -> Iterator[str]:
    if path in ignored or ((stored, given) == ("fp32", "auto") and _DEFAULTED_TO_FP32.fullmatch(path)):
        return
    if isinstance(stored, dict) and isinstance(given, dict):
        for key in stored | given:
            yield from _differences(stored.get(key), given.get(key), f"{path}.{key}".lstrip("."), ignored)
    elif stored != given:
        yield f"{path} was {stored!r} and is now {given!r}"
