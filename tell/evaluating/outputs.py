"""Writes an evaluation's files. Wherever it is killed, no scores are left beside other captions."""

import filecmp
import json
import logging
from collections.abc import Iterable, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from tell.common.files import atomic, leftovers
from tell.evaluation.generations import Generation, generation_lines
from tell.evaluation.statistics import statistics_file

logger = logging.getLogger(__name__)


class Outputs:
    """With `keep_old`, for a place that nobody chose, a file that would be lost is renamed instead."""

    def __init__(self, captions: Path, scores: Path, keep_old: bool) -> None:
        self.captions, self.scores, self._keep_old = captions, scores, keep_old

    def write_captions(self, generations: Sequence[Generation]) -> None:
        files = [self.scores, statistics_file(self.captions), self.captions]
        for file in files:
            for leftover in leftovers(file.parent):
                if leftover.name.startswith(f".{file.name}."):
                    leftover.unlink(missing_ok=True)
        self._write(self.captions, generation_lines(generations), outdated=files)

    def write_scores(self, scores: dict[str, Any]) -> None:
        text = json.dumps(scores, indent=2, ensure_ascii=False) + "\n"
        self._write(self.scores, [text.encode()], outdated=[self.scores])

    def _write(self, file: Path, lines: Iterable[bytes], outdated: Sequence[Path]) -> None:
        with atomic(file) as temporary:
            with temporary.open("wb") as stream:
                stream.writelines(lines)
            if file.exists() and filecmp.cmp(file, temporary, shallow=False):
                return
            if self._keep_old:
                _set_aside([each for each in outdated if each.exists()])
            for each in set(outdated) - {file}:
                each.unlink(missing_ok=True)


def _set_aside(files: Sequence[Path]) -> None:
    """scores.json becomes scores.old-1.json, with one number for all the files."""

    def renamed(file: Path, number: int) -> Path:
        stem = Path(file.stem).stem if file.name.endswith(".statistics.npz") else file.stem
        return file.with_name(f"{stem}.old-{number}{file.name.removeprefix(stem)}")

    number = next(n for n in count(1) if not any(renamed(file, n).exists() for file in files))
    for file in files:
        file.rename(renamed(file, number))
    if files:
        names = ", ".join(str(renamed(file, number)) for file in files)
        logger.warning("What was here before is kept as %s. To choose a place, give --output-dir.", names)
