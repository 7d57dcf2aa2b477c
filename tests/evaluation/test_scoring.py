import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocoevalcap.bleu.bleu import Bleu

from tell.evaluation.coco import BLEU_KEYS, coco_scores
from tell.evaluation.generations import Generation
from tell.evaluation.metrics import PROTOCOLS, entity_terms
from tell.text.readability import reading_ease, type_token_ratio

CAPTIONS = st.lists(st.sampled_from("abcd"), max_size=8).map(" ".join)


def test_punctuation_is_ignored_and_case_is_not():
    references = ["one two, three four.", "five six seven eight"]
    assert coco_scores(references, ["one two three four", "five six seven eight!"])["CIDEr"] == pytest.approx(
        10
    )
    assert coco_scores(references, [each.upper() for each in references])["ROUGE"] == 0


@pytest.mark.parametrize(
    ("references", "texts"), [(["a b"], ["a b"]), (["", "."], ["a", ""]), (["a", "b"], ["", ""])]
)
def test_empty_and_single_captions_give_a_cider_of_zero(references, texts):
    assert coco_scores(references, texts)["CIDEr"] == 0


@given(st.lists(st.tuples(CAPTIONS, CAPTIONS), min_size=1, max_size=5))
def test_bleu_from_summed_terms_is_the_toolkits(pairs):
    truths, guesses = ({row: [pair[side]] for row, pair in enumerate(pairs)} for side in (0, 1))
    scores = coco_scores(*zip(*pairs, strict=True))
    assert [scores[key] for key in BLEU_KEYS] == pytest.approx(Bleu(4).compute_score(truths, guesses, 0)[0])


def counts(protocol, truth, guess):
    details = {"caption_names": ["Ann", "Ann", "Rome"], "generated_names": ["Ann", "rome"]}
    for side, (text, label) in (("caption", truth), ("generated", guess)):
        details[f"{side}_entities"] = [{"text": text, "label": label}]
    terms = entity_terms([Generation("", "", details)], PROTOCOLS[protocol])
    return {key: each[0].tolist() for key, each in terms.items()}


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_names_match_exactly_and_unclipped(protocol):
    found = counts(protocol, ("Paris", "GPE"), ("Paris", "GPE"))
    assert (found["All names - recall"], found["All names - precision"]) == ([2, 3], [1, 2])


@pytest.mark.parametrize(
    ("truth", "guess", "strict", "loose", "loose_people"),
    [
        (("Paris", "PERSON"), ("Paris", "PERSON"), 1, 1, 1),
        (("Paris", "PERSON"), ("Paris", "GPE"), 0, 1, 0),
        (("Søren O’Dvořák", "PERSON"), ("soren o'DVORAK", "PERSON"), 0, 1, 1),
        (("Łódź Straße", "PERSON"), ("Lodz Strasse", "PERSON"), 0, 1, 1),
        (("李明", "PERSON"), ("王芳", "PERSON"), 0, 0, 0),
    ],
)
def test_the_two_protocols(truth, guess, strict, loose, loose_people):
    assert counts("tell", truth, guess)["Entity all - recall"] == [strict, 1]
    assert counts("loose", truth, guess)["Entity all - recall"] == [loose, 1]
    assert counts("loose", truth, guess)["Entity person - recall"] == [loose_people, 1]


@pytest.mark.parametrize(
    ("text", "ratio"),
    [
        ("", 0),
        ("?!", 0),
        ("The dog saw the dog.", 4 / 5),
        ("It is in Rome. It rained in Rome.", 5 / 8),
        ("Gov. Lee met Gov Ray", 1),
        ("“Go” — go — now", 6 / 7),
        ('She said "go on."', 1),
        ("one—two one", 1),
    ],
)
def test_type_token_ratio(text, ratio):
    assert type_token_ratio(text) == pytest.approx(ratio)


@pytest.mark.parametrize(
    ("text", "words_a_sentence", "syllables_a_word"),
    [
        ("", 0, 0),
        ("The cat sat down.", 4, 1),
        ("The cat sat down. The dog ran off.", 4, 1),
        ("Oh no. The cat sat down.", 6, 1),
        ("A broken window", 3, 1.7),
    ],
)
def test_reading_ease(text, words_a_sentence, syllables_a_word):
    assert reading_ease(text) == pytest.approx(
        206.835 - 1.015 * words_a_sentence - 84.6 * syllables_a_word, abs=0.006
    )


@given(st.text())
def test_any_text_has_a_style(text):
    assert 0 <= type_token_ratio(text) <= 1 and np.isfinite(reading_ease(text))
