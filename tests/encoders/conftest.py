"""Seeded files of weights, in the formats of the paper's detectors."""

import httpx2
import pytest
import torch

from tests.encoders import darknet
from tests.encoders.portraits import draw_face


@pytest.fixture
def torch_home(tmp_path, monkeypatch):
    """An empty cache of downloads, and no way to add to it."""

    def unreachable(*arguments, **options):
        raise httpx2.ConnectError("no route")

    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    monkeypatch.setattr(httpx2, "stream", unreachable)
    return tmp_path / "torch"


@pytest.fixture(scope="session")
def yolo_file(tmp_path_factory):
    tensors = darknet.seeded_tensors(darknet.describe_network())
    path = darknet.write_weights(tmp_path_factory.mktemp("yolo") / "yolov3-spp.weights", tensors)
    del tensors
    yield path
    path.unlink()


@pytest.fixture(scope="session")
def facenet_file(tmp_path_factory):
    """With VGGFace2's classifier. Without fitted batch statistics, every face would get the same vector."""
    from facenet_pytorch import InceptionResnetV1, prewhiten
    from torchvision.transforms.functional import pil_to_tensor

    torch.manual_seed(0)
    network = InceptionResnetV1(classify=True, num_classes=8631)
    for module in network.modules():
        if hasattr(module, "momentum"):
            module.momentum = 1.0
    faces = [
        draw_face(200).crop((5 * n, 6 * n, 200 - 8 * n, 200 - 3 * n)).resize((160, 160)) for n in range(6)
    ]
    with torch.no_grad():
        network(torch.stack([prewhiten(pil_to_tensor(face).float()) for face in faces]))
    path = tmp_path_factory.mktemp("facenet") / "20180402-114759-vggface2.pt"
    torch.save(network.state_dict(), path, _use_new_zipfile_serialization=False)
    yield path
    path.unlink()
