"""A generations file reads the same however it was saved."""

import json
import unicodedata
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tell.common import DataError
from tell.evaluation.generations import Generation, Reading, read_generations

TAGS = {"caption_names": ["José"], "caption_entities": [{"text": "José", "label": "PERSON"}]}
LINE = json.dumps({"caption": "José’s café.", "generation": "A café."} | TAGS, ensure_ascii=False)
APART = unicodedata.normalize("NFD", LINE)
SAVED = {
    "bom": f"{LINE}\n\ufeff{LINE}".encode("utf-8-sig"),
    "utf-16": f"{LINE}\r\n\r\n{LINE}\r\n".encode("utf-16"),
    "windows-1252": f"{LINE}\r  \r{LINE}".encode("cp1252"),
    "accents apart": f"{APART}\n{json.dumps(json.loads(APART))}".encode(),
    "capitals": f"[{LINE}, {LINE}]".replace('"caption"', '"Caption"').replace("gener", "GENER").encode(),
}


@pytest.mark.parametrize("form", SAVED)
def test_every_form_gives_the_same_generations(form):
    Path("g.jsonl").write_bytes(SAVED[form])
    assert read_generations(Path("g.jsonl")) == [Generation("José’s café.", "A café.", TAGS)] * 2


@pytest.mark.parametrize("first", ["```json", "// run 3", "caption;generation"])
def test_a_line_that_is_no_record_is_quoted(first):
    Path("g.jsonl").write_text(f"{first}\n{LINE}", encoding="utf-8")
    with pytest.raises(DataError, match=rf"g\.jsonl:1: .*JSON Lines, without '{first}'"):
        read_generations(Path("g.jsonl"))


@pytest.mark.parametrize(
    "content",
    [
        [{"gt": "Right.", "gen": "Ours."}],
        {"0": {"gt": "Right.", "gen": "Ours."}, "bleu": {"bleu1": 0.5}},
        {"model": "m", "results": [{"Reference": "Right.", "Prediction": "Ours."}]},
        {"references": ["Right."], "hypothesis": ["Ours."]},
        {"ground_truth": "Right.", "caption": "Ours."},
        {"caption": "Right.", "pred": "Ours."},
    ],
)
def test_other_systems_names_for_the_two_texts(content):
    Path("g.json").write_text(json.dumps(content))
    assert [(each.references, each.text) for each in read_generations(Path("g.json"))] == [
        (("Right.",), "Ours.")
    ]


def test_named_keys_win_over_the_usual_ones():
    rows = [{"caption": "Ours.", "generation": "Another's.", "desk": "Right.", "gt": "Old."}]
    (found,) = read_generations(rows, Reading(generation_key="caption", reference_key="desk"))
    assert (found.reference, found.text) == ("Right.", "Ours.")


KEYS = st.sampled_from(
    ["caption", "generation", "gt", "annotations", "images", "id", "caption_entities", "1"]
)
VALUES = st.recursive(
    st.none() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
)


@given(st.lists(VALUES, max_size=3) | st.dictionaries(KEYS, VALUES))
def test_any_json_gives_texts_or_a_clear_error(rows):
    try:
        found = read_generations(rows)
    except DataError as error:
        assert str(error).startswith("the rows")
    else:
        assert all(isinstance(text, str) for each in found for text in (each.text, *each.references))


def test_stray_spaces_go_unless_the_line_was_scored_with_them():
    row = {"caption": "Ann\xa0Lee sat. ", "generation": " Ann sat.\n"}
    marks = [
        {},
        {"decoding": "none", "tagged_texts": "of others"},
        {"decoding": "none"},
        {"raw_caption": row["caption"]},
    ]
    found = [(each.reference, each.text) for each in read_generations([row | mark for mark in marks])]
    assert found == [("Ann Lee sat.", "Ann sat.")] * 2 + [tuple(row.values())] * 2
