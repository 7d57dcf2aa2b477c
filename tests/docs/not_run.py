"""What the docs show and no test of them runs, each with its reason. Its `tell` commands are still parsed."""

import re

_INSTALLS = "It needs the internet, and changes the environment. `make dist-check` tries the real installs"
_CLUSTER = "It needs GPUs or a cluster. tests/distributed runs the launchers on two CPU processes"

PROGRAMS = {
    "pip": _INSTALLS,
    "torchrun": _CLUSTER,
    "accelerate": _CLUSTER,
    "sbatch": _CLUSTER,
    "openssl": "It only makes up a token, for a server that is not started",
}
"""Whatever their arguments."""

COMMANDS = {
    r"^tell ingest .*nyt:": "It needs the Times's API and a key. tests/ingest/web runs it on a mock",
    r"^tell serve .*--host 0\.0\.0\.0": "It would open a port to the network",
    r"^tell .* chat:": "It needs a chat server. tests/models/chat runs it on a mock, and on a real one",
    r'^tell caption .*"facenet"': "It downloads FaceNet's weights from the internet",
}
"""Patterns, for a command's words with spaces between."""


def is_run(words: list[str]) -> bool:
    line = " ".join(words)
    return words[0] not in PROGRAMS and not any(re.search(each, line, re.DOTALL) for each in COMMANDS)
