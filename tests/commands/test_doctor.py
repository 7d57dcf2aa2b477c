import json
import shlex
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest

from tell import diagnosis
from tell.encoders.frozen import FACENET
from tell.evaluation import meteor
from tests.ingest.photos.desk import needs_exiftool
from tests.support import ROOT


def by_name(findings):
    return {each.name: each for each in findings}


@pytest.mark.slow
def test_every_topic_is_reported_and_nothing_is_fetched_or_written(tell, tmp_path, monkeypatch):
    for name in ("TELL_CACHE", "HF_HOME", "HF_HUB_CACHE", "TORCH_HOME"):
        monkeypatch.setenv(name, str(tmp_path / name))
    checks = tell("doctor", "--json").json["checks"]
    status = {each["name"]: each["status"] for each in checks}
    assert {status[name] for name in ("torch", "precision", "spaCy model", "serve")} == {"ok"}
    assert {each["status"] for each in checks if each["topic"] == "weights"} == {"missing"}
    assert all(each["mend"] for each in checks if each["status"] != "ok")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("torch", "reason"),
    [("raise OSError('no libcudnn')", "no libcudnn"), ("import os; os._exit(132)", "status 132")],
)
def test_a_torch_that_fails_or_crashes_is_a_finding(tell, tmp_path, monkeypatch, torch, reason):
    (tmp_path / "torch.py").write_text(torch)
    monkeypatch.syspath_prepend(tmp_path)
    outcome = tell("doctor")
    assert outcome.code == 0 and reason in outcome.out and "--force-reinstall torch" in outcome.out
    assert "en_core_web_lg" in outcome.out and "No problems" not in outcome.out


def test_it_runs_with_no_library_at_all(tmp_path, monkeypatch):
    (tmp_path / "torch.py").write_text("raise ImportError")  # -S does not reach the second process
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    command = [sys.executable, "-S", "-m", "tell", "doctor", "--json"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert not report["ok"] and all(each["mend"] for each in report["checks"] if each["status"] != "ok")


def test_absent_and_out_of_range_libraries_get_one_command(monkeypatch):
    declared = ["numpy<1", "absent-library>=1", "pytest", 'another; extra == "dev"']
    monkeypatch.setattr(metadata, "requires", lambda name: declared)
    found = by_name(diagnosis.dependencies())["dependencies"]
    assert found.status == "problem" and "absent-library is not installed" in found.found
    assert shlex.split(found.mend)[-3:] == ["install", "numpy<1", "absent-library>=1"]


def test_java_that_is_absent_or_does_not_run(monkeypatch):
    assert diagnosis.java().status == "missing"
    monkeypatch.setattr(meteor, "find_java", lambda: shutil.which("false"))
    assert "does not run" in diagnosis.java().found


def test_java_that_runs(java):
    assert diagnosis.java().is_ok and "version" in diagnosis.java().found


def test_a_spacy_model_for_another_spacy(monkeypatch):
    assert diagnosis.spacy_model().is_ok
    monkeypatch.setattr(metadata, "version", {"spacy": "3.8.2", "en_core_web_lg": "3.5.0"}.get)
    assert "3.5.0 is not for spaCy 3.8.2" in diagnosis.spacy_model().found


def test_a_cache_that_is_full_or_cannot_be_made(monkeypatch):
    usage = shutil.disk_usage(".")
    for free, status in ((10**9, "problem"), (10**10, "ok")):
        monkeypatch.setattr(shutil, "disk_usage", lambda path, free=free: usage._replace(free=free))
        assert by_name(diagnosis.disks())["feature cache"].status == status
    Path("file").touch()
    monkeypatch.setenv("TELL_CACHE", "file/cache")
    found = by_name(diagnosis.disks())["feature cache"]
    assert "cannot be written" in found.found and "TELL_CACHE" in found.mend


def test_weights_count_as_cached_where_the_remedy_says_to_put_them(tmp_path, monkeypatch, finished_run):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    found = by_name(diagnosis.weights())
    assert found["timm/resnet18.a1_in1k"].is_ok and not found[FACENET.name].is_ok
    place = Path(found[FACENET.name].mend.partition(" as ")[2])
    place.parent.mkdir(parents=True)
    place.write_bytes(b"weights")
    assert by_name(diagnosis.weights())[FACENET.name].is_ok


def test_a_driver_that_torch_cannot_use(tmp_path, monkeypatch):
    monkeypatch.setenv("ACCELERATE_USE_CPU", "true")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert by_name(diagnosis.hardware())["device"].is_ok
    Path("nvidia-smi").touch(0o755)
    assert "torch finds no GPU" in by_name(diagnosis.hardware())["device"].found


def test_exiftool_that_is_absent_or_does_not_run(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert diagnosis.exiftool().status == "missing" and "apt install" in diagnosis.exiftool().mend
    Path("exiftool").touch(0o755)
    assert "does not run" in diagnosis.exiftool().found


@needs_exiftool
def test_exiftool_that_runs():
    assert diagnosis.exiftool().is_ok
