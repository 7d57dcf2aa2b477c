"""Kills commands, runs them again as a user would, and compares what they made with an unbroken run's."""

import os
import random
import shutil
import signal
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

from tests.faults.moments import IMPORTING, at_each_moment, once
from tests.faults.processes import Ended, run_forked
from tests.faults.results import differences, results
from tests.faults.world import World

_AGAIN = 0.25  # the chance that a command is killed again while it goes on
_MAIN_WORK = ("a training step", "validating", "writing a checkpoint")  # aimed at three times as often
_MOMENT = "\nmoment: "


@dataclass
class Task:
    name: str
    command: list[object]
    folder: Path
    copies: Callable[[], dict[str, Path]] = dict
    """The folders that are there before it, by name."""

    @cached_property
    def unbroken(self) -> tuple[dict, Counter[str]]:
        """Its results, and how many moments each phase has."""
        self._begin()
        ended = run_forked(self.command, self.folder, partial(at_each_moment, _announce))
        if ended.code:
            raise RuntimeError(f"{self.name} fails even when left alone:\n{ended.said}")
        shutil.copytree(self.folder, self.folder.with_suffix(".unbroken"))
        return results(self.folder), Counter(_phases(ended.said))

    def made(self, name: str) -> Path:
        assert self.unbroken
        return self.folder.with_suffix(".unbroken") / name

    def survive(self, kills: list[tuple[str | None, float]]) -> tuple[list[str], list[str]]:
        """A kill is a phase, or None for any, and a share of it. Returns the phases hit, and the losses."""
        hit: list[str] = []
        for phase, share in kills:
            ended = self.disturb(_die, phase, share, again=bool(hit))
            if ended.code != -signal.SIGKILL:  # a kill that came too late is not counted
                return hit, self.losses(ended)
            hit += _phases(ended.said)
        return hit, self.losses(self.go_on())

    def disturb(
        self, act: Callable[[str], None], phase: str | None, share: float = 0, again: bool = False
    ) -> Ended:
        """Runs the command, whose process calls `act` when that share of the phase is done."""
        moments = self.unbroken[1]
        first = partial(once, act, phase, int(share * (moments[phase] if phase else moments.total())))
        if again:
            return self.go_on(first)
        self._begin()
        return run_forked(self.command, self.folder, first)

    def go_on(self, first: Callable[[], None] = lambda: None) -> Ended:
        return run_forked(self.command + ["-r"] * (self.command[0] == "train"), self.folder, first)

    def losses(self, ended: Ended) -> list[str]:
        if ended.code:
            return [f"it ended with status {ended.code}: {ended.said[-2000:]}"]
        return differences(self.unbroken[0], results(self.folder))

    def _begin(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        for name, source in self.copies().items():
            shutil.copytree(source, self.folder / name)


def tasks(world: World, folder: Path) -> list[Task]:
    def task(name: str, *command: object, copies: Callable[[], dict[str, Path]] = dict) -> Task:
        return Task(name, list(command), folder / name.replace(" ", "-"), copies)

    rows = world.config("exact"), world.config("frozen", freeze_mix_after=0.5)
    train = task("train", "train", world.config("often", checkpoint_minutes=0), "-s", "run")
    ingest = "ingest", world.table, "-o", "corpus"
    return [
        train,
        task("train two rows", "train", *rows, "-s", "runs"),
        task("prepare", "prepare", rows[0]),
        task("ingest", *ingest),
        task("ingest more", *ingest, copies=lambda: {"corpus": world.corpus}),
        task("evaluate", "evaluate", "run", copies=lambda: {"run": train.made("run")}),
    ]


class Round(NamedTuple):
    task: str
    phases: list[str]
    losses: list[str]


def soak(tasks: list[Task], kills: int, seed: int) -> Iterator[Round]:
    """Each round aims at one phase of one task, drawn as from a shuffled deck."""
    chance, aims = random.Random(seed), []
    while kills > 0:
        if not aims:
            aims = [
                (task, phase) for task in tasks for phase in sorted(task.unbroken[1].keys() - {IMPORTING})
            ]
            aims += 2 * [aim for aim in aims if aim[1] in _MAIN_WORK]
            chance.shuffle(aims)
        task, phase = aims.pop()
        planned = [(phase, chance.random())]
        while chance.random() < _AGAIN:
            planned.append((None, chance.random() / 2))  # early, since less work is left
        hit, losses = task.survive(planned[:kills])
        kills -= len(hit)
        yield Round(task.name, hit, losses)


def _announce(phase: str) -> None:
    os.write(2, f"{_MOMENT}{phase}\n".encode())


def _die(phase: str) -> None:
    _announce(phase)
    os.kill(os.getpid(), signal.SIGKILL)


def _phases(said: str) -> list[str]:
    return [part.partition("\n")[0] for part in said.split(_MOMENT)[1:]]
