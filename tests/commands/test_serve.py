import json
import re
import signal
import socket
import subprocess
import sys

import httpx2
import pytest

from tell.serving.app import Server
from tests.support import ROOT

PLUGIN = """
from tell.models.captioner import Caption, Captioner

@Captioner.register("fixed")
class Fixed(Captioner):
    needs_pixels = False

    def __init__(self, text: str = "") -> None:
        self.text = text

    def caption(self, examples):
        return [Caption(self.text) for _ in examples]
"""


@pytest.fixture
def tell(tell):
    """With `extractive`, which loads at once, unless a test names another model."""
    return lambda command, *words: tell(command, *["--model", "extractive"] * (command == "serve"), *words)


@pytest.fixture
def started(monkeypatch):
    """The address and the app of each server that the command would have run."""
    servers = []

    def note(server, sockets):
        servers.append((sockets[0].getsockname()[0], server.config.app))

    monkeypatch.setattr(Server, "run", note)
    monkeypatch.delenv("TELL_TOKEN", raising=False)
    return servers


def test_by_default_it_serves_on_loopback_and_says_where(tell, started):
    outcome = tell("serve", "--port", 0, "--json")
    ((address, gate),) = started
    assert address == "127.0.0.1" and gate.access.token is None
    assert f"Serving at {outcome.json['url']} " in outcome.err


def test_behind_a_proxy_the_link_has_a_token_unless_the_operator_chose_it(tell, started, monkeypatch):
    printed = tell("serve", "--port", 0, "--server-name", "desk.test", "--quiet").err
    assert f"/#token={started[0][1].access.token} " in printed
    monkeypatch.setenv("TELL_TOKEN", "a-chosen-token")
    assert "a-chosen-token" not in tell("serve", "--port", 0).err
    assert started[1][1].access.token == "a-chosen-token"


def test_a_busy_port_is_reported_before_the_model_is_looked_for(tell):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        outcome = tell("serve", "--port", port, "--model", "absent.tar.gz")
    assert outcome.code == 1 and f"Port {port} is in use" in outcome.err


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (["--port", "70000"], "0 to 65535"),
        (["--model", "absent.tar.gz"], "absent.tar.gz"),
        (["--server-name", "https://desk.test/"], "takes a host name"),
        (["--allow-host", "https://desk.test/"], "Cannot allow"),
    ],
)
def test_bad_flags(tell, started, flags, reason):
    outcome = tell("serve", "--port", 0, *flags)
    assert outcome.code in (1, 2) and reason in outcome.err and not started


@pytest.mark.slow
def test_a_real_process_takes_plugins_and_overrides_and_stops_cleanly(tmp_path, monkeypatch):
    (tmp_path / "fixed_plugin.py").write_text(PLUGIN)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.delenv("TELL_TOKEN", raising=False)
    command = [sys.executable, "-m", "tell", "serve", "--port", "0", "--json", "--model", "fixed"]
    command += ["--include-package", "fixed_plugin", "-o", '{"text": "As configured."}']
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = next(found[1] for line in process.stderr if (found := re.match(r"Serving at (\S+)", line)))
            with httpx2.Client(trust_env=False, timeout=120) as client:
                reply = client.post(f"{url}api/caption", json={"article": "Some text."})
                assert reply.json()["photos"][0]["caption"] == "As configured."
                process.send_signal(signal.SIGINT)
                out, err = process.communicate(timeout=120)
        finally:
            process.kill()
    assert (process.returncode, json.loads(out), err) == (0, {"url": url, "photos": 1}, "")
