"""An archive on the Hugging Face hub, which here is a server on loopback."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from huggingface_hub import constants

import tell
from tell.common.errors import TellError
from tests.stories import STORY, draw
from tests.support import generator_model


class _Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.seen.append(self.path)
        is_known = self.path.startswith("/desk/captions/resolve/") and self.path.endswith("/model.tar.gz")
        content = self.server.archive.read_bytes() if is_known else b""
        self.send_response(200 if is_known else 404)
        found = (
            {"ETag": '"1234"', "X-Repo-Commit": "a" * 40} if is_known else {"X-Error-Code": "RepoNotFound"}
        )
        for name, value in (found | {"Content-Length": str(len(content))}).items():
            self.send_header(name, value)
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(make_archive, generators, monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Hub) as server:
        server.archive = make_archive(model=generator_model(generators["bart"]), window="lead")
        server.seen, address = [], f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_an_archive_loads_by_name_and_is_fetched_once(hub):
    expected = tell.load(hub.archive.parent).caption(STORY, draw())
    assert tell.load("desk/captions@v2").caption(STORY, draw()) == expected
    assert "/desk/captions/resolve/v2/model.tar.gz" in hub.seen
    hub.seen.clear()
    assert tell.load("hf://desk/captions@v2").caption(STORY, draw()) == expected and not hub.seen


def test_an_unknown_name_is_explained_and_a_mistyped_path_is_sent_nowhere(hub):
    Path("mine").mkdir()
    for name in ("mine/bset", "runs/best", "out/model.tar.gz", "a/b/c", "extractiv"):
        with pytest.raises(TellError, match=r"no such run folder.*extractive"):
            tell.load(name)
    assert not hub.seen
    with pytest.raises(TellError, match=r"hub gives no model\.tar\.gz for 'desk/other'"):
        tell.load("desk/other")
