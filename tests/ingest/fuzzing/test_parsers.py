"""Whatever a file holds, reading it gives a result or a TellError. $TELL_FUZZ_EXAMPLES makes the run longer.

Each example has its own seed, so a failure names the number that brings it back. Nothing is fetched.
"""

import contextlib
import os
import shutil
from pathlib import Path
from random import Random

import pytest

from tell.common.errors import TellError
from tell.ingest.dates import parse_date
from tell.ingest.ingesting import ingest, kinds
from tell.ingest.source import Found, Job, Options, Rejection
from tell.ingest.web.links import is_list, is_single_column, list_lines, url_id
from tell.ingest.web.nyt import entry_of
from tests.ingest.fuzzing import mutations, samples

EXAMPLES = int(os.environ.get("TELL_FUZZ_EXAMPLES", "40"))
OPTIONS = Options(download=False, date_order="dmy")
KINDS = {
    samples.html_page: "pages",
    samples.bundle: "pages",
    samples.csv_table: "table",
    samples.json_table: "table",
    samples.workbook: "table",
    samples.corpus: "corpus",
    samples.photo: "photos",
    samples.goodnews: "goodnews",
    samples.visualnews: "visualnews",
}
DATES = [
    *("2019-06-21T09:30:00+02:00", "21.06.2019 9h30", "6/21/19 9:30 pm", "Fri, June 21st, 2019 at 9:30 EST"),
    *("20190621", "43637.5", "1561109400", "2019年6月21日", "21 Jun 19", "2019:06:21 09:30:00"),
]
LINKS = """Stories to read
1. [A fair](https://example.com/wiki/Fair_(town)?utm_source=x#top), <http://münchen.example:8080/a,b>.
# A comment
- www.example.org/story
"""
LISTED = {
    "_id": "1",
    "web_url": "https://example.com/a",
    "headline": {"main": "A"},
    "pub_date": "2019-06-21T",
}


def read(write, random):
    """Whether it gave an article. Every kind is asked about the file, as in a real run."""
    name = write(random)
    for kind in _kinds():
        kind.recognises(name, OPTIONS)
    with Job(OPTIONS) as job:
        items = list(kinds()[KINDS[write]](name, job).read())
    assert all(isinstance(item, Found | Rejection) for item in items)
    return any(isinstance(item, Found) for item in items)


def _kinds():
    return [kind for kind in kinds().values() if kind.__module__.startswith("tell.")]


def store(random):
    write = random.choice(list(KINDS))
    shutil.rmtree("corpus", ignore_errors=True)
    return ingest([write(random)], Path("corpus"), OPTIONS, KINDS[write])["articles"] > 0


def date(random):
    found = parse_date(
        mutations.text(random, random.choice(DATES), DATES), random.choice([None, "dmy", "mdy", "ymd"])
    )
    assert parse_date(found) == found
    return True


def link_list(random):
    lines = list(list_lines(mutations.text(random, LINKS)))
    assert is_list(lines) or not is_single_column(lines)
    return bool([url_id(url) for line in lines for url in line.urls])


def archive_entry(random):
    entry = entry_of(mutations.value(random, LISTED))
    assert all(text.encode() for text in entry.values())
    return "url" in entry and bool(url_id(entry["url"]))


TARGETS = {write.__name__: lambda random, write=write: read(write, random) for write in KINDS}
TARGETS |= {target.__name__: target for target in (store, date, link_list, archive_entry)}


@pytest.mark.parametrize("name", TARGETS)
def test_a_changed_sample_gives_a_result_or_an_error_of_ours(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TELL_CACHE", str(tmp_path / ".cache"))
    samples.write_files_that_samples_name()
    results = 0
    for number in range(EXAMPLES):
        try:
            with contextlib.suppress(TellError):
                results += TARGETS[name](Random(f"{name} {number}"))
        except Exception as error:
            error.add_note(f"This is example {number}. Its files are in {tmp_path}.")
            raise
    assert results >= EXAMPLES // 10, "nearly all were refused, so they test little"
