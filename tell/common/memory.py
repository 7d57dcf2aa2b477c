"""Peak memory without mapped files, which the system can drop at any time."""

import threading
from typing import Self

import psutil

_SECONDS_BETWEEN_SAMPLES = 0.05


class PeakMemory:
    """Samples this process while the block runs. Off Linux, mapped files count too."""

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
