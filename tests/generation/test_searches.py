import math
from collections import Counter
from itertools import product

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tell.common import ConfigurationError
from tell.config import build
from tell.data import Context
from tell.decoders import Decoder, Prediction
from tell.generation import Search
from tell.text.tokenizer import PretrainedTokenizer
from tests.support import BART, text_example

END = 2


class TableDecoder(Decoder):
    """An example's context is a table: the next token's logits after each token."""

    tokenizer = PretrainedTokenizer(BART)

    def start(self, contexts):
        return contexts["table"].vectors

    def step(self, ids, state):
        return Prediction(state[torch.arange(len(ids)), ids].log_softmax(-1), None), state

    def reorder(self, state, rows):
        return state[rows]


class ScriptedDecoder(Decoder):
    """Writes one of some texts, each with its chance."""

    tokenizer = PretrainedTokenizer(BART, leading_space=True)

    def __init__(self, chances):
        super().__init__()
        self.texts = [(self.tokenizer.encode(text, 99).ids, chance) for text, chance in chances.items()]

    def start(self, contexts):
        return [[] for _ in contexts["table"].mask]

    def step(self, ids, state):
        state = [[*before, token] for before, token in zip(state, ids.tolist(), strict=True)]
        chances = torch.zeros(len(state), self.tokenizer.vocabulary.size)
        for (row, before), (text, chance) in product(enumerate(state), self.texts):
            if text[: len(before)] == before:
                chances[row, text[len(before)]] += chance
        return Prediction((chances / chances.sum(1, keepdim=True)).log(), None), state

    def reorder(self, state, rows):
        return [state[row] for row in rows]


def tables(seed, examples=3, size=6):
    return torch.randn(examples, size, size, generator=torch.Generator().manual_seed(seed)) * 1.5


def search(logits, **settings):
    contexts = {"table": Context.collate([{"vectors": each} for each in logits])}
    return build(Search, {"max_tokens": 7} | settings).search(TableDecoder(), contexts)


def written(chances, article="Nothing.", **settings):
    decoder, contexts = ScriptedDecoder(chances), {"table": Context.collate([{"vectors": torch.zeros(1, 1)}])}
    (found,) = build(Search, settings).search(decoder, contexts, [text_example(article)])
    return [decoder.tokenizer.decode(each.ids) for each in found]


seeds = st.integers(0, 10**6)


@given(seeds)
def test_a_beam_of_one_and_sampling_the_top_token_are_greedy(seed):
    greedy = search(tables(seed), type="greedy")
    assert (
        search(tables(seed), type="beam", beam_size=1)
        == greedy
        == search(tables(seed), type="sample", top_k=1)
    )


@given(
    seeds, st.sampled_from([{"type": "beam", "beam_size": 3, "n_best": 3}, {"type": "sample", "samples": 4}])
)
def test_an_example_gets_the_same_captions_alone_and_in_a_batch(seed, settings):
    logits = tables(seed)
    assert search(logits, **settings) == [search([each], **settings)[0] for each in logits]


@given(seeds, st.sampled_from([0.0, 1.0, 2.0]))
def test_a_wide_enough_beam_ranks_every_caption_by_the_length_penalty(seed, penalty):
    (logits,) = tables(seed, examples=1, size=4)
    table = logits.log_softmax(-1)
    captions = {ids[: ids.index(END) + 1] if END in ids else ids for ids in product(range(4), repeat=3)}
    merits = {ids: table[[0, *ids[:-1]], list(ids)].sum().item() / len(ids) ** penalty for ids in captions}
    (found,) = search([logits], type="beam", beam_size=64, n_best=5, max_tokens=3, length_penalty=penalty)
    assert [merits[tuple(each.ids)] for each in found] == pytest.approx(
        sorted(merits.values())[::-1][:5], abs=1e-5
    )


@given(seeds, st.sampled_from([{"type": "beam", "n_best": 4}, {"type": "sample", "samples": 4}]))
def test_no_ngram_comes_twice_and_no_caption_ends_early(seed, settings):
    for found in search(tables(seed), no_repeat_ngram=2, min_tokens=4, **settings):
        for ids, log_probs in found:
            pairs = list(zip(ids, ids[1:], strict=False))  # noqa: RUF007
            assert len(set(pairs)) == len(pairs) and len(ids) == len(log_probs) > 4 and END not in ids[:-1]


