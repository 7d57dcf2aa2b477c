"""The ablation table: a row for each system, with the paper's figures beside ours."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tell.evaluation import bootstrap
from tell.evaluation.columns import REFERENCE_KEYS, Column, format_interval, format_value, scale
from tell.evaluation.entities import ENTITY_KEYS, NAME_KEYS
from tell.evaluation.markup import Table
from tell.evaluation.paper import DATASETS, REFERENCE_FIGURES, paper_rows
from tell.evaluation.runs import Row
from tell.evaluation.statistics import number_or_none
from tell.evaluation.tables import INTERVAL_NOTE, unavailable_notes

_DEFAULT_DATASET = "nytimes"


class Score(NamedTuple):
    """On the scale of JSON. With several seeds, `value` is their mean and `sd` their sample deviation."""

    value: float | None = None
    sd: float | None = None
    low: float | None = None
    high: float | None = None
    paper: float | None = None


@dataclass
class Line:
    """A row of ours, a row of the paper's, or both."""

    name: str
    row: Row | None = None
    dataset: str | None = None
    title: str = ""
    figures: Mapping[str, str] = field(default_factory=dict)
    is_references: bool = False


def beside_the_paper(rows: Sequence[Row], choice: str | None) -> tuple[list[Line], list[str]]:
    """Every row of the paper, in its order, and notes. `choice` is the data set for runs on other corpora."""
    # A baseline reads a converted dump as a plain corpus, and is known by having the same references.
    firsts = [(row.runs[0].dataset, row.statistics[0].signature_fields()["references"]) for row in rows]
    known = {references: dataset for dataset, references in firsts if dataset}
    own = [dataset or known.get(references) for dataset, references in firsts]
    fallback = choice or next(filter(None, own), _DEFAULT_DATASET)
    datasets = [each or fallback for each in own]
    lines = []
    for dataset in dict.fromkeys(datasets):
        ours = [row for row, each in zip(rows, datasets, strict=True) if each == dataset]
        printed = paper_rows(dataset)
        experiments = {each.experiment for each in printed} - {None}
        lines += [Line(row.name, row, dataset) for row in ours if row.experiment not in experiments]
        for each in printed:
            title = f"({each.number}) {each.title}"
            matches = [row for row in ours if each.experiment and row.experiment == each.experiment]
            lines += [Line(row.name, row, dataset, title, each.figures) for row in matches]
            lines += [] if matches else [Line(each.experiment or "", None, dataset, title, each.figures)]
    names = " and ".join(DATASETS[each] for each in dict.fromkeys(datasets))
    notes = [f"The paper's figures are those printed for {names}. They were not measured here."]
    if not all(own):
        strangers = ", ".join(row.name for row, each in zip(rows, own, strict=True) if not each)
        notes.append(
            f"Runs on another corpus ({strangers if any(own) else 'all here'}) are not comparable with the "
            f"paper's. Beside them, its {DATASETS[fallback]} figures are shown"
            f"{'' if choice else ' by default (see --paper-dataset)'}."
        )
    return lines, notes


