"""The table of scores: that of `tell table --intervals`, with the best of each column marked."""

from collections.abc import Sequence
from typing import NamedTuple

from tell.evaluation.ablation import Line, ablation_table, column_notes
from tell.evaluation.columns import REFERENCE_KEYS, Column
from tell.evaluation.runs import Row


class Cell(NamedTuple):
    value: str
    interval: str
    is_best: bool


class ScoreRow(NamedTuple):
    name: str
    number: int | None
    """None for the references' own row."""
    seeds: int
    cells: list[Cell]


class Scores(NamedTuple):
    headings: list[str]
    rows: list[ScoreRow]
    notes: list[str]
    signatures: list[str]


def score_table(rows: Sequence[Row], columns: Sequence[Column]) -> Scores:
    table, records = ablation_table([Line(row.name, row) for row in rows], columns, intervals=True)
    best = {}
    for column in columns:
        values = {record["scores"][column.key]["value"] for record in records if record["runs"]} - {None}
        if len(values) > 1 and column.key not in REFERENCE_KEYS:  # of which more is not better
            best[column] = max(values)
    numbers = iter(range(len(rows)))
    lines = []
    for record, texts in zip(records, table.cells, strict=True):
        cells = []
        for column, text in zip(columns, texts[table.labels :], strict=True):
            value, bracket, interval = text.partition(" [")
            is_best = column in best and record["scores"][column.key]["value"] == best[column]
            cells.append(Cell(value, bracket.strip() + interval, is_best))
        number = next(numbers) if record["runs"] else None
        lines.append(ScoreRow(record["name"], number, len(record["runs"]), cells))
    notes = [*table.notes, *["The highest of each column is in bold."] * bool(best)]
    signatures = dict.fromkeys(run.signature() for row in rows for run in row.statistics)
    headings = [column.heading for column in columns]
    return Scores(headings, lines, notes + column_notes(rows, columns, paper=False), list(signatures))
