"""Passes over a corpus, whose results are cached until a file that the pass read changes.

A pass over a dataset takes a few bytes of each example: a store key, a length, a caption's ids. It goes block
by block, and caches each. So a kill loses little, and processes share the blocks.
"""

import hashlib
import io
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from tell.common.cache import Cache
from tell.common.files import cache_dir
from tell.common.fingerprints import BUILT_FROM, file_state, settings_digest
from tell.common.locks import locked, share_work
from tell.common.progress import Progress
from tell.config import paths_in
from tell.data.corpus import Corpus
from tell.data.example import Labelled
from tell.data.loader import chunks

Arrays = dict[str, np.ndarray]

_CACHE = Cache("passes")
_BLOCK_SIZE = 16384
_SLOW_SECONDS = 2  # a small corpus's pass is cached only if it takes longer
_SPOT_CHECKS = 8
_MOST_WATCHED = 1000  # files in one folder that a part names
_EXAMPLES_A_REPORT = 32


class Watch:
    """The files that a pass depends on. Add each before reading it, whether or not it exists."""

    def __init__(self) -> None:
        self.paths, self.states, self.is_settled = io.BytesIO(), hashlib.sha256(), True
        self._last: Path | None = None

    def add(self, path: Path) -> None:
        if path != self._last:  # many photos in a row may share a file
            self._last, name = path, str(path.absolute())
            self.paths.write(name.encode(errors="surrogatepass") + b"\n")
            self.states.update(bytes(state := file_state(name)))
            self.is_settled &= state.is_settled()


def cached_pass(
    key: Any, compute: Callable[[Watch], Arrays], still_holds: Callable[[Arrays], bool] = lambda _: True
) -> Arrays:
    """`key` is all that the result depends on, besides the files that `compute` watches."""
    if (digest := settings_digest(key)) is None:
        return compute(Watch())
    if (cached := _load(digest)) and still_holds(cached):
        return cached
    with ExitStack() as stack:
        # Of a run's processes, one makes the pass, and the others read its result.
        with suppress(OSError, NotImplementedError):
            stack.enter_context(locked(_lock_file(digest), "reading the same files"))
        if not (cached := _load(digest)) or not still_holds(cached):
            cached = compute(watch := Watch())
            _save(digest, cached, watch)
        return cached


def _save(name: str, result: Arrays, watch: Watch) -> None:
    if watch.is_settled:
        watched = {"_paths": watch.paths.getvalue(), "_states": watch.states.digest()}
        arrays = result | {key: np.frombuffer(each, np.uint8) for key, each in watched.items()}
        np.savez(content := io.BytesIO(), **arrays)  # type: ignore[arg-type]
        _CACHE.put({name.encode(): content.getvalue()})


def _load(name: str) -> Arrays | None:
    """What was saved, unless it is damaged or a watched file has changed."""
    try:
        (content,) = _CACHE.get([name.encode()]).values()
        arrays = dict(np.load(io.BytesIO(content), allow_pickle=False))
        paths, saved_states = arrays.pop("_paths"), arrays.pop("_states")
    except Exception:  # missing, or damaged in any of many ways, which the zip's checksums find
        return None
    states = hashlib.sha256()
    for line in io.BytesIO(paths.data):
        states.update(bytes(file_state(line[:-1].decode(errors="surrogatepass"))))
    return arrays if states.digest() == saved_states.tobytes() else None


def _lock_file(name: str) -> Path:
    return cache_dir() / "locks" / name


class Measure(NamedTuple):
    """What a pass takes of each example."""

    settings: Any
    """All that `each` depends on, besides the example."""
    each: Callable[[Labelled, Watch], bytes]
    watches: bool = False
    """Whether `each` reads files other than the photo. It adds those to the watch."""


class Column(NamedTuple):
    """One measure's bytes for every example, joined."""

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


class _Measured(Protocol):
    """What a pass needs of a Dataset."""

    corpus: Corpus

    def __len__(self) -> int: ...

    def __getitem__(self, index: int) -> Labelled: ...

    def identity(self) -> list[Any]: ...


