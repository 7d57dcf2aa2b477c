"""Keeps out of a corpus what its readers would refuse."""

import json
from dataclasses import replace

from tell.common.limits import LINE_BYTES
from tell.data.article import Article, article_to_json, check_article

_ADDED_TO_A_PHOTO = 1000  # at most: its new path, its former name, and the article's id and split


def check_size(article: Article) -> None:
    """Raises LimitError."""
    line = json.dumps(article_to_json(check_article(article)), ensure_ascii=False, default=str)
    size = len(line.encode(errors="replace")) + _ADDED_TO_A_PHOTO * len(article.photos())
    if size > LINE_BYTES.most:
        raise replace(LINE_BYTES, mend="Split it, or drop its longest columns").refusal("the article's line")
