"""Picks this process's device and precision, runs work in them, and watches its memory."""

import ctypes
import os
import platform
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Literal, Self

import psutil
import torch

from tell.common.errors import ConfigurationError, TellError
from tell.common.processes import local_rank, process_count

Precision = Literal["auto", "fp32", "bf16", "fp16"]
HALF_TYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}

# Where a torch without `get_capabilities` keeps the same answers.
_OLDER_PROBES = {
    "avx2": "_is_avx2_supported",
    "avx512_bf16": "_is_avx512_bf16_supported",
    "avx512_vnni": "_is_vnni_supported",
}

_SECONDS_BETWEEN_SAMPLES = 0.05
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from malloc.h


def pick_device(name: str = "auto") -> torch.device:
    """Under a launcher, each process takes its own GPU, unless one is named by its number."""
    usable = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if name == "auto":
        usable["mps"] &= process_count() == 1  # torch cannot sum gradients there
        wants_cpu = os.environ.get("ACCELERATE_USE_CPU", "").lower() in ("1", "true")  # by its --cpu
        name = "cpu" if wants_cpu else next(kind for kind, present in usable.items() if present)
    device = torch.device(name)
    if not usable[device.type] or (
        device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count()
    ):
        raise ConfigurationError(
            f"This machine has no device '{name}' that torch can use. Leave the choice to tell."
        )
    if name == "cuda" and process_count() > 1:
        device = torch.device("cuda", local_rank() % torch.cuda.device_count())
        torch.cuda.set_device(device)  # for libraries that just say "cuda"
    return device


def pick_precision(precision: str, device: torch.device, key: str = "trainer.precision") -> str:
    """By what the device has instructions for. A choice by timing could differ when a run resumes."""
    if precision == "fp16" and device.type == "cpu":
        raise ConfigurationError(f"{key}: fp16 needs a GPU. Use auto, fp32 or bf16.")
    if precision != "auto":
        return precision
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    # A CPU that has to emulate bf16 is slower in it than in fp32.
    return "bf16" if device.type == "cpu" and cpu_has("avx512_bf16") else "fp32"


def cpu_has(instructions: str) -> bool:
    """False where torch cannot say, which only ever selects a slower path."""
    if hasattr(torch.cpu, "get_capabilities"):
        return bool(torch.cpu.get_capabilities().get(instructions))
    return getattr(torch.cpu, _OLDER_PROBES[instructions], lambda: False)()


@contextmanager
def computing_in(dtype: torch.dtype | None, device: torch.device, static: bool = False) -> Iterator[None]:
    """Autocasts to `dtype`, or not at all for None. `static` says that only a few shapes will come.

    cuDNN's attention makes a plan for each new shape, which takes many times longer than the work.
    """
    with ExitStack() as stack:
        if not static:
            stack.callback(torch.backends.cuda.enable_cudnn_sdp, torch.backends.cuda.cudnn_sdp_enabled())
            torch.backends.cuda.enable_cudnn_sdp(False)
        if torch.amp.is_autocast_available(device.type):
            # A CUDA graph must redo the casts of weights at each replay, so none may be cached.
            stack.enter_context(torch.autocast(device.type, dtype, dtype is not None, not static))
        yield


@contextmanager
def explain_out_of_memory(remedy: str) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise TellError(f"The GPU ran out of memory. {remedy}") from error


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
