import pytest

import tell
from tell.config import build, resolve
from tell.models.archive import pretrained_digests, write_archive
from tell.training.experiment import Experiment
from tests.support import RESNET, generator_model, tiny_config


@pytest.fixture(scope="session")
def make_archive(tmp_path_factory):
    """An untrained model's. Its captions are noise, but noise that depends on all of its input."""

    def make(**sections):
        reader = {"type": "corpus", "path": "no/such/corpus"}
        config = resolve(Experiment, tiny_config() | {"dataset_reader": reader} | sections)
        model = build(Experiment, config).build_model()
        model.load_pretrained()
        path = tmp_path_factory.mktemp("archive") / "model.tar.gz"
        write_archive(path, config, model, pretrained_digests(model))
        return path

    return make


@pytest.fixture(scope="session")
def generator_archive(make_archive, generators):
    """Reads the text, the patches and the faces, copies, and gives alternatives."""
    model = generator_model(generators["bart"], copy=True, image=True)
    model["encoders"]["faces"] = {"type": "faces", "detector": "mtcnn", "embedder": RESNET}
    search = {"type": "beam", "beam_size": 2, "n_best": 2, "max_tokens": 4, "min_tokens": 3}
    return make_archive(model=model, search=search)


@pytest.fixture(scope="session")
def generator(generator_archive):
    return tell.load(generator_archive, device="cpu")


@pytest.fixture(scope="session")
def extractive():
    return tell.load("extractive")
