from tell.data import Article, Example, Paragraph, Photo
from tell.models.extractive import ExtractiveCaptioner


def extractive(body, title=None):
    article = Article([Photo() if text is None else Paragraph(text) for text in body], title)
    examples = [Example(article, position, None, None) for position, _ in article.photos()]
    return [caption.text for caption in ExtractiveCaptioner().caption(examples)]


def test_extractive_quotes_a_named_sentence_near_each_photo():
    first, second = "Mayor Ann Lee opened the bridge in Leeds.", "Chief Tom Ray closed the road in York."
    filler = "It rained for much of the day there."
    assert extractive([f"{filler} {first}", None, filler, filler, filler, None, second]) == [first, second]


def test_extractive_falls_back_on_the_title():
    assert extractive([None, " "], "Only a title") == ["Only a title"]
    assert extractive([None]) == [""]
