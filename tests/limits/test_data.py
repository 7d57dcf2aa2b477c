"""The limits on lines, articles, images, dumps and word vectors, where they are read."""

import gzip
import json
from pathlib import Path

import pytest

from tell.common.limits import LimitError, parse_json
from tell.data import Article, Paragraph, Photo
from tell.data.article import check_article
from tell.data.corpus import Corpus
from tell.data.images import open_image
from tests.limits.capped import black_png, huge_file, needs_caps, refusal
from tests.support import record, write_corpus

SCAN = """from tell.data.corpus import Corpus; from tell.data.dataset import Scan
    from tell.data.example import LeadWindow
    scan = Scan(Corpus(Path("corpus")), LeadWindow(), ["train"])
    print([each.reference for each in scan.dataset("train")], scan.skips.summary())"""


@needs_caps
def test_a_corpus_skips_what_is_past_a_limit_and_reads_on():
    nested = json.dumps(record())[:-1] + ', "more": ' + "[" * 100 + "]" * 100 + "}"
    lines = [
        record(text="x" * 5_000_001),
        nested,
        "[" * 10**6,
        record(path="huge.jpg"),
        record(path="wide.png"),
    ]
    file = write_corpus(Path("corpus"), [*lines, record("Last.")]) / "articles.jsonl"
    first = json.dumps(record("First.")).encode()
    huge_file(file, first + b"\n", b"\n" + file.read_bytes(), size=500 * 10**6)
    huge_file("corpus/huge.jpg", b"\xff\xd8\xff")
    Path("corpus/wide.png").write_bytes(black_png(20_000, 20_000, rows=1))
    assert refusal(SCAN) == "['First.', 'Last.'] Skipped 6 (malformed line: 4, unreadable image: 2).\n"


def test_a_line_that_would_be_cut_is_never_handed_over_for_copying():
    corpus = Corpus(Path(huge_file("articles.jsonl", b'{"body": []}\n{', size=6 * 10**7)))
    with pytest.raises(LimitError, match=r"articles\.jsonl:2: the line is over the limit"):
        list(corpus.lines(with_blank=True))


@needs_caps
@pytest.mark.parametrize(
    ("size", "message"),
    [
        ((16_000, 16_000), "a.png has 256,000,000 pixels, and the limit is 250,000,000. Save it smaller."),
        ((90_000, 90_000), "a.png has 8,100,000,000 pixels, and the limit is 250,000,000."),
        ((1, 10**8), "a.png has 100,000,000 pixels on its longer side, and the limit is 100,000."),
    ],
)
def test_an_image_is_refused_by_its_header(size, message):
    Path("a.png").write_bytes(black_png(*size, rows=1))
    assert message in refusal("from tell.data.images import load_image; load_image(Path('a.png'))")


def test_a_phones_200_megapixels_are_past_only_pillows_limit():
    Path("a.png").write_bytes(black_png(16_320, 12_240))
    with open_image(Path("a.png")) as stored:
        assert stored.getextrema() == (0, 0)


@needs_caps
def test_a_document_that_claims_gigabytes_is_not_read():
    Path("dump").mkdir()
    huge_file("dump/a.bson", (2 * 10**9).to_bytes(4, "little"))
    code = "from tell.data.dumps.mongo import Dump; next(Dump(Path('dump'), 'db', ['a']).documents({'a': 0}))"
    assert "a.bson is damaged: there is no document where one is due" in refusal(code)


@needs_caps
@pytest.mark.slow
def test_an_endless_line_of_word_vectors_is_not_read():
    Path("v.gz").write_bytes(gzip.compress(b"the 1 2\n") + gzip.compress(b"1" * 2 * 10**7) * 200)
    code = "from tell.encoders.glove import read_vectors; list(read_vectors(Path('v.gz'), 2))"
    assert "v.gz:2: expected a word" in refusal(code, megabytes=1500)


@pytest.mark.parametrize(
    ("item", "most"), [(Photo(), 5000), (Paragraph(""), 100_000), (Paragraph("x" * 10**6), 5)], ids=range(3)
)
def test_an_article_may_reach_a_limit_and_not_pass_it(item, most):
    check_article(Article([item] * most))
    with pytest.raises(LimitError, match="Split it into several articles"):
        check_article(Article([item] * (most + 1)))


def test_json_may_be_a_hundred_levels_deep_and_brackets_in_text_do_not_count():
    assert parse_json('{"a":' * 99 + '["[[["]' + "}" * 99)
    with pytest.raises(LimitError, match="100 levels"):
        parse_json('{"a":' * 100 + "[]" + "}" * 100)
