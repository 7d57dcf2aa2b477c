"""Damaged inputs that once gave a traceback, or were taken as sound."""

import io
import json
import zipfile
from pathlib import Path

import bson
import pytest
import torch

from tell.api.requests import RequestMaker
from tell.api.sources import QuestionReader
from tell.common import TellError
from tell.config import load_config
from tell.data import StoredFeature
from tell.data.dumps.mongo import Dump
from tell.encoders.glove import read_vectors
from tell.ingest.stories import StoryReader
from tell.reference.original_weights import translate_weights
from tests.original_data import write_archive
from tests.support import write_corpus


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("c.jsonnet", "{a: 1e999}", "a number is too large"),
        ("c.jsonnet", "import '\\u0000'", "no such file"),
        ("c.yaml", "a: !!bool maybe", "c.yaml:1: .* no bool"),
        ("c.yaml", "a: !!int ''", "c.yaml:1: .* no int"),
        ("c.yaml", "a: !!binary YQ==", "c.yaml: not valid YAML"),
        ("c.yaml", "a: 0x" + "f" * 5000, "c.yaml: not valid YAML"),
        ("c.yaml", "extends: " + "a" * 5000, "there is no file"),
    ],
    ids=range(7),
)
def test_a_config_holds_only_what_json_can(name, text, message):
    Path(name).write_text(text)
    with pytest.raises(TellError, match=message):
        load_config(name)


def test_an_id_that_json_cannot_spell_is_not_echoed():
    folder = write_corpus(Path("in"), [json.dumps({"article": "Text.", "id": [1, float("nan")]})])
    questions = QuestionReader(folder, RequestMaker(StoryReader(download=False)))
    assert [each.id for each in questions] == [[1, None]]


def test_an_archive_that_names_a_database_with_code_is_damaged():
    dump = write_archive(Path("dump"), bson.Code("db"), {"a": []})
    with pytest.raises(TellError, match="a header names no collection"):
        Dump(dump, "db", ["a"]).survey()


def test_a_name_too_long_for_a_file_is_a_missing_file():
    with pytest.raises(TellError, match="does not exist"):
        StoredFeature(Path("a" * 5000)).load()


@pytest.mark.parametrize(
    "tensor",
    [
        torch.ones(2),
        torch.ones(()),
        torch.ones(3) * torch.nan,
        torch.ones(3).long(),
        torch.ones(3).to_sparse(),
    ],
    ids=["not thirds", "no axis", "nan", "integers", "sparse"],
)
def test_a_checkpoints_weights_must_be_finite_dense_numbers(tensor):
    with pytest.raises(TellError, match="in_proj_bias' has an impossible shape, type or value"):
        translate_weights({"decoder.layers.0.context_attns.image.in_proj_bias": tensor})


@pytest.mark.parametrize("method", [zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
@pytest.mark.parametrize(
    "damage", [lambda raw: raw[:44] + bytes(8) + raw[52:], lambda raw: raw[:4] + raw[9:]]
)
def test_a_damaged_zip_of_word_vectors_is_named(method, damage):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        archive.writestr("v.txt", "the 1 2\n" * 9)
    Path("v.zip").write_bytes(damage(file.getvalue()))
    with pytest.raises(TellError, match=r"v\.zip: this is damaged"):
        list(read_vectors(Path("v.zip"), 2))
