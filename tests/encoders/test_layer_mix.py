import pytest
import torch

from tell.encoders import encoder as layer_mix
from tell.encoders.encoder import LayerMix


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32], ids=str)
@pytest.mark.parametrize("chunk", [1, 50, 10**6])
def test_it_is_equation_1_with_its_gradient(dtype, chunk, monkeypatch):
    monkeypatch.setattr(layer_mix, "_CPU_CHUNK", chunk)
    torch.manual_seed(0)
    mix, layers, upstream = LayerMix(3), torch.randn(2, 5, 3, 4).to(dtype), torch.randn(2, 5, 4)
    plain = (mix.weights.softmax(0)[:, None] * layers.float()).sum(dim=2)
    with torch.autocast("cpu"):
        mixed = mix(layers)
    torch.testing.assert_close(mixed, plain)
    torch.testing.assert_close(*(torch.autograd.grad(each, mix.weights, upstream) for each in (mixed, plain)))


def test_a_batch_may_have_no_positions():
    mix = LayerMix(3)
    mix(torch.zeros(2, 0, 3, 4)).sum().backward()
    assert mix.weights.grad.tolist() == [0, 0, 0]
