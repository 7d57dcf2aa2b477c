"""Lays out the loss curves, in percentages of the plot, so that the page draws them sharply at any width."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from tell.reporting.report.losses import Losses, Point
from tell.reporting.report.systems import System

_TICKS = 5
_MOST_DOTS = 30


class Curve(NamedTuple):
    system: System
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


def loss_charts(systems: Sequence[System], logs: Sequence[Losses]) -> list[Chart]:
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
