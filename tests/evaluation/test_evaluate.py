import io
import json
import shutil
import tarfile
from pathlib import Path

import pytest
import torch
import torchvision
from PIL import Image

from tell import evaluate, load
from tell.common import TellError
from tell.data.corpus import Corpus
from tell.data.dataset import ALL, Scan
from tell.data.example import LeadWindow
from tell.evaluation.captioning import ShuffledPhotos, caption_dataset
from tell.evaluation.scoring import scores_for
from tell.models.extractive import ExtractiveCaptioner
from tell.training.workflow import train
from tests.support import ROOT, record, tiny_config, write_corpus


def lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def edit_archive(path, name, change):
    with tarfile.open(path) as archive:
        files = {member.name: archive.extractfile(member).read() for member in archive}
    files[name] = json.dumps(change(json.loads(files.get(name, "{}")))).encode()
    with tarfile.open(path, "w:gz") as archive:
        for each, content in files.items():
            member = tarfile.TarInfo(each)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def test_a_model_is_shown_beside_extractive_and_score_agrees(tell, run):
    printed = tell("evaluate", run).out
    assert "synthetic" in printed and ["model", "extractive"] in [
        line.split() for line in printed.splitlines()
    ]
    report = json.loads((run / "scores.json").read_text())
    scores = tell("score", run, "--json").json
    assert scores.items() <= report.items() and report["extractive"]["ROUGE"] > 0
    assert [" with the " in line["caption"] for line in lines(run / "generations.jsonl")] == [True] * 4


def test_every_way_to_name_a_model_gives_the_same_captions(tell, run):
    tell("evaluate", run, "--output-dir", "expected")
    shutil.move(run / "model.tar.gz", "moved.tar.gz")
    shutil.move(run, "serialization")
    Path("config.json").write_text(json.dumps(tiny_config()))
    ways = [
        ["config.json"],
        ["config.json", "-m", "serialization/best.safetensors"],
        ["moved.tar.gz", "--batch-size", 1],
    ]
    for number, way in enumerate(ways):
        assert tell("evaluate", *way, "--output-dir", number).code == 0
        assert lines(f"{number}/generations.jsonl") == lines("expected/generations.jsonl")


@pytest.mark.parametrize(
    "change", [["--split", "val"], ["-m", "run/best.safetensors"], ["-o", "{search: {max_tokens: 2}}"]]
)
def test_other_evaluations_do_not_overwrite_a_runs_own(tell, run, change):
    assert tell("evaluate", run, *change).code == 0
    assert [file.parent.parent.name for file in run.rglob("generations.jsonl")] == ["evaluations"]


@pytest.mark.parametrize("model", ["extractive", "run/model.tar.gz"])
def test_other_data_is_scored_with_its_skips_and_no_sight_of_the_references(tell, run, tmp_path, model):
    generated = []
    for caption in ("One thing.", "Quite another."):
        corpus = write_corpus(tmp_path / "corpus", [record(caption), record(""), record(path="gone.png")])
        before = sorted(corpus.iterdir())
        assert tell("evaluate", model, corpus, "--json").json["skipped"] == {"missing image": 1}
        assert [line["caption"] for line in lines("generations.jsonl")] == [caption, ""]
        assert sorted(corpus.iterdir()) == before
        generated.append([line["generation"] for line in lines("generations.jsonl")])
    assert generated[0] == generated[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["extractiv"], "Did you mean 'extractive'?"),
        (["extractive"], "needs a corpus"),
        (["."], "is not a run folder"),
        (["run", "--split", "tset"], "other splits (train: 14, valid: 4, test: 4)"),
        (["run", "-m", "run/out.log"], "run/out.log: this is damaged"),
        (["run", "-o", '{"model.decoder.ffn_width": 8}'], "the weights are of another model"),
        (["run", "--spacy-model", "absent"], "spacy download absent"),
        (["run", "--output-dir", "run/out.log"], "cannot be written"),
        (["run", "--by", "sorce"], "Did you mean 'source'?"),
        (["run", "-o", '{"dataset_reader": {"path": "gone"}}'], "If it has moved, add -o"),
        (["run/best.safetensors"], "holds only weights"),
        (["run", "-m", "run"], "is no file of weights"),
        (["run", "-m", "run/model.tar.gz"], "is no file of weights"),
        (["run/out.log"], "not a whole model archive"),
    ],
)
def test_bad_arguments(tell, run, arguments, message):
    outcome = tell("evaluate", *arguments)
    assert (outcome.code, outcome.out) == (1, "") and message in outcome.err


