"""Runs `tell ingest`, and reads what it wrote."""

import json
from pathlib import Path
from typing import NamedTuple

from tell.data import Paragraph
from tell.data.readers import CorpusReader


class Ingested(NamedTuple):
    articles: list
    rejected: list
    err: str

    @property
    def photos(self):
        return [photo for article in self.articles for _, photo in article.photos()]

    @property
    def reasons(self):
        """By the last part of each place."""
        return {Path(each["where"]).name: each["reason"] for each in self.rejected}


def ingest(tell, *arguments, output="corpus", code=0):
    outcome = tell("ingest", *arguments, "-o", output, "--no-download")
    assert outcome.code == code, outcome.err
    corpus, rejected = Path(output, "articles.jsonl"), Path(output, "rejected.jsonl")
    return Ingested(
        list(CorpusReader(corpus).read()) if corpus.exists() else [],
        list(map(json.loads, rejected.read_bytes().splitlines())) if rejected.exists() else [],
        outcome.err,
    )


def texts(article):
    return [item.text for item in article.body if isinstance(item, Paragraph)]
