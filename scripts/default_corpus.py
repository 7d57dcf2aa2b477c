"""Makes the corpus that the default model is trained on, from a corpus that holds its open sources.

    python scripts/default_corpus.py CORPUS OUTPUT

Each training photo that expt/default/labels.jsonl names gets its model-labelled captions in place of the
published one. No other photo or article is taken, so nothing but those sources can train the model.
"""

import argparse
import json
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from tell.data import Article, Photo
from tell.data.article import UNUSED, article_to_json
from tell.data.corpus import ARTICLES
from tell.data.readers import CorpusReader

LABELS = Path(__file__).parent.parent / "expt/default/labels.jsonl"
_AP_SHARE = 0.15


def variants(label: dict[str, Any], is_textbook: bool) -> list[tuple[str, dict[str, Any]]]:
    """Captions, each with what its prompt asks. A textbook's photo gets one. A blog's is more like news."""
    plain = [(label["plain"], {"style": "plain"})]
    hinted = (
        [(label["hinted"], {"style": "plain", "hints": {"names": label["names"]}})]
        if "hinted" in label
        else []
    )
    ap = [(label["ap"], {"style": "ap"})] if zlib.crc32(label["id"].encode()) / 2**32 < _AP_SHARE else []
    if not is_textbook:
        return 2 * plain + hinted + ap
    needs_hints = any(name not in label["plain"] for name in label.get("names", ()))
    return hinted if needs_hints else ap or plain


def relabelled(article: Article, labels: dict[str, Any]) -> Iterator[Article]:
    """A copy for each caption. The other photos stay, unused, since they decide the window."""
    body = [
        replace(item.with_absolute_paths(), split=UNUSED) if isinstance(item, Photo) else item
        for item in article.body
    ]
    for position, photo in article.photos():
        if label := labels.get(photo.id or f"{article.id}_{position}"):
            label = {
                key: each or photo.caption for key, each in label.items()
            }  # null keeps the published one
            for caption, extra in variants(label, article.extra["source"].startswith("openstax")):
                own = replace(photo.with_absolute_paths(), caption=caption, extra=extra)
                yield replace(article, body=[*body[:position], own, *body[position + 1 :]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    labels = {each["id"]: each for each in map(json.loads, LABELS.read_text("utf-8").splitlines())}
    articles = [
        each for article in CorpusReader(arguments.corpus).read() for each in relabelled(article, labels)
    ]
    arguments.output.mkdir(parents=True)
    lines = (json.dumps(article_to_json(each), default=str) + "\n" for each in articles)
    (arguments.output / ARTICLES).write_text("".join(lines), "utf-8")
    print(f"Wrote {len(articles):,} examples to {arguments.output}.")


if __name__ == "__main__":
    main()
