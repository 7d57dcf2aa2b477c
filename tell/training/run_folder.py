"""A run's folder: what is in it, and when it may be written to or replaced."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from tell import __version__
from tell.common.errors import TellError
from tell.common.files import leftovers, read_json_object, write_json
from tell.common.formats import check_stamp, stamp
from tell.config import resolve
from tell.config.registry import without_imports

# A full disk or a full GPU is mended by these, and they change no batch.
_FREE_TO_CHANGE = ("store", "data_loader.micro_batch_size")


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.meta = path / "meta.json"
        self.config = path / "config.json"
        self.metrics = path / "metrics.json"
        self.log = path / "out.log"
        self.tensorboard = path / "log"
        self.checkpoints = path / "checkpoints"
        self.best_weights = path / "best.safetensors"
        self.frozen_weights = path / "frozen.safetensors"
        self.archive = path / "model.tar.gz"
        self._lock = path / ".lock"

    def is_run(self) -> bool:
        try:
            return read_json_object(self.meta).get("format") == stamp("run")["format"]
        except TellError:
            return False

    def read_meta(self) -> dict[str, Any]:
        meta = read_json_object(self.meta)
        check_stamp("run", meta, self.meta)
        return meta

    def check(self, config: dict[str, Any], recover: bool, force: bool, inputs: Iterable[Path] = ()) -> None:
        """Raises unless training may use this folder. Changes nothing."""
        if self.path.exists() and not self.path.is_dir():
            raise TellError(f"{self.path} is a file. Give a new folder with -s.")
        if not self._contents():
            return
        if not self.is_run():
            raise TellError(
                f"{self.path} is not empty, and is not a run folder, so it is left alone, even with -f. "
                "Give a new folder with -s."
            )
        if recover:
            self.read_meta()
            self._check_same_config(config)
        elif not force:
            raise TellError(
                f"{self.path} already holds a run. Go on with -r, replace it with -f, or give another -s."
            )
        else:
            for needed in (Path.cwd(), *inputs):
                if (
                    needed.resolve().is_relative_to(self.path.resolve())
                    and needed.resolve() != self.config.resolve()
                ):
                    raise TellError(
                        f"-f would delete {needed}, which is in use. Move it, or give another -s."
                    )

    def differences(self, config: dict[str, Any]) -> list[str]:
        """How a resolved config differs from the run's, in words."""
        from tell.training.experiment import Experiment  # slow to import, and only this needs it

        if not self.config.exists():
            return []
        stored = read_json_object(self.config)
        # A run from before a key was added counts as having its default.
        with suppress(TellError), without_imports():
            stored = resolve(Experiment, stored)
        return list(_differences(stored, config, ""))

    @contextmanager
    def claim(
        self, config: dict[str, Any], pretrained: dict[str, str], recover: bool, force: bool
    ) -> Iterator[None]:
        """Holds the folder for one training process."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(self._lock).acquire(timeout=0)
        except Timeout:
            raise TellError(
                f"Another process is training in {self.path}. Wait for it, or give another -s."
            ) from None
        with held:
            self.check(config, recover, force)  # again, since another process may have come and gone
            if force:
                self._clear()
            for leftover in [*leftovers(self.path), *leftovers(self.checkpoints)]:
                leftover.unlink()
            if force or not self.meta.exists():
                write_json(self.meta, stamp("run") | {"tell_version": __version__, "pretrained": pretrained})
            write_json(self.config, config)
            yield

    def _contents(self) -> set[Path]:
        return set(self.path.iterdir()) - {self._lock, *leftovers(self.path)} if self.path.is_dir() else set()

    def _clear(self) -> None:
        # meta.json stays, so that a folder that was half cleared is still known as a run's.
        for item in sorted(self._contents() - {self.meta}, key=lambda item: item == self.config):
            if item.is_dir() and not item.is_symlink():
                shutil.rmtree(item)
            else:
                item.unlink()

    def _check_same_config(self, config: dict[str, Any]) -> None:
        if differences := self.differences(config):
            raise TellError(
                f"-r needs the config that {self.path} began with, but {'; '.join(differences[:5])}. "
                f"Train with {self.config} as the config, or start a new run."
            )


def _differences(stored: Any, given: Any, path: str) -> Iterator[str]:
    if path in _FREE_TO_CHANGE:
        return
    if isinstance(stored, dict) and isinstance(given, dict):
        for key in stored | given:
            yield from _differences(stored.get(key), given.get(key), f"{path}.{key}".lstrip("."))
    elif stored != given:
        yield f"{path} was {stored!r} and is now {given!r}"
