"""How rows become articles, and how their files are found."""

import re
import shutil
from pathlib import Path

import pytest

from tests.ingest.support import articles, captions, photo, photos_of, rejections, story, write_table


@pytest.fixture
def ingest(tell):
    def run(rows, *more, table="table.csv"):
        Path(table).parent.mkdir(exist_ok=True)
        return tell("ingest", write_table(rows, table), *more, "-o", "corpus")

    return run


def row(number, article="One text.", **columns):
    return story(number, article_id=None, title=None, date=None, article=article) | columns


def paragraphs(article):
    return [item["text"] for item in article["body"] if item["type"] == "paragraph"]


@pytest.mark.parametrize(
    "columns",
    [
        [{}, {"article": "Another."}, {"article": " One  text. "}],
        [{"id": 1}, {"id": 2, "article": "Another."}, {"id": 3}],
        [{"id": 1}, {"id": 2}, {"id": 1}],
        [{"story_id": 1, "article": ""}, {"story_id": 2}, {"story_id": 1}],
        [{"story_id": 1}, {"story_id": 1, "article": "Another."}, {"story_id": 1}],
        [{"url": "u"}, {"article": "Another."}, {"url": "u", "article": ""}],
        [{"title": "A"}, {"title": "B"}, {"title": "A", "article": ""}],
        [{"title": "A"}, {"title": "B", "article": "Another."}, {}],
    ],
)
def test_rows_of_one_article_come_together(ingest, columns):
    ingest([row(number, **each) for number, each in enumerate(columns)])
    assert captions() == [["Scene 0.", "Scene 2."], ["Scene 1."]]
    assert paragraphs(articles()[0]) == ["One text."]


@pytest.mark.parametrize(
    "cell",
    [
        "One two.\nThree.",
        "One\r\ntwo.\r\n \r\nThree.",
        "<p>One <b>two</b>.</p><figure><figcaption>Scene 1.</figcaption></figure><p>Thr&#101;e.</p>",
        "stories\\My Story.TXT",
        "my story.txt",
    ],
)
def test_the_article_cell(ingest, cell):
    Path("stories").mkdir()
    Path("stories/my story.txt").write_bytes("One two.\r\n\r\nThree.\r\n".encode("utf-16"))
    ingest([row(1, cell)])
    assert paragraphs(articles()[0]) == ["One two.", "Three."]


QUAY, TUG = "https://example.com/wp-content/uploads/2019/06/quay.jpg", "https://example.com/tug.jpg"


@pytest.mark.parametrize(
    "cell",
    [
        f'One.\n<figure><img src="{QUAY}"><figcaption>Ann on the quay.</figcaption></figure>\nTwo.',
        f'One.\n\n[caption id="a"]<img src="{QUAY}"> Ann on the quay. (Photo by Kim Ito)[/caption]\n\nTwo.',
        f'<div>One.<br><figure><img src="{TUG}"><figcaption>Ann on the quay</figcaption></figure>Two.',
    ],
)
@pytest.mark.parametrize("caption", ["Ann on the quay.", "Ann on the quay. (AP Photo/Kim Ito)"])
def test_markup_places_the_photo_and_its_caption_is_no_text(ingest, cell, caption):
    ingest([row(1, cell, image=QUAY, caption=caption)], "--no-download")
    assert [item.get("text") or item["caption"] for item in articles()[0]["body"]] == [
        *("One.", "Ann on the quay.", "Two."),
    ]


def test_a_wordpress_export(ingest):
    uploaded = photo("uploads/2019/06/quay.jpg", 7)
    content = f'One.\n\n[caption]<img src="{QUAY.replace(".jpg", "-300x200.jpg")}"> The quay.[/caption]'
    states = [("publish", ""), ("draft", ""), ("private", ""), ("publish", "secret")]
    rows = [
        {
            "ID": n,
            "post_title": "It&#8217;s",
            "post_content": content,
            "post_status": state,
            "post_password": key,
        }
        for n, (state, key) in enumerate(states)
    ]
    ingest(rows, "--no-download")
    ((image,),) = map(photos_of, articles())
    assert (articles()[0]["title"], image["caption"]) == ("It’s", "The quay.")
    assert Path("corpus", image["path"]).read_bytes() == uploaded.read_bytes()
    assert [reason for _, reason in rejections()] == ["not published"] * 3


