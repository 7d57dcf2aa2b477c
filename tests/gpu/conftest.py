"""Each test here runs on a GPU where there is one, and on the CPU too, so that its body is always tried."""

import pytest
import torch
from accelerate import Accelerator

from tell.training import hardware
from tests.gpu.support import needs_gpu


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def device(request, monkeypatch):
    if request.param == "cpu":
        allow_fp16_on_the_cpu(monkeypatch)
    return request.param


def allow_fp16_on_the_cpu(monkeypatch):
    """torch has fp16 and loss scaling there. They are too slow for users, and Accelerate leaves them off."""
    create, pick = Accelerator.__init__, hardware.pick_precision

    def create_with_a_scaler(self, *arguments, **options):
        create(self, *arguments, **options)
        if self.mixed_precision == "fp16":
            self.native_amp, self.scaler = True, torch.amp.GradScaler("cpu")

    monkeypatch.setattr(Accelerator, "__init__", create_with_a_scaler)
    monkeypatch.setattr(
        hardware, "pick_precision", lambda name, on: name if name == "fp16" else pick(name, on)
    )
