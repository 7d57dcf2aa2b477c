"""Work grows in step with the rows. It is counted in SQLite's steps, which no other job can disturb."""

import sqlite3

import pytest

from tests.ingest.support import story, write_table

SHAPES = {
    "two rows an article": lambda n: {"article_id": f"a{n // 2}", "article": "" if n % 2 else f"Text {n}."},
    "no ids": lambda n: {"article_id": None, "date": None, "url": f"https://example.com/{n}"},
    "one text and one photo": lambda n: {"article_id": None, "article": "Text.", "image": "0.png"},
}


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES)
def test_four_times_the_rows_take_four_times_the_steps(tell, monkeypatch, shape):
    connect, ticks = sqlite3.connect, []

    def counting(*arguments, **options):
        database = connect(*arguments, **options)
        database.set_progress_handler(lambda: ticks.append(None), 10)
        return database

    monkeypatch.setattr(sqlite3, "connect", counting)
    steps = []
    for size in (40, 160):
        ticks.clear()
        table = write_table([story(number, **SHAPES[shape](number)) for number in range(size)])
        for _ in range(2):
            assert tell("ingest", table, "-o", f"corpus{size}").code == 0
        steps.append(len(ticks))
    assert steps[1] < 4.6 * steps[0]