@pytest.mark.parametrize(
    "images", ["1.png|2.png", "1.png, 2.png", "photos/1.png\nphotos/2.png", f"{QUAY}|{TUG}", f"{QUAY},{TUG}"]
)
def test_several_photos_in_one_cell(ingest, images):
    row(2)
    ingest([row(1, image=images, caption="Ann, left.|A tug.", credit="AP")], "--no-download")
    assert captions() == [["Ann, left.", "A tug."]]
    assert [each["credit"] for each in photos_of(articles()[0])] == ["AP", "AP"]


def test_a_photo_that_the_story_lacks_follows_the_one_that_opens_it(ingest):
    cell = f'[caption]<img src="{QUAY}"> The quay.[/caption]\n\nOne.'
    ingest([row(1, cell, image=f"{QUAY}|{TUG}", caption="|A tug.")], "--no-download")
    assert captions() == [["The quay.", "A tug."]]


def test_captions_are_never_guessed_onto_several_photos(ingest):
    row(2)
    ingest([row(1, image="1.png|2.png", caption=each, article=each) for each in ("A.", "A.|B.|C.")])
    assert captions() == [["A."]]
    assert sorted(reason for _, reason in rejections()) == ["malformed row", "no caption"]


def test_a_pages_description_is_no_caption_unless_named(ingest):
    rows = [{"title": "A", "description": "The summary.", "body": "One.", "image": photo("a.png")}]
    refused = ingest(rows)
    assert refused.code == 1 and "--columns caption=NAME" in refused.err
    outcome = ingest(rows, "--columns", "caption=description", "--json")
    mapping = {"title": "title", "caption": "description", "article": "body", "image": "image"}
    assert outcome.json["columns"] == {"table.csv": mapping} and "caption=description" in outcome.err


@pytest.mark.parametrize("given", [[], ["photos"]])
@pytest.mark.parametrize("cell", ["1.png", "1.PNG", "1"])
def test_a_bare_name_with_two_files_is_ambiguous(ingest, given, cell):
    rows = [row(1, image=cell), row(2)]
    photo("1.png", 99)
    ingest(rows, *given)
    assert rejections() == [("table.csv:2", "ambiguous image")]


@pytest.mark.parametrize(("cell", "flags"), [("./1.png", []), ("1.png", ["--images", "."])])
def test_a_path_or_images_settles_it(ingest, cell, flags):
    rows, meant = [row(1, image=cell)], photo("1.png", 99)
    ingest(rows, *flags)
    assert Path("corpus", photos_of(articles()[0])[0]["path"]).read_bytes() == meant.read_bytes()


def test_positions_credits_and_other_columns(ingest):
    shared = {"article": "A.\nB.", "Type": "feature"}
    rows = [
        row(1, **shared, after_paragraph=9, credit="AP", Camera="x"),
        row(2, **shared, after_paragraph=1, Camera="y"),
    ]
    assert "type_column, camera" in ingest(rows).err
    (article,) = articles()
    assert [item.get("text") or item["camera"] for item in article["body"]] == ["A.", "y", "B.", "x"]
    assert (article["type_column"], article["body"][3]["credit"]) == ("feature", "AP")


def test_each_bad_row_is_listed_with_its_reason(ingest):
    photo("photos/2020/x.png", 20), photo("photos/2021/x.png", 21)
    Path("keys").mkdir(), Path("keys/id_rsa").write_text("A secret.")
    Path("photos/note.png").write_text("No picture.")
    bad = {
        "missing article": {"article": "gone.txt"},
        "unreadable article": {"article": "keys/id_rsa"},
        "no image": {"image": ""},
        "no caption": {"caption": "#N/A"},
        "missing image": {"image": "2019/x.png"},
        "ambiguous image": {"image": "x.png"},
        "unknown split": {"split": "trian"},
        "repeated row": {"image": "0.png", "caption": "Scene 0."},
        "unreadable image": {"image": "note.png"},
        "no article": {"article": ""},
        "unreadable date": {"article": "Kept.", "date": "soon"},
    }
    ingest([row(0), *(row(number, **each) for number, each in enumerate(bad.values(), start=1))])
    assert dict(rejections()) == {f"table.csv:{line}": reason for line, reason in enumerate(bad, start=3)}
    assert captions() == [["Scene 0."], ["Scene 11."]]


