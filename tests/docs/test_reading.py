"""Every block is read: its commands by bash and the real parser, and its configs by the schema."""

import re
from pathlib import Path

import pytest

from tests.docs import not_run
from tests.docs.pages import PAGES, blocks, each_page
from tests.docs.reader import Reader
from tests.support import ROOT


@pytest.fixture(autouse=True)
def checkout():
    for folder in ("expt", "examples"):
        Path(folder).symlink_to(ROOT / folder)


@each_page
def test_a_page_reads(page):
    Reader().read(page)


@pytest.mark.parametrize(
    ("language", "text", "complaint"),
    [
        ("sh", "tell caption --imagery a.jpg", "parser refuses"),
        ("console", "$ tell caption \\\n  --imagery a.jpg\nA caption.", "parser refuses"),
        ("sh", "pip install . && python -m tell trian", "parser refuses"),
        ("sh", """O='{"trainer.epochs": 1}'\ntell train expt/sample -o "$O" """, "unknown key"),
        ("sh", "tell train expt/absent.yaml", "absent"),
        ("sh", """tell evaluate runs/best -o '{"search": "bean"}'""", "fit no config"),
        ("sh", "python scripts/run_table.py nytimes out -o '{epochs: 1}'", "unknown key"),
        ("sh", "unlisted --flag", "not found"),
        ("yaml", "window: {type: lead, max_tokens: 3}", "fit no config"),
        ("python", "from tell.models.collator import Collator", "only the names"),
        ("", "Anything", "No check knows"),
    ],
)
def test_a_wrong_block_is_caught(language, text, complaint):
    Path("page.md").write_text(f"```{language}\n{text}\n```\n")
    with pytest.raises(BaseException, match=complaint):
        Reader().read(Path("page.md").absolute())


def test_nothing_is_excused_that_the_docs_lack():
    found = [block for page in PAGES for block in blocks(page)]
    lines = [re.sub(r"\\?\n\s+", " ", block.script).splitlines() for block in found]
    # A command may follow its variables.
    commands = [re.sub(r"^(\w+=(\$\(.*?\)|\S*) )+", "", line) for each in lines for line in each]
    unused = [each for each in not_run.COMMANDS if not any(re.search(each, line) for line in commands)]
    unused += [each for each in not_run.PROGRAMS if not any(each in block.text for block in found)]
    assert not unused
