"""Each test here runs on a GPU where there is one, and on the CPU too, so that its body is always tried."""

import pytest

from tests.gpu.support import allow_fp16_on_the_cpu, needs_gpu


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def device(request, monkeypatch):
    if request.param == "cpu":
        allow_fp16_on_the_cpu(monkeypatch)
    return request.param
