import json
from pathlib import Path

import pytest
from PIL import Image

from tell.data.corpus import Corpus
from tell.data.dataset import ALL, Scan
from tell.data.windows import LeadWindow
from tell.evaluation.shuffling import ShuffledPhotos
from tests.support import record, write_corpus

TEXT = "Angela Merkel spoke in Berlin on Monday."


def test_names_are_traced_and_the_share_without_a_place_is_scored_for_both_sides(tell, tmp_path):
    records = [
        record("Angela Merkel with Barack Obama in Berlin in 2009.", text=TEXT),
        record("A hall in Paris.", text=TEXT),
    ]
    corpus = write_corpus(tmp_path / "corpus", records)
    scores = tell("evaluate", "extractive", corpus, "--json").json
    assert scores["Unsupported names - reference"] == {"count": 2, "total": 4, "percentage": 0.5}
    assert scores["Unsupported names - generation"] == {"count": 0, "total": 4, "percentage": 0.0}
    line = json.loads(Path("generations.jsonl").read_text().splitlines()[0])
    assert line["caption_sources"][1:] == [
        {"name": "Barack Obama", "place": None},
        {"name": "Berlin", "place": {"position": 0, "start": 23, "end": 29}},
    ]
    assert "Unsupported names - reference" in tell("score", "generations.jsonl").out

    table = tell("table", "generations.jsonl", "--columns", "entities-f1,unsupported", "--json").json
    precision, recall = (scores[f"Entity all - {way}"]["percentage"] for way in ("precision", "recall"))
    f1 = table["rows"][-1]["scores"]["Entity all - F1"]["value"]
    assert f1 == pytest.approx(2 * precision * recall / (precision + recall))


def test_shuffling_gives_every_caption_another_photo_and_changes_nothing_else(tell, tmp_path, run):
    corpus = write_corpus(
        tmp_path / "corpus", [record(f"Caption {n}.", f"{n}.png", f"Text {n}.") for n in range(5)]
    )
    for number in range(5):
        Image.new("RGB", (8, 8), (50 * number, 0, 0)).save(corpus / f"{number}.png")
    dataset = Scan(Corpus(corpus), LeadWindow(), [ALL]).require(ALL)
    shuffled = list(ShuffledPhotos(dataset))
    assert len({example.image.digest for example, _ in shuffled}) == 5
    for (example, reference), (own, own_reference) in zip(shuffled, dataset, strict=True):
        assert (reference, example.passage) == (own_reference, own.passage)
        assert example.photo.path == example.image.path != own.image.path

    assert "another's image" in tell("evaluate", run, "--shuffle-images").out
    assert (run / "evaluations/shuffled-test/generations.jsonl").exists() and not (
        run / "generations.jsonl"
    ).exists()
