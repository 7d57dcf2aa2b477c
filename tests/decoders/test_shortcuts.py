"""Each way of saving time gives what the long way gives."""

from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from tell.config import build
from tell.data import Context
from tell.decoders import Decoder
from tell.decoders.adaptive import AdaptiveVocabulary
from tell.decoders.attention import ContextAttention, ContextSource
from tell.decoders.dynamic_conv import DynamicConvDecoder
from tell.decoders.lstm import recurrent_map
from tell.encoders.onednn import linear
from tell.generation.search import GreedySearch
from tell.text.tokenizer import PretrainedTokenizer

WIDTHS = {"article": 16, "faces": 6}
SMALL = {"width": 16, "vocab_size": 12, "cutoffs": [4, 8]}
CONVOLUTION = {"type": "dynamic_conv", "heads": 2, "ffn_width": 8, "kernel_sizes": [1, 3]} | SMALL
LSTM = {"type": "lstm", "hidden_width": 24, "layers": 2} | SMALL
IDS = torch.tensor([[0, 5, 9, 3, 11, 2]] * 4)


def make_decoder(section=CONVOLUTION):
    torch.manual_seed(0)
    decoder = build(Decoder, section, context_widths=WIDTHS).eval()
    for parameter in decoder.parameters():  # biases start at zero, which would hide a lost one
        parameter.data += 0.1 * torch.randn_like(parameter)
    return decoder


def make_contexts(faces=(0, 4, 1, 2)):
    torch.manual_seed(1)
    text = [{"vectors": torch.randn(n, 16), "token_ids": torch.arange(3, 3 + n)} for n in (7, 4, 1, 5)]
    found = [{"vectors": torch.randn(size, 6)} for size in faces]
    return {"article": Context.collate(text), "faces": Context.collate(found)}


def fold(monkeypatch, when):
    monkeypatch.setattr(ContextAttention, "folding_pays", lambda _, source, queries: when(queries))


@pytest.mark.parametrize("faces", [(0, 4, 1, 2), (0, 0, 0, 0)], ids=["some faces", "none"])
@pytest.mark.parametrize("training", [False, True])
def test_folding_changes_no_output_or_gradient_even_under_dropout(monkeypatch, training, faces):
    decoder, contexts = make_decoder().train(training), make_contexts(faces)
    leaves = [contexts["article"].vectors.requires_grad_(), *decoder.parameters()]

    def run(folded):
        fold(monkeypatch, lambda _: folded)
        torch.manual_seed(2)
        log_probs = decoder(IDS, contexts).log_probs
        return log_probs, torch.autograd.grad(log_probs.mean(), leaves), decoder.attention(IDS, contexts)

    torch.testing.assert_close(run(True), run(False))


@pytest.mark.parametrize("training", [False, True])
def test_folding_under_mixed_precision_stays_near_fp32(monkeypatch, training):
    fold(monkeypatch, lambda _: True)
    decoder, contexts = make_decoder(CONVOLUTION | {"dropout": 0}).train(training), make_contexts()
    with torch.autocast("cpu", torch.bfloat16):
        log_probs = decoder(IDS, contexts).log_probs
    log_probs.mean().backward()
    torch.testing.assert_close(log_probs, decoder(IDS, contexts).log_probs, atol=0.15, rtol=0)
    assert all(parameter.grad.isfinite().all() for parameter in decoder.parameters())


@pytest.mark.parametrize(
    ("positions", "width", "queries", "folded"),
    [(512, 1024, 25, True), (512, 1024, 100, False), (49, 2048, 25, False), (0, 512, 25, False)],
)
def test_at_the_papers_sizes_only_a_long_context_with_few_queries_is_folded(
    positions, width, queries, folded
):
    with torch.device("meta"):
        attention = ContextAttention(1024, width, 16, 0)
    vectors = torch.empty(1, positions, width)
    assert attention.folding_pays(ContextSource(vectors, mask=None), queries) == folded
    assert not attention.folding_pays(
        ContextSource(vectors.to("meta"), mask=None), queries
    )  # only a CPU folds


