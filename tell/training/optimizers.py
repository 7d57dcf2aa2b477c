"""The paper's optimiser, and AdamW."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import nn

from tell.config import Registrable
from tell.config.scalars import Fraction, NonNegativeFloat, PositiveFloat


class Optimizer(torch.optim.Optimizer, Registrable):
    """As in AllenNLP, a constructor takes `model_parameters`: the trainable ones, with their names."""

    default_implementation = "bert_adam"
    supplied_arguments = ("model_parameters",)


@Optimizer.register("bert_adam")
class BertAdam(Optimizer):
    """Unlike AdamW, it corrects no bias, and clips each tensor's gradient to `max_grad_norm` on its own."""

    def __init__(
        self,
        model_parameters: Iterable[tuple[str, nn.Parameter]],
        lr: PositiveFloat = 1e-4,
        betas: tuple[Fraction, Fraction] = (0.9, 0.98),
        eps: PositiveFloat = 1e-6,
        weight_decay: NonNegativeFloat = 1e-5,
        max_grad_norm: PositiveFloat | None = 0.1,
    ) -> None:
        settings = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "max_grad_norm": max_grad_norm,
        }
        super().__init__([parameter for _, parameter in model_parameters], settings)

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            first_beta, second_beta = group["betas"]
            for parameter in group["params"]:
                if (gradient := parameter.grad) is None:
                    continue
                if group["max_grad_norm"] is not None:
                    gradient.mul_((group["max_grad_norm"] / (gradient.norm() + 1e-6)).clamp(max=1))
                state = self.state[parameter]
                if not state:
                    state.update(mean=torch.zeros_like(parameter), square=torch.zeros_like(parameter))
                state["mean"].lerp_(gradient, 1 - first_beta)
                state["square"].mul_(second_beta).addcmul_(gradient, gradient, value=1 - second_beta)
                parameter.mul_(1 - group["lr"] * group["weight_decay"])
                parameter.addcdiv_(
                    state["mean"], state["square"].sqrt().add_(group["eps"]), value=-group["lr"]
                )


@Optimizer.register("adamw")
class AdamW(Optimizer, torch.optim.AdamW):
    def __init__(
        self,
        model_parameters: Iterable[tuple[str, nn.Parameter]],
        lr: PositiveFloat = 1e-3,
        betas: tuple[Fraction, Fraction] = (0.9, 0.999),
        eps: PositiveFloat = 1e-8,
        weight_decay: NonNegativeFloat = 0.01,
    ) -> None:
        torch.optim.AdamW.__init__(
            self, [parameter for _, parameter in model_parameters], lr, betas, eps, weight_decay, fused=True
        )
