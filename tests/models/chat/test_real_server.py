"""`chat:NAME` against `transformers serve`, with a real model."""

import json
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx2
import pytest
from huggingface_hub import snapshot_download

from tell import load
from tell.common import TellError
from tests.serving.conftest import serve  # noqa: F401
from tests.serving.support import encoded, marked_photo
from tests.support import record, write_corpus
from tests.vlms import SMOLVLM

# So small a model rambles on a whole article.
CHEAP = {"attempts": 1, "max_tokens": 40, "prompt.template": "Say in three words what this shows."}


@pytest.fixture
def real_server(tmp_path):
    """Its model's name, and its address. The model is told to read one tile, and not seventeen."""
    folder = tmp_path / "smolvlm"
    folder.mkdir()
    for file in Path(snapshot_download(SMOLVLM, ignore_patterns=["onnx/*"])).iterdir():
        if file.name == "preprocessor_config.json":
            (folder / file.name).write_text(
                json.dumps(json.loads(file.read_text()) | {"do_image_splitting": False})
            )
        else:
            (folder / file.name).symlink_to(file)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [Path(sys.executable).with_name("transformers"), "serve", folder, "--host", "127.0.0.1"]
    command += ["--port", str(port), "--device", "cpu", "--dtype", "float32"]
    with Path("server.log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        try:
            deadline = time.monotonic() + 400
            while not _is_up(port):
                assert process.poll() is None and time.monotonic() < deadline, Path("server.log").read_text()
                time.sleep(1)
            yield f"chat:{folder}", f"http://127.0.0.1:{port}/v1"
        finally:
            process.terminate()


def _is_up(port):
    with suppress(httpx2.TransportError):
        return httpx2.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success
    return False


@pytest.mark.slow
def test_caption_evaluate_serve_and_python_agree(tell, real_server, request):
    name, url = real_server
    options = ("--base-url", url, "-o", json.dumps(CHEAP), "--json")
    corpus = write_corpus(Path("corpus"), [record("Two squares.")])
    (corpus / "a.png").write_bytes(marked_photo(kind="PNG"))

    (result,) = tell("caption", "--model", name, corpus, *options).json
    assert result["caption"]
    scores = tell("evaluate", name, corpus, *options, "--spacy-model", "none", "--output-dir", "out").json
    assert json.loads(Path("out/generations.jsonl").read_text())["generation"] == result["caption"]
    assert scores["usage"]["cached"] == 1

    with pytest.raises(TellError, match="There is no model 'other'"):
        load("chat:other", base_url=url).caption("Some text.", "photo.jpg")
    model = load(name, base_url=url, overrides=CHEAP | {"cache": False})
    assert model.caption("Some text.", corpus / "a.png").text == result["caption"]
    client = request.getfixturevalue("serve")(model)
    body = {"article": "Some text.", "image": encoded((corpus / "a.png").read_bytes())}
    assert client.post("/api/caption", json=body).json()["photos"][0]["caption"] == result["caption"]
    assert model.usage["requests"] == 2 and model.usage["prompt_tokens"] > 2 * 64
