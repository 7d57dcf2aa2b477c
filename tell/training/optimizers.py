"""The paper's optimiser, and AdamW."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import nn
from torch.optim.adamw import adamw

from tell.config import Registrable
from tell.config.scalars import Fraction, NonNegativeFloat, PositiveFloat

_LATE_STEP = 1e12  # by which Adam's bias correction is exactly 1


class Optimizer(torch.optim.Optimizer, Registrable):
    """As in AllenNLP, a constructor takes `model_parameters`: the trainable ones, with their names.

    Args:
        lr: The peak learning rate, which the schedule multiplies.
        betas: How slowly the running means of the gradient and of its square forget.
        eps: Added to the root of the second mean.
        weight_decay: Applied to the weights directly, times the learning rate.
    """

    default_implementation = "bert_adam"
    supplied_arguments = ("model_parameters",)


@Optimizer.register("bert_adam")
class BertAdam(Optimizer):
    """Unlike AdamW, it corrects no bias, and clips each tensor's gradient to `max_grad_norm` on its own.

    Args:
        max_grad_norm: Null clips nothing.
    """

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
            if parameters := [each for each in group["params"] if each.grad is not None]:
                # A CPU takes one at a time, while its gradient is in the cache. A GPU wants few kernels.
                for together in [[each] for each in parameters] if parameters[0].is_cpu else [parameters]:
                    self._update(together, group)

    def _update(self, parameters: list[nn.Parameter], group: dict[str, Any]) -> None:
        """By AdamW's fused kernel, which passes over the weights once."""
        gradients: list[Any] = [each.grad for each in parameters]
        if group["max_grad_norm"] is not None:
            norms = torch.stack(torch._foreach_norm(gradients))
            torch._foreach_mul_(gradients, (group["max_grad_norm"] / (norms + 1e-6)).clamp(max=1).unbind())
        for each in parameters:
            if not self.state[each]:
                self.state[each].update(mean=torch.zeros_like(each), square=torch.zeros_like(each))
        adamw(
            list(parameters),
            gradients,
            exp_avgs=[self.state[each]["mean"] for each in parameters],
            exp_avg_sqs=[self.state[each]["square"] for each in parameters],
            max_exp_avg_sqs=[],
            state_steps=list(torch.full((len(parameters),), _LATE_STEP, device=parameters[0].device)),
            fused=True,
            amsgrad=False,
            maximize=False,
            beta1=group["betas"][0],
            beta2=group["betas"][1],
            lr=group["lr"],
            weight_decay=group["weight_decay"],
            eps=group["eps"],
        )


@Optimizer.register("adamw")
class AdamW(Optimizer, torch.optim.AdamW):
    """torch's AdamW."""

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
