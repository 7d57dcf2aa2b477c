"""A generations file reads the same however it was saved."""

import json
import unicodedata
from pathlib import Path

import pytest

from tell.common import DataError
from tell.evaluation.generations import Generation, read_generations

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
