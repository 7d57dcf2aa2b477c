"""Follows docs/desk.md, from a WordPress export and a folder of photos to captioned files."""

import csv
import json
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.docs.pages import blocks
from tests.ingest import test_wordpress as wordpress
from tests.ingest.photos import desk
from tests.ingest.support import photo
from tests.models.chat.mock import text_of
from tests.stories import STORY
from tests.support import ROOT

pytestmark = pytest.mark.skipif(not shutil.which("exiftool"), reason="it needs ExifTool")

THEIRS = "The photographer's own caption."


def inside(folder):
    command = ["exiftool", "-json", "-Description", "-Caption-Abstract", "-AltTextAccessibility", folder]
    found = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    return {Path(each.pop("SourceFile")).name: each for each in found}


@pytest.mark.parametrize("default", ["chat:stand-in", pytest.param("default", marks=pytest.mark.slow)])
def test_a_desk_gets_captioned_files(tell, server, default):
    wordpress.export(wordpress.item(1, f"{wordpress.FIRST}\n\n{wordpress.SHORTCODE}"), name="export.xml")
    photo(Path("uploads/2019/06/ribbon.jpg"), size=(320, 240))
    desk.save("today/bridge-1.jpg", desk.xmp(people=["Priya Nair"]))
    desk.save("today/bridge-2.jpg", desk.xmp(THEIRS))
    desk.save("today/portrait.jpg")
    Path("today/bridge.txt").write_text(STORY)
    originals = {file: file.read_bytes() for file in Path("today").iterdir()}

    def answer(request):
        who = "Priya Nair" if "in order: Priya Nair" in text_of(request) else "A crowd"
        what = "is in the house style" if wordpress.CAPTION in text_of(request) else "waits"
        return "Coloured squares." if "alt text" in text_of(request) else f"{who} {what}."

    server.answer = answer
    scripts = [each.text for each in blocks(ROOT / "docs/desk.md") if each.language == "sh"]
    *steps, restyle = (shlex.split(line)[1:] for line in "".join(scripts).replace("\\\n", "").splitlines())
    for words in steps:
        outcome = tell(*words, *["--model", default] * (words[0] == "caption"))
        assert outcome.code == 0, outcome.err
    with Path("drafts.csv").open(encoding="utf-8-sig") as sheet:
        drafts = {Path(row["image"]).name: row["caption"] for row in csv.DictReader(sheet)}
    files = inside("captioned")
    assert drafts.keys() == files.keys() == {"bridge-1.jpg", "bridge-2.jpg", "portrait.jpg"}
    for name in ("bridge-1.jpg", "portrait.jpg"):
        assert files[name]["Description"] == files[name]["Caption-Abstract"] == drafts[name]
        assert 0 < len(files[name]["AltTextAccessibility"]) <= 250

    assert tell(*restyle, "--base-url", server.url).code == 0
    renewed = inside("captioned")
    assert {name: renewed[name]["Description"] for name in files} == {
        "bridge-1.jpg": "Priya Nair is in the house style.",
        "bridge-2.jpg": THEIRS,
        "portrait.jpg": "A crowd is in the house style.",
    }
    assert originals == {file: file.read_bytes() for file in Path("today").iterdir()}
