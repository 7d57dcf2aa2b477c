"""The example plugin, installed and used as its page in the manual says."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from tell.common import TellError
from tell.config import build, import_plugins
from tell.data import DatasetReader, Paragraph, Photo
from tests.support import ROOT

PLUGIN = ROOT / "examples/plugin"
CAPTIONS = {"sport": "The match", "arts": "A play"}


@pytest.fixture(scope="module")
def site_packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugin")
    source = shutil.copytree(PLUGIN, folder / "source")  # a build writes beside its source
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"]
    install = [sys.executable, "-m", "pip", "install", "-q", *offline, "--target", folder / "site", source]
    subprocess.run(install, check=True)
    return folder / "site"


@pytest.fixture
def installed(site_packages, monkeypatch):
    monkeypatch.syspath_prepend(site_packages)


def test_a_model_learns_through_the_installed_reader_and_encoder(installed, tell, monkeypatch):
    """The posts differ only in their section, so only the plugin's encoder can tell the captions apart."""
    Path("posts").mkdir()
    Image.new("RGB", (64, 48), "red").save("posts/a.png")
    for number in range(16):
        for section, caption in CAPTIONS.items():
            post = f'---\ntitle: Today\nsection: {section}\n---\nIt was busy.\n\n![](a.png "{caption}")\n'
            Path(f"posts/{section}-{number}.md").write_text(post)
    monkeypatch.setenv("POSTS", "posts")
    smaller = {
        "dataset_reader.held_out": 0.2,
        "model.decoder": {"width": 16, "heads": 2, "ffn_width": 16, "kernel_sizes": [3], "band_factor": 4},
        "search.max_tokens": 5,
        "data_loader": {"batch_size": 8, "examples_per_epoch": 480},
        "trainer.optimizer.lr": 0.01,
        "trainer.num_epochs": 1,
    }
    assert tell("train", PLUGIN / "config.yaml", "-s", "run", "-o", json.dumps(smaller), "--json").json
    assert tell("evaluate", "run/model.tar.gz", "--json").json
    lines = [json.loads(line) for line in Path("generations.jsonl").read_text().splitlines()]
    assert {(line["caption"], line["generation"]) for line in lines} == {(x, x) for x in CAPTIONS.values()}


POST = """---
title: 1984
tags: [a, b]
---
The *mayor* spoke
at [noon](x). ![Her \\*café\\*](my%20photo.jpg)

![alt](/b.jpg "On stage") ![](c.jpg)
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_reader_keeps_page_order_and_no_caption_in_the_text(installed, tmp_path, encoding):
    import_plugins()
    (folder := tmp_path / "2024").mkdir()
    (folder / "post.md").write_text(POST, encoding=encoding, newline="\r\n")
    (article,) = build(DatasetReader, {"type": "markdown", "path": "."}).read()
    assert (article.title, article.id, article.extra) == ("1984", "2024/post.md", {"tags": ["a", "b"]})
    assert article.body == [
        Paragraph("The mayor spoke at noon."),
        Photo(folder / "my photo.jpg", "Her *café*"),
        Photo(tmp_path / "b.jpg", "On stage"),
        Photo(folder / "c.jpg"),
    ]


def test_the_reader_names_a_bad_post_and_an_empty_folder(installed):
    import_plugins()
    reader = build(DatasetReader, {"type": "markdown", "path": "."})
    with pytest.raises(TellError, match=r"no \.md files"):
        reader.corpus()
    Path("bad.md").write_text("---\ntitle: [\n---\n")
    with pytest.raises(TellError, match=r"bad\.md"):
        reader.corpus()
