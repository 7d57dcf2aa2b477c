"""Optimisers, their groups of parameters, learning rate schedules, and the loss scale that fp16 needs."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from tell.common.errors import ConfigurationError
from tell.config import Configurable, Registrable
from tell.config.schema import Fraction, NonNegativeFloat, PositiveFloat

_LATE_STEP = 1e12  # by which Adam's bias correction is exactly 1
_STEPS_TO_DOUBLE = 2000


@dataclass
class GroupSettings(Configurable):
    """What one group of parameters has in place of the optimiser's own setting.

    Args:
        lr: The peak learning rate. 0 keeps the group's weights as they are.
        betas: As the optimiser's.
        eps: As the optimiser's.
        weight_decay: As the optimiser's.
    """

    lr: NonNegativeFloat | None = None
    betas: tuple[Fraction, Fraction] | None = None
    eps: PositiveFloat | None = None
    weight_decay: NonNegativeFloat | None = None


ParameterGroups = Sequence[tuple[Sequence[str], GroupSettings]]
"""As in AllenNLP, each is a list of regular expressions and the settings of the parameters that they find."""


def make_parameter_groups(
    model_parameters: Iterable[tuple[str, nn.Parameter]], groups: ParameterGroups = ()
) -> list[dict[str, Any]]:
    """For a torch optimiser. A parameter joins the first group that finds its name, and the rest lead."""
    left = dict(model_parameters)
    made, some_names = [], ", ".join(map(str, list(left)[:: max(1, len(left) // 5)]))
    for number, (patterns, settings) in enumerate(groups):
        parameters: list[nn.Parameter] = []
        for pattern in patterns:
            try:
                found = [name for name in left if re.search(pattern, name)]
            except re.error as error:
                raise ConfigurationError(
                    f"parameter_groups.{number}: '{pattern}' is no regular expression ({error}). Correct it."
                ) from error
            if not found:
                raise ConfigurationError(
                    f"parameter_groups.{number}: '{pattern}' finds no trainable parameter that an earlier "
                    f"pattern has left. Their names are such as {some_names}."
                )
            parameters += map(left.pop, found)
        made.append({key: each for key, each in asdict(settings).items() if each is not None})
        made[-1]["params"] = parameters
    return [group for group in ({"params": list(left.values())}, *made) if group["params"]]


class Optimizer(torch.optim.Optimizer, Registrable):
    """As in AllenNLP, a constructor takes `model_parameters`: the trainable ones, with their names.

    Args:
        lr: The peak learning rate, which the schedule multiplies.
        betas: How slowly the running means of the gradient and of its square forget.
        eps: Added to the root of the second mean.
        weight_decay: Applied to the weights directly, times the learning rate.
        parameter_groups: Other settings for some parameters, such as `[[["bias$"], {weight_decay: 0}]]`.
    """

    default_implementation = "bert_adam"
    supplied_arguments = ("model_parameters",)
    capturable = False
    """Whether `step` takes `lr` as a tensor, obeys `found_inf`, and never waits for the GPU."""
    found_inf: Tensor | None = None
    """1 makes `step` change nothing, as in torch's fused optimisers."""


@Optimizer.register("bert_adam")
class BertAdam(Optimizer):
    """Unlike AdamW, it corrects no bias, and clips each tensor's gradient to `max_grad_norm` on its own.

    Args:
        max_grad_norm: Null clips nothing.
    """

    capturable = True

    def __init__(
        self,
        model_parameters: Iterable[tuple[str, nn.Parameter]],
        lr: PositiveFloat = 1e-4,
        betas: tuple[Fraction, Fraction] = (0.9, 0.98),
        eps: PositiveFloat = 1e-6,
        weight_decay: NonNegativeFloat = 1e-5,
        max_grad_norm: PositiveFloat | None = 0.1,
        parameter_groups: ParameterGroups = (),
    ) -> None:
        settings = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "max_grad_norm": max_grad_norm,
        }
        super().__init__(make_parameter_groups(model_parameters, parameter_groups), settings)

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
            _clip_each(gradients, group["max_grad_norm"])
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
            found_inf=self.found_inf,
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

    capturable = True

    def __init__(
        self,
        model_parameters: Iterable[tuple[str, nn.Parameter]],
        lr: PositiveFloat = 1e-3,
        betas: tuple[Fraction, Fraction] = (0.9, 0.999),
        eps: PositiveFloat = 1e-8,
        weight_decay: NonNegativeFloat = 0.01,
        parameter_groups: ParameterGroups = (),
    ) -> None:
        groups = make_parameter_groups(model_parameters, parameter_groups)
        torch.optim.AdamW.__init__(self, groups, lr, betas, eps, weight_decay, fused=True)

    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:  # the fused kernel is the same, but torch insists on being told
            group["capturable"] = group["params"][0].is_cuda and torch.cuda.is_current_stream_capturing()
        return torch.optim.AdamW.step(self, closure)


