"""The Archive API, as a mock on loopback gives it."""

import json
import logging
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tell.data import Article, Paragraph
from tell.ingest.web.nyt import entry_of, foreign_language, parse_months
from tests.ingest.support import articles, contents, photos_of, rejections
from tests.support import outside_cases
from tests.web import ENGLISH, Reply, news_page, png, redirect

KEY = "Zq7madeUpForTests"
SPANISH = [
    "El puerto volvió a abrir el lunes, tres semanas después de que una tormenta destruyera su muro.",
    "Los pescadores descargaban sus capturas a sesenta kilómetros, con un coste que pocos podían asumir.",
    "El ayuntamiento dijo que las obras se pagaron con sus reservas y que habrá más trabajos en mayo.",
]


@pytest.fixture(autouse=True)
def api(other_site, tmp_path, monkeypatch):
    monkeypatch.setenv("NYT_API_URL", other_site.url("/v1/"))
    monkeypatch.setenv("NYT_API_KEY", KEY)
    monkeypatch.setenv("TELL_CACHE", str(tmp_path / "cache"))
    return other_site


@pytest.fixture
def document(site):
    """Publishes a page, and gives its entry in a listing."""
    site.routes["/a.png"] = png()

    def publish(name, paragraphs=ENGLISH, **changes):
        site.routes[f"/{name}"] = news_page(f"Page {name}", paragraphs=paragraphs)
        usual = {"_id": f"nyt://article/{name}", "web_url": site.url(f"/{name}"), "document_type": "article"}
        return (
            usual
            | {"headline": {"main": f"Headline {name}"}, "pub_date": "2019-12-31T23:00:00+0000"}
            | changes
        )

    return publish


def listing(*documents):
    return json.dumps({"response": {"meta": {"hits": len(documents)}, "docs": documents}})


def test_months_become_english_articles(api, site, document, ingest):
    api.routes["/v1/2019/12.json"] = listing(
        document("one", section_name="World"),
        document("spanish", SPANISH),
        document("slides", document_type="multimedia"),
        document("nowhere", web_url=None),
    )
    api.routes["/v1/2020/1.json"] = listing(document("two", headline=None, pub_date=None))
    ingest("nyt:2019-12..2020-01")
    one, two = articles()
    expected = {
        "id": "nyt://article/one",
        "title": "Headline one",
        "date": "2019-12-31",
        "section_name": "World",
    }
    assert expected.items() <= one.items() and two["title"] == "Page two"
    assert Path("corpus", photos_of(one)[0]["path"]).read_bytes() == png()
    assert [reason for _, reason in rejections()] == ["not English", "not an article", "no address"]
    assert "/slides" not in site.paths
    assert [seen.target for seen in api.seen] == [
        f"/v1/{each}.json?api-key={KEY}" for each in ("2019/12", "2020/1")
    ]
    assert api.seen[1].time - api.seen[0].time >= 12
    assert KEY not in str(site.seen)


def test_a_used_up_quota_stops_the_run_and_the_next_goes_on(api, site, document, ingest, monkeypatch):
    api.routes = {"/v1/2019/5.json": listing(document("one")), "/v1/2019/6.json": Reply(status=429)}
    outcome = ingest("nyt:2019-05..2019-06")
    assert outcome.code == 1 and "quota" in outcome.err and "goes on from 2019-06" in outcome.err
    assert [b.time - a.time for a, b in zip(api.seen[1:-1], api.seen[2:], strict=True)] == [12, 24]

    api.routes["/v1/2019/6.json"] = listing(document("two"))
    assert ingest("nyt:2019-05..2019-06").json["articles"] == 2
    assert len(api.seen) == 5 and site.paths.count("/one") == 1

    monkeypatch.delenv("NYT_API_KEY")
    ingest("nyt:2019-05..2019-06", output="unbroken")
    assert contents("unbroken") == contents("corpus") and len(api.seen) == 5


def echo(handler):
    handler.wfile.write(f"{handler.path}\r\n\r\n".encode())


@pytest.mark.parametrize(
    ("answer", "message", "requests"),
    [
        (Reply(f'{{"fault": {{"faultstring": "Invalid ApiKey {KEY}"}}}}', 401), "refused the key", 1),
        (Reply(KEY, 500), "answered 500", 3),
        (redirect(f"/moved?api-key={KEY}"), "answered 302", 1),
        (f"<p>{KEY}", "not a month's listing", 1),
        (echo, "damaged", 3),
    ],
    ids=["bad key", "server error", "redirect", "not JSON", "not HTTP"],
)
def test_failures_are_bounded_and_never_show_the_key(
    api, ingest, caplog, tmp_path, answer, message, requests
):
    caplog.set_level(logging.INFO)
    api.routes["/v1/2019/1.json"] = answer
    outcome = ingest("nyt:2019", "--verbose")
    assert outcome.code == 1 and message in outcome.err and "Traceback" in outcome.err
    assert len(api.seen) == requests
    assert KEY not in outcome.err + outcome.out + caplog.text + str(contents(tmp_path))


