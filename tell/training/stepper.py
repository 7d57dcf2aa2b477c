"""Turns one global batch into one update, however it is split over processes and micro-batches."""

import math
import warnings
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor, nn

from tell.common.memory import reuse_freed_memory
from tell.model import Model
from tell.training.experiment import Experiment
from tell.training.feed import Feed


class Stepper:
    def __init__(
        self,
        experiment: Experiment,
        model: Model,
        accelerator: Accelerator,
    ) -> None:
        self.model, self._accelerator = model, accelerator
        self._loader, self._options, self._seed = (
            experiment.data_loader,
            experiment.trainer,
            experiment.random_seed,
        )
        if accelerator.device.type == "cpu":
            reuse_freed_memory()
        model.to(accelerator.device)
        trainable = [(name, each) for name, each in model.named_parameters() if each.requires_grad]
        optimizer = self._options.optimizer.construct(model_parameters=trainable)
        self._peak_rates = [group["lr"] for group in optimizer.param_groups]
        with warnings.catch_warnings():  # Accelerate does not offer that argument's successor
            warnings.filterwarnings("ignore", "`broadcast_buffers` is deprecated")
            self._parallel_model, self._optimizer = accelerator.prepare(model, optimizer)
        self.frozen: list[nn.Parameter] = []
        """Parameters that the model has stopped using."""

    @property
    def learning_rate(self) -> float:
        return self._optimizer.param_groups[0]["lr"]

    def train(
        self, feed: Feed, batch: Sequence[int], step: int, progress: float, following: Sequence[int] = ()
    ) -> float:
        """Returns the batch's summed loss. That is NaN if the update was skipped, for not being finite.

        The start of the `following` batch is read meanwhile.
        """
        accelerator = self._accelerator
        self._parallel_model.train()
        # Seeding each step makes dropout a function of the step, so a checkpoint needs no random state.
        torch.manual_seed(
            np.random.SeedSequence([self._seed, step, accelerator.process_index]).generate_state(1)[0]
        )
        share, tokens = self.share(batch), int(feed.lengths[batch, 1].sum())
        upcoming = [*share[1:], *self.share(following)[:1]]
        total = torch.zeros((), device=accelerator.device)
        # A process with no share still joins the others in summing gradients, with a weight of zero.
        for number, micro_batch in enumerate(share or [[batch[0]]], start=1):
            if number <= len(upcoming):
                feed.read_ahead(upcoming[number - 1])
            with accelerator.no_sync(self._parallel_model) if number < len(share) else nullcontext():
                loss = self._parallel_model(*feed.batch(micro_batch)) * bool(share)
                # torch waits for every parameter's gradient, then averages over processes.
                idle = sum(0 * each.sum() for each in self.frozen)
                accelerator.backward(loss * accelerator.num_processes / tokens + idle)
            total += loss.detach()
        summed = accelerator.reduce(total, "sum").item()
        return summed if self._update(progress) else math.nan

    @torch.no_grad()
    def loss(self, feed: Feed, batch: Sequence[int]) -> float:
        """The batch's summed loss, without dropout."""
        total = torch.zeros((), device=self._accelerator.device)
        for micro_batch in self.share(batch):
            total += self.model.eval()(*feed.batch(micro_batch))
        return self._accelerator.reduce(total, "sum").item()

    def state_dict(self) -> dict[str, Any]:
        scaler = self._accelerator.scaler
        return {
            "model": self.model.state_dict(),
            "optimizer": self._optimizer.state_dict(),
            "scaler": scaler and scaler.state_dict(),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.model.load_state_dict(state["model"])
        self._optimizer.load_state_dict(state["optimizer"])
        if self._accelerator.scaler and state["scaler"]:
            self._accelerator.scaler.load_state_dict(state["scaler"])

    def share(self, batch: Sequence[int]) -> list[list[int]]:
        """This process's micro-batches."""
        return self._loader.micro_batches(
            batch, self._accelerator.process_index, self._accelerator.num_processes
        )

    def _update(self, progress: float) -> bool:
        for group, peak in zip(self._optimizer.param_groups, self._peak_rates, strict=True):
            group["lr"] = peak * self._options.learning_rate_scheduler.factor(progress)
        for each in self.frozen:
            each.grad = None  # or momentum would go on moving it
        finite = bool(self._gradient_norm().isfinite())
        if finite or self._accelerator.scaler:  # the scaler skips by itself, and must see overflows to adapt
            self._optimizer.step()
        self._optimizer.zero_grad()
        return finite

    def _gradient_norm(self) -> Tensor:
        """Before clipping, which this does if it is asked for."""
        if self._options.grad_norm:
            return self._accelerator.clip_grad_norm_(self.model.parameters(), self._options.grad_norm)
        self._accelerator.unscale_gradients()
        return nn.utils.get_total_norm(
            [each.grad for each in self.model.parameters() if each.grad is not None]
        )
