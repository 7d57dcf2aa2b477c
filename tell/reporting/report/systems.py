"""The runs of a report, each with its captions and a name of its own."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tell.evaluation.generations import Generation, read_generations
from tell.evaluation.runs import Row, Run, find_generations, group_seeds, load_run
from tell.evaluation.scoring import Scorer


@dataclass
class System:
    name: str
    run: Run
    generations: list[Generation]
    row: int
    """Its place in the table of scores, which its other seeds share."""

    @property
    def folder(self) -> Path:
        """Where the run's config and logs are, if it has any."""
        own = self.run.file.absolute().parent
        return own.parent.parent if own.parent.name == "evaluations" else own


def load_systems(
    paths: Sequence[Path], scorer: Scorer, protocol: str | None
) -> tuple[list[Row], list[System]]:
    """The rows that `tell table` would print, and every run in them."""
    generations = {file: read_generations(file) for file in find_generations(paths)}
    rows = group_seeds([load_run(file, scorer, protocol, lines) for file, lines in generations.items()])
    return rows, [
        System(_name(run, row), run, generations[run.file], number)
        for number, row in enumerate(rows)
        for run in row.runs
    ]


def _name(run: Run, row: Row) -> str:
    """The row's, with what tells this seed's path from the others'."""
    if len(row.runs) == 1:
        return row.name
    shared = os.path.commonpath([each.file.absolute() for each in row.runs])
    parts = run.file.absolute().relative_to(shared).parts
    own = "/".join(part for part in parts if part not in ("serialization", "generations.jsonl"))
    return own if row.name in own or own in row.name.split(", ") else f"{row.name}/{own}".rstrip("/")
