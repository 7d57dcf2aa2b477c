"""Runs every check."""

import json
import os
import subprocess
import sys

from tell.diagnosis.machine import disks, java, spacy_model
from tell.diagnosis.packages import dependencies, extras, reinstall_torch
from tell.diagnosis.findings import Finding, guarded, unchecked

_TOPICS = ("packages", "extras", "hardware", "scoring", "weights", "disk")
_SECONDS_FOR_TORCH = 300


def examine() -> list[Finding]:
    findings = [
        *guarded("packages", "dependencies", dependencies),
        *guarded("extras", "extras", extras),
        *_with_torch(),
        *guarded("scoring", "Java", java),
        *guarded("scoring", "spaCy model", spacy_model),
        *guarded("disk", "free space", disks),
    ]
    return sorted(findings, key=lambda each: _TOPICS.index(each.topic))


def _with_torch() -> list[Finding]:
    """In a process of its own, since a wrong build or driver can crash or hang the one that imports it."""
    command = [sys.executable, "-P", "-m", "tell.diagnosis.with_torch"]
    same_path = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    try:
        done = subprocess.run(
            command,
            env=same_path,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_SECONDS_FOR_TORCH,
        )
        if done.returncode == 0:
            return [Finding(*each) for each in json.loads(done.stdout.splitlines()[-1])]
        reason = "".join(done.stderr.strip().splitlines()[-1:]) or f"it ended with status {done.returncode}"
    except subprocess.TimeoutExpired:
        reason = f"it gave no answer in {_SECONDS_FOR_TORCH} s"
    return [
        Finding("packages", "torch", "problem", f"Cannot be loaded: {reason}", reinstall_torch()),
        unchecked("hardware", "device", "it needs torch"),
        unchecked("hardware", "precision", "it needs torch"),
        unchecked("weights", "cached weights", "it needs torch"),
    ]
