"""Each test here runs on a GPU where there is one, and on the CPU too, so that its body is always tried."""

from collections import Counter
from types import SimpleNamespace

import pytest

from tell.common import cuda
from tell.common.graphs import Graphed
from tests.gpu.stand_in import StandIn
from tests.gpu.support import allow_fp16_on_the_cpu, needs_gpu


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def device(request, monkeypatch):
    if request.param == "cpu":
        allow_fp16_on_the_cpu(monkeypatch)
    return request.param


@pytest.fixture
def gpu(device, monkeypatch):
    """A real one, or a stand-in on the CPU. `replays` counts by each graphed function's name."""
    if device == "cpu":
        stand_in = StandIn()
        monkeypatch.setattr(cuda, "gpu_of", lambda _: stand_in)
    capture, replays = Graphed._capture, Counter()

    def counted(self, *arguments):
        if graph := capture(self, *arguments):
            replay = graph.replay
            graph.replay = lambda: (replays.update([self._name]), replay())
        return graph

    monkeypatch.setattr(Graphed, "_capture", counted)
    return SimpleNamespace(device=device, replays=replays)
