"""Against a real mongod, which these tests start on loopback, and real mongodump output."""

import os
import socket
import subprocess
import traceback
from contextlib import contextmanager
from pathlib import Path

import pytest
from pymongo import MongoClient
from pymongo.errors import ConnectionFailure

from tell.common import DataError, TellError
from tell.data.dumps import mongo_server as server
from tell.data.dumps.mongo import Dump
from tell.data.dumps.mongo_server import MongoServer
from tests.data.release_support import content, examples, reader
from tests.original_data import make_collections, write_archive, write_release
from tests.support import ROOT

BIN = ROOT / ".venv/mongodb/bin"
HOST = "127.0.0.1"


@contextmanager
def reserved_port():
    """Bound and not listening, so that connections are refused and nobody else can have it."""
    with socket.socket() as holder:
        holder.bind((HOST, 0))
        yield holder, holder.getsockname()[1]


@contextmanager
def mongod(folder, *options):
    if not (BIN / "mongod").exists():
        stop = pytest.fail if os.environ.get("TELL_REQUIRE_MONGODB") else pytest.skip
        stop("there is no mongod: `make mongodb` installs it, given micromamba, mamba or conda")
    with reserved_port() as (_, port):
        pass
    log = folder / "mongod.log"
    place = ["--dbpath", folder, "--logpath", log, "--bind_ip", HOST, "--port", str(port), "--nounixsocket"]
    process = subprocess.Popen([BIN / "mongod", *place, "--wiredTigerCacheSizeGB", "0.25", *options])
    try:
        with MongoClient(HOST, port, serverSelectionTimeoutMS=500) as client:
            for _ in range(240):
                assert process.poll() is None, log.read_text()[-2000:]
                try:
                    client.admin.command("ping")
                    break
                except ConnectionFailure:
                    continue
            yield client, port
    finally:
        process.kill()
        process.wait()


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with mongod(tmp_path_factory.mktemp("mongod")) as started:
        yield started


@pytest.fixture
def client(running, tmp_path, monkeypatch):
    monkeypatch.setenv("TELL_CACHE", str(tmp_path / "cache"))
    yield running[0]
    for name in ("nytimes", "goodnews"):
        running[0].drop_database(name)


@pytest.fixture
def address(running):
    return {"mongo_host": HOST, "mongo_port": running[1]}


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(server, "_WAIT_MILLISECONDS", 200)


def load(client, dataset, articles=4):
    collections = make_collections(dataset, Path("images"), articles)
    for name, documents in collections.items():
        client[dataset][name].insert_many(documents)
    return collections


def tool(name, address, *options):
    subprocess.run([BIN / name, "--quiet", f"--host={HOST}:{address['mongo_port']}", *options], check=True)


@pytest.mark.parametrize("dataset", ["nytimes", "goodnews"])
def test_the_server_and_every_form_of_its_dump_give_the_same(client, address, dataset):
    collections = load(client, dataset)
    client[dataset].create_collection("empty")
    client[dataset].create_collection("a_view", viewOn="articles", pipeline=[])
    expected = content(reader(dataset, "images", **address))
    assert len(expected[0]) == 4
    forms = {
        "archive": ["--archive=archive"],
        "archive.gz": ["--archive=archive.gz", "--gzip", "--db", dataset],
        "folder": ["--out=folder", "--db", dataset],
        "gzipped": ["--out=gzipped", "--gzip"],
    }
    for options in forms.values():
        tool("mongodump", address, *options)
    write_archive(Path("synthetic"), dataset, collections)
    for path in (*forms, "synthetic"):
        assert content(reader(dataset, "images", path=path)) == expected


def test_mongorestore_accepts_the_synthetic_release(client, address, tmp_path):
    dump, images = write_release(tmp_path, "nytimes", 2)
    tool("mongorestore", address, "--gzip", f"--archive={dump}")
    assert content(reader("nytimes", images, **address)) == content(reader("nytimes", images, path=dump))


@pytest.mark.parametrize("options", [[], ["--gzip"]])
def test_a_real_archive_is_truncated_wherever_it_is_cut(client, address, options):
    for name in ("articles", "objects"):
        client.nytimes[name].insert_many([{"_id": "a"}, {"_id": "b"}])
    tool("mongodump", address, "--archive=archive", "--db=nytimes", *options)
    dump = Dump(Path("archive"), "nytimes", ["articles"])
    assert len(list(dump.documents({"articles": 0}))) == 2
    for size in reversed(range(dump.path.stat().st_size)):
        os.truncate(dump.path, size)
        with pytest.raises(DataError, match="is truncated"):
            dump.survey()
            list(dump.documents({"articles": 0}))


