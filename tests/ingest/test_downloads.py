"""Photos that have a URL, from a site on loopback."""

import json
import shutil
from pathlib import Path

import pytest

from tell.ingest.corpus_folder import OutputCorpus
from tests.ingest.support import articles, contents, photo, photos_of, rejections, splits, story, write_table
from tests.support import write_corpus
from tests.web import Site, news_page


@pytest.fixture
def site():
    with Site() as site:
        site.routes = {f"/{n}.png": photo(f"site/{n}.png", 100 + n).read_bytes() for n in range(3)}
        yield site


@pytest.fixture
def ingest(tell):
    flags = "--delay", "0", "--allow-host", "127.0.0.1", "--json"
    return lambda *more, to="corpus": tell("ingest", *more, "-o", to, *flags)


@pytest.fixture
def table(site):
    return write_table([story(number, image=site.url(f"/{number}.png")) for number in range(3)])


def test_a_later_run_fetches_what_no_download_left(ingest, site, table):
    assert ingest(table, "--no-download").json["to_download"] == 3
    assert not site.seen and not any("path" in photos_of(each)[0] for each in articles())
    before = splits()

    assert ingest(table).json["downloaded"] == 3
    image = photos_of(articles()[1])[0]
    assert (Path("corpus", image["path"]).read_bytes(), image["url"]) == (
        site.routes["/1.png"],
        site.url("/1.png"),
    )
    assert splits() == before
    assert ingest(table).json["downloaded"] == 0 and len(site.paths) == 3


def test_a_photo_that_cannot_be_had_keeps_its_place_and_is_tried_again(ingest, site, table):
    good, site.routes = site.routes, {"/0.png": site.routes["/0.png"], "/1.png": "<p>Sign in</p>"}
    assert ingest(table).json["to_download"] == 2
    assert rejections() == [(site.url(f"/{number}.png"), "download failed") for number in (1, 2)]
    assert [("path" in photos_of(each)[0]) for each in articles()] == [True, False, False]

    site.routes = good
    assert ingest("corpus").json["to_download"] == 0
    assert rejections() == []


@pytest.mark.parametrize("column", ["image", "image_url", "article"])
def test_a_table_leads_to_a_private_address_only_if_allowed(tell, ingest, site, column):
    figure = (
        f'<p>A story.</p><figure><img src="{site.url("/0.png")}"><figcaption>A quay.</figcaption></figure>'
    )
    row = story(1, image="") | {column: figure if column == "article" else site.url("/0.png")}
    outcome = tell("ingest", write_table([row]), "-o", "corpus", "--json")
    assert (outcome.json["downloaded"], site.seen) == (0, []) and "--allow-host" in outcome.err
    assert ingest("table.csv").json["downloaded"] == 1


def test_a_story_is_fetched_from_its_cells_address_by_the_same_rule(tell, ingest, site):
    site.routes["/story"] = news_page("From a page", photos=[])
    table = write_table([story(1, article=site.url("/story"), title=None)])
    assert "--allow-host" in tell("ingest", table, "-o", "corpus").err
    assert "--no-download" in ingest(table, "--no-download").err and not site.seen
    ingest(table)
    assert (articles()[0]["title"], photos_of(articles()[0])[0]["caption"]) == ("From a page", "Scene 1.")


def test_a_changed_address_is_fetched_in_place_of_the_old(ingest, site, table):
    ingest(table)
    rows = [story(number, image=site.url(f"/{number % 2}.png")) for number in range(3)]
    assert ingest(write_table(rows)).json["updated"] == 1
    (image,) = photos_of(articles()[2])
    assert Path("corpus", image["path"]).read_bytes() == site.routes["/0.png"]


def test_a_file_is_used_before_its_url(ingest, site):
    rows = [story(number, image_url=site.url(f"/{number}.png")) for number in range(2)]
    Path("photos/1.png").unlink()
    ingest(write_table(rows))
    assert (site.paths, rejections()) == (["/1.png"], [])


def test_an_interrupted_run_fetches_nothing_twice(ingest, site, table, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(OutputCorpus, "publish_articles", interrupt)
        assert "Run the command again" in ingest(table).err
    ingest(table)
    assert len(site.paths) == 3
    ingest(table, to="whole")
    assert contents("corpus") == contents("whole")


def test_a_relative_address_is_listed_and_never_awaited(ingest):
    write_corpus(Path("old"), [{"body": [{"type": "image", "url": "/media/a.png", "caption": "Kept."}]}])
    assert ingest("old").json["to_download"] == 0
    assert [reason for _, reason in rejections()] == ["missing image"]
    assert photos_of(articles()[0]) == [{"type": "image", "url": "/media/a.png", "caption": "Kept."}]


def test_only_our_own_copies_are_fetched_again(ingest, site, table):
    own = {"body": [{"type": "image", "path": "on/a/disk/that/is/away.png", "url": site.url("/away.png")}]}
    write_corpus(Path("corpus"), [own])
    ingest(table)
    before = contents("corpus")
    shutil.rmtree("corpus/images")
    ingest(table)
    assert contents("corpus") == before and "/away.png" not in site.paths
    assert json.dumps(own).encode() in before["articles.jsonl"]
