import pytest
from hypothesis import given
from hypothesis import strategies as st

from tell.common import TellError
from tell.text.names import Tagger
from tell.text.tokenizer import PretrainedTokenizer
from tell.text.words import sentence_spans

tokenizer = PretrainedTokenizer()


def test_ids_are_robertas_with_no_prefix_space():
    assert tokenizer.encode("Hello world", 512) == ([0, 31414, 232, 2], [(0, 0), (0, 5), (6, 11), (0, 0)])
    assert tokenizer.split("world\n").ids == [8331, 50118]


def test_long_text_keeps_both_markers():
    assert tokenizer.encode("Hello world and more", 4).ids == [0, 31414, 232, 2]


@given(st.lists(st.text() | st.sampled_from(["</s>", "<s>", "<pad>", "<mask>", "  ", " ."])).map("".join))
def test_any_text_is_ordinary_text_and_comes_back_unchanged(text):
    ids = tokenizer.encode(text, 10**6).ids
    assert not {0, 1, 2, 50264} & set(ids[1:-1])
    assert tokenizer.decode(ids) == text


def test_a_folder_without_a_vocabulary_is_no_tokeniser(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "roberta"}')
    with pytest.raises(TellError, match="Cannot load the pretrained model"):
        PretrainedTokenizer(str(tmp_path)).split("a")


def test_sentences_do_not_end_at_titles():
    text = " Mr. Novak said, “Go.” He came back! "
    assert [text[start:end] for start, end in sentence_spans(text)] == [
        "Mr. Novak said, “Go.”",
        "He came back!",
    ]


def test_a_missing_spacy_model_says_how_to_get_it():
    with pytest.raises(TellError, match="spacy download en_core_web_none"):
        Tagger("en_core_web_none")
