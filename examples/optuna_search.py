"""Searches for a config's learning rate and regularisation with Optuna, and prunes trials that lag.

    pip install optuna
    python examples/optuna_search.py sample runs/search --trials 20

The trials share one feature store, so the frozen encoders run only for the first. The study is kept beside
the runs, and the same command adds further trials to it.
"""

import argparse
from pathlib import Path
from typing import Any

import optuna

import tell
from tell.training import TrainerCallback, TrainerView


class Pruning(TrainerCallback):
    """Reports each epoch's validation loss, and ends a trial that is worse than most were at that epoch."""

    def __init__(self, trial: optuna.Trial) -> None:
        self.trial = trial

    def on_epoch(self, trainer: TrainerView, metrics: dict[str, Any], epoch: int) -> None:
        self.trial.report(metrics["validation_loss"], epoch)
        if self.trial.should_prune():
            raise optuna.TrialPruned  # `trainer.stop()` would end it too, and still write its archive


def search(config: str, folder: Path, trials: int) -> optuna.Study:
    def objective(trial: optuna.Trial) -> float:
        overrides = {
            "trainer.optimizer.lr": trial.suggest_float("lr", 1e-5, 3e-2, log=True),
            "trainer.label_smoothing": trial.suggest_float("label_smoothing", 0, 0.2),
            "trainer.learning_rate_scheduler": trial.suggest_categorical(
                "schedule", ["warmup_linear", "cosine"]
            ),
            "trainer.sample_captions": 0,
        }
        metrics = tell.train(config, folder / f"trial-{trial.number}", overrides, callbacks=[Pruning(trial)])
        return metrics["best_validation_loss"]

    folder.mkdir(parents=True, exist_ok=True)
    study = optuna.create_study(
        study_name="tell",
        storage=f"sqlite:///{folder / 'study.db'}",
        load_if_exists=True,
        direction="minimize",
        pruner=optuna.pruners.MedianPruner(n_startup_trials=2),
    )
    study.sampler = optuna.samplers.TPESampler(
        seed=len(study.trials)
    )  # so that no call repeats an earlier one
    study.optimize(objective, n_trials=trials)
    return study


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("config", help="a file, or the name of a shipped experiment")
    parser.add_argument("folder", type=Path, help="gets a run folder for each trial")
    parser.add_argument("--trials", type=int, default=20)
    arguments = parser.parse_args()
    best = search(arguments.config, arguments.folder, arguments.trials).best_trial
    print(f"The best run is {arguments.folder / f'trial-{best.number}'}: {best.value:.3f} with {best.params}")


if __name__ == "__main__":
    main()
