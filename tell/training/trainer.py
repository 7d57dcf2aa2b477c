"""The loop over epochs, with validation, checkpoints and early stopping, for one run or several in step."""

import hashlib
import logging
import math
import time
from collections import ChainMap
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from typing import NamedTuple, Self

import torch
from torch import Tensor

from tell.common.distributed import gather
from tell.common.errors import TellError
from tell.common.files import write_json
from tell.common.processes import DeferredStop, interrupt_for, is_main_process, process_count
from tell.common.progress import Progress, format_bytes, format_duration
from tell.data.dataset import Dataset
from tell.data.loader import chunks
from tell.evaluation.captioning import caption_batch, caption_dataset, format_captions, spread
from tell.evaluation.generations import Generation
from tell.evaluation.scoring import scores_for
from tell.models.archive import pretrained_digests
from tell.models.captioner import ModelCaptioner
from tell.models.collator import Collator
from tell.models.weights import TrainedWeights, load_trained, save_weights
from tell.training.callbacks import Trackers, TrainerCallback
from tell.training.feed import Feed, most_mixed_bytes, store_mixed
from tell.training.run import TrainingRun
from tell.training.run_folder import TrainingState, load_checkpoint, mean_losses, save_checkpoint
from tell.training.step import Stepper

logger = logging.getLogger(__name__)

# These are logged whenever validation writes captions.
_CHEAP_SCORES = ("BLEU-1", "BLEU-2", "BLEU-3", "BLEU-4", "ROUGE", "CIDEr")
_ESTIMATE_AFTER_SECONDS = 10
_MOST_SKIPS_IN_A_ROW = 30  # above the 16 halvings that can take fp16's loss scale down to 1
_STEPS_BETWEEN_READS = 50  # of the losses, with static shapes


class _Step(NamedTuple):
    number: int
    learning_rate: float
    totals: Tensor


class BatchPosition(NamedTuple):
    """That of the batch that comes next. They sort in the order in which a run meets them."""

    epoch: int
    validating: bool
    done: int


