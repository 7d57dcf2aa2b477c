"""Nothing here is fetched."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tell.ingest.options import Options
from tell.ingest.web.links import UrlColumnSource, UrlListSource, list_lines, url_id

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
