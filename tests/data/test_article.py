import pytest

from tell.data import Article, Paragraph, Photo


@pytest.mark.parametrize(
    ("own", "articles", "expected"),
    [("Testing", "train", "test"), (None, " val", "valid"), (" ", "test", "test"), (None, None, "train")],
)
def test_a_photos_split_is_its_own_else_its_articles_else_train(own, articles, expected):
    article = Article([photo := Photo(split=own)], split=articles)
    assert (article.split_of(photo), article.splits()) == (expected, {expected})
    assert article.has_split() is bool(own or articles)


def test_an_article_is_in_each_split_of_its_photos_or_else_in_its_own():
    assert Article([Photo(split="dev"), Photo()], split="test").splits() == {"valid", "test"}
    assert Article([Paragraph("A story.")], split="test").splits() == {"test"}
