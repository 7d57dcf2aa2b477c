import json
import math
import random
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from tell import score
from tell.common import ConfigurationError, DataError, TellError
from tell.evaluation import Metric, Score
from tell.text.readability import reading_ease, type_token_ratio
from tests.evaluation.lines import line, system, write_lines
from tests.support import ROOT

CAPTIONS = st.lists(st.sampled_from("abcd"), max_size=8).map(" ".join)
SIGLIP = "google/siglip-base-patch16-224"


def text_scores(references, texts):
    rows = [{"caption": each, "generation": text} for each, text in zip(references, texts, strict=True)]
    return score(rows, spacy_model="none")


def test_punctuation_is_ignored_and_case_is_not():
    references = ["one two, three four.", "five six seven eight"]
    assert text_scores(references, ["one two three four", "five six seven eight!"])["CIDEr"] == pytest.approx(
        10
    )
    assert text_scores(references, [each.upper() for each in references])["ROUGE"] == 0


@pytest.mark.parametrize(
    ("references", "texts"), [(["a b"], ["a b"]), (["", "."], ["a", ""]), (["a", "b"], ["", ""])]
)
def test_empty_and_single_captions_give_a_cider_of_zero(references, texts):
    assert text_scores(references, texts)["CIDEr"] == 0


@given(
    st.lists(
        st.tuples(st.lists(CAPTIONS.filter(bool), min_size=1, max_size=4), CAPTIONS), min_size=2, max_size=5
    )
)
def test_any_number_of_references_score_as_in_the_toolkit(photos):
    truths = {row: references for row, (references, _) in enumerate(photos)}
    guesses = {row: [text] for row, (_, text) in enumerate(photos)}
    expected = [*Bleu(4).compute_score(truths, guesses, 0)[0]]
    expected += [each.compute_score(truths, guesses)[0] for each in (Rouge(), Cider())]
    scores = text_scores(*zip(*photos, strict=True))
    keys = ("BLEU-1", "BLEU-2", "BLEU-3", "BLEU-4", "ROUGE", "CIDEr")
    assert [scores[key] for key in keys] == pytest.approx(expected)


def counts(protocol, truth, guess):
    row = {"caption": f"Ann Ann Rome {truth[0]}", "generation": f"Ann rome {guess[0]}"}
    row |= {"caption_names": ["Ann", "Ann", "Rome"], "generated_names": ["Ann", "rome"]}
    for side, (text, label) in (("caption", truth), ("generated", guess)):
        row[f"{side}_entities"] = [{"text": text, "label": label}]
    scores = score([row], protocol=protocol)
    return {
        key: [each["count"], each["total"]]
        for key, each in scores.items()
        if " - " in key and isinstance(each, dict)
    }


@pytest.mark.parametrize("protocol", ["tell", "loose"])
def test_names_match_exactly_and_unclipped(protocol):
    found = counts(protocol, ("Paris", "GPE"), ("Paris", "GPE"))
    assert (found["All names - recall"], found["All names - precision"]) == ([2, 3], [1, 2])


@pytest.mark.parametrize(
    ("truth", "guess", "strict", "loose", "loose_people"),
    [
        (("Paris", "PERSON"), ("Paris", "PERSON"), 1, 1, 1),
        (("Paris", "PERSON"), ("Paris", "GPE"), 0, 1, 0),
        (("Søren O’Dvořák", "PERSON"), ("soren o'DVORAK", "PERSON"), 0, 1, 1),
        (("Łódź Straße", "PERSON"), ("Lodz Strasse", "PERSON"), 0, 1, 1),
        (("李明", "PERSON"), ("王芳", "PERSON"), 0, 0, 0),
    ],
)
def test_the_two_protocols(truth, guess, strict, loose, loose_people):
    assert counts("tell", truth, guess)["Entity all - recall"] == [strict, 1]
    assert counts("loose", truth, guess)["Entity all - recall"] == [loose, 1]
    assert counts("loose", truth, guess)["Entity person - recall"] == [loose_people, 1]


@pytest.mark.parametrize(
    ("text", "ratio"),
    [
        ("", 0),
        ("?!", 0),
        ("The dog saw the dog.", 4 / 5),
        ("It is in Rome. It rained in Rome.", 5 / 8),
        ("Gov. Lee met Gov Ray", 1),
        ("“Go” — go — now", 6 / 7),
        ('She said "go on."', 1),
        ("one—two one", 1),
    ],
)
def test_type_token_ratio(text, ratio):
    assert type_token_ratio(text) == pytest.approx(ratio)


