"""The runs of a report, and what each of them wrote for the same photo."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tell.evaluation.generations import Generation, read_generations
from tell.evaluation.scoring import Scorer
from tell.evaluation.statistics import PhotoKey, PhotoName, photo_key, rows_by_photo
from tell.reporting.runs import EvaluatedRun, SeedGroup, find_generations, group_seeds, load_run

logger = logging.getLogger(__name__)


@dataclass
class ReportedRun:
    name: str
    run: EvaluatedRun
    generations: list[Generation]
    row: int
    """Its place in the table of scores, which its other seeds share."""

    @property
    def folder(self) -> Path:
        """Where the run's config and logs are, if it has any."""
        own = self.run.file.absolute().parent
        return own.parent.parent if own.parent.name == "evaluations" else own


def load_reported_runs(paths: Sequence[Path], scorer: Scorer) -> tuple[list[SeedGroup], list[ReportedRun]]:
    """The rows that `tell table` would print, and every run in them."""
    generations = {file: read_generations(file) for file in find_generations(paths)}
    rows = group_seeds([load_run(file, scorer, lines) for file, lines in generations.items()])
    return rows, [
        ReportedRun(_name(run, row), run, generations[run.file], number)
        for number, row in enumerate(rows)
        for run in row.runs
    ]


def _name(run: EvaluatedRun, row: SeedGroup) -> str:
    """The row's, with what tells this seed's path from the others'."""
    if len(row.runs) == 1:
        return row.name
    shared = os.path.commonpath([each.file.absolute() for each in row.runs])
    parts = run.file.absolute().relative_to(shared).parts
    own = "/".join(part for part in parts if part not in ("serialization", "generations.jsonl"))
    return own if row.name in own or own in row.name.split(", ") else f"{row.name}/{own}".rstrip("/")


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


def pair(systems: Sequence[ReportedRun]) -> list[Case]:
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
