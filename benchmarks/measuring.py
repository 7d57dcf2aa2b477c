"""How every benchmark measures: in fp32, on one thread or on a GPU, against the machine's own matmul rate.

Seconds times that rate are "GFLOP equivalent", the figure to compare across machines.
"""

import argparse
import json
import platform
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode, sdpa_flop_count

from tell.common.runtime import PeakMemory

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
_ON_GPU = DEVICE.type == "cuda"
_MATMUL_SIZE = 2048
_MATMULS_A_TIMING = 50 if _ON_GPU else 1  # a GPU takes under a millisecond for one
_LONG_SECONDS = 3

Work = Callable[[], object]


class Cost(NamedTuple):
    seconds: float
    gflop_equivalent: float
    matmul_gflop_per_second: float
    peak_memory_gb: float
    """Of the whole process, or of the GPU."""


def set_up() -> None:
    """One thread, and no TF32 in place of fp32."""
    torch.set_num_threads(1)
    torch.set_float32_matmul_precision("highest")
    torch.backends.cudnn.allow_tf32 = False


def clock() -> float:
    """On a CPU, this process's time, which other programs hardly change. On a GPU, the wall's."""
    if not _ON_GPU:
        return time.process_time()
    torch.cuda.synchronize()
    return time.perf_counter()


def seconds(work: Work, repeats: int = 3, warm_ups: int = 1) -> float:
    """The median of the repeats."""
    times = []
    for _ in range(warm_ups + repeats):
        began = clock()
        work()
        times.append(clock() - began)
    return statistics.median(times[warm_ups:])


def matmul_rate() -> float:
    """GFLOP a second, in a product of two 2048 x 2048 matrices."""
    left, right, product = torch.rand(3, _MATMUL_SIZE, _MATMUL_SIZE, device=DEVICE)
    taken = seconds(lambda: [torch.mm(left, right, out=product) for _ in range(_MATMULS_A_TIMING)], 3, 0)
    return _MATMULS_A_TIMING * 2 * _MATMUL_SIZE**3 / 1e9 / taken


def cost(work: Work, examples: int = 1, repeats: int = 3, warm_ups: int = 1) -> Cost:
    """For each of the `examples` that one call covers.

    A shared machine's speed drifts, so the matmul rate is taken before, after, and between long calls.
    """
    if _ON_GPU:
        torch.cuda.reset_peak_memory_stats()
    with PeakMemory() as memory:
        for _ in range(warm_ups):
            work()
        rates, times = [matmul_rate()], []
        for repeat in range(1, repeats + 1):
            times.append(seconds(work, 1, warm_ups=0))
            if times[-1] > _LONG_SECONDS or repeat == repeats:
                rates.append(matmul_rate())
    peak = torch.cuda.max_memory_allocated() if _ON_GPU else memory.bytes
    each, rate = statistics.median(times) / examples, statistics.median(rates)
    return Cost(each, each * rate, rate, peak / 1e9)


def counted_gflop(work: Work, examples: int = 1) -> float:
    """Of matrix products and convolutions, for each example. A multiply-add is 2."""
    uncounted = {  # torch has formulas only for a GPU's fused attention
        torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: (
            lambda query, key, value, *_, **__: sdpa_flop_count(query, key, value)
        )
    }
    with without_onednn(), FlopCounterMode(display=False, custom_mapping=uncounted) as counter:
        work()
    return counter.get_total_flops() / 1e9 / examples


def counted_operations(work: Work) -> int:
    """Calls of torch's kernels, views aside. A GPU pays for launching each, however small it is."""
    calls = []

    class Counting(TorchDispatchMode):
        def __torch_dispatch__(self, operation: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
            calls.append(not operation.is_view)
            return operation(*args, **(kwargs or {}))

    with without_onednn(), Counting():
        work()
    return sum(calls)


@contextmanager
def without_onednn() -> Iterator[None]:
    """The decoders' linear maps are then torch's plain ones."""
    enabled, torch.backends.mkldnn.enabled = torch.backends.mkldnn.enabled, False
    try:
        yield
    finally:
        torch.backends.mkldnn.enabled = enabled


def machine() -> dict[str, Any]:
    name = torch.cuda.get_device_name() if _ON_GPU else _processor()
    return {"device": name, "threads": torch.get_num_threads(), "torch": str(torch.__version__)}


def main(measure: Callable[[], Mapping[str, Any]]) -> None:
    """The command line of a module with a `measure`."""
    parser = argparse.ArgumentParser(
        description=sys.modules[measure.__module__].__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--json", action="store_true", help="Print one JSON object.")
    arguments = parser.parse_args()
    set_up()
    with redirect_stdout(sys.stderr):
        figures = {**measure(), "machine": machine()}
    print(json.dumps(figures, indent=2) if arguments.json else "\n".join(lines(figures)))


def lines(figures: Mapping[str, Any], indent: str = "") -> Iterator[str]:
    """Nested figures, for people."""
    for name, value in figures.items():
        if isinstance(value, Mapping):
            yield f"{indent}{name}"
            yield from lines(value, indent + "  ")
        else:
            yield f"{indent + name:<44} {f'{value:,.4g}' if isinstance(value, float) else value}"


def _processor() -> str:
    about = Path("/proc/cpuinfo")
    fields = [line.partition(":") for line in about.read_text().splitlines()] if about.exists() else []
    names = (value.strip() for key, _, value in fields if key.strip() == "model name")
    return next(names, platform.processor() or platform.machine())
