"""Prints reports of scores as plain text, on the paper's scale. A share of no items is a dash."""

from collections.abc import Mapping, Sequence
from typing import Any

from tell.common.logs import one_line
from tell.evaluation.bootstrap import RESAMPLES
from tell.evaluation.columns import choose_columns, format_interval, format_value, scale
from tell.evaluation.entities import RARE_KEYS
from tell.evaluation.statistics import ALL_KEYS

Report = Mapping[str, Any]

INTERVAL_NOTE = f"In brackets: 95% intervals, from {RESAMPLES:,} resamples of the articles."


def format_scores(systems: Mapping[str, Report], differences: Report | None = None) -> str:
    """A column for each system, then any breakdowns, and how the scores were made."""
    keys = [key for key in ALL_KEYS if all(key in each for each in systems.values())]
    rows = [["", *systems]] + [[key, *(_cell(each, key) for each in systems.values())] for key in keys]
    if differences:
        rows[0] += ["difference", "p"]
        for row in rows[1:]:
            row += _difference_cells(differences.get(row[0]), scale(row[0]))
    blocks = [_align(rows)]
    for name, report in systems.items():
        for key, groups in report.get("by", {}).items():
            blocks.append(f"{one_line(name)}, by {one_line(key)}:\n{_breakdown(groups)}")
    notes = [note for each in systems.values() for note in unavailable_notes(each.get("unavailable", {}))]
    if differences or any("intervals" in each for each in systems.values()):
        notes.append(INTERVAL_NOTE)
    notes += [f"{name}: {report['signature']}" for name, report in systems.items()]
    return "\n\n".join([*blocks, "\n".join(map(one_line, dict.fromkeys(notes)))])


def unavailable_notes(reasons: Mapping[str, str]) -> list[str]:
    notes = (
        f"{'Rare and new names are' if key in RARE_KEYS else key + ' is'} unavailable. {reason}"
        for key, reason in reasons.items()
    )
    return list(dict.fromkeys(notes))


def _breakdown(groups: Mapping[str, Report]) -> str:
    columns = choose_columns(["table3"])
    rows = [["", "Photos", *(column.heading for column in columns)]]
    for value, report in groups.items():
        rows.append([value, f"{report['examples']:,}", *(_cell(report, column.key) for column in columns)])
    return _align(rows)


def _cell(report: Report, key: str) -> str:
    if key in report.get("unavailable", ()):
        return "unavailable"
    value = report[key]["percentage"] if isinstance(report[key], dict) else report[key]
    return _with_interval(value, report.get("intervals", {}).get(key), scale(key))


def _difference_cells(test: Report | None, factor: int) -> list[str]:
    if test is None:
        return ["-", "-"]
    return [_with_interval(test["difference"], test["interval"], factor, "+"), format_value(test["p"], 3)]


def _with_interval(
    value: float | None, interval: Sequence[float] | None, factor: int, sign: str = "-"
) -> str:
    text = format_value(value and factor * value, sign=sign)
    return f"{text} {format_interval([factor * end for end in interval])}" if interval else text


def _align(rows: Sequence[Sequence[str]]) -> str:
    rows = [list(map(one_line, row)) for row in rows]
    label_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ["   ".join([label.ljust(label_width), *map(str.rjust, cells, widths)]) for label, *cells in rows]
    lines.insert(1, "-" * len(lines[0]))
    return "\n".join(lines)
