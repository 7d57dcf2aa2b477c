import pytest

from tell.common import TellError
from tell.common.files import atomic, read_text
from tell.common.logs import one_line


def test_a_failed_write_leaves_the_old_file_whole(tmp_path):
    target = tmp_path / "a.txt"
    target.write_text("old")
    with pytest.raises(OSError, match="full"), atomic(target) as temporary:
        temporary.write_text("half")
        raise OSError("full")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_damaged_utf8_is_not_taken_for_windows_1252(tmp_path):
    (tmp_path / "a.txt").write_bytes("café\n".encode() + b"\xff")
    with pytest.raises(TellError, match=r"a\.txt:2"):
        read_text(tmp_path / "a.txt")


def test_text_cannot_drive_the_terminal():
    assert one_line("a\x1b[2J\nb") == "a\ufffd[2J b"