class Trainer(ExitStack):
    """One run's loop. Making one restores its last checkpoint. Enter it, then iterate over `turns`."""

    def __init__(self, run: TrainingRun, training: Dataset, validation: Dataset) -> None:
        super().__init__()
        self.run, self.model, self.folder, self.is_primary = (
            run,
            run.model,
            run.folder.path,
            is_main_process(),
        )
        self._options, self._loader = run.experiment.trainer, run.experiment.data_loader
        self._weights = TrainedWeights(run.model, run.experiment)
        self._stepper = Stepper(run.experiment, run.model, run.runtime)
        self._make_feeds(training, validation)
        self._captioner = ModelCaptioner(run.model, run.sources, run.experiment.search, run.runtime.device)
        self._unread: list[_Step] = []
        self._is_mix_frozen = self._wants_stop = False
        self._epoch_size = self._loader.examples_per_epoch or len(training)
        self.budget = self._options.budget(self._epoch_size)
        self._epochs = math.ceil(self.budget / self._epoch_size)
        self.may_stop_early = bool(self._options.patience or run.callbacks)
        inputs = [training.fingerprint(), validation.fingerprint()]
        inputs += [each.fingerprint() for each in run.model.extractors.values() if not each.is_idle]
        inputs += pretrained_digests(run.model).values()
        stored = [feed.stored_features_digest() for feed in (self._training, self._validation)]
        self.state = TrainingState(hashlib.sha256(" ".join(inputs).encode()).hexdigest(), stored)
        self._restore()

    def _make_feeds(self, training: Dataset, validation: Dataset) -> None:
        device, _, static = self.run.runtime
        collator = Collator(self.model, dict(self.run.sources), device, static)
        self._training = Feed(training, collator, is_training=True)
        self._validation = Feed(validation, collator)

    def __enter__(self) -> Self:
        self._announce()
        self._last_checkpoint = time.monotonic()
        self._started = self._last_checkpoint - self.state.seconds
        names = self._options.trackers if self.is_primary else ()
        self._trackers = self.enter_context(Trackers(names, self.folder, self.run.config, self.state.step))
        return self

    def _announce(self) -> None:
        label, (device, precision, static) = self.run.label, self.run.runtime
        sizes = self.model.trainable_parameters(), len(self._training), len(self._validation)
        logger.info(
            "%sTraining %s parameters on %s examples, with %s for validation (%s, %s).",
            label,
            *(f"{count:,}" for count in sizes),
            device if process_count() == 1 else f"{process_count()} processes",
            precision + ", static shapes" * static,
        )
        # The frozen mix is stored only later, so the room for it is checked now.
        if self._options.freeze_mix_after is not None and not self.state.step:
            most, free = sum(sizes[1:]) * most_mixed_bytes(self.model), self.run.experiment.store.free_bytes()
            if most > free:
                logger.warning(
                    "%sThe frozen layer mix will take up to %s, and the store has room for %s. What does not "
                    "fit is computed at each use, which saves no time. Raise store.max_gb, or free disk.",
                    label,
                    *map(format_bytes, (most, free)),
                )

    def stop(self) -> None:
        self._wants_stop = True

    def _agree_on_stop(self) -> None:
        """A callback may have asked in only one process, and all must stop at the same step."""
        if self.run.callbacks:
            self.state.stopped |= any(gather(self._wants_stop))

    def turns(self) -> Iterator[BatchPosition]:
        """Trains to the end, and pauses before each batch. A checkpoint may be taken at any pause."""
        for callback in self.run.callbacks:
            callback.on_start(self)
        self._agree_on_stop()
        while not self._is_finished:
            yield from self._train_epoch()
            self._finish_epoch((yield from self._validate()) if len(self._validation) else {})
        if self.state.stopped:
            logger.info("%sStopped by a callback, at step %d.", self.run.label, self.state.step)
        elif self.state.epoch < self._epochs:
            best = self.state.best_epoch + 1
            logger.info("%sStopped early: no epoch has been better since epoch %d.", self.run.label, best)

    @property
    def _is_finished(self) -> bool:
        state = self.state
        has_stopped = state.stopped and state.epoch > 0 and state.epoch_step == 0
        return has_stopped or state.epoch >= self._epochs or state.out_of_patience(self._options.patience)

    @property
    def validations_left(self) -> int:
        return (self._epochs - self.state.epoch) * len(self._validation)

    def describe(self, place: BatchPosition) -> str:
        if place.validating:
            doing = f"validating {place.done:,}/{len(self._validation):,}"
        else:
            doing = f"loss {self.state.epoch_bits / max(1, self.state.epoch_tokens):.3f}"
        return f"{self.run.label}epoch {place.epoch + 1}/{self._epochs}, {doing}"

    @property
    def must_freeze(self) -> bool:
        """Whether the layer mix is due to freeze. It goes by examples, so a resumed run freezes alike."""
        share = self._options.freeze_mix_after
        if share is None or self._is_mix_frozen or self._is_finished:
            return False
        return self.state.examples >= share * self.budget and bool(self.model.layer_mixes())

    def freeze_if_due(self) -> None:
        if self.must_freeze:
            training, validation = self._training.dataset, self._validation.dataset
            logger.info("%sThe layer mix is frozen, so its output can be stored.", self.run.label)
            store_mixed(self.model, self.run.sources, self.run.experiment.store, [validation, training])
            self._make_feeds(training, validation)
            self._stepper.inputs_changed()
            self._is_mix_frozen = True

    def _restore(self) -> None:
        """From the run's last checkpoint, if it has one."""
        checkpoint = load_checkpoint(self.run.folder.checkpoints)
        state = TrainingState(**checkpoint["state"]) if checkpoint else self.state
        if len(set(gather((state.step, state.epoch)))) > 1:
            raise TellError(
                f"The processes find different checkpoints in {self.folder}. Put the run folder where every "
                "machine sees it, and go on with -r."
            )
        if checkpoint is None:
            return
        has_same_features = state.stored_features in (None, self.state.stored_features)
        is_same = state.inputs == self.state.inputs and has_same_features
        if not (is_same and load_trained(self.model, checkpoint["model"], self.run.folder.checkpoints)):
            raise TellError(
                "The corpus, its images or features, or the pretrained weights have changed since "
                f"{self.folder} began, so -r cannot go on. Restore them, or start again with -f."
            )
        self._stepper.load_state_dict(checkpoint)
        self.state = state
        for name, callback in self._named_callbacks().items():
            if name in checkpoint.get("callbacks", {}):
                callback.load_state_dict(checkpoint["callbacks"][name])
        if self.is_primary:
            self.run.folder.rewind(self.state.step)
        done = f"{state.examples} of {self.budget} examples"
        logger.info("%sGoing on from step %d, with %s done.", self.run.label, state.step, done)

    def _named_callbacks(self) -> dict[str, TrainerCallback]:
        """Those that are left keep their names when a run goes on with other kinds added or dropped."""
        kinds = [type(each).__name__ for each in self.run.callbacks]
        names = (f"{kind} {kinds[:place].count(kind)}" for place, kind in enumerate(kinds))
        return dict(zip(names, self.run.callbacks, strict=True))

    def _train_epoch(self) -> Iterator[BatchPosition]:
        state = self.state
        start = state.epoch * self._epoch_size
        stop = min(start + self._epoch_size, self.budget)
        batches = self._loader.batches(self._training.lengths, start, stop, self.run.experiment.random_seed)
        for number in range(state.epoch_step, len(batches)):
            if state.stopped:
                break
            yield BatchPosition(state.epoch, False, state.epoch_step)
            self._train_step(batches[number], batches[number + 1 : number + 1 + self._training.depth])
            self._agree_on_stop()
            if time.monotonic() - self._last_checkpoint >= 60 * self._options.checkpoint_minutes:
                self.checkpoint()
        self._read_losses()

    def _train_step(self, batch: list[int], following: list[list[int]]) -> None:
        state = self.state
        totals = self._stepper.train(
            self._training, batch, state.step, state.examples / self.budget, following
        )
        state.step += 1
        state.epoch_step += 1
        state.examples += len(batch)
        self._unread.append(_Step(state.step, self._stepper.learning_rate, totals))
        if not self.run.runtime.static_shapes or state.epoch_step % _STEPS_BETWEEN_READS == 1:
            self._read_losses()

    def _read_losses(self) -> None:
        """Fetches the losses of the steps since the last call from the device, and logs them."""
        state, steps, self._unread = self.state, self._unread, []
        fetched = torch.stack([each.totals for each in steps]).tolist() if steps else []
        for step, rows in zip(steps, fetched, strict=True):
            if math.isfinite(rows[0][0]):
                totals = dict(zip(self.model.loss_weights, rows, strict=True))
                state.add_losses(totals)
                state.skipped_in_a_row = 0
                figures = mean_losses(totals) | {"lr": step.learning_rate}
                self._trackers.log({f"step/{name}": value for name, value in figures.items()}, step.number)
                for callback in self.run.callbacks:
                    callback.on_batch(self, dict(figures), step.number)
                continue
            state.skipped_steps += 1
            state.skipped_in_a_row += 1
            logger.warning(
                "%sSkipped step %d, whose loss or gradient is not finite.", self.run.label, step.number
            )
            if state.skipped_in_a_row >= _MOST_SKIPS_IN_A_ROW:
                raise self._diverged(f"for {state.skipped_in_a_row} steps in a row")

    def _validate(self) -> Generator[BatchPosition, None, dict[str, float]]:
        """Gives the losses, and if `validation_metric` has a score, that and the cheap ones."""
        keys, dataset = self._options.score_keys(self.model), self._validation.dataset
        order = self._validation.lengths[:, 0].argsort(kind="stable").tolist()
        batches, totals = chunks(order, self._loader.batch_size), []
        generations: dict[int, Generation] = {}
        for number, batch in enumerate(batches):
            yield BatchPosition(self.state.epoch, True, number * self._loader.batch_size)
            feed = self._validation  # freezing the layer mix during that yield replaces it
            totals.append(self._stepper.loss(feed, batch, batches[number + 1 : number + 1 + feed.depth]))
            for share in self._stepper.share(batch) if keys else ():
                generations.update(zip(share, caption_batch(self._captioner, dataset, share), strict=True))
        sums = torch.stack(totals).cpu().double().sum(dim=0).tolist()
        losses = mean_losses(dict(zip(self.model.loss_weights, sums, strict=True)))
        if not math.isfinite(losses["loss"]):
            raise self._diverged("on the validation split")
        if not keys:
            return losses
        in_order = [each for _, each in sorted(ChainMap(*gather(generations)).items())]
        scores = (
            scores_for(dict.fromkeys([*_CHEAP_SCORES, *keys]), in_order, dataset) if self.is_primary else {}
        )
        return losses | gather(scores)[0]

    def _finish_epoch(self, scores: dict[str, float]) -> None:
        state = self.state
        signs = self._options.metric_signs
        merit = sum(sign * scores[name] for name, sign in signs.items()) if scores and signs else None
        is_best = state.finish_epoch(scores, merit)
        state.seconds = time.monotonic() - self._started
        if self.is_primary:
            self._report(is_best and merit is not None)
            if is_best:
                save_weights(self._weights.state_dict(), self.run.folder.best_weights)
            write_json(self.folder / f"metrics_epoch_{state.epoch - 1}.json", state.metrics())
        for callback in self.run.callbacks:
            callback.on_epoch(self, state.metrics(), state.epoch - 1)
        self._agree_on_stop()
        self.checkpoint()

    def _report(self, is_best: bool) -> None:
        state = self.state
        figures = ", ".join(f"{name} {value:.3f}" for name, value in state.history[-1].items())
        figures += " (best so far)" * is_best
        logger.info("%sEpoch %d/%d: %s", self.run.label, state.epoch, self._epochs, figures)
        self._trackers.log({f"epoch/{name}": value for name, value in state.history[-1].items()}, state.step)
        dataset = (self._validation or self._training).dataset
        if indices := spread(len(dataset), self._options.sample_captions):
            samples = format_captions(
                caption_dataset(self._captioner, dataset, self._loader.micro_batch_size, indices)
            )
            logger.info("\n%s\n", samples)
            self._trackers.log_text("captions", samples, state.step)

    def checkpoint(self) -> None:
        self._read_losses()
        self.state.seconds = time.monotonic() - self._started
        if self.is_primary:
            self._trackers.flush()
            checkpoint = {
                "model": self._weights.state_dict(),
                **self._stepper.state_dict(),
                "state": asdict(self.state),
                "callbacks": {name: each.state_dict() for name, each in self._named_callbacks().items()},
            }
            save_checkpoint(self.run.folder.checkpoints, self.state.step, checkpoint)
        self._last_checkpoint = time.monotonic()

    def _diverged(self, when: str) -> TellError:
        return TellError(
            f"{self.run.label}The loss is not finite {when}. Lower trainer.optimizer.lr, or set "
            "trainer.precision to fp32."
        )


