"""The example's own logic, with small scripts in place of Slurm's programs."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from torch.distributed.run import get_args_parser

from tell.commands import build_parser
from tests.support import ROOT

pytestmark = pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")

# Takes a moment over its checkpoint. It has the batch script sent $SIGNAL, and at a preemption gets it too.
SRUN = """
printf '%s\\n' "$@" > command; echo $$ > step
trap 'sleep 0.2; echo saved >> events; exit 143' TERM
[ -z "$SIGNAL" ] && exit "$STATUS"
kill -"$SIGNAL" $PPID; [ "$SIGNAL" = TERM ] && kill $$
for _ in $(seq 600); do sleep 0.1; done
"""
PROGRAMS = {
    "srun": SRUN,
    "scancel": 'kill "-${1#--signal=}" "$(cat step)"',
    "scontrol": 'if [ "$1" = show ]; then printf "one\\ntwo\\n"; else echo "$1" >> events; fi',
}


@pytest.mark.parametrize(
    ("signal", "status", "events"),
    [("", 0, []), ("", 1, []), ("USR1", 143, ["saved", "requeue"]), ("TERM", 143, ["saved"])],
)
def test_it_waits_for_the_checkpoint_and_requeues_only_at_the_time_limit(tmp_path, signal, status, events):
    for name, script in PROGRAMS.items():
        Path(name).write_text(f"#!/usr/bin/env bash\n{script}\n")
        Path(name).chmod(0o755)
    Path("events").touch()
    variables = {"SLURM_JOB_ID": "7", "SLURM_JOB_NUM_NODES": "2", "SLURM_JOB_NODELIST": "one,two"}
    variables |= {"SLURM_CPUS_PER_TASK": "32"}
    variables |= {"PATH": f"{tmp_path}:{os.environ['PATH']}", "SIGNAL": signal, "STATUS": str(status)}
    command = ["bash", ROOT / "examples/slurm/train.sbatch", "my config.yaml", "run", "-o", "{a: 1}"]
    assert subprocess.run(command, env=os.environ | variables, timeout=120).returncode == status
    assert Path("events").read_text().split() == events

    words = Path("command").read_text().splitlines()
    assert "--cpus-per-task=32" in words[: words.index("torchrun")]
    launch = get_args_parser().parse_args(words[words.index("torchrun") + 1 :])
    train = build_parser().parse_args(launch.training_script_args)
    assert (launch.rdzv_endpoint, train.recover, train.overrides) == ("one:20007", True, "{a: 1}")
