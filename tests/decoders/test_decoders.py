import pytest
import torch
from torch.nn import functional

from tell.config import ConfigurationError, build
from tell.data import Context
from tell.decoders import Decoder
from tell.decoders.dynamic_conv import DynamicConvolution
from tell.generation.search import GreedySearch

SHARED = {"width": 16, "vocab_size": 12, "cutoffs": [4, 8]}
SIZES = {
    "dynamic_conv": {"heads": 2, "ffn_width": 8, "kernel_sizes": [1, 3, 7]},
    "lstm": {"hidden_width": 24, "layers": 3},
}
every_decoder = pytest.mark.parametrize("kind", SIZES)


def make_decoder(kind="dynamic_conv", seed=0, **changes):
    torch.manual_seed(seed)
    section = {"type": kind} | SHARED | SIZES[kind] | changes
    return build(Decoder, section, context_widths={"text": 16, "faces": 6}).eval()


def make_rows(faces=(2, 0, 1)):
    generator = torch.Generator().manual_seed(1)
    return [
        {
            "text": torch.randn(5 - row, 16, generator=generator),
            "faces": torch.randn(count, 6, generator=generator),
        }
        for row, count in enumerate(faces)
    ]


def collate(rows):
    return {name: Context.collate([{"vectors": row[name]} for row in rows]) for name in rows[0]}


IDS = torch.tensor([[0, 5, 9, 3, 11, 4, 8, 7, 6, 2]] * 3)


def test_the_convolution_is_the_papers_sum():
    layer, x = DynamicConvolution(width=4, heads=2, kernel_size=3, dropout=0), torch.randn(1, 5, 4)
    gated = functional.glu(layer.gate(x))[0]
    kernels = layer.kernel(gated).view(5, 2, 3).softmax(-1)
    expected = [
        [
            sum(kernels[t, c // 2, k] * gated[t - 2 + k, c] for k in range(3) if t - 2 + k >= 0).item()
            for c in range(4)
        ]
        for t in range(5)
    ]
    torch.testing.assert_close(layer(x, None)[0][0], layer.output(torch.tensor(expected)))


@pytest.mark.parametrize("band_factor", [1, 2])
@every_decoder
def test_stepping_equals_teacher_forcing(kind, band_factor):
    decoder, contexts = make_decoder(kind, band_factor=band_factor), collate(make_rows())
    forced, state = decoder(IDS, contexts).log_probs, decoder.start(contexts)
    for position in range(IDS.size(1) - 1):
        prediction, state = decoder.step(IDS[:, position], state)
        torch.testing.assert_close(prediction.log_probs.exp().sum(-1), torch.ones(3))
        torch.testing.assert_close(prediction.log_probs[:, IDS[0, position + 1]], forced[:, position])


@every_decoder
def test_a_row_does_not_depend_on_its_batch_even_with_no_faces(kind):
    decoder, rows = make_decoder(kind), make_rows()
    alone = [decoder(IDS[:1], collate([row])).log_probs for row in rows]
    torch.testing.assert_close(torch.cat(alone), decoder(IDS, collate(rows)).log_probs)


@every_decoder
def test_reordering_may_repeat_and_drop_rows(kind):
    decoder, order = make_decoder(kind), torch.tensor([2, 2, 0])
    _, state = decoder.step(torch.tensor([3, 5, 9]), decoder.start(collate(make_rows())))
    reordered, _ = decoder.step(IDS[:, 1], decoder.reorder(state, order))
    torch.testing.assert_close(reordered.log_probs, decoder.step(IDS[:, 1], state)[0].log_probs[order])


@every_decoder
def test_every_parameter_gets_a_gradient_from_any_batch(kind):
    """Several processes can sum gradients only if each has them all."""
    decoder = make_decoder(kind).train()
    decoder(torch.tensor([[0, 3, 2]]), collate(make_rows([0]))).log_probs.sum().backward()
    assert [name for name, parameter in decoder.named_parameters() if parameter.grad is None] == []


@every_decoder
def test_the_longest_caption_has_positions(kind):
    decoder = make_decoder(kind)
    ids = torch.full((3, decoder.max_tokens), 3)
    assert decoder(ids, collate(make_rows())).log_probs.shape == (3, 511)


@every_decoder
def test_greedy_search_in_a_batch_equals_one_at_a_time(kind):
    rows, lengths = make_rows(), set()
    for seed in range(12):
        decoder = make_decoder(kind, seed)
        together = [best.ids for (best,) in GreedySearch(9).search(decoder, collate(rows))]
        assert together == [GreedySearch(9).search(decoder, collate([row]))[0][0].ids for row in rows]
        assert all(2 not in ids[:-1] and (ids[-1] == 2 or len(ids) == 9) for ids in together)
        lengths.add(len(set(map(len, together))))
    assert max(lengths) > 1, "no row finished before the others, so dropping rows went untested"


def test_a_search_projects_each_context_once():
    decoder, calls = make_decoder(), []
    decoder.blocks[0].attentions["text"].key.register_forward_hook(lambda *_: calls.append(1))
    found = GreedySearch(9).search(decoder, collate(make_rows()))
    assert max(len(best.ids) for (best,) in found) > 1 and len(calls) == 1


@pytest.mark.parametrize(
    "changes", [{"heads": 3}, {"cutoffs": [8, 4]}, {"cutoffs": [12]}, {"kernel_sizes": []}]
)
def test_sizes_that_do_not_fit_are_refused_by_name(changes):
    with pytest.raises(ConfigurationError, match=next(iter(changes))):
        make_decoder(**changes)


@pytest.mark.parametrize("hidden_width", [16, 24])
def test_the_lstm_equals_torchs_cells_run_token_by_token(hidden_width):
    decoder, row = make_decoder("lstm", hidden_width=hidden_width), make_rows()[0]
    for initial in (*decoder.initial_hidden, *decoder.initial_memory):
        torch.nn.init.normal_(initial)
    states = list(zip(decoder.initial_hidden, decoder.initial_memory, strict=True))
    feedback, expected = torch.zeros(1, hidden_width), []
    for token in decoder.embed(IDS[:1, :-1], 0).unbind(1):
        x, readings = torch.cat([token, feedback], -1), []
        for layer, cell in enumerate(decoder.cells):
            states[layer] = cell(x, states[layer])
            x = states[layer][0]
        for name, attention in decoder.attentions.items():
            read = (attention.query(x) @ row[name].T).softmax(-1) @ row[name]
            readings.append(attention.output(torch.cat([read, x], -1)).tanh())
        feedback = decoder.fuse(torch.cat(readings, -1))
        expected.append(feedback if hidden_width == 16 else decoder.output(feedback))
    torch.testing.assert_close(decoder(IDS[:1], collate([row])).hidden[0], torch.cat(expected))


def test_the_lstm_reads_nothing_of_padding():
    decoder, contexts = make_decoder("lstm"), collate(make_rows())
    clean = decoder(IDS, contexts).log_probs
    for context in contexts.values():
        context.vectors[~context.mask] = 50
    torch.testing.assert_close(decoder(IDS, contexts).log_probs, clean)


@every_decoder
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_mixed_precision_stays_near_fp32(kind, dtype):
    decoder, contexts = make_decoder(kind), collate(make_rows())
    with torch.autocast("cpu", dtype):
        log_probs = decoder(IDS, contexts).log_probs
    log_probs.mean().backward()
    torch.testing.assert_close(log_probs, decoder(IDS, contexts).log_probs, atol=0.15, rtol=0)
    assert all(parameter.grad.isfinite().all() for parameter in decoder.parameters())
