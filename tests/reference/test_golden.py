"""Our model, loaded from the original's files as a user loads it, against the original's outputs."""

import json
import math

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from tell.data.dataset import ALL, Scan
from tell.decoders.adaptive import Positions
from tell.generation.search import GreedySearch
from tell.reference.original_weights import translate_weights
from tell.resolver import load_model
from tests.support import batch_of, outside_cases, record, write_corpus


def read_json(path):
    return json.loads(path.read_text())


def close(actual, expected):
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0)


def load_case(folder, case, sizes, scratch):
    """The case's inputs become a corpus's stored features, which `precomputed` reads."""
    records, encoders = [record() for _ in case["in.caption_ids"]], {}
    for name in sizes["contexts"]:
        mixed = name == "article" and sizes["layer_mix"]
        vectors = case["in.article_layers"].permute(1, 2, 0, 3) if mixed else case[f"in.{name}"]
        padding = case.get(f"in.{name}_pad", torch.zeros(vectors.shape[:2])).bool()
        for row, each in enumerate(records):
            np.save(scratch / f"{name}{row}.npy", vectors[row][~padding[row]].numpy())
            each["body"][1].setdefault("features", {})[name] = f"{name}{row}.npy"
        encoders[{"obj": "objects"}.get(name, name)] = {
            "type": "precomputed",
            "name": name,
            "width": sizes["context_widths"][name],
            "layers": sizes["mixed_layers"] if mixed else None,
        }
    torch.save(
        load_file(folder / "state.safetensors"), scratch / "best.th", _use_new_zipfile_serialization=False
    )
    overrides = json.dumps({"model": {"encoders": encoders}})
    loaded = load_model(
        folder / "config.yaml", scratch / "best.th", overrides, write_corpus(scratch, records)
    )
    recipe = loaded.recipe
    dataset = Scan(recipe.dataset_reader.corpus(), recipe.window, [ALL]).require(ALL)
    return loaded.model.eval(), [example for example, _ in dataset]


@pytest.mark.reference
@pytest.mark.parametrize("folder", outside_cases("reference/golden/*", lambda path: path.is_dir()))
@pytest.mark.parametrize("static", [False, True], ids=["ordinary", "static"])
def test_golden_case(folder, static, tmp_path):
    sizes, case = read_json(folder / "sizes.json"), load_file(folder / "case.safetensors")
    model, examples = load_case(folder, case, sizes, tmp_path)
    if static:
        model.use_static_shapes()
    decoder, contexts = model.decoder, model.encode(batch_of(model, examples, static=static))
    close(Positions(511, sizes["width"]).table[2:], decoder.positions.table[2:])

    ids = case["in.caption_ids"][:, : 1 + case["out.hidden"].size(1)]
    targets = ids[:, 1:]
    real = targets != sizes["pad_id"]
    prediction = decoder(ids, contexts)
    close(prediction.hidden[real], case["out.hidden"][real])
    close(decoder.vocabulary.log_probs(prediction.hidden)[real], case["out.log_probs"][real])

    assert model.max_caption_tokens == sizes["max_caption_len"]
    captions = [row[row != sizes["pad_id"]].tolist() for row in ids]
    (loss,) = model(batch_of(model, examples, captions, static)).values()
    assert loss.count == case["out.n_targets"]
    close(loss.sum / case["out.n_targets"], case["out.loss_all_terms"])

    with torch.no_grad():
        found = GreedySearch(sizes["max_new_tokens"]).search(decoder, contexts)
    for (best,), expected, log_probs in zip(
        found, case["out.greedy_ids"], case["out.greedy_log_probs"], strict=True
    ):
        padding = [sizes["pad_id"]] * (len(expected) - 1 - len(best.ids))
        assert [sizes["bos_id"], *best.ids, *padding] == expected.tolist()
        close(torch.tensor(best.log_probs), log_probs[: len(best.ids)])

    loss = defective_loss(decoder, prediction, targets, real)
    close(loss[None], case["out.loss"])
    loss.backward()
    parameters, state = dict(model.named_parameters()), load_file(folder / "state.safetensors")
    for key, expected in read_json(folder / "grad_norms.json").items():
        names = translate_weights({key: state[key]})
        if expected is None:
            assert not names.keys() & parameters.keys()
            continue
        gradient = torch.cat([parameters[name].grad.flatten() for name in names])
        assert gradient.norm().item() == pytest.approx(expected, rel=1e-3, abs=1e-5), key


def defective_loss(decoder, prediction, targets, real):
    """The original counts only the head's term for the second id of each tail band."""
    log_probs, everything = prediction.log_probs, decoder.vocabulary.log_probs(prediction.hidden)
    for start, stop in decoder.vocabulary.bands[1:]:
        log_probs = torch.where(targets == start + 1, everything[..., start:stop].logsumexp(-1), log_probs)
    return -log_probs[real].mean() / math.log(2)
