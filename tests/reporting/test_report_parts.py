import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.tensorboard import SummaryWriter

from tell.evaluation.generations import Generation
from tell.evaluation.metrics import PROTOCOLS
from tell.reporting.examples import ReferenceNames, sampling_order
from tell.reporting.report import Losses, Point, loss_charts, read_losses


def entities(*texts, label="PERSON"):
    return [{"text": text, "label": label} for text in texts]


@pytest.mark.parametrize(
    ("reference", "theirs", "text", "ours", "verdicts", "missed"),
    [
        ("Ann Lee in Oslo", ["Ann Lee", "Oslo"], "Ann Lee in Rome", ["Ann Lee", "Rome"], [1, 0], [1]),
        ("Ann Lee", ["Ann Lee"], "Lee waves", ["Lee"], [1], [0]),
        ("Annabel", ["Annabel"], "Ann", ["Ann"], [0], [0]),
        ("the Senate's hall", ["the Senate's"], "Senate hall", ["Senate"], [1], []),
        ("A farm in Binga", ["Binga"], "In Binga District", ["Binga District"], [1], []),
        ("Ann Lee waves. Lee won", ["Ann Lee", "Lee"], "Tom Lee", ["Tom Lee"], [0], [0]),
        ("Chicago at dusk", [], "In Chicago", ["Chicago"], [1], []),
        ("they may win", [], "May wins", ["May"], [0], []),
        ("Ann", ["Ann"], "", [], [], [0]),
    ],
)
def test_verdicts(reference, theirs, text, ours, verdicts, missed):
    tags = {"caption_entities": entities(*theirs), "generated_entities": entities(*ours)}
    line = Generation(reference, text, tags)
    found = ReferenceNames(line).judge(line)
    judged = [(text[start:end], is_right) for start, end, is_right in found["names"]]
    assert judged == list(zip(ours, verdicts, strict=True)) and found["missed"] == missed


def marked(reference, text, theirs=(), ours=(), protocol="tell"):
    line = Generation(reference, text, {"caption_entities": theirs, "generated_entities": ours})
    found = ReferenceNames(line, PROTOCOLS[protocol].spelling).judge(line)
    return [(text[start:end], is_right) for start, end, is_right in found["names"]]


@pytest.mark.parametrize("theirs", [[], entities("Cyclone Freddy"), entities("Freddy")])
def test_a_name_in_both_captions_is_right_though_the_tagger_overlooked_it(theirs):
    texts = "Damage from Cyclone Freddy on Monday", "Homes that Cyclone Freddy hit on Monday"
    assert marked(*texts, theirs, entities("Monday", label="DATE")) == [("Cyclone Freddy", 1)]


@pytest.mark.parametrize("name", ["Zoe Sorensen", "ZOË SØRENSEN"])
def test_case_and_accents_count_as_the_protocol_says(name):
    sides = "Zoë Sørensen sails", f"{name} waves", entities("Zoë Sørensen"), entities(name)
    assert marked(*sides) == [(name, 0)] and marked(*sides, "loose") == [(name, 1)]


def test_names_are_whole_words_in_order_and_numbers_are_no_names():
    found = entities("Ann") + entities("2", label="CARDINAL") + entities("absent", "Ann", label="PER")
    line = Generation("Annual Ann, 2 and Ann", "", {"caption_entities": found})
    assert ReferenceNames(line).names == [("Ann", 7, 10), ("Ann", 18, 21)]


_TEXT, _NAMES = st.text("aB 😀.", max_size=12), st.lists(st.text("aB 😀.", max_size=3), max_size=5)


@given(_TEXT, _TEXT, _NAMES, _NAMES)
def test_marks_never_overlap(reference, text, theirs, ours):
    tags = {"caption_entities": entities(*theirs), "generated_entities": entities(*ours)}
    line, cursor = Generation(reference, text, tags), 0
    for start, end, _ in ReferenceNames(line).judge(line)["names"]:
        assert cursor <= start < end <= len(text)
        cursor = end