def test_a_config_without_weights_is_never_scored_with_random_ones(tell):
    Path("config.json").write_text(json.dumps(tiny_config()))
    outcome = tell("evaluate", "config.json")
    assert outcome.code == 1 and "has no trained weights" in outcome.err


@pytest.mark.parametrize("missing_bytes", [4, 20_000])
def test_a_cut_off_archive_is_refused(tell, run, missing_bytes):
    archive = run / "model.tar.gz"
    archive.write_bytes(archive.read_bytes()[:-missing_bytes])
    assert "not a whole model archive" in tell("evaluate", archive).err


def test_a_newer_archive_is_refused(tell, run):
    edit_archive(run / "model.tar.gz", "meta.json", lambda meta: meta | {"version": 99})
    assert "format version 99" in tell("evaluate", run / "model.tar.gz").err


def test_other_pretrained_weights_are_pointed_out(tell, run):
    edit_archive(
        run / "model.tar.gz",
        "meta.json",
        lambda meta: meta | {"pretrained": dict.fromkeys(meta["pretrained"], "0")},
    )
    assert "other pretrained weights (image: resnet18.a1_in1k)" in tell("evaluate", run / "model.tar.gz").err


def test_an_archive_imports_nothing_and_chooses_no_folder(tell, run, tmp_path, monkeypatch):
    archive = run / "model.tar.gz"
    edit_archive(archive, "config.json", lambda config: config | {"store": {"path": "chosen"}})
    assert tell("evaluate", archive).code == 0 and not Path("chosen").exists()

    Path("uninvited.py").write_text("open('ran', 'w')")
    monkeypatch.syspath_prepend(tmp_path)
    edit_archive(archive, "config.json", lambda config: config | {"window": "uninvited.Window"})
    assert "--include-package uninvited" in tell("evaluate", archive).err and not Path("ran").exists()


def test_photos_without_a_split_never_pass_for_the_test_split(tell, tmp_path):
    corpus = write_corpus(tmp_path / "corpus", [record("Trained on."), record("Held out.", split="test")])
    assert tell("evaluate", "extractive", corpus, "--json").json["split"] == "test"
    assert [line["caption"] for line in lines("generations.jsonl")] == ["Held out."]


def test_an_archive_holds_frozen_weights_that_were_the_users_own(tell):
    torch.save(torchvision.models.resnet18().state_dict(), "mine.pth")
    backbone = {"type": "torchvision", "name": "resnet18", "weights": "mine.pth"}
    train(tiny_config({"model.encoders.image.backbone": backbone, "trainer.num_epochs": 1}), Path("run"))
    Path("mine.pth").unlink()
    outcome = tell("evaluate", "run/model.tar.gz")
    assert outcome.code == 0 and "other pretrained weights" not in outcome.err


def rare_names(outcome):
    scores = outcome.json
    return scores["Caption rare names - recall"]["total"], scores["Article rare names - recall"]["total"]


@pytest.fixture
def own_corpus(run, tmp_path):
    """The run is made to say that it was trained on this."""
    corpus = write_corpus(tmp_path / "own", [record("Ann Lee smiles.", text="We spoke to Tom Ray.")])
    reader = {"dataset_reader": {"type": "corpus", "path": str(corpus)}}
    (run / "config.json").write_text(json.dumps(json.loads((run / "config.json").read_text()) | reader))
    edit_archive(run / "model.tar.gz", "config.json", lambda config: config | reader)
    return corpus


