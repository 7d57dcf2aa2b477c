"""Each shell that is installed loads the script, and is asked for completions as at a Tab."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT

_ASK = {
    "bash": """
        eval "$(tell completion bash)"
        COMP_LINE=$1 COMP_POINT=${#1} COMP_TYPE=9
        program=${1%% *}
        [[ $(complete -p "$program") =~ -F\\ ([^ ]+) ]] && "${BASH_REMATCH[1]}" "$program" 2>/dev/null
        printf '%s\\n' "${COMPREPLY[@]}"
    """,
    "fish": "tell completion fish | source; complete --do-complete $argv[-1] | cut -f1",
}


@pytest.fixture
def shell_run(tmp_path):
    folder = tmp_path / "bin"
    folder.mkdir()
    for name in ("tell", "allennlp"):
        (folder / name).write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m tell "$@"\n')
        (folder / name).chmod(0o755)
    variables = {
        "PATH": f"{folder}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(ROOT),
        "HOME": str(folder),
    }

    def run(shell, script, *words):
        if not shutil.which(shell):
            pytest.skip(f"{shell} is not installed")
        command = [shell, "-c", script, shell, *words]
        return subprocess.run(
            command, env=variables, capture_output=True, text=True, check=True
        ).stdout.split()

    return run


@pytest.mark.parametrize("shell", _ASK)
@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("tell tr", ["train"]),
        ("allennlp train --dry", ["--dry-run"]),
        ("tell completion f", ["fish"]),
        ("tell train corpus/b", ["corpus/best"]),
        ("tell prepare sa", ["sample", "saved.yaml"]),
        ("tell score sa", ["saved.yaml"]),
    ],
)
def test_completions(shell_run, shell, line, expected):
    Path("saved.yaml").touch()
    assert sorted(shell_run(shell, _ASK[shell], line)) == expected


def test_zsh_takes_the_script_for_both_programs(shell_run):
    script = """
        autoload compinit; compinit -u -D
        eval "$(tell completion zsh)"
        print $_comps[tell] $_comps[allennlp]
    """
    assert shell_run("zsh", script) == ["_python_argcomplete"] * 2
