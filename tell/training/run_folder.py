"""A run's folder: what is in it, and when it may be written to or replaced."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from tell.common.errors import TellError
from tell.common.files import leftovers, read_json_object, write_json
from tell.common.formats import META, is_stamped, stamp
from tell.common.output import FOLDER_LOCK
from tell.models.archive import SavedRun
from tell.training.checkpoints import folders, newest_first, rewind
from tell.training.experiment import Experiment

# These change no batch, so a run may go on with others, as after a full disk or a full GPU.
_FREE_TO_CHANGE = (
    "store",
    "data_loader.micro_batch_size",
    "trainer.static_shapes",
    "trainer.compile",
    "trainer.gradient_checkpointing",
    "trainer.callbacks",
    "trainer.trackers",
)
_OWN_FILE = re.compile(r"\.(json|jsonl|pt|safetensors|bin|log|gz|npz|html|lock|tmp)$|^events\.out\.")
_CORPUS_PLACE = "dataset_reader.path"
_CLEARING = "clearing"  # in meta.json, until -f has deleted the old run


class RunFolder(SavedRun):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.log = path / "out.log"
        self.tensorboard = path / "log"
        self.checkpoints = path / "checkpoints"
        self._lock = path / FOLDER_LOCK

    def check(self, config: dict[str, Any], recover: bool, force: bool) -> None:
        """Raises unless training may use this folder. Changes nothing."""
        if not self._contents():
            return
        if not self.is_run():
            raise TellError(
                f"{self.path} is not empty, and is not a run folder, so it is left alone, even with -f. "
                "Give a new folder with -s."
            )
        self._refuse_links([self._lock])
        if self.will_be_cleared(force):
            self._refuse_other_runs()
        elif recover:
            self._refuse_links([self.log, self.tensorboard, *folders(self.checkpoints)])
            self._check_same_config(config)
            self._check_resumable()
        else:
            raise TellError(
                f"{self.path} already holds a run. Go on with -r, replace it with -f, or give another -s."
            )

    def differences(self, config: dict[str, Any]) -> list[str]:
        """How a resolved config differs from the run's, in words."""
        return self.compare(config, Experiment, _FREE_TO_CHANGE)

    @contextmanager
    def claim(self, config: dict[str, Any], meta: dict[str, Any], force: bool) -> Iterator[None]:
        """Makes it this run's folder. The caller holds its lock, and has checked it."""
        if self.will_be_cleared(force) or not self.meta.exists():
            self._clear()
            write_json(self.meta, meta)
        for folder in (self.path, self.tensorboard, *folders(self.checkpoints)):
            for leftover in leftovers(folder):
                leftover.unlink()
        # A corpus's new place is recorded only once training has found the same examples there.
        if not (newest_first(self.checkpoints) and self.differences(config)):
            write_json(self.config, config)
        yield
        write_json(self.config, config)

    def give_up(self) -> None:
        """Has the next training here start afresh, even with -r. Nothing is deleted until then."""
        write_json(self.meta, self.read_meta() | {_CLEARING: True})

    def rewind(self, step: int) -> None:
        """Takes back what was written after the checkpoint of this step, since it may not come again."""
        rewind(self.checkpoints, step)
        for file in self.path.glob("metrics_epoch_*.json"):
            with suppress(TellError, KeyError, TypeError):
                if read_json_object(file)["steps"] > step:
                    file.unlink()

    def will_be_cleared(self, force: bool) -> bool:
        return self.is_run() and (force or _CLEARING in self.read_meta())

    def foreign_files(self) -> list[Path]:
        """Those of a kind that no command writes there, such as photos."""
        files = (each for each in self.path.rglob("*") if not each.is_dir() or each.is_symlink())
        return [each for each in files if each != self.card and not _OWN_FILE.search(each.name)]

    def _refuse_other_runs(self) -> None:
        for meta in self.path.rglob(META):
            if meta != self.meta and is_stamped("run", meta):
                raise TellError(
                    f"-f would delete {meta.parent}, which is another run. Move or delete it first."
                )

    def _contents(self) -> set[Path]:
        return set(self.path.iterdir()) - {self._lock, *leftovers(self.path)} if self.path.is_dir() else set()

    def _clear(self) -> None:
        if old := self._contents() - {self.meta}:
            write_json(self.meta, stamp("run") | {_CLEARING: True})
        for item in old:
            if item.is_dir() and not item.is_symlink():
                shutil.rmtree(item)
            else:
                item.unlink()

    def _check_resumable(self) -> None:
        has_had_one = self.archive.exists() or (self.path / "metrics_epoch_1.json").exists()
        if has_had_one and not newest_first(self.checkpoints):
            raise TellError(
                f"{self.checkpoints} has no checkpoint any more, so -r would train anew over the run's "
                "weights. Restore one, or start again with -f."
            )

    def _corpus_may_have_moved(self) -> bool:
        """The checkpoint tells whether it is the same. But a finished run is not always loaded to ask."""
        with suppress(KeyError, TypeError):
            old = read_json_object(self.config)["dataset_reader"]["path"]
            return not (self.metrics.exists() and Path(old).exists())
        return False

    def _check_same_config(self, config: dict[str, Any]) -> None:
        differences = self.differences(config)
        if differences and self._corpus_may_have_moved():
            differences = [each for each in differences if not each.startswith(f"{_CORPUS_PLACE} ")]
        if differences:
            raise TellError(
                f"-r needs the config that {self.path} began with, but {'; '.join(differences[:5])}. "
                f"Train with {self.config} as the config, or start a new run."
            )
