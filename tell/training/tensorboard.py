"""A run's TensorBoard log."""

from collections.abc import Mapping
from pathlib import Path
from typing import Self

from torch.utils.tensorboard import SummaryWriter


class Board:
    """Writes nothing without a folder. Points after `step`, left by a run that was killed, are hidden."""

    def __init__(self, folder: Path | None, step: int) -> None:
        self._writer = SummaryWriter(str(folder), purge_step=step + 1) if folder else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._writer:
            self._writer.close()

    def scalars(self, values: Mapping[str, float], step: int) -> None:
        if self._writer:
            for name, value in values.items():
                self._writer.add_scalar(name, value, step)

    def text(self, name: str, indented: str, step: int) -> None:
        """TensorBoard renders Markdown, in which indented lines stay plain text."""
        if self._writer:
            self._writer.add_text(name, indented, step)

    def flush(self) -> None:
        if self._writer:
            self._writer.flush()
