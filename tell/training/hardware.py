"""Picks this process's device and the precision."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, InitProcessGroupKwargs
from accelerate.state import AcceleratorState
from accelerate.utils import parse_flag_from_env

from tell.common.errors import ConfigurationError, TellError
from tell.common.processes import local_rank, process_count
from tell.training.distributed import PATIENCE

Precision = Literal["auto", "fp32", "bf16", "fp16"]


def pick_device(name: str = "auto") -> torch.device:
    """Under a launcher, each process takes its own GPU, unless one is named by its number."""
    usable = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if name == "auto":
        usable["mps"] &= process_count() == 1  # torch cannot sum gradients there
        wants_cpu = parse_flag_from_env("ACCELERATE_USE_CPU")  # as `accelerate launch --cpu` sets it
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


def pick_precision(precision: Precision, device: torch.device) -> Precision:
    """By what the device has instructions for. A choice by timing could differ when a run resumes."""
    if precision == "fp16" and device.type == "cpu":
        raise ConfigurationError("trainer.precision: fp16 needs a GPU. Use auto, fp32 or bf16.")
    if precision != "auto":
        return precision
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    # A CPU that has to emulate bf16 is slower in it than in fp32.
    return "bf16" if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else "fp32"


@contextmanager
def explain_out_of_memory(mend: str) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise TellError(f"The GPU ran out of memory. {mend}") from error


def make_accelerator(device_name: str, precision: Precision) -> Accelerator:
    device = pick_device(device_name)
    precision = pick_precision(precision, device)
    # Accelerate keeps its settings in a global, which would bind a second run in this process to the first's.
    AcceleratorState._reset_state(reset_partial_state=not torch.distributed.is_initialized())
    return Accelerator(
        cpu=device.type == "cpu",
        mixed_precision="no" if precision == "fp32" else precision,
        kwargs_handlers=[
            DistributedDataParallelKwargs(broadcast_buffers=False),
            InitProcessGroupKwargs(timeout=PATIENCE),
        ],
    )
