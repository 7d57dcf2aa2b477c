import pytest
from hypothesis import given
from hypothesis import strategies as st

from tell.ingest.captions import split_credit

SENTENCE = "Crowds gather outside the court on Monday."
PHRASE = "Crowds gather outside the court"
STYLES = {
    "(AP Photo/J. Scott Applewhite, File)": "AP Photo/J. Scott Applewhite, File",
    "(Photo by Ann Lee / AFP) (Photo by ANN LEE/AFP via Getty Images)": "Ann Lee / AFP",
    "(Ann Lee/Springfield Times)": "Ann Lee/Springfield Times",
    "(Reuters: Ann Lee)": "Reuters: Ann Lee",
    "(ABC News: Ann Lee)": "ABC News: Ann Lee",
    "(Supplied)": "Supplied",
    "(PA)": "PA",
    "(Instagram)": "Instagram",
    "ST PHOTO: ANN LEE": "ANN LEE",
    "(Getty)": "Getty",
    "(Courtesy of the Lee family)": "Courtesy of the Lee family",
    "(Image credit: NASA/JPL-Caltech)": "NASA/JPL-Caltech",
    "(Picture: PA)": "PA",
    "(Staff photo by Ann Lee)": "Ann Lee",
    "[Ann Lee/Al Jazeera]": "Ann Lee/Al Jazeera",
    "[File: Ann Lee/EPA-EFE]": "Ann Lee/EPA-EFE",
    "Photograph: Ann Lee/The Observer": "Ann Lee/The Observer",
    "Photo: Ann Lee": "Ann Lee",
    "PHOTO: ANN LEE": "ANN LEE",
    "Photo by Ann Lee for The Courier": "Ann Lee for The Courier",
    "Photo / Ann Lee": "Ann Lee",
    "Picture: Ann Lee.": "Ann Lee",
    "Pic: Reuters": "Reuters",
    "Foto: dpa": "dpa",
    "Credit: ESA/Hubble & NASA, A. Lee et al.": "ESA/Hubble & NASA, A. Lee et al.",
    "Credit...Ann Lee for The New York Times": "Ann Lee for The New York Times",
    "© Ann Lee, AFP": "Ann Lee, AFP",
    "| Ann Lee/Getty Images": "Ann Lee/Getty Images",
    "| Photo Credit: PTI": "PTI",
    "— AFP": "AFP",
    "REUTERS/Ann Lee/File Photo": "REUTERS/Ann Lee/File Photo",
    "REUTERS/Ann Lee Purchase Licensing Rights": "REUTERS/Ann Lee",
}
AFTER_A_SENTENCE = {
    "Chang W. Lee/The New York Times": "Chang W. Lee/The New York Times",
    "J.J. Lee/Getty Images": "J.J. Lee/Getty Images",
    "Ann Lee for NPR": "Ann Lee for NPR",
    "Getty Images": "Getty Images",
    "AP Photo": "AP Photo",
    "AP Photo/Ann Lee": "AP Photo/Ann Lee",
    "Ann Lee, Associated Press": "Ann Lee, Associated Press",
    "(Ann Lee)": "Ann Lee",
    "(example.com)": "example.com",
    "Photo courtesy of the city of Alderton": "Photo courtesy of the city of Alderton",
    "Courtesy Ann Lee": "Courtesy Ann Lee",
    "Image via Wikimedia Commons": "Image via Wikimedia Commons",
    "Source: Met Office": "Met Office",
    "NASA/JPL": "NASA/JPL",
    "Ann Lee photo": "Ann Lee photo",
    "File photo by Ann Lee": "Ann Lee",
    "- Ann Lee": "Ann Lee",
    "Ann Lee—Getty Images": "Ann Lee—Getty Images",
    "U.S. Navy photo by Seaman Ann Lee": "U.S. Navy photo by Seaman Ann Lee",
    "Yonhap": "Yonhap",
    "Ann Lee | The Courier": "Ann Lee | The Courier",
    "Ann Lee / alee@example.com": "Ann Lee / alee@example.com",
}
NO_CREDIT = [
    "Ann Lee with her brother Tom (left)",
    "Ann Lee with her brother Tom. (Left to right)",
    "The meeting was led by Senator Ann Lee (D-Calif.)",
    "Ann Lee shakes hands with Tom Reyes (R)",
    "Troops of the North Atlantic Treaty Organization (NATO)",
    "Angus Young on stage in 1980 (AC/DC)",
    "A scene from “Jaws” (1975).",
    "The bridge is closed. (It reopens in May.)",
    "The bank warned of a squeeze on credit",
    "The minister took the credit: nobody else would",
    "A visitor looks at a photograph by Ansel Adams",
    "A visitor looks at a photograph by Ansel Adams.",
    "Photograph by Ansel Adams of the valley in winter, on show until May",
    "Photos by the victims were shown to the jury.",
    "He spoke on Monday in an interview with Reuters",
    "The headquarters of The Associated Press",
    "The Getty Center",
    "Michael Bloomberg",
    "Michael Bloomberg, Mayor of New York",
    "Ann Lee, Chief of Staff",
    "The mill in Erie, PA",
    "They won. Manchester United/Chelsea fans clashed afterwards.",
    "Ann Lee met Gov. Tom Reyes",
    "The shop is open 24/7",
    "Protesters march in St. Louis",
    "A lesson in manners. Courtesy costs nothing, she said.",
    "Before/after views of the square",
    "Ann Lee",
    "Paris - London",
    "Ann Lee of Leeds/England",
    "The winners of this year's contest. From left: Ann Lee, Tom Reyes",
    "The big picture: Ann Lee",
    "9/11 Memorial",
    "3 of 4 Americans own a car",
]


