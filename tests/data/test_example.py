from hypothesis import given
from hypothesis import strategies as st

from tell.data import Article, Paragraph, Photo
from tell.data.example import TITLE, LeadWindow, LocationWindow
from tell.text.tokenizer import PretrainedTokenizer

tokenizer = PretrainedTokenizer()


def article(*texts, title="Title"):
    """None stands for a photo."""
    return Article([Photo() if text is None else Paragraph(text) for text in texts], title=title)


def location(source, position, max_tokens):
    return LocationWindow(tokenizer, max_tokens).select(source, position).text


def test_lead_keeps_the_paragraph_that_passes_the_limit():
    source = article(" a b ", None, "c", "d e", "f")
    assert LeadWindow(4).select(source, 1).text == "Title\na b\nc\nd e"
    assert LeadWindow(3).select(source, 1).text == "Title\na b\nc"


def test_goodnews_lead_counts_fields_between_single_spaces():
    source = article("a  b c", None, "d e")
    assert LeadWindow(3, "goodnews").select(source, 1).text == "Title\n\na  b"
    assert LeadWindow(4, "goodnews").select(article("a  b c", "d e", title=None), 0).text == "a  b c\nd"


def test_location_grows_by_whole_rounds_and_does_not_count_the_first_paragraph():
    source = article("a long first paragraph", "a", "b", "c", None, "d", "e", "f")
    assert location(source, 4, 3) == "Title\na long first paragraph\nc\nd"
    assert location(source, 4, 4) == "Title\na long first paragraph\nb\nc\nd\ne"


def test_another_photo_uses_up_its_turn():
    assert location(article("first", "a", None, None, "b", "c"), 3, 2) == "Title\nfirst\nb"


def test_location_at_the_edges():
    assert location(article(None, "first", "a", title=None), 0, 510) == "first\na"
    assert location(article(None), 0, 510) == "Title"
    assert location(article(None, title=" "), 0, 510) == ""


texts = st.none() | st.text("ab \n", max_size=8)


@given(st.lists(texts, max_size=6), st.lists(texts, max_size=6), texts, st.integers(1, 12))
def test_every_word_of_a_passage_is_traced_to_the_article(before, after, title, limit):
    source = article(*before, None, *after, title=title)
    for window in (LeadWindow(limit), LeadWindow(limit, "goodnews"), LocationWindow(tokenizer, limit)):
        passage = window.select(source, len(before))
        places = [passage.locate(index) for index, letter in enumerate(passage.text) if letter in "ab"]
        found = [
            (title if position == TITLE else source.body[position].text)[offset]
            for position, offset in places
        ]
        assert found == [letter for letter in passage.text if letter in "ab"]
        assert places == sorted(set(places))


def test_location_strips_only_the_title_and_the_whole():
    assert location(article("A. ", None, " B ", title=" T "), 1, 510) == "T\nA. \n B"
    assert location(article(" A. ", None, title=None), 1, 510) == "A."