class LossScale:
    """Keeps fp16's gradients from vanishing. It is torch's GradScaler, in a form that a CUDA graph can hold.

    The scale is halved at each overflow, and doubled after a long stretch without one.
    """

    def __init__(self, device: torch.device) -> None:
        self.value, self._streak = torch.full((), 2.0**16, device=device), torch.zeros((), device=device)
        self.tensors = (self.value, self._streak)

    def unscale(self, gradients: Sequence[Tensor]) -> None:
        for each in gradients:
            each.div_(self.value)

    def update(self, finite: Tensor) -> None:
        grows = self._streak.add_(1).mul_(finite) >= _STEPS_TO_DOUBLE
        self.value.mul_((finite + 1) * (grows + 1) / 2)
        self._streak.mul_(~grows)

    def state_dict(self) -> dict[str, float]:
        return {"scale": self.value.item(), "_growth_tracker": self._streak.item()}

    def load_state_dict(self, state: Mapping[str, float]) -> None:
        self.value.fill_(state["scale"])
        self._streak.fill_(state["_growth_tracker"])


class LearningRateScheduler(Registrable):
    default_implementation = "warmup_linear"

    def factor(self, progress: float) -> float:
        """What the optimiser's `lr` is multiplied by, when `progress` (0 to 1) of the budget is used."""
        raise NotImplementedError


@LearningRateScheduler.register("warmup_linear")
class WarmupLinear(LearningRateScheduler):
    """The paper's: up from zero over the first `warmup` of the schedule, then down to zero.

    Args:
        warmup: A share of the schedule.
        length: The schedule's, as a multiple of the budget. Above 1, training ends before the rate is zero.
    """

    def __init__(self, warmup: Fraction = 0.05, length: PositiveFloat = 1.0) -> None:
        self.warmup, self.length = warmup, length

    def factor(self, progress: float) -> float:
        progress /= self.length
        if progress < self.warmup:
            return progress / self.warmup
        return self._decay(max(0.0, (1 - progress) / (1 - self.warmup)))

    def _decay(self, left: float) -> float:
        """The factor when this share of the schedule after the warm-up is left."""
        return left


@LearningRateScheduler.register("cosine")
class WarmupCosine(WarmupLinear):
    """Up from zero over the first `warmup` of the schedule, then down along half a cosine.

    Args:
        floor: The share of the peak rate at which it ends.
    """

    def __init__(self, warmup: Fraction = 0.05, length: PositiveFloat = 1.0, floor: Fraction = 0.0) -> None:
        super().__init__(warmup, length)
        self.floor = floor

    def _decay(self, left: float) -> float:
        return self.floor + (1 - self.floor) * (1 - math.cos(math.pi * left)) / 2


@LearningRateScheduler.register("constant")
class Constant(LearningRateScheduler):
    """The optimiser's `lr` throughout."""

    def factor(self, progress: float) -> float:
        return 1.0


def _clip_each(gradients: list[Tensor], most: float) -> None:
    """By torch's calls for a whole list, which save a GPU hundreds of kernels."""
    factors = (most / (torch.stack(torch._foreach_norm(gradients)) + 1e-6)).clamp(max=1)
    torch._foreach_mul_(gradients, factors.unbind())
