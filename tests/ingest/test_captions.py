"""One cleaning of captions, whatever the source."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tell.data import Article, Paragraph, Photo
from tell.ingest.captions import clean_article, clean_caption

WORDS = "Mayor Ann Lee opens the new bridge in Leeds, England, on June 1, 2019."
WRITTEN = {
    "{} (AP Photo/Kim Ito, File)": "AP Photo/Kim Ito, File",
    "FILE - {} (AP Photo/Kim Ito, File)": "AP Photo/Kim Ito, File",
    "FILE PHOTO: {} REUTERS/Kim Ito/File Photo": "REUTERS/Kim Ito/File Photo",
    "TOPSHOT - {} (Photo by Kim ITO / AFP) / RESTRICTED TO EDITORIAL USE "
    "(Photo by KIM ITO/AFP via Getty Images)": "Kim ITO / AFP",
    "EDITORS NOTE: Graphic content / TOPSHOT - (FILES) {}": None,
    "CORRECTS NAME TO LEE - {}": None,
    "ADVANCE FOR USE MONDAY, JUNE 3, 2019 AND THEREAFTER - {}": None,
    "EMBARGOED TO 0001 MONDAY JUNE 3 {}": None,
    "** FILE ** {}": None,
    "FILE--{}": None,
    "TOPSHOT-{}": None,
    "Leeds, England - June 1: {}": None,
    "{} [TK name]": None,
    "epa07617890 {}  EPA-EFE/KIM ITO": "EPA-EFE/KIM ITO",
    "LEEDS, ENGLAND - JUNE 01: (EDITORS NOTE: Image has been converted to black and white.) {} "
    "(Photo by Kim Ito/Getty Images)": "Kim Ito/Getty Images",
    "{} NOTE TO USER: User agrees to the terms. (Photo by Kim Ito/Getty Images)": "Kim Ito/Getty Images",
    "{} (Photo by Kim Ito/Getty Images) *** Local Caption *** Ann Lee": "Kim Ito/Getty Images",
    "{} PRESS ASSOCIATION Photo. Picture date: Saturday June 1, 2019. See PA story TRANSPORT Bridge. "
    "Photo credit should read: Kim Ito/PA Wire": "Kim Ito/PA Wire",
    "{} REUTERS/Kim Ito     TPX IMAGES OF THE DAY": "REUTERS/Kim Ito",
    "{} REUTERS/Kim Ito (BRITAIN - Tags: POLITICS) - RTX1ABCD": "REUTERS/Kim Ito",
    "{} AFP PHOTO / KIM ITO (Photo credit should read KIM ITO/AFP/Getty Images)": "AFP PHOTO / KIM ITO",
    "{} Mandatory Credit: Kim Ito-USA TODAY Sports": "Kim Ito-USA TODAY Sports",
    "Mandatory Credit: Photo by Kim Ito/Shutterstock (10275465a) {}": "Kim Ito/Shutterstock",
    "(190601) -- LEEDS, June 1, 2019 (Xinhua) -- {} (Xinhua/Kim Ito)": "Xinhua/Kim Ito",
    "{} (AP Photo/Kim Ito) NO SALES, MAGS OUT": "AP Photo/Kim Ito",
    "{} Staff photo by Kim Ito": "Kim Ito",
    "{} Kim Ito": "Kim Ito",
    "{} [EDS: check the spelling]": None,
    "{} Editor's note: do not crop.": None,
    "<p>{}</p>\n": None,
    "&lt;p&gt;{} &amp;copy; Kim Ito&lt;/p&gt;": "Kim Ito",
    '<span class="x">{}</span><br/><em>Photo: Kim Ito</em>': "Kim Ito",
}
WHOLE = [
    "Man of the match. Tom Okafor",
    "The winner of this year's prize for fiction. Ann Lee",
    "Player of the year 2019. Tom Okafor",
    "“We have waited two years for this bridge.” – Ann Lee",
    "Shoppers queue outside TK Maxx",
    "NATO - the alliance turns 70",
    "LIGHTS OUT",
    "A sign says NO SALES TAX at a shop in Leeds.",
    "The editor's note on page two caused the row.",
    "Ann Lee (left) and Tom Okafor (right)",
    "R&D spending is <2% of sales, and > 1% of costs",
    "“We won,” says Zoë Ångström – naïve or not.",
    "A man holds an Olympus digital camera.",
    "David",
    "Photo 1.",
    "橋が開通",
]
NO_CAPTION = [
    *("CAPTION TK", "TK", "tktk", "[caption goes here]", "Caption: TBD", "Add a caption", "XXX", "n/a", "-"),
    *("TK TK caption", "PLACEHOLDER CAPTION"),
    *("Lorem ipsum dolor", "IMG_0042", "ribbon.jpg", "OLYMPUS DIGITAL CAMERA", "<p></p>", "&nbsp;", "", None),
]


@pytest.mark.parametrize(("form", "credit"), WRITTEN.items())
def test_only_what_would_be_printed_is_kept(form, credit):
    assert clean_caption(form.format(WORDS)) == (WORDS, credit)


@pytest.mark.parametrize("text", WHOLE)
def test_a_clean_caption_stays_whole(text):
    assert clean_caption(text) == (text, None)


@pytest.mark.parametrize("text", NO_CAPTION)
def test_a_placeholder_is_no_caption(text):
    assert clean_caption(text) == (None, None)


def test_entities_and_double_encoding_are_undone():
    assert clean_caption("<p>A ferry &amp; a tug in Leith&#8217;s port.</p>").caption == (
        "A ferry & a tug in Leith’s port."
    )
    assert clean_caption("Zoë at the café – early.".encode().decode("cp1252")).caption == (
        "Zoë at the café – early."
    )


def test_the_photos_own_maker_is_a_credit():
    assert clean_caption("The bridge (kito)", ["kito"]) == ("The bridge", "kito")
    assert clean_caption("The new bridge. Kim Ito", ["Kim Ito"]) == ("The new bridge.", "Kim Ito")


@pytest.mark.parametrize(
    "copy", [WORDS, WORDS.upper(), f"Caption: {WORDS}", f"FILE - {WORDS} (AP Photo/Kim Ito)"]
)
def test_no_copy_of_a_caption_stays_in_the_text(copy):
    kept = Paragraph(f"{WORDS} It cost four million pounds.")
    article = Article([Paragraph(copy), kept, Photo(caption=f"<p>{WORDS} (Photo by Kim Ito)</p>")])
    assert clean_article(article).body == [kept, Photo(caption=WORDS, credit="Kim Ito")]


@given(st.lists(st.sampled_from([*WRITTEN, *WHOLE, WORDS, *"()[]<>/.&"]), max_size=3).map(" ".join))
def test_cleaning_twice_changes_nothing(text):
    caption = clean_caption(text.replace("{}", WORDS)).caption
    assert clean_caption(caption) == (caption, None)