@pytest.mark.parametrize("caption", [SENTENCE, PHRASE])
@pytest.mark.parametrize(("written", "credit"), STYLES.items())
def test_marked_credits(caption, written, credit):
    assert split_credit(f"{caption} {written}") == (caption, credit)


@pytest.mark.parametrize("caption", [SENTENCE, "Crowds gather in Washington, D.C.", "She said, “We won.”"])
@pytest.mark.parametrize(("written", "credit"), AFTER_A_SENTENCE.items())
def test_credits_that_only_follow_a_sentence(caption, written, credit):
    assert split_credit(f"{caption} {written}") == (caption, credit)


@pytest.mark.parametrize("caption", NO_CREDIT)
def test_words_that_only_look_like_a_credit(caption):
    assert split_credit(caption) == (caption, None)


@pytest.mark.parametrize(
    ("text", "caption", "credit"),
    [
        ("Getty Images", "", "Getty Images"),
        ("Photo by Ann Lee on Unsplash", "", "Ann Lee on Unsplash"),
        ("Ann Lee, Mayor of Alderton | Getty", "Ann Lee, Mayor of Alderton", "Getty"),
        ("Photo: Ann Lee", "", "Ann Lee"),
        ("Illustration by Ann Lee", "", "Ann Lee"),
        ("Ann Lee/The Courier", "", "Ann Lee/The Courier"),
        (f"Photo: {SENTENCE}", SENTENCE, None),
        (f"Image caption, {PHRASE}", PHRASE, None),
        (f"2 of 14: {SENTENCE}", SENTENCE, None),
        ("At the U.S. Capitol. Ann Lee/AP", "At the U.S. Capitol.", "Ann Lee/AP"),
        ("Ann Lee with Malcolm X. Tom Reyes/AP", "Ann Lee with Malcolm X.", "Tom Reyes/AP"),
        ("Ann Lee (left) and Tom Reyes (right). (AP)", "Ann Lee (left) and Tom Reyes (right).", "AP"),
        (f"{SENTENCE}Ann Lee/AP", SENTENCE, "Ann Lee/AP"),
        (f"Ann Lee/The Courier {SENTENCE}", f"Ann Lee/The Courier {SENTENCE}", None),
        (f"(Ann Lee | The Courier) {SENTENCE}", SENTENCE, "Ann Lee | The Courier"),
    ],
)
def test_labels_and_awkward_places(text, caption, credit):
    assert split_credit(text) == (caption, credit)


@given(st.lists(st.sampled_from([*STYLES, *NO_CREDIT, *"()[]|/.©", " ", "Photo:"]), max_size=6).map(" ".join))
def test_nothing_is_invented(text):
    caption, credit = split_credit(text)
    assert caption in text
    assert credit is None or (credit and credit in text)