@pytest.mark.parametrize(
    ("text", "words_a_sentence", "syllables_a_word"),
    [
        ("", 0, 0),
        ("The cat sat down.", 4, 1),
        ("The cat sat down. The dog ran off.", 4, 1),
        ("Oh no. The cat sat down.", 6, 1),
        ("A broken window", 3, 1.7),
    ],
)
def test_reading_ease(text, words_a_sentence, syllables_a_word):
    assert reading_ease(text) == pytest.approx(
        206.835 - 1.015 * words_a_sentence - 84.6 * syllables_a_word, abs=0.006
    )


@given(st.text())
def test_any_text_has_a_style(text):
    assert 0 <= type_token_ratio(text) <= 1 and np.isfinite(reading_ease(text))


@pytest.fixture
def register(monkeypatch):
    """Metrics that a test registers are gone after it, so that they are in no other test's scores."""
    from tell.config.registry import _registry

    monkeypatch.setitem(_registry, Metric, dict(_registry[Metric]))
    monkeypatch.delitem(sys.modules, "metric_numbers", raising=False)

    def add(measure, keys=("Mine",), **members):
        members |= {"scores": list(map(Score, keys)), "measure": lambda _, generations: measure(generations)}
        Metric.register("mine")(type("Mine", (Metric,), members))

    return add


def numbered_run(folder, skill):
    noise = random.Random(0)
    lines = [
        line(f"It cost 1,{n:03}", f"It cost {1000 + n if noise.random() < skill else 7}", id=n)
        for n in range(40)
    ]
    write_lines(lines, f"{folder}/generations.jsonl")
    return np.mean([each["generation"] != "It cost 7" for each in lines])


