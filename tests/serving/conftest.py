import json
import socket
import threading
from contextlib import ExitStack

import httpx2
import pytest

from tell.api import LoadedModel, load
from tell.api.pipeline import Pipeline
from tell.config import load_config
from tell.data.example import LeadWindow
from tell.serving.app import Server
from tell.serving.guard import Access, Limits, listen
from tell.serving.service import Service, make_fetcher
from tell.training.workflow import train
from tests.serving.support import STORY, WORDS_READ, Echo, marked_photo
from tests.support import RESNET, SAMPLE
from tests.web import Clock, Site, loopback_resolver


@pytest.fixture(scope="session")
def sample_run(tmp_path_factory, cache):
    """The demo's model, on less data, and with faces and objects too."""
    changes = {
        "dataset_reader": {"type": "synthetic", "train": 12, "valid": 1, "test": 3},
        "model.contexts": ["image", "article", "faces", "objects"],
        "model.decoder.width": 32,
        "search": {"type": "beam", "beam_size": 3, "n_best": 3, "max_tokens": 12},
        "data_loader.batch_size": 4,
        "trainer.optimizer.lr": 0.008,
        "trainer.num_epochs": 12,
        "trainer.sample_captions": 0,
        "trainer.device": "cpu",
    }
    for kind, channel in (("objects", 0), ("faces", 2)):
        detector = {"type": "test_colour", "channel": channel}
        changes[f"model.encoders.{kind}"] = {"type": kind, "detector": detector, "embedder": RESNET}
    folder = tmp_path_factory.mktemp("runs") / "sample"
    train(load_config(SAMPLE, json.dumps(changes)), folder)
    return folder


@pytest.fixture(scope="session")
def sample_model(sample_run):
    model = load(sample_run / "model.tar.gz", batch_size=4)
    model.caption(STORY, marked_photo())  # loads its pretrained networks, before `serve` fences the hub off
    return model


@pytest.fixture(scope="session")
def extractive(cache):
    return load("extractive")


@pytest.fixture
def echo():
    """A model whose `captioner` the test can watch and hold."""
    captioner = Echo()
    model = LoadedModel("echo", Pipeline(captioner, LeadWindow(WORDS_READ, "goodnews"), {}), batch_size=4)
    model.captioner = captioner
    yield model
    model.captioner.go.set()


@pytest.fixture
def site(serve):
    """After `serve`, so that its port is one that may be reached."""
    with Site() as site:
        yield site


@pytest.fixture
def serve(monkeypatch):
    """Starts a real server on loopback, and gives a client of it. It can reach only the test's sites."""
    bound, bind, connect = set(), socket.socket.bind, socket.create_connection

    def recording_bind(self, address):
        bind(self, address)
        bound.add(self.getsockname())

    def fenced_connect(address, *arguments, **options):
        assert address in bound, f"{address} is not this test's server"
        return connect(address, *arguments, **options)

    def start(model, access=None, allow=(), **limits):
        clock = Clock()
        fetcher = make_fetcher(allow, resolver=loopback_resolver, clock=clock, sleep=clock.sleep)
        limits = Limits(**{"requests": 32, "bytes": 5 * 10**6, "pixels": 8 * 10**6} | limits)
        service = Service(model, stack.enter_context(fetcher), limits)
        monkeypatch.setattr(socket, "create_connection", fenced_connect)
        listener = stack.enter_context(listen("127.0.0.1", 0))
        server = Server(service, access or Access())
        thread = threading.Thread(target=server.run_on, args=(listener,))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread.start()
        stack.callback(thread.join)
        stack.callback(setattr, server, "should_exit", True)
        client = stack.enter_context(httpx2.Client(base_url=url, timeout=120, trust_env=False, verify=False))
        client.server, client.url = server, url
        return client

    monkeypatch.setattr(socket.socket, "bind", recording_bind)
    with ExitStack() as stack:
        yield start