@pytest.mark.parametrize("caption", ["", None])
def test_uncaptioned_photos_can_be_kept(ingest, caption):
    ingest([story(1, caption=caption)], "--uncaptioned")
    assert "caption" not in photos_of(articles()[0])[0]


def test_they_keep_their_rows_hints(ingest):
    ingest(
        [row(1, caption="", names="Ann Lee; Bo Chen", place="Leeds"), row(2, names="Tom")], "--uncaptioned"
    )
    hints = [each.get("hints") for each in photos_of(articles()[0])]
    assert hints == [{"names": ["Ann Lee", "Bo Chen"], "place": "Leeds"}, None]


@pytest.mark.parametrize("given", [["moved"], ["--images", "moved"], ["moved/1.png", "moved/2.png"]])
def test_a_folder_of_photos_given_with_the_table(ingest, given):
    rows = [row(1, image="1.png"), row(2)]
    shutil.move("photos", "moved")
    ingest(rows, *given, table="sheets/table.csv")
    assert (captions(), rejections()) == ([["Scene 1.", "Scene 2."]], [])


@pytest.mark.parametrize("sources", [["table.csv", "photos"], ["."]])
def test_photos_that_no_row_names_are_mentioned(tell, sources):
    write_table([row(1, image="1.PNG"), row(2)])
    assert "no usable row" not in tell("ingest", *sources, "-o", "corpus").err
    photo("photos/more/3.png", 3)
    assert re.search(r"names 1 of its photos, such as .*3\.png", tell("ingest", *sources, "-o", "corpus").err)


def test_a_folder_that_holds_tables_and_photos(tell):
    for number in (1, 2):
        write_table([story(number)], f"{number}.csv")
    Path("~$1.xlsx").write_text("Excel's lock")
    write_table([{"name": "Ann", "phone": 1}], "staff.csv")
    for _ in range(2):
        assert tell("ingest", ".", "-o", "corpus").code == 0
        assert captions() == [["Scene 1."], ["Scene 2."]]
        assert rejections() == [("staff.csv", "table not understood")]


@pytest.mark.parametrize(
    "arguments", [["a/t.csv", "a/photos", "b/t.csv", "b/photos"], ["a/t.csv", "a/photos", "b"], ["a", "b"]]
)
def test_two_archives_with_the_same_file_names_are_not_mixed(tell, arguments):
    files = [photo(f"{name}/photos/1.png", seed) for seed, name in enumerate("ab")]
    for name in "ab":
        write_table([{"article": f"Story {name}.", "image": "1.png", "caption": name}], f"{name}/t.csv")
    tell("ingest", *arguments, "-o", "corpus")
    stored = [Path("corpus", photos_of(each)[0]["path"]).read_bytes() for each in articles()]
    assert stored == [file.read_bytes() for file in files]


def test_a_namesake_in_another_source_does_not_replace_a_photo(ingest):
    photo("desk/1.png", 99)
    assert "holds files" not in ingest([row(1)], "desk").err
    assert (
        Path("corpus", photos_of(articles()[0])[0]["path"]).read_bytes() == Path("photos/1.png").read_bytes()
    )


def in_order(article):
    return [item.get("text") or item["path"][:6] for item in article["body"]]


def test_marks_place_the_rows_photos_in_turn(ingest):
    ingest([row(number, "One.\n[photo]\nTwo.\n[Photo]\nThree.") for number in range(3)])
    assert in_order(articles()[0]) == ["One.", "images", "Two.", "images", "images", "Three."]


@pytest.mark.parametrize(
    "text", ["One.\nSCENE 0.\nTwo.\nThree.", "<p>One.</p><div><img><p>Scene 0.</p></div><p>Two.</p>Three."]
)
def test_a_caption_that_was_copied_with_the_text_is_no_paragraph(ingest, text):
    ingest([row(0, text, after_paragraph=3)])
    assert in_order(articles()[0]) == ["One.", "Two.", "images", "Three."]
