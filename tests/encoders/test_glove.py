import gzip
import io
import json
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tell.common import TellError, fingerprints
from tell.config import ConfigurationError, build
from tell.encoders import Encoder
from tell.encoders import glove as word_vectors
from tell.encoders.features import FeatureSource
from tell.encoders.glove import read_vectors
from tell.encoders.store import FeatureStore
from tell.resolver import load_model
from tests.support import extract, make_example, tiny_config

CLEAN = "the 1 2 3\ncafé 0.1 -0.2 3e-1\n. . . 7 7 7\nagent 4 5 6\nThe 9 9 9\n2020 8 8 8\nthe 0 0 0\n"
TEXT = "İ The zzz agent, Café 2020"
EXPECTED = torch.tensor([[1, 2, 3], [4, 5, 6], [0.1, -0.2, 0.3], [8, 8, 8]])


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return buffer.getvalue()


def glove(content=CLEAN, name="vectors.txt", **keys):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return build(Encoder, {"type": "glove", "vectors": name, "width": 3} | keys)


def encode(encoder, *texts):
    examples = [make_example(Path("a.png").absolute(), text=text) for text in texts]
    source = FeatureSource(encoder.extractor, build(FeatureStore, {}), torch.device("cpu"))
    return encoder(examples, extract(source, examples))


def test_words_are_lower_cased_and_those_without_a_vector_dropped():
    context = encode(glove(), TEXT, "zzz", "", "agent")
    assert context.mask.sum(1).tolist() == [4, 0, 0, 1]
    assert torch.equal(context.vectors[0], EXPECTED) and not context.vectors[~context.mask].any()
    assert [TEXT[start:stop] for start, stop in context.spans[0]] == ["The", "agent", "Café", "2020"]
    assert torch.equal(encode(glove(max_tokens=2), TEXT).vectors[0], EXPECTED[:2])
    assert encode(glove(), "zzz").vectors.shape == (1, 0, 3)


FORMS = {
    "gzip": gzip.compress(CLEAN.encode()),
    "zip of several widths": zipped({"README": "Read me", "2d.txt": "the 1 2\n", "a/3d.txt": CLEAN}),
    "word2vec": "7 3\n" + CLEAN.replace("\n", " \n"),
    "Windows": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n").rstrip(),
    "tabs": CLEAN.replace(" ", "\t").replace(".\t.\t.", ". . ."),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_file_gives_the_same_vectors_and_store_key(form):
    encoder = glove(FORMS[form], "other")
    assert torch.equal(encode(encoder, TEXT).vectors[0], EXPECTED)
    assert encoder.extractor.fingerprint() == glove().extractor.fingerprint()


WORDS = st.text(st.characters(codec="utf-8", exclude_characters="\0\t\r\n\ufeff"), min_size=1, max_size=5)
NUMBERS = st.lists(st.floats(allow_nan=False, allow_infinity=False, width=32), min_size=2, max_size=2)


@given(entries=st.lists(st.tuples(WORDS, NUMBERS), max_size=4))
def test_any_word_reads_back(entries):
    entries, path = [("the", [0.0, 1.0]), *entries], Path("any.txt")
    path.write_bytes("".join(f"{word} {x} {y}\n" for word, (x, y) in entries).encode())
    assert [(word, vector.tolist()) for word, vector in read_vectors(path, 2)] == entries


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "vectors.txt:1: expected a word"),
        ("<html>Not found</html>", "vectors.txt:1: expected a word"),
        ("the 1 2 3 4\n", "4 wide, not 3"),
        ("the 1 2 3\nof 1 2", "vectors.txt:2: "),
        ("the 1 2 3\nof 1 nan 3", "vectors.txt:2: "),
        (b"1 3\nthe " + np.ones(3, np.float32).tobytes(), "binary"),
        (CLEAN.encode("utf-16"), "vectors.txt:1: .* in UTF-8"),
        (CLEAN.encode("cp1252"), "vectors.txt:2: the word is not in UTF-8"),
        ("9 3\nthe 1 2 3\n", "first line says 9"),
        (FORMS["gzip"][:-9], "cut off"),
        (zipped({"a.txt": CLEAN})[:-9], "cut off"),
        (zipped({"a.txt": "the 1 2\n"}), r"a.txt \(2 wide\)"),
    ],
    ids=range(12),
)
def test_a_bad_file_is_refused_every_time(content, message):
    encoder = glove(content)
    for _ in range(2):
        with pytest.raises(TellError, match=message):
            encoder.extractor.load()


