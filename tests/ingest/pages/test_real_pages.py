import json

import pytest

from tell.data.article import Paragraph
from tell.ingest import read_page
from tests.support import outside_cases

ENOUGH = 0.95


def answers(file):
    return json.loads(file.read_text(encoding="utf-8")).items()


def matched(photos, expected):
    """The expected photos that were found in order with their image and caption, each with what was found."""
    place = 0
    for answer in expected:
        for index, photo in enumerate(photos[place:], place):
            if photo.caption == answer["caption"] and answer["image"] in photo.url:
                place = index + 1
                yield answer, photo
                break


@pytest.mark.parametrize("file", outside_cases("pages/expected.json"))
def test_real_pages(file):
    found = wanted = 0
    pairs, wrong = [], []
    for name, answer in answers(file):
        article = read_page((file.parent / name).read_bytes(), path=file.parent / name)
        photos = [photo for _, photo in article.photos()]
        texts = [item.text for item in article.body if isinstance(item, Paragraph)]
        found, wanted = found + len(photos), wanted + len(answer["photos"])
        pairs += matched(photos, answer["photos"])
        assert not {photo.caption for photo in photos} & set(texts), name
        checks = {
            "title": article.title == answer["title"],
            "first": texts[0].startswith(answer["first_paragraph"]),
            "last": texts[-1].startswith(answer["last_paragraph"]),
        }
        wrong += [(name, part) for part, is_right in checks.items() if not is_right]
    assert len(pairs) >= ENOUGH * max(found, wanted)
    assert sum(photo.credit == answer["credit"] for answer, photo in pairs) >= ENOUGH * len(pairs)
    assert len(wrong) <= (1 - ENOUGH) * 3 * len(answers(file)), wrong
