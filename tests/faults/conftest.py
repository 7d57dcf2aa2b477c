import shutil

import pytest

from tell.text.names import Tagger
from tests.faults import soaking
from tests.faults.world import World


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    return World(tmp_path_factory.mktemp("inputs"))


@pytest.fixture(scope="session")
def tasks(world, tmp_path_factory):
    return {task.name: task for task in soaking.tasks(world, tmp_path_factory.mktemp("tasks"))}


@pytest.fixture(autouse=True)
def tagger(request):
    """Loaded here once, and not in each process that evaluates."""
    if "evaluate" in request.node.name:
        Tagger()


@pytest.fixture
def run(tasks, tmp_path):
    """A finished run, with a checkpoint at each of its last two steps."""
    return shutil.copytree(tasks["train"].made("run"), tmp_path / "run")


@pytest.fixture
def resume(tell, tasks):
    return lambda *more: tell(*tasks["train"].command, "-r", *more)
