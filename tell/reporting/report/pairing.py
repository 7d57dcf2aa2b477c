"""Brings together what each run wrote for the same photo."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field

from tell.evaluation.generations import Generation
from tell.evaluation.photos import PhotoKey, PhotoName, photo_key, rows_by_photo
from tell.reporting.report.systems import System

logger = logging.getLogger(__name__)


@dataclass
class Case:
    """One photo with its reference."""

    rows: dict[int, int] = field(default_factory=dict)
    """The row of each system that captioned it, by the system's number."""
    lines: list[Generation] = field(default_factory=list)
    keys: list[PhotoKey] = field(default_factory=list)

    @property
    def reference(self) -> str:
        return self.lines[0].reference

    def detail(self, *path: str) -> str:
        """The text under these nested keys, in the first line that has one."""
        for line in self.lines:
            value: object = line.details
            for key in path:
                value = value.get(key) if isinstance(value, dict) else None
            if value and isinstance(value, str):
                return value
        return ""


def pair(systems: Sequence[System]) -> list[Case]:
    """Every photo of any system, in the order of first appearance."""
    keys = [list(map(photo_key, system.generations)) for system in systems]
    paired_by, tables = rows_by_photo(keys)
    cases: dict[tuple[PhotoName, str], Case] = {}
    for number, (system, table) in enumerate(zip(systems, tables, strict=True)):
        for name, row in table.items():
            key = keys[number][row]
            case = cases.setdefault((name, key.reference), Case())
            case.rows[number] = row
            case.lines.append(system.generations[row])
            case.keys.append(key)

    if paired_by == "reference" and len(systems) > 1:
        logger.warning('Runs are paired by the text of the reference, since some lines have no "id".')
    if clashes := len(cases) - len({name for name, _ in cases}):
        logger.warning(
            "Runs have different references for the same photo (%s of them). Each is shown by itself.",
            f"{clashes:,}",
        )
    for system in systems:
        if len(system.generations) < len(cases):
            logger.warning(
                "%s has captions for %s of the %s photos, and its scores are for those alone.",
                *(system.name, f"{len(system.generations):,}", f"{len(cases):,}"),
            )
    return list(cases.values())
