"""METEOR 1.5. The COCO toolkit's jar aligns each pair, and the score is made here from its counts.

The toolkit's own wrapper waits for ever if Java stops answering, and gives no counts to resample.
"""

import gzip
import hashlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from importlib.resources import files
from itertools import compress, count
from pathlib import Path

import numpy as np

from tell.common.cache import Cache
from tell.common.errors import TellError
from tell.common.logs import one_line

SECONDS_TO_START = 90
_SECONDS_A_LINE = 0.1  # 50 times the usual

_CACHE = Cache("meteor")
_TERMS = 23
_JAVA_OPTIONS = ("-Xmx2G", "-XX:+UseSerialGC", "-Dfile.encoding=UTF-8", "-Duser.language=en")
_NO_LINE_BREAKS = str.maketrans("", "", "\r\n")
_LONGEST_PARAPHRASE = 7  # words
_FEW_PHOTOS = 5000  # with more, picking out their paraphrases costs as much as loading all

# METEOR's parameters for English, and the worth of an exact, a stem, a synonym and a paraphrase match.
_ALPHA, _BETA, _GAMMA, _DELTA = 0.85, 0.2, 0.6, 0.75
_STAGE_WEIGHTS = np.array([1.0, 0.6, 0.8, 0.6])


def find_java() -> str | None:
    home = os.environ.get("JAVA_HOME")
    return shutil.which("java") or (shutil.which("java", path=Path(home) / "bin") if home else None)


def meteor_terms(photos: Sequence[tuple[Sequence[str], str]]) -> np.ndarray:
    """[photos, 23], from each photo's references and text, without punctuation. Raises TellError.

    Columns come in twos, for the text and its best reference: words, function words, and for each stage
    the matched content words and function words. Then come the chunks, and the matched words.
    """
    if not (java := find_java()):
        raise TellError("Java was not found. Install a Java runtime, such as default-jre-headless.")
    questions = [" ||| ".join([*references, text.replace("  ", " ")]) for references, text in photos]
    keys = {question: hashlib.sha256(question.encode(errors="replace")).digest() for question in questions}
    found = _CACHE.get(keys.values())
    if missing := [question for question, key in keys.items() if key not in found]:
        made = {keys[each]: row.tobytes() for each, row in zip(missing, _align(java, missing), strict=True)}
        _CACHE.put(made)
        found |= made
    terms = np.array([np.frombuffer(found[keys[question]]) for question in questions])
    # A caption that matches whole, in one chunk, is not fragmented at all.
    terms[(terms[:, :2] == terms[:, 21:]).all(axis=1) & (terms[:, 20] == 1), 20] = 0
    return terms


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


def _align(java: str, questions: Sequence[str]) -> np.ndarray:
    """The jar's counts, for lines of the form `reference ||| ... ||| text`."""
    with tempfile.TemporaryDirectory() as folder:
        program = ["Meteor", "-", "-", "-stdio", "-l", "en", "-norm"]
        if len(questions) <= _FEW_PHOTOS:
            # Java takes seconds to load the 5 million paraphrases, and none but these can match.
            table = Path(folder, "paraphrases.gz")
            table.write_bytes(gzip.compress(b"".join(_paraphrases_in(java, questions)), compresslevel=1))
            program += ["-a", str(table)]
        answers = _run_java(java, program, [f"SCORE ||| {question}" for question in questions])
    try:
        return np.array([line.split() for line in answers], float).reshape(len(questions), _TERMS)
    except ValueError:
        raise _failure(answers[0]) from None


def _paraphrases_in(java: str, texts: Sequence[str]) -> Iterator[bytes]:
    """The entries of METEOR's table whose two phrases both occur in these texts, as METEOR splits them."""
    phrases = set()
    for line in _run_java(java, ["edu.cmu.meteor.util.Normalizer", "en", "true"], texts):
        words = line.lower().encode().split()
        for start in range(len(words)):
            phrases |= {b" ".join(words[start : start + 1 + n]) for n in range(_LONGEST_PARAPHRASE)}
    with gzip.open(_toolkit() / "data" / "paraphrase-en.gz") as table:
        rest = b""
        while chunk := table.read(2**18):
            lines = (rest + chunk).split(b"\n")  # three to an entry: a probability, and the two phrases
            whole = (len(lines) - 1) // 3 * 3
            rest = b"\n".join(lines[whole:])
            for first in compress(count(0, 3), map(phrases.__contains__, lines[1:whole:3])):
                if lines[first + 2] in phrases:
                    yield b"\n".join([*lines[first : first + 3], b""])


def _run_java(java: str, program: Sequence[str], lines: Sequence[str]) -> list[str]:
    """Gives lines to one of the jar's programs, and returns those that it prints."""
    seconds = SECONDS_TO_START + _SECONDS_A_LINE * len(lines)
    try:
        done = subprocess.run(
            [java, *_JAVA_OPTIONS, "-cp", str(_toolkit() / "meteor-1.5.jar"), *program],
            input="".join(line.translate(_NO_LINE_BREAKS) + "\n" for line in lines).encode(errors="replace"),
            capture_output=True,
            timeout=seconds,
        )
    except subprocess.TimeoutExpired:
        raise TellError(f"Java gave no answer in {seconds:.0f} s. Check `java -version`.") from None
    except OSError as error:
        raise TellError(f"{java} cannot be run ({error.strerror}). Install Java again.") from error
    if done.returncode or not done.stdout:
        raise _failure((done.stderr or done.stdout).decode(errors="replace"))
    return [line.decode(errors="replace") for line in done.stdout.splitlines()]


def _failure(said: str) -> TellError:
    return TellError(f"Java failed ({one_line(said)[:200] or 'it gave no reason'}). It needs 2 GB of memory.")


def _toolkit() -> Path:
    return Path(str(files("pycocoevalcap.meteor") / "meteor-1.5.jar")).parent
