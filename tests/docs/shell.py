"""A real bash, whose programs are answered by the test's process. So torch is imported once, not by each."""

import json
import re
import shutil
import socket
import subprocess
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, Self

import pytest

_CLIENT = """\
import json, os, socket, sys
with socket.socket(socket.AF_UNIX) as connection:
    connection.connect(os.path.join(os.path.dirname(__file__), "socket"))
    words = [os.path.basename(sys.argv[1]), *sys.argv[2:]]
    call = [words, dict(os.environ), os.getcwd(), sys.stdin.read() if "-" in words else ""]
    connection.sendall(json.dumps(call).encode() + b"\\n")
    sys.stdout.write(connection.makefile(encoding="utf-8").read())
"""
_BASH_OWN = ("_", "PWD", "OLDPWD", "SHLVL", "PATH", "HOME", "LC_CTYPE", "__CF_USER_TEXT_ENCODING")


class Call(NamedTuple):
    words: list[str]
    variables: dict[str, str]
    """Those that the page has set."""
    folder: str
    input: str


class Shell:
    """`answer` stands for each of `programs`, and returns its output. No other program can be started.

    The current folder is also its home. Variables and the working folder last from one script to the next.
    """

    def __init__(self, programs: Iterable[str], answer: Callable[[Call], str]) -> None:
        self._bash = shutil.which("bash") or pytest.skip("the docs' commands need bash")
        self._temporary = TemporaryDirectory()  # a socket's path must be short
        self._bin, self._answer = Path(self._temporary.name), answer
        self._home, self._last = str(Path.cwd()), Call([], {}, str(Path.cwd()), "")
        (self._bin / "client.py").write_text(_CLIENT)
        shim = f'#!/bin/sh\nexec "{sys.executable}" -I -S "{self._bin}/client.py" "$0" "$@"\n'
        for name in {*programs, "_done"}:
            (self._bin / name).write_text(shim)
            (self._bin / name).chmod(0o755)
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(str(self._bin / "socket"))
        self._listener.listen()
        self._listener.settimeout(0.01)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._listener.close()
        self._temporary.cleanup()

    def run(self, script: str) -> None:
        script = re.sub(r"(>\s*)/\S+", r"\1/dev/null", script)  # nothing is written outside the folder
        variables = self._last.variables | {"PATH": str(self._bin), "HOME": self._home}
        with (
            (self._bin / "errors").open("w+") as errors,
            subprocess.Popen(
                [self._bash, "--norc", "-eao", "pipefail", "-c", f"{script}\n_done"],
                env=variables,
                cwd=self._last.folder,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=errors,
            ) as bash,
        ):
            try:
                while bash.poll() is None:
                    self._serve_one()
            finally:
                bash.kill()
            errors.seek(0)
            problem = errors.read()
            assert bash.returncode == 0 and "not found" not in problem, problem

    def _serve_one(self) -> None:
        try:
            connection, _ = self._listener.accept()
        except TimeoutError:
            return
        with connection, connection.makefile(encoding="utf-8") as request:
            call = Call(*json.loads(request.readline()))
            call = call._replace(variables={k: v for k, v in call.variables.items() if k not in _BASH_OWN})
            if call.words == ["_done"]:
                self._last = call
            else:
                connection.sendall(self._answer(call).encode())
