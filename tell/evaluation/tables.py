"""Prints scores on the paper's scale."""

from collections.abc import Mapping
from typing import Any

from tell.common.logs import one_line


def format_scores(systems: Mapping[str, Mapping[str, Any]]) -> str:
    """A column for each system, and their signatures below. A share of no items at all is a dash."""
    metrics = [key for key in next(iter(systems.values())) if key != "signature"]
    rows = [["", *map(one_line, systems)]]
    rows += [[metric, *(_cell(scores[metric]) for scores in systems.values())] for metric in metrics]
    label_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ["   ".join([label.ljust(label_width), *map(str.rjust, cells, widths)]) for label, *cells in rows]
    lines.insert(1, "-" * len(lines[0]))
    signatures = [one_line(f"{name}: {scores['signature']}") for name, scores in systems.items()]
    return "\n".join([*lines, "", *signatures])


def _cell(value: Any) -> str:
    fraction = value["percentage"] if isinstance(value, dict) else value
    return "-" if fraction is None else f"{100 * fraction:.1f}"
