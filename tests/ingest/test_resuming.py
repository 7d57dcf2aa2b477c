"""A run that is stopped and started again gives the corpus that an unbroken one does."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.ingest.support import articles, contents, photo, story, write_table
from tests.support import ROOT

# Dies, with no chance to tidy up, at the given call of the given function.
KILLER = """
import os, pkgutil, signal, sys
from tell.commands import main
owner, name = pkgutil.resolve_name(sys.argv[1]), sys.argv[2]
real, calls = getattr(owner, name), iter(range(int(sys.argv[3]) - 1))
def dying(*arguments, **options):
    if next(calls, None) is None:
        os.kill(os.getpid(), signal.SIGKILL)
    return real(*arguments, **options)
setattr(owner, name, dying)
main(sys.argv[4:])
"""

WIRE = """
from pathlib import Path
from tell.common import TellError
from tell.data import Article, Paragraph, Photo
from tell.ingest.source import Rejection, Source

@Source.register("wire", exist_ok=True)
class Wire(Source):
    @classmethod
    def recognises(cls, location, options):
        return location.startswith("wire:")

    def read(self):
        for number in range(int(self.location[5:])):
            if self.job.has(key := f"w{number}"):
                continue
            if number == 4 and Path("outage").exists():
                raise TellError("The wire is down.")
            with open("asked", "a") as log:
                print(key, file=log)
            body = [Paragraph(f"Story {number}."), Photo(Path(f"photos/{number}.png"), "A caption.")]
            yield Rejection(key, "not news", "An advert.", key) if number == 2 else Article(body, id=key)
"""


@pytest.mark.parametrize(
    "moment",
    [
        "tell.ingest.copies:CorpusFiles store_image 25",
        pytest.param("tell.ingest.tables.rows:RowReader add 25", marks=pytest.mark.slow),
        pytest.param("pathlib:Path replace 70", marks=pytest.mark.slow),
        pytest.param("tell.ingest.corpus_folder:OutputCorpus set_split 30", marks=pytest.mark.slow),
        pytest.param("tell.ingest.corpus_folder:OutputCorpus publish_list 1", marks=pytest.mark.slow),
        pytest.param("shutil rmtree 1", marks=pytest.mark.slow),
    ],
)
def test_killed_and_run_again(tell, moment):
    rows = [story(number) for number in range(60)]
    rows += [story(60, image="photos/0.png"), story(61, caption="")]
    for folder in ("whole", "killed"):
        tell("ingest", write_table(rows[:10]), "-o", folder)
    before = articles("killed")
    tell("ingest", write_table(rows), "-o", "whole")

    command = [sys.executable, "-c", KILLER, *moment.split(), "ingest", "table.csv", "-o", "killed"]
    killed = subprocess.run(command, env=os.environ | {"PYTHONPATH": str(ROOT)}, check=False)
    assert killed.returncode == -signal.SIGKILL
    assert articles("killed") in (before, articles("whole"))

    assert tell("ingest", "table.csv", "-o", "killed").code == 0
    assert contents("killed") == contents("whole")


@pytest.fixture
def wire(tell):
    Path("tell_wire.py").write_text(WIRE)
    for number in (0, 1, 3, 4, 5):
        photo(f"photos/{number}.png", number)
    yield lambda *arguments: tell("ingest", *arguments, "--include-package", "tell_wire")
    del sys.modules["tell_wire"]


def test_a_plugins_costly_items_are_not_asked_for_twice(wire):
    wire("wire:6", "-o", "whole")
    Path("asked").rename("outage")
    stopped = wire("wire:6", "-o", "corpus")
    assert stopped.code == 1 and not Path("corpus/articles.jsonl").exists()

    Path("outage").unlink()
    assert wire("wire:6", "-o", "corpus").code == 0
    assert Path("asked").read_text().split() == [f"w{number}" for number in range(6)]
    assert contents("corpus") == contents("whole")

    Path("asked").unlink()
    assert wire("wire:6", "-o", "corpus", "--json").json["already_stored"] == 5
    assert Path("asked").read_text().split() == ["w2"]


def test_another_command_neither_takes_nor_loses_unfinished_work(wire):
    Path("outage").touch()
    wire("wire:6", "-o", "corpus")
    assert "did not finish wire:6" in wire(write_table([story(9)]), "-o", "corpus").err
    assert [each["id"] for each in articles()] == ["a9"]
    assert len(list(Path("corpus/images").rglob("*.png"))) == 1

    Path("asked").unlink()
    assert wire("wire:4", "-o", "corpus", "--json").json["added"]["articles"] == 3
    assert not Path("asked").exists() and not Path("corpus/.ingest").exists()
