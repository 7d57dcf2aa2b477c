"""What follows a run as it trains: the user's callbacks, and trackers such as TensorBoard."""

import json
import logging
import os
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Final, Literal, Protocol, Self

from tell.common.errors import ConfigurationError, TellError, summary_of
from tell.common.files import flush, read_json_object, write_json, writing
from tell.common.imports import install_command
from tell.config import Registrable
from tell.models import Model

logger = logging.getLogger(__name__)

TrackerName = Literal["tensorboard", "wandb", "mlflow"]
TENSORBOARD: Final = "tensorboard"

_PROJECT = "tell"
_EVENT_FILES = "events.out.tfevents.*"


class TrainerView(Protocol):
    """The trainer, as a callback sees it."""

    model: Model
    folder: Path
    """The run folder."""
    is_primary: bool
    """Whether this is the first of a launcher's processes, which alone should write files."""

    def stop(self) -> None:
        """Ends the epoch after the step under way. The run then validates, and finishes with its archive."""


class TrainerCallback(Registrable):
    """Is called in every process as a run goes on. An exception that it raises ends the run, unfinished.

    As in AllenNLP, a constructor may take `serialization_dir`, the run folder.
    """

    supplied_arguments = ("serialization_dir",)

    def on_start(self, trainer: TrainerView) -> None:
        """Before the first step, and again whenever the run goes on from a checkpoint."""

    def on_batch(self, trainer: TrainerView, metrics: dict[str, float], step: int) -> None:
        """With a step's mean losses and `lr`. With static shapes, the calls for 50 steps come together."""

    def on_epoch(self, trainer: TrainerView, metrics: dict[str, Any], epoch: int) -> None:
        """After validation, with the content of metrics_epoch_N.json. Epochs count from 0."""

    def on_end(self, trainer: TrainerView, metrics: dict[str, Any]) -> None:
        """Once the archive is written, with the content of metrics.json."""

    def state_dict(self) -> dict[str, Any]:
        """Tensors and plain values for each checkpoint to hold."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Is given those when the run goes on from a checkpoint."""


def check_trackers(names: Sequence[str]) -> None:
    """Accelerate itself would pass over a tracker that is not installed."""
    from accelerate.tracking import get_available_trackers

    for name in sorted(set(names) - set(map(str, get_available_trackers()))):
        raise ConfigurationError(
            f"trainer.trackers: {name} is not installed. Run:\n  {install_command([name])}"
        )


class Trackers(ExitStack):
    """Accelerate's trackers for one run, which are open while this is entered.

    Args:
        folder: The run's, whose `log` holds TensorBoard's files and the other trackers' ids for the run.
        step: That of the checkpoint which the run goes on from, or 0.
    """

    def __init__(self, names: Sequence[str], folder: Path, config: Mapping[str, Any], step: int) -> None:
        super().__init__()
        self._names, self._config, self._step = dict.fromkeys(names), config, step
        self._run_name, self._folder = folder.absolute().name, folder / "log"
        self._services: dict[str, Any] = {}
        self._board: Any = None

    def __enter__(self) -> Self:
        with ExitStack() as opened:
            for name in self._names:
                opened.enter_context(self._open_board() if name == TENSORBOARD else self._open_service(name))
            self.push(opened.pop_all())
        return self

    def log(self, values: Mapping[str, float], step: int) -> None:
        self._log_to_board(values, step)
        for name, tracker in list(self._services.items()):
            try:
                tracker.log(dict(values), step=step)
            except Exception as error:  # each service's client has its own kinds
                logger.warning("Training goes on without %s, which failed: %s.", name, summary_of(error))
                del self._services[name]

    def log_text(self, name: str, indented: str, step: int) -> None:
        """To TensorBoard alone. It renders Markdown, in which indented lines stay plain text."""
        self._log_to_board({name: indented}, step)

    def flush(self) -> None:
        """Makes the curves outlast a power cut, as the checkpoint that follows will."""
        if self._board:
            flush([self._events])

    def _log_to_board(self, values: Mapping[str, Any], step: int) -> None:
        if self._board:
            with writing(self._events):
                self._board.log(dict(values), step=step)

    @contextmanager
    def _open_board(self) -> Iterator[None]:
        earlier = set(self._folder.glob(_EVENT_FILES))
        # Readers order the files by their names, which begin with the second in which they were made.
        if any(f".{int(time.time())}." in f"{file.name}." for file in earlier):
            time.sleep(1 - time.time() % 1)
        with _without_writer_tracebacks(), writing(self._folder):
            # Points after the checkpoint, which a killed run left, are hidden.
            board = _start(TENSORBOARD, self._folder.name, self._folder.parent, purge_step=self._step + 1)
            self._board, self._events = board, max(set(self._folder.glob(_EVENT_FILES)) - earlier)
            try:
                yield
            finally:
                with suppress(OSError):  # each `log` has flushed, and has raised any such error
                    board.finish()

    @contextmanager
    def _open_service(self, name: str) -> Iterator[None]:
        """It goes on with the run that it began for this folder, if there is one."""
        ids_file = self._folder / "trackers.json"
        ids = read_json_object(ids_file) if ids_file.exists() else {}
        known = ids.get(name)
        try:
            if name == "wandb":
                project = os.environ.get("WANDB_PROJECT", _PROJECT)
                tracker = _start(name, project, name=self._run_name, id=known, resume="allow")
                ids[name] = tracker.tracker.id
            else:  # nested, in case the caller has a run of their own open
                tracker = _start(name, _PROJECT, run_name=self._run_name, run_id=known, nested_run=True)
                ids[name] = tracker.tracker.info.run_id
            if not known:  # MLflow refuses to change a parameter
                tracker.store_init_configuration(dict(_flatten(self._config)))
        except Exception as error:
            raise TellError(
                f"trainer.trackers: {name} cannot start ({summary_of(error)}). Check its login and its "
                "environment variables, or leave it out."
            ) from error
        write_json(ids_file, ids)
        self._services[name] = tracker
        try:
            yield
        except BaseException:
            _finish(name, tracker, has_failed=True)
            raise
        _finish(name, tracker, has_failed=False)


def _start(kind: str, *arguments: Any, **options: Any) -> Any:
    from accelerate import PartialState
    from accelerate.tracking import LOGGER_TYPE_TO_CLASS

    PartialState()  # which the trackers ask for this process's rank
    tracker = LOGGER_TYPE_TO_CLASS[kind](*arguments, **options)
    tracker.start()
    return tracker


def _finish(name: str, tracker: Any, has_failed: bool) -> None:
    """Accelerate's `finish` would mark any run as a success."""
    try:
        if has_failed and name == "mlflow":
            import mlflow

            mlflow.end_run("FAILED")
        elif has_failed and name == "wandb":
            tracker.tracker.finish(exit_code=1)
        else:
            tracker.finish()
    except Exception as error:
        logger.warning("%s could not close its run: %s.", name, summary_of(error))


@contextmanager
def _without_writer_tracebacks() -> Iterator[None]:
    """On a full disk, TensorBoard's thread would print the error that the next `log` raises anyway."""
    hook = threading.excepthook

    def unless_the_writers(failure: threading.ExceptHookArgs) -> None:
        if not type(failure.thread).__module__.startswith("tensorboard."):
            hook(failure)

    threading.excepthook = unless_the_writers
    try:
        yield
    finally:
        threading.excepthook = hook


def _flatten(section: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """By dotted keys, as overrides name them."""
    for key, value in section.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", json.dumps(value) if isinstance(value, list) else value
