"""Seeded damage to valid samples: to their values, their text and their bytes."""

import copy
import os
import re
from collections import Counter
from random import Random

from tell.common import TellError

EXAMPLES = int(os.environ.get("TELL_FUZZ_EXAMPLES", 25))

ODD_NUMBERS = [0, -1, 1, 3, 2**31, 2**63 - 1, -(2**63), 0.5, 1e308, float("inf"), float("nan")]
ODD_TEXTS = [
    "",
    " ",
    ".",
    "..",
    "/",
    "~",
    "~x\0",
    "\0",
    "a.b",
    "a" * 5000,
    "9" * 5000,
    "e\u0301",
    "²",
    "1e999",
]
ODD_VALUES = [None, True, False, *ODD_NUMBERS, *ODD_TEXTS, [], {}, [[]], [None], [{}], {"": {}}, {"type": []}]
_ODD_BYTES = [
    b"\0",
    b"\xff",
    b"\n",
    b"\r",
    b"\xef\xbb\xbf",
    b"\xff\xff\xff\xff",
    b"\xff\xff\xff\x7f",
    bytes(4),
]


def fuzz(attempt):
    """Calls `attempt` with each seeded Random. It may return, or raise TellError, and nothing else."""
    outcomes, findings = Counter(), {}
    for seed in range(EXAMPLES):
        try:
            attempt(Random(seed))
            outcomes["read"] += 1
        except TellError:
            outcomes["refused"] += 1
        except Exception as error:
            last = error.__traceback__
            while last.tb_next:
                last = last.tb_next
            place = f"{last.tb_frame.f_code.co_filename}:{last.tb_lineno}"
            findings.setdefault(place, f"seed {seed}: {place}: {error!r:.200}")
    print(f"{EXAMPLES} inputs: {dict(outcomes)}")
    assert not findings, "\n".join(findings.values())
    assert outcomes["refused"], "the damage never reached the parser"


def damage_value(value, random, odd=ODD_VALUES):
    """A copy, with up to three parts replaced, removed, renamed, wrapped or swapped for another part."""
    root = [copy.deepcopy(value)]
    for _ in range(random.choice([1, 1, 2, 3])):
        places = list(_places(root))
        holder, key = random.choice(places)
        other, other_key = random.choice(places)
        kind = random.randrange(10)
        if kind == 0 and holder is not root:
            del holder[key]
        elif kind == 1 and isinstance(holder, dict):
            holder[random.choice([*ODD_TEXTS, str(other_key)])] = holder.pop(key)
        elif kind == 2:
            for _ in range(random.choice([1, 1, 60])):
                holder[key] = random.choice([[holder[key]], {str(key): holder[key]}])
        elif kind == 3:
            holder[key] = copy.deepcopy(other[other_key])
        else:
            holder[key] = copy.deepcopy(random.choice(odd))
    return root[0]


def damage_text(text, random, pieces):
    """Up to three of its words and marks are replaced by `pieces` of its language, or get one in front."""
    tokens = re.findall(r"\w+|\s+|.", text)
    for _ in range(random.choice([1, 1, 2, 3])):
        place = random.randrange(len(tokens))
        tokens[place] = random.choice([*pieces, random.choice(tokens)]) + random.choice(["", tokens[place]])
    return "".join(tokens)


def damage_bytes(content, random):
    """Mostly near the ends, where headers and indices lie."""
    content = bytearray(content)
    for _ in range(random.choice([1, 1, 2, 4])):
        size = len(content)
        near = min(size, random.randrange(160))
        place, kind = random.choice([near, size - near, random.randint(0, size)]), random.randrange(8)
        if kind == 0:
            del content[place:]
        elif kind == 1:
            del content[place : place + random.randint(1, 16)]
        elif kind == 2:
            content[place:place] = random.choice([*_ODD_BYTES, content[place : place + 32]])
        elif kind < 6:
            content[place : place + 1] = random.randbytes(1)
        else:
            odd = random.choice(_ODD_BYTES)
            content[place : place + len(odd)] = odd
    return bytes(content)


def _places(holder):
    """Of a long list, only the start."""
    for key in list(holder) if isinstance(holder, dict) else range(min(len(holder), 4)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from _places(holder[key])