@pytest.mark.parametrize("model", ["run", "run/model.tar.gz"])
def test_rare_names_are_judged_by_what_the_model_was_trained_on(tell, own_corpus, tmp_path, model):
    caption = "Ann Lee met Tom Ray and Sarah Cole."
    other = write_corpus(tmp_path / "other", [record(caption, split="train"), record(caption, split="test")])
    arguments = "evaluate", model, other, "--output-dir", "out", "--json"
    assert (
        rare_names(tell(*arguments)) == rare_names(tell("score", "out/generations.jsonl", "--json")) == (4, 2)
    )
    assert rare_names(tell(*arguments, "--names", other)) == (0, 0)

    (own_corpus / "name_counters.json").write_text(json.dumps({"caption": {"Cole": 1}, "context": {}}))
    assert rare_names(tell(*arguments)) == (5, 5)

    shutil.rmtree(own_corpus)
    assert "there is no corpus here" in tell(*arguments).json["unavailable"]["Caption rare names - recall"]


@pytest.mark.parametrize("split", [{}, {"split": "test"}])
def test_without_a_training_split_no_name_is_called_rare(tell, tmp_path, split):
    corpus = write_corpus(tmp_path / "corpus", [record("Ann Lee smiles.", **split)])
    printed = tell("evaluate", "extractive", corpus).out
    assert "rare names are unavailable" in printed and "has no training split" in printed


def test_a_suffix_a_protocol_and_a_breakdown(tell, run):
    flags = "--protocol", "loose", "--by", "source", "--by", "title", "--intervals"
    assert tell("evaluate", run, "-m", run / "best.safetensors", "-s", "_x", *flags).code == 0
    report = json.loads((run / "scores_x.json").read_text())
    assert tell("score", run / "generations_x.jsonl", "--json", *flags).json.items() < report.items()
    assert report["by"]["source"]["synthetic"]["examples"] == 4 and "protocol:loose" in report["signature"]
    assert not (run / "generations.jsonl").exists()


def test_an_unfinished_runs_scores_never_pass_for_its_final_ones(tell, run):
    (run / "model.tar.gz").unlink()
    assert tell("evaluate", run, "--spacy-model", "none").code == 0
    assert (run / "evaluations/unfinished-test/scores.json").exists() and not (run / "scores.json").exists()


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


def test_python_returns_what_the_command_prints(tell, run):
    flags = "--split", "valid", "--intervals", "-o", '{"search.max_tokens": 2}', "--per-example", "each.jsonl"
    printed = tell("evaluate", run, *flags, "--json").json
    assert evaluate(run, split="valid", intervals=True, overrides={"search.max_tokens": 2}) == printed
    assert sum(row["ROUGE"] for row in lines("each.jsonl")) / 4 == pytest.approx(printed["ROUGE"])
    assert evaluate("extractive", run, split="valid")["ROUGE"] == printed["extractive"]["ROUGE"]


def test_a_desks_own_keys_stay_out_of_the_generations_unless_asked_for(tell, tmp_path):
    keys = {"source": "wire", "date": "2019-06-01", "title": "Embargoed", "editor notes": "Call Pat"}
    corpus = write_corpus(tmp_path / "corpus", [record(**keys, about={"desk": "metro", "phone": "555"})])
    for flags, more in (([], {}), (["--by", "about.desk"], {"about.desk": "metro"})):
        assert tell("evaluate", "extractive", corpus, "--spacy-model", "none", *flags).code == 0
        assert lines("generations.jsonl")[0]["article"] == {"source": "wire", "date": "2019-06-01"} | more
    assert "Call Pat" not in Path("generations.jsonl").read_text()


def test_any_score_can_be_had_by_its_key(tmp_path):
    records = [record("Barack Obama in Berlin.", text="Angela Merkel spoke in Berlin.", split="valid")]
    corpus = Corpus(write_corpus(tmp_path / "corpus", [*records, record("Berlin.", split="train")]))
    dataset = Scan(corpus, LeadWindow(), ["valid"]).require("valid")
    expected = {"Entity all - F1": 0.5, "Unsupported names - reference": 0.5, "Entity ORG - recall": 0}
    expected |= {"Caption rare names - recall": 0, "BLEU-1": pytest.approx(0.4)}
    generations = caption_dataset(ExtractiveCaptioner(), dataset, 2)
    assert scores_for(expected, generations, dataset) == expected
    with pytest.raises(TellError, match="Java"):
        scores_for(["METEOR"], generations, dataset)


