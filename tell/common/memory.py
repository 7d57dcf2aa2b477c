"""This process's memory: how much it takes, and how it is reused."""

import ctypes
import platform
import threading
from typing import Self

import psutil

_SECONDS_BETWEEN_SAMPLES = 0.05
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from malloc.h


def reuse_freed_memory() -> None:
    """From now on, the process keeps what it frees, as torch does on a GPU.

    glibc gives each large block back to the system. A training step on a CPU would then get the pages of
    its gradients and activations anew, one fault at a time.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, -1)


class PeakMemory:
    """Samples it while the block runs. On Linux, mapped files don't count, since they can be dropped."""

    def __init__(self) -> None:
        self.bytes = 0
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._stop.set()
        self._thread.join()

    def _watch(self) -> None:
        process = psutil.Process()
        while not self._stop.is_set():
            memory = process.memory_info()
            self.bytes = max(self.bytes, memory.rss - getattr(memory, "shared", 0))
            self._stop.wait(_SECONDS_BETWEEN_SAMPLES)
