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


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *(("José Müller opens the café.", each) for each in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le")),
        *(("José Müller opens the café.", each) for each in ("cp1252", "mac_roman")),
        ("Lech Wałęsa spoke in Gdańsk on Monday.", "cp1250"),
        ("Cost £5", "cp1252"),
        pytest.param("word " * 100_000 + "José said", "utf-8", id="a late accent"),
        ("", "utf-8"),
    ],
)
def test_text_reads_as_it_was_written(tmp_path, text, encoding):
    (tmp_path / "a.txt").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "a.txt") == text


def test_what_is_not_text_is_refused(tmp_path):
    (tmp_path / "a.txt").write_bytes(bytes(range(256)) * 4)
    with pytest.raises(TellError, match=r"a\.txt:\d"):
        read_text(tmp_path / "a.txt")


def test_text_cannot_drive_the_terminal():
    assert one_line("a\x1b[2J\nb") == "a\ufffd[2J b"