def coloured_corpus(folder, splits):
    folder.mkdir(exist_ok=True)
    for number in range(len(splits)):
        Image.new("RGB", (64, 48), (40 * number, 9, 9)).save(folder / f"{number}.png")
    return write_corpus(
        folder, [record(f"{folder.name} {n}.", f"{n}.png", split=s) for n, s in enumerate(splits)]
    )


def test_photos_that_it_was_trained_on_are_left_out_and_counted_unless_asked_for(tell, tmp_path):
    corpus = coloured_corpus(tmp_path / "corpus", ["train", "train", "valid", "test"])
    train(tiny_config({"dataset_reader": {"path": str(corpus)}, "trainer.num_epochs": 1}), Path("r"))

    def scored(*arguments):
        scores = tell("evaluate", *arguments, "--spacy-model", "none", "--output-dir", "o", "--json").json
        return [each["caption"][-2] for each in lines("o/generations.jsonl")], scores["skipped"]

    coloured_corpus(corpus, ["test", "train", "test", "train"])
    copy = coloured_corpus(tmp_path / "recaptioned", [None] * 3)
    Path("own.json").write_text(Path("r/config.json").read_text())
    for way in (["r"], ["r/model.tar.gz"], ["own.json", "-m", "r/best.safetensors"]):
        assert scored(*way) == (["2"], {"trained on": 1})
    assert scored("r", copy) == (["2"], {"trained on": 2})
    assert scored("r", "--include-trained") == (["0", "2"], {})
    assert scored("r", "--split", "train") == (["1", "3"], {})
    coloured_corpus(corpus, ["test", "test", "train", "train"])
    assert "none is left to score" in tell("evaluate", "r").err


def test_a_run_of_release_0_1_is_not_scored_on_its_training_photos_unawares(tell, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/formats/v1", tmp_path / "v1"))
    file, flags = Path("corpus/articles.jsonl"), ("--spacy-model", "none", "--json")
    articles = file.read_text()
    outcome = tell("evaluate", "run", *flags)
    assert outcome.json["skipped"] == {} and "too high" not in outcome.err and "tokenizer_v1" in outcome.err
    assert "too high" in tell("evaluate", "model.tar.gz", *flags).err

    copy = shutil.copytree("corpus", "copy") + "/articles.jsonl"
    Path(copy).write_text(articles.replace('"split": "train"', '"split": "test"'))
    assert tell("evaluate", "run", "copy", *flags).json["skipped"] == {"trained on": 2}

    swapped = {"train": "test", "test": "train", "valid": "valid"}
    records = [each | {"split": swapped[each["split"]]} for each in lines(file)]
    file.write_text("".join(json.dumps(each) + "\n" for each in records))
    assert "none is left to score" in tell("evaluate", "run", *flags).err

    file.write_text(articles.replace('"split": "train"', '"split": "test"', 1))
    assert "too high" in tell("evaluate", "run", *flags).err

    moved = file.read_text()
    file.write_text(articles)
    assert tell("train", "run/config.json", "-s", "run", "-r").code == 0  # which lists its photos
    file.write_text(moved)
    assert tell("evaluate", "run", *flags).json["skipped"] == {"trained on": 1}


def test_a_changed_tokeniser_is_refused(tell, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/formats/v1", tmp_path / "v1"))
    config = json.loads(Path("run/config.json").read_text())
    config["trainer"]["num_epochs"] = 1
    train(config, Path("r"))
    # Under another name, since a process loads each tokeniser once.
    tokens = shutil.copytree("tokenizer_v1", "edited") + "/tokenizer.json"
    content = json.loads(Path(tokens).read_text())
    vocabulary = content["model"]["vocab"]
    one, other = list(vocabulary)[-2:]
    vocabulary[one], vocabulary[other] = vocabulary[other], vocabulary[one]
    Path(tokens).write_text(json.dumps(content))
    Path("r/config.json").write_text(Path("r/config.json").read_text().replace("tokenizer_v1", "edited"))
    assert "tokeniser" in tell("evaluate", "r").err and not Path("r/scores.json").exists()
    with pytest.raises(TellError, match="tokeniser"):
        load("r")
