import pytest
from hypothesis import given
from hypothesis import strategies as st

from tell.common.errors import DataError
from tell.config import build
from tell.data import Window
from tell.data.example import with_hints_in_text
from tell.data.hints import HINTS, Hints
from tell.text.names import Grounds
from tests.support import text_example

ALL = Hints(["Ann Lee", "Bo Chen"], "Leeds", "3 May 2024")


@pytest.mark.parametrize(
    ("hints", "line"),
    [
        (ALL, "Ann Lee and Bo Chen in Leeds, 3 May 2024."),
        (Hints(["A", "B", "C", "A"]), "A, B and C."),
        (Hints(" Sammy  Davis Jr. "), "Sammy Davis Jr."),
        (Hints("Ann Lee", "at the Town Hall"), "Ann Lee at the Town Hall."),
        (Hints(place="near Leeds", date="2024"), "Near Leeds, 2024."),
        (Hints(["", None], " ", "-"), ""),
    ],
)
def test_hints_read_as_a_caption_begins(hints, line):
    assert hints.line == line and bool(hints) == bool(line)


def test_a_hint_counts_as_present_only_in_whole_words():
    assert ALL.missing_from("ANN LEE's walk in Leedsville on 3 May, 2024") == Hints(["Bo Chen"], "Leeds")


@pytest.mark.parametrize("fields", [{"names": [3]}, {"place": ["Leeds"]}, {"date": "x" * 401}])
def test_hints_of_the_wrong_kind_or_length_are_refused(fields):
    with pytest.raises(DataError):
        Hints(**fields)


@given(st.lists(st.text(max_size=12), max_size=3), st.text(max_size=12), st.text(max_size=12), st.text())
def test_the_line_of_hints_has_every_hint(names, place, date, text):
    hints = Hints(names, place, date)
    assert not hints.missing_from(f"{hints.line} {text}")


@pytest.mark.parametrize(
    "window",
    [
        {"type": "lead", "max_words": 5},
        {"type": "lead", "max_words": 5, "form": "goodnews"},
        {"type": "location", "max_tokens": 20},
        {"type": "retrieval", "max_tokens": 80},
    ],
)
def test_every_window_begins_with_the_hints_and_still_points_into_the_article(window):
    texts = [*(f"Paragraph number {number} says little." for number in range(9)), None, "Omar Haddad left."]
    example = text_example(*texts, title="A title", window=build(Window, window))
    assert with_hints_in_text(example) is example
    example.hints = ALL
    hinted = with_hints_in_text(example)
    passage, sources = hinted.passage, {HINTS: ALL.line, -1: "A title"} | dict(enumerate(texts))
    assert passage.text.startswith(ALL.line) and "A title" in passage.text
    for start, position, offset in passage.excerpts:
        assert passage.text[start : start + 3] == (sources[position] or "[Photo]")[offset : offset + 3]
    assert Grounds(hinted.article).find("Bo Chen") and not Grounds(example.article).find("Bo Chen")


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("Ann Lee, Bo Chen, and Al Roe", ["Ann Lee", "Bo Chen", "Al Roe"]),
        ("Martin King, Jr. & Ann Lee,", ["Martin King, Jr.", "Ann Lee"]),
        ("Lee, Ann; Chen, Bo; and Al Roe", ["Lee, Ann", "Chen, Bo", "Al Roe"]),
        (" , ", []),
    ],
)
def test_a_field_of_names_is_split_as_people_type_it(text, names):
    assert Hints.split(text) == names


@given(
    st.lists(st.sampled_from(["Ann Lee", "Sandy Anderson", "Bo Chen, Jr.", "李明"]), min_size=1, unique=True)
)
def test_the_names_of_a_line_split_back_in_their_order(names):
    *others, last = names
    for text in (f"{', '.join(others)}, and {last}", "; ".join(names), " and ".join(names)):
        assert Hints.split(text) == names
