"""Real processes under caps on memory and CPU time, and inputs too large to fit under them."""

import os
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import pytest

from tests.support import ROOT

HUGE = 3 * 10**9
needs_caps = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on memory")

_CAPS = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, ({bytes}, {bytes}))
resource.setrlimit(resource.RLIMIT_CPU, ({seconds}, {seconds}))
"""
_REFUSAL = """
from pathlib import Path
from tell.common import TellError
try:
    {code}
except TellError as error:
    print(error)
"""


def start(code, *arguments, megabytes, seconds, **options):
    caps = _CAPS.format(bytes=megabytes * 10**6, seconds=seconds)
    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS"), "1")
    return subprocess.Popen(
        [sys.executable, "-c", caps + code, *map(str, arguments)],
        env=os.environ | threads | {"PYTHONPATH": str(ROOT), "CUDA_VISIBLE_DEVICES": ""},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


def refusal(code, megabytes=400):
    """The message of the TellError that a line of Python raises, after what it prints."""
    process = start(_REFUSAL.format(code=code), megabytes=megabytes, seconds=30)
    out, err = process.communicate()
    assert process.returncode == 0, err
    return out


def start_tell(*arguments, **options):
    """With room for torch, spaCy and a 100-megapixel photo, and none for a HUGE file."""
    code = "from tell.commands import main; sys.exit(main())"
    return start(code, *arguments, megabytes=2800, seconds=120, **options)


def huge_file(name, before=b"", after=b"", size=HUGE):
    """Sparse, so it takes no disk."""
    with Path(name).open("wb") as file:
        file.write(before)
        file.truncate(size)
        file.seek(size)
        file.write(after)
    return name


def black_png(width, height, rows=None):
    """With only `rows` of its pixels, it is a header that claims the size."""

    def chunk(kind, content):
        return (
            struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))
        )

    pixels = zlib.compress(bytes((1 + (width + 7) // 8) * (rows or height)))
    header = struct.pack(">IIBBBBB", width, height, 1, 0, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")