@given(st.lists(st.floats(0, 1000), min_size=1, max_size=40))
def test_the_sampling_order_has_every_example_and_begins_with_the_extremes(scores):
    order = sampling_order([[each] for each in scores])
    assert sorted(order) == list(range(len(scores)))
    assert {scores[number] for number in order[:2]} == {max(scores), min(scores)}


def test_the_widest_gaps_between_runs_get_their_photos():
    scores = [[50 - number % 7, 50 + number % 50] for number in range(200)]
    widest = sorted(range(200), key=lambda number: scores[number][0] - scores[number][1])
    assert set(widest[:5]) <= set(sampling_order(scores)[:10])


@pytest.mark.parametrize("floor", [0.001, 3])
def test_late_losses_are_legible_with_the_best_and_the_last(floor):
    losses = [15, floor + 2, *(floor + 0.02 / epoch for epoch in range(3, 20)), floor + 0.003]
    points = [Point(epoch, None, loss) for epoch, loss in enumerate(losses, 1)]
    (curve,) = loss_charts(["run"], [Losses(points, [])])[-1].curves
    heights = [y for _, y in curve.points[-10:]]
    assert max(heights) - min(heights) > 10
    assert (curve.best, curve.last) == (f"{losses[-2]:.4g} at epoch 19", f"{losses[-1]:.4g} at epoch 20")


def write_epochs(*epochs):
    for number, metrics in enumerate(epochs):
        Path(f"metrics_epoch_{number}.json").write_text(json.dumps(metrics))


def test_a_resumed_runs_later_steps_count_and_a_cut_log_is_read_as_far_as_it_goes():
    Path("log").mkdir()
    for part, (steps, loss) in enumerate([((1, 2, 3), 9.0), ((3, 4, 5, 6), 5.0)]):
        with SummaryWriter(f"part-{part}") as board:
            for step in steps:
                board.add_scalar("step/lr", 0.1, step)
                board.add_scalar("step/loss", loss, step)
        (written,) = Path(f"part-{part}").iterdir()
        Path(f"log/events.out.tfevents.{part}").write_bytes(written.read_bytes()[: -7 * part or None])
    write_epochs(
        {"steps": 2, "examples": 20, "training_loss": 9, "validation_loss": 8},
        {"steps": 4, "examples": 30, "training_loss": 5, "validation_loss": float("nan")},
    )
    training = [(0.5, 10, 9), (1, 20, 9), (1.5, 25, 5), (2, 30, 5)]
    assert read_losses(Path()) == (training, [(1, 20, 8)])


def test_a_long_log_is_averaged_over_equal_runs_of_steps():
    with SummaryWriter("log") as board:
        for step in range(1, 101):
            board.add_scalar("step/loss", step % 2, step)
    write_epochs({"steps": 100, "examples": 100, "training_loss": 0.5})
    assert [point.loss for point in read_losses(Path()).training] == [0.5] * 50


def test_the_originals_epochs_are_drawn_in_order_against_epochs():
    write_epochs(*({"training_loss": 12 - number} for number in range(11)))
    Path("metrics_epoch_11.json").write_text("{")
    (chart,) = loss_charts(["run"], [read_losses(Path())])
    assert (chart.title, chart.unit, chart.x_ticks[-1]) == ("Training loss", "Epochs", (100, "15"))
    assert [y for _, y in chart.curves[0].points] == list(range(0, 101, 10))
    assert (chart.y_ticks[0], chart.y_ticks[-1]) == ((100, "2"), (0, "12"))


@given(st.lists(st.tuples(st.integers(1, 10**8), st.floats(0, 1e4)), min_size=1, max_size=5))
def test_every_point_is_inside_the_plot(values):
    points = [Point(1, examples, loss) for examples, loss in values]
    for chart in loss_charts(["run"], [Losses(points, points[:1])]):
        assert all(0 <= place <= 100 for point in chart.curves[0].points for place in point)
        assert 2 <= len(chart.y_ticks) <= 8 and 2 <= len(chart.x_ticks) <= 8
