"""Writes a table as plain text, Markdown, CSV or LaTeX. Whatever a cell holds stays text."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from tabulate import tabulate

from tell.common.files import well_formed
from tell.common.logs import one_line

_MARKDOWN_SPECIAL = re.compile(r"[\\*`<>&~$]|(?<![^\W_])_|_(?![^\W_])|(?<=\])[(\[]")
_LATEX = str.maketrans(
    {special: f"\\{special}" for special in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "±": r"$\pm$"}
)


@dataclass
class PrintedTable:
    headings: list[str]
    cells: list[list[str]]
    notes: list[str] = field(default_factory=list)
    labels: int = 1
    """How many columns, from the left, hold text."""
    records: Sequence[dict[str, Any]] = ()
    """The same rows with one value to a field, for CSV."""


def markdown(table: PrintedTable) -> str:
    def escape(text: str) -> str:
        return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", _clean(text))

    grid = _grid(table, "pipe", lambda cell: escape(cell).replace("|", r"\|"))
    return "\n".join([grid, "", *(f"- {escape(note)}" for note in table.notes)]).rstrip()


def latex(table: PrintedTable) -> str:
    """Needs no package. The notes are comments."""

    def escape(text: str) -> str:
        text = _clean(text).translate(_LATEX)
        return "{}" + text if text.startswith(("[", "*")) else text  # or they would belong to the \\ before

    return "\n".join([_grid(table, "latex_raw", escape), *(f"% {_clean(note)}" for note in table.notes)])


def plain(table: PrintedTable) -> str:
    """For a terminal, without the notes."""
    return _grid(table, "simple", _clean)


def comma_separated(table: PrintedTable) -> str:
    """Without the notes."""

    def escape(value: Any) -> Any:
        if not isinstance(value, str):
            return round(value, 4) if isinstance(value, float) else value
        text = _clean(value)
        return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text  # or a spreadsheet would run it

    stream = io.StringIO()
    writer = csv.DictWriter(stream, list(table.records[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: escape(value) for name, value in record.items()} for record in table.records)
    return stream.getvalue().rstrip("\n")


FORMATS = {"md": markdown, "csv": comma_separated, "latex": latex}


def _clean(text: str) -> str:
    return one_line(well_formed(text))


def _grid(table: PrintedTable, form: str, escape: Callable[[str], str]) -> str:
    alignment = ["left"] * table.labels + ["right"] * (len(table.headings) - table.labels)
    headings, *rows = (list(map(escape, row)) for row in (table.headings, *table.cells))
    return tabulate(rows, headings, form, disable_numparse=True, colalign=alignment if rows else None)
