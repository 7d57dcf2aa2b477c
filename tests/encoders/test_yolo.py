"""Our YOLOv3-SPP against OpenCV's Darknet reader, on a seeded file of the real format."""

import shutil
import struct
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import Image

from tell.common import TellError
from tell.config import build
from tell.encoders import Detector
from tell.encoders.backbones import to_pixels
from tell.encoders.yolo import letterboxed, to_photo
from tests.encoders import darknet
from tests.encoders.portraits import draw_group
from tests.support import outside_cases

SIZE = 160


def detector(weights=None, **keys):
    return build(Detector, {"type": "yolov3_spp", "weights": weights and str(weights), "size": SIZE} | keys)


@pytest.fixture(scope="module")
def yolo(yolo_file):
    return detector(yolo_file)


@pytest.fixture
def scratch(tmp_path):
    """For files too large to leave behind."""
    (tmp_path / "large").mkdir()
    yield tmp_path / "large"
    shutil.rmtree(tmp_path / "large")


def opencv_candidates(description, weights, image):
    """As ours, but with objectness already multiplied into each class's score."""
    Path("network.cfg").write_text(description.replace("[yolo]", "[yolo]\nthresh=0"))
    network = cv2.dnn.readNetFromDarknet("network.cfg", str(weights))
    network.setInput(cv2.dnn.blobFromImage(np.asarray(image), 1 / 255))
    found = np.concatenate(network.forward(network.getUnconnectedOutLayersNames()))
    found[:, :4] *= image.size * 2
    return found


def compare_with_opencv(yolo, description, weights, size):
    photo = draw_group(200, 130)
    padded = letterboxed(photo, size)
    theirs = opencv_candidates(description, weights, padded)
    ours, blank = (
        yolo.network(to_pixels([each], yolo.device) / 255)[0]
        for each in (padded, Image.new("RGB", padded.size))
    )
    assert (ours - blank)[:, 4].abs().mean() > 0.02, "the weights must let the photo through"
    np.testing.assert_allclose(ours[:, :4], theirs[:, :4], rtol=2e-3, atol=1e-2)
    np.testing.assert_allclose(ours[:, 4], theirs[:, 4], atol=2e-4)
    np.testing.assert_allclose(ours[:, 4:5] * ours[:, 5:], theirs[:, 5:], atol=2e-4)

    theirs = theirs[(theirs[:, 2:4] > 2).all(axis=1) & (theirs[:, 2:4] < 4096).all(axis=1)]
    rows, classes = np.nonzero(theirs[:, 5:] > 0.3)
    boxes, scores = theirs[rows, :4].astype(float), theirs[rows, 5 + classes]
    boxes[:, :2] -= boxes[:, 2:] / 2
    kept = cv2.dnn.NMSBoxesBatched(boxes.tolist(), scores.tolist(), classes.tolist(), 0.3, 0.6)
    assert 10 < len(kept) < len(boxes) and len(set(classes)) > 1
    margin = (padded.height - photo.height * size / photo.width) / 2
    corners = np.hstack([boxes[kept, :2], boxes[kept, :2] + boxes[kept, 2:]]) - [0, margin, 0, margin]
    yolo.size = size
    np.testing.assert_allclose(yolo.detect(photo)[:64], corners[:64] * photo.width / size, atol=0.5)


def test_candidates_and_detections_are_opencvs(yolo, yolo_file):
    assert yolo_file.stat().st_size == 252_209_544
    compare_with_opencv(yolo, darknet.describe_network(), yolo_file, SIZE)


@pytest.mark.parametrize("path", outside_cases("formats/yolov3-spp*.cfg"))
def test_they_are_also_opencvs_with_darknets_own_description(yolo, yolo_file, path):
    compare_with_opencv(yolo, path.read_text(), yolo_file, 416)


@settings(max_examples=25)
@given(st.integers(1, 700), st.integers(1, 700))
@example(832, 400)
@example(416, 300)
@example(3000, 1)
@example(1, 30)
def test_the_letterbox_is_opencvs_area_resize_between_even_grey_margins(width, height):
    pixels = np.random.default_rng(0).integers(0, 256, (height, width, 3), dtype=np.uint8)
    inner = [max(1, round(side * (416 / max(width, height)))) for side in (width, height)]
    across, down = ((416 - side) % 32 / 2 for side in inner)
    margins = [round(each) for each in (down - 0.1, down + 0.1, across - 0.1, across + 0.1)]
    resized = cv2.resize(pixels, inner, interpolation=cv2.INTER_AREA)
    expected = cv2.copyMakeBorder(resized, *margins, cv2.BORDER_CONSTANT, value=(128, 128, 128))
    found = np.asarray(letterboxed(Image.fromarray(pixels), 416), int)
    assert found.shape == expected.shape and np.abs(found - expected).max() <= 1


