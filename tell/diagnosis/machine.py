"""Checks what pip does not install: Java, the spaCy model and free disk."""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from tell.diagnosis.findings import Finding

# The demo needs less than this, and most other runs more.
_LOW_DISK = 2 * 10**9
_SECONDS_FOR_JAVA = 60


def java() -> Finding:
    from tell.evaluation.meteor import find_java

    mend = "Install a Java runtime, such as Debian's default-jre-headless, or set JAVA_HOME."
    if (program := find_java()) is None:
        return Finding("scoring", "Java", "missing", "Not found, so METEOR is left out of scores", mend)
    try:
        done = subprocess.run(
            [program, "-version"], capture_output=True, check=True, timeout=_SECONDS_FOR_JAVA
        )
    except (OSError, subprocess.SubprocessError):
        return Finding("scoring", "Java", "missing", f"{program} does not run, so METEOR is left out", mend)
    lines = (done.stderr + done.stdout).decode(errors="replace").splitlines()
    version = next((line for line in lines if " version " in line), "Of an unknown version")
    return Finding("scoring", "Java", "ok", f"{version}, at {program}")


def spacy_model() -> Finding:
    from tell.text.tagger import DEFAULT_SPACY_MODEL as MODEL

    download = shlex.join([sys.executable, "-m", "spacy", "download", MODEL])
    mend = f"Run `{download}`, or install spacy-model-{MODEL} from conda-forge."
    try:
        version = metadata.version(MODEL)
    except metadata.PackageNotFoundError:
        return Finding(
            "scoring", "spaCy model", "missing", f"{MODEL}, which finds names, is not installed", mend
        )
    # A model is made for the spaCy whose first two numbers it has.
    if version.split(".")[:2] != (spacy := metadata.version("spacy")).split(".")[:2]:
        return Finding(
            "scoring", "spaCy model", "missing", f"{MODEL} {version} is not for spaCy {spacy}", mend
        )
    return Finding("scoring", "spaCy model", "ok", f"{MODEL} {version}")


def disks() -> Iterator[Finding]:
    from tell.common.files import cache_dir

    yield _disk("current folder", Path.cwd(), "work in another folder")
    yield _disk("feature cache", cache_dir(), "set TELL_CACHE to another folder")

    from huggingface_hub.constants import HF_HUB_CACHE

    yield _disk("weights cache", Path(HF_HUB_CACHE).absolute(), "set HF_HOME to another folder")


def _disk(name: str, folder: Path, elsewhere: str) -> Finding:
    from tell.common.progress import format_bytes

    existing = next(filter(os.path.exists, (folder, *folder.parents)))
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        mend = f"Make {existing} a folder that you can write in, or {elsewhere}."
        return Finding("disk", name, "problem", f"{folder} cannot be written", mend)
    free = shutil.disk_usage(existing).free
    found = f"{format_bytes(free)} free at {folder}"
    if free < _LOW_DISK:
        return Finding("disk", name, "problem", found, f"Free some disk, or {elsewhere}.")
    return Finding("disk", name, "ok", found)
