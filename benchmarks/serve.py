"""Loads `tell serve` from many clients, and checks for lost or crossed replies and for growing memory.

    python -m benchmarks.serve --model runs/demo

Every request has its own synthetic article, drawing and date. A reply has the date that came with
its request, which shows whose it is. Flags that are not listed here go to `tell serve`.
"""

import argparse
import base64
import io
import json
import re
import signal
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from random import Random
from typing import Any, NamedTuple

import httpx2
import psutil

from tell.data.synthetic import COLOURS, FIRST_NAMES, LAST_NAMES, THINGS, draw_scene

LEVEL = 1.05
"""Memory in the last quarter of the requests may be this much of that in the second."""


class Reply(NamedTuple):
    caption: str | None
    date: str | None
    seconds: float
    memory: int
    """The server's, as the reply came."""


def make_request(number: int) -> dict[str, Any]:
    random, photo = Random(number), io.BytesIO()
    draw_scene(random.choice(list(COLOURS)), random.choice(list(THINGS)), random).save(photo, "JPEG")
    name = f"{random.choice(FIRST_NAMES)} {random.choice(LAST_NAMES)}"
    return {
        "article": f"{name} won a prize.\n\nThe fair sold {number} tickets.",
        "image": base64.b64encode(photo.getvalue()).decode(),
        "date": f"day {number:06}",
        "attention": True,
    }


@contextmanager
def running_server(flags: list[str]) -> Iterator[tuple[str, psutil.Process]]:
    command = [sys.executable, "-m", "tell", "serve", "--port", "0", *flags]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr
        try:
            for line in process.stderr:
                sys.stderr.write(line)
                if found := re.match(r"Serving at (\S+)", line):
                    break
            else:
                sys.exit("The server did not start.")
            threading.Thread(target=sys.stderr.writelines, args=(process.stderr,), daemon=True).start()
            yield found[1], psutil.Process(process.pid)
        finally:
            process.send_signal(signal.SIGINT)
            process.wait()


def measure(url: str, server: psutil.Process, count: int, clients: int) -> dict[str, Any]:
    def ask(request: dict[str, Any]) -> Reply:
        start = time.perf_counter()
        try:
            photo = client.post("api/caption", json=request).raise_for_status().json()["photos"][0]
            caption, date = photo["caption"], photo["hints"]["date"]
        except httpx2.HTTPError:
            caption = date = None
        return Reply(caption, date, time.perf_counter() - start, server.memory_info().rss)

    requests = [make_request(number) for number in range(count)]
    with (
        httpx2.Client(base_url=url, timeout=3600, trust_env=False) as client,
        ThreadPoolExecutor(clients) as pool,
    ):
        start, cpu = time.perf_counter(), sum(server.cpu_times()[:2])
        replies = list(pool.map(ask, requests))
        seconds, cpu = time.perf_counter() - start, sum(server.cpu_times()[:2]) - cpu
        alone = [ask(request) for request in requests[::10]]

    times = [reply.seconds for reply in replies]
    quarters = [replies[count * part // 4 : count * (part + 1) // 4] for part in range(4)]
    pairs = zip(requests, replies, strict=True)
    return {
        "requests": count,
        "clients": clients,
        "lost": sum(reply.caption is None for reply in [*replies, *alone]),
        "crossed": sum(bool(reply.caption) and reply.date != request["date"] for request, reply in pairs),
        "different_alone": sum(a.caption != b.caption for a, b in zip(alone, replies[::10], strict=True)),
        "median_seconds": round(statistics.median(times), 3),
        "p95_seconds": round(statistics.quantiles(times, n=20, method="inclusive")[-1], 3),
        "median_seconds_alone": round(statistics.median(reply.seconds for reply in alone), 3),
        "requests_per_second": round(count / seconds, 1),
        "server_cpu_seconds_per_request": round(cpu / count, 3),
        "peak_megabytes_by_quarter": [round(max(reply.memory for reply in part) / 1e6) for part in quarters],
        "load_average": round(psutil.getloadavg()[0], 1),
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--requests", type=int, default=200)
    parser.add_argument("--clients", type=int, default=16)
    arguments, flags = parser.parse_known_args()
    if arguments.requests < 4 or arguments.clients < 1:
        parser.error("give at least 4 requests and 1 client")
    with running_server(flags) as (url, server):
        report = measure(url, server, arguments.requests, arguments.clients)
    print(json.dumps(report, indent=2))
    _, second, _, last = report["peak_megabytes_by_quarter"]
    if report["lost"] or report["crossed"] or report["different_alone"] or last > LEVEL * second:
        sys.exit("Failed: a reply was lost, crossed or different alone, or memory grew.")


if __name__ == "__main__":
    main()
