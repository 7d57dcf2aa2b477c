"""The files that `tell caption` and `tell predict` write: nothing is lost, and no two runs are mixed."""

import json
import re
from pathlib import Path

import pytest

from tell.api import Caption, Captioner
from tell.common.output import Output
from tests.ingest.photos.desk import needs_exiftool, save
from tests.stories import read_lines, story
from tests.support import write_corpus

seen, stops = [], set()


@Captioner.register("stoppable", exist_ok=True)
class Stoppable(Captioner):
    needs_pixels = False

    def __init__(self, ending: str = "") -> None:
        self.ending = ending

    def caption(self, examples):
        seen.append(text := examples[0].article.texts()[-1])
        if text in stops:
            stops.remove(text)
            raise KeyboardInterrupt
        return [Caption(text + self.ending)]


def write_stories(*texts):
    return write_corpus(Path("corpus"), [story("b.png", texts=[text]) for text in texts])


@pytest.fixture(autouse=True)
def corpus(isolated):
    seen.clear()
    stops.clear()
    return write_stories("one", "two", "three", "four")


def caption(name="out.jsonl"):
    return "caption", "corpus", "--model", "stoppable", "--batch-size", 1, "--output", name


PREDICT = ("predict", "stoppable", "corpus", "--batch-size", 1, "--output-file", "out.jsonl")


def written():
    return [each["caption"] for each in read_lines(Path("out.jsonl").read_text())]


def left_here():
    return {each.name for each in Path().iterdir() if "out" in each.name}


@pytest.mark.parametrize(
    ("command", "name"), [(caption("out.csv"), "out.csv"), (caption(), "out.jsonl"), (PREDICT, "out.jsonl")]
)
def test_an_edited_file_is_kept_and_a_held_one_is_refused(tell, command, name):
    assert tell(*command).code == tell(*command).code == 0 and left_here() == {name}
    whole = Path(name).read_bytes()
    Path(name).write_text("An editor's work.")
    with Output(Path(name)):
        assert "another command" in tell(*command).err
        assert command is PREDICT or "another command" in tell(*command, "-r").err
    assert tell(*command).code == 0 and Path(name).read_bytes() == whole
    assert Path(name.replace(".", ".old-1.")).read_text() == "An editor's work."


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv"])
def test_a_stopped_run_loses_nothing_and_goes_on(tell, name):
    tell(*caption(name))
    whole = Path(name).read_bytes()
    seen.clear()
    stops.add("three")
    assert tell(*caption(name)).code == 130 and Path(name).read_bytes() == whole
    with Path(f"{name}.partial").open("a") as partial:
        partial.write("half a li")
    assert "Add -r" in tell(*caption(name)).err
    Path(name).unlink()
    assert tell(*caption(name), "-r").code == 0 and Path(name).read_bytes() == whole
    assert seen == ["one", "two", "three", "three", "four"] and left_here() == {name}


@pytest.mark.parametrize(
    "change",
    [("--model", "extractive"), ("-o", '{ending: "!"}'), ("--name", "Ann Lee"), ("--format", "csv")],
)
def test_a_run_goes_on_only_as_it_began(tell, change):
    stops.add("three")
    tell(*caption())
    begun = Path("out.jsonl.partial").read_bytes()
    outcome = tell(*caption(), "-r", *change)
    assert outcome.code == 1 and "begun with" in outcome.err and not Path("out.jsonl").exists()
    assert Path("out.jsonl.partial").read_bytes() == begun
    Path("out.jsonl.partial").unlink()
    assert tell(*caption(), *change).code == 0 and left_here() == {"out.jsonl"}


def test_a_story_that_changed_meanwhile_is_captioned_again(tell):
    stops.add("three")
    tell(*caption())
    write_stories("one", "corrected", "three")
    assert tell(*caption(), "-r").code == 0 and written() == ["one", "corrected", "three"]
    assert seen.count("one") == 1


def test_going_on_with_a_finished_file_changes_nothing(tell):
    Path("out.jsonl").write_text("Edited.")
    assert tell(*caption(), "-r").code == 0 and not seen
    assert Path("out.jsonl").read_text() == "Edited." and left_here() == {"out.jsonl"}


def test_predict_goes_on_by_itself_and_never_with_another_models_lines(tell):
    stops.update(["two", "four"])
    assert tell(*PREDICT).code == tell(*PREDICT).code == 130
    assert len(read_lines(tell(*PREDICT).out)) == 4 and seen == ["one", "two", "two", "three", "four", "four"]
    stops.add("two")
    tell(*PREDICT)
    assert tell(*PREDICT, "-o", '{ending: "!"}').code == 0 and written() == [
        "one!",
        "two!",
        "three!",
        "four!",
    ]


def test_predict_keeps_what_another_stopped_run_had_written(tell):
    stops.add("three")
    tell(*caption())
    begun = Path("out.jsonl.partial").read_text()
    assert tell(*PREDICT).code == 0 and Path("out.jsonl.old-1.partial").read_text() == begun


def test_no_input_is_replaced_but_a_folders_own_captions_can_be_renewed(tell):
    Path("story.txt").write_text("A story.")
    Path("in.jsonl").write_text(json.dumps({"article": "story.txt"}))
    assert tell("predict", "stoppable", "in.jsonl", "--output-file", "story.txt").code == 1
    assert Path("story.txt").read_text() == "A story."
    assert [tell(*caption("corpus/captions.csv")).code for _ in range(2)] == [0, 0]


@pytest.mark.parametrize(
    "output",
    [["xmp"], ["xmp", "--output", "out"], pytest.param(["embed", "--output", "out"], marks=needs_exiftool)],
)
def test_photos_go_on_only_as_they_began_and_never_keep_another_models_captions(tell, output):
    def captions():
        files = sorted(
            Path("out" if "out" in output else "day").glob("*.jpg" if "embed" in output else "*.xmp")
        )
        return [re.search(rb"x-default.>(.*?)<", each.read_bytes())[1].decode() for each in files]

    for name in "abc":
        save(f"day/{name}.jpg")
        Path(f"day/{name}.txt").write_text(f"Story {name}.")
    command = ("caption", "day", "--model", "stoppable", "--batch-size", 1, "--format", *output)
    other = ("-o", '{ending: "!"}')
    assert tell(*command).code == 0
    stops.add("Story b.")
    assert tell(*command, *other).code == 130
    refused = tell(*command, "-r")
    assert refused.code == 1 and "begun with" in refused.err
    assert captions() == ["Story a.!", "Story b.", "Story c."]
    seen.clear()
    assert tell(*command, *other, "-r").code == tell(*command, "-r").code == 0
    assert captions() == ["Story a.!", "Story b.!", "Story c.!"] and seen == ["Story b.", "Story c."]
    assert not [*Path("day").glob(".*"), *Path("out").glob(".*")]


def test_a_stream_that_is_a_file_keeps_what_it_had(tell):
    Path("log").write_text("Earlier.\n")
    with Path("log").open("a") as log:
        assert tell(*caption(f"/dev/fd/{log.fileno()}"), "--format", "jsonl").code == 0
    first, *lines = Path("log").read_text().splitlines()
    assert (first, len(lines)) == ("Earlier.", 4)
