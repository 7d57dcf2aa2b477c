"""Two real processes on loopback, against one."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from accelerate.commands.launch import launch_command_parser
from safetensors.torch import load_file
from torch.distributed.run import get_args_parser

from tell.commands import build_parser
from tell.common.runtime import pick_device
from tests.support import ROOT, record, tiny_config, write_corpus

PARTS = "tests.distributed.parts"
PLUGIN = "--include-package", PARTS
TORCHRUN = "torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {}"
# Without MPI, this is the only way that Accelerate starts several processes, and it needs no GPU.
ACCELERATE = (
    "accelerate.commands.launch --multi_gpu --num_processes 2 "
    "--main_process_ip 127.0.0.1 --main_process_port {}"
)


@pytest.fixture(autouse=True)
def config():
    """14 photos in batches of 13: the first is shared unevenly, and the second leaves a process idle."""
    changes = {
        "window": {"type": "lead"},
        "model.encoders": {"image": {"type": f"{PARTS}.Pixels"}},
        "model.decoder.tokenizer": {"type": f"{PARTS}.Letters"},
        "model.decoder.vocab_size": 256,
        "model.decoder.cutoffs": [64, 128],
        "model.decoder.dropout": 0,
        "data_loader.batch_size": 13,
        "data_loader.micro_batch_size": 3,
        "trainer.checkpoint_minutes": 0,
        "store": {"path": "store"},
    }
    Path("config.json").write_text(json.dumps(tiny_config(changes)))


def launch(launcher, *arguments, fault=""):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    variables = {"PYTHONPATH": str(ROOT), "CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1", "FAULT": fault}
    variables["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    variables["HF_HOME"] = str(Path("no-accelerate-config").absolute())
    command = [sys.executable, "-m", *launcher.format(port).split(), "-m", "tell", *arguments, *PLUGIN]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, timeout=600)


def result(finished):
    """One JSON value, so only one process printed."""
    assert finished.returncode == 0, finished.stderr
    return json.loads(finished.stdout)


def take_notes(what):
    """The photos that each of two processes has noted since the last call."""
    files = [Path(f"{what}-{rank}-of-2.txt") for rank in range(2)]
    notes = [file.read_text().split() if file.exists() else [] for file in files]
    for file in files:
        file.unlink(missing_ok=True)
    return notes


def assert_stopped_cleanly(finished, mend):
    # The launcher prints a traceback of its own.
    assert finished.returncode and not finished.stdout and mend in finished.stderr, finished.stderr
    assert f'File "{ROOT / "tell"}' not in finished.stderr, finished.stderr


@pytest.mark.parametrize("command", ["train", "prepare", "evaluate"])
def test_the_launchers_pass_on_every_flag(command):
    (subcommands,) = build_parser()._subparsers._group_actions
    flags = [flag for action in subcommands.choices[command]._actions for flag in action.option_strings]
    assert "-o" in flags
    for parser in (get_args_parser(), launch_command_parser()):
        for flag in flags:
            parsed = parser.parse_args(["-m", "tell", command, flag, "value"])
            assert parsed.training_script_args == [command, flag, "value"]


def test_each_process_takes_its_own_gpu(monkeypatch):
    chosen = []
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(torch.cuda, "set_device", chosen.append)
    for name, value in {"WORLD_SIZE": "8", "RANK": "6", "LOCAL_RANK": "2"}.items():
        monkeypatch.setenv(name, value)
    assert [pick_device()] == chosen == [torch.device("cuda:2")]
    assert [str(pick_device(name)) for name in ("cuda:1", "cpu")] == ["cuda:1", "cpu"]


def test_a_stray_world_size_is_explained(tell, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.delenv("RANK", raising=False)
    outcome = tell("prepare", "config.json")
    assert outcome.code == 1 and "unset WORLD_SIZE" in outcome.err


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads threads' names in /proc")
def test_no_thread_of_the_group_outlives_a_command():
    Path("work.py").write_text(
        "import pathlib, torch\n"
        "from tell.common.distributed import together\n"
        "with together(''):\n"
        "    torch.optim.AdamW([torch.zeros(1, requires_grad=True)])\n"
        "print(*(each.read_text() for each in pathlib.Path('/proc/self/task').glob('*/comm')))\n"
    )
    finished = launch(f"{TORCHRUN} work.py")  # which ignores the arguments that follow
    assert finished.returncode == 0 and finished.stdout and "gloo" not in finished.stdout, finished.stderr


def test_two_processes_prepare_what_one_would(tell):
    report = result(launch(TORCHRUN, "prepare", "config.json", "--json"))
    assert report["not_stored"] == {"image": 0}
    assert sum(map(len, take_notes("extracted"))) <= 22 + 10  # two warm-ups, and a second sample of eight
    keys = [key for file in Path("store").glob("*/*.safetensors") for key in load_file(file)["keys"].tolist()]
    assert len(keys) == len(set(map(bytes, keys))) == 22
    assert "All features are in the store" in tell("prepare", "config.json", *PLUGIN).err


@pytest.mark.slow
def test_training_survives_a_killed_process_and_gives_the_weights_of_one(tell):
    train = "train", "config.json", "--json", "-r", "-s"
    assert_stopped_cleanly(launch(TORCHRUN, *train, "two", fault="kill 1 5"), "again with -r")
    two, one = result(launch(ACCELERATE, *train, "two")), tell(*train, "one", *PLUGIN).json
    log = Path("two/out.log").read_text()
    assert "2 processes" in log and "Going on from step 2" in log
    for key in ("training_loss", "best_validation_loss", "examples", "steps"):
        assert two[key] == pytest.approx(one[key], abs=1e-4)
    weights = [load_file(f"{run}/best.safetensors") for run in ("two", "one")]
    torch.testing.assert_close(*weights, atol=2e-4, rtol=0)


@pytest.mark.slow
def test_batches_that_leave_a_parameter_unused_give_the_weights_of_one_process(tell):
    changes = {"model.encoders.image.type": f"{PARTS}.Sometimes", "data_loader.batch_size": 3}
    train = "train", "config.json", "-o", json.dumps(changes), "--json", "-s"
    result(launch(TORCHRUN, *train, "two"))
    assert tell(*train, "one", *PLUGIN).code == 0
    two, one = (load_file(f"{run}/best.safetensors") for run in ("two", "one"))
    assert one["encoders.image.shift"].any()
    torch.testing.assert_close(two, one, atol=2e-4, rtol=0)


@pytest.mark.slow
def test_evaluation_survives_an_error_and_scores_each_photo_once_as_one_process_does(tell):
    tell("train", "config.json", "-s", "run", *PLUGIN)
    # Five batches, of which the last is short.
    evaluate = "evaluate", "run", "--split", "train", "--batch-size", "3", "--json", "--output-dir"
    failed = launch(TORCHRUN, *evaluate, "two", fault="raise 1 2")
    assert_stopped_cleanly(failed, "Run the command again")
    assert "error: This process met bad data." in failed.stderr and not Path("two").exists()
    before = take_notes("read")
    two, one = result(launch(ACCELERATE, *evaluate, "two")), tell(*evaluate, "one", *PLUGIN).json

    lines = [Path(f"{folder}/generations.jsonl").read_text().splitlines() for folder in ("two", "one")]
    assert lines[0] == lines[1] and len({json.loads(line)["generation"] for line in lines[0]}) > 1
    assert all(two[key] == one[key] for key in ("CIDEr", "Length - generation", "Entity all - recall"))
    ids, second = [json.loads(line)["id"] for line in lines[0]], take_notes("read")[1]
    assert len(set(ids)) == 14 and before[1] + second == ids[3:6] + ids[9:12]


@pytest.mark.slow
def test_evaluation_with_fewer_photos_than_processes(tmp_path):
    corpus = write_corpus(tmp_path / "corpus", [record("The only one.")])
    result(launch(TORCHRUN, "evaluate", "extractive", corpus, "--json"))
    assert json.loads(Path("generations.jsonl").read_text())["caption"] == "The only one."


@pytest.mark.slow
def test_a_callback_in_one_process_stops_all_and_they_share_the_captioning_of_validation():
    changes = {
        "trainer.num_epochs": 9,
        "trainer.callbacks": [f"{PARTS}.StopsInOneProcess"],
        "trainer.validation_metric": "+ROUGE",
    }
    metrics = result(
        launch(TORCHRUN, "train", "config.json", "-s", "run", "-o", json.dumps(changes), "--json")
    )
    assert (metrics["steps"], metrics["epoch"]) == (3, 1) and "best_validation_CIDEr" in metrics
    assert len(list(Path("run/log").glob("*tfevents*"))) == 1
