"""The model that comes with tell."""

import json
from pathlib import Path

import pytest
from matplotlib import get_data_path
from PIL import Image

import tell as library
from tell import resolver
from tell.config import load_config, resolve
from tell.config.experiments import experiments
from tell.models.archive import read_archive
from tell.models.model import Recipe
from tell.resolver import DEFAULT_ARCHIVE
from tell.training.experiment import load_training_config
from tests.support import ROOT

PORTRAIT = Path(get_data_path(), "sample_data", "grace_hopper.jpg")
STORY = """Navy honours a pioneer of computing

Grace Hopper, a rear admiral in the Navy, was honoured in Boston on Friday.

Crowds later watched the sun set over Boston Harbor."""
OPEN_SOURCES = ("18f", "chihacknight", "dta", "openglam", "openscapes", "openstax")


def test_it_is_small_and_is_what_its_config_and_its_card_say():
    saved = read_archive(DEFAULT_ARCHIVE)
    assert DEFAULT_ARCHIVE.stat().st_size <= 10**7 and all("lora_" in name for name in saved.weights)
    theirs = resolve(Recipe, saved.config)
    for name, keys in (("corpus/vlm", ("window",)), ("default", ("model", "search", "data_loader"))):
        ours = resolve(Recipe, load_config(experiments()[name], allow_unset=True))
        assert all(ours[key] == theirs[key] for key in keys)
    assert saved.config["dataset_reader"] == {"type": "corpus", "path": "corpus"}
    card = DEFAULT_ARCHIVE.with_name("README.md").read_text("utf-8")
    assert all(each in card for each in (ours["model"]["name"], *OPEN_SOURCES))


def test_its_labels_are_all_of_openly_licensed_sources():
    lines = (ROOT / "expt/default/labels.jsonl").read_text("utf-8").splitlines()
    assert len(lines) > 1000 and all(json.loads(line)["id"].startswith(OPEN_SOURCES) for line in lines)


def test_its_download_is_announced_before_it_starts(monkeypatch, caplog):
    for is_cached in (True, False):
        monkeypatch.setattr(resolver, "is_cached", lambda name, answer=is_cached: answer)
        resolver.resolve_model("default", resolver.ModelOptions())
        assert ("SmolVLM-500M-Instruct, which is now downloaded" in caplog.text) != is_cached


def test_the_recipe_for_an_archive_starts_from_it_wherever_it_is_run():
    config, start = load_training_config(experiments()["corpus/vlm"], allow_unset=True)
    assert resolve(Recipe, config)["start_from"] == str(start.source) == str(DEFAULT_ARCHIVE)


def test_it_has_no_corpus_of_its_own_to_evaluate(tell):
    assert "default needs a corpus" in tell("evaluate", "default").err


@pytest.mark.slow
def test_it_is_the_default_and_writes_of_the_photo_with_the_articles_or_the_editors_names(tell, caplog):
    model, blank = library.load(), Image.linear_gradient("L").convert("RGB")
    portrait, other = model.caption(STORY, [PORTRAIT, blank])
    assert "Grace Hopper" in portrait.text and not portrait.flags and other.text != portrait.text
    hinted = model.caption("The Navy honoured one of its officers.", PORTRAIT, names=["Ada Quill"])
    assert "Ada Quill" in hinted.text and len(hinted.text.split()) > 4 and not hinted.flags
    assert "other pretrained weights" not in caplog.text

    Path("story.txt").write_text(STORY)
    assert "Grace Hopper" in tell("caption", "--image", PORTRAIT, "--article", "story.txt").out