def test_the_example_plugin_gets_intervals_tests_and_the_report(tell, register, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    good, poor = numbered_run("good", 0.9), numbered_run("poor", 0.3)
    plugin = "--include-package", "metric_numbers"
    first = tell("table", "good", "poor", "--intervals", *plugin, "--json").json["rows"][0]["scores"]
    assert first["Number precision"]["low"] < first["Number precision"]["value"] == good
    assert first["Wrong numbers"]["value"] == pytest.approx(1 - good) and "CIDEr" in first
    assert f" {100 * good:.1f} [" in tell("table", "good", "--intervals", "--columns", "numbers-p").out
    (test,) = tell("table", "good", "poor", "--against", "poor", "--columns", "numbers-p", "--json").json[
        "rows"
    ]
    assert test["difference"] == pytest.approx(good - poor) and test["p"] < 0.01
    scores = tell("score", "good/generations.jsonl", "--json").json
    assert scores["Number precision"] == {"count": 40 * good, "total": 40, "percentage": good}
    assert tell("report", "good", "poor", "-o", "r.html", "--columns", "numbers-p").code == 0
    assert "Number precision" in Path("r.html").read_text()


def test_a_mean_leaves_out_nan_and_a_metric_may_combine_its_own_terms(register):
    def combine(self, sums):
        return {"Mine": sums["Mine"][..., 0] / sums["Mine"][..., 1], "Root": np.sqrt(sums["Root"][..., 2])}

    terms = {"Mine": [1, math.nan, 2, 6], "Root": [[0, 0, 4]] * 4}
    register(lambda _: terms, ("Mine", "Root"), combine=combine, signature=lambda _: {"mine": 2})
    scores = score(system(0.5, articles=2), intervals=True)
    assert (scores["Mine"], scores["Root"], scores["intervals"]["Mine"]) == (3, 4, [1, 4])
    assert "|mine:2|" in scores["signature"]


def test_a_metric_that_cannot_measure_is_unavailable_unless_it_was_asked_for(register):
    def measure(_):
        raise TellError("The judge is away.")

    register(measure)
    assert score(system(0.5))["unavailable"]["Mine"] == "The judge is away."
    with pytest.raises(TellError, match="judge is away"):
        score(system(0.5), metrics=["mine"])


@pytest.mark.parametrize(
    ("terms", "keys"),
    [({"Mine": [1]}, ["Mine"]), ({"Other": [1, 2]}, ["Mine"]), ([1, 2], ["Mine"]), ({}, ["CIDEr"]), ({}, [])],
)
def test_a_faulty_metric_is_named(register, terms, keys):
    register(lambda _: terms, keys)
    with pytest.raises(ConfigurationError, match="'mine'"):
        score(system(0.5, articles=1))


def test_stored_terms_do_not_outlive_an_edit_to_their_plugin(tell, register, run, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    source = (
        "from tell.evaluation import Metric, Score\n"
        "@Metric.register('mine', exist_ok=True)\n"
        "class Mine(Metric):\n"
        "    scores = [Score('Mine')]\n"
        "    def measure(self, generations): return {'Mine': [%s for each in generations]}\n"
    )
    Path("first.py").write_text(source % "float(each.article is not None)")
    Path("second.py").write_text(source % "0.25")
    assert (
        tell("evaluate", run, "--spacy-model", "none", "--include-package", "first", "--json").json["Mine"]
        == 1
    )
    for package, value in (("first", 1), ("second", 0.25)):
        table = tell("table", run, "--include-package", package, "--json").json
        assert table["rows"][0]["scores"]["Mine"]["value"] == value


def test_an_unknown_metric_and_a_missing_photo_are_explained():
    with pytest.raises(ConfigurationError, match="Did you mean 'clip_score'"):
        score(system(0.5), metrics=["clipscore"])
    with pytest.raises(DataError, match="--images"):
        score([{"generation": "A dog.", "image": "gone.jpg"}], metrics=["clip_score"])


def test_clip_score_takes_a_clip_in_a_folder_and_a_caption_longer_than_it_reads():
    import torch
    import transformers

    pieces = [letter + end for end in ("", "</w>") for letter in "abcdefghijklmnopqrstuvwxyz"]
    vocabulary = {piece: n for n, piece in enumerate([*pieces, "<|startoftext|>", "<|endoftext|>"])}
    tokenizer = transformers.CLIPTokenizer(vocab=vocabulary, merges=[], model_max_length=32)
    processor = transformers.CLIPProcessor(transformers.CLIPImageProcessor(), tokenizer)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    text = sizes | {"vocab_size": 54, "max_position_embeddings": 32, "bos_token_id": 52, "eos_token_id": 53}
    torch.manual_seed(0)
    model = transformers.CLIPModel(transformers.CLIPConfig(text_config=text, vision_config=sizes)).eval()
    for part in (processor, model):
        part.save_pretrained("clip")
    colours, texts = ["red", "blue", "white", "green"], ["a dog", "two cats", "a very long one " * 9, "x"]
    images = [Image.new("RGB", (60, 40), colour) for colour in colours]
    for image, colour in zip(images, colours, strict=True):
        image.save(f"{colour}.png")
    inputs = processor(text=texts, images=images, padding=True, truncation=True, return_tensors="pt")
    with torch.no_grad():
        if model(**inputs).logits_per_image.diagonal().sum() < 0:  # or every score might be 0
            model.text_projection.weight.neg_()
            model.save_pretrained("clip")
        cosines = model(**inputs).logits_per_image.diagonal() / model.logit_scale.exp()

    rows = [{"generation": text, "image": f"{each}.png"} for text, each in zip(texts, colours, strict=True)]
    scores = score(rows, metrics=[{"type": "clip_score", "name": "./clip", "prefix": ""}])
    assert scores["CLIPScore"] == pytest.approx(2.5 * cosines.clamp(min=0).mean().item(), abs=2e-3)
    assert scores["CLIPScore"] > 0 and "clip:./clip" in scores["signature"]


@pytest.mark.slow
def test_clip_score_is_the_models_cosine_and_needs_no_reference(tell):
    import torch
    from matplotlib import get_data_path
    from transformers import AutoModel, AutoProcessor

    folder = Path(get_data_path(), "sample_data")
    texts = ["a woman in a navy uniform, before a flag.", "a plate of spaghetti."]
    rows = [{"id": n, "caption": text, "image": "grace_hopper.jpg"} for n, text in enumerate(texts)]
    flags = (
        "--metric",
        f'{{type: "clip_score", name: "{SIGLIP}"}}',
        "--images",
        folder,
        "--per-example",
        "each.jsonl",
    )
    scores = tell("score", write_lines(rows), *flags, "--json").json
    assert list(scores) == ["CLIPScore", "signature"] and f"|clip:{SIGLIP}|" in scores["signature"]

    inputs = AutoProcessor.from_pretrained(SIGLIP)(
        text=[f"A photo depicts {text}" for text in texts],
        images=[Image.open(folder / "grace_hopper.jpg")],
        padding="max_length",
        return_tensors="pt",
    )
    with torch.no_grad():
        found = AutoModel.from_pretrained(SIGLIP)(**inputs)
    expected = (2.5 * (found.text_embeds @ found.image_embeds[0]).clamp(min=0)).tolist()
    each = [json.loads(row)["CLIPScore"] for row in Path("each.jsonl").read_text().splitlines()]
    assert each == pytest.approx(expected, abs=2e-3) and each[0] > each[1] + 0.1
