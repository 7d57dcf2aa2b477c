"""The loop over epochs: steps, validation, checkpoints and early stopping."""

import hashlib
import logging
import math
import time
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
from accelerate import Accelerator
from accelerate.utils import gather_object

from tell.captioner import ModelCaptioner
from tell.common.errors import TellError
from tell.common.files import write_json
from tell.common.progress import Progress, format_duration
from tell.data.batching import chunks
from tell.data.dataset import Dataset, Labelled
from tell.encoders.features import FeatureSource
from tell.evaluation.captioning import caption_dataset, format_captions, spread
from tell.evaluation.coco import coco_scores
from tell.model import Model
from tell.training.archive import save_weights
from tell.training.checkpoints import load_checkpoint, save_checkpoint
from tell.training.experiment import Experiment
from tell.training.run_folder import RunFolder
from tell.training.state import TrainingState
from tell.training.stepper import Stepper
from tell.training.tensorboard import Board

logger = logging.getLogger(__name__)

_ESTIMATE_AFTER_SECONDS = 10
_MOST_SKIPS_IN_A_ROW = 30  # above the 16 halvings that can take fp16's loss scale down to 1


class Trainer:
    def __init__(
        self,
        experiment: Experiment,
        model: Model,
        sources: Mapping[str, FeatureSource],
        training: Dataset,
        validation: Dataset,
        run: RunFolder,
        accelerator: Accelerator,
    ) -> None:
        self._options, self._loader, self._seed = (
            experiment.trainer,
            experiment.data_loader,
            experiment.random_seed,
        )
        self._training, self._validation = training, validation
        self._run, self._accelerator = run, accelerator
        self._stepper = Stepper(experiment, model, sources, accelerator)
        self._captioner = ModelCaptioner(model, sources, experiment.search)
        self._lengths, self._validation_lengths = _measure(training, model), _measure(validation, model)
        self._epoch_size = self._loader.examples_per_epoch or len(training)
        self._budget = self._options.budget(self._epoch_size)
        self._epochs = math.ceil(self._budget / self._epoch_size)
        inputs = [training.fingerprint(), validation.fingerprint()]
        inputs += [each.fingerprint() for each in model.extractors.values() if not each.is_idle]
        self._state = TrainingState(hashlib.sha256(" ".join(inputs).encode()).hexdigest())
        self._has_estimated = False

    def train(self) -> dict[str, Any]:
        """Goes on from the run's last checkpoint, if it has one. Returns the metrics."""
        self._restore()
        state = self._state
        self._last_checkpoint = time.monotonic()
        self._started = self._last_checkpoint - state.seconds
        folder = self._run.tensorboard if self._accelerator.is_main_process else None
        with (
            Board(folder, state.step) as self._board,
            Progress("Training", self._budget, done=state.examples) as progress,
        ):
            while state.epoch < self._epochs and not state.out_of_patience(self._options.patience):
                self._train_epoch(progress)
                self._finish_epoch()
        if state.epoch < self._epochs:
            logger.info("Stopped early: no epoch has been better since epoch %d.", state.best_epoch + 1)
        return state.metrics()

    def _restore(self) -> None:
        checkpoint = load_checkpoint(self._run.checkpoints)
        if checkpoint is None:
            return
        if checkpoint["state"]["inputs"] != self._state.inputs:
            raise TellError(
                f"The corpus, its images or the pretrained weights have changed since {self._run.path} "
                "began, so -r cannot go on with the same run. Restore them, or start again with -f."
            )
        self._stepper.load_state_dict(checkpoint)
        self._state = TrainingState(**checkpoint["state"])
        logger.info(
            "Going on from step %d, with %d of %d examples done.",
            self._state.step,
            self._state.examples,
            self._budget,
        )

    def _train_epoch(self, progress: Progress) -> None:
        state = self._state
        start = state.epoch * self._epoch_size
        batches = self._loader.batches(
            self._lengths, start, min(start + self._epoch_size, self._budget), self._seed
        )
        for batch in batches[state.epoch_step :]:
            self._train_step(batch)
            loss = state.epoch_bits / max(1, state.epoch_tokens)
            progress.advance(len(batch), f"epoch {state.epoch + 1}/{self._epochs}, loss {loss:.3f}")
            if not self._has_estimated and (
                progress.elapsed >= _ESTIMATE_AFTER_SECONDS or batch is batches[-1]
            ):
                self._estimate(progress)
            if time.monotonic() - self._last_checkpoint >= 60 * self._options.checkpoint_minutes:
                self._checkpoint()

    def _train_step(self, batch: list[int]) -> None:
        state, tokens = self._state, int(self._lengths[batch, 1].sum())
        bits = self._stepper.train(self._training, batch, tokens, state.step, state.examples / self._budget)
        state.step += 1
        state.epoch_step += 1
        state.examples += len(batch)
        if math.isfinite(bits):
            state.epoch_bits += bits
            state.epoch_tokens += tokens
            state.skipped_in_a_row = 0
            self._board.scalars(
                {"step/loss": bits / tokens, "step/lr": self._stepper.learning_rate}, state.step
            )
            return
        state.skipped_steps += 1
        state.skipped_in_a_row += 1
        logger.warning("Skipped step %d, whose loss or gradient is not finite.", state.step)
        if state.skipped_in_a_row >= _MOST_SKIPS_IN_A_ROW:
            raise _diverged(f"for {state.skipped_in_a_row} steps in a row")

    def _estimate(self, progress: Progress) -> None:
        self._has_estimated = True
        # Validation has no backward pass, which makes it about three times as quick.
        validating = (self._epochs - self._state.epoch) * len(self._validation) / (3 * progress.rate)
        unless = ", unless it stops early" if self._options.patience else ""
        logger.info(
            "Training will take about %s%s.", format_duration(progress.seconds_left + validating), unless
        )

    def _finish_epoch(self) -> None:
        state = self._state
        scores = self._validate() if len(self._validation) else {}
        signs = self._options.metric_signs
        merit = sum(sign * scores[name] for name, sign in signs.items()) if scores and signs else None
        is_best = state.finish_epoch(scores, merit)
        state.seconds = time.monotonic() - self._started
        if self._accelerator.is_main_process:
            self._report(is_best and merit is not None)
            if is_best:
                save_weights(self._stepper.model.state_dict(), self._run.best_weights)
            write_json(self._run.path / f"metrics_epoch_{state.epoch - 1}.json", state.metrics())
        self._checkpoint()

    def _validate(self) -> dict[str, float]:
        dataset, lengths, accelerator = self._validation, self._validation_lengths, self._accelerator
        bits = 0.0
        with Progress("Validating", len(dataset)) as progress:
            for batch in chunks(lengths[:, 0].argsort(kind="stable").tolist(), self._loader.batch_size):
                bits += self._stepper.loss(dataset, batch)
                progress.advance(len(batch))
        if not math.isfinite(bits):
            raise _diverged("on the validation split")
        scores = {"loss": bits / int(lengths[:, 1].sum())}
        if set(self._options.metric_signs) - {"loss"}:
            share = range(accelerator.process_index, len(dataset), accelerator.num_processes)
            generations = gather_object(
                caption_dataset(self._captioner, dataset, self._loader.micro_batch_size, share)
            )
            scores |= coco_scores(
                [each.reference for each in generations], [each.text for each in generations]
            )
        return scores

    def _report(self, is_best: bool) -> None:
        state = self._state
        figures = ", ".join(f"{name} {value:.3f}" for name, value in state.history[-1].items())
        logger.info("Epoch %d/%d: %s%s", state.epoch, self._epochs, figures, " (best so far)" * is_best)
        self._board.scalars({f"epoch/{name}": value for name, value in state.history[-1].items()}, state.step)
        dataset = self._validation or self._training
        if indices := spread(len(dataset), self._options.sample_captions):
            samples = format_captions(
                caption_dataset(self._captioner, dataset, self._loader.micro_batch_size, indices)
            )
            logger.info("\n%s\n", samples)
            self._board.text("captions", samples, state.step)

    def _checkpoint(self) -> None:
        self._state.seconds = time.monotonic() - self._started
        if self._accelerator.is_main_process:
            self._board.flush()
            checkpoint = self._stepper.state_dict() | {"state": asdict(self._state)}
            save_checkpoint(self._run.checkpoints, self._state.step, checkpoint)
        self._last_checkpoint = time.monotonic()


def _measure(dataset: Dataset, model: Model) -> np.ndarray:
    """(examples, 2): each passage's characters, and each caption's target tokens."""

    def lengths(labelled: Labelled, _: object) -> tuple[int, int]:
        return len(labelled.example.passage.text), len(model.caption_ids(labelled.reference)) - 1

    decoder = model.decoder
    settings = [type(model).__qualname__, model.max_caption_tokens, decoder.tokenizer, decoder.max_tokens]
    return dataset.measure("Measuring lengths", settings, lengths, (np.int64, 2))


def _diverged(when: str) -> TellError:
    return TellError(
        f"The loss is not finite {when}. Lower trainer.optimizer.lr, or set trainer.precision to fp32."
    )
