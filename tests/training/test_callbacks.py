"""Callbacks, and the trackers that a run is logged to."""

import json
import signal
from importlib.util import find_spec
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import tell
from tell.common import ConfigurationError, TellError
from tell.training import TrainerCallback


@TrainerCallback.register("diary")
class Diary(TrainerCallback):
    """Notes each call, and keeps its notes in the checkpoints."""

    def __init__(self, serialization_dir: Path, stop_at: str = "") -> None:
        self.file, self.stop_at, self.notes = serialization_dir / "diary.json", stop_at, []

    def note(self, trainer, text):
        self.notes.append(text)
        if text == self.stop_at:
            trainer.stop()

    def on_start(self, trainer):
        self.note(trainer, "start")

    def on_batch(self, trainer, metrics, step):
        assert metrics.keys() == {"loss", "lr"} and trainer.model.training
        self.note(trainer, f"step {step}")

    def on_epoch(self, trainer, metrics, epoch):
        assert metrics == json.loads((trainer.folder / f"metrics_epoch_{epoch}.json").read_text())
        self.note(trainer, f"epoch {epoch}")

    def on_end(self, trainer, metrics):
        assert trainer.is_primary and (trainer.folder / "model.tar.gz").exists()
        self.file.write_text(json.dumps(self.notes))

    def state_dict(self):
        return {"notes": self.notes}

    def load_state_dict(self, state):
        self.notes = state["notes"]


class Terminating(TrainerCallback):
    def on_batch(self, trainer, metrics, step):
        if step == 2:
            signal.raise_signal(signal.SIGTERM)


def notes():
    return json.loads(Path("run/diary.json").read_text())


@pytest.mark.parametrize(
    ("stop_at", "steps", "epochs"),
    [("", 12, 3), ("start", 0, 1), ("step 2", 2, 1), ("step 4", 4, 1), ("step 5", 5, 2), ("epoch 1", 8, 2)],
)
def test_a_callback_sees_the_run_and_can_end_it_with_a_whole_model(world, stop_at, steps, epochs):
    changes = {"trainer.callbacks": [{"type": "diary", "stop_at": stop_at}]}
    metrics = tell.train(world.config(), "run", changes)
    assert (metrics["steps"], metrics["epoch"] + 1) == (steps, epochs)
    assert [each for each in notes() if "step" in each] == [f"step {each + 1}" for each in range(steps)]
    assert (notes()[0], notes()[-1]) == ("start", f"epoch {epochs - 1}")
    assert tell.load("run/model.tar.gz").caption("Maria wins", world.corpus / "images/0.png").error is None
    assert tell.train(world.config(), "run", recover=True)["steps"] == steps


def test_a_callbacks_state_goes_on_from_the_checkpoint(world):
    config, changes = world.config("one", num_epochs=1), {"trainer.callbacks": ["diary"]}
    with pytest.raises(KeyboardInterrupt):
        tell.train(config, "run", changes, callbacks=[Terminating()])
    tell.train(config, "run", changes, recover=True)
    assert notes() == ["start", "step 1", "step 2", "start", "step 3", "step 4", "epoch 0"]


@pytest.fixture
def mlflow(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path / 'mlflow.db'}")
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "desk")
    import mlflow

    return mlflow


def test_a_run_that_stops_and_goes_on_is_one_run_in_a_real_mlflow_store(world, mlflow):
    config, client = world.config("both", trackers=["tensorboard", "mlflow"]), mlflow.MlflowClient()
    with pytest.raises(KeyboardInterrupt):
        tell.train(config, "first", callbacks=[Terminating()])
    experiment = [client.get_experiment_by_name("desk").experiment_id]
    assert [each.info.status for each in client.search_runs(experiment)] == ["FAILED"]
    metrics = tell.train(config, "first", {"data_loader.micro_batch_size": 2}, recover=True)

    (run,) = client.search_runs(experiment)
    assert (run.info.run_name, run.info.status) == ("first", "FINISHED") and not mlflow.active_run()
    assert run.data.params["trainer.optimizer.lr"] == "0.02"
    assert run.data.metrics["epoch/validation_loss"] == metrics["validation_loss"]
    board = EventAccumulator("first/log").Reload().Scalars("step/loss")
    logged = client.get_metric_history(run.info.run_id, "step/loss")
    assert [each.step for each in logged] == [each.step for each in board] == list(range(1, 13))
    assert [each.value for each in logged] == pytest.approx([each.value for each in board])

    rows = [world.config(name, num_epochs=count, trackers=["mlflow"]) for count, name in enumerate("ab", 1)]
    tell.train(rows, "rows")
    steps = {
        each.info.run_name: len(client.get_metric_history(each.info.run_id, "step/loss"))
        for each in client.search_runs(experiment)
    }
    assert steps == {"first": 12, "a": 4, "b": 8} and not list(Path("rows").rglob("*tfevents*"))


def test_a_service_that_fails_stops_a_run_only_at_its_start(world, mlflow, monkeypatch, caplog):
    def fail(*_, **__):
        raise ConnectionError("it is down")

    config = world.config("tracked", num_epochs=1, trackers=["mlflow"])
    monkeypatch.setattr(mlflow, "log_metrics", fail)
    assert tell.train(config, "run")["steps"] == 4 and caplog.text.count("goes on without mlflow") == 1
    monkeypatch.setattr(mlflow, "search_experiments", fail)
    with pytest.raises(TellError, match=r"mlflow cannot start \(it is down\)"):
        tell.train(config, "other")


@pytest.mark.skipif(find_spec("wandb") is not None, reason="wandb is installed")
def test_a_tracker_that_is_not_installed_is_named_before_anything_is_written(world):
    with pytest.raises(ConfigurationError, match=r"(?s)wandb is not installed.*install wandb"):
        tell.train(world.config("absent", trackers=["wandb"]), "run")
    assert not Path("run").exists()
