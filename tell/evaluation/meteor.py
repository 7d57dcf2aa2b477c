"""METEOR 1.5. The COCO toolkit's jar aligns each pair, and the score is made here from its counts.

The toolkit's own wrapper waits for ever if Java stops answering, and gives no counts to resample.
"""

import contextlib
import os
import queue
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import IO

import numpy as np

from tell.common.logs import one_line
from tell.common.progress import Progress

SECONDS_OF_SILENCE = 90

_TERMS = 23
_JAVA_OPTIONS = ("-Xmx2G", "-XX:+UseSerialGC", "-Dfile.encoding=UTF-8", "-Duser.language=en")
_NO_LINE_BREAKS = str.maketrans("", "", "\r\n")

# METEOR's parameters for English, and the worth of an exact, a stem, a synonym and a paraphrase match.
_ALPHA, _BETA, _GAMMA, _DELTA = 0.85, 0.2, 0.6, 0.75
_STAGE_WEIGHTS = np.array([1.0, 0.6, 0.8, 0.6])


class MeteorUnavailableError(Exception):
    """The message is the reason."""


def find_java() -> str | None:
    home = os.environ.get("JAVA_HOME")
    return shutil.which("java") or (shutil.which("java", path=Path(home) / "bin") if home else None)


class Meteor:
    """One Java process for any number of files. After a failure, each call gives the same reason at once."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._failure: str | None = None
        self._answers: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._cleanup = contextlib.ExitStack()

    def start(self) -> None:
        """Returns at once. Java takes seconds to load its paraphrases, which other work can hide."""
        if self._process or self._failure:
            return
        java = find_java()
        if java is None:
            self._failure = "Java was not found. Install a Java runtime, such as default-jre-headless."
            return
        jar = str(files("pycocoevalcap.meteor") / "meteor-1.5.jar")
        self._complaints = self._cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        try:
            self._process = subprocess.Popen(
                [java, *_JAVA_OPTIONS, "-jar", jar, "-", "-", "-stdio", "-l", "en", "-norm"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._complaints,
            )
        except OSError as error:
            self._failure = f"{java} cannot be run ({error.strerror}). Install Java again."
            return
        threading.Thread(target=self._listen, args=[self._process.stdout], daemon=True).start()

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()
        self._cleanup.close()

    def terms(self, pairs: Sequence[tuple[str, str]]) -> np.ndarray:
        """[photos, 23], for references and texts without punctuation. Raises MeteorUnavailableError.

        Columns come in twos, for the text and the reference: words, function words, and for each stage
        the matched content words and function words. Then come the chunks, and the matched words.
        """
        self.start()
        if self._failure or not self._process:
            raise MeteorUnavailableError(self._failure)
        lines = (f"SCORE ||| {reference} ||| {text.replace('  ', ' ')}" for reference, text in pairs)
        request = "".join(line.translate(_NO_LINE_BREAKS) + "\n" for line in lines).encode()
        # From a thread, since a write blocks when Java does not read.
        threading.Thread(target=_send, args=[self._process.stdin, request], daemon=True).start()
        with Progress("METEOR", len(pairs), "captions") as progress:
            rows = []
            for _ in pairs:
                rows.append(self._answer())
                progress.advance(1)
        terms = np.array(rows)
        # A caption that matches whole, in one chunk, is not fragmented at all.
        terms[(terms[:, :2] == terms[:, 21:]).all(axis=1) & (terms[:, 20] == 1), 20] = 0
        return terms

    def _listen(self, stream: IO[bytes]) -> None:
        with stream:
            for line in stream:
                self._answers.put(line)
        self._answers.put(b"")

    def _answer(self) -> list[float]:
        try:
            line = self._answers.get(timeout=SECONDS_OF_SILENCE)
        except queue.Empty:
            self._failure = f"Java gave no answer for {SECONDS_OF_SILENCE} s. Check `java -version`."
        else:
            with contextlib.suppress(ValueError):
                if len(numbers := [float(field) for field in line.split()]) == _TERMS:
                    return numbers
            self._complaints.seek(0)
            said = one_line((line or self._complaints.read(200)).decode(errors="replace"))[:200]
            self._failure = f"Java failed ({said or 'it gave no reason'}). It needs 2 GB of free memory."
        self.close()
        raise MeteorUnavailableError(self._failure)


def _send(stream: IO[bytes], request: bytes) -> None:
    # If Java has gone, the side that reads says so.
    with contextlib.suppress(OSError):
        unsent = memoryview(request)
        while unsent:
            unsent = unsent[os.write(stream.fileno(), unsent) :]


def meteor(sums: np.ndarray) -> np.ndarray:
    """Summed terms [..., 23] to the score [...]."""
    words, function_words = sums[..., :2], sums[..., 2:4]
    stages = sums[..., 4:20].reshape(*sums.shape[:-1], 4, 2, 2)  # stage, content or function, side
    matched = np.einsum("...kcs,k,c->...s", stages, _STAGE_WEIGHTS, [_DELTA, 1 - _DELTA])
    with np.errstate(invalid="ignore", divide="ignore"):
        shares = matched / (_DELTA * (words - function_words) + (1 - _DELTA) * function_words)
        precision, recall = shares[..., 0], shares[..., 1]
        mean = precision * recall / (_ALPHA * precision + (1 - _ALPHA) * recall)
        fragmentation = sums[..., 20] / sums[..., 21:].mean(axis=-1)
        return np.nan_to_num(mean * (1 - _GAMMA * fragmentation**_BETA))
