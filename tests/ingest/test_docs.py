"""The docs' examples, run as they are written."""

import re
import sys
from pathlib import Path

from tests.ingest.support import captions, rejections
from tests.support import ROOT


def first_block(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)[1]


def test_a_source_of_your_own(tell):
    Path("my_source.py").write_text(first_block("ingest.md", "python").replace('"wire"', '"from_the_docs"'))
    Path("today.wire").write_text("A story.|https://example.com/a.jpg|A caption.\nNoise\n")
    outcome = tell("ingest", "today.wire", "-o", "corpus", "--no-download", "--include-package", "my_source")
    del sys.modules["my_source"]
    assert "Still to download: 1 photo" in outcome.out
    assert (captions(), rejections()) == ([["A caption."]], [("today.wire:2", "malformed line")])
