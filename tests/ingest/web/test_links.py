"""Lists of addresses as people write them, and their pages and photos through `tell ingest`."""

import itertools
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tell.ingest.source import Options
from tell.ingest.web.links import UrlColumnSource, UrlListSource, list_lines, url_id
from tests.ingest.support import articles, contents, photos_of, read_lines, rejections
from tests.ingest.test_wordpress import export, item
from tests.support import ROOT
from tests.web import ENGLISH, Reply, news_page, png, redirect

A, B = "https://news.test/a,1.html?x=1&y=2", "http://news.test/wiki/Mercury_(planet)"


def urls_in(text):
    return [url for line in list_lines(text) for url in line.urls]


@pytest.mark.parametrize(
    "form",
    [
        "{a}\n{b}",
        "\n  {a}\t\n\n# https://news.test/left-out\n\xa0{b}\u200b\n",
        'URL;;\n"{a}";;\n;;\n"{b}";;',
        "- {a}\n* <{b}>",
        "1. '{a}',\n2) “{b}”.",
        "{a} | A title\nAnother title: {b}",
        "[A title]({a})\n[{b}]({b})",
        "{a},{b}",
        "See {a} (and {b}).",
    ],
)
def test_lists_as_people_write_them(form):
    assert urls_in(form.format(a=A, b=B)) == [A, B]


def test_shortcuts_archived_copies_and_missing_schemes():
    assert urls_in(f"[InternetShortcut]\nURL={A}\nIconFile=https://news.test/favicon.ico") == [A]
    assert urls_in(f"https://archive.test/2019/{A}") == [f"https://archive.test/2019/{A}"]
    assert urls_in("www.news.test\nnews.test/a\nnotes.txt") == [
        "https://www.news.test",
        "https://news.test/a",
    ]


@given(st.lists(st.sampled_from(["http://", "a", ".", ",", "(", ")", "]", " ", "\n", '"', "#", "/"])))
def test_what_is_found_stands_in_its_line(pieces):
    text = "".join(pieces)
    for line in list_lines(text):
        assert all(url.removeprefix("https://") in text.split("\n")[line.number - 1] for url in line.urls)


