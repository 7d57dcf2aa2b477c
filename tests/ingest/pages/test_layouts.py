"""The same story in the markup of many publishers. Each case is a comment with its outline, then its HTML."""

import re
from pathlib import Path

import pytest

from tell.ingest import read_page
from tests.ingest.pages.story import WORDS, outline, page

CASES = [
    pytest.param(markup, expected, id=name)
    for file in sorted((Path(__file__).parent / "layouts").glob("*.html"))
    for name, expected, markup in re.findall(
        r"^<!-- ([^:\n]+): ([^\n]+) -->\n(.*?)(?=^<!-- |\Z)", file.read_text(encoding="utf-8"), re.M | re.S
    )
]


@pytest.mark.parametrize(("markup", "expected"), CASES)
def test_the_story_is_read_and_nothing_else(markup, expected):
    article = read_page(page(markup), uncaptioned=True)
    assert outline(article) == expected
    assert article.title == WORDS["title"]
    captioned = [item for item in expected.split() if "img" not in item or "cap" in item]
    assert outline(read_page(page(markup))).split() == captioned