@pytest.mark.parametrize("size", [(1000, 610), (333, 900), (150, 100)])
def test_a_box_maps_back_to_where_it_was_in_the_photo(size):
    photo, box = Image.new("RGB", size), (30, 20, 120, 90)
    photo.paste("white", box)
    padded = letterboxed(photo, 416)
    seen = torch.tensor([padded.point(lambda value: value > 128).getbbox()], dtype=torch.float32)
    assert to_photo(seen, padded.size, size)[0].tolist() == pytest.approx(box, abs=max(size) / 416 + 0.5)


def test_which_candidates_stay():
    def candidate(x, objectness, scores, side=20):
        return [x, 50, side, 20, objectness, *(scores.get(each, 0) for each in range(80))]

    candidates = [
        candidate(100, 0.9, {0: 0.5, 7: 0.9}),  # counts twice, and once as a person
        candidate(104, 0.9, {7: 0.8}),  # overlaps that by 0.67
        candidate(106, 0.9, {7: 0.7}),  # by 0.54
        candidate(101, 0.9, {3: 0.6}),  # of another class
        candidate(200, 0.5, {1: 0.59}),
        candidate(300, 0.5, {1: 0.61}),
        candidate(400, 1, {1: 1}, side=2),
        candidate(500, 1, {1: 1}, side=4096),
        candidate(600, 1, {1: 1}, side=float("inf")),
    ]
    assert detector().select(torch.tensor(candidates))[:, 0].tolist() == [90, 96, 91, 90, 290]
    assert detector().select(torch.zeros(3, 85)).shape == (0, 4)


@pytest.mark.parametrize("size", [(1, 1), (2, 900), (4000, 20)])
def test_no_shape_of_photo_breaks_it(yolo, size):
    yolo.size = SIZE
    boxes = yolo.detect(Image.new("RGB", size, "red"))
    assert boxes.size(1) == 4 and boxes.isfinite().all()


def assert_holds(path, tensors):
    state = detector(path).network.state_dict()
    assert all(state[name].equal(each.float()) for name, each in tensors.items())
    assert all(name.endswith("num_batches_tracked") for name in state.keys() - tensors.keys())


def test_ultralytics_checkpoint_gives_the_same_network(yolo, scratch):
    tensors = darknet.seeded_tensors(darknet.describe_network())
    path = darknet.write_checkpoint(scratch / "a.pt", tensors, _use_new_zipfile_serialization=False)
    assert_holds(path, tensors)
    assert all(yolo.network.state_dict()[name].equal(each) for name, each in tensors.items())


@pytest.mark.slow
def test_other_forms_of_the_two_files_read_the_same(scratch):
    tensors = darknet.seeded_tensors(darknet.describe_network())
    assert_holds(darknet.write_weights(scratch / "a.pt", tensors, struct.pack("<4i", 0, 1, 0, 7)), tensors)
    halves = {name: each.half() for name, each in tensors.items()}
    assert_holds(darknet.write_checkpoint(scratch / "a.weights", halves), halves)
    torch.save(halves, scratch / "a.pt")
    assert_holds(scratch / "a.pt", halves)


class Payload:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def sized(path, size, floats=b""):
    with path.open("wb") as file:
        file.write(struct.pack("<3iq", 0, 2, 0, 0) + floats)
        file.truncate(size)


def cut_checkpoint(path):
    darknet.write_checkpoint(path, {"a": torch.zeros(1000)})
    path.write_bytes(path.read_bytes()[:2000])


FAULTS = {
    "absent": (lambda path: None, "no such file"),
    "empty": (Path.touch, "neither Darknet's"),
    "a web page": (lambda path: path.write_text("<!DOCTYPE html><p>Not found"), "neither Darknet's"),
    "cut": (
        lambda path: sized(path, 252_209_543),
        "has 252,209,543 bytes.* 252,209,544, so it was cut short",
    ),
    "larger": (lambda path: sized(path, 252_209_548), "of a larger network"),
    "not finite": (lambda path: sized(path, 252_209_544, b"\xff" * 4), "impossible values"),
    "cut checkpoint": (cut_checkpoint, "damaged"),
    "code": (lambda path: torch.save({"model": Payload()}, path), "more than plain weights"),
    "a whole module": (lambda path: torch.save({"model": torch.nn.ReLU()}, path), "more than plain weights"),
    "no weights": (lambda path: torch.save({"epoch": 3}, path), "no table of weights"),
    "other names": (lambda path: darknet.write_checkpoint(path, {"fc": torch.ones(1)}), "another network"),
    "other classes": (
        lambda path: darknet.write_checkpoint(path, {"module_list.88.Conv2d.bias": torch.ones(18)}),
        "another network",
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_wrong_file_is_named_with_the_right_one_and_runs_nothing(scratch, fault):
    write, message = FAULTS[fault]
    write(scratch / "mine")
    with pytest.raises(TellError, match=rf"mine: .*{message}.*yolov3-spp-ultralytics\.pt"):
        detector(scratch / "mine").weights_digest()
    assert not Path("ran").exists()


def test_a_size_that_the_network_cannot_take_is_refused():
    with pytest.raises(TellError, match="size: expected a multiple of 32"):
        detector(size=400)
