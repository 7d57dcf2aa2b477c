"""Replays a function of tensors as CUDA graphs, one for each shape of its arguments.

A step launches thousands of small kernels, and a GPU finishes each sooner than Python can launch the next.
A graph launches them all at once, but always reads and writes the same buffers, and runs no Python.
"""

import logging
import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any

import torch
from torch import Tensor

from tell.common import cuda
from tell.common.errors import summary_of

logger = logging.getLogger(__name__)

_CAPTURE_AT_USE = 2  # a shape that comes only once would never repay its graph
_MOST_GRAPHS = 64  # each holds buffers. Further shapes run eagerly.

_Path = tuple[Hashable, ...]


@dataclass
class _Graph:
    replay: Callable[[], None]
    inputs: list[Tensor]
    outputs: Any
    is_compiled: bool

    def __call__(self, tensors: Sequence[Tensor]) -> Any:
        """Outputs are copied, as the next replay overwrites them. Inputs that are handed back are not."""
        _fill(self.inputs, tensors)
        self.replay()
        inputs = set(map(id, self.inputs))
        return _map(lambda _, each: each if id(each) in inputs else each.clone(), self.outputs)


@dataclass
class _Shape:
    uses: int = 0
    graph: _Graph | None = None
    unchecked: _Graph | None = None


class Graphed:
    """Calls `function`, whose arguments and result are tensors in tuples, lists, dicts and dataclasses.

    A shape is captured at its second use. At its third, which has other data, the graph is checked against
    the function, and from then on it is replayed. Without a GPU, or after a failure, the function is called.

    Args:
        name: What the log calls it.
        device: None never captures.
        state: Gives the tensors that the function changes in place.
        tolerance: The gap that the check allows, as a share of each output and of the state's change.

    Attributes:
        compiled: The same function through torch.compile. It replaces a shape's graph once
            `repays_compiling` is true, given that shape's uses and the calls of all shapes.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        name: str,
        device: torch.device | None,
        state: Callable[[], Iterable[Tensor]] = tuple,
        tolerance: float = 0.05,
    ) -> None:
        self._function, self._name, self._state, self._tolerance = function, name, state, tolerance
        self._device, self._gpu = device, cuda.gpu_of(device) if device else None
        self.compiled: Callable[..., Any] | None = None
        self.repays_compiling: Callable[[int, int], bool] = lambda uses, calls: False
        self.forget()

    def forget(self) -> None:
        """Drops the graphs. Call it when the function starts to use other tensors than it did."""
        self._shapes: dict[Hashable, _Shape] = {}
        self._buffers: dict[Hashable, Tensor] = {}
        self._pool, self._calls = self._gpu and self._gpu.new_pool(), 0

    def __call__(self, *arguments: Any) -> Any:
        if self._gpu is None:
            return self._function(*arguments)
        tensors, signature = _flatten(arguments)
        shape = self._shapes.setdefault(signature, _Shape())
        shape.uses += 1
        self._calls += 1
        if shape.unchecked:
            return self._check(shape, shape.unchecked, arguments)
        result = shape.graph(tensors) if shape.graph else self._function(*arguments)
        if shape.graph is None:
            graphs = sum(bool(each.graph or each.unchecked) for each in self._shapes.values())
            if shape.uses >= _CAPTURE_AT_USE and graphs < _MOST_GRAPHS:
                shape.unchecked = self._capture(self._gpu, self._function, arguments)
        elif self.compiled and not shape.graph.is_compiled and self.repays_compiling(shape.uses, self._calls):
            logger.info("Compiling %s for a common shape, which takes about a minute.", self._name)
            shape.unchecked = self._capture(self._gpu, self.compiled, arguments)
        return result

    def _capture(self, gpu: cuda.Gpu, function: Callable[..., Any], arguments: Any) -> _Graph | None:
        is_compiled = function is self.compiled
        try:
            fixed = _map(self._buffer, arguments)
            inputs = _flatten(fixed)[0]
            _fill(inputs, _flatten(arguments)[0])
            with self._undoing():
                gpu.warm_up(lambda: function(*fixed))
                replay, outputs = gpu.record(lambda: function(*fixed), self._pool)
        except Exception as error:  # CUDA, the compiler and libraries raise many kinds
            self._give_up(is_compiled, summary_of(error))
            return None
        logger.debug("Captured %s for %s.", self._name, [tuple(each.shape) for each in inputs])
        return _Graph(replay, inputs, outputs, is_compiled)

    def _check(self, shape: _Shape, graph: _Graph, arguments: Any) -> Any:
        """The replay is undone, so the result and the state are the function's own."""
        try:
            with self._undoing() as before:
                replayed = _flatten(graph(_flatten(arguments)[0]))[0]
                after = [each.detach().clone() for each in self._state()]
        except Exception as error:  # above all, no memory for the copies
            shape.unchecked = None
            self._give_up(graph.is_compiled, summary_of(error))
            return self._function(*arguments)
        result = self._function(*arguments)
        outputs, state = _flatten(result)[0], list(self._state())
        gaps = [(_distance(after, state), _distance(before, state))]
        for ours, exact in zip(replayed, outputs, strict=True):
            size = _distance([exact], [exact.new_zeros(())]) if exact.is_floating_point() else 0
            gaps.append((_distance([ours], [exact]), size))
        if all(math.isfinite(size) for _, size in gaps):  # a step that overflowed shows nothing
            shape.unchecked = None
            if all(gap <= self._tolerance * size for gap, size in gaps):
                shape.graph = graph
            else:
                self._give_up(graph.is_compiled, "its graph gave other results than eager code")
        return result

    def _buffer(self, path: _Path, tensor: Tensor) -> Tensor:
        """Graphs share an argument's buffer, wherever it has the same shape."""
        key = (path, tensor.shape, tensor.dtype)
        if key not in self._buffers:
            self._buffers[key] = torch.empty_like(tensor, memory_format=torch.contiguous_format)
        return self._buffers[key]

    @contextmanager
    def _undoing(self) -> Iterator[list[Tensor]]:
        """Gives copies of the state, and puts those and the random generators back afterwards."""
        state = [each.detach() for each in self._state()]
        before = [each.clone() for each in state]
        devices = [self._device] if self._device and self._device.type == "cuda" else []
        try:
            with torch.random.fork_rng(devices):
                yield before
        finally:
            _fill(state, before)

    def _give_up(self, on_compiling: bool, reason: str) -> None:
        self.compiled = None
        if on_compiling:
            logger.warning(
                "%s is not compiled, so it is a little slower: %s.", self._name.capitalize(), reason
            )
        else:
            logger.warning("%s runs eagerly, which is slower: %s.", self._name.capitalize(), reason)
            self._gpu = None
            self.forget()


