"""Every call of CUDA's streams and graphs. It is kept thin, so that tests can stand in for it on a CPU."""

import gc
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, TypeVar

import torch

T = TypeVar("T")

_CAPTURE_MODE = "thread_local"  # other threads pin batches meanwhile, which the default takes for an error


class Gpu:
    """One GPU, with a second stream on which the next batch is made ready while the model works."""

    pins_memory = True

    def __init__(self, index: int) -> None:
        self._index = index
        self._second = torch.cuda.Stream(index)
        # A graph keeps the cuBLAS workspace of the stream that recorded it. Graphs that replay at the same
        # time, on the two streams, must therefore be recorded on two further ones.
        self._recorders = {is_second: torch.cuda.Stream(index) for is_second in (False, True)}
        self._lock = threading.RLock()  # a stream would record another thread's work too

    @contextmanager
    def ahead(self) -> Iterator[None]:
        """Queues the block's work on the second stream. Call `join` before using its results.

        It begins after all that the main stream has queued, so it may reuse memory that was freed there.
        """
        with self._lock:
            self._second.wait_stream(torch.cuda.current_stream(self._index))
            with torch.cuda.stream(self._second):
                yield

    def join(self) -> None:
        """The main stream waits for the second. The host waits for neither."""
        torch.cuda.current_stream(self._index).wait_stream(self._second)

    def new_pool(self) -> Any:
        """Memory to share among graphs that never replay at the same time."""
        return torch.cuda.graph_pool_handle()

    def warm_up(self, work: Callable[[], object]) -> None:
        """Runs it twice, so that libraries set themselves up. Raises if it then still waits for the GPU."""
        with self._recording_stream():
            work()
            with _refusing_waits():
                work()

    def record(self, work: Callable[[], T], pool: Any) -> tuple[Callable[[], None], T]:
        """Runs no kernel. Returns a function that replays them, and the tensors that each replay fills."""
        graph = torch.cuda.CUDAGraph()
        with self._recording_stream() as stream, _without_garbage_collection():
            # Dropping any graph frees its stream's cuBLAS workspace, though other graphs point at it (pytorch
            # issue 193402). Freeing it now makes this graph take a new one, from a pool that it keeps alive.
            _record_and_drop(stream)
            try:
                with torch.cuda.graph(graph, pool, stream, capture_error_mode=_CAPTURE_MODE):
                    result = work()
            except Exception:
                # torch's random generator refuses eager use until some capture has ended well.
                with suppress(Exception):
                    _record_and_drop(stream)
                raise
        return graph.replay, result

    @contextmanager
    def _recording_stream(self) -> Iterator[torch.cuda.Stream]:
        current = torch.cuda.current_stream(self._index)
        stream = self._recorders[current == self._second]
        with self._lock, torch.cuda.device(self._index):
            stream.wait_stream(current)
            try:
                with torch.cuda.stream(stream):
                    yield stream
            finally:
                current.wait_stream(stream)


def gpu_of(device: torch.device) -> Gpu | None:
    if device.type != "cuda":
        return None
    return _gpu(torch.cuda.current_device() if device.index is None else device.index)


_gpu = cache(Gpu)


def _record_and_drop(stream: torch.cuda.Stream) -> None:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream, capture_error_mode=_CAPTURE_MODE):
        torch.zeros(1, device=stream.device)
    graph.reset()


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """It could destroy an earlier model's graphs, which CUDA forbids during a capture."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def _refusing_waits() -> Iterator[None]:
    """A wait found here costs nothing, whereas one inside a capture leaves CUDA hard to recover."""
    if threading.current_thread() is not threading.main_thread():
        yield  # the mode is process-wide, and a server's other threads may rightly wait
        return
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # that the mode is a prototype
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(before)
