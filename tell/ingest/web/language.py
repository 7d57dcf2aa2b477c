"""Telling English articles from others."""

import functools
from typing import Any

from tell.data.article import Article, Paragraph

_CHARACTERS_READ = 5000
_ODDS_AGAINST_ENGLISH = 10


def foreign_language(article: Article) -> str | None:
    """The language's ISO 639 code, if the text is clearly not English. Pages' own labels are often wrong."""
    text = " ".join(item.text for item in article.body if isinstance(item, Paragraph))
    ranking = _identifier().rank(text[:_CHARACTERS_READ])
    language, probability = ranking[0]
    return language if probability > _ODDS_AGAINST_ENGLISH * dict(ranking)["en"] else None


@functools.cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier  # type: ignore[import-untyped]

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
