"""How the processes of one command meet, share their work's results, and stop when one of them has."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed, nn

from tell.common.errors import TellError, summary_of
from tell.common.processes import process_count, process_rank

T = TypeVar("T")

_PATIENCE = timedelta(days=2)
"""The others wait while one converts a dump or counts names. A process that dies is noticed at once."""


@contextmanager
def together(going_on: str) -> Iterator[None]:
    """A command's whole work, which its processes finish together. `going_on` tells how to resume it."""
    connects = process_count() > 1 and not distributed.is_initialized()  # a caller's own group stays its own
    try:
        if connects:
            _connect()
        yield
        if connects:
            wait_for_all()
            distributed.destroy_process_group()
    except KeyboardInterrupt as interrupt:
        interrupt.add_note(going_on)
        raise
    except RuntimeError as error:
        # gloo's errors have no class of their own, but each names its source file.
        if not (isinstance(error, distributed.DistError) or (process_count() > 1 and "/gloo/" in str(error))):
            raise
        raise TellError(
            f"Process {process_rank()} lost touch with another, which has probably stopped. If that one "
            f"gave no error, it was killed, perhaps for lack of memory. {going_on}"
        ) from error


def gather(value: T) -> list[T]:
    """Every process's value, by rank."""
    if not distributed.is_initialized():
        return [value]
    values: list[Any] = [None] * distributed.get_world_size()
    distributed.all_gather_object(values, value)
    return values


def wait_for_all() -> None:
    gather(None)


def sum_over_processes(tensor: Tensor) -> Tensor:
    """In place."""
    if distributed.is_initialized():
        distributed.all_reduce(tensor)
    return tensor


def sum_gradients(parameters: Sequence[nn.Parameter]) -> None:
    """In place, and in one message for each type. A parameter that no process has used keeps no gradient.

    Unlike DistributedDataParallel's, this comes after the backward pass, which can then be a CUDA graph.
    """
    if not distributed.is_initialized():
        return
    users = sum_over_processes(
        torch.tensor([each.grad is not None for each in parameters], dtype=torch.int32)
    )
    by_type: dict[torch.dtype, list[Tensor]] = {}
    for parameter, count in zip(parameters, users.tolist(), strict=True):
        if count:
            parameter.grad = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
            by_type.setdefault(parameter.dtype, []).append(parameter.grad)
    for gradients in by_type.values():
        summed = sum_over_processes(torch.cat([each.flatten() for each in gradients]))
        for gradient, part in zip(gradients, summed.split([each.numel() for each in gradients]), strict=True):
            gradient.copy_(part.view_as(gradient))


def copy_from_first(module: nn.Module) -> None:
    """Gives every process the first one's weights, in case a part drew its own without the run's seed."""
    for tensor in module.state_dict().values() if distributed.is_initialized() else ():
        shared = tensor.contiguous()
        distributed.broadcast(shared, 0)
        tensor.copy_(shared)


def _connect() -> None:
    # Imported later, as an optimiser would, this keeps the group in its default arguments. The group's
    # threads would then outlive it, and could abort the process as it exits.
    import torch.distributed.nn

    # What the host says goes by gloo, and so never waits for a GPU. NCCL starts only if it is used.
    has_nccl = torch.cuda.is_available() and distributed.is_nccl_available()
    try:
        distributed.init_process_group("cpu:gloo,cuda:nccl" if has_nccl else "gloo", timeout=_PATIENCE)
    except ValueError as error:
        raise TellError(
            f"WORLD_SIZE is {process_count()}, but the processes cannot meet ({summary_of(error)}). "
            "Start them with torchrun, or unset WORLD_SIZE."
        ) from error
