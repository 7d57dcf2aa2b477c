"""Finds the evaluated runs that paths lead to, and groups them into rows by seed."""

import logging
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tell.common.errors import TellError
from tell.common.files import read_json_object
from tell.common.formats import META, is_stamped
from tell.config.experiments import default_run_folder
from tell.evaluation.generations import Generation, read_generations
from tell.evaluation.scoring import Scorer
from tell.evaluation.statistics import Statistics
from tell.reference.paper import DATASETS, EXPERIMENTS
from tell.resolver import locate

logger = logging.getLogger(__name__)

_GENERATIONS = "generations.jsonl"
_SEED = re.compile(r"(^|[-_.])seed[-_=]?\d+$")


@dataclass
class EvaluatedRun:
    file: Path
    statistics: Statistics
    dataset: str | None
    """The paper's data set that it is of, if any."""
    config: dict[str, Any]
    """Empty unless the file is a run folder's own."""
    generations: list[Generation]
    """Empty unless they were asked for. They hold any tags that scoring made."""
    name: str = ""
    row: int = 0
    """Its place in the table of scores, which its other seeds share."""

    @property
    def folder(self) -> Path:
        """Where the run's config and logs are, if it has any."""
        own = self.file.absolute().parent
        return own.parent.parent if own.parent.name == "evaluations" else own


@dataclass
class SeedGroup:
    """One system: the runs of its seeds."""

    place: tuple[str, ...]
    """The parts of its path, less those that only lead to a seed's generations."""
    runs: list[EvaluatedRun] = field(default_factory=list)
    name: str = ""

    @property
    def experiment(self) -> str | None:
        """The row of the paper that its path names."""
        return next((name for part in reversed(self.place) for name in EXPERIMENTS if name in part), None)

    @property
    def statistics(self) -> list[Statistics]:
        return [run.statistics for run in self.runs]


def load_rows(paths: Sequence[Path], scorer: Scorer, with_generations: bool = False) -> list[SeedGroup]:
    """Runs are seeds of one row if their paths, or else their configs, differ only by the seed."""
    rows: list[SeedGroup] = []
    for file in _find_generations(paths):
        alone = SeedGroup(_place(file), [_load_run(file, scorer, with_generations)])
        row = next((row for row in rows if row.place == alone.place), None)
        if row := row or next((row for row in rows if _is_another_seed(alone, row)), None):
            row.runs += alone.runs
        else:
            rows.append(alone)
    for number, row in enumerate(rows):
        row.name = ", ".join(dict.fromkeys(_shortest_name(_place(run.file), row, rows) for run in row.runs))
        for run in row.runs:
            run.name, run.row = _seed_name(run, row), number
    return rows


def _find_generations(paths: Sequence[Path]) -> list[Path]:
    """What else a shell pattern catches, such as a log or an unfinished run, is left out with a warning."""
    files: dict[Path, Path] = {}
    for path in paths:
        target = locate(path)
        if target.is_users_own and path.suffix.lower() != ".json":  # a config stands for its run
            path = default_run_folder(path)
        if not path.exists():
            raise TellError(f"{path}: there is no such run or generations file. Check the path.")
        for file in _generations_in(target.path if target.kind == "run" else path, len(paths) == 1):
            files.setdefault(file.resolve(), file)
    if not files:
        raise TellError(
            f"There is no {_GENERATIONS} in any RUN. Write one with `tell evaluate RUN`. For a folder of "
            "several rows, give FOLDER/*."
        )
    return list(files.values())


def _generations_in(path: Path, is_alone: bool = False) -> Iterator[Path]:
    if not path.is_dir():
        if is_alone or path.suffix.lower() in (".jsonl", ".json", ".ndjson"):
            yield path
        else:
            logger.warning("%s is left out: a generations file ends in .jsonl or .json.", path)
        return
    folders = (path, path / "serialization")
    for folder in folders:
        is_stamped("run", folder / META)  # refuses a newer one
    own = [folder / _GENERATIONS for folder in folders if (folder / _GENERATIONS).is_file()]
    seeds = [child for child in sorted(path.iterdir()) if child.is_dir() and _SEED.match(child.name)]
    if not own and not seeds:
        logger.warning("%s is left out: it has no %s. Run `tell evaluate` on it.", path, _GENERATIONS)
    yield from own[:1]
    for seed in seeds:
        yield from _generations_in(seed)


def _load_run(file: Path, scorer: Scorer, with_generations: bool) -> EvaluatedRun:
    generations = read_generations(file) if with_generations else []
    statistics, reader = scorer.measure_file(file, generations)
    try:
        config = read_json_object(file.with_name("config.json"))
    except TellError:
        config = {}
    if reader is None and isinstance(settings := config.get("dataset_reader"), dict):
        reader = str(settings.get("type"))
    # The original's reader types begin with the data set's name, and so do the folders of its experiments.
    hints = [reader.partition("_")[0]] if reader else reversed(_parts(file))
    dataset = next((hint for hint in hints if hint in DATASETS), None)
    return EvaluatedRun(file, statistics, dataset, config if file.name == _GENERATIONS else {}, generations)


def _parts(file: Path) -> tuple[str, ...]:
    return Path(os.path.abspath(file)).parts


def _place(file: Path) -> tuple[str, ...]:
    *folders, name = _parts(file)
    parts = folders if name == _GENERATIONS else [*folders, Path(name).stem]
    return tuple(filter(None, (_SEED.sub("", part) for part in parts if part != "serialization")))


def _is_another_seed(new: SeedGroup, row: SeedGroup) -> bool:
    config = new.runs[0].config
    return new.experiment == row.experiment and all(
        "random_seed" in config.keys() & run.config.keys()
        and run.config != config
        and run.config | {"random_seed": config["random_seed"]} == config
        for run in row.runs
    )


def _shortest_name(place: tuple[str, ...], row: SeedGroup, rows: Sequence[SeedGroup]) -> str:
    """The end of the path: enough to tell it from the other rows, and to show the experiment."""
    for length in range(1, len(place)):
        name = "/".join(place[-length:])
        is_unique = all(other is row or other.place[-length:] != place[-length:] for other in rows)
        if is_unique and (row.experiment or "") in name:
            return name
    return str(Path(*place))


def _seed_name(run: EvaluatedRun, row: SeedGroup) -> str:
    """The row's name, with what tells this seed's path from the others'."""
    if len(row.runs) == 1:
        return row.name
    shared = os.path.commonpath([each.file.absolute() for each in row.runs])
    parts = run.file.absolute().relative_to(shared).parts
    own = "/".join(part for part in parts if part not in ("serialization", _GENERATIONS))
    return own if row.name in own or own in row.name.split(", ") else f"{row.name}/{own}".rstrip("/")