class _Task:
    def __init__(self, measure: Measure, identity: list[Any]) -> None:
        self.measure, self.digest = measure, settings_digest([identity, measure.settings])
        self.files = list(_files_of_parts([identity, measure.settings]))
        self.blocks: dict[int, Column] = {}  # by their first example's index


def _files_of_parts(settings: Any) -> Iterator[Path]:
    """Those that the parts' settings name, such as a tokeniser's folder or a plugin's list of words."""
    if isinstance(settings, list | tuple):
        for each in settings:
            yield from _files_of_parts(each)
    elif isinstance(settings, dict):
        for path in paths_in(settings):
            yield from sorted(path.iterdir())[:_MOST_WATCHED] if path.is_dir() else [path]
    elif hasattr(settings, "__dict__") and not isinstance(settings, type):
        yield from _files_of_parts(vars(settings).get(BUILT_FROM) or vars(settings))


class Pass:
    """Takes measures of a dataset. `in_memory` has the columns of earlier passes, and gains the new ones."""

    def __init__(self, dataset: _Measured, title: str, in_memory: dict[str, Column]) -> None:
        self._dataset, self._title, self._in_memory = dataset, title, in_memory

    def run(self, measures: Sequence[Measure]) -> list[Column]:
        identity = self._dataset.identity()
        tasks = [_Task(each, identity) for each in measures]
        wanted = [task for task in tasks if task.digest not in self._in_memory]
        name = settings_digest(self._dataset.corpus.file.absolute())
        firsts = range(0, len(self._dataset) if wanted else 0, _BLOCK_SIZE)
        locks = {first: _lock_file(f"{name}-{first}") for first in firsts}
        with Progress(self._title, len(self._dataset)) as self._progress:
            share_work(locks, lambda taken: self._block(taken[0], wanted), "reading the corpus")
        return [self._column(task) for task in tasks]

    def _column(self, task: _Task) -> Column:
        if task.digest in self._in_memory:
            return self._in_memory[task.digest]
        column = Column.join([task.blocks.pop(first) for first in sorted(task.blocks)])
        if task.digest and not task.measure.watches:
            self._in_memory[task.digest] = column
        return column

    def _block(self, first: int, tasks: Sequence[_Task]) -> None:
        indices = range(first, min(first + _BLOCK_SIZE, len(self._dataset)))
        self._load_cached(indices, tasks)
        if missing := [task for task in tasks if first not in task.blocks]:
            self._compute(indices, missing)
        else:
            self._progress.advance(len(indices))

    def _load_cached(self, indices: range, tasks: Sequence[_Task]) -> None:
        """Measures a few examples again, in case something has changed that no key shows."""
        cached = {
            task: Column(**arrays)
            for task in tasks
            if task.digest and (arrays := _load(f"{task.digest}-{indices.start}"))
        }
        for row in {check * len(indices) // _SPOT_CHECKS for check in range(_SPOT_CHECKS if cached else 0)}:
            labelled = self._dataset[indices[row]]
            cached = {
                task: column
                for task, column in cached.items()
                if task.measure.each(labelled, Watch()) == column.row(row)
            }
        for task, column in cached.items():
            task.blocks[indices.start] = column

    def _compute(self, indices: range, tasks: Sequence[_Task]) -> None:
        started = time.monotonic()
        work: list[tuple[_Task, Watch, list[bytes]]] = [(task, Watch(), []) for task in tasks]
        for task, watch, _ in work:
            for file in task.files:
                watch.add(file)
        for some in chunks(indices, _EXAMPLES_A_REPORT):
            for labelled in map(self._dataset.__getitem__, some):
                for task, watch, rows in work:
                    rows.append(task.measure.each(labelled, watch))
            self._progress.advance(len(some))
        is_costly = self._dataset.corpus.is_large or time.monotonic() - started > _SLOW_SECONDS
        for task, watch, rows in work:
            column = task.blocks[indices.start] = Column.of(rows)
            if task.digest and is_costly:
                _save(f"{task.digest}-{indices.start}", column._asdict(), watch)
