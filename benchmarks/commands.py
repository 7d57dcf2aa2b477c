"""CPU seconds of each command and Python call as a whole process, on a tiny and a large synthetic input.

    python -m benchmarks.commands [--json]

The cache is empty at the start of each size, and the steps run in the order in which a user would take them.
To time another checkout, put it on $PYTHONPATH: a step that it lacks is reported as failed.
"""

import csv
import os
import resource
import shlex
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.measuring import main
from benchmarks.stories import article_text, write_photo

SIZES = (8, 1000)
ONCE = {
    "import torch": "-c 'import torch'",
    "--help": "-m tell --help",
    "doctor": "-m tell doctor",
    "caption, one by extractive": "-m tell caption --model extractive --image 0.jpg --article story.txt",
    "tell.load, the same": """-c 'import tell; tell.load("extractive").caption("story.txt", "0.jpg")'""",
    "caption, one by default": "-m tell caption --image 0.jpg --article story.txt",
    "train, with no data": "-m tell train nytimes/9_transformer_objects -s run",
}
FOR_EACH_SIZE = {
    "ingest": "-m tell ingest sheet.csv -o corpus",
    "caption by extractive": "-m tell caption --model extractive corpus --output captions.jsonl",
    "evaluate extractive": "-m tell evaluate extractive corpus --split all --output-dir scored",
    "evaluate again": "-m tell evaluate extractive corpus --split all --output-dir scored",
    "score": "-m tell score others.jsonl",
    "tell.score": """-c 'import tell; tell.score("scored/generations.jsonl")'""",
    "table": "-m tell table scored --intervals",
    "report": "-m tell report scored -o report.html",
    "stats": "-m tell stats corpus --faces 0 --plots none",
}


def measure() -> dict[str, Any]:
    figures = {}
    for size in SIZES:
        with TemporaryDirectory() as name:
            _write_inputs(folder := Path(name), size)
            if size == SIZES[0]:
                figures["once"] = {step: _seconds(step, words, folder) for step, words in ONCE.items()}
            figures[f"{size} photos"] = {step: _seconds(step, w, folder) for step, w in FOR_EACH_SIZE.items()}
    return figures


def _write_inputs(folder: Path, size: int) -> None:
    stories = [article_text(seed) for seed in range(size)]
    (folder / "story.txt").write_text(stories[0])
    with (folder / "sheet.csv").open("w", newline="") as sheet, (folder / "others.jsonl").open("w") as lines:
        rows = csv.writer(sheet)
        rows.writerow(["article", "image", "caption"])
        for seed, story in enumerate(stories):
            caption, other = article_text(-1 - seed, 1).split(". ")[:2]
            rows.writerow([story, write_photo(seed, folder).name, caption])
            print(f'{{"caption": "{caption}", "generation": "{other}"}}', file=lines)


def _seconds(step: str, words: str, folder: Path) -> float | str:
    def used() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before, environment = used(), os.environ | {"TELL_CACHE": str(folder / "cache")}
    done = subprocess.run(
        [sys.executable, *shlex.split(words)], cwd=folder, env=environment, capture_output=True
    )
    return round(used() - before, 1) if bool(done.returncode) == ("no data" in step) else "failed"


if __name__ == "__main__":
    main(measure)
