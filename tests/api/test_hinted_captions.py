"""What becomes of a photo's hints, and of the photos of one story."""

import io
from pathlib import Path

import pytest
from PIL import Image

import tell
from tell.api import Caption, Captioner, Hints, Request, Span, article_from_text, to_csv
from tell.common import TellError
from tests.ingest.photos import desk
from tests.stories import ENGINEER, MAYOR, RAIN, STORY, draw

CRIME = "Police charged Mark Doyle with murder on Monday.\n\nThe court sits on Friday."
WALKERS = "Ann Lee and Tom Okafor walked across with Priya Nair."


@Captioner.register("accuser", exist_ok=True)
class Accuser(Captioner):
    def caption(self, examples):
        return [Caption("A man is charged with murder.", ("A court.",)) for _ in examples]


@pytest.mark.parametrize(
    ("story", "hints", "caption"),
    [
        (CRIME, {"names": "Tom Okafor"}, "Tom Okafor."),
        (CRIME, {"names": ["Mark Doyle", "Tom Okafor"]}, "Mark Doyle and Tom Okafor."),
        (CRIME, {"place": "Leeds Primary School", "date": "3 May"}, "Leeds Primary School, 3 May."),
        (CRIME, {"names": "Tom Okafor", "place": "In Bristol"}, "Tom Okafor in Bristol."),
        (WALKERS, {"names": ["Tom Okafor", "Ann Lee", "Priya Nair"]}, "Tom Okafor, Ann Lee and Priya Nair."),
        (WALKERS, {"names": ["Ann Lee", "Tom Okafor", "and Priya Nair"]}, WALKERS),
        ("The raid began at dawn.", {"names": "Dawn"}, "Dawn."),
        ("Police charged Ann Lee-Park.", {"names": "Ann Lee"}, "Ann Lee."),
        ("今天李明开通了大桥。", {"names": "李明"}, "今天李明开通了大桥。"),
    ],
)
def test_a_hint_stands_only_with_a_sentence_that_is_about_it(extractive, story, hints, caption):
    result = extractive.caption(story, **hints)
    assert (result.text, result.alternatives, result.flags) == (caption, (), ())


def test_that_holds_for_any_captioner_without_a_prompt():
    result = tell.load("accuser").caption(CRIME, draw(), names="Tom Okafor", attention=True)
    assert (result.text, result.alternatives) == ("Tom Okafor.", ())


@pytest.mark.parametrize("dateline", ["RIVERTON, La. —", "RIVERTON, La. (AP) --", "RIVERTON, La. -"])
def test_a_dateline_stays_with_its_sentence(extractive, dateline):
    first = f"{dateline} Judge Carl Renner opened the drug court on Monday."
    assert extractive.caption(f"{first}\n\nIt has ten places.", place="Riverton, La.").text == first


def test_a_date_or_a_cameras_town_alone_is_no_caption_and_is_put_on_none(extractive):
    dated = extractive.caption(STORY, date="3 May 2024")
    placed = extractive.caption(STORY, desk.save("a.jpg", desk.xmp(City="Otley")))
    assert [(each.text, each.missing_hints) for each in (dated, placed)] == [
        (MAYOR, ("3 May 2024",)),
        (MAYOR, ("Otley",)),
    ]


def test_a_photo_brings_its_people_place_and_date_in_any_form(extractive):
    fields = desk.xmp(people=["Tom Okafor", "Bo Chen"], City="Hunslet", DateCreated="2019-06-03")
    desk.save("a.jpg", fields)
    photo, expected = Path("a.jpg"), "Tom Okafor and Bo Chen in Hunslet, June 3, 2019."
    with Image.open(photo) as opened:
        for image in (photo, photo.read_bytes(), opened):
            assert extractive.caption(STORY, image).text == expected
    corrected = extractive.caption(STORY, photo, names="Priya Nair")
    assert corrected.hints == Hints("Priya Nair", "Hunslet", "June 3, 2019") and ENGINEER in corrected.text
    assert extractive.caption(STORY, photo, metadata=False).text == MAYOR


def test_each_photo_of_a_call_can_have_its_own_hints(extractive):
    hints = [Hints("Priya Nair"), Hints("Bo Chen", "York")]
    results = extractive.caption(STORY, [draw(), draw("blue")], hints=hints, place="Leeds")
    assert [each.text for each in results] == [f"Leeds. {ENGINEER}", "Bo Chen in York."]
    with pytest.raises(TellError, match="each of the 1 photos"):
        extractive.caption(STORY, draw(), hints=hints)


