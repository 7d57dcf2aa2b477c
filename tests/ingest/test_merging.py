from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from tell.data import Article, Paragraph, Photo
from tell.ingest.merging import merge

DIGESTS = {Path(name): name for name in "abcd"}
photos = st.builds(Photo, st.sampled_from(list(DIGESTS)), st.sampled_from(["One.", "Two."]))
bodies = st.lists(photos | st.just(Paragraph("Text.")), max_size=8)


@given(bodies)
def test_an_article_adds_nothing_to_itself(body):
    assert merge(Article(body), Article(body), DIGESTS) == (Article(body), [])


@given(
    st.permutations([*map(Photo, DIGESTS), Paragraph("A."), Paragraph("B.")]),
    st.sets(st.sampled_from("abcd")),
)
def test_lost_photos_come_back_to_their_places(body, lost):
    stored = [item for item in body if not (isinstance(item, Photo) and str(item.path) in lost)]
    assert merge(Article(stored), Article(body), DIGESTS).article.body == body


def test_a_photo_gains_its_file_and_its_caption():
    stored = Article([Photo(caption="One."), Photo(url="https://example.com/b")])
    offered = [Photo(Path("a"), "One."), Photo(Path("b"), "Two.", url="https://example.com/b")]
    assert merge(stored, Article(offered), DIGESTS).article.body == offered


def test_a_photo_keeps_a_split_that_differs_from_its_articles():
    offered = Article([Photo(Path("b"))], split="test")
    merged = merge(Article([Photo(Path("a"))], split="train"), offered, DIGESTS).article
    assert {photo.path.name: photo.split for photo in merged.body} == {"a": None, "b": "test"}
