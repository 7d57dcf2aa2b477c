"""Downloads, from a server on loopback."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tell.common import TellError
from tell.config import build
from tell.encoders import Detector, Embedder
from tell.encoders.frozen import find_weights

CONTENT = b"some weights"
NAME = f"net-{hashlib.sha256(CONTENT).hexdigest()[:8]}.pth"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        case = self.path.split("/")[1]
        self.send_response({"moved": 302, "gone": 404}.get(case, 200))
        self.send_header("Location", f"/whole/{NAME}")
        self.send_header("Content-Type", "text/html" if case == "portal" else "application/octet-stream")
        self.send_header("Content-Length", str(len(CONTENT) + (case == "cut")))
        self.end_headers()
        self.wfile.write(CONTENT.upper() if case == "changed" else CONTENT)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as listening:
        threading.Thread(target=listening.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{listening.server_port}"
        listening.shutdown()


def test_a_file_is_downloaded_once_to_where_torch_keeps_them(server, tmp_path):
    path = find_weights(None, f"{server}/moved/{NAME}")
    assert path == tmp_path / "hub/checkpoints" / NAME and path.read_bytes() == CONTENT
    assert find_weights(None, f"{server}/gone/{NAME}") == path


@pytest.mark.parametrize(
    ("case", "reason"),
    [("gone", "404"), ("portal", "a web page"), ("cut", "closed"), ("changed", "wrong checksum")],
)
def test_a_bad_download_is_not_kept(server, tmp_path, case, reason):
    with pytest.raises(TellError, match=f"{reason}.*save it as .*{NAME}"):
        find_weights(None, f"{server}/{case}/{NAME}")
    assert not list((tmp_path / "hub/checkpoints").iterdir())


@pytest.mark.parametrize(
    ("kind", "name", "file", "key"),
    [
        (Embedder, "torchvision", "resnet152-394f9c45.pth", "objects.embedder"),
        (Embedder, "facenet", "20180402-114759-vggface2.pt", "faces.embedder"),
        (Detector, "yolov3_spp", "yolov3-spp-ultralytics.pt", "objects.detector"),
    ],
)
def test_weights_that_cannot_be_had_say_how_to_get_them(torch_home, kind, name, file, key):
    with pytest.raises(TellError, match=rf"https://\S+/{file} .*hub/checkpoints/{file}.*{key}\.weights"):
        build(kind, name).weights_digest()
    with pytest.raises(TellError, match=rf"absent\.pt: there is no such file.*https://\S+/{file}"):
        build(kind, {"type": name, "weights": "absent.pt"}).weights_digest()