def test_three_marks_give_three_places_and_no_mark_still_three_captions(extractive):
    texts = ["Mayor Ann Lee opened the bridge.", "Chief Tom Ray closed the road.", "Bo Chen won the race."]
    marked = "\n\n".join(f"{text}\n\n[photo]\n\n{RAIN}" for text in texts)
    results = extractive.caption(marked, [draw()] * 3)
    assert [(each.position, each.text) for each in results] == list(zip((1, 4, 7), texts, strict=True))
    many = "\n\n".join(f"Ann Lee won race {number} in Leeds." for number in range(9))
    assert len({each.text for each in extractive.caption(many, [draw()] * 9)}) == 9


@pytest.mark.parametrize(
    "line",
    [
        "By Ann Lee",
        "By ANN LEE and Bo Chen, staff writers.",
        "Ann Lee | Senior Political Correspondent",
        "(Reporting by Ann Lee; editing by Bo Chen)",
        "Photo: Ann Lee/Wire",
        "Saturday, June 1, 2019.",
        "Updated 3 May 2024 at 10:15 BST",
    ],
)
def test_a_byline_or_a_timestamp_is_never_quoted(extractive, line):
    result = extractive.caption(f"{line}\n\nBy Monday the water had gone.")
    assert (result.text, result.alternatives) == ("By Monday the water had gone.", ())
    with pytest.raises(TellError, match="no story"):
        extractive.caption(article_from_text(line))


def test_a_mistyped_path_is_no_story_and_a_word_is_no_file(extractive):
    Path("Floods").write_text("A private note.")
    assert extractive.caption("Floods").text == "Floods"
    with pytest.raises(TellError, match="stories/bridge"):
        extractive.caption("stories/bridge", draw())


def test_a_model_without_a_prompt_refuses_a_style_and_alt_text(extractive):
    for option, message in (({"style": "ap"}, "style"), ({"alt_text": True}, "alt text")):
        with pytest.raises(TellError, match=message):
            extractive.caption(STORY, [draw()], **option)
        assert message in extractive.run([Request(article_from_text(STORY), **option)])[0].error


def test_an_edited_caption_is_checked_against_the_story_and_the_hints(extractive):
    request = Request(article_from_text(STORY), hints=Hints(["Bo Chen", "Ann Lee"]))
    result = extractive.check("Ann Lee greets Barack Obama and Bo Chen.", request)
    assert [name.text for name in result.names if not name.supported] == ["Barack Obama"]
    assert (
        result.missing_hints == ("Ann Lee",)
        and not extractive.check("Bo Chen greets Ann Lee.", request).flags
    )
    assert io.StringIO(to_csv([result])).readlines()[1].startswith(f",{result.text},Barack Obama,")


def test_only_the_part_of_a_paragraph_that_the_encoder_kept_counts_as_read(generator):
    long = " ".join([MAYOR] * 300)
    (part,) = generator.caption(f"{long}\n\n{RAIN}", draw(), names="Ann Lee", attention=True).read
    assert part == Span(1, 0, part.end, long[: part.end]) and 100 < part.end < len(long)
    assert [each.text for each in generator.caption(f"{RAIN}\n\n{MAYOR}", draw(), attention=True).read] == [
        RAIN,
        MAYOR,
    ]


@pytest.mark.parametrize("sentence", ["Ann Lee’s brother was arrested.", "Police charged Ann Lee Harper."])
def test_a_sentence_about_a_relative_or_a_namesake_is_not_about_the_hinted_person(extractive, sentence):
    assert extractive.caption(sentence, names="Ann Lee").text == "Ann Lee."
    own = "It was a surprise, said Ann Lee."
    assert extractive.caption(f"{sentence} {sentence} {own}", names="Ann Lee").text == own


def test_a_date_in_figures_is_found_in_the_caption(extractive):
    result = extractive.caption("Ann Lee opened the bridge.", names="Ann Lee", date="2024-05-03")
    assert (result.text, result.flags) == ("2024-05-03. Ann Lee opened the bridge.", ())


def test_alternatives_differ_by_more_than_a_full_stop(extractive):
    result = extractive.caption(
        "Ann Lee opened the bridge\n\nAnn Lee opened the bridge.\n\nIt rained all day."
    )
    assert result.alternatives == ("It rained all day.",)
