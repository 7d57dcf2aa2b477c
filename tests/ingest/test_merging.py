from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from tell.data import Article, Paragraph, Photo
from tell.ingest.merging import Earlier, correct, merge

FILES = [Path(name) for name in "abcd"]


def file_of(photo):
    return photo.path and photo.path.name


photos = st.builds(Photo, st.sampled_from(FILES), st.sampled_from(["One.", "Two."]))
bodies = st.lists(photos | st.just(Paragraph("Text.")), max_size=8)


@given(bodies)
def test_an_article_adds_nothing_to_itself(body):
    assert merge(Article(body), Article(body), file_of) == (Article(body), [])


@given(
    st.permutations([*map(Photo, FILES), Paragraph("A."), Paragraph("B.")]),
    st.sets(st.sampled_from("abcd")),
)
def test_lost_photos_come_back_to_their_places(body, lost):
    stored = [item for item in body if not (isinstance(item, Photo) and str(item.path) in lost)]
    assert merge(Article(stored), Article(body), file_of)[0].body == body


@given(bodies, bodies, st.booleans())
def test_a_correction_has_all_that_is_offered_and_can_be_repeated(stored, offered, is_own):
    def corrected(article):
        return correct(article, Article(offered), file_of, Earlier([], []) if is_own else None, True)

    result = corrected(Article(stored))
    assert all(result.body.count(item) >= offered.count(item) for item in offered)
    assert corrected(result) == result
    if is_own:
        assert {file_of(photo) for _, photo in Article(stored).photos()} <= {
            file_of(x) for _, x in result.photos()
        }


def test_a_photo_gains_its_file_and_its_caption():
    stored = Article([Photo(caption="One."), Photo(url="https://example.com/b")])
    offered = [Photo(Path("a"), "One."), Photo(Path("b"), "Two.", url="https://example.com/b")]
    assert merge(stored, Article(offered), file_of)[0].body == offered


def test_a_photo_keeps_a_split_that_differs_from_its_articles():
    offered = Article([Photo(Path("b"))], split="test")
    merged = merge(Article([Photo(Path("a"))], split="train"), offered, file_of)[0]
    assert {photo.path.name: photo.split for photo in merged.body} == {"a": None, "b": "test"}
