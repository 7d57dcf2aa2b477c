"""Reads runs' losses, and lays out their curves in percentages of the plot, to be sharp at any width."""

import contextlib
import logging
import math
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tell.common.errors import TellError
from tell.common.files import read_json_object
from tell.reporting.pairing import ReportedRun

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


_TICKS = 5
_MOST_DOTS = 30


class Curve(NamedTuple):
    system: ReportedRun
    points: list[tuple[float, float]]
    """From the left, and from the top."""
    dots: list[str]
    """What each point says when pointed at. Empty where they are too many to be drawn."""


class Chart(NamedTuple):
    title: str
    unit: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    curves: list[Curve]


class _Axis:
    """Runs between round numbers that take in `low` and `high`."""

    def __init__(self, low: float, high: float, least_step: float) -> None:
        rough = max((high - low) / _TICKS, least_step)
        power = 10 ** math.floor(math.log10(rough))
        self._step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough)
        self._first = math.floor(low / self._step)
        self._last = max(math.ceil(high / self._step), self._first + 1)

    def place(self, value: float) -> float:
        return round(100 * (value / self._step - self._first) / (self._last - self._first), 2)

    def ticks(self) -> list[tuple[float, str]]:
        values = (number * self._step for number in range(self._first, self._last + 1))
        return [(self.place(value), _short(value)) for value in values]


def loss_charts(systems: Sequence[ReportedRun], logs: Sequence[Losses]) -> list[Chart]:
    """Against the examples seen, unless a run has only epochs."""
    everything = [point for losses in logs for points in losses for point in points]
    by_examples = all(point.examples is not None for point in everything)
    unit = "Examples seen" if by_examples else "Epochs"

    def across(point: Point) -> float:
        return (point.examples or 0) if by_examples else point.epoch

    charts = []
    for title, series in zip(("Training loss", "Validation loss"), zip(*logs, strict=True), strict=True):
        if losses := [point.loss for points in series for point in points]:
            x = _Axis(0, max(map(across, everything)), least_step=1)
            y = _Axis(min(losses), max(losses), least_step=0.05)
            curves = [
                Curve(
                    system,
                    [(x.place(across(point)), round(100 - y.place(point.loss), 2)) for point in points],
                    [f"{point.loss:.3f} at epoch {point.epoch:.3g}" for point in points]
                    * (len(points) <= _MOST_DOTS),
                )
                for system, points in zip(systems, series, strict=True)
                if points
            ]
            y_ticks = [(round(100 - place, 2), label) for place, label in y.ticks()]
            charts.append(Chart(title, unit, x.ticks(), y_ticks, curves))
    return charts


def _short(value: float) -> str:
    size, suffix = (1e6, "M") if value >= 1e6 else (1e3, "k") if value >= 1e3 else (1, "")
    return f"{value / size:g}{suffix}"