def train_in_lockstep(trainers: Sequence[Trainer], finish: Callable[[Trainer], None]) -> None:
    """Trains them, and calls `finish` for each as it ends.

    Whichever are furthest behind take a turn. So those that draw the same batches meet each one together,
    even if they were restored from different steps.
    """
    turns = {trainer: trainer.turns() for trainer in trainers}
    places = dict.fromkeys(trainers, BatchPosition(-1, False, 0))
    with _Meter(trainers) as meter:
        while places:
            for trainer in places:
                trainer.freeze_if_due()  # this may take hours, so a signal ends it at once
            with DeferredStop() as stop:
                while not _agree(stop.number):
                    if not places or any(trainer.must_freeze for trainer in places):
                        break
                    now = min(places.values())
                    for trainer in [each for each, place in places.items() if place == now]:
                        if (place := next(turns[trainer], None)) is None:
                            del places[trainer]
                            finish(trainer)
                        else:
                            places[trainer] = place
                    meter.show(places)
                for trainer in places:
                    trainer.checkpoint()
                # One may have come meanwhile. And no process leaves before the checkpoints are written.
                signal = _agree(stop.number)
            if signal:
                interrupt = interrupt_for(signal)
                if places:
                    interrupt.add_note(
                        f"Saved a checkpoint at step {min(each.state.step for each in places):,}."
                    )
                raise interrupt


def _agree(signal: int) -> int:
    """A signal reaches processes at different moments, or only one, and all must stop at the same step."""
    return max(gather(signal))


class _Meter(Progress):
    """One bar for them all, and an early estimate of the time."""

    def __init__(self, trainers: Sequence[Trainer]) -> None:
        self._longest = max(trainers, key=lambda trainer: trainer.budget)
        self._examples, self._has_estimated = min(trainer.state.examples for trainer in trainers), False
        super().__init__("Training", self._longest.budget, done=self._examples)

    def show(self, places: dict[Trainer, BatchPosition]) -> None:
        if not places:
            return
        last = min(places, key=places.__getitem__)
        done = max(0, last.state.examples - self._examples)
        self._examples += done
        self.advance(done, last.describe(places[last]))
        is_time = self.elapsed >= _ESTIMATE_AFTER_SECONDS or places[last].validating
        if done and is_time and not self._has_estimated:
            self._has_estimated = True
            # Validation has no backward pass, which makes it about three times as quick.
            seconds = self.seconds_left + self._longest.validations_left / (3 * self.rate)
            unless = ", unless it stops early" if self._longest.may_stop_early else ""
            logger.info("Training will take about %s%s.", format_duration(seconds), unless)
