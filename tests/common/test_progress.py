import io
import logging
import re

from tell.common import progress
from tell.common.logs import log_to_stderr
from tell.common.progress import Progress, format_bytes, format_duration


def test_plain_lines_have_rate_and_time_left(caplog, capsys, monkeypatch):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0)
    with Progress("Work", 2000, done=1000) as bar:
        bar.advance(500, "loss 1.0")
    assert re.fullmatch(r"Work: 1,500/2,000 examples, [\d,.]+/s, .+ left, loss 1.0", caplog.messages[0])
    assert capsys.readouterr().err == ""


def test_a_terminal_gets_a_bar(monkeypatch):
    terminal = type("Terminal", (io.StringIO,), {"isatty": lambda self: True})()
    monkeypatch.setattr("sys.stderr", terminal)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("FILE_FRIENDLY_LOGGING", raising=False)
    with Progress("Work", 2) as bar:
        bar.advance(1)
    assert "\x1b[" in terminal.getvalue() and "1/2 examples" in terminal.getvalue()


def test_units():
    assert [format_duration(each) for each in (0.2, 95, 600, 7260)] == ["1 s", "95 s", "10 min", "2 h 1 min"]
    assert [format_bytes(each) for each in (2000, 2.5e6, 7e9)] == ["2 kB", "2.5 MB", "7.0 GB"]


def test_quiet_draws_no_bar(monkeypatch):
    terminal = type("Terminal", (io.StringIO,), {"isatty": lambda self: True})()
    monkeypatch.setattr("sys.stderr", terminal)
    log_to_stderr(logging.WARNING)
    with Progress("Work", 2) as bar:
        bar.advance(1)
    assert terminal.getvalue() == ""
