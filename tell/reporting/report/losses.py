"""Reads a run's losses: each epoch's from its metrics files, and each step's from its TensorBoard log."""

import contextlib
import logging
import math
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tell.common.errors import TellError
from tell.common.files import read_json_object

logger = logging.getLogger(__name__)

_TAG = "step/loss"
_MOST_POINTS = 80
_LONGEST_RECORD = 2**26


class Point(NamedTuple):
    epoch: float
    examples: float | None
    """Seen so far. The original's runs don't say."""
    loss: float


class Losses(NamedTuple):
    training: list[Point]
    validation: list[Point]


def read_losses(folder: Path) -> Losses:
    """Both are empty for a folder that is no run's."""
    epochs = dict(sorted(_epochs(folder)))
    training, validation = (
        [
            Point(epoch, _number(metrics, "examples"), loss)
            for epoch, metrics in epochs.items()
            if (loss := _number(metrics, key)) is not None
        ]
        for key in ("training_loss", "validation_loss")
    )
    return Losses(_by_step(folder / "log", epochs) or training, validation)


def _epochs(folder: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Counted from 1."""
    for file in folder.glob("metrics_epoch_*.json"):
        if (number := file.stem.removeprefix("metrics_epoch_")).isdecimal():
            try:
                yield int(number) + 1, read_json_object(file)
            except TellError as error:
                logger.warning("An epoch is left out of the loss curves. %s", error)


def _number(metrics: dict[str, Any], key: str) -> float | None:
    value = metrics.get(key)
    return value if isinstance(value, int | float) and math.isfinite(value) else None


def _by_step(log: Path, epochs: dict[int, dict[str, Any]]) -> list[Point]:
    """Means over equal runs of steps, up to the end of the last whole epoch."""
    ends = [(epoch, _number(each, "steps"), _number(each, "examples")) for epoch, each in epochs.items()]
    if not ends or any(None in end for end in ends):
        return []
    numbers, steps, examples = np.array([(0, 0, 0), *ends], float).T
    # A resumed run does some steps again, and its later file then has the last word.
    losses = {step: loss for file in sorted(log.glob("*tfevents*")) for step, loss in _step_losses(file)}
    points = np.array(sorted(each for each in losses.items() if each[0] <= steps[-1]))
    if not len(points):
        return []
    size = math.ceil(len(points) / _MOST_POINTS)
    means = (points[first : first + size].mean(axis=0) for first in range(0, len(points), size))
    return [
        Point(float(np.interp(step, steps, numbers)), float(np.interp(step, steps, examples)), float(loss))
        for step, loss in means
    ]


def _step_losses(file: Path) -> Iterator[tuple[int, float]]:
    """As far as the file is whole. TensorBoard's reader sums checksums in Python, which is far slower."""
    from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
    from tensorboard.compat.proto.event_pb2 import Event  # type: ignore[import-untyped]

    with contextlib.suppress(OSError, struct.error, DecodeError), file.open("rb") as stream:
        while (size := struct.unpack("<Q4x", stream.read(12))[0]) <= _LONGEST_RECORD:
            record = stream.read(size + 4)[:size]
            if _TAG.encode() in record:
                event = Event.FromString(record)
                for value in event.summary.value:
                    if value.tag == _TAG and math.isfinite(value.simple_value):
                        yield event.step, value.simple_value