def test_a_key_that_the_listing_repeats_is_not_stored(api, document, ingest, tmp_path):
    api.routes["/v1/2019/5.json"] = listing(document("one", request=f"?api-key={KEY}"))
    outcome = ingest("nyt:2019-05", "--verbose")
    assert outcome.json["articles"] == 1 and KEY not in outcome.err + str(contents(tmp_path))


def test_a_missing_key_is_named_before_anything_is_written(api, ingest, monkeypatch):
    monkeypatch.delenv("NYT_API_KEY")
    outcome = ingest("nyt:2019-05")
    assert outcome.code == 1 and "$NYT_API_KEY" in outcome.err
    assert not api.seen and not Path("corpus").exists()


def test_a_month_that_is_not_over_is_asked_for_again_later(api, document, ingest, monkeypatch):
    class Later(datetime):
        @classmethod
        def now(cls, zone=None):
            return datetime.now(zone) + timedelta(hours=7)

    month = datetime.now(UTC)
    listings = [listing(document("one")), listing(document("one"), document("two"))]
    api.routes[f"/v1/{month.year}/{month.month}.json"] = listings
    assert [ingest(f"nyt:{month:%Y-%m}").json["articles"] for _ in range(2)] == [1, 1]
    monkeypatch.setattr("tell.ingest.web.nyt.datetime", Later)
    assert ingest(f"nyt:{month:%Y-%m}").json["articles"] == 2


@pytest.mark.parametrize(
    ("status", "is_dead"), [(404, lambda n: n % 2), (410, lambda n: n > 2), (403, lambda n: n % 2)]
)
def test_dead_links_stop_neither_a_run_nor_the_next(api, site, document, ingest, status, is_dead):
    api.routes["/v1/2019/5.json"] = listing(*(document(str(number)) for number in range(54)))
    dead = {f"/{number}": Reply(status=status) for number in range(54) if is_dead(number)}
    site.routes |= dead
    for _ in range(2):
        summary = ingest("nyt:2019-05", "--no-download").json
        assert (summary["articles"], summary["rejected"]) == (54 - len(dead), len(dead))


def test_a_site_that_refuses_every_page_is_not_asked_for_them_all(api, site, document, ingest):
    api.routes["/v1/2019/5.json"] = listing(*(document(str(number)) for number in range(27)))
    site.routes |= {f"/{number}": Reply(status=403) for number in range(26)}
    assert "25 pages in a row" in ingest("nyt:2019-05").err and len(site.paths) == 25
    assert ingest("nyt:2019-05", "--no-download").json["articles"] == 1 and len(site.paths) == 27


@pytest.mark.parametrize(
    "months", ["2019-13", "2019-06..2019-05", "May", "1700", "0000", "9999", "2019-05.."]
)
def test_a_bad_range_is_explained(api, ingest, months):
    outcome = ingest(f"nyt:{months}")
    assert outcome.code == 1 and "Write nyt:2019-05" in outcome.err and not api.seen


def test_ranges_include_both_ends_and_stop_at_this_month():
    assert len(parse_months("2005-03..2019-08")) == 174
    assert parse_months("2019") == parse_months("2019/1:2019")
    assert [(each.year, each.month) for each in parse_months("2019")] == [(2019, n) for n in range(1, 13)]
    assert parse_months("2019..9999")[-1].timetuple()[:2] == datetime.now(UTC).timetuple()[:2]


JSON = st.recursive(
    st.none() | st.integers() | st.sampled_from(["", " ", "a", "2019-05-01"]),
    lambda inner: st.dictionaries(st.just("main"), inner),
)


@given(JSON | st.dictionaries(st.sampled_from(["_id", "web_url", "headline", "pub_date", "news_desk"]), JSON))
def test_any_document_gives_an_entry_of_text(value):
    assert all(isinstance(each, str) and each for each in entry_of(value).values())


@pytest.mark.parametrize("file", outside_cases("formats/nyt-api/*.json"))
def test_real_documents_are_read(file):
    answer = json.loads(file.read_bytes())
    for each in answer["response"]["docs"] if "response" in answer else [answer]:
        found = entry_of(each)
        assert [found[key] for key in ("id", "url", "date")] == [
            each["_id"],
            each["web_url"],
            each["pub_date"][:10],
        ]
        assert found["title"] == each["headline"]["main"].strip()


@pytest.mark.parametrize(
    ("texts", "language"),
    [
        (SPANISH, "es"),
        (["港口在暴风雨摧毁大部分外墙三周后于周一重新开放。"], "zh"),
        ([*ENGLISH, SPANISH[0]], None),
        (["Rafael Nadal beat Novak Djokovic in Paris."], None),
        ([], None),
    ],
)
def test_only_clearly_foreign_text_is_left_out(texts, language):
    assert foreign_language(Article([Paragraph(text) for text in texts])) == language
