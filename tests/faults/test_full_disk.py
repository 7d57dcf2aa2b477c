"""A limit on the size of files stands for the full disk: the system refuses the write in the same way."""

import logging
import os
import resource
from pathlib import Path

import pytest
import torch

from tell.common.logs import LogFile
from tell.training.run_folder import load_checkpoint, save_checkpoint
from tests.faults.processes import run_forked
from tests.faults.results import results
from tests.faults.soaking import Task

slow = pytest.mark.slow


def fill_disk(phase=None, room=20):
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, resource.getrlimit(resource.RLIMIT_FSIZE)[1]))


def assert_clear_error(ended, place):
    error = ended.said.splitlines()[-1]
    assert ended.code == 1 and "Traceback" not in ended.said, ended.said
    assert error.startswith("error: ") and place in error and "disk" in error and ".tmp" not in error


@pytest.mark.parametrize(
    ("name", "phase", "place"),
    [
        pytest.param("train", "a training step", "run/log/events", marks=slow),
        pytest.param("train", "claiming the run folder", "run/meta.json", marks=slow),
        pytest.param("train", "writing the best weights", "run/best.safetensors", marks=slow),
        pytest.param("train", "writing a checkpoint", "run/checkpoints/step_", marks=slow),
        pytest.param("train", "writing the archive", "run/model.tar.gz", marks=slow),
        ("ingest more", "loading and checking", "corpus"),
        pytest.param("ingest more", "reading and copying", "corpus", marks=slow),
        pytest.param("ingest more", "writing the lists", "corpus", marks=slow),
    ],
)
def test_it_is_named_and_the_command_can_go_on(tasks, name, phase, place):
    task = tasks[name]
    assert_clear_error(task.disturb(fill_disk, phase), place)
    assert not [file for file in task.folder.rglob("*.tmp") if ".ingest" not in file.parts]
    ended = task.go_on()
    assert "damaged" not in ended.said and task.losses(ended) == []


@slow
def test_the_store_says_what_it_could_not_take(tasks):
    task = tasks["prepare"]
    ended = task.disturb(fill_disk, "writing to the store")
    assert "features cannot be written to (File too large)" in ended.said and "Traceback" not in ended.said
    assert task.losses(task.go_on()) == []


def test_a_corpus_stays_as_it_was(tasks, world):
    task = tasks["ingest more"]
    assert_clear_error(task.disturb(fill_disk, "writing the articles"), "corpus")
    assert (task.folder / "corpus/articles.jsonl").read_bytes() == (
        world.corpus / "articles.jsonl"
    ).read_bytes()


@slow
@pytest.mark.parametrize("phase", ["writing the captions", "writing the scores"])
def test_evaluate_leaves_earlier_captions_and_scores_whole(tasks, tmp_path, phase):
    first = tasks["evaluate"]
    task = Task("again", first.command, tmp_path / "again", lambda: {"run": first.made("run")})
    task.unbroken = first.unbroken
    assert_clear_error(task.disturb(fill_disk, phase), "run/generations")
    assert results(task.folder / "run") == results(first.made("run"))


@pytest.mark.parametrize("room", [0, 2000, 40_000])
def test_the_checkpoints_before_stay_whole(tmp_path, room):
    folder, limits = tmp_path / "checkpoints", resource.getrlimit(resource.RLIMIT_FSIZE)
    for step in (1, 2):
        save_checkpoint(folder, step, {"step": step})
    before = {file: file.read_bytes() for file in folder.iterdir()}
    with pytest.raises(OSError) as caught:
        try:
            fill_disk(room=room)
            save_checkpoint(folder, 3, {"weights": torch.zeros(10_000)})
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert caught.value.filename == str(folder / "step_000000003.pt")
    assert {file: file.read_bytes() for file in folder.iterdir()} == before
    assert load_checkpoint(folder) == {"step": 2}


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_log_that_cannot_be_written_warns_once(caplog, capsys):
    with LogFile().recording() as log:
        log.open(Path("/dev/full"))
        for _ in range(3):
            logging.getLogger("tell").info("A line.")
    assert caplog.text.count("No space left on device") == 1 and not capsys.readouterr().err


@pytest.mark.parametrize("name", ["train", "ingest"])
def test_every_file_reaches_the_disk_before_it_gets_its_name(tasks, tmp_path, name):
    def watch():
        flushed, fsync, replace = set(), os.fsync, os.replace

        def noting(descriptor):
            status = os.fstat(descriptor)
            flushed.add((status.st_ino, status.st_size, status.st_mtime_ns))
            fsync(descriptor)

        def checking(source, target):
            status = Path(source).stat()
            if ".ingest" not in Path(target).parts:
                print("flushed:", (status.st_ino, status.st_size, status.st_mtime_ns) in flushed, target)
            replace(source, target)

        os.fsync, os.replace = noting, checking

    ended = run_forked(tasks[name].command, tmp_path, watch)
    assert ended.code == 0 and ended.said.count("flushed: True") > 20 and "flushed: False" not in ended.said