def _fill(buffers: Sequence[Tensor], tensors: Sequence[Tensor]) -> None:
    for buffer, tensor in zip(buffers, tensors, strict=True):
        if buffer is not tensor:
            buffer.copy_(tensor)


def _distance(ones: Sequence[Tensor], others: Sequence[Tensor]) -> float:
    """Euclidean, over all their values together."""
    pairs = zip(ones, others, strict=True)
    norms = [torch.linalg.vector_norm(one.detach().float() - other.detach().float()) for one, other in pairs]
    return math.hypot(*torch.stack(norms).tolist()) if norms else 0.0


def _flatten(tree: Any) -> tuple[list[Tensor], Hashable]:
    """Its tensors, and all else that a graph depends on: their shapes, and the values that are no tensors."""
    leaves = list(_leaves(tree))
    signature = [
        (path, (each.shape, each.dtype) if isinstance(each, Tensor) else each) for path, each in leaves
    ]
    return [each for _, each in leaves if isinstance(each, Tensor)], tuple(signature)


def _leaves(tree: Any, path: _Path = ()) -> Iterator[tuple[_Path, Any]]:
    if (children := _children(tree)) is None:
        yield path, tree
    else:
        for key, child in children:
            yield from _leaves(child, (*path, key))


def _map(change: Callable[[_Path, Tensor], Tensor], tree: Any, path: _Path = ()) -> Any:
    if (children := _children(tree)) is None:
        return change(path, tree) if isinstance(tree, Tensor) else tree
    mapped = {key: _map(change, child, (*path, key)) for key, child in children}
    if isinstance(tree, tuple | list):
        return getattr(tree, "_make", type(tree))(mapped.values())  # a named tuple's, or a plain one's
    return mapped if isinstance(tree, dict) else replace(tree, **mapped)


def _children(tree: Any) -> Iterable[tuple[Any, Any]] | None:
    if isinstance(tree, tuple | list):
        return enumerate(tree)
    if isinstance(tree, dict):
        return tree.items()
    return [(each.name, getattr(tree, each.name)) for each in fields(tree)] if is_dataclass(tree) else None
