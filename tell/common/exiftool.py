"""Runs ExifTool, the program that edits a photo's metadata and leaves the rest of the file as it is."""

import contextlib
import shutil
import subprocess
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from tell.common.errors import DataError, TellError

EXIFTOOL_REMEDY = (
    "Install it with `apt install libimage-exiftool-perl`, with `brew install exiftool`, or from exiftool.org"
)

TagValue = str | bytes | list[str]


def require_exiftool() -> str:
    """The program's path. Raises if it is not installed."""
    if program := shutil.which("exiftool"):
        return program
    raise TellError(
        f"Putting captions inside photos needs ExifTool, which was not found. {EXIFTOOL_REMEDY}. "
        "--format xmp works without it."
    )


class ExifTool(ExitStack):
    """One ExifTool process for any number of photos, since starting it takes far longer than an edit.

    It sees only copies in a folder of its own, so no name needs quoting and no original can be harmed.
    """

    # ExifTool waits for ever at the end of its input. A shell tells it to end, even if we are killed.
    # An empty -config leaves out the user's own, which could redefine tags.
    _SCRIPT = r"""{ cat; printf '\n-stay_open\nFalse\n'; } |
        { "$0" -config '' -stay_open True -@ - 2>&1; echo {ended}; }"""

    def __init__(self) -> None:
        super().__init__()
        self._program = require_exiftool()

    def __enter__(self) -> Self:
        self._folder = Path(self.enter_context(TemporaryDirectory(prefix="tell-exiftool-")))
        self._process = self.enter_context(
            subprocess.Popen(
                ["/bin/sh", "-c", self._SCRIPT, Path(self._program).absolute()],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                bufsize=0,
                cwd=self._folder,
                start_new_session=True,  # Ctrl-C is ours to act on
            )
        )
        return self

    def edit(self, content: bytes, tags: Mapping[str, TagValue]) -> bytes:
        """The file with these tags, of which an empty one is deleted. Raises DataError."""
        (self._folder / "before").write_bytes(content)
        (after := self._folder / "after").unlink(missing_ok=True)
        arguments = ["-charset", "iptc=utf8"]  # so that IPTC's bytes are written as they are given
        # Each value goes in a file, so that no character of it can be taken for ExifTool's syntax.
        for tag, value in tags.items():
            arguments += [] if value else [f"-{tag}="]
            for item in filter(None, value if isinstance(value, list) else [value]):
                file = self._folder / str(len(arguments))
                file.write_bytes(item.encode() if isinstance(item, str) else item)
                arguments.append(f"-{tag}<={file.name}")
        said = self._run([*arguments, "-o", "after", "before"])
        if not after.exists():
            reason = next((line for line in said if line.startswith("Error")), " ".join(said))
            raise DataError(f"ExifTool says: {reason.removeprefix('Error: ').removesuffix(' - before')}")
        return after.read_bytes()

    def _run(self, arguments: list[str]) -> list[str]:
        assert self._process.stdin and self._process.stdout
        with contextlib.suppress(BrokenPipeError):  # what it said last is the better message
            self._process.stdin.write("\n".join([*arguments, "-execute\n"]).encode())
        said: list[str] = []
        for line in self._process.stdout:
            if line.strip() == b"{ready}":
                return said
            if line.strip() == b"{ended}":
                break
            said.append(line.decode(errors="replace").strip())
        raise TellError(
            f"ExifTool stopped ({' '.join(said) or 'it gave no reason'}). Check it with `tell doctor`."
        )
