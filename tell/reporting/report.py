"""`tell report`: puts scores, loss curves and examples together in one page that asks no host for anything.

Curves are laid out in percentages of the plot, to be sharp at any width.
"""

import base64
import contextlib
import hashlib
import json
import logging
import math
import struct
from collections.abc import Iterator, Sequence
from importlib.resources import files
from logging.handlers import BufferingHandler
from pathlib import Path
from sys import maxsize
from typing import Any, NamedTuple

import jinja2
import numpy as np

from tell import __version__
from tell.common.errors import TellError
from tell.common.files import read_json_object, well_formed
from tell.data.corpus import Corpus
from tell.evaluation.metrics import ENTITY_F1, Score
from tell.evaluation.scoring import MetricChoice, Scorer
from tell.evaluation.statistics import warn_of_mismatches
from tell.evaluation.tagging import load_names
from tell.reporting.examples import gather_examples
from tell.reporting.runs import EvaluatedRun, SeedGroup, load_rows
from tell.reporting.tables import TableLine, ablation_table, choose_columns, column_notes

logger = logging.getLogger(__name__)

_LOSS_TAG = "step/loss"
_MOST_POINTS = 80
_LONGEST_RECORD = 2**26
_TICKS = 5
_LEGIBLE_HEIGHT = 15  # percent of a chart


def make_report(
    paths: Sequence[Path],
    corpora: Sequence[Corpus],
    *,
    columns: str | None,
    photos: int | None,
    protocol: str | None,
    names: Path | None,
    metrics: Sequence[MetricChoice],
) -> tuple[str, dict[str, Any]]:
    """The page, and a summary of it. Whatever is warned of on the way is in the page too."""
    chosen = choose_columns(columns, metrics)
    with _warnings() as warnings:
        # Each example shows its CIDEr and ROUGE, and an entity score has the scorer tag untagged lines.
        keys = [ENTITY_F1, "CIDEr", "ROUGE", *(column.key for column in chosen)]
        scorer = Scorer(protocol, load_names(names) if names else None, keys=keys, metrics=metrics)
        rows = load_rows(paths, scorer, with_generations=True)
        runs = [run for row in rows for run in row.runs]
        warn_of_mismatches({run.name: run.statistics for run in runs})
        data = gather_examples(runs, corpora, photos, scorer.protocol)
        losses = [read_losses(run.folder) for run in runs]
    examples = data["examples"]
    data["runs"] = [{"name": run.name, "row": run.row} for run in runs]
    summary = {
        "runs": [run.name for run in runs],
        "examples": len(examples),
        "photos": sum(bool(each.get("photo")) for each in examples),
        "articles": sum("article" in each for each in examples),
        "warnings": list(dict.fromkeys(record.getMessage() for record in warnings)),
    }
    page = _render(
        summary=summary,
        systems=runs,
        scores=_score_table(rows, chosen),
        signatures=dict.fromkeys(run.statistics.signature() for run in runs),
        charts=loss_charts(runs, losses),
        untrained=[run.name for run, each in zip(runs, losses, strict=True) if not any(each)],
        is_sampled=any("photo" not in each for each in examples),
        excerpts=sum("excerpt" in each for each in data["articles"]),
        is_synthetic=any("data" in run.statistics.settings for run in runs),
        # Without a "<", no text can end the element that holds it.
        data=json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c"),
    )
    return well_formed(page), summary


def _score_table(rows: Sequence[SeedGroup], columns: Sequence[Score]) -> dict[str, Any]:
    """The `rows` and `cells` of `tell table --intervals`, with each column's `best` value."""
    table, records = ablation_table([TableLine(row.name, row) for row in rows], columns, intervals=True)
    best = {}
    for column in columns:
        values = {record["scores"][column.key]["value"] for record in records if record["runs"]} - {None}
        if len(values) > 1 and column.higher_is_better is not None:
            best[column.key] = (max if column.higher_is_better else min)(values)
    notes = [*table.notes, *["The best of each column is in bold."] * bool(best)]
    notes += column_notes(rows, columns, paper=False)
    cells = [texts[table.labels :] for texts in table.cells]
    return {"columns": columns, "rows": records, "cells": cells, "best": best, "notes": notes}


