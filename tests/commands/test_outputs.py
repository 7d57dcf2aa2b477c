"""Every command that writes, with an output that is its input, that exists, or that is held."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pytest
import torch
import yaml
from PIL import Image

from tell.config.parsing import merge
from tests import original_files
from tests.evaluation.lines import system, write_lines
from tests.release.surfaces import subparsers
from tests.stories import STORY
from tests.support import ROOT, record, tiny_config, write_corpus


class Writer(NamedTuple):
    command: str
    """OUT stands for its output."""
    read: str
    """Names, with spaces between, that would have it write over what it reads."""
    name: str = "out"
    inside: str = ""
    """If the output is a folder, a file that the command writes there."""
    holds_folder: bool = False


_EVALUATE = "evaluate extractive corpus --spacy-model none"
_CAPTION = "caption --model extractive"
WRITERS = [
    Writer("ingest sheet.csv -o OUT", "sheet.csv . photos", inside="articles.jsonl", holds_folder=True),
    Writer("train tiny/config.json -f -s OUT", "tiny .", inside="metrics.json", holds_folder=True),
    Writer("demo --no-real-photo -s OUT", ".", inside="metrics.json", holds_folder=True),
    Writer("convert old/config.yaml old/best.th -f -o OUT", "old/best.th old/config.yaml", "out.tar.gz"),
    Writer(f"{_EVALUATE} --output-file OUT", "corpus/articles.jsonl corpus/a.png"),
    Writer(f"{_EVALUATE} --predictions-output-file OUT", "corpus/articles.jsonl corpus/a.png"),
    Writer(f"{_EVALUATE} --per-example OUT", "corpus/articles.jsonl", "out.csv"),
    Writer(f"{_EVALUATE} --output-dir OUT", "linked", inside="generations.jsonl"),
    Writer("score g.jsonl --per-example OUT", "g.jsonl", "out.csv"),
    Writer("report g.jsonl --corpus corpus -o OUT", "g.jsonl corpus/a.png linked/g.html", "out.html"),
    Writer("stats corpus --faces 0 --output-dir OUT", "linked", inside="faces-and-names.png"),
    Writer(f"{_CAPTION} photos --output OUT", "photos/a.jpg photos/story.txt", "out.csv"),
    Writer(f"{_CAPTION} sheet.csv --output OUT", "sheet.csv photos/a.jpg", "out.csv"),
    Writer(f"{_CAPTION} corpus --output OUT", "corpus/articles.jsonl corpus/a.png", "out.jsonl"),
    Writer(f"{_CAPTION} photos --format embed --output OUT", "photos", inside="a.jpg", holds_folder=True),
    Writer("predict extractive requests.jsonl --output-file OUT", "requests.jsonl photos/a.jpg"),
]
each_writer = pytest.mark.parametrize("writer", WRITERS, ids=lambda each: each.command)


@pytest.fixture(autouse=True)
def inputs():
    write_corpus(Path("corpus"), [record("Ann Lee opens the bridge.", text=STORY)])
    for folder in ("photos", "tiny", "linked"):
        Path(folder).mkdir()
    Image.new("RGB", (64, 48), "red").save("photos/a.jpg")
    Path("photos/story.txt").write_text(STORY)
    Path("sheet.csv").write_text(f'article,image,caption\n"{STORY}",photos/a.jpg,Ann Lee.\n')
    Path("requests.jsonl").write_text(json.dumps({"article": STORY, "image": "photos/a.jpg"}))
    Path("tiny/config.json").write_text(json.dumps(tiny_config({"trainer.num_epochs": 1})))
    write_lines(system(0.5, articles=2))
    Path("linked/g.html").symlink_to(Path("g.jsonl").absolute())
    for name in ("generations.jsonl", "faces-and-names.png"):
        Path("linked", name).symlink_to(Path("corpus/articles.jsonl").absolute())
    config = original_files.write_config(Path("old/config.yaml"), contexts=("article",))
    article = {"type": "precomputed", "name": "article", "width": original_files.WIDTH}
    small = {"model": {"encoders": {"article": article}}}
    config.write_text(yaml.safe_dump(merge(yaml.safe_load(config.read_text()), small)))
    torch.save(original_files.checkpoint({"article": original_files.WIDTH}), "old/best.th")


def files():
    return {file: file.read_bytes() for file in Path().rglob("*") if file.is_file()}


def run(tell, writer, output):
    if "embed" in writer.command and not shutil.which("exiftool"):
        pytest.skip("This needs ExifTool")
    return tell(*(output if word == "OUT" else word for word in shlex.split(writer.command)))


@contextmanager
def held_by_another_process(arguments):
    code = "from pathlib import Path; from tell.common.output import Output\n"
    code += f"with Output({arguments}): print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], cwd=ROOT, **pipes) as process:
        assert process.stdout.readline()
        try:
            yield
        finally:
            process.communicate(b"\n")


@each_writer
def test_an_output_that_is_an_input_is_refused(tell, writer):
    before = files()
    for name in writer.read.split():
        outcome = run(tell, writer, name)
        assert outcome.code == 1 and name in outcome.err, name
        assert files() == before


@each_writer
def test_what_was_there_is_kept(tell, writer):
    earlier = Path(writer.name, writer.inside)
    earlier.parent.mkdir(exist_ok=True)
    earlier.write_bytes(b"an editor's work")
    before = files()
    outcome = run(tell, writer, writer.name)
    if writer.holds_folder and "embed" not in writer.command:  # they replace only a run or a corpus of ours
        assert outcome.code == 1 and files() == before
    else:
        assert outcome.code == 0, outcome.err
        assert earlier.read_bytes() != b"an editor's work"
        assert set(before.values()) <= set(files().values())


@each_writer
def test_an_output_that_another_process_holds_is_refused(tell, writer):
    place = Path(writer.name).absolute()
    held = f"folder=Path({str(place)!r})" if writer.holds_folder else f"Path({str(place / writer.inside)!r})"
    with held_by_another_process(held):
        before = files()
        outcome = run(tell, writer, writer.name)
        assert outcome.code == 1 and "another command" in outcome.err
        assert files() == before


def test_every_flag_that_names_an_output_is_tried():
    for name, parser in subparsers().items():
        tried = " ".join(each.command for each in WRITERS if each.command.startswith(name))
        for flags in (action.option_strings for action in parser._actions):
            if re.search("output|serialization|per-example", " ".join(flags)):
                assert any(f"{flag} OUT" in tried for flag in flags), (name, flags)
