"""The queue, hang-ups and the limits. The captioner is held still, so that no test depends on timing."""

import http.client
import json
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from random import Random

import pytest

from tell.data.synthetic import COLOURS, FIRST_NAMES, LAST_NAMES, THINGS, draw_scene
from tests.serving.support import STORY, encoded, marked_photo, wait_for
from tests.support import write_corpus

PHOTO = marked_photo((40, 30), "PNG")


def ask(client, text):
    return client.post("/api/caption", json={"article": text, "image": encoded(PHOTO)})


@pytest.fixture
def queue_up(echo):
    """Holds a first request in the model, and queues the texts behind it in order. Gives all the futures."""

    def queue(client, *texts):
        echo.captioner.go.clear()
        futures = [pool.submit(ask, client, "first")]
        assert echo.captioner.started.wait(120)
        for text in texts:
            futures.append(pool.submit(ask, client, text))
            wait_for(lambda: client.get("/health").json()["waiting"] == len(futures) - 1)
        return futures

    with ThreadPoolExecutor(8) as pool:
        yield queue
        echo.captioner.go.set()


def start_upload(client, **headers):
    connection = http.client.HTTPConnection(client.url.removeprefix("http://"), timeout=120)
    connection.putrequest("POST", "/api/caption")
    for name, value in {"Content_Type": "application/json", **headers}.items():
        connection.putheader(name.replace("_", "-"), value)
    connection.endheaders()
    return closing(connection)


def test_waiting_requests_are_batched_and_each_gets_its_own_caption(serve, echo, queue_up):
    futures = queue_up(serve(echo), *"abcde")
    echo.captioner.go.set()
    assert [each.result().json()["photos"][0]["caption"] for each in futures] == ["first", *"abcde"]
    assert echo.captioner.batches == [["first"], list("abcd"), ["e"]]


def test_a_request_that_crashes_the_model_fails_alone(serve, echo, queue_up, caplog):
    futures = queue_up(serve(echo), "a", "crash", "b")
    echo.captioner.go.set()
    _, a, crash, b = (each.result() for each in futures)
    assert ["a", "crash", "b"] in echo.captioner.batches
    assert [each.json()["photos"][0]["caption"] for each in (a, b)] == ["a", "b"]
    assert crash.status_code == 500 and "secret" not in crash.text and "/secret/folder" in caplog.text


def test_a_full_server_refuses_without_waiting_for_the_body_or_the_model(serve, echo, queue_up):
    client = serve(echo, requests=3)
    futures = queue_up(client, "a", "b")
    with start_upload(client, Content_Length=1000) as connection:
        reply = connection.getresponse()
        assert (reply.status, reply.getheader("Retry-After")) == (503, "2")
    assert client.get("/").status_code == 200
    echo.captioner.go.set()
    assert [each.result().status_code for each in futures] == [200] * 3
    assert ask(client, "later").status_code == 200


def test_stopping_answers_the_batch_in_hand_and_refuses_the_queue(serve, echo, queue_up):
    client = serve(echo)
    first, waiting = queue_up(client, "a")
    client.server.should_exit = True
    assert waiting.result().status_code == 503 and "stopping" in waiting.result().text
    echo.captioner.go.set()
    assert first.result().status_code == 200


@pytest.mark.parametrize("accept", ["application/json", "application/x-ndjson"])
@pytest.mark.parametrize("is_waiting", [False, True], ids=["being captioned", "in the queue"])
def test_captioning_stops_when_the_client_hangs_up(serve, echo, queue_up, accept, is_waiting):
    client = serve(echo, requests=1 + is_waiting)
    earlier = queue_up(client) if is_waiting else []
    echo.captioner.go.clear()
    body = json.dumps({"article": "left", "image": [encoded(PHOTO)] * 5}).encode()
    with start_upload(client, Content_Length=len(body), Accept=accept) as connection:
        connection.send(body)
        assert echo.captioner.started.wait(120)
        wait_for(lambda: client.get("/health").json()["waiting"] == is_waiting)
    wait_for(lambda: client.post("/api/caption", json={}).status_code == 422)  # its place is free again
    assert client.get("/health").json()["waiting"] == 0

    echo.captioner.go.set()
    assert [each.result().status_code for each in earlier] == [200] * is_waiting
    assert ask(client, "later").status_code == 200
    assert echo.captioner.batches == [["first" if is_waiting else "left"], ["later"]]


def test_a_caption_is_checked_while_the_model_is_busy(serve, echo, queue_up):
    client = serve(echo)
    queue_up(client)
    fields = {"article": STORY, "caption": "Nina Patel meets Tom Okafor.", "names": "Bo Chen"}
    reply = client.post("/api/check", json=fields).json()
    assert [(name["text"], name["supported"]) for name in reply["names"]] == [
        ("Nina Patel", True),
        ("Tom Okafor", False),
    ]
    assert reply["missing_hints"] == ["Bo Chen"]


def test_a_long_body_is_refused_before_it_has_all_come(serve, echo):
    client = serve(echo, bytes=10_000, requests=1)
    with start_upload(client, Content_Length=10_001) as connection:
        assert connection.getresponse().status == 413
    part = b'--b\r\nContent-Disposition: form-data; name="image"; filename="a"\r\n\r\n' + b" " * 10_000
    for kind in ("application/json", "multipart/form-data; boundary=b"):
        with start_upload(client, Transfer_Encoding="chunked", Content_Type=kind) as connection:
            connection.send(b"%x\r\n%s\r\n" % (len(part), part))
            reply = connection.getresponse()
            assert reply.status == 413 and "10 kB" in json.load(reply)["error"]
    assert ask(client, STORY).status_code == 200


def test_an_upload_that_stalls_or_breaks_off_gives_up_its_place(serve, echo, caplog):
    with start_upload(serve(echo, upload_seconds=0.05), Content_Length=1000) as connection:
        assert connection.getresponse().status == 408
    client = serve(echo, requests=1)
    with start_upload(client, Content_Length=1000):
        wait_for(lambda: ask(client, STORY).status_code == 503)
    wait_for(lambda: ask(client, STORY).status_code == 200)
    assert not [record for record in caplog.records if record.levelname == "WARNING"]


@pytest.mark.parametrize("side", [1001, 60_000])
def test_too_many_pixels_are_refused_from_the_header(serve, echo, side):
    header = b"IHDR" + struct.pack(">II", side, side) + PHOTO[24:29]
    claims_more = PHOTO[:12] + header + struct.pack(">I", zlib.crc32(header)) + PHOTO[33:]
    reply = serve(echo, pixels=10**6).post(
        "/api/caption", json={"article": STORY, "image": encoded(claims_more)}
    )
    assert reply.status_code == 413 and "pixels" in reply.json()["error"]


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
