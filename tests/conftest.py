import json
import logging
import shutil
import sys
from typing import NamedTuple

import pytest
from hypothesis import settings

from tell.commands import main
from tell.evaluation import meteor
from tell.training.workflow import train
from tests.support import BART, T5, tiny_config

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    """Tests share one feature store, which is never the user's."""
    folder = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TELL_CACHE", str(folder))
        patch.delenv("TELL_CORPUS", raising=False)
        yield folder
    shutil.rmtree(folder)


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    logger = logging.getLogger("tell")
    logger.handlers, logger.propagate = [], True
    logger.setLevel(logging.DEBUG)


@pytest.fixture(autouse=True)
def without_java(request, monkeypatch):
    """METEOR takes seconds to start, so only tests that ask for `java` get it."""
    if "java" not in request.fixturenames:
        monkeypatch.setattr(meteor, "find_java", lambda: None)


@pytest.fixture
def java():
    if not meteor.find_java():
        pytest.skip("METEOR needs Java")


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def tell(capsys):
    """Runs a command in this process. An exception that would print a traceback fails the test."""

    def run(*arguments):
        capsys.readouterr()
        try:
            code = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            code = stop.code
        return Outcome(code, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def finished_run(tmp_path_factory, cache):
    """Read-only. Use `run` for a copy to change."""
    folder = tmp_path_factory.mktemp("runs") / "tiny"
    train(tiny_config(), folder)
    return folder


@pytest.fixture(scope="session")
def generators(tmp_path_factory):
    """The folders of a tiny BART and a tiny T5, with random weights and the real tokenisers."""
    import torch
    from transformers import AutoConfig, AutoModelForSeq2SeqLM, AutoTokenizer

    bart = {
        "encoder_layers": 2,
        "decoder_layers": 2,
        "encoder_ffn_dim": 16,
        "decoder_ffn_dim": 16,
        "init_std": 0.3,
    }
    bart |= {"encoder_attention_heads": 2, "decoder_attention_heads": 2}
    t5 = {"num_layers": 2, "num_decoder_layers": 2, "num_heads": 2, "d_kv": 8, "d_ff": 16}
    folders = {}
    for kind, name, sizes in (("bart", BART, bart), ("t5", T5, t5)):
        folders[kind] = str(tmp_path_factory.mktemp(kind))
        torch.manual_seed(0)
        config = AutoConfig.from_pretrained(name, d_model=16, **sizes)
        AutoModelForSeq2SeqLM.from_config(config).save_pretrained(folders[kind])
        AutoTokenizer.from_pretrained(name).save_pretrained(folders[kind])
    return folders


@pytest.fixture
def run(finished_run, tmp_path):
    return shutil.copytree(finished_run, tmp_path / "run")
