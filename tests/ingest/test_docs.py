"""The docs' examples, run as they are written."""

import json
import re
import shlex
import sys
from pathlib import Path

from tests.ingest.support import captions, photo, read_lines, rejections
from tests.support import ROOT


def first_block(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)[1]


def test_from_a_spreadsheet_to_a_model_in_three_commands(tell, generators, monkeypatch):
    Path("stories.csv").write_text(table := first_block("data.md", "csv"))
    for seed, name in enumerate(re.findall(r"\w+\.jpg", table)):
        photo(f"photos/{name}", seed)
    Path("expt").symlink_to(ROOT / "expt")
    tiny = {
        "model.encoders.article.name": generators["bart"],
        "model.encoders.article.tuning.freeze_layers": 1,
        "model.decoder.decoder.name": generators["bart"],
        "search.match": None,
        "search.pool.samples": 3,
        "search.pool.max_tokens": 4,
        "trainer.num_epochs": 1,
        "trainer.device": "cpu",
    }

    commands = first_block("data.md", "sh").splitlines()
    assert len(commands) == 3
    for command in commands:
        settings, _, arguments = command.partition("tell ")
        overrides = ["-o", json.dumps(tiny)] if arguments.startswith("train") else []
        with monkeypatch.context() as patch:
            for setting in settings.split():
                patch.setenv(*setting.split("="))
            outcome = tell(*shlex.split(arguments), *overrides)
        assert outcome.code == 0, outcome.err

    assert Path("runs/best/model.tar.gz").is_file()
    assert json.loads(Path("runs/best/metrics.json").read_text())["best_validation_loss"] > 0
    scored = [line["caption"] for line in read_lines("runs/best/generations.jsonl")]
    assert scored == ["Tom Okafor at the finish."]


def test_a_source_of_your_own(tell):
    Path("my_source.py").write_text(first_block("ingest.md", "python").replace('"wire"', '"from_the_docs"'))
    Path("today.wire").write_text("A story.|https://example.com/a.jpg|A caption.\nNoise\n")
    outcome = tell("ingest", "today.wire", "-o", "corpus", "--no-download", "--include-package", "my_source")
    del sys.modules["my_source"]
    assert "Still to download: 1 photo" in outcome.out
    assert (captions(), rejections()) == ([["A caption."]], [("today.wire:2", "malformed line")])
