"""A run's folder: its checkpoints, and when it may be written to or replaced.

A checkpoint is one file with all that training needs to go on, and the last two are kept. It is in torch's
own format, followed by a checksum, since torch reads a flipped bit without complaint.
"""

import logging
import os
import re
import shutil
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import torch

from tell.common.errors import TellError
from tell.common.files import atomic, leftovers, read_json_object, write_json
from tell.common.formats import META, is_stamped, stamp
from tell.common.output import FOLDER_LOCK
from tell.models.archive import BEST_WEIGHTS, SavedRun
from tell.models.model import CAPTION, loss_key
from tell.training.experiment import Experiment

logger = logging.getLogger(__name__)

BYTES_A_PARAMETER = 52
"""The most that a run holds: three checkpoints with Adam's state, and four copies of the best weights."""

_KEPT = 2
_CHECKSUM_BYTES = 8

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
Totals = Mapping[str, Sequence[float]]
"""Each loss's sum and count, by its name."""


def save_checkpoint(folder: Path, step: int, state: dict[str, Any]) -> None:
    path, best = _checkpoint_path(folder, step), folder.with_name(BEST_WEIGHTS)
    if best.exists():
        _link(best, _best_at(path))
    with atomic(path) as temporary, temporary.open("w+b") as stream:
        try:
            torch.save(state, stream)
        except RuntimeError as error:  # in tidying up, torch buries the error of a failed write
            raise error.__context__ or error from None
        stream.write(_checksum(stream, stream.tell()))
    kept = [each for each in newest_first(folder) if each <= path][:_KEPT]
    _delete_all_but(folder, kept)


def load_checkpoint(folder: Path) -> dict[str, Any] | None:
    """The newest one that is undamaged."""
    paths = newest_first(folder)
    for path in paths:
        if (state := _read(path)) is not None:
            return state
        logger.warning("%s is damaged, so the checkpoint before it is tried.", path)
    if paths:
        raise TellError(f"{folder}: no checkpoint can be read. Restore one, or start again with -f.")
    return None


def rewind(folder: Path, step: int) -> None:
    """Makes this step's checkpoint the newest, and the best weights those that were best then."""
    path = _checkpoint_path(folder, step)
    if _best_at(path).is_file():
        _link(_best_at(path), folder.with_name(BEST_WEIGHTS))
    _delete_all_but(folder, [each for each in newest_first(folder) if each <= path])


def newest_first(folder: Path) -> list[Path]:
    return sorted(folder.glob("step_*.pt"), reverse=True)


def folders(folder: Path) -> tuple[Path, Path]:
    """The folder of the checkpoints, and that of the best weights as they were at each."""
    return folder, folder.with_name("best_by_step")


def _checkpoint_path(folder: Path, step: int) -> Path:
    return folder / f"step_{step:09d}.pt"


def _best_at(checkpoint: Path) -> Path:
    return folders(checkpoint.parent)[1] / f"{checkpoint.stem}.safetensors"


def _read(path: Path) -> dict[str, Any] | None:
    try:
        with path.open("rb") as stream:
            size = stream.seek(0, os.SEEK_END) - _CHECKSUM_BYTES
            if size <= 0 or _checksum(stream, size) != stream.read():
                return None
        return torch.load(path, map_location="cpu", weights_only=True)
    except FileNotFoundError:
        return None
    except (OSError, MemoryError):
        raise  # the file may be sound
    except Exception:  # unpickling raises many kinds
        return None


def _checksum(stream: BinaryIO, size: int) -> bytes:
    """The CRC-32 of the first `size` bytes. The stream is left just after them."""
    stream.seek(0)
    checksum, block = 0, 1 << 22
    for start in range(0, size, block):
        checksum = zlib.crc32(stream.read(min(block, size - start)), checksum)
    return b"%08x" % checksum


def _link(source: Path, target: Path) -> None:
    """A second name takes no room, and keeps the content when the first is replaced."""
    with atomic(target) as temporary:
        temporary.unlink()
        try:
            if source.is_symlink():  # whose target's mode `atomic` would change
                raise OSError
            temporary.hardlink_to(source)
        except OSError:  # not every file system has links
            shutil.copyfile(source, temporary)


def _delete_all_but(folder: Path, kept: list[Path]) -> None:
    bests = folders(folder)[1].glob("step_*.safetensors")
    for old in [*newest_first(folder), *bests]:
        if old not in (*kept, *map(_best_at, kept)):
            old.unlink()


def mean_losses(totals: Totals) -> dict[str, float]:
    return {loss_key(name): total / max(1, count) for name, (total, count) in totals.items()}


@dataclass
class TrainingState:
    """How far a run has come."""

    inputs: str
    """A fingerprint of the data and the frozen networks, which must not change under a run."""
    stored_features: list[str] | None = None
    """The same of the features that photos bring. Release 0.1 recorded none."""
    step: int = 0
    examples: int = 0
    seconds: float = 0.0
    skipped_steps: int = 0
    skipped_in_a_row: int = 0
    epoch_step: int = 0
    epoch_bits: float = 0.0
    epoch_tokens: int = 0
    epoch_others: dict[str, list[float]] = field(default_factory=dict)
    """The sum and the count of each loss but the caption's."""
    history: list[dict[str, float]] = field(default_factory=list)
    """Each finished epoch's metrics."""
    best_epoch: int = 0
    best_merit: float | None = None
    """The best `validation_metric` so far, signed so that higher is better."""
    stopped: bool = False
    """Whether a callback has asked for the epoch under way to be the last."""

    @property
    def epoch(self) -> int:
        """The one under way, from 0."""
        return len(self.history)

    def add_losses(self, totals: Totals) -> None:
        for name, (total, count) in totals.items():
            if name == CAPTION:
                self.epoch_bits, self.epoch_tokens = self.epoch_bits + total, self.epoch_tokens + int(count)
            else:
                before = self.epoch_others.get(name, (0, 0))
                self.epoch_others[name] = [before[0] + total, before[1] + count]

    def finish_epoch(self, validation: dict[str, float], merit: float | None) -> bool:
        """Returns whether this epoch is the best so far. Without a merit, the latest is."""
        is_best = merit is None or self.best_merit is None or merit > self.best_merit
        if is_best:
            self.best_epoch, self.best_merit = self.epoch, merit
        means = mean_losses({CAPTION: (self.epoch_bits, self.epoch_tokens), **self.epoch_others})
        training = {f"training_{name}": value for name, value in means.items()}
        self.history.append(training | {f"validation_{name}": value for name, value in validation.items()})
        self.epoch_step, self.epoch_bits, self.epoch_tokens, self.epoch_others = 0, 0.0, 0, {}
        return is_best

    def out_of_patience(self, patience: int | None) -> bool:
        return patience is not None and self.epoch - 1 - self.best_epoch >= patience

    def metrics(self) -> dict[str, Any]:
        """For metrics.json, after an epoch."""
        best = self.history[self.best_epoch]
        return {
            "epoch": self.epoch - 1,
            **self.history[-1],
            "best_epoch": self.best_epoch,
            "best_validation_loss": None,
            **{f"best_{name}": value for name, value in best.items() if name.startswith("validation_")},
            "steps": self.step,
            "examples": self.examples,
            "skipped_steps": self.skipped_steps,
            "training_seconds": round(self.seconds, 1),
        }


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