def ablation_table(
    lines: Sequence[Line], columns: Sequence[Column], intervals: bool
) -> tuple[Table, list[dict[str, Any]]]:
    """The table, and its rows for JSON."""
    if any(column.key in REFERENCE_KEYS for column in columns):
        lines = list(_with_references(lines))
    rows = [line.row for line in lines if line.row]
    paper, has_seeds = any(line.dataset for line in lines), any(len(row.runs) > 1 for row in rows)
    shown = {"value": True, "sd": has_seeds, "low": intervals, "high": intervals, "paper": paper}
    cells, records, values = [], [], []
    for line in lines:
        runs = line.row.runs if line.row and not line.is_references else []
        scores = _scores(line, columns, intervals)
        labels: dict[str, Any] = {"Run": line.name}
        if paper:
            labels |= {"Data set": DATASETS[str(line.dataset)]} if len({e.dataset for e in lines}) > 1 else {}
            labels |= {"Paper's row": line.title}
        labels |= {"Seeds": len(runs) or None} if has_seeds else {}
        signatures = list(dict.fromkeys(run.statistics.signature() for run in runs))
        cells.append(
            [str(label or "") for label in labels.values()]
            + [_cell(line, column, scores[column]) for column in columns]
        )
        fields = {
            f"{column.heading} {part}".removesuffix(" value"): number and number * scale(column.key)
            for column in columns
            for part, number in scores[column]._asdict().items()
            if shown[part]
        }
        records.append(labels | fields | {"Signature": " ".join(signatures)})
        values.append(
            {"name": line.name, "runs": [str(run.file) for run in runs], "signatures": signatures}
            | ({"dataset": line.dataset, "paper_row": line.title or None} if paper else {})
            | {"scores": {column.key: scores[column]._asdict() for column in columns}}
        )
    headings = [*labels, *(column.heading + " (paper)" * paper for column in columns)]
    notes = ["Means over seeds, ± their sample standard deviation."] * has_seeds
    notes += [interval_note(rows)] * intervals + ["In parentheses: the paper's figures."] * paper
    return Table(headings, cells, len(labels), records, notes), values


def interval_note(rows: Sequence[Row]) -> str:
    has_seeds = any(len(row.runs) > 1 for row in rows)
    return INTERVAL_NOTE.removesuffix(".") + (" and the seeds." if has_seeds else ".")


def column_notes(rows: Sequence[Row], columns: Sequence[Column], paper: bool) -> list[str]:
    keys = {column.key for column in columns}
    runs = [statistics for row in rows for statistics in row.statistics]
    notes = []
    if paper and keys & {*NAME_KEYS, *ENTITY_KEYS}:
        notes.append(
            "The paper's entity and name figures come from an older tagger (spaCy 2.1.9), whose tags differ."
        )
    if paper and any(run.settings["protocol"] != "tell" for run in runs):
        notes.append("The paper matched entities by the stricter protocol 'tell'.")
    if any("data" in run.settings for run in runs):
        notes.append("Measured on synthetic data.")
    for run in runs:
        notes += unavailable_notes({key: reason for key, reason in run.unavailable.items() if key in keys})
    return list(dict.fromkeys(notes))


def _with_references(lines: Sequence[Line]) -> Iterator[Line]:
    for dataset in dict.fromkeys(line.dataset for line in lines):
        group = [line for line in lines if line.dataset == dataset]
        row = next(line.row for line in group if line.row)
        figures = REFERENCE_FIGURES[dataset] if dataset else {}
        yield Line("references", Row(row.place, row.runs[:1]), dataset, "Ground truths", figures, True)
        yield from group


def _scores(line: Line, columns: Sequence[Column], intervals: bool) -> dict[Column, Score]:
    system = line.row.statistics if line.row else []
    seeds = [run.values() for run in system]
    ends = bootstrap.intervals(system) if intervals and system else {}
    scores = {}
    for column in columns:
        key = REFERENCE_KEYS.get(column.key, "") if line.is_references else column.key
        values = [each.get(key, np.nan) for each in seeds] or [np.nan]
        mean, figure = number_or_none(float(np.mean(values))), line.figures.get(column.name)
        low, high = (mean is not None and ends.get(key)) or (None, None)
        sd = number_or_none(float(np.std(values, ddof=1))) if len(values) > 1 else None
        scores[column] = Score(
            mean, sd, low, high, round(float(figure) / scale(column.key), 6) if figure else None
        )
    return scores


def _cell(line: Line, column: Column, score: Score) -> str:
    factor, decimals = scale(column.key), column.decimals
    parts = [format_value(score.value and factor * score.value, decimals)]
    if line.row and not line.is_references and any(column.key in e.unavailable for e in line.row.statistics):
        parts = ["unavailable"]
    if score.sd is not None:
        parts.append(f"± {format_value(factor * score.sd, decimals)}")
    if score.low is not None and score.high is not None:
        parts.append(format_interval([factor * score.low, factor * score.high], decimals))
    if column.name in line.figures:
        parts.append(f"({line.figures[column.name]})")
    return " ".join(parts)