def test_a_file_is_parsed_again_only_if_it_or_its_cached_copy_changes(caplog, monkeypatch):
    monkeypatch.setattr(fingerprints, "SETTLING_NANOSECONDS", -(10**9))
    extractor = glove().extractor
    table = extractor.load()
    assert isinstance(table.vectors, np.memmap) and extractor.load().digest == table.digest
    assert caplog.text.count("This happens once") == 1
    Path(table.vectors.filename).unlink()
    assert extractor.load().digest == table.digest
    assert glove(CLEAN.replace("4 5 6", "4 5 6.5")).extractor.load().digest != table.digest


def test_a_missing_source_fails_at_first_use_and_says_where_to_get_it():
    for keys, mend in (({"vectors": "absent.txt"}, "nlp.stanford.edu"), ({"spacy_model": "xx"}, "download")):
        encoder = build(Encoder, {"type": "glove"} | keys)
        with pytest.raises(TellError, match=mend):
            encoder.extractor.load()


@pytest.mark.parametrize("keys", [{}, {"vectors": "a.txt", "spacy_model": "en_core_web_lg"}])
def test_exactly_one_source_is_needed(keys):
    with pytest.raises(ConfigurationError, match="one of vectors and spacy_model"):
        build(Encoder, {"type": "glove"} | keys)


def test_a_spacy_model_gives_what_spacy_does_and_says_once_that_it_is_not_glove(caplog):
    import spacy

    Path("clean.txt").write_bytes(CLEAN.encode())
    pipeline = spacy.blank("en")
    for word, vector in list(read_vectors(Path("clean.txt"), 3))[:-1]:
        pipeline.vocab.set_vector(word, vector)
    pipeline.to_disk(folder := Path("pipeline").absolute())
    expected = np.stack([token.vector for token in pipeline(TEXT.lower()) if token.has_vector])
    for _ in range(2):
        encoder = build(Encoder, {"type": "glove", "spacy_model": str(folder), "width": 3})
        assert encode(encoder, TEXT).vectors[0].tolist() == expected.tolist() == EXPECTED.tolist()
    assert caplog.text.count("not GloVe") == 1
    with pytest.raises(TellError, match="3 wide"):
        word_vectors.from_spacy(str(folder), 300)


def test_an_installed_spacy_model_is_found_by_name():
    encoder = build(Encoder, {"type": "glove", "spacy_model": "en_core_web_lg"})
    cat, dog, tax = torch.nn.functional.normalize(encode(encoder, "Cat qzxqzxq dog tax").vectors[0])
    assert cat @ dog > cat @ tax + 0.3


def test_an_archive_names_the_vectors_by_digest(tell):
    digest = glove().extractor.weights_digest()
    article = {"type": "glove", "vectors": "vectors.txt", "width": 3}
    changes = {"model.contexts": ["article"], "model.encoders.article": article, "trainer.num_epochs": 1}
    Path("config.json").write_text(json.dumps(tiny_config(changes)))
    assert tell("train", "config.json", "-s", "run").code == 0
    with tarfile.open("run/model.tar.gz") as archive:
        assert json.load(archive.extractfile("meta.json"))["pretrained"] == {"article: word vectors": digest}
    assert not load_model(Path("run/model.tar.gz")).saved.frozen
