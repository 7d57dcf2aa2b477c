"""An archive needs neither its run folder, nor its training data, nor a network."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT, record, tiny_config, write_corpus

# Ends the process at the first attempt, which no library can catch, and before anything is sent.
WITHOUT_NETWORK = """
import os, sys
def refuse(event, details):
    if event in ("socket.getaddrinfo", "socket.connect"):
        print("It asked for the network:", details, file=sys.stderr)
        os._exit(3)
sys.addaudithook(refuse)
from tell.commands import main
sys.exit(main())
"""


@pytest.mark.slow
def test_it_captions_the_same_elsewhere_and_offline(tell, tmp_path):
    corpus = write_corpus(tmp_path / "corpus", [record("Ann Lee smiles.")])
    changes = {"model.contexts": ["image", "article"], "trainer.num_epochs": 1}
    Path("config.json").write_text(json.dumps(tiny_config(changes | {"dataset_reader": {"path": "corpus"}})))
    assert tell("train", "config.json", "-s", "run").code == 0
    shutil.copy(corpus / "a.png", "photo.png")
    Path("story.txt").write_text("Ann Lee won a prize.")
    command = ["caption", "--image", "photo.png", "--article", "story.txt", "--json", "--model"]
    expected = tell(*command, "run").json

    shutil.move("run/model.tar.gz", "moved.tar.gz")
    for folder in ("run", "corpus"):
        shutil.rmtree(folder)
    # HF_HUB_OFFLINE is unset, since it could only hide an attempt.
    settings = {"PYTHONPATH": str(ROOT), "TELL_CACHE": "empty", "HF_HUB_OFFLINE": "0"}
    program = [sys.executable, "-c", WITHOUT_NETWORK, *command, "moved.tar.gz"]
    done = subprocess.run(program, env=os.environ | settings, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)[0]["caption"] == expected[0]["caption"] and "warning" not in done.stderr
