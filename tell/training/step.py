"""Turns one global batch into one update, however it is split over processes and micro-batches.

With static shapes, nothing here waits for the device: the losses stay on it, and it skips a bad step itself.
"""

import logging
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tell.common import cuda
from tell.common.distributed import copy_from_first, sum_gradients, sum_over_processes
from tell.common.errors import ConfigurationError
from tell.common.graphs import Graphed
from tell.common.processes import process_count, process_rank
from tell.common.runtime import HALF_TYPES, computing_in, reuse_freed_memory
from tell.models import Batch, Model
from tell.models.model import is_capturable
from tell.training.experiment import Experiment, Runtime
from tell.training.feed import Feed
from tell.training.optimizers import LossScale

logger = logging.getLogger(__name__)

# Estimated from a prototype on an H100, where compiling took 48 s for a shape, and saved 4 ms at each use.
_USES_THAT_REPAY_COMPILING = 20_000
_CALLS_TO_JUDGE_A_SHAPE = 200


class Stepper:
    """Holds the optimiser, and takes a training or a validation step.

    Both return totals, of shape (losses, 2): each loss's sum and count, in the order of `model.loss_weights`.

    Attributes:
        learning_rate: That of the last step, in the optimiser's first group.
    """

    def __init__(self, experiment: Experiment, model: Model, runtime: Runtime) -> None:
        self.model, self._runtime, self._device = model, runtime, runtime.device
        self._loader, self._options = experiment.data_loader, experiment.trainer
        self._seed = experiment.random_seed
        if self._device.type == "cpu":
            reuse_freed_memory()
        if runtime.static_shapes:
            model.use_static_shapes()
        if self._options.gradient_checkpointing and not model.use_gradient_checkpointing():
            logger.warning("gradient_checkpointing does nothing: this model has no nn.ModuleList of layers.")
        model.label_smoothing = self._options.label_smoothing
        model.prepare_to_train(HALF_TYPES.get(runtime.precision))
        copy_from_first(model.to(self._device).train())
        trainable = [(name, each) for name, each in model.named_parameters() if each.requires_grad]
        self._parameters = [each for _, each in trainable]
        self._optimizer = self._options.optimizer.construct(model_parameters=trainable)
        self._peak_rates = [group["lr"] for group in self._optimizer.param_groups]
        self._rates = [torch.zeros((), device=self._device) for _ in self._peak_rates]
        self._weights = torch.tensor(list(model.loss_weights.values()), device=self._device)
        self._scale = LossScale(self._device) if runtime.precision == "fp16" else None
        self.learning_rate = 0.0

        self._skips_on_device = runtime.static_shapes and is_capturable(self._optimizer)
        eager = model.eager_parts() + [type(self._optimizer).__name__] * (not is_capturable(self._optimizer))
        # Recomputing reads and sets the random generator's state, which a CUDA graph cannot replay.
        eager += ["gradient checkpointing"] * self._options.gradient_checkpointing
        self._is_static = runtime.static_shapes and not eager
        if runtime.static_shapes and eager and cuda.gpu_of(self._device):
            logger.warning("Training runs eagerly, which is slower: %s cannot be captured.", ", ".join(eager))
        device = self._device if self._is_static else None
        self._learn = Graphed(
            partial(self._backward, self._losses), "the training step", device, self._learned
        )
        self._validate = Graphed(self._losses_alone, "the validation step", device, tolerance=1e-3)
        # The same kernels on the same numbers. Any tolerance would hide a change as small as an update.
        self._update = Graphed(self._apply_gradients, "the update", device, self._updated, tolerance=0)
        if self._is_static and cuda.gpu_of(self._device) and self._options.compile:
            # With torch's own dropout, the compiled step can be checked against the eager one.
            compiled = torch.compile(self._losses, dynamic=False, options={"fallback_random": True})
            self._learn.compiled = partial(self._backward, compiled)
            self._learn.repays_compiling = self._repays_compiling
        self._first_progress: float | None = None
        self._progress, self._updated_count = 0.0, 0

    def train(
        self,
        feed: Feed,
        batch: Sequence[int],
        step: int,
        progress: float,
        following: Sequence[Sequence[int]] = (),
    ) -> Tensor:
        """The totals are NaN if the update was skipped, for not being finite."""
        if not self.model.training:
            self.model.train()
        self._set_progress(progress)
        share = self.share(batch)
        # A process with no share still joins the others in summing gradients, with a weight of zero.
        batches = self._batches(feed, share or [[batch[0]]], following)
        counts = None
        if len(share) > 1 or process_count() > 1:
            batches, counts = self._global_counts(feed, batch, batches, bool(share))
        # Seeding each step makes dropout a function of the step, so a checkpoint needs no random state.
        torch.manual_seed(np.random.SeedSequence([self._seed, step, process_rank()]).generate_state(1)[0])
        totals = torch.stack([self._learn(each, counts) for each in batches]).sum(dim=0)
        sum_gradients(self._parameters)
        if len(self._gradients()) != self._updated_count:  # a graph would pass by a parameter that joins late
            self._updated_count = len(self._gradients())
            self._update.forget()
        return self._update(sum_over_processes(totals * bool(share)))

    def loss(self, feed: Feed, batch: Sequence[int], following: Sequence[Sequence[int]] = ()) -> Tensor:
        """The totals of a validation batch, without dropout."""
        if self.model.training:
            self.model.eval()
        totals = torch.zeros(len(self._weights), 2, device=self._device)
        for each in self._batches(feed, self.share(batch), following):
            totals += self._validate(each)
        return sum_over_processes(totals)

    def share(self, batch: Sequence[int]) -> list[list[int]]:
        """This process's micro-batches."""
        return self._loader.micro_batches(batch, process_rank(), process_count())

    def inputs_changed(self) -> None:
        """Call this once the model uses other parameters, or momentum would go on moving those it dropped."""
        self._optimizer.zero_grad()
        for graphed in (self._learn, self._validate, self._update):
            graphed.forget()
        self._first_progress = None

    def state_dict(self) -> dict[str, Any]:
        return {"optimizer": self._optimizer.state_dict(), "scaler": self._scale and self._scale.state_dict()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._optimizer.load_state_dict(state["optimizer"])
        if self._scale and state["scaler"]:
            self._scale.load_state_dict(state["scaler"])

    def _batches(
        self, feed: Feed, micro_batches: list[list[int]], following: Sequence[Sequence[int]]
    ) -> Iterator[Batch]:
        upcoming = [*micro_batches, *chain.from_iterable(map(self.share, following))]
        for number, indices in enumerate(micro_batches, start=1):
            batch = feed.batch(indices, upcoming[number:])
            yield replace(batch, examples=()) if self._is_static else batch

    def _global_counts(
        self, feed: Feed, batch: Sequence[int], batches: Iterator[Batch], has_share: bool
    ) -> tuple[Iterator[Batch], Tensor]:
        """What each loss is divided by. Only the caption's count is known without running the model."""
        if len(self._weights) == 1:
            counts = torch.full((1,), float(feed.lengths[batch, 1].sum()), device=self._device)
        else:
            held = list(batches)
            self.model.eval()
            own = torch.stack([self._validate(each)[:, 1] for each in held]).sum(dim=0)
            batches, counts = iter(held), sum_over_processes(own * has_share)
            self.model.train()
        return batches, counts if has_share else torch.full_like(counts, math.inf)

    def _losses(self, batch: Batch) -> Tensor:
        losses, names = self.model(batch), self.model.loss_weights
        if unknown := losses.keys() - names.keys():
            raise ConfigurationError(
                f"{type(self.model).__name__} returns the loss '{min(unknown)}'. Add it to its loss_weights."
            )
        zero = torch.zeros((), device=self._device)  # added to a plain count, it makes a tensor with no copy
        pairs = [(losses[name].sum, losses[name].count) if name in losses else (0, 0) for name in names]
        return torch.stack([zero + each for pair in pairs for each in pair]).view(-1, 2)

    @torch.no_grad()
    def _losses_alone(self, batch: Batch) -> Tensor:
        with computing_in(HALF_TYPES.get(self._runtime.precision), self._device, self._is_static):
            return self._losses(batch)

    def _backward(self, losses: Callable[[Batch], Tensor], batch: Batch, counts: Tensor | None) -> Tensor:
        """Adds to the gradients. Without `counts`, this batch is the whole global one."""
        with computing_in(HALF_TYPES.get(self._runtime.precision), self._device, self._is_static):
            totals = losses(batch)
        divisors = (totals[:, 1].detach() if counts is None else counts).clamp(min=1)
        objective = (totals[:, 0] / divisors * self._weights).sum()
        with computing_in(None, self._device, self._is_static):  # a recomputed layer needs the same kernels
            (objective * self._scale.value if self._scale else objective).backward()
        return totals.detach()

    @torch.no_grad()
    def _apply_gradients(self, totals: Tensor) -> Tensor:
        gradients = self._gradients()
        if self._scale:
            self._scale.unscale(gradients)
        norm = nn.utils.get_total_norm(gradients)
        if self._options.grad_norm:
            nn.utils.clip_grads_with_norm_(self._parameters, self._options.grad_norm, norm)
        finite = (norm + totals.sum()).isfinite()
        if self._skips_on_device:
            self._optimizer.found_inf = (~finite).float()
        if self._skips_on_device or finite:
            self._optimizer.step()
        if self._scale:
            self._scale.update(finite)
        self._optimizer.zero_grad(set_to_none=not self._is_static)  # a graph adds to the very same tensors
        return totals.where(finite, math.nan)

    def _set_progress(self, progress: float) -> None:
        self._progress = progress
        self._first_progress = progress if self._first_progress is None else self._first_progress
        factor = self._options.learning_rate_scheduler.factor(progress)
        self.learning_rate = self._peak_rates[0] * factor
        for group, peak, rate in zip(
            self._optimizer.param_groups, self._peak_rates, self._rates, strict=True
        ):
            group["lr"] = rate.fill_(peak * factor) if self._skips_on_device else peak * factor

    def _repays_compiling(self, uses: int, calls: int) -> bool:
        """Whether a shape that has come so often will come often enough in the rest of the run."""
        if self._options.compile is True:
            return True
        done = self._progress - (self._first_progress or 0)
        return (
            calls >= _CALLS_TO_JUDGE_A_SHAPE
            and uses * (1 - self._progress) > _USES_THAT_REPAY_COMPILING * done
        )

    def _gradients(self) -> list[Tensor]:
        return [each.grad for each in self._parameters if each.grad is not None]

    def _learned(self) -> list[Tensor]:
        """All that a backward pass changes."""
        return [*self._gradients(), *self.model.buffers()]

    def _updated(self) -> list[Tensor]:
        """All that an update changes."""
        moments = [each for state in self._optimizer.state.values() for each in state.values()]
        return [
            *self._parameters,
            *self._gradients(),
            *moments,
            *(self._scale.tensors if self._scale else ()),
        ]