@pytest.mark.parametrize(
    ("settings", "shares"),
    [
        ({}, [0.5, 0.3, 0.2]),
        ({"temperature": 0.5}, [25 / 38, 9 / 38, 4 / 38]),
        ({"top_k": 2}, [5 / 8, 3 / 8, 0]),
        ({"top_p": 0.7}, [5 / 8, 3 / 8, 0]),
    ],
)
def test_samples_follow_the_distribution(settings, shares):
    logits = torch.tensor([0, 0, 0, 0.5, 0.3, 0.2]).log().expand(1, 6, 6)
    (found,) = search(logits, type="sample", samples=2000, max_tokens=1, **settings)
    counts = Counter(each.ids[0] for each in found)
    assert [counts[token] / 2000 for token in (3, 4, 5)] == pytest.approx(shares, abs=0.035)
    assert all(math.isfinite(each.log_probs[0]) for each in found)


def test_another_seed_gives_other_samples():
    assert search(tables(0), type="sample", samples=5) != search(tables(0), type="sample", samples=5, seed=1)


def test_more_captions_than_beams_are_refused():
    with pytest.raises(ConfigurationError, match="n_best"):
        build(Search, {"type": "beam", "beam_size": 2, "n_best": 3})


@pytest.mark.parametrize("kind", [{"type": "beam"}, {"type": "sample", "samples": 40}])
def test_grounding_turns_a_search_from_a_likelier_name_that_the_article_lacks(kind):
    chances = {
        "Ann Chromati in Leeds in 1999.": 0.7,
        "Ann Chromatik in Leeds in 1999.": 0.2,
        "Ann Chromatik in Leeds.": 0.1,
    }
    article = "They met Ann Chromatik in Leeds."
    assert written(chances, article, **kind)[0] == "Ann Chromati in Leeds in 1999."
    assert set(written(chances, article, grounded=True, **kind)) == {"Ann Chromatik in Leeds."}


@pytest.mark.parametrize("kind", ["beam", "sample"])
def test_a_search_that_the_rules_leave_no_way_still_gives_a_caption(kind):
    assert written({"With Tom Ray.": 1.0}, type=kind, grounded=True) == ["With Tom Ray."]


POOL = {"type": "sample", "samples": 60}


def test_consensus_prefers_what_many_captions_say_to_the_likeliest_one():
    spread = {"A photo.": 0.15} | {f"Ann Lee opens the harbour bridge {n}.": 0.85 / 9 for n in "abcdefghi"}
    assert written(spread, type="beam", beam_size=10, length_penalty=0) == ["A photo."]
    found = written(spread, type="consensus", pool=POOL, n_best=20)
    assert found[0].startswith("Ann Lee opens") and found[-1] == "A photo." and len(set(found)) == len(found)


def test_the_articles_sentences_and_the_aimed_length_decide_between_equals():
    short, long = "A boat sinks.", "Tall cranes lift steel beams over the old river docks at dawn."
    settings = {"type": "consensus", "pool": {"type": "beam", "beam_size": 2, "n_best": 2}}
    for text in (short, long):
        assert written({short: 0.5, long: 0.5}, f"It is said: {text}", **settings) == [text]
    both = {"A boat sinks.": 0.5, "A boat sinks off the coast in a storm on the way home.": 0.5}
    settings |= {"sentences": 0, "length_tolerance": 3}
    assert [written(both, length_factor=factor, **settings)[0] for factor in (0.3, 4)] == list(both)


def test_consensus_does_not_choose_a_caption_that_was_cut():
    chances = {"One two three four five six seven.": 0.9, "Short.": 0.1}
    assert written(chances, type="consensus", pool=POOL | {"max_tokens": 5}) == ["Short."]


@pytest.mark.parametrize("broken", ["", "Ann Lee, the mayor,", "Ann \ufffd Lee."])
def test_consensus_does_not_choose_a_caption_that_is_empty_or_breaks_off(broken):
    assert written({broken: 0.9, "Short.": 0.1}, type="consensus", pool=POOL) == ["Short."]


@pytest.mark.parametrize(
    ("likeliest", "stays"),
    [
        ("Ann Lee and Bob Marsh in Leeds.", True),
        ("Ann Lee in New York, New York.", True),
        ("Ann Lee speaks, as Bob Marsh greets Ann Lee.", True),
        ("Ann Lee (l) and Ann Lee", False),
        ("(l to r) Lee, Marsh, and Lee", False),
        ("(l to r) Lee, Lee, and Marsh", False),
        ("Ann Lee greets Barack Obama.", False),
    ],
)
def test_the_check_puts_last_a_caption_with_a_strange_or_doubled_name(likeliest, stays):
    chances, article = {likeliest: 0.9, "Boats.": 0.1}, "Ann Lee met Bob Marsh in Leeds and New York."
    settings = {"type": "consensus", "pool": POOL, "sentences": 0, "n_best": 2}
    assert written(chances, article, **settings) == list(chances)
    checked = written(chances, article, **settings, check={"spacy_model": "en_core_web_lg"})
    assert checked == list(chances)[:: 1 if stays else -1]
