import json
from concurrent.futures import ThreadPoolExecutor
from random import Random

from tell.data.synthetic import COLOURS, FIRST_NAMES, LAST_NAMES, THINGS, draw_scene
from tests.serving.support import encoded, wait_for
from tests.support import write_corpus


def test_the_server_agrees_with_evaluate_and_python_alone_and_in_a_batch(
    serve, sample_run, sample_model, tell, tmp_path, monkeypatch
):
    cases, records = [], []
    for number, (colour, thing) in enumerate(zip(COLOURS, THINGS, strict=True)):
        photo = tmp_path / f"{number}.jpg"
        draw_scene(colour, thing, Random(number)).save(photo)
        # Lengths differ, so that a batch has padding.
        paragraphs = [
            f"{FIRST_NAMES[number]} {LAST_NAMES[number]} won a prize.",
            *["A band played."] * number,
        ]
        cases.append(("\n\n".join(paragraphs), photo))
        body = [{"type": "paragraph", "text": text} for text in paragraphs]
        body.insert(0, {"type": "image", "path": str(photo), "caption": "A caption."})
        records.append({"title": "Oslo holds its fair", "split": "test", "body": body})
    outcome = tell("evaluate", sample_run, write_corpus(tmp_path / "corpus", records), "--output-dir", "out")
    assert outcome.code == 0, outcome.err
    lines = (tmp_path / "out/generations.jsonl").read_text().splitlines()
    expected = [json.loads(line)["generation"] for line in lines]
    assert len(set(expected)) > 1, "with one caption for all, a mix-up would pass"

    assert [sample_model.caption(*case, title="Oslo holds its fair").text for case in cases] == expected
    client = serve(sample_model)

    def ask(case):
        request = {"article": case[0], "title": "Oslo holds its fair", "image": encoded(case[1].read_bytes())}
        return client.post("/api/caption", json=request).json()["photos"][0]["caption"]

    assert list(map(ask, cases)) == expected

    sizes, run = [], sample_model.run

    def run_once_the_rest_wait(requests):
        sizes.append(len(requests))
        wait_for(lambda: sum(sizes) + client.get("/health").json()["waiting"] == len(cases))
        return run(requests)

    monkeypatch.setattr(sample_model, "run", run_once_the_rest_wait)
    client = serve(sample_model)
    with ThreadPoolExecutor(len(cases)) as pool:
        assert list(pool.map(ask, cases)) == expected
    assert max(sizes) > 1
