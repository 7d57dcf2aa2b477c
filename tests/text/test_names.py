import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tell.data.article import TITLE
from tell.text.names import Grounds
from tests.support import text_example

TEXTS = [
    "Then Zoë  O’Shea’s plan may reach Hilo, Hawaii, and Ann",
    "Lee of the U.S. Navy spoke in Annapolis.",
]
ARTICLE = text_example(*TEXTS, title="OBAMA At The Bank Of England").article


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("Zoë O'Shea", "Zoë  O’Shea"),
        (unicodedata.normalize("NFD", "Zoë"), "Zoë"),
        ("Obama's", "OBAMA"),
        ("the Bank of England", "Bank Of England"),
        ("The U.S. Navy", "U.S. Navy"),
        ("Hilo, Hawaii", "Hilo, Hawaii"),
        ("Hilo Hawaii", None),
        ("Ann Lee", None),
        ("Anna", None),
        ("May", None),
        ("", None),
    ],
)
def test_a_name_is_traced_to_whole_words_in_a_row(name, source):
    place = Grounds(ARTICLE).find(name)
    text = place and (ARTICLE.title if place.position == TITLE else TEXTS[place.position])
    assert (place and text[place.start : place.end]) == source


@given(st.text(), st.text())
def test_a_name_is_found_at_its_place_whatever_stands_around_it(before, after):
    text = f"{before} Xqz Vrk {after}"
    place = Grounds(text_example(text).article).find("Xqz Vrk")
    assert text[place.start : place.end] == "Xqz Vrk"