def _render(**parts: Any) -> str:
    def source(text: str) -> str:
        return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"

    assets = files("tell.reporting") / "assets"
    page, style, script = ((assets / f"report.{each}").read_text("utf-8") for each in ("html", "css", "js"))
    policy = f"default-src 'none'; img-src data:; style-src {source(style)}; script-src {source(script)}"
    template = jinja2.Template(
        page, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    return template.render(parts, style=style, script=script, policy=policy, version=__version__)


@contextlib.contextmanager
def _warnings() -> Iterator[list[logging.LogRecord]]:
    package, handler = logging.getLogger("tell"), BufferingHandler(capacity=maxsize)
    handler.setLevel(logging.WARNING)
    package.addHandler(handler)
    try:
        yield handler.buffer
    finally:
        package.removeHandler(handler)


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
            if _LOSS_TAG.encode() in record:
                event = Event.FromString(record)
                for value in event.summary.value:
                    if value.tag == _LOSS_TAG and math.isfinite(value.simple_value):
                        yield event.step, value.simple_value


class Curve(NamedTuple):
    system: EvaluatedRun
    points: list[tuple[float, float]]
    """From the left, and from the top."""
    labels: list[str]
    """What each point says when pointed at."""
    best: str
    last: str


class Chart(NamedTuple):
    title: str
    unit: str
    is_logarithmic: bool
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    curves: list[Curve]


class _Axis:
    """Runs between round numbers that take in `low` and `high`: on a log scale, powers of ten."""

    def __init__(self, low: float, high: float, least_step: float, is_logarithmic: bool = False) -> None:
        rough = max((high - low) / _TICKS, least_step)
        power = 10 ** math.floor(math.log10(rough))
        self._step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough)
        self._is_logarithmic, self._floor = is_logarithmic, high / 1e6  # where a loss of zero is drawn
        self._first = math.floor(self._steps(low))
        self._last = max(math.ceil(self._steps(high)), self._first + 1)

    def place(self, value: float) -> float:
        return round(100 * (self._steps(value) - self._first) / (self._last - self._first), 2)

    def ticks(self) -> list[tuple[float, str]]:
        count = self._last - self._first
        numbers = range(self._first, self._last + 1)
        values = (10.0**number if self._is_logarithmic else number * self._step for number in numbers)
        return [(round(100 * index / count, 2), _short(value)) for index, value in enumerate(values)]

    def _steps(self, value: float) -> float:
        return math.log10(max(value, self._floor)) if self._is_logarithmic else value / self._step


def loss_charts(systems: Sequence[EvaluatedRun], logs: Sequence[Losses]) -> list[Chart]:
    """Against the examples seen, unless a run has only epochs.

    The early fall can leave a run's later losses flat. Its second half then gets a chart of its own.
    """
    by_examples = all(point.examples is not None for losses in logs for points in losses for point in points)
    charts = []
    for title, series in zip(("Training loss", "Validation loss"), zip(*logs, strict=True), strict=True):
        if runs := [(system, points) for system, points in zip(systems, series, strict=True) if points]:
            charts.append(_chart(title, runs, by_examples))
            heights = [y for each in charts[-1].curves for _, y in each.points[len(each.points) // 2 :]]
            if max(len(points) for _, points in runs) >= 6 and max(heights) - min(heights) < _LEGIBLE_HEIGHT:
                charts.append(_chart(f"{title}, second half", runs, by_examples, is_zoomed=True))
    return charts


def _chart(
    title: str, runs: Sequence[tuple[EvaluatedRun, list[Point]]], by_examples: bool, is_zoomed: bool = False
) -> Chart:
    def across(point: Point) -> float:
        return (point.examples or 0) if by_examples else point.epoch

    def label(point: Point) -> str:
        return f"{point.loss:.4g} at epoch {point.epoch:.3g}"

    shown = [points[len(points) // 2 :] if is_zoomed else points for _, points in runs]
    xs, losses = zip(*((across(point), point.loss) for points in shown for point in points), strict=True)
    low, high = min(losses), max(losses)
    x = _Axis(min(xs) if is_zoomed else 0, max(xs), least_step=1)
    is_logarithmic = low >= 0 and high > max(20 * low, 1e-6)
    y = _Axis(low, high, max(abs(high) / 1000, 1e-6), is_logarithmic)
    curves = [
        Curve(
            system,
            [(x.place(across(point)), round(100 - y.place(point.loss), 2)) for point in points],
            [label(point) for point in points],
            label(min(whole, key=lambda point: point.loss)),
            label(whole[-1]),
        )
        for (system, whole), points in zip(runs, shown, strict=True)
    ]
    y_ticks = [(round(100 - place, 2), text) for place, text in y.ticks()]
    unit = "Examples seen" if by_examples else "Epochs"
    return Chart(title, unit, is_logarithmic, x.ticks(), y_ticks, curves)


def _short(value: float) -> str:
    size, suffix = (1e6, "M") if value >= 1e6 else (1e3, "k") if value >= 1e3 else (1, "")
    return f"{value / size:g}{suffix}"