@pytest.mark.parametrize(
    ("name", "text", "kinds"),
    [
        ("links.txt", f"{A} | A title\n{B} | Another", [UrlListSource]),
        ("links", f"To read\n\n{A}", [UrlListSource]),
        ("links.CSV", f"url\r{A}\r{B}\r", [UrlColumnSource]),
        ("table.csv", "image,caption\nhttps://news.test/a.jpg,Boats", []),
        ("table.csv", "url,caption,image\nhttps://news.test/a,Boats,a.jpg", []),
        ("table.csv", f"caption,image\nBoats,{B}", []),
        ("story.txt", f"{'The harbour reopened. ' * 20}\nFrom {A}", []),
        ("empty.txt", "", []),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_lists_are_told_from_tables_and_stories(tmp_path, name, text, kinds, encoding):
    (file := tmp_path / name).write_bytes(text.encode(encoding))
    assert [
        kind for kind in (UrlListSource, UrlColumnSource) if kind.recognises(str(file), Options())
    ] == kinds


def test_spellings_of_an_address_share_an_id():
    same = ["https://news.test/a?p=1", "HTTP://WWW.News.test:80/a/?utm_source=x&p=1#top"]
    others = ["https://news.test/a?p=2", "https://news.test/A?p=1", "https://news.test:8000/a?p=1"]
    assert len({url_id(url) for url in same}) == 1
    assert len({url_id(url) for url in same + others}) == 4


@pytest.fixture
def site(site):
    for name, colour in (("one", "red"), ("two", "blue")):
        site.routes |= {f"/{name}": news_page(f"Story {name}", [f"{name}.png"]), f"/{name}.png": png(colour)}
    return site


def details():
    return [each["detail"] for each in read_lines("corpus/rejected.jsonl")]


def test_a_url_becomes_an_article_and_is_not_fetched_again(site, ingest):
    site.routes["/short"] = redirect("/one")
    assert ingest(site.url("/short"), "--delay", "2.5").json["downloaded"] == 1
    [article] = articles()
    [photo] = photos_of(article)
    assert (article["title"], article["url"]) == ("Story one", site.url("/one"))
    assert article["body"][0]["text"] == ENGLISH[0]
    assert (photo["url"], Path("corpus", photo["path"]).read_bytes()) == (site.url("/one.png"), png())
    assert {b.time - a.time for a, b in itertools.pairwise(site.seen)} == {2.5}
    site.seen.clear()
    assert ingest(site.url("/short?utm_source=mail"), site.url("/one")).json["already_stored"] == 2
    assert not site.seen


def test_two_short_links_to_one_story_give_one_article(site, ingest):
    site.routes |= {"/a": redirect("/one"), "/b": redirect("/one")}
    assert ingest(site.url("/a"), site.url("/b")).json["articles"] == 1
    assert ingest(site.url("/a"), site.url("/b")).json["articles"] == 1


def test_an_export_leads_to_a_private_host_only_if_allowed(site, ingest):
    post = item(1, f'{ENGLISH[0]}\n[caption]<img src="{site.url("/one.png")}"> Boats at the quay.[/caption]')
    assert ingest(export(post)).json["to_download"] == 1 and site.connections == 0
    assert ingest(export(post), "--allow-host", "127.0.0.1").json["downloaded"] == 1


def test_each_bad_line_of_a_list_is_rejected_with_its_reason(site, ingest):
    site.routes |= {
        "/robots.txt": "User-agent: *\nDisallow: /shut",
        "/empty": "<html><body><div></div></body></html>",
        "/file": Reply(b"%PDF-1.4", headers={"Content-Type": "application/pdf"}),
    }
    lines = [site.url(path) for path in ("/one", "/gone", "/shut", "/empty", "/file", "/one#again", "/two")]
    Path("links.txt").write_text(
        "\n".join(["To read", *lines, "htp://typo", site.url(host="me:sesame@a.test")])
    )
    outcome = ingest("links.txt")
    assert [each["title"] for each in articles()] == ["Story one", "Story two"]
    assert rejections() == [
        ("links.txt:3", "page not fetched"),
        ("links.txt:4", "forbidden by robots.txt"),
        ("links.txt:5", "page not understood"),
        ("links.txt:6", "page not understood"),
        ("links.txt:9", "not a web address"),
        ("links.txt:10", "not a web address"),
    ]
    assert "404" in details()[0] and "application/pdf" in details()[3]
    assert site.paths.count("/one") == 1 and "/shut" not in site.paths
    assert "sesame" not in outcome.err + str(details())


@pytest.mark.parametrize(
    ("name", "form", "encoding"),
    [("links.txt", "{}\r\n\r\n{}\r\n", "utf-16"), ("links.csv", 'Liens é;\r"{}";\r"{}";', "cp1252")],
)
def test_a_list_as_windows_saves_it_gives_the_same_corpus(site, ingest, name, form, encoding):
    urls = site.url("/one"), site.url("/two")
    Path(name).write_bytes(form.format(*urls).encode(encoding))
    assert ingest(name).json["articles"] == ingest(*urls, output="clean").json["articles"] == 2
    assert articles() == articles("clean")


def test_the_charset_of_the_header_is_used(site, ingest):
    page = news_page("Порт открыт").encode("koi8-r")
    site.routes["/one"] = Reply(page, headers={"Content-Type": "text/html; charset=koi8-r"})
    ingest(site.url("/one"), "--no-download")
    assert articles()[0]["title"] == "Порт открыт"


@pytest.mark.parametrize(
    ("flags", "first_answer"),
    [(["--no-download"], png()), ([], Reply(status=503)), ([], "<p>Not a photo")],
    ids=range(3),
)
def test_a_photo_that_is_not_had_waits_for_a_later_run(site, ingest, flags, first_answer):
    site.routes["/one.png"] = first_answer
    assert ingest(site.url("/one"), *flags).json["to_download"] == 1
    [photo] = photos_of(articles()[0])
    assert photo["url"] == site.url("/one.png") and "path" not in photo
    assert ("/one.png" in site.paths) == (not flags)
    site.routes["/one.png"] = png()
    site.seen.clear()
    assert ingest(site.url("/one")).json["to_download"] == 0
    assert site.paths == ["/one.png"]
    assert Path("corpus", photos_of(articles()[0])[0]["path"]).read_bytes() == png()


def test_a_dead_photo_host_is_not_tried_for_each_photo(site, ingest, closed_port, connections):
    site.routes["/one"] = news_page(photos=[f"http://127.0.0.1:{closed_port}/{i}.png" for i in range(40)])
    assert ingest(site.url("/one")).json["rejected_by_reason"] == {"download failed": 40}
    assert 3 <= connections.count(("127.0.0.1", closed_port)) <= 3 * 4  # one set of tries a thread


def test_a_saved_page_leads_to_a_private_host_only_if_allowed(site, ingest):
    claim = f'<link rel="canonical" href="{site.url("/one", "desk.test")}">'
    Path("page.html").write_text(news_page(photos=[site.url("/one.png", "desk.test")], head=claim))
    assert ingest("page.html").json["to_download"] == 1
    assert "--allow-host" in details()[0] and site.connections == 0
    assert ingest("page.html", "--allow-host", "desk.test").json["downloaded"] == 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--delay", "-1"], "number of seconds"), (["--allow-host", "a/b"], "Cannot allow")],
)
def test_bad_flags_stop_the_run_before_it_fetches(site, ingest, flags, message):
    outcome = ingest(site.url("/one"), *flags)
    assert outcome.code in (1, 2) and message in outcome.err and not site.seen


@pytest.mark.slow
def test_a_killed_run_goes_on_without_fetching_again(site, ingest):
    def kill(handler):
        process.kill()

    Path("links.txt").write_text(f"{site.url('/one')}\n{site.url('/two')}\n")
    site.routes["/two"] = [kill, site.routes["/two"]]
    command = [sys.executable, "-m", "tell", "ingest", "links.txt", "-o", "corpus", "--delay", "0"]
    with subprocess.Popen(command, env=os.environ | {"PYTHONPATH": str(ROOT)}) as process:
        assert process.wait() != 0
    assert ingest("links.txt").json["downloaded"] == 2
    assert site.paths.count("/one") == 1
    ingest("links.txt", output="unbroken")
    assert contents("corpus") == contents("unbroken")
