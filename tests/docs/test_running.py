"""Every shell and Python block is run as it is written, on stand-ins, unless not_run.py lists it."""

import io
import queue
import re
import runpy
import shutil
import subprocess
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

import pymongo
import pytest

from tell import resolver
from tell.commands import build_parser
from tell.config import experiments as finding
from tell.encoders import frozen as downloads
from tell.serving.app import Server
from tests.docs.pages import PAGES, SHELLS, blocks
from tests.docs.reader import Reader, tell_arguments
from tests.docs.stand_ins import StandIns
from tests.stories import STORY, draw
from tests.support import ROOT
from tests.web import Reply, Site, news_page, png

pytestmark = pytest.mark.slow

_EXAMPLE_SITE = re.compile(r"https://example\.(?:org|com)")
_OWN_SERVER = re.compile(r"^(?:http://)?(?:localhost|127\.0\.0\.1):8000")
_WITH_OWN_TEST = ("desk.md",)  # test_desk_page.py follows it, and reads the captioned files
WITH_CODE = [
    page
    for page in PAGES
    if page.name not in _WITH_OWN_TEST and any(each.language in (*SHELLS, "python") for each in blocks(page))
]


class _StoryEverywhere(dict):
    def get(self, path, default=None):
        return Reply(status=404) if path == "/robots.txt" else png() if path == "/a.png" else news_page(path)


class Runner(Reader):
    def __init__(self, tell, stand_ins, site, monkeypatch, stack):
        self._tell, self._stand_ins, self._address = tell, stand_ins, site.url("")
        self._monkeypatch, self._stack, self._server = monkeypatch, stack, None
        self._names = {"__name__": "page", "text": STORY, "pil_image": draw()}

    def shell(self, shell, script):
        self._stand_ins.provide(script)
        shell.run(_EXAMPLE_SITE.sub(self._address, script))

    def python(self, block):
        self._stand_ins.provide(" ".join(re.findall(r'"([^"]*)"', block.text)))
        code = _EXAMPLE_SITE.sub(self._address, block.text)
        self._stay_at_home(code)
        exec(compile(code, block.where, "exec"), self._names)

    def command(self, call):
        program, *rest = words = call.words
        if program == "curl":
            assert self._server and any(map(_OWN_SERVER.match, rest)), (
                "curl may ask only the page's own server."
            )
            words = [
                program,
                "--fail",
                "--noproxy",
                "*",
                *(_OWN_SERVER.sub(self._server, each) for each in rest),
            ]
        self._stay_at_home(" ".join(words))
        if (arguments := tell_arguments(words)) is not None:
            return (
                self._serve(arguments) if arguments[0] == "serve" else self._run_tell(arguments, call.input)
            )
        if program.startswith("python"):
            return self._run_script(*rest)
        if not shutil.which(program):
            pytest.skip(f"the page uses {program}")
        done = subprocess.run(words, capture_output=True, text=True, input=call.input)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def _stay_at_home(self, code):
        hosts = set(re.findall(r"\w+://([^/:\s\"']+)", code))
        assert hosts <= {"127.0.0.1"}, "Use example.org, or list the command in not_run.py."

    def _run_tell(self, arguments, given=""):
        self._monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(given.encode())))
        outcome = self._tell(*arguments)
        assert outcome.code == 0, f"tell {' '.join(arguments)}\n{outcome.err}"
        return outcome.out

    def _run_script(self, script, *arguments):
        real = subprocess.run

        def run(words, **options):
            if words[1:3] != ["-m", "tell"]:
                return real(words, **options)
            return subprocess.CompletedProcess(words, 0, self._run_tell(words[3:]))

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(subprocess, "run", run)
            assert runpy.run_path(str(ROOT / script))["main"](list(arguments)) == 0
        return ""

    def _serve(self, words):
        """On a free port, in a thread, until the page ends."""
        arguments = build_parser().parse_args([*words, "--port", "0", "--allow-host", "127.0.0.1"])
        assert arguments.host == "127.0.0.1", "List a server that is off loopback in not_run.py."
        started, run_on = queue.Queue(), Server.run_on

        def announce(server, listener):
            started.put((server, listener.getsockname()[1]))
            run_on(server, listener)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Server, "run_on", announce)
            thread = threading.Thread(target=arguments.run, args=(arguments,), daemon=True)
            thread.start()
            while started.empty():
                thread.join(0.05)
                assert thread.is_alive(), "The server stopped as it started."
        server, port = started.get()
        self._stack.callback(thread.join)
        self._stack.callback(setattr, server, "should_exit", True)
        self._server = f"http://127.0.0.1:{port}"
        return ""


@pytest.fixture(scope="module")
def site():
    with Site() as site:
        site.routes = _StoryEverywhere()
        yield site


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory, generators, site):
    return StandIns(tmp_path_factory.mktemp("stand-ins"), generators["bart"], site.url(""))


@pytest.mark.parametrize("page", WITH_CODE, ids=lambda page: page.name)
def test_a_page_runs(page, tell, stand_ins, site, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.setenv(name, "127.0.0.1", prepend=",")
    monkeypatch.setattr(pymongo, "MongoClient", lambda *_, **__: pytest.fail("No page may need a MongoDB."))
    monkeypatch.setattr(downloads, "_download", lambda url, _: pytest.fail(f"No page may need {url}."))
    monkeypatch.setattr(resolver, "DEFAULT_ARCHIVE", stand_ins.default_archive)
    stand_ins.check_out(page)
    monkeypatch.setattr(finding, "EXPERIMENTS", Path("expt").resolve())
    with ExitStack() as stack:
        Runner(tell, stand_ins, site, monkeypatch, stack).read(page)
