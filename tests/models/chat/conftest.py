from pathlib import Path

import pytest
from PIL import Image

from tests.models.chat.mock import MockServer
from tests.support import record, write_corpus


@pytest.fixture(autouse=True)
def own_settings(isolated, tmp_path, monkeypatch):
    """No reply outlasts its test, and no test can reach the user's own server."""
    monkeypatch.setenv("TELL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name in ("OPENAI_BASE_URL", "OPENAI_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    Path("story.txt").write_text("Bridge opens\n\nMayor Ann Lee opened the bridge in Leeds on Monday.")
    Image.new("RGB", (64, 48), "blue").save("photo.jpg")


@pytest.fixture
def server(monkeypatch):
    mock = MockServer()
    monkeypatch.setenv("OPENAI_BASE_URL", mock.url)
    yield mock
    mock.stop()


@pytest.fixture
def corpus(tmp_path):
    """Six test photos, and three for training."""
    records = [
        record(
            f"Caption {n}.", f"{n}.png", f"This is story {n}.", id=f"s{n}", split="test" if n < 6 else "train"
        )
        for n in range(9)
    ]
    folder = write_corpus(tmp_path / "corpus", records)
    for n in range(9):
        Image.new("RGB", (64, 48), (n * 20, 0, 0)).save(folder / f"{n}.png")
    return folder
