"""A run's TensorBoard log.

It is written directly. SummaryWriter's thread would answer a full disk with a traceback, or wait for ever.
"""

import io
import time
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any, Self

from tensorboard.compat.proto.event_pb2 import Event, SessionLog  # type: ignore[import-untyped]
from tensorboard.summary.writer.record_writer import RecordWriter  # type: ignore[import-untyped]
from torch.utils.tensorboard import summary

from tell.common.files import flush, writing

_SECONDS_BETWEEN_WRITES = 5


class Board:
    """Writes nothing without a folder. Points after `step`, left by a run that was killed, are hidden."""

    def __init__(self, folder: Path | None, step: int) -> None:
        self._path, self._written = folder and _new_file(folder), time.monotonic()
        self._waiting = io.BytesIO()
        self._add(0, file_version="brain.Event:2")
        self._add(step + 1, session_log=SessionLog(status=SessionLog.START))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *error: object) -> None:
        with suppress(OSError) if kind else nullcontext():  # the first error says more
            self.flush()

    def scalars(self, values: Mapping[str, float], step: int) -> None:
        for name, value in values.items():
            self._add(step, summary=summary.scalar(name, value))

    def text(self, name: str, indented: str, step: int) -> None:
        """TensorBoard renders Markdown, in which indented lines stay plain text."""
        self._add(step, summary=summary.text(name, indented))

    def flush(self) -> None:
        if self._path:
            self._write(self._path)
            flush([self._path])

    def _add(self, step: int, **content: Any) -> None:
        if self._path:
            RecordWriter(self._waiting).write(
                Event(wall_time=time.time(), step=step, **content).SerializeToString()
            )
            if time.monotonic() - self._written >= _SECONDS_BETWEEN_WRITES:
                self._write(self._path)

    def _write(self, path: Path) -> None:
        records, self._waiting, self._written = self._waiting.getvalue(), io.BytesIO(), time.monotonic()
        with writing(path), path.open("ab") as stream:
            stream.write(records)


def _new_file(folder: Path) -> Path:
    """Readers take files in the order of their names, which no machine's clock or name may upset."""
    folder.mkdir(parents=True, exist_ok=True)
    endings = (file.name.rpartition(".")[2] for file in folder.glob("events.out.tfevents.*"))
    last = max((int(each) for each in endings if each.isdecimal()), default=0)
    path = folder / f"events.out.tfevents.{max(int(time.time()), last + 1):010d}"
    path.touch(exist_ok=False)
    return path
