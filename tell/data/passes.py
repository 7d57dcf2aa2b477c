"""Passes over a dataset, which take a few bytes of each example: a store key, a length, a caption's ids.

A pass goes block by block, and remembers each. So a kill loses little, and processes share the blocks.
"""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tell.common.locks import share_work
from tell.common.progress import Progress
from tell.data import memo
from tell.data.example import Labelled
from tell.data.loader import chunks

if TYPE_CHECKING:
    from tell.data.dataset import Dataset

_BLOCK_SIZE = 16384
_SLOW_SECONDS = 2  # a small corpus's pass is remembered only if it takes longer
_SPOT_CHECKS = 8
_EXAMPLES_A_REPORT = 32


class Measure(NamedTuple):
    settings: Any
    """All that `each` depends on, besides the example."""
    each: Callable[[Labelled, memo.Watch], bytes]
    watches: bool = False
    """Whether `each` reads files other than the photo. It adds those to the watch."""


class Column(NamedTuple):
    """Every example's bytes, joined."""

    data: np.ndarray
    offsets: np.ndarray
    """(examples + 1,)"""

    @classmethod
    def join(cls, columns: Sequence["Column"]) -> "Column":
        sizes = np.concatenate([[0], *(np.diff(each.offsets) for each in columns)])
        return cls(np.concatenate([np.empty(0, np.uint8), *(each.data for each in columns)]), sizes.cumsum())

    @classmethod
    def of(cls, rows: Sequence[bytes]) -> "Column":
        return cls(np.frombuffer(b"".join(rows), np.uint8), np.cumsum([0, *map(len, rows)]))

    def row(self, index: int) -> bytes:
        return self.data[self.offsets[index] : self.offsets[index + 1]].tobytes()


class _Task:
    def __init__(self, measure: Measure, digest: str | None) -> None:
        self.measure, self.digest = measure, digest
        self.blocks: dict[int, Column] = {}

    def file(self, first: int) -> Path:
        return memo.memo_file(f"{self.digest}-{first}.npz")


class Pass:
    """`held` has the columns that this process has already, and gains those that no file can outdate."""

    def __init__(self, dataset: "Dataset", title: str, held: dict[str, Column]) -> None:
        self._dataset, self._title, self._held = dataset, title, held
        self._identity = dataset.identity()

    def run(self, measures: Sequence[Measure]) -> list[Column]:
        tasks = [_Task(each, memo.key_digest([self._identity, each.settings])) for each in measures]
        wanted = [task for task in tasks if task.digest not in self._held]
        name = memo.key_digest(self._dataset.corpus.file.absolute())
        firsts = range(0, len(self._dataset) if wanted else 0, _BLOCK_SIZE)
        locks = {first: memo.memo_file(f"{name}-{first}.lock") for first in firsts}
        with Progress(self._title, len(self._dataset)) as self._progress:
            share_work(locks, lambda taken: self._block(taken[0], wanted), "reading the corpus")
        return [self._column(task) for task in tasks]

    def _column(self, task: _Task) -> Column:
        if task.digest in self._held:
            return self._held[task.digest]
        column = Column.join([task.blocks.pop(first) for first in sorted(task.blocks)])
        if task.digest and not task.measure.watches:
            self._held[task.digest] = column
        return column

    def _block(self, first: int, tasks: Sequence[_Task]) -> None:
        indices = range(first, min(first + _BLOCK_SIZE, len(self._dataset)))
        self._recall(indices, tasks)
        if missing := [task for task in tasks if first not in task.blocks]:
            self._compute(indices, missing)
        else:
            self._progress.advance(len(indices))

    def _recall(self, indices: range, tasks: Sequence[_Task]) -> None:
        """Measures a few examples again, in case something has changed that no key shows."""
        known = {
            task: Column(**arrays)
            for task in tasks
            if task.digest and (arrays := memo.recall(task.file(indices.start)))
        }
        for row in {check * len(indices) // _SPOT_CHECKS for check in range(_SPOT_CHECKS if known else 0)}:
            labelled = self._dataset[indices[row]]
            known = {
                task: column
                for task, column in known.items()
                if task.measure.each(labelled, memo.Watch()) == column.row(row)
            }
        for task, column in known.items():
            task.blocks[indices.start] = column

    def _compute(self, indices: range, tasks: Sequence[_Task]) -> None:
        started = time.monotonic()
        work: list[tuple[_Task, memo.Watch, list[bytes]]] = [(task, memo.Watch(), []) for task in tasks]
        for some in chunks(indices, _EXAMPLES_A_REPORT):
            for labelled in map(self._dataset.__getitem__, some):
                for task, watch, rows in work:
                    rows.append(task.measure.each(labelled, watch))
            self._progress.advance(len(some))
        is_costly = self._dataset.corpus.is_large or time.monotonic() - started > _SLOW_SECONDS
        for task, watch, rows in work:
            column = task.blocks[indices.start] = Column.of(rows)
            if task.digest and is_costly:
                memo.save(task.file(indices.start), column._asdict(), watch)