def test_a_pass_over_the_server_can_start_in_the_middle(client, address):
    client.nytimes.articles.insert_many({"_id": key} for key in "cadb")
    source = MongoServer(HOST, address["mongo_port"], "nytimes", ["articles"])
    whole, rest = ([each.raw for each in source.documents({"articles": skip})] for skip in (0, 3))
    assert len(whole) == 4 and rest == whole[3:] == sorted(whole)[3:]


def test_an_edit_that_keeps_the_size_is_seen(client, address):
    load(client, "nytimes", 1)
    assert not examples(reader("nytimes", "images", **address), "valid")
    client.nytimes.articles.update_many({}, {"$set": {"split": "valid"}})
    assert len(examples(reader("nytimes", "images", **address), "valid")) == 2


def test_a_server_without_the_database_says_what_it_has(client, address):
    load(client, "goodnews", 1)
    with pytest.raises(DataError, match="no database 'nytimes': it holds GoodNews"):
        reader("nytimes", "images", **address).corpus()


@pytest.mark.parametrize("is_silent", [False, True])
def test_an_unreachable_server_says_what_to_do(impatient, is_silent):
    make_collections("nytimes", Path("images"), 1)
    with reserved_port() as (holder, port):
        if is_silent:
            holder.listen()
        with pytest.raises(DataError, match=rf"{HOST}:{port} cannot be reached.*Start the server.*\.path"):
            reader("nytimes", "images", mongo_host=HOST, mongo_port=port, corpus_dir="corpus").corpus()
        source = reader("nytimes", "images", mongo_host=HOST, mongo_port=port)
        assert [each.blocks for each in source.missing_inputs()] == [True]
        source = reader("nytimes", "no images", mongo_host=HOST, mongo_port=port)
        assert [each.blocks for each in source.missing_inputs()] == [True, True]
    assert not Path("corpus").exists()


def said_by(source, message):
    with pytest.raises(TellError, match=message) as caught:
        source.corpus()
    return "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    "form",
    [
        "mongodb://me:hunter2@{}",
        "me:hunter2@{}",
        "mongodb://me:hunter2%zz@{}",
        "mongodb://me:hunter2@hunter2@{}",
        "mongodb://me:1/hunter2@{}",
        "mongodb://me:hunter2@{}/?password=hunter2",
        "https://me:hunter2@{}",
    ],
)
def test_a_password_in_the_config_is_refused_and_not_repeated(form):
    with pytest.raises(TellError, match="TELL_MONGO_PASSWORD") as caught:
        reader("nytimes", "images", mongo_host=form.format(HOST), path="dump.gz")
    assert "hunter2" not in str(caught.value)


def test_logging_in_and_then_going_on_with_the_server_off(tmp_path, caplog, monkeypatch):
    def source(login):
        keys = {"mongo_host": f"mongodb://{login}{HOST}", "mongo_port": port, "corpus_dir": "corpus"}
        return reader("nytimes", "images", **keys)

    (tmp_path / "db").mkdir()
    with mongod(tmp_path / "db", "--auth") as (client, port):
        client.admin.command("createUser", "root", pwd="root", roles=["root"])
        with MongoClient(HOST, port, username="root", password="root") as root:
            load(root, "nytimes", 1)
            root.admin.command("createUser", "me", pwd="hunter2/", roles=[{"role": "read", "db": "nytimes"}])
        said = said_by(source(""), "TELL_MONGO_PASSWORD") + said_by(source("me@"), "TELL_MONGO_PASSWORD")
        monkeypatch.setenv("TELL_MONGO_PASSWORD", "hunter2")
        said += said_by(source("me@"), "refused")
        monkeypatch.setenv("TELL_MONGO_PASSWORD", "hunter2/")
        expected = content(source("me@"))
        assert expected and "Using the corpus" not in caplog.text
    monkeypatch.setattr(server, "_WAIT_MILLISECONDS", 200)
    assert content(source("me@")) == expected
    assert "cannot be reached" in caplog.text and "Using the corpus" in caplog.text
    assert "hunter2" not in said + caplog.text + Path("corpus/corpus.json").read_text()
