"""Tables of paired tests between rows: against one of them, or for the orderings in the paper."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from tell.common.errors import TellError, suggest
from tell.evaluation.ablation import Line, interval_note
from tell.evaluation.bootstrap import Difference, paired_test
from tell.evaluation.columns import Column, format_interval, format_value, scale
from tell.evaluation.markup import Table
from tell.evaluation.paper import SWAPS

Pair = tuple[Line, Line]

_VERDICT_NOTE = (
    "An ordering holds, or is reversed, where the whole interval lies on one side of 0. Otherwise it is "
    "undecided. No correction is made for the number of tests."
)


def pairs_against(lines: Sequence[Line], name: str) -> list[Pair]:
    ours = {line.name: line for line in lines if line.row}
    if name not in ours:
        raise TellError(f"--against: no row is named '{name}'. {suggest(name, ours)}")
    if len(ours) < 2:
        raise TellError(f"--against: {name} is the only row. Give another RUN to compare with it.")
    return [(line, ours[name]) for line in ours.values() if line.name != name]


def paper_orderings(lines: Sequence[Line]) -> list[Pair]:
    """Each of the paper's rows that we have against the one above it, and the swaps of a single part."""
    pairs = []
    for dataset in dict.fromkeys(line.dataset for line in lines):
        ours = [(e.row.experiment, e) for e in lines if e.row and e.figures and e.dataset == dataset]
        present = dict.fromkeys(experiment for experiment, _ in ours)
        wanted = {*SWAPS, *((lower, upper) for upper, lower in pairwise(present))}
        pairs += [(line, other) for own, line in ours for theirs, other in ours if (own, theirs) in wanted]
    if not pairs:
        raise TellError(
            "--orderings needs two of the paper's rows, with names such as 4_no_image in their paths. "
            "Compare other runs with --against."
        )
    return pairs


def comparison_table(pairs: Sequence[Pair], columns: Sequence[Column]) -> tuple[Table, list[dict[str, Any]]]:
    """The table, with a row for each column and pair, and its rows for JSON."""
    paper = any(line.figures and other.figures for line, other in pairs)
    rows = [(line.row, other.row) for line, other in pairs if line.row and other.row]
    tests = [paired_test(row.statistics, other.statistics, (row.name, other.name)) for row, other in rows]
    cells, records, values = [], [], []
    for column in columns:
        factor, decimals = scale(column.key), column.decimals
        for (line, other), found in zip(pairs, tests, strict=True):
            test = found.get(column.key, Difference(None, None, None))
            ours = test.difference and factor * test.difference
            ends = [factor * end for end in test.interval or ()]
            labels = {"Run": line.name, "Against": other.name, "Metric": column.heading}
            shown = format_value(ours, decimals, "+") + (
                f" {format_interval(ends, decimals)}" if ends else ""
            )
            cells.append([*labels.values(), shown, format_value(test.p, 3)])
            low, high = ends or (None, None)
            records.append(labels | {"Difference": ours, "Low": low, "High": high, "p": test.p})
            values.append({"name": line.name, "against": other.name, "metric": column.key} | test._asdict())
            if paper:
                theirs = _printed_difference(line, other, column)
                verdict = _verdict(test, theirs)
                cells[-1] += [format_value(theirs, decimals, "+"), verdict]
                records[-1] |= {"Paper's difference": theirs, "Ordering": verdict}
                values[-1] |= {"paper": theirs and round(theirs / factor, 6), "ordering": verdict or None}
    headings = ["Run", "Against", "Metric", "Difference", "p", *["Paper's difference", "Ordering"] * paper]
    notes = ["Paired bootstrap tests on the same photos. p is two-sided."]
    notes += [interval_note([row for pair in rows for row in pair]), *[_VERDICT_NOTE] * paper]
    return Table(headings, cells, 3, records, notes), values


def _printed_difference(line: Line, other: Line, column: Column) -> float | None:
    if not line.figures or not other.figures:
        return None
    return round(float(line.figures[column.name]) - float(other.figures[column.name]), 2)


def _verdict(test: Difference, theirs: float | None) -> str:
    if not theirs:
        return "" if theirs is None else "tied in the paper"
    if test.interval is None or test.interval[0] <= 0 <= test.interval[1]:
        return "undecided"
    return "holds" if test.interval[0] * theirs > 0 else "reversed"