@pytest.mark.parametrize("kind", ["projected", "folded", "folded until it widens", "lstm", "copy"])
@torch.no_grad()
def test_rows_that_share_contexts_read_their_own(monkeypatch, kind):
    fold(monkeypatch, lambda queries: kind == "folded" or (kind.endswith("widens") and queries < 60))
    decoder = make_decoder(
        {"lstm": LSTM, "copy": {"type": "copy", "decoder": CONVOLUTION}}.get(kind, CONVOLUTION)
    )
    contexts = make_contexts()
    state, owners, ids = decoder.start(contexts), torch.arange(4), torch.zeros(4, 1, dtype=torch.long)
    # Swapped, one dropped, repeated unevenly, a second example dropped, and then one row left.
    for order in ([1, 0, 3, 2], [0, 2, 3], [2, 0, 2, 1, 2], [4, 1, 0], [1], [0]):
        prediction, state = decoder.step(ids[:, -1], state)
        ids = torch.cat([ids, torch.randint(3, 12, (len(ids), 1))], dim=1)
        for row, owner in enumerate(owners.tolist()):
            alone = decoder(ids[None, row], {name: each.row(owner) for name, each in contexts.items()})
            torch.testing.assert_close(prediction.log_probs[row, ids[row, -1]], alone.log_probs[0, -1])
        state, owners, ids = decoder.reorder(state, torch.tensor(order)), owners[order], ids[order]


def test_contexts_are_copied_only_once_enough_examples_have_finished():
    decoder, contexts = make_decoder(), make_contexts()
    state = decoder.reorder(decoder.start(contexts), torch.tensor([0, 0, 1, 3]))
    assert state.sources["article"].vectors is contexts["article"].vectors
    assert len(decoder.reorder(state, torch.tensor([0, 1, 3])).sources["article"].vectors) == 2


@given(seed=st.integers(0, 999), count=st.integers(1, 25), spread=st.sampled_from([0.1, 1, 5]))
@torch.no_grad()
def test_the_likeliest_tokens_are_the_top_of_the_whole_softmax(seed, count, spread):
    torch.manual_seed(seed)
    vocabulary, hidden = AdaptiveVocabulary(20, 8, [6, 12], 2), spread * torch.randn(9, 8)
    everything = vocabulary.log_probs(hidden)
    log_probs, ids = vocabulary.likeliest(hidden, count)
    torch.testing.assert_close(log_probs, everything.topk(min(count, 20)).values)
    torch.testing.assert_close(log_probs, everything.gather(1, ids))


def test_a_tail_is_computed_only_for_rows_that_it_could_win():
    vocabulary, rows = AdaptiveVocabulary(20, 8, [6, 12], 1), []
    vocabulary.tail_selector.register_forward_hook(lambda *_: torch.tensor([[-9.0, -9], [9, -9], [-9, -9]]))
    for projection in vocabulary.tail_projections:
        projection.register_forward_hook(lambda *call: rows.append(len(call[-1])))
    vocabulary.likeliest(torch.zeros(3, 8), 1)
    assert rows == [1, 0]


def test_greedy_search_obeys_a_subclasss_step():
    class OnlySeven(DynamicConvDecoder):
        def step(self, ids, state):
            prediction, state = super().step(ids, state)
            return prediction._replace(log_probs=prediction.log_probs + 99 * (torch.arange(12) == 7)), state

    decoder = OnlySeven(WIDTHS, ffn_width=8, tokenizer=PretrainedTokenizer(), **SMALL)
    assert [best.ids for (best,) in GreedySearch(3).search(decoder, make_contexts())] == [[7, 7, 7]] * 4


@pytest.fixture
def onednn_on_any_cpu(monkeypatch):
    monkeypatch.setattr("tell.encoders.onednn._beats_mkl", torch.backends.mkldnn.is_available)


@pytest.mark.usefixtures("onednn_on_any_cpu")
@pytest.mark.parametrize("width", [4, 768])
def test_a_recurrent_map_has_autograds_gradients(width):
    sizes = [(3, width), (width, width), (width,)]
    leaves = x, weight, bias = [(0.03 * torch.randn(size)).requires_grad_() for size in sizes]
    ours, theirs = recurrent_map(weight, bias, 2, 3), partial(functional.linear, weight=weight, bias=bias)
    assert_same_with_gradients(ours(ours(x).tanh()), theirs(theirs(x).tanh()), leaves)


def assert_same_with_gradients(ours, theirs, leaves):
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(each.square().sum(), leaves) for each in (ours, theirs)))


@pytest.mark.slow
@pytest.mark.usefixtures("onednn_on_any_cpu")
def test_a_large_linear_map_can_be_compiled():
    x, weight = torch.randn(2, 3, 1024), torch.randn(512, 1024, requires_grad=True)
    outputs = [each(x, weight) for each in (linear, torch.compile(linear, backend="aot_eager"))]
    gradients = [torch.autograd.grad(each.sum(), weight) for each in outputs]
    torch.testing.assert_close(*outputs, atol=1e-3, rtol=1e-4)
    torch.testing.assert_close(*gradients)
