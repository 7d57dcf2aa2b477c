"""What MODEL and the options of a prompt may be."""

import json
from pathlib import Path

import pytest

from tell import load
from tell.api import Caption, Captioner
from tell.common import TellError
from tell.data.prompt import Prompt
from tell.models.captioner import ModelCaptioner
from tell.training.workflow import train
from tests.vlms import IMAGE_SIZE, tiny_vlm, vlm_section

QUICK = ("--spacy-model", "none", "--output-dir", "out")


@Captioner.register("test_passage", exist_ok=True)
class PassageCaptioner(Captioner):
    """Has no constructor."""

    needs_pixels = False

    def caption(self, examples):
        return [Caption(each.passage.text) for each in examples]


@Captioner.register("test_own_keys", exist_ok=True)
class OwnKeys(Captioner):
    def __init__(self, window: int = 3, prompt: str = "Say"):
        self.window, self.prompt = window, prompt

    def caption(self, examples):
        return [Caption(f"{self.prompt} {self.window}") for _ in examples]


@pytest.fixture
def prompts(monkeypatch):
    texts, real = [], Prompt.text
    monkeypatch.setattr(Prompt, "text", lambda *arguments: texts.append(real(*arguments)) or texts[-1])
    return texts


def test_a_plugin_takes_a_window_unless_the_key_is_its_own():
    for overrides in ({"window.max_words": 1}, {"window": {"type": "nearby", "max_bytes": 12}}):
        assert load("test_passage", overrides=overrides).caption("story.txt").text == "Bridge opens"
    assert load("test_own_keys", overrides={"window": 5}).caption("story.txt", "photo.jpg").text == "Say 5"


def test_a_plugins_evaluation_goes_on_where_it_stopped(tell, corpus, monkeypatch):
    real, calls = PassageCaptioner.caption, []

    def caption(self, examples):
        calls.append(examples)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return real(self, examples)

    monkeypatch.setattr(PassageCaptioner, "caption", caption)
    command = ("evaluate", "test_passage", corpus, *QUICK, "--batch-size", 2)
    assert tell(*command).code == 130
    assert "Going on after the 4 photos" in tell(*command).err and len(calls) == 4


@pytest.mark.parametrize(
    ("model", "options", "said"),
    [
        ("extractive", {"style": "ap"}, "has no prompt"),
        ("test_own_keys", {"language": "German"}, "has no prompt"),
        ("extractive", {"base_url": "http://127.0.0.1/v1"}, "not behind a server"),
        ("chat", {}, "chat:NAME"),
        ("vlm:", {}, "vlm:NAME"),
        ("vlm:a/b", {"weights": "best.th"}, "has no weights"),
        ("chat:m", {"style": "app"}, "no style or file 'app'"),
        ("chat:m", {"style": "photo.jpg"}, "text"),
        ("chat:m", {"examples": "nowhere"}, "no corpus here"),
        ("chat:m", {"style": "ap", "overrides": {"prompt.template": "$text"}}, r"has no \$style"),
    ],
)
def test_a_wrong_choice_is_explained(server, model, options, said):
    with pytest.raises(TellError, match=said):
        load(model, **options)


def test_a_vlm_captions_and_is_scored_as_it_is(tell, corpus, prompts):
    model, small = f"vlm:{tiny_vlm('smolvlm')}", {"model.image_size": IMAGE_SIZE, "search.max_tokens": 3}
    result = load(model, overrides=small, style="ap").caption("story.txt", "photo.jpg", names=["Bo Chen"])
    assert result.missing_hints == ("Bo Chen",) and "Bo Chen" not in result.text
    assert "AP style" in prompts[0] and "Bo Chen" in prompts[0]
    scores = tell("evaluate", model, corpus, *QUICK, "--json", "-o", json.dumps(small)).json
    assert f"|model:{model}|prompt:" in scores["signature"] and "grounded=True" in scores["signature"]


def test_a_trained_vlm_takes_the_options_and_prefers_sound_captions(tell, corpus, prompts, monkeypatch):
    config = {
        "dataset_reader": {"type": "synthetic", "train": 1, "valid": 1, "test": 1},
        "window": {"type": "nearby", "max_bytes": 50},
        "model": vlm_section("smolvlm"),
        "search": {"type": "beam", "beam_size": 3, "n_best": 3, "max_tokens": 2},
        "trainer": {"num_epochs": 1, "sample_captions": 0, "device": "cpu"},
    }
    train(config, Path("chat"))  # a name that is also a kind of captioner
    scores = tell("evaluate", "chat", corpus, *QUICK, "--json", "--language", "Welsh").json
    assert "Write in Welsh" in prompts[-1] and "|model:vlm:" in scores["signature"]

    model = load("chat/model.tar.gz", examples=corpus)
    captioner = model.pipeline.captioner
    assert isinstance(captioner, ModelCaptioner)
    texts = iter(["Barack Obama waves.", "", "Ann Lee waves."])
    monkeypatch.setattr(captioner.model.decoder.tokenizer, "decode", lambda ids: next(texts))
    result = model.caption("story.txt", "photo.jpg")
    assert (result.text, result.alternatives) == ("Ann Lee waves.", ("Barack Obama waves.", ""))
    assert "Caption 7." in prompts[-1]
