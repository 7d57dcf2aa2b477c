"""The moments of a command at which it can be stopped, each known by the phase of work that it falls in.

A moment comes every few milliseconds of CPU time, and before a file is written, renamed or removed.
"""

import os
import signal
import sys
from collections.abc import Callable
from itertools import count
from types import FrameType

IMPORTING = "importing"

_TICK_SECONDS = 0.002
_CHANGES = ("os.rename", "os.remove", "os.link", "os.rmdir")
# The first that is part of any name on the stack.
PHASES = (
    ("importlib._bootstrap:_find_and_load", IMPORTING),
    ("run_folder:save_checkpoint", "writing a checkpoint"),
    ("archive:write_archive", "writing the archive"),
    ("weights:save_weights", "writing the best weights"),
    ("run_folder:RunFolder.claim", "claiming the run folder"),
    ("Trainer._restore", "restoring a checkpoint"),
    ("store:FeatureFolder.add", "writing to the store"),
    ("features:fill_store", "computing features"),
    ("Trainer._validate", "validating"),
    ("Trainer._train_step", "a training step"),
    ("Trainer._finish_epoch", "ending an epoch"),
    ("TrainingRun.finish", "ending the run"),
    ("CorpusFiles.publish", "moving photos in"),
    ("OutputCorpus.publish_articles", "writing the articles"),
    ("OutputCorpus.publish_list", "writing the lists"),
    ("OutputCorpus.tidy", "tidying"),
    ("ingest.writer:Writer.write", "reading and copying"),
    ("tagging:corpus_names", "counting names"),
    ("evaluation.captioning:", "captioning"),
    ("card:write_card", "writing the model card"),
    ("Output.write .jsonl", "writing the captions"),
    ("Output.write ", "writing the scores"),
    ("files:write_json", "writing a JSON file"),
    ("evaluation.scoring:", "scoring"),
)


def phase_of(frame: FrameType | None) -> str:
    names = []
    while frame:
        names.append(f"{frame.f_globals.get('__name__')}:{frame.f_code.co_qualname}")
        if names[-1].endswith(":Output.write"):  # which writes every kind of result
            names.append(frame.f_locals["file"].suffix)
        frame = None if names[-1] == "tell.commands:main" else frame.f_back
    stack = " ".join(names)
    return next((phase for part, phase in PHASES if part in stack), "loading and checking")


def at_each_moment(act: Callable[[str], None]) -> None:
    """From now on, for good. `act` is given the phase."""

    def audit(event: str, details: tuple) -> None:
        if event in _CHANGES or (event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR)):
            act(phase_of(sys._getframe()))

    sys.addaudithook(audit)
    signal.signal(signal.SIGPROF, lambda _, frame: act(phase_of(frame)))
    signal.setitimer(signal.ITIMER_PROF, _TICK_SECONDS, _TICK_SECONDS)


def once(act: Callable[[str], None], phase: str | None, after: int = 0) -> None:
    """Acts after so many moments of this phase, or of any but importing."""
    seen = count()

    def consider(now: str) -> None:
        if (now == phase if phase else now != IMPORTING) and next(seen) == after:
            act(now)

    at_each_moment(consider)
