"""Our faces against facenet-pytorch's own pipeline: the real MTCNN, and a seeded FaceNet."""

import shutil
from pathlib import Path

import facenet_pytorch
import pytest
import torch
from facenet_pytorch import MTCNN, InceptionResnetV1, fixed_image_standardization, prewhiten
from PIL import Image

from tell.common import TellError
from tell.config import build
from tell.encoders import Detector, Embedder, Encoder
from tests.encoders.portraits import draw_group
from tests.support import make_example


def test_the_four_largest_faces_get_facenet_pytorchs_vectors(tmp_path, torch_home, facenet_file):
    (torch_home / "checkpoints").mkdir(parents=True)
    (torch_home / "checkpoints" / facenet_file.name).symlink_to(facenet_file)
    photo = draw_group(200, 100, 60, 160, 130).crop((55, 0, 650, 200))  # the first face runs over the edge
    mtcnn = MTCNN(keep_all=True, post_process=False)
    boxes, _ = mtcnn.detect(photo)
    assert len(boxes) == 5 and boxes[0, 0] < 0
    crops, facenet = mtcnn.extract(photo, boxes, None)[:4], InceptionResnetV1("vggface2").eval()

    encoder = build(Encoder, {"type": "faces", "detector": "mtcnn", "embedder": "facenet"})
    with torch.no_grad():
        (ours,) = encoder.extractor.extract([make_example(tmp_path / "a.png", photo)])
        theirs = facenet(torch.stack([prewhiten(crop) for crop in crops]))
        by_later_constants = facenet(fixed_image_standardization(crops[:1]))
    torch.testing.assert_close(ours["vectors"], theirs, atol=1e-4, rtol=0)
    assert torch.pdist(theirs).min() > 0.1 and (theirs[0] - by_later_constants).norm() > 0.1
    torch.testing.assert_close(ours["vectors"].norm(dim=1), torch.ones(4))
    assert ours["boxes"][:, 0].argsort().tolist() == [0, 3, 1, 2]
    assert encoder.extractor.embedder.embed([Image.new("RGB", (160, 160))]).isfinite().all()


def test_a_cut_off_facenet_is_called_damaged(facenet_file):
    with facenet_file.open("rb") as file:
        Path("cut.pt").write_bytes(file.read(10**6))
    with pytest.raises(TellError, match=r"cut\.pt: this is damaged"):
        build(Embedder, {"type": "facenet", "weights": "cut.pt"}).weights_digest()


def test_mtcnn_takes_a_folder_of_its_three_files():
    def digest(**keys):
        return build(Detector, {"type": "mtcnn"} | keys).weights_digest()

    shutil.copytree(Path(facenet_pytorch.__file__).parent / "data", "mtcnn")
    assert digest(weights="mtcnn") == digest()
    torch.save({name: each + 1 for name, each in torch.load("mtcnn/onet.pt").items()}, "mtcnn/onet.pt")
    assert digest(weights="mtcnn") != digest()
    Path("mtcnn/rnet.pt").unlink()
    with pytest.raises(TellError, match=r"rnet\.pt: there is no such file"):
        digest(weights="mtcnn")
